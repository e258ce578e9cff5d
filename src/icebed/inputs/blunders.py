"""Heights that cannot be true: spikes, pits, clouds, and the smeared rims of voids."""

import numpy as np
from scipy import ndimage

from icebed.arrays import Floats, Indices, Mask

WALL_SLOPES = (16, 8, 4, 2, 1.3, 0.7)
"""A blunder is walled in all round. The steepest walls are tried first, which parts it from any cliff beside it.
The gentlest only find the skirts of a blunder whose apex is already found."""
ICE_SLOPE, ROCK_SLOPE, SPIKE_SLOPE = 1.3, 4, 0.7
"""The least walls of a blunder: on the ice, off it, where towers stand, and of one cell on the ice."""
STEP_M = 5
"""Added to any wall's step, for the crevasses and noise of a fine DEM."""
STANDS_OUT_M = 30
SPIKE_CELLS = 3
LARGEST_SHARE_OF_ICE = 0.3
ON_ICE_FRACTION = 0.3
SMEAR_M, SMEAR_SLOPE, SMEAR_CELLS = 120, 3, 4
"""No calving front is so high."""
AROUND = np.ones((3, 3), bool)


def find_blunders(heights: Floats, ice: Mask, steps_m: Floats) -> Mask:
    """The false cells of a DEM, and the ring around them that resampling will have touched.

    `heights` are infinite in voids, and NaN beyond the raster. `steps_m` are the distances between rows and between
    columns.
    """
    void, heights = np.isinf(heights), np.where(np.isfinite(heights), heights, np.float32(np.nan))
    false = _find_smeared_rims(heights, void, steps_m)
    largest = max(LARGEST_SHARE_OF_ICE * ice.sum(), SPIKE_CELLS**2)
    for slope in WALL_SLOPES:
        patches = _label_enclosed_patches(heights, steps_m, slope, largest)
        boxes = ndimage.find_objects(patches)
        for number in _select_patches_with_relief(patches, heights):
            window = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in boxes[number - 1])
            excess, rim_relief_m = _measure_beyond_rim(heights[window], patches[window] == number)
            for part in _find_parts_beyond_rim(excess, largest):
                excess_m, apex = float(excess[part].max()), (excess * part).argmax()
                steepness = min(slope, (excess_m - STANDS_OUT_M) / steps_m.max())
                # A summit stands on ridges, whatever the outline says. A cloud stands on smooth ice.
                is_summit = rim_relief_m > excess_m / (4 if part.sum() > SPIKE_CELLS else 1)
                if (
                    steepness >= (ROCK_SLOPE if is_summit else _compute_min_wall_slope(part, ice[window]))
                    or false[window].flat[apex]
                ):
                    false[window] |= part
    return ndimage.binary_dilation(false, AROUND) & ~np.isnan(heights) if false.any() else false


def _find_smeared_rims(heights: Floats, void: Mask, steps_m: Floats) -> Mask:
    """Cells that fall away into a void, because its code was averaged into them."""
    smeared = np.zeros(heights.shape, bool)
    if void.any():
        highest_beside = ndimage.maximum_filter(np.nan_to_num(heights, nan=-np.inf), 3)
        fallen = highest_beside - heights > max(SMEAR_M, SMEAR_SLOPE * steps_m.max())
        smeared = ndimage.binary_dilation(void, AROUND, SMEAR_CELLS, mask=fallen) & fallen
    return smeared


def _label_enclosed_patches(heights: Floats, steps_m: Floats, slope: float, largest: float) -> Indices:
    """Numbered patches: walls of this slope, and any ground of up to `largest` cells that they cut off."""
    wall = np.zeros(heights.shape, bool)
    for axis, step_m in enumerate(steps_m):
        steep = np.moveaxis(np.abs(np.diff(heights, axis=axis)) > slope * step_m + STEP_M, axis, 0)
        np.moveaxis(wall, axis, 0)[1:] |= steep
        np.moveaxis(wall, axis, 0)[:-1] |= steep
    if not wall.any():
        return wall.view(np.uint8)
    grounds, _ = ndimage.label(~wall & ~np.isnan(heights))
    is_terrain = np.bincount(grounds.ravel()) > largest
    is_terrain[0] = False
    return ndimage.label(~is_terrain[grounds] & ~np.isnan(heights), AROUND)[0]


def _select_patches_with_relief(patches: Indices, heights: Floats) -> Indices:
    """The numbers of the patches whose heights differ enough for a part to stand out."""
    numbers, values = patches[patches > 0], heights[patches > 0]
    highest, lowest = (np.full(patches.max() + 1, start, values.dtype) for start in (-np.inf, np.inf))
    np.maximum.at(highest, numbers, values)
    np.minimum.at(lowest, numbers, values)
    return np.flatnonzero(highest - lowest >= STANDS_OUT_M)


def _find_parts_beyond_rim(excess: Floats, largest: float) -> list[Mask]:
    """Each part of a patch that stands out from its rim."""
    if excess.max() <= STANDS_OUT_M:
        return []
    numbers, _ = ndimage.label(excess > STEP_M, AROUND)
    parts = (numbers == number for number in np.unique(numbers[excess > STANDS_OUT_M]))
    return [part for part in parts if part.sum() <= largest]


def _measure_beyond_rim(heights: Floats, patch: Mask) -> tuple[Floats, float]:
    """Metres by which each cell of a patch lies above or below all of its rim, and the rim's relief, its slope aside.

    A cliff lies between the heights of the ground on its two sides, so it has none.
    """
    filled = ndimage.binary_fill_holes(patch)
    around = ndimage.binary_dilation(filled, AROUND) & ~filled
    rim = around & ~np.isnan(heights)
    if rim.sum() <= around.sum() / 2:
        return np.zeros(patch.shape), 0
    place = np.dstack([*np.indices(patch.shape), np.ones(patch.shape)])
    levelled = heights - place @ np.linalg.lstsq(place[rim], heights[rim])[0]
    low, high = levelled[rim].min(), levelled[rim].max()
    return np.where(patch, np.maximum(levelled - high, low - levelled), 0), float(high - low)


def _compute_min_wall_slope(part: Mask, ice: Mask) -> float:
    """Of the walls that make a part false."""
    if ice[part].mean() > ON_ICE_FRACTION:
        return SPIKE_SLOPE if part.sum() == 1 else ICE_SLOPE
    return ICE_SLOPE if part.sum() <= SPIKE_CELLS else ROCK_SLOPE
