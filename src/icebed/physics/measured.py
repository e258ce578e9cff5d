"""The optional rasters on the working grid, and what they say of the balance and the thickness."""

import numpy as np
from scipy import ndimage

from icebed.arrays import Floats
from icebed.numerics.masks import to_raster
from icebed.numerics.stencils import blur_weighted
from icebed.physics.laws import ICE_DENSITY, WATER_DENSITY, compute_flow_thickness
from icebed.physics.working_grid import WorkingGrid
from icebed.records.site import Site
from icebed.settings.calibration import Physics

MEASURED = ("velocity", "mass_balance", "dhdt")
SLIDING_SPEED = 200
"""Metres a year. Faster ice mostly slides, and none of the radar that the weight was chosen on lies under any."""
MIN_COVERED_FRACTION = 0.2
"""Speeds on less of a basin's volume count in proportion."""


def resample_measured_layers(site: Site, work: WorkingGrid) -> dict[str, Floats]:
    """Those that the site has, for each working cell of ice, lightly smoothed; NaN in their gaps."""
    cells = site.grid.find_cells(work.grid.to_points(*np.indices(work.grid.shape)))
    layers: dict[str, Floats] = {}
    for name in MEASURED:
        if name in site.layers:
            picked = to_raster(site.layers[name], site.ice)[cells]
            known = np.isfinite(picked)
            smooth = blur_weighted(picked, known, work.unit / 2)
            layers[name] = np.where(ndimage.binary_dilation(known), smooth, np.nan)[work.ice]
    return layers


def fill_by_height(values: Floats, heights: Floats) -> Floats:
    """Gaps take the straight line of the values against height, within the values' range."""
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(values))
    design = np.column_stack([np.ones(len(heights)), heights - heights[known].mean()])
    line = design @ np.linalg.lstsq(design[known], values[known])[0]
    return np.where(known, values, line.clip(values[known].min(), values[known].max()))


def compute_apparent_balance(heights: Floats, layers: dict[str, Floats], settings: Physics) -> Floats:
    """The mass balance less the thickening, as metres of height, which it is taken to be proportional to.

    Measured balance and height change are turned into that unit by a typical balance gradient. They change its
    shape alone, since the scale was fitted without them.
    """
    balance = heights
    if "mass_balance" in layers:
        as_ice = fill_by_height(layers["mass_balance"], heights) * WATER_DENSITY / ICE_DENSITY
        balance = balance + settings.balance_weight * (as_ice / settings.balance_gradient - balance)
    if "dhdt" in layers:
        thickening = fill_by_height(layers["dhdt"], heights)
        balance = balance - settings.balance_weight * thickening / settings.balance_gradient
    if layers.keys() & {"mass_balance", "dhdt"}:
        balance = balance * heights.std() / max(float(balance.std()), 1e-9)
    return balance


def compute_velocity_correction(
    speed: Floats, slope: Floats, enclosure: Floats, thickness: Floats, settings: Physics
) -> float:
    """Return the logarithm of the factor by which the measured speed changes a basin's level.

    It is w Σ h u ln(T h_Glen / h) / Σ h over the cells with a speed, where u fades for speeds that are lost in their
    noise or that come from sliding. The pattern is left alone, since speed did not improve it on real radar.

    Args:
        speed: Metres a year in each cell, or NaN.
        slope: Rise over run.
        enclosure: T, the fraction of the surroundings that is ice.
        thickness: h, in metres, without the speed.
        settings: With the weight w.
    """
    known = np.isfinite(speed)
    speed, weights = np.maximum(speed[known], 0) + settings.speed_noise, thickness[known]
    ratio = np.log(compute_flow_thickness(speed, slope[known], settings) * enclosure[known] / thickness[known])
    usable = (1 - settings.speed_noise / speed) / (1 + (speed / SLIDING_SPEED) ** 4)
    covered = max(float(weights.sum()), MIN_COVERED_FRACTION * float(thickness.sum()))
    return settings.velocity_weight * float(weights @ (usable * ratio)) / covered
