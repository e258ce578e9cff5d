"""Whether a glacier ends in the sea or a lake, and where."""

import numpy as np
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.records.grid import Grid
from icebed.records.site import WaterLevel

FRONT_HEIGHT_M = 60
"""A calving front stands at most this far above the lowest ice."""
MIN_WATER_M2 = 30_000
RIM_CELLS = 3
GEOID_REACH_M = 110
"""On a DEM of heights above the ellipsoid, the sea lies within this of zero."""
USUAL_CLIFF_M = 20
LOW_PERCENTILE, LEVEL_SLACK_M = 2, 2


def find_water(grid: Grid, heights: Floats, zero: Mask, ice: Mask, terminus: str | None, cell_m: float) -> Mask:
    """The cells of water at the front, on a DEM with cells of `cell_m`.

    Water is a wide patch beside the lowest ice that is dead flat. `zero` marks heights of exactly zero, which are the
    sea only beside ice near sea level. If they also border the upper glacier, they are a code for no data. Missing
    data is never water.
    Where `terminus` says that there is some and none shows, it lies beside the lowest ice.
    """
    water = np.zeros(grid.shape, bool)
    if terminus == "land":
        return water
    reach = _compute_reach_cells(grid, cell_m)
    front_m = min(FRONT_HEIGHT_M, 0.25 * float(np.ptp(heights[ice])))
    _, near_front = grid.crop(ice & (heights - heights[ice].min() <= front_m), 2 * reach)
    if not terminus and not zero[near_front].any() and not _find_flat_cells(heights[near_front], reach).any():
        return water
    _, window = grid.crop(ice, reach + int(np.sqrt(MIN_WATER_M2) / grid.spacing) + 1)
    heights, zero, ice = heights[window], zero[window], ice[window]
    distance, nearest = ndimage.distance_transform_edt(~ice, return_indices=True)
    rim = ~ice & (distance <= reach)
    above = heights[tuple(nearest)] - heights[ice].min()
    low = rim & (above <= front_m)
    beside_upper_ice = ~ice & (distance <= 2 * reach) & (above >= np.median(heights[ice]) - heights[ice].min())
    is_coast = heights[ice].min() < GEOID_REACH_M and zero[beside_upper_ice].sum() <= 0.01 * beside_upper_ice.sum()
    patches, _ = ndimage.label(~ice & (_find_flat_cells(heights, reach) | (zero & is_coast)))
    wide = np.flatnonzero(np.bincount(patches.ravel()) * grid.spacing**2 >= MIN_WATER_M2)
    found = np.isin(patches, np.intersect1d(wide[wide > 0], patches[low]))
    if found.any():
        water[window] = found | (low & (ndimage.distance_transform_edt(~found) <= reach))
    elif terminus:
        water[window] = rim & (above <= min(FRONT_HEIGHT_M / 2, 0.1 * np.ptp(heights[ice])))
    return water


def _find_flat_cells(heights: Floats, cells: int) -> Mask:
    """Return where the ground is known and dead flat over a square of so many cells."""
    highest, lowest = (np.nan_to_num(heights, nan=fill) for fill in (1e6, -1e6))
    return ndimage.maximum_filter(highest, cells) - ndimage.minimum_filter(lowest, cells) < 0.01


def find_lake_surfaces(grid: Grid, heights: Floats, cell_m: float) -> Mask:
    """Return the dead flat ground, which is how DEMs show standing water."""
    reach = _compute_reach_cells(grid, cell_m)
    return ndimage.binary_dilation(_find_flat_cells(heights, reach), iterations=reach // 2 + 1)


def _compute_reach_cells(grid: Grid, cell_m: float) -> int:
    return int(np.ceil(RIM_CELLS * max(cell_m / grid.spacing, 1)))


def find_water_level(heights: Floats, water: Mask, ice: Mask, terminus: str | None) -> WaterLevel | None:
    """The lowest ground in or beside the water, which is its level on the DEM's own datum.

    Where the DEM shows neither water nor shore, the sea is at zero if the lowest ice could be a front in it.
    """
    if not water.any():
        return None
    lowest_ice = float(heights[ice].min())
    shore = heights[ndimage.binary_dilation(water, iterations=2) & ~ice & np.isfinite(heights)]
    at_sea_level = terminus == "sea" or (terminus is None and abs(lowest_ice) < GEOID_REACH_M)
    level = float(np.percentile(shore, LOW_PERCENTILE)) if len(shore) else np.inf
    if level > lowest_ice + LEVEL_SLACK_M:
        level = 0 if at_sea_level and 0 <= lowest_ice <= FRONT_HEIGHT_M else lowest_ice - USUAL_CLIFF_M
    if at_sea_level and abs(level) < LEVEL_SLACK_M:
        level = 0
    return WaterLevel(metres=float(level), sea=at_sea_level)
