// The index's table. Its search and order, and the map's state, are kept in the address, and passed through reports.
const PAGE_ROWS = 200;
const RESULT_FILES = ["thickness.tif", "bed.tif", "uncertainty.tif", "interval.tif", "summary.json"];
const THREE_DIGITS = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const LETTERS = { ß: "ss", ø: "o", æ: "ae", œ: "oe", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i" };
const state = new URLSearchParams(location.hash.slice(1));
const headers = [...document.querySelectorAll("#glaciers th[data-key]")];
const getFileUrl = (glacier, file) => `./${encodeURIComponent(glacier.directory)}/${file}`;
const listCautions = (glacier) => (glacier.cautions ?? []).map((i) => data.cautions[i]).join(" ");
const removeAccents = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^\0-~]/g, (letter) => LETTERS[letter] ?? letter);
// So that "Oetztal" and "Ötztal" find each other.
const foldUmlauts = (text) => text.replace(/([aou])e/g, "$1");

function saveState(changes) {
  for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
  history.replaceState(null, "", `#${state}`);
  for (const link of document.getElementsByClassName("report")) link.hash = state.toString();
}

function createReportLink(glacier, text) {
  return createElement("a", { className: "report", href: `${getFileUrl(glacier, "report.html")}#${state}` }, text);
}

function describeStatus(glacier) {
  return !glacier.directory ? "failed" : glacier.message ? "incomplete" : "ok";
}

function matchesWords(glacier, words) {
  const { name, known_as, group, radar, cautions } = glacier;
  glacier.text ??= removeAccents([name, known_as, group, describeStatus(glacier), radar && "with radar", cautions && "cautions"].filter(Boolean).join(" "));
  return words.every((word) => glacier.text.includes(word) || foldUmlauts(glacier.text).includes(foldUmlauts(word)));
}

function createRow(glacier) {
  const cell = createElement("td", {}, glacier.report ? createReportLink(glacier, glacier.name) : glacier.name);
  if (glacier.rings) cell.append(createElement("button", { className: "locate", ariaLabel: `map: ${glacier.name}`, onclick: () => locateGlacier(glacier) }, "map"));
  const about = [glacier.known_as, glacier.group, glacier.radar && "with radar"].filter(Boolean).join(" · ");
  if (about) cell.append(createElement("div", { className: "quiet" }, about));
  if (glacier.message) cell.append(createElement("div", { className: "failed" }, `${glacier.directory ? "" : "Failed. "}${glacier.message}`));
  if (glacier.cautions) {
    const count = `${glacier.cautions.length} caution${glacier.cautions.length > 1 ? "s" : ""}`;
    cell.append(createElement("details", { className: "caution" }, createElement("summary", {}, count), listCautions(glacier)));
  }
  const volume = createElement("td", {}, (glacier.stated ?? "").replaceAll(" ", "\u00a0").replace("\u00a0(", " ("));
  const numbers = [glacier.area, glacier.mean, glacier.deepest].map((value) => createElement("td", { className: "wide" }, value ? THREE_DIGITS.format(value) : ""));
  return createElement("tr", {}, cell, volume, ...numbers);
}

function fillTable() {
  const [search, key, isDescending] = [state.get("search") ?? "", state.get("sort"), state.has("descending")];
  const words = removeAccents(search).split(/\s+/).filter(Boolean);
  for (const glacier of data.glaciers) {
    glacier.isHidden = (words.length && !matchesWords(glacier, words)) || (state.has("cautions") && !glacier.cautions && !glacier.message);
  }
  const found = data.glaciers.filter((glacier) => !glacier.isHidden);
  const compare = key === "name" ? new Intl.Collator("en", { numeric: true }).compare : (a = 0, b = 0) => a - b;
  if (key) found.sort((a, b) => (isDescending ? -1 : 1) * compare(a[key], b[key]));
  for (const header of headers) header.ariaSort = header.dataset.key !== key ? null : isDescending ? "descending" : "ascending";
  const rowCount = Number(state.get("rows") ?? PAGE_ROWS);
  getElement("glaciers").tBodies[0].replaceChildren(...found.slice(0, rowCount).map(createRow));
  getElement("more").hidden = found.length <= rowCount;
  getElement("search").value = search;
  getElement("with-cautions").checked = state.has("cautions");
  const counts = [found, data.glaciers].map((list) => list.length.toLocaleString("en"));
  getElement("count").textContent = found.length ? `${counts[0]} of ${counts[1]}` : "No glacier's name, group or status matches.";
}

function changeTable(changes) {
  saveState(changes);
  fillTable();
}

for (const header of headers) {
  const { key } = header.dataset;
  header.firstChild.onclick = () => changeTable({ sort: key, descending: state.get("sort") === key ? !state.has("descending") : key !== "name" });
}
getElement("more").onclick = () => changeTable({ rows: Number(state.get("rows") ?? PAGE_ROWS) + 5 * PAGE_ROWS });
