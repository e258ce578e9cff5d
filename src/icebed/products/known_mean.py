"""A known mean thickness, as one more measurement."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.spatial import KDTree

from icebed.arrays import Floats
from icebed.exceptions import InputError
from icebed.numerics.statistics import add_in_quadrature
from icebed.physics.edges import compute_grounded_limit, sample_divide
from icebed.records.site import KnownMean, Site
from icebed.records.values import ErrorBudget

REFUSED_FACTOR = 5
DOUBTED_SCORE = 3
MAX_POWER = 200
DIVIDE_THICKNESSES = 3
"""The change fades over so many mean thicknesses towards a divide, since the neighbour does not know of it."""


def apply_known_mean(
    site: Site, known: KnownMean, thickness: Floats, budget: ErrorBudget
) -> tuple[Floats, ErrorBudget]:
    """The mean's logarithm is weighted by the two errors. Each cell takes the change by its own, so radar holds."""
    estimate = 1000 * site.compute_volume_km3(thickness) / (site.outline.area / 1e6)
    if not 1 / REFUSED_FACTOR < (factor := known.metres / estimate) < REFUSED_FACTOR:
        raise InputError(
            f"`mean_thickness` is {known.metres:g}, and the estimate without it {estimate:.0f} m. "
            "It must be in metres: for a volume, divide it by the area."
        )
    own, theirs = add_in_quadrature(*budget.terms.values()) / estimate, known.error_m / known.metres
    weight = own**2 / (own**2 + theirs**2)
    freedom = budget.cells / np.maximum(thickness + budget.cells, 1e-9) * _compute_divide_fade(site, estimate)
    expected = factor**weight * thickness.sum(dtype=float)
    thickest = np.maximum(compute_grounded_limit(site)[site.ice], thickness)

    def scale_thickness(power: float) -> Floats:
        return np.minimum(thickness * np.exp(power * freedom), thickest)

    if scale_thickness(MAX_POWER).sum() < expected:
        raise InputError(
            f"`mean_thickness` is {known.metres:g}, and ice so thick would float in the water at its front. "
            "Check it, and the column `terminus`."
        )
    power = brentq(lambda power: scale_thickness(power).sum() - expected, -MAX_POWER, MAX_POWER)
    cautions = {}
    if abs(np.log(factor)) > DOUBTED_SCORE * np.hypot(own, theirs):
        text = f"The known mean thickness is {factor:.2g} times the estimate, which is more than their errors allow."
        cautions["Known mean far from the estimate"] = text
    level_error = np.minimum(own * estimate / budget.cells.mean(), 1)
    return scale_thickness(power).astype(np.float32), replace(
        budget,
        cells=budget.cells * np.exp(power * freedom) * np.sqrt(1 - weight * level_error**2),
        terms={name: metres * factor**weight * float(np.sqrt(1 - weight)) for name, metres in budget.terms.items()},
        area_m=budget.area_m * factor**weight,
        level_fraction=budget.level_fraction * float(np.sqrt(1 - weight)),
        cautions=budget.cautions | cautions,
    )


def _compute_divide_fade(site: Site, mean_thickness_m: float) -> Floats:
    divides = KDTree(sample_divide(site.outline, site.neighbours, site.grid.spacing))
    return np.tanh(divides.query(site.grid.get_centres(site.ice))[0] / (DIVIDE_THICKNESSES * mean_thickness_m))
