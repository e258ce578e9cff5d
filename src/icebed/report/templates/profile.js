// A profile along a line that the user draws: its samples, its chart and its CSV file.
const MAX_PROFILE_SAMPLES = 3000;
const RADAR_DISTANCE_M = 50;
const PROFILE_COLUMNS = ["kind", "distance_m", "lon", "lat", "surface_m", "thickness_m", "bed_m", "bed_p05_m", "bed_p95_m", "offset_m"];

// Metres east and north from `start` to `end`, on the WGS 84 ellipsoid at their mean latitude.
function measureOffset(start, end) {
  const [radian, squaredEccentricity] = [Math.PI / 180, 0.00669438];
  const latitude = ((start.lat + end.lat) / 2) * radian;
  const factor = 1 - squaredEccentricity * Math.sin(latitude) ** 2;
  const metresPerDegree = (6378137 / Math.sqrt(factor)) * radian;
  return [(end.lng - start.lng) * metresPerDegree * Math.cos(latitude), ((end.lat - start.lat) * metresPerDegree * (1 - squaredEccentricity)) / factor];
}

function readColumn(rasters, latlng) {
  const position = { lon: latlng.wrap().lng, lat: latlng.lat };
  const findRaster = (layer) => rasters.findLast((raster) => Number.isFinite(raster.readCell(layer, latlng)));
  const ice = findRaster("thickness");
  const surface = (ice ?? findRaster("surface"))?.interpolateLayer("surface", latlng) ?? NaN;
  const [thickness, thinnest, thickest] = ["thickness", "p05", "p95"].map((layer) => ice?.interpolateLayer(layer, latlng) ?? 0 * surface);
  return { ...position, surface_m: surface, thickness_m: thickness, bed_m: surface - thickness, bed_p05_m: surface - thickest, bed_p95_m: surface - thinnest };
}

// Rows of the kind `estimate` along the line, then rows of the kind `radar` for the points near it.
function sampleProfile(vertices, rasters) {
  let length = 0;
  const segments = vertices.slice(1).map((end, i) => {
    const offset = measureOffset(vertices[i], end);
    const segment = { start: vertices[i], end, offset, from: length, length: Math.hypot(...offset) };
    length += segment.length;
    return segment;
  });
  const spacing = Math.max(Math.min(length, ...rasters.map((raster) => raster.spacing / 2)), length / MAX_PROFILE_SAMPLES);
  const locate = ({ start, end }, fraction) => L.latLng(start.lat + fraction * (end.lat - start.lat), start.lng + fraction * (end.lng - start.lng));
  const rows = segments.flatMap((segment, index) => {
    const count = Math.ceil(segment.length / spacing);
    return Array.from({ length: count + (index === segments.length - 1) }, (_, i) => ({
      kind: "estimate",
      distance_m: segment.from + (i / count) * segment.length,
      ...readColumn(rasters, locate(segment, i / count)),
    }));
  });
  const radar = rasters.flatMap((raster) => raster.radar).flatMap(({ latlng, thickness }) => {
    const candidates = segments.map((segment) => {
      const [east, north] = measureOffset(segment.start, latlng);
      const fraction = Math.min(Math.max((east * segment.offset[0] + north * segment.offset[1]) / segment.length ** 2, 0), 1);
      return { distance_m: segment.from + fraction * segment.length, offset_m: Math.hypot(...measureOffset(locate(segment, fraction), latlng)) };
    });
    const nearest = candidates.reduce((best, each) => (each.offset_m < best.offset_m ? each : best));
    if (nearest.offset_m > RADAR_DISTANCE_M) return [];
    const { lon, lat, surface_m } = readColumn(rasters, latlng);
    return { kind: "radar", ...nearest, lon, lat, surface_m, thickness_m: thickness, bed_m: surface_m - thickness };
  });
  return [...rows, ...radar.sort((a, b) => a.distance_m - b.distance_m)];
}

function formatProfileCsv(rows) {
  const formatCell = (name, value) => (name === "kind" ? value : Number.isFinite(value) ? value.toFixed(name.endsWith("_m") ? 1 : 6) : "");
  return [PROFILE_COLUMNS, ...rows.map((row) => PROFILE_COLUMNS.map((name) => formatCell(name, row[name])))].join("\n") + "\n";
}

