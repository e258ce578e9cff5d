"""Telling a DEM from a hillshade, or a map of slope, aspect or height change, that was made from one."""

import re

import numpy as np
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.inputs.rasters import Tile

PICTURE_UNITS = r"deg|°|%|percent|rad"
HILLSHADE_TOP, ASPECT_TOP = 255, 360
LOW_ICE_LATITUDE = 48
"""Nearer the equator than this, no glacier and the ground around it lie wholly under `HILLSHADE_TOP` metres."""
MIN_CELLS = 25
MAX_NEGATIVE_FRACTION = 0.2
BLUR_FRACTION = 0.02
"""Of the glacier's width, to hide a DEM's noise."""


def is_terrain_derivative(tile: Tile, values: Floats, ice: Mask, latitude: float) -> bool:
    if tile.dtype == "uint8" or re.search(PICTURE_UNITS, tile.unit):
        return True
    known = ice & np.isfinite(values)
    if known.sum() < MIN_CELLS or np.percentile(values[known], 90) > ASPECT_TOP or np.ptp(values[known]) == 0:
        return False
    finite = values[np.isfinite(values)]
    if abs(latitude) < LOW_ICE_LATITUDE and finite.max() <= HILLSHADE_TOP:
        return True
    # A height change is mostly negative on the ice or, if reversed, scatters about zero beside it.
    if max(np.mean(values[known] < 0), np.mean((finite < 0) & (finite > -10))) > MAX_NEGATIVE_FRACTION:
        return True
    undulation, ponded = _measure_roughness(values, known)
    # On 31 real DEMs, undulation is at most 2.1 and nothing ponds. Their pictures mostly have over 2, and ponds.
    return undulation > 2.8 or ponded > 0.05 or (undulation > 1.5 and ponded > 0.005)


def _measure_roughness(values: Floats, known: Mask) -> tuple[float, float]:
    """The rise and fall across the glacier as a multiple of its relief, and the fraction of it in closed hollows."""
    from skimage.morphology import reconstruction

    box = ndimage.find_objects(known.astype(np.uint8))[0]
    known, values = np.pad(known[box], 1), np.pad(values[box], 1)
    width = np.sqrt(known.sum())
    planes = np.array([np.where(known, values, 0), known], float)
    total, weight = ndimage.gaussian_filter(planes, BLUR_FRACTION * width, axes=(1, 2))
    smooth = total / np.maximum(weight, 1e-9)
    relief = np.ptp(np.percentile(smooth[known], [2, 98]))
    inner = ndimage.binary_erosion(known)
    if not (relief and inner.any()):
        return 0, 0
    ground = np.where(known, smooth, -1)
    water = reconstruction(np.where(inner, ground.max(), ground), ground, "erosion") - ground
    undulation = np.hypot(*np.gradient(smooth))[inner].mean() * width / relief
    return float(undulation), float(np.mean(water[known] > 0.01 * relief))
