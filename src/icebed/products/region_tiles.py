"""A region's rasters as tiles of a fixed lattice in each UTM zone, so that any job can make any tile."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icebed.arrays import Floats
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.vectors import LONLAT, project_geometry
from icebed.products.mosaic import Footprint
from icebed.products.record import Record
from icebed.records.grid import Grid

TILE_CELLS, DEFAULT_SPACING_M = 2048, 30
BANDS = {
    "Ice thickness, as a mean over the whole cell": "m",
    "One standard deviation of the ice thickness": "m",
    "Mean elevation of the bed under the ice": "m",
    "Fraction of the cell that is ice": "1",
}
"""Each band's unit, by its description."""


class Extent(NamedTuple):
    """A glacier's bounds in the UTM zone of its centre."""

    crs: str
    bounds: tuple[float, float, float, float]


class RegionTile(NamedTuple):
    crs: str
    column: int
    row: int
    """Counted east and north from the zone's origin."""

    @property
    def name(self) -> str:
        return f"{self.crs.removeprefix('EPSG:')}_{self.column:03}_{self.row:03}"

    def build_grid(self, spacing_m: float) -> Grid:
        side_m = TILE_CELLS * spacing_m
        return Grid(self.crs, self.column * side_m, (self.row + 1) * side_m, spacing_m, (TILE_CELLS, TILE_CELLS))


def measure_extent(record: Record) -> Extent:
    crs = get_zone_crs(*record.summary["inputs"]["centre"].values())
    return Extent(crs, project_geometry(record.outline, LONLAT, crs).bounds)


def list_tiles(extent: Extent, spacing_m: float) -> list[RegionTile]:
    west, south, east, north = (int(metres // (TILE_CELLS * spacing_m)) for metres in extent.bounds)
    return [RegionTile(extent.crs, x, y) for x in range(west, east + 1) for y in range(south, north + 1)]


def assemble_tile(tile: Grid, glaciers: Iterable[tuple[Record, Extent]], output_directory: Path) -> Floats:
    """Return the `BANDS`, with NaN off the ice. A glacier is resampled whole, which keeps its volume across tiles."""
    sums = np.zeros((len(BANDS), *tile.shape), np.float32)
    for record, extent in glaciers:
        footprint = Footprint(record, output_directory, Grid.from_bounds(*extent, tile.spacing, 2 * tile.spacing))
        error, bed = (footprint.resample_raster(f"{name}.tif") * footprint.cover for name in ("uncertainty", "bed"))
        layers = np.array([footprint.resample_thickness(), error, bed, footprint.cover])
        corner = np.rint(tile.to_position(footprint.grid.to_points(np.array(0), np.array(0)))).astype(int)
        start, stop = (position.clip(0, TILE_CELLS) for position in (corner, corner + footprint.grid.shape))
        if (stop > start).all():
            sums[:, *map(slice, start, stop)] += layers[:, *map(slice, start - corner, stop - corner)]
    ice = sums[-1] > 0
    sums[2][ice] /= sums[-1][ice]
    np.copyto(sums, np.nan, where=~ice)
    return sums
