// The index's map, and how it follows the table.
const pendingLayers = new Map();
const mapped = data.glaciers.filter((glacier) => glacier.rings);

// A page that is opened from a file may load scripts, but may not fetch. Each glacier's map.js calls this.
function receiveLayers(directory, packed) {
  pendingLayers.get(directory)(packed);
}

function loadLayers(glacier) {
  if (!glacier.layers) return null;
  return new Promise((resolve) => {
    pendingLayers.set(glacier.directory, resolve);
    document.head.append(createElement("script", { src: getFileUrl(glacier, "map.js"), onerror: () => resolve(null) }));
  });
}

function describeSelection(glacier) {
  const name = createElement("strong", {}, [glacier.name, glacier.known_as].filter(Boolean).join(", "));
  if (!glacier.directory) return [createElement("p", { className: "failed" }, name, ` failed. ${glacier.message}`)];
  const [area, mean, deepest] = [glacier.area, glacier.mean, glacier.deepest].map(THREE_DIGITS.format);
  const figures = createElement("p", {}, name, ` holds ${glacier.stated} on ${area} km². It is ${mean} m thick on average, and ${deepest} m at most. `);
  const parts = [figures, createElement("p", { className: "caution" }, listCautions(glacier))];
  if (glacier.report) {
    figures.append(createReportLink(glacier, "Open its report"));
    return parts;
  }
  const links = RESULT_FILES.flatMap((file) => [" · ", createElement("a", { href: getFileUrl(glacier, file) }, file)]).slice(1);
  // A directory's name has no quotation mark, but may have a blank or start with a hyphen.
  const argument = /^\w[\w.-]*$/.test(glacier.directory) ? glacier.directory : `-- '${glacier.directory}'`;
  return [...parts, createElement("p", { className: "quiet" }, ...(glacier.layers ? links : [])), createElement("pre", {}, `icebed report . ${argument}`)];
}

function showSelection(glacier, isByKeyboard) {
  saveState({ selected: glacier?.name });
  const panel = getElement("selection");
  panel.hidden = !glacier;
  if (!glacier) return;
  const clearSelection = () => {
    glacierMap.selectGlacier(null);
    getElement("map").focus();
  };
  panel.replaceChildren(...describeSelection(glacier), createElement("button", { onclick: clearSelection }, "Clear the selection"));
  panel.scrollIntoView({ block: "nearest" });
  if (isByKeyboard) panel.querySelector("a, button").focus();
}

function locateGlacier(glacier) {
  glacierMap.zoomTo([glacier]);
  getElement("map").scrollIntoView({ block: "start" });
  glacierMap.selectGlacier(glacier, true);
}

function saveMapState() {
  const { lat, lng } = glacierMap.map.getCenter();
  saveState({ view: [lat.toFixed(6), lng.toFixed(6), glacierMap.map.getZoom()], layer: glacierMap.layer !== "thickness" && glacierMap.layer });
}

fillTable();
const describeGlacier = (glacier) => `${glacier.known_as ?? glacier.name}, ${glacier.stated ?? "failed"}`;
const glacierMap = mapped.length ? new GlacierMap(mapped, { loadLayers, describeGlacier, onSelect: showSelection, onChange: saveMapState }) : null;
if (glacierMap) {
  const [view, layer, selected] = ["view", "layer", "selected"].map((name) => state.get(name));
  const [lat, lng, zoom] = (view ?? "").split(",").map(Number);
  Number.isFinite(lat + lng + zoom) ? glacierMap.map.setView([lat, lng], zoom) : glacierMap.zoomToAll();
  if (Object.hasOwn(data.layers, layer)) glacierMap.showLayer(layer);
  if (selected) glacierMap.selectGlacier(mapped.find((glacier) => glacier.name === selected));
}
getElement("map-figure").hidden = !glacierMap;
getElement("search").oninput = () => {
  changeTable({ search: getElement("search").value, rows: null });
  glacierMap?.zoomToAll();
};
getElement("with-cautions").onchange = () => {
  changeTable({ cautions: getElement("with-cautions").checked });
  glacierMap?.drawMap();
};
