"""The ground of a basin, from its glaciers' DEMs."""

from collections import defaultdict

import numpy as np
from scipy.ndimage import distance_transform_edt

from icebed.arrays import Floats, Mask
from icebed.files import get_cache_directory
from icebed.inputs.copernicus import fetch_grid_tiles
from icebed.inputs.dem import interpolate_voids, join_dem_tiles
from icebed.inputs.rasters import find_tiles
from icebed.inputs.vectors import LONLAT, get_transformer, parse_crs, parse_crs_cell
from icebed.inputs.water import FRONT_HEIGHT_M
from icebed.numerics.masks import fill_nearest
from icebed.products.record import Record
from icebed.records.grid import Grid
from icebed.settings.options import Inputs

HALO_CELLS = 32
"""A tile is read so much wider, so that its neighbour fills a void on their edge alike."""


class Terrain:
    def __init__(self, records: list[Record], grid: Grid, settings: Inputs) -> None:
        largest_first = sorted(
            records, key=lambda record: (-record.summary["area_km2"], record.summary["inputs"]["dem"])
        )
        # Rows with `bed_from` were moved to another DEM's datum. The terrain follows most of the rows on its DEM.
        offsets = defaultdict(list)
        for summary in (record.summary for record in largest_first):
            for dem in summary["inputs"]["dem"]:
                source = (dem, summary["row"].get("dem_crs"), summary["row"].get("dem_unit"))
                offsets[source].append(summary.get("dem_offset_removed_m", 0))
        paths, self.ocean_corners = fetch_terrain(records, grid, settings)
        offsets |= {(path, None, None): [0] for path in paths if (path, None, None) not in offsets}
        self.dems = [
            (find_tiles(dem, "dem", parse_crs_cell(crs, "dem_crs")), unit, float(np.median(metres)))
            for (dem, crs, unit), metres in offsets.items()
        ]
        self.sea_level_m = get_sea_level_m(records)
        self.vertical_datum = "EGM2008" if paths else _get_vertical_datum(self.dems[0][0][0].crs)

    def read_heights(self, grid: Grid) -> Floats:
        """Return the heights from the DEM of the largest glacier that has each cell.

        Beyond the DEMs, and in wide voids, they are NaN. Where Copernicus has no tile they are 0.
        """
        heights, void = np.full(grid.shape, np.nan, np.float32), np.zeros(grid.shape, bool)
        for tiles, unit, offset in self.dems:
            if np.isnan(heights).any() and any(each.find_windows(grid, 0) for each in tiles):
                values, gaps, _ = join_dem_tiles(tiles, grid, unit).resample_to_grid(grid)
                heights = np.where(np.isnan(heights), values - offset, heights)
                void |= gaps
        if self.ocean_corners and (missing := np.isnan(heights)).any():
            lon, lat = np.floor(get_transformer(grid.crs, LONLAT).transform(*grid.get_centres(missing).T))
            is_ocean = np.isin(lon + 1j * lat, [complex(*corner) for corner in self.ocean_corners])
            heights[missing] = np.where(is_ocean, 0, np.nan)
        if (void := void & np.isnan(heights)).any():
            self._fill_voids(heights, void)
        return heights

    def _fill_voids(self, heights: Floats, void: Mask) -> None:
        """A void at the coast is the sea. Another is interpolated, but only near its rim: no terrain is made up."""
        if np.isnan(heights).all():
            heights[void] = np.nan if self.sea_level_m is None else self.sea_level_m
            return
        level, near_rim = self.sea_level_m or 0, distance_transform_edt(np.isnan(heights)) <= HALO_CELLS
        sea = void & (fill_nearest(heights) <= level + FRONT_HEIGHT_M)
        heights[sea] = level
        if (inland := void & ~sea & near_rim).any():
            heights[inland] = interpolate_voids(heights, inland)


def fetch_terrain(records: list[Record], grid: Grid, settings: Inputs) -> tuple[list[str], set[tuple[int, int]]]:
    """Return the Copernicus tiles of the whole grid and the corners of absent ones, if any glacier has no DEM."""
    if all("dem" in record.summary["row"] for record in records):
        return [], set()
    return fetch_grid_tiles(grid, settings.copernicus_url, get_cache_directory())


def _get_vertical_datum(crs: str) -> str:
    vertical = [each.name for each in parse_crs(crs).sub_crs_list if each.is_vertical]
    return vertical[0] if vertical else "that of the DEM, which does not state it"


def get_sea_level_m(records: list[Record]) -> float | None:
    """On the DEMs' datum, where a glacier ends in the sea."""
    levels = [level for record in records if (level := record.summary["inputs"]["sea_level_m"]) is not None]
    return float(np.median(levels)) if levels else None
