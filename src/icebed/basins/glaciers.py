"""Each glacier's layers on the basin's grid, and the ice that has none."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy.ndimage import gaussian_filter

from icebed.arrays import Floats
from icebed.exceptions import InputError
from icebed.inputs.inventory import read_inventory
from icebed.inputs.vectors import LONLAT, build_valid_area, get_transformer, project_geometry
from icebed.products.mosaic import Footprint
from icebed.products.record import Record
from icebed.records.grid import Grid

Window = tuple[slice, slice]
LAYERS = ("cover", "thickness", "error", "surface", "radar_sum", "radar_points", "say")
BLEND_THICKNESSES = 2
"""A glacier has a weight in a drawn bed over about so many of its mean thicknesses past its divides."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """A glacier whose layers wait in a scratch file, since it may lie in several tiles."""

    record: Record
    outline: shapely.Geometry
    window: Window
    path: Path

    def read_layers(self) -> dict[str, Floats]:
        """All but `say` and the radar's are multiplied by the fraction of the cell that is this glacier's."""
        return dict(zip(LAYERS, np.load(self.path, mmap_mode="r")))

    def find_overlap(self, tile: Window) -> tuple[Window, Window] | None:
        """The cells that it shares with a tile: as a window of the tile, and as one of its own."""
        spans = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(tile, self.window)]
        if any(start >= stop for start, stop in spans):
            return None
        (a, b), (c, d) = (
            [slice(x - w.start, y - w.start) for (x, y), w in zip(spans, each)] for each in (tile, self.window)
        )
        return (a, b), (c, d)


def resample_member(record: Record, output_directory: Path, grid: Grid, path: Path) -> Member:
    blend_m = BLEND_THICKNESSES * record.summary["mean_thickness_m"]
    footprint = Footprint(record, output_directory, grid, 3 * blend_m)
    surface = footprint.resample_raster("bed.tif") + footprint.resample_raster("thickness.tif")
    error = footprint.resample_raster("uncertainty.tif")
    weight = gaussian_filter(footprint.cover, max(blend_m / grid.spacing, 0.5), mode="constant", truncate=3)
    layers = [
        footprint.cover,
        footprint.resample_thickness(),
        error * footprint.cover,
        surface * footprint.cover,
        *_grid_radar(footprint),
        weight,
    ]
    np.save(path, np.array(layers, np.float32))
    return Member(record=record, outline=footprint.outline, window=footprint.window, path=path)


def _grid_radar(footprint: Footprint) -> Floats:
    """The sum of the measured thickness in each cell, and the number of points."""
    sums = np.zeros((2, *footprint.grid.shape))
    if footprint.record.summary["model"] == "aat":
        radar = pd.read_csv(footprint.open_file("aat/radar.csv")).query("left_out.isna()")
        with rasterio.open(footprint.open_file("thickness.tif")) as raster:
            to_basin = get_transformer(raster.crs.to_wkt(), footprint.grid.crs)
        cells = footprint.grid.find_cells(np.column_stack(to_basin.transform(radar.x.to_numpy(), radar.y.to_numpy())))
        np.add.at(sums[0], cells, radar.radar_m.to_numpy())
        np.add.at(sums[1], cells, 1)
    return sums


def list_failed_outlines(records: list[Record], grid: Grid) -> list[shapely.Geometry]:
    return [
        project_geometry(record.outline, LONLAT, grid.crs) for record in records if not record.ok and record.outline
    ]


def list_mapped_outlines(records: list[Record], grid: Grid) -> list[shapely.Geometry]:
    """Every glacier on the grid that the rows' outline files hold."""
    found: list[shapely.Geometry] = []
    box = shapely.box(*grid.bounds)
    rows_by_file = {record.summary["row"]["outline"]: record.summary["row"] for record in records}
    for path, cells in sorted(rows_by_file.items()):
        year = cells.get("outline_year") or cells.get("dem_year")
        with suppress(InputError):
            inventory = read_inventory(Path(path), year)
            features = inventory.features
            reach = project_geometry(box.segmentize(box.length / 80), grid.crs, features.crs).envelope
            rows = sorted(set(features.tree.query(reach)) & inventory.current - inventory.rows.ambiguous)
            found += [
                build_valid_area(project_geometry(inventory.rows.get_ice(row), features.crs, grid.crs)) for row in rows
            ]
    return found
