"""An outline's drainage basins: the parts of it that flow to snouts of their own."""

from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import shapes
from scipy import ndimage
from skimage.morphology import local_minima, reconstruction
from skimage.segmentation import watershed

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.masks import fill_nearest
from icebed.numerics.stencils import AROUND, blur_within
from icebed.physics.working_grid import WorkingGrid

SNOUT_DROP_M = 60
"""A snout lies at least this far below the lowest pass over the ice to any lower snout."""
MIN_FRACTION = 0.04
"""A basin with less than this fraction of the largest's area is part of its neighbour."""


class DrainageBasin(NamedTuple):
    outline: shapely.Geometry
    zone: shapely.Geometry
    """All the ground that is nearer to this basin than to the others."""


def find_drainage_basins(outline: shapely.Geometry, work: WorkingGrid) -> list[DrainageBasin]:
    """Most glaciers are one."""
    labels = label_drainage_basins(work.heights, work.ice, MIN_FRACTION)
    if len(np.unique(labels[labels > 0])) == 1:
        return [DrainageBasin(outline=outline, zone=shapely.box(*work.grid.bounds))]
    everywhere = fill_nearest(np.where(labels > 0, labels, np.nan)).astype(np.int32)
    parts: dict[int, list[shapely.Geometry]] = {}
    for part, label in shapes(everywhere, transform=work.grid.transform):
        parts.setdefault(label, []).append(shapely.geometry.shape(part))
    zones = (shapely.union_all(each) for each in parts.values())
    basins = (DrainageBasin(outline=shapely.buffer(outline & zone, 0), zone=zone) for zone in zones)
    return [basin for basin in basins if basin.outline.area]


def label_drainage_basins(heights: Floats, ice: Mask, min_area_fraction: float) -> Indices:
    """Return a label for each snout's cells, and zero off the ice and on patches that are too small for a basin.

    A basin with less than `min_area_fraction` of the largest's area is merged into its neighbour.
    """
    heights = blur_within(heights, ice, 1)
    heights[~ice] = heights[ice].max() + 2 * SNOUT_DROP_M
    lows = local_minima(reconstruction(heights + SNOUT_DROP_M, heights, "erosion")) & ice
    snouts = ndimage.label(lows, AROUND)[0]
    # A hollow within the ice is no snout.
    if (at_margin := np.isin(snouts, snouts[ice & ~ndimage.binary_erosion(ice, AROUND)]) & lows).any():
        snouts[~at_margin] = 0
    labels = watershed(heights, snouts, mask=ice, connectivity=2)
    cells = np.bincount(labels[labels > 0])
    snouts[cells[snouts] < min_area_fraction * cells.max()] = 0
    return watershed(heights, snouts, mask=ice, connectivity=2)
