"""Between values for the cells of a mask, and whole rasters."""

import numpy as np

from icebed.arrays import Floats, Mask


def to_raster(values: Floats, mask: Mask, fill: float = np.nan) -> Floats:
    """A raster with `values` in the mask's cells."""
    raster = np.full(mask.shape, fill, values.dtype)
    raster[mask] = values
    return raster


def fill_nearest(values: Floats) -> Floats:
    """The raster with each NaN replaced by the nearest value."""
    from scipy.ndimage import distance_transform_edt

    missing = np.isnan(values)
    if not missing.any():
        return values
    return values[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
