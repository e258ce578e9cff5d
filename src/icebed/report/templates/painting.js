// What is painted on the map's canvas: rasters, radar and the graticule.
const ICE_COLOUR = [222, 232, 238];
const LAYERS_WITH_RADAR = ["thickness", "residual"];

// A function from a value of the layer to its colour.
function createColourScale(layer, [low, high]) {
  const { palette } = data.layers[layer];
  return (value) => palette[Math.round(Math.min(Math.max((value - low) / (high - low || 1), 0), 1) * (palette.length - 1))];
}

function paintRasters(context, map, rasters, layer, getColour) {
  const image = new ImageData(context.canvas.width, context.canvas.height);
  const showsBed = layer === "bed" || layer === "lakes";
  for (const raster of rasters) {
    const shade = raster.getShade(showsBed);
    raster.paintImage(image, map, (i) => shade[i] >= 0 && Array(3).fill(100 + 153 * shade[i]));
  }
  // The ice comes second, since a glacier's terrain reaches over its neighbours.
  for (const raster of rasters) {
    const [shade, values, strength] = [raster.getShade(showsBed), raster.layers[layer], showsBed ? 0.9 : 0.3];
    raster.paintImage(image, map, (i) => {
      if (Number.isNaN(raster.layers.thickness[i])) return null;
      const colour = Number.isFinite(values?.[i]) ? getColour(values[i]) : ICE_COLOUR;
      return colour.map((band) => band * (1 + strength * (shade[i] / 0.78 - 1)));
    });
  }
  context.putImageData(image, 0, 0);
}

function paintDot(context, { x, y }, radius, colour) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
}

// Points come in the order of their residuals, so the largest is on top.
function paintRadar(context, map, points, layer, getColour) {
  const [radius, edge] = layer === "residual" ? [3, "#1c2730"] : [1.7, "white"];
  const shown = points.filter((point) => Number.isFinite(point[layer]));
  const pixels = shown.map((point) => map.latLngToContainerPoint(point.latlng));
  for (const pixel of pixels) paintDot(context, pixel, radius + 0.8, edge);
  shown.forEach((point, i) => paintDot(context, pixels[i], radius, `rgb(${getColour(point[layer])})`));
}

function paintGraticule(context, map) {
  const [bounds, size] = [map.getBounds(), map.getSize()];
  const axes = [
    [bounds.getSouth(), bounds.getNorth(), size.y / 90, "NS"],
    [bounds.getWest(), bounds.getEast(), size.x / 110, "EW"],
  ];
  context.font = "11px system-ui, sans-serif";
  for (const [low, high, count, hemispheres] of axes) {
    const step = chooseStep(high - low, count);
    for (const degrees of listTicks(low, high, step)) {
      const isParallel = hemispheres === "NS";
      const { x, y } = map.latLngToContainerPoint(isParallel ? [degrees, bounds.getWest()] : [bounds.getNorth(), degrees]);
      context.fillStyle = "#1c273030";
      context.fillRect(...(isParallel ? [0, y, size.x, 1] : [x, 0, 1, size.y]));
      const text = formatDegrees(degrees, hemispheres, Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0));
      const position = isParallel ? [size.x - context.measureText(text).width - 4, y - 3] : [x + 3, 12];
      if (isParallel && y < 28) continue;
      Object.assign(context, { fillStyle: "#1c2730", strokeStyle: "#ffffffd0", lineWidth: 3, lineJoin: "round" });
      context.strokeText(text, ...position);
      context.fillText(text, ...position);
    }
  }
}

function paintLegend(layer, [low, high]) {
  const { title, unit, palette } = data.layers[layer];
  const ramp = createElement("canvas", { className: "ramp", width: palette.length, height: 1, ariaHidden: "true" });
  ramp.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(palette.flatMap((rgb) => [...rgb, 255])), palette.length), 0, 0);
  const scale = low <= high ? [`${formatTenths(low)} `, ramp, ` ${formatTenths(high)} ${unit}`] : ["no glacier in view has this layer"];
  getElement("legend").replaceChildren(`${title}: `, ...scale);
}
