// One glacier's layers, as report/web_layers.py packs them. Cells without data are NaN.
class GlacierRaster {
  // `centre` is that of the outline, which decides on which side of 180° the layers lie.
  static async unpack(packed, centre) {
    const raster = new GlacierRaster();
    const shift = 360 * Math.round((centre.lng - packed.bounds[0][1]) / 360);
    const toLatLng = ([lat, lng]) => L.latLng(lat, lng + shift);
    Object.assign(raster, { cubics: packed.cubics, spacing: packed.spacing, layers: {}, shades: {} });
    [raster.rowCount, raster.columnCount] = packed.shape;
    raster.bounds = L.latLngBounds(packed.bounds.map(toLatLng));
    raster.thickest = toLatLng(packed.thickest);
    raster.radar = packed.radar.map((row) => ({ latlng: toLatLng(row), thickness: row[2], residual: row[3] ?? NaN }));
    for (const [name, { offset, step, data: text }] of Object.entries(packed.layers)) {
      const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
      const counts = new Uint16Array(await new Response(stream).arrayBuffer());
      for (let i = 1; i < counts.length; i++) counts[i] += counts[i - 1];
      raster.layers[name] = Float32Array.from(counts, (count) => (count ? offset + step * count : NaN));
    }
    raster.layers.bed = raster.layers.thickness.map((metres, i) => raster.layers.surface[i] - metres);
    return raster;
  }

  // For a line at the fraction `down` of the bounds, the cubics in `across` that give the row and the column.
  reduceCubics(down) {
    return this.cubics.map((c) => [
      c[0] + down * (c[1] + down * (c[2] + down * c[3])),
      c[4] + down * (c[5] + down * c[6]),
      c[7] + down * c[8],
      c[9],
    ]);
  }

  static evaluateCubic = (c, across) => c[0] + across * (c[1] + across * (c[2] + across * c[3]));

  // Fractional row and column, which are whole at a cell's centre.
  findPosition(latlng) {
    if (!this.bounds.contains(latlng)) return [NaN, NaN];
    const [point, first, last] = [latlng, this.bounds.getNorthWest(), this.bounds.getSouthEast()].map((each) => L.CRS.EPSG3857.project(each));
    const across = (point.x - first.x) / (last.x - first.x);
    return this.reduceCubics((point.y - first.y) / (last.y - first.y)).map((cubic) => GlacierRaster.evaluateCubic(cubic, across));
  }

  // -1 beyond the grid.
  findIndex(row, column) {
    const isInside = row >= -0.5 && column >= -0.5 && row < this.rowCount - 0.5 && column < this.columnCount - 0.5;
    return isInside ? Math.round(row) * this.columnCount + Math.round(column) : -1;
  }

  readCell(layer, latlng) {
    return this.layers[layer]?.[this.findIndex(...this.findPosition(latlng))] ?? NaN;
  }

  // Bilinear, among the four nearest cells that have data.
  interpolateLayer(layer, latlng) {
    const [row, column] = this.findPosition(latlng);
    let [sum, totalWeight] = [0, 0];
    for (const r of [Math.floor(row), Math.floor(row) + 1]) {
      for (const c of [Math.floor(column), Math.floor(column) + 1]) {
        const [value, weight] = [this.layers[layer][this.findIndex(r, c)], (1 - Math.abs(row - r)) * (1 - Math.abs(column - c))];
        if (Number.isFinite(value)) [sum, totalWeight] = [sum + weight * value, totalWeight + weight];
      }
    }
    return sum / totalWeight;
  }

  // From 0 in shadow to 1, lit from the north-west at 45°, of the surface or of the bed joined to the terrain.
  getShade(ofBed) {
    const { surface, thickness } = this.layers;
    const getHeight = (i) => surface[i] - ((ofBed && thickness[i]) || 0);
    return (this.shades[ofBed] ??= surface.map((height, i) => {
      const column = i % this.columnCount;
      const east = (getHeight(i + (column < this.columnCount - 1)) - getHeight(i - (column > 0))) / (2 * this.spacing) || 0;
      const south = (getHeight(i + this.columnCount) - getHeight(i - this.columnCount)) / (2 * this.spacing) || 0;
      return Number.isNaN(height) ? NaN : Math.max(Math.SQRT1_2 + (south + east) / 2, 0) / Math.hypot(1, south, east);
    }));
  }

  // Paint the map's pixels. `getColour` takes a cell's index, and gives its red, green and blue, or nothing.
  paintImage(image, map, getColour) {
    const [first, last] = [this.bounds.getNorthWest(), this.bounds.getSouthEast()].map((corner) =>
      map.project(corner).subtract(map.getPixelBounds().min),
    );
    for (let y = Math.max(Math.round(first.y), 0); y < Math.min(last.y, image.height); y++) {
      const [rows, columns] = this.reduceCubics((y + 0.5 - first.y) / (last.y - first.y));
      let [lastIndex, colour] = [-1, null];
      for (let x = Math.max(Math.round(first.x), 0); x < Math.min(last.x, image.width); x++) {
        const across = (x + 0.5 - first.x) / (last.x - first.x);
        const index = this.findIndex(GlacierRaster.evaluateCubic(rows, across), GlacierRaster.evaluateCubic(columns, across));
        if (index !== lastIndex) [lastIndex, colour] = [index, index >= 0 && getColour(index)];
        if (!colour) continue;
        const start = 4 * (y * image.width + x);
        for (let band = 0; band < 3; band++) image.data[start + band] = colour[band];
        image.data[start + 3] = 255;
      }
    }
  }
}