function drawProfileChart(svg, rows) {
  const [width, height, left, bottom] = [svg.parentElement.clientWidth, 280, 62, 40];
  const known = rows.filter((row) => Number.isFinite(row.surface_m));
  const low = known.reduce((least, row) => Math.min(least, row.bed_p05_m ?? row.bed_m), Infinity) - 5;
  const high = known.reduce((most, row) => Math.max(most, row.surface_m), -Infinity) + 5;
  const samples = rows.filter((row) => row.kind === "estimate");
  const length = samples.at(-1).distance_m;
  const toX = (distance) => left + (distance / length) * (width - left - 16);
  const toY = (elevation) => 8 + ((high - elevation) / (high - low)) * (height - bottom - 8);
  const addShape = (tag, attributes, text = "") => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
  };
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const elevation of listTicks(low, high, chooseStep(high - low, 6))) {
    addShape("path", { class: "grid", d: `M${left},${toY(elevation)}H${toX(length)}` });
    addShape("text", { x: left - 5, y: toY(elevation) + 4, "text-anchor": "end" }, elevation.toLocaleString("en"));
  }
  for (const distance of listTicks(0, length, chooseStep(length, width / 80))) {
    addShape("text", { x: toX(distance), y: height - bottom + 15, "text-anchor": "middle" }, distance.toLocaleString("en"));
  }
  addShape("text", { x: toX(length / 2), y: height - 5, "text-anchor": "middle" }, "Distance along the line (m)");
  addShape("text", { transform: `translate(12 ${toY((low + high) / 2)}) rotate(-90)`, "text-anchor": "middle" }, "Elevation (m)");
  // The line is broken where it leaves the layers.
  const parts = [[]];
  for (const row of samples) Number.isFinite(row.surface_m) ? parts.at(-1).push(row) : parts.at(-1).length && parts.push([]);
  for (const part of parts) {
    const listPoints = (name) => part.map((row) => `${toX(row.distance_m)},${toY(row[name])}`);
    addShape("polygon", { class: "ice", points: [...listPoints("surface_m"), ...listPoints("bed_m").reverse()].join(" ") });
    addShape("polygon", { class: "interval", points: [...listPoints("bed_p05_m"), ...listPoints("bed_p95_m").reverse()].join(" ") });
    for (const name of ["bed", "surface"]) addShape("polyline", { class: name, points: listPoints(`${name}_m`).join(" ") });
  }
  for (const row of known) if (row.kind === "radar") addShape("circle", { class: "radar", cx: toX(row.distance_m), cy: toY(row.bed_m), r: 1.8 });
}

class ProfileTool {
  // `loadRasters` takes bounds, and gives a promise of the rasters there.
  constructor(map, loadRasters) {
    Object.assign(this, { map, loadRasters, vertices: [], isActive: false, shapes: L.layerGroup().addTo(map) });
    getElement("draw-profile").onclick = () => this.setActive(!this.isActive);
    getElement("clear-profile").onclick = () => {
      this.clearLine();
      map.getContainer().focus();
    };
  }

  setActive(isActive) {
    if (isActive) this.clearLine();
    this.isActive = isActive;
    getElement("draw-profile").textContent = isActive ? "End the profile" : "Draw a profile";
    this.map.getContainer().classList.toggle("drawing", isActive);
    this.map.doubleClickZoom[isActive ? "disable" : "enable"]();
    if (!isActive) return;
    this.map.getContainer().focus({ preventScroll: true });
    getElement("readout").textContent = "Click two or more points, or press Enter at each.";
  }

  clearLine() {
    this.vertices = [];
    this.shapes.clearLayers();
    getElement("profile").hidden = true;
  }

  async addVertex(latlng) {
    if (this.vertices.at(-1)?.equals(latlng)) return;
    const vertices = (this.vertices = [...this.vertices, latlng]);
    const style = { pane: "profile", color: "#e6007e", interactive: false };
    this.shapes.clearLayers().addLayer(L.polyline(vertices, style));
    vertices.forEach((vertex, i) => this.shapes.addLayer(L.circleMarker(vertex, { ...style, radius: 4, weight: 2, fillOpacity: 1, fillColor: i ? "white" : style.color })));
    if (vertices.length < 2) return;
    const rasters = await this.loadRasters(L.latLngBounds(vertices));
    if (vertices === this.vertices) this.showProfile(rasters && sampleProfile(vertices, rasters), rasters);
  }

  showProfile(rows, rasters) {
    const samples = rows?.filter((row) => row.kind === "estimate" && Number.isFinite(row.surface_m)) ?? [];
    const [link, caption, chart] = ["profile-csv", "profile-caption", "profile-chart"].map(getElement);
    getElement("profile").hidden = false;
    link.hidden = chart.hidden = !samples.length;
    if (!samples.length) {
      caption.textContent = rows ? "The line crosses no glacier's map." : "The line spans too many glaciers. Draw a shorter one.";
      return;
    }
    drawProfileChart(chart.firstElementChild, rows);
    const radarCount = rows.filter((row) => row.kind === "radar").length;
    caption.textContent = [
      `From the filled dot, the surface is black, the bed blue, and its 90% interval grey.`,
      `The ice is at most ${Math.max(...samples.map((row) => row.thickness_m)).toFixed(0)} m thick along the line.`,
      radarCount ? `Orange dots are ${radarCount.toLocaleString("en")} radar points within ${RADAR_DISTANCE_M} m of it.` : "",
      `Values are interpolated between this page's cells of ${Math.max(...rasters.map((raster) => raster.spacing)).toFixed(0)} m.`,
    ].join(" ");
    URL.revokeObjectURL(link.href);
    link.href = URL.createObjectURL(new Blob([formatProfileCsv(rows)], { type: "text/csv" }));
  }
}
