"""The change between two dates as a map, and as rates: for the glacier, and by elevation band."""

import numpy as np

from icebed.arrays import Floats, to_columns
from icebed.inputs.vectors import project_geometry
from icebed.numerics.masks import to_raster
from icebed.physics.laws import WATER_DENSITY
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.records.values import Change
from icebed.sites.exposed_beds import project_points

BAND_M = 50.0
DEM_RANGE_M = 500
"""Errors of a DEM are alike over about this distance."""
MIN_DEM_ERROR_M = 0.5
CHANGE_DENSITY, CHANGE_DENSITY_ERROR = 850, 60
"""In kg m⁻³, of a change of volume that includes firn (Huss, 2013)."""


def compute_mean_change_error(noise_m: float, area_m2: float) -> float:
    """Return σ √(π L² / 5A) for the range L (Rolstad and others, 2009), with a floor for the removed offset."""
    return float(np.hypot(noise_m * np.sqrt(min(np.pi * DEM_RANGE_M**2 / (5 * area_m2), 1)), MIN_DEM_ERROR_M))


def compute_rates(change_m: float, error_m: float, years: float | None) -> dict[str, float]:
    """Return a mean change of thickness a year, in metres and in metres of water, or nothing without `years`.

    `years` is negative where the change runs back in time, so that a loss has a negative rate either way.
    """
    if not years:
        return {}
    rate, error = change_m / years, error_m / abs(years)
    return {
        "rate_m_per_year": rate,
        "rate_error_m_per_year": error,
        "rate_mwe_per_year": rate * CHANGE_DENSITY / WATER_DENSITY,
        "rate_error_mwe_per_year": float(np.hypot(error * CHANGE_DENSITY, rate * CHANGE_DENSITY_ERROR)) / WATER_DENSITY,
    }


def map_change(
    first: Site, before: Floats, site: Site, after: Floats, bed_error_m: Floats, years: float | None
) -> Change:
    """Return the change from the thickness `before` on the site `first` to that `after` on `site`.

    Args:
        bed_error_m: For each ice cell of `first` and then of `site`, the error of the bed where it enters the change.
        years: From the first date to this one.
    """
    first_outline = project_geometry(first.outline, first.grid.crs, site.grid.crs)
    origin = (site.grid.west, site.grid.north)
    grid = Grid.from_bounds(
        site.grid.crs, (first_outline | site.outline).bounds, site.grid.spacing, site.grid.spacing, origin
    )
    layers = np.zeros((2, 4, *grid.shape))
    dates = zip((first, site), (first_outline, site.outline), (before, after), np.split(bed_error_m, [len(before)]))
    for layer, (each, outline, thickness, error) in zip(layers, dates):
        ice = grid.rasterize(outline)
        points = project_points(site, each, grid.get_centres(ice))
        values = (np.ones(len(thickness)), thickness, each.surface[each.ice], error)
        layer[:] = [to_raster(each.sample(value.astype(float), points), ice, 0) for value in values]
    count, _, surface, error = layers.sum(axis=0)
    ice, metres = count > 0.5, layers[1, 1] - layers[0, 1]
    band = (surface[ice] / count[ice] // BAND_M).astype(int)
    rows = []
    for index in np.unique(band):
        # As for the whole glacier, the area is the mean of the two dates'.
        cells = count[ice][band == index].sum() / 2
        change_m, bed_m = (float(values[ice][band == index].sum() / cells) for values in (metres, error))
        area_m2 = float(cells * grid.spacing**2)
        error_m = float(np.hypot(compute_mean_change_error(site.facts["dem_scatter_m"], area_m2), bed_m))
        rows.append(
            {"from_m": BAND_M * index, "to_m": BAND_M * (index + 1), "mean_area_km2": area_m2 / 1e6}
            | {"thickness_change_m": change_m, "thickness_change_error_m": error_m}
            | compute_rates(change_m, error_m, years)
        )
    return Change(grid, np.where(ice, metres, np.nan).astype(np.float32), to_columns(rows))
