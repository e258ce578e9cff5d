"""The figures of one map: its volume, its thickest place, its share in the sea's level, and other models' beside it."""

from typing import Any

import numpy as np

from icebed.arrays import Floats
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.methods.icebed.targets import PhysicsGlacier
from icebed.numerics.intervals import compute_volume_interval
from icebed.numerics.statistics import add_in_quadrature
from icebed.physics.laws import compute_sea_level_mm, compute_thickness_above_flotation, compute_volume_km3
from icebed.physics.priors import PRIOR_PREFIX
from icebed.records.site import Site
from icebed.records.values import ErrorBudget, PreparedGlacier


def summarize_map(site: Site, thickness: Floats, budget: ErrorBudget) -> dict[str, Any]:
    area, volume, error = (
        site.outline.area / 1e6,
        site.compute_volume_km3(thickness),
        add_in_quadrature(*budget.terms.values()),
    )
    if not np.isfinite([volume, error]).all():
        raise FloatingPointError("the map is not finite")
    in_volume = budget.terms | {"outline": budget.terms.get("outline", 0) + budget.area_m}
    return {
        "area_km2": area,
        "mean_thickness_m": 1000 * volume / area,
        "mean_thickness_error_m": error,
        **compute_volume_interval(volume, compute_volume_km3(add_in_quadrature(*in_volume.values()), area)),
        "level_share_of_error": budget.level_fraction,
        "expected_rmse_m": float(np.sqrt(np.mean(budget.cells**2))),
        **_locate_max_thickness(site, thickness, budget.cells),
        **_summarize_sea_level(site, thickness),
        "error_terms_m": budget.terms,
        "volume_error_terms_km3": {name: compute_volume_km3(in_volume[name], area) for name in budget.terms},
        "compare": {name: _compare_map(site, thickness, other) for name, other in get_compared_maps(site).items()},
    }


def summarize_priors(prepared: PreparedGlacier) -> dict[str, dict[str, Any]]:
    """Return each source's volume, weights and citation, by name. `icebed` is the physics, and there is none alone.

    A volume is the source's level applied to the whole outline, so that its gaps do not lower it.
    """
    if not isinstance(prepared, PhysicsGlacier) or not (weights := prepared.physics.prior_weights):
        return {}
    site, physics = prepared.site, prepared.physics
    alone = physics.interpolate_values(
        physics.thickness / physics.fields["prior_factor"], site.grid.get_centres(site.ice)
    )
    volume = site.compute_volume_km3(alone * prepared.taper)
    citations = {each["layer"]: each["citation"] for each in site.facts.get("sources", [])}
    return {
        name: {
            "volume_km3": volume * weight.level_ratio,
            "fraction_covered": weight.fraction_covered,
            "level_weight": weight.level,
            "pattern_weight": weight.pattern,
            "citation": citations.get(PRIOR_PREFIX + name),
        }
        for name, weight in weights.items()
    }


def get_compared_maps(site: Site) -> dict[str, Floats]:
    """Other people's maps, by `compare:` and the file's name."""
    return {name: values for name, values in site.layers.items() if name.startswith("compare:")}


def _locate_max_thickness(site: Site, thickness: Floats, errors: Floats) -> dict[str, float]:
    cell = int(thickness.argmax())
    lon, lat = get_transformer(site.grid.crs, LONLAT).transform(*site.grid.get_centres(site.ice)[cell])
    return {
        "max_thickness_m": float(thickness[cell]),
        "max_thickness_error_m": float(errors[cell]),
        "max_thickness_lon": float(lon),
        "max_thickness_lat": float(lat),
    }


def _summarize_sea_level(site: Site, thickness: Floats) -> dict[str, float]:
    """The sea is at the level that the DEM shows at the front, and else at zero."""
    level = site.water_level.metres if site.water_level and site.water_level.sea else 0
    bed = site.surface[site.ice] - thickness - level
    return {
        "volume_below_sea_level_km3": site.compute_volume_km3(np.clip(-bed, 0, thickness)),
        "sea_level_equivalent_mm": compute_sea_level_mm(
            site.compute_volume_km3(compute_thickness_above_flotation(thickness, bed))
        ),
    }


def _compare_map(site: Site, thickness: Floats, other: Floats) -> dict[str, float]:
    """Both volumes are of the ice that the other map covers."""
    covered = np.isfinite(other)
    return {
        "share_covered": float(covered.mean()),
        "volume_km3": site.compute_volume_km3(other[covered]),
        "icebed_volume_km3": site.compute_volume_km3(thickness[covered]),
        "rms_difference_m": float(np.sqrt(np.mean((thickness - other)[covered] ** 2))),
    }
