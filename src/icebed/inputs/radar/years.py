"""When the radar was measured, and what it would have measured in the DEM's year."""

from pathlib import Path

import numpy as np

from icebed.arrays import Floats, Mask
from icebed.exceptions import InputError

DECADES_APART = 20
"""Surveys so many years apart measured different glaciers."""
ONE_SURVEY_YEARS = 10
MAX_CHANGE_FACTOR = 2


def compute_year_span(years: Floats) -> float:
    dated = years[np.isfinite(years)]
    return float(np.ptp(dated)) if len(dated) else 0


def find_other_surveys(years: Floats, requested_year: float | None, path: Path) -> Mask:
    """Of surveys decades apart, the points of all but the one nearest to the year that is wanted."""
    if compute_year_span(years) < DECADES_APART:
        return np.zeros(len(years), bool)
    if requested_year is None:
        raise InputError(
            f"{path} has surveys from {np.nanmin(years):.0f} to {np.nanmax(years):.0f}, and the ice changed between "
            "them. Set the column `dem_year`, to use the survey nearest to it, and `dhdt` too, to use them all."
        )
    nearest = years[np.nanargmin(np.abs(years - requested_year))]
    return ~(np.abs(years - nearest) <= ONE_SURVEY_YEARS)


def compute_change_to_dem_year(
    thickness: Floats, rate: Floats, years: Floats, dem_year: float | None, path: Path
) -> Floats:
    """Metres to add to each thickness, at `rate` metres a year."""
    if dem_year is None:
        raise InputError(
            f"`dhdt` cannot bring {path} to the DEM's year, which is not known. Set the column `dem_year`."
        )
    if np.isnan(years).any():
        raise InputError(
            f"`dhdt` cannot bring {path} to the DEM's year: {np.isnan(years).sum()} of its {len(years)} points have no "
            "date with a four-digit year. Correct them, or set the column `gpr_year`."
        )
    change = np.where(years == dem_year, 0, rate * (dem_year - years))
    if np.isnan(change).any():
        raise InputError(
            f"`dhdt` has no value near most points of {path}. Give a raster that covers them, or a number."
        )
    factor = np.maximum(thickness + change, 0).sum() / thickness.sum()
    if not 1 / MAX_CHANGE_FACTOR <= factor <= MAX_CHANGE_FACTOR:
        raise InputError(
            f"`dhdt` would change the ice of {path} by {change.mean():+.0f} m, to {factor:.0%} of what was measured. "
            "It must be metres a year, not a total change. Check it, and `dem_year` and `gpr_year`."
        )
    return change
