// What every script of the pages uses.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const TENTHS = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "negative" });
const formatTenths = (value) => TENTHS.format(value).replace("-", "−");

function formatDegrees(value, hemispheres, decimals) {
  const wrapped = L.Util.wrapNum(value, [-180, 180], true);
  return `${Math.abs(wrapped).toFixed(decimals)}° ${hemispheres[Number(wrapped < 0)]}`;
}

// The step of 1, 2 or 5 times a power of ten that divides the span into at most `count` parts.
function chooseStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => factor * power * count >= span);
}

function listTicks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// Closed sections are opened for printing, and closed again afterwards.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const section of closed) section.open = true;
  addEventListener("afterprint", () => closed.forEach((section) => (section.open = false)), { once: true });
});
