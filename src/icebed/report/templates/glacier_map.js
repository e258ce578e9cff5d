// The map of both pages. A glacier is a dot while it is small on the screen, then an outline, then its layers.
const MIN_OUTLINE_PIXELS = 8;
const MIN_RASTER_PIXELS = 25;
const MIN_RADAR_PIXELS = 120;
const MAX_RASTERS = 80;
const HIT_PIXELS = 10;
const CLUSTER_PIXELS = 70;
const MAX_CLUSTERS = 12;
const PRINT_WIDTH_PIXELS = 680;
const LOAD_DELAY_MS = 40;

class GlacierMap {
  // A glacier has `rings`, `statistics` by layer, and `isHidden` if a search leaves it out. The options are:
  // - `loadLayers(glacier)`: a promise of its packed layers, or nothing if it has none;
  // - `describeGlacier(glacier)`: its words in the read-out;
  // - `onSelect(glacier, isByKeyboard)` and `onChange()`: called after a selection, and after any other change.
  constructor(glaciers, options) {
    Object.assign(this, { glaciers, options, layer: "thickness", selected: null, visible: [] });
    this.placeGlaciers();
    const map = (this.map = L.map("map", {
      ...{ preferCanvas: true, attributionControl: false, zoomSnap: 0.25, maxZoom: 18, zoomAnimation: false },
      ...{ scrollWheelZoom: false, keyboardPanDelta: 20, bounceAtZoomLimits: false },
    }));
    L.control.scale({ imperial: false }).addTo(map);
    map.createPane("profile").style.zIndex = 450;
    this.canvas = map.createPane("rasters").appendChild(createElement("canvas", { className: "rasters" }));
    map.getPane("rasters").style.zIndex = 300;
    this.shapes = L.layerGroup().addTo(map);
    this.profile = new ProfileTool(map, (bounds) => this.loadRastersIn(bounds));
    this.bindInput();
    this.bindControls();
  }

  // A region across 180° stays in one piece.
  placeGlaciers() {
    const longitudes = this.glaciers.map((glacier) => glacier.rings[0][0][1]);
    const crosses180 = longitudes.every((lon) => Math.abs(lon) > 120) && longitudes.some((lon) => lon > 0);
    for (const glacier of this.glaciers) {
      if (crosses180 && glacier.rings[0][0][1] < 0) glacier.rings = glacier.rings.map((ring) => ring.map(([lat, lon]) => [lat, lon + 360]));
      glacier.bounds = L.latLngBounds(glacier.rings.flat());
      glacier.centre = glacier.bounds.getCenter();
    }
  }

