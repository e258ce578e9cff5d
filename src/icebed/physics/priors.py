"""Other models' thickness maps, combined with the physics in level and in pattern.

Each map k is read as h_k = h L_k P_k. Here h is the physics' thickness, L_k the ratio of their volumes in a drainage
basin, and P_k what remains, smoothed. The physics itself is the source with L = P = 1. The combination is

    h exp(Σ a_k ln L_k) Σ b_k P_k

Only ratios are taken from a map, so the margins, the divides and the fine detail stay those of the physics.
"""

from typing import NamedTuple

import numpy as np

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.masks import to_raster
from icebed.numerics.stencils import blur_within
from icebed.physics.terms import Fields
from icebed.settings.calibration import Priors

PRIOR_PREFIX = "prior:"
HALF_SUPPORT_FRACTION = 0.05
"""A map that covers this fraction of a basin's volume has about half its weight in the level."""
LEVEL_BLUR_UNITS = 3
MAX_PATTERN_RATIO = 4


class PriorSums(NamedTuple):
    """Sums of thickness over the map's cells in each working cell."""

    physics: Floats
    covered: Floats
    """(priors, cells): of the physics, where each map has a value."""
    priors: Floats
    """(priors, cells)"""


class PriorWeight(NamedTuple):
    level: float
    pattern: float
    level_ratio: float
    """L, over the whole outline."""
    fraction_covered: float
    """Of the physics' volume."""


def sum_priors(priors: Floats, physics: Floats, cells: Indices, cell_count: int) -> PriorSums:
    """Return the sums for `priors` (priors, points) and the tapered `physics`, at points in those working `cells`."""
    covered, summed = (
        np.array([np.bincount(cells, row, cell_count) for row in values])
        for values in (np.isfinite(priors) * physics, np.nan_to_num(priors))
    )
    return PriorSums(np.bincount(cells, physics, cell_count), covered, summed)


def weigh_levels(log_levels: Floats, support: Floats, settings: Priors) -> Floats:
    """Return the weights a, which sum to one, from ln L and the support of each source, all as (sources, basins).

    The physics comes first. A source loses weight by 1 / (1 + (δ / s)²), where δ is its distance to the nearest other,
    so that one map that has failed on a glacier does not move it.
    """
    distance = np.abs(log_levels[:, None] - log_levels) + np.where(support > 0, 0, np.inf)
    distance[np.diag_indices(len(log_levels))] = np.inf
    nearest = np.nan_to_num(distance.min(axis=1), posinf=0)
    weights = support / (1 + (nearest / settings.outlier_scale) ** 2)
    weights[0] *= settings.own_level_weight
    return weights / weights.sum(axis=0)


def combine_priors(
    sums: PriorSums, ice: Mask, basins: Indices, unit: float, settings: Priors
) -> tuple[Fields, list[PriorWeight]]:
    """Return fields for the working cells, and the weights of the physics and of each map.

    Args:
        sums: From `sum_priors`.
        ice: The working cells.
        basins: The drainage basin of each, counted from 0.
        unit: H in cells.
        settings: The weights.

    Returns:
        `prior_factor` multiplies the thickness. `prior_support` is 1 where the level rests on the maps, and 0 where
        none covers the basin. `prior_level` and each `prior_pattern_<k>` are the relative changes of the thickness for
        one standard deviation of a run's drawn weights, and `prior_level_common` is that of the sources' shared error.
    """

    def blur_cells(values: Floats, units: float) -> Floats:
        rasters = np.array([to_raster(row, ice, 0) for row in values])
        return blur_within(rasters, ice, units * unit)[:, ice]

    covered, volumes = (
        np.array([np.bincount(basins, row) for row in (sums.physics, *values)])
        for values in (sums.covered, sums.priors)
    )
    levels = (volumes + 1e-9) / (covered + 1e-9)
    fraction = covered / np.maximum(covered[0], 1e-9)
    support = fraction * (1 + HALF_SUPPORT_FRACTION) / (fraction + HALF_SUPPORT_FRACTION)
    support[0] = 1
    weights = weigh_levels(np.log(levels), support, settings)
    log_level = (weights * np.log(levels)).sum(axis=0)
    scatter = np.sqrt((weights * (np.log(levels) - log_level) ** 2).sum(axis=0))
    log_level, scatter, supported = blur_cells(
        np.array([log_level, scatter, support[1:].max(axis=0)])[:, basins], LEVEL_BLUR_UNITS
    )

    # A gap is filled by the physics at the map's own level, so that no seam shows where the map ends.
    filled = sums.priors / levels[1:, basins] + sums.physics - sums.covered
    smooth = blur_cells(np.vstack([sums.physics, filled]), settings.blur_units) + 1e-9
    patterns = (smooth / smooth[0]).clip(1 / MAX_PATTERN_RATIO, MAX_PATTERN_RATIO)
    pattern_weights = np.r_[settings.own_pattern_weight, np.ones(len(filled))]
    pattern_weights /= pattern_weights.sum()
    pattern = pattern_weights @ patterns

    # Weights from a Dirichlet distribution of concentration α have the covariance (diag(w) − w wᵀ) / (α + 1).
    deviation = 1 / np.sqrt(settings.concentration + 1)
    departures = deviation * np.sqrt(pattern_weights)[:, None] * (patterns / pattern - 1)
    fields = {
        "prior_factor": np.exp(log_level) * pattern,
        "prior_support": supported,
        "prior_level": deviation * scatter,
        "prior_level_common": settings.common_error * supported,
        **{f"prior_pattern_{k}": values for k, values in enumerate(departures)},
    }
    total, in_all = covered[0].sum(), covered.sum(axis=1)
    overall = zip(
        weights @ covered[0] / total, pattern_weights, (volumes.sum(axis=1) + 1e-9) / (in_all + 1e-9), in_all / total
    )
    return fields, [PriorWeight(*map(float, each)) for each in overall]