  // One finger and the wheel scroll the page. Two fingers, a mouse's drag, and the wheel with Ctrl move the map.
  bindInput() {
    const { map } = this;
    const container = map.getContainer();
    container.addEventListener("pointerdown", (event) => map.dragging[event.pointerType === "mouse" ? "enable" : "disable"](), true);
    container.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      map.setZoomAround(map.mouseEventToContainerPoint(event), map.getZoom() - Math.sign(event.deltaY) / 4);
    });
    container.addEventListener("keydown", (event) => {
      if (event.target !== container) return;
      container.classList.add("keyboard");
      if (event.key === "Enter") this.activatePoint(map.getCenter(), true);
      if (event.key === "Escape") this.profile.isActive ? this.profile.setActive(false) : this.selectGlacier(null);
    });
    container.addEventListener("focus", () => {
      if (container.classList.toggle("keyboard", container.matches(":focus-visible"))) this.showReadout(map.getCenter());
    });
    map.on("mousemove", ({ latlng }) => this.showReadout(latlng));
    map.on("click", ({ latlng }) => this.activatePoint(latlng, false));
    container.addEventListener("touchmove", (event) => event.touches.length === 2 && this.drawMap(), { passive: true });
    map.on("moveend", () => {
      this.drawMap();
      this.options.onChange?.();
    });
    // A canvas that is redrawn during printing comes out blank, so the map keeps its size and is scaled.
    addEventListener("beforeprint", () => {
      const { x, y } = map.getSize();
      const values = { width: `${x}px`, height: `${y}px`, scale: Math.min(PRINT_WIDTH_PIXELS / x, 1) };
      for (const [name, value] of Object.entries(values)) container.style.setProperty(`--print-${name}`, value);
    });
  }

  bindControls() {
    for (const radio of document.getElementsByName("layer")) radio.onchange = () => this.showLayer(radio.value);
    getElement("graticule").onchange = () => this.drawMap();
    getElement("reset").onclick = () => {
      this.profile.setActive(false);
      this.profile.clearLine();
      this.selectGlacier(null);
      this.zoomToAll();
    };
    getElement("largest-residual").onclick = () => {
      this.map.setView(this.largestResidual.latlng, Math.max(this.map.getZoom(), 16), { animate: false });
      this.map.getContainer().focus();
      this.showReadout(this.largestResidual.latlng);
    };
  }

  showLayer(layer) {
    this.layer = layer;
    for (const radio of document.getElementsByName("layer")) radio.checked = radio.value === layer;
    this.drawMap();
    this.options.onChange?.();
  }

  zoomTo(glaciers) {
    const bounds = glaciers.reduce((all, glacier) => all.extend(glacier.bounds), L.latLngBounds([]));
    this.map.fitBounds(bounds, { padding: [40, 40], animate: false });
  }

  zoomToAll() {
    const shown = this.glaciers.filter((glacier) => !glacier.isHidden);
    this.zoomTo(shown.length ? shown : this.glaciers);
  }

  selectGlacier(glacier, isByKeyboard = false) {
    if (!this.options.onSelect) return;
    this.selected = glacier;
    this.drawMap();
    this.options.onSelect(glacier, isByKeyboard);
  }

  // What a click, a tap or Enter does.
  activatePoint(latlng, isByKeyboard) {
    this.showReadout(latlng);
    if (this.profile.isActive) return this.profile.addVertex(latlng);
    const glacier = this.findGlacier(latlng);
    if (glacier?.pixels <= MIN_OUTLINE_PIXELS) this.zoomTo([glacier]);
    this.selectGlacier(glacier, isByKeyboard);
  }

  findGlacier(latlng) {
    const { lat, lng } = latlng;
    const crossesRay = ([lat1, lng1], [lat2, lng2]) => lat1 > lat !== lat2 > lat && lng < lng1 + ((lat - lat1) / (lat2 - lat1)) * (lng2 - lng1);
    const countCrossings = (ring) => ring.filter((vertex, i) => i && crossesRay(ring[i - 1], vertex)).length;
    const isInside = (glacier) => glacier.bounds.contains(latlng) && glacier.rings.reduce((sum, ring) => sum + countCrossings(ring), 0) % 2;
    const dots = this.visible.filter((glacier) => glacier.pixels <= MIN_OUTLINE_PIXELS);
    return this.visible.findLast(isInside) ?? this.findNearest(dots, latlng, (glacier) => glacier.point);
  }

  findNearest(items, latlng, getPixel) {
    const pixel = this.map.latLngToContainerPoint(latlng);
    let [nearest, least] = [null, HIT_PIXELS];
    for (const item of items) {
      const distance = pixel.distanceTo(getPixel(item));
      if (distance <= least) [nearest, least] = [item, distance];
    }
    return nearest;
  }

  showReadout(latlng) {
    const glacier = this.findGlacier(latlng);
    const parts = [`${formatDegrees(latlng.lat, "NS", 4)}, ${formatDegrees(latlng.lng, "EW", 4)}`, glacier && this.options.describeGlacier?.(glacier)];
    const raster = glacier?.showsRaster && glacier.raster;
    if (raster) {
      const [thickness, error, bed, shown] = ["thickness", "error", "bed", this.layer].map((layer) => raster.readCell(layer, latlng));
      if (thickness >= 0) parts.push(`ice ${formatTenths(thickness)} ± ${formatTenths(error)} m (one standard deviation)`, `bed ${formatTenths(bed)} m`);
      const { title, unit } = data.layers[this.layer];
      if (!["thickness", "error", "bed"].includes(this.layer) && shown >= 0) parts.push(`${title} ${formatTenths(shown)} ${unit}`);
      const point = this.findNearest(raster.radar, latlng, (each) => this.map.latLngToContainerPoint(each.latlng));
      if (point) parts.push(`radar ${formatTenths(point.thickness)} m`, Number.isFinite(point.residual) && `residual ${formatTenths(point.residual)} m`);
    }
    getElement("readout").textContent = parts.filter(Boolean).join(" · ");
  }

  loadRaster(glacier) {
    return (glacier.loading ??= Promise.resolve(this.options.loadLayers(glacier)).then(async (packed) => {
      glacier.raster = packed && (await GlacierRaster.unpack(packed, glacier.centre));
      if (packed) this.scheduleDraw();
      return glacier.raster;
    }));
  }

  // Null where there are too many. The selected glacier is last, since of overlapping ones the last counts.
  async loadRastersIn(bounds) {
    const near = this.glaciers.filter((glacier) => !glacier.isHidden && glacier.bounds.pad(0.3).intersects(bounds));
    near.sort((a, b) => (a === this.selected) - (b === this.selected));
    return near.length > 3 * MAX_RASTERS ? null : (await Promise.all(near.map((glacier) => this.loadRaster(glacier)))).filter(Boolean);
  }

  // The extremes of the files of the glaciers in view. Residuals are centred on zero.
  computeRange() {
    if (this.layer === "lakes") return [0, 100];
    let [low, high] = [Infinity, -Infinity];
    for (const glacier of this.visible) {
      const statistics = glacier.statistics?.[this.layer];
      if (statistics) [low, high] = [Math.min(low, statistics[0]), Math.max(high, statistics[2])];
    }
    return this.layer === "residual" ? [Math.min(low, -high), Math.max(-low, high)] : [low, high];
  }

  // Rasters arrive in bursts, which are drawn once.
  scheduleDraw() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.drawMap(), LOAD_DELAY_MS);
  }

  drawMap() {
    const { map, canvas, layer } = this;
    const [view, size] = [map.getBounds(), map.getSize()];
    if (!size.x) return;
    this.visible = this.glaciers.filter((glacier) => !glacier.isHidden && view.intersects(glacier.bounds));
    for (const glacier of this.visible) {
      glacier.point = map.latLngToContainerPoint(glacier.centre);
      glacier.pixels = 2 * glacier.point.distanceTo(map.latLngToContainerPoint(glacier.bounds.getNorthEast()));
    }
    this.visible.sort((a, b) => b.pixels - a.pixels);
    this.visible.forEach((glacier, rank) => {
      const isDetailed = rank < MAX_RASTERS && glacier.pixels > MIN_RASTER_PIXELS;
      if (isDetailed) this.loadRaster(glacier);
      glacier.showsRaster = isDetailed && Boolean(glacier.raster);
    });
    this.visible.sort((a, b) => (a === this.selected) - (b === this.selected));
    const range = this.computeRange();
    const getColour = createColourScale(layer, range);
    const detailed = this.visible.filter((glacier) => glacier.showsRaster);
    const large = detailed.filter((glacier) => glacier.pixels > MIN_RADAR_PIXELS);
    const radar = LAYERS_WITH_RADAR.includes(layer) ? (layer === "residual" ? detailed : large).flatMap((glacier) => glacier.raster.radar) : [];
    const thickest = layer === "thickness" && large.find((glacier) => glacier === this.selected || this.glaciers.length === 1)?.raster.thickest;

    const context = Object.assign(canvas, { width: size.x, height: size.y }).getContext("2d");
    L.DomUtil.setPosition(canvas, map.containerPointToLayerPoint([0, 0]));
    paintRasters(context, map, detailed.map((glacier) => glacier.raster), layer, getColour);
    paintRadar(context, map, radar, layer, getColour);
    if (thickest) for (const [radius, colour] of [[6, "white"], [5, "#d7191c"]]) paintDot(context, map.latLngToContainerPoint(thickest), radius, colour);
    if (getElement("graticule").checked) paintGraticule(context, map);
    paintLegend(layer, range);
    this.drawShapes(getColour);
    this.writeCaption(detailed, radar, thickest);
    if (map.getContainer().matches(".keyboard:focus")) this.showReadout(map.getCenter());
  }

  drawShapes(getColour) {
    this.shapes.clearLayers();
    const occupied = new Set();
    for (const glacier of this.visible) {
      const mean = glacier.statistics?.[this.layer]?.[1];
      const fillColor = !glacier.statistics ? "#a32619" : `rgb(${mean === undefined ? ICE_COLOUR : getColour(mean)})`;
      const edge = glacier === this.selected ? { color: "#e6007e", weight: 3 } : { color: glacier.cautions ? "#a86400" : "#1c2730", weight: 1 };
      const style = { ...edge, fillColor, fillOpacity: glacier.showsRaster ? 0 : 1, interactive: false };
      // Of dots that would hide each other, the largest stands for all.
      const key = `${glacier.point.x >> 2} ${glacier.point.y >> 2}`;
      if (glacier.pixels > MIN_OUTLINE_PIXELS) this.shapes.addLayer(L.polygon(glacier.rings, { ...style, smoothFactor: 0.3 }));
      else if (!occupied.has(key) || glacier === this.selected) this.shapes.addLayer(L.circleMarker(glacier.centre, { ...style, radius: 3 }));
      occupied.add(key);
    }
    if (this.glaciers.length > 1 && this.visible.every((glacier) => glacier.pixels <= MIN_OUTLINE_PIXELS)) this.drawClusterLabels();
  }

  // Where the dots fall into a few clusters, each has a button that zooms to it.
  drawClusterLabels() {
    const clusters = [];
    for (const glacier of this.visible) {
      const near = clusters.find(([first]) => first.point.distanceTo(glacier.point) < CLUSTER_PIXELS);
      if (near) near.push(glacier);
      else if (clusters.push([glacier]) > MAX_CLUSTERS) return;
    }
    for (const members of clusters) {
      const [{ name, group, centre }] = members;
      const prefix = group && members.every((glacier) => glacier.group === group) ? `${group}: ` : "";
      const button = createElement("button", { className: "label" }, members.length === 1 ? name : `${prefix}${members.length.toLocaleString("en")} glaciers`);
      L.DomEvent.disableClickPropagation(button);
      button.onclick = (event) => {
        event.stopPropagation();
        this.map.getContainer().focus({ preventScroll: true });
        this.zoomTo(members);
      };
      this.shapes.addLayer(L.marker(centre, { icon: L.divIcon({ html: button, className: "", iconSize: [0, 0] }), keyboard: false }));
    }
  }

  // It describes only what is drawn.
  writeCaption(detailed, radar, thickest) {
    const { layer } = this;
    const hasDistant = this.visible.some((glacier) => !glacier.showsRaster && glacier.statistics?.[layer]);
    getElement("layer-caption").textContent = [
      data.layers[layer].caption,
      layer === "thickness" && radar.length && "The white-edged tracks are radar, coloured by what it measured.",
      thickest && "The red dot is the thickest cell.",
      hasDistant && "A glacier drawn in one colour shows its mean.",
      layer === "lakes" && detailed.length < this.visible.length && "Zoom in to see a glacier's lakes.",
      layer === "lakes" && detailed.some((glacier) => !glacier.raster.layers.lakes) && "A glacier has no lakes here until its report or its products are made.",
    ].filter(Boolean).join(" ");
    const scored = layer === "residual" ? radar.filter((point) => Number.isFinite(point.residual)) : [];
    this.largestResidual = scored.reduce((worst, point) => (Math.abs(point.residual) >= Math.abs(worst.residual) ? point : worst), scored[0]);
    getElement("largest-residual").hidden = !scored.length;
    if (scored.length) getElement("largest-residual").textContent = `Go to the largest residual, ${formatTenths(this.largestResidual.residual)} m`;
  }
}
