"""One bed under the surface of another date: that date's thickness, and the change."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from icebed.arrays import Floats, Mask, to_columns
from icebed.numerics.masks import fill_nearest
from icebed.physics.laws import compute_volume_km3
from icebed.products import scores
from icebed.products.map_summary import summarize_map
from icebed.products.rates import compute_mean_change_error, compute_rates, map_change
from icebed.records.site import Site
from icebed.records.values import ErrorBudget, ExposedBed, OtherDate, Result
from icebed.settings import Settings
from icebed.sites.exposed_beds import find_shared_ice, project_points

MODEL = "kept"
MIN_ICE_M = 2
"""Ice that is thinner than this, or than the scatter of the two DEMs, counts as gone."""
JOIN_SLOPE = 0.5
"""A modelled thickness is bent to meet a known one at this slope."""
MAX_EMPTY_FRACTION = 0.05


def apply_exposed_bed(
    site: Site, exposed: ExposedBed, thickness: Floats, budget: ErrorBudget
) -> tuple[Floats, ErrorBudget]:
    """Return the thickness and its errors, given the surfaces of the glacier's other dates."""
    if not (exposed.is_bed.any() or (exposed.depth > thickness).any()):
        return thickness, budget
    merged = np.fmax(_join_thickness(site, exposed.is_bed, exposed.depth, thickness), exposed.depth)
    cells = np.where(exposed.is_bed, exposed.error_m, budget.cells)
    fraction = float(budget.cells[~exposed.is_bed].sum() / budget.cells.sum())
    terms = {name: metres * (1 if name == "outline" else fraction) for name, metres in budget.terms.items()}
    return merged.astype(np.float32), replace(budget, cells=cells, terms=terms)


def move_to_other_date(first: Site, result: Result, date: OtherDate, settings: Settings) -> Result:
    """`result` is of the site `first`, which gives the bed."""
    site, shared, exposed = date.site, find_shared_ice(date.site, first), date.exposed_bed
    points = project_points(site, first, site.grid.get_centres(site.ice))
    rise = site.surface[site.ice] - first.grid.sample(fill_nearest(first.surface), points, clamp=True)
    values, known = exposed.depth.astype(float), shared | exposed.is_bed
    values[shared] = first.sample(result.thickness, points[shared]) + rise[shared]
    thickness = np.fmax(_join_thickness(site, known, values, date.own_thickness), values).astype(np.float32)
    errors = np.hypot(settings.errors.unsurveyed, settings.errors.pattern) * (thickness - np.fmax(values, 0))
    errors[shared] = first.sample(result.uncertainty, points[shared])

    # Where only one date has ice and no DEM shows its bed, the change rests on an estimate.
    lost = ~find_shared_ice(first, site) & (result.uncertainty > 1.01 * exposed.error_m)
    bed_errors = np.r_[result.uncertainty * lost, errors * (~known | (thickness == 0) & shared)]
    bed_km3 = first.compute_volume_km3(bed_errors[: len(lost)]) + site.compute_volume_km3(bed_errors[len(lost) :])
    in_volume = result.summary["volume_error_km3"] / first.compute_volume_km3(result.uncertainty)
    dem_m = compute_mean_change_error(site.facts["dem_scatter_m"], site.outline.area)
    budget = ErrorBudget(
        cells=np.hypot(errors, site.facts["dem_scatter_m"]),
        terms={"bed": in_volume * float(errors[thickness > 0].sum()) / len(errors), "dem": dem_m},
        level_fraction=result.budget.level_fraction,
    )
    figures = summarize_map(site, thickness, budget)
    change = {
        "bed_from": site.facts["bed_from"],
        "dem_offset_removed_m": site.facts["dem_offset_removed_m"],
        "volume_change_km3": figures["volume_km3"] - result.summary["volume_km3"],
        "volume_change_error_km3": float(np.hypot(compute_volume_km3(dem_m, figures["area_km2"]), in_volume * bed_km3)),
    }
    dates = [each.facts["years"]["dem"] for each in (first, site)]
    years = dates[1] - dates[0] if all(dates) else None
    metres_per_km3 = 2000 / (figures["area_km2"] + result.summary["area_km2"])
    change |= {
        "ice_area_km2": figures["area_km2"] * float(np.mean(thickness > max(MIN_ICE_M, site.facts["dem_scatter_m"]))),
        "years_since_bed_date": years,
    }
    change_m, error_m = (metres_per_km3 * change[f"volume_change{part}_km3"] for part in ("", "_error"))
    change |= compute_rates(change_m, error_m, years)
    of_bed = {name: result.summary[name] for name in ("priors", "unseen_radar", "ensemble", "kriging")}
    cautions = {}
    if (unknown := 1 - known.mean()) > MAX_EMPTY_FRACTION:
        cautions["Ice beyond the kept bed"] = (
            f"{unknown:.0%} of the ice lies beyond the outline of {site.facts['bed_from']}, where no DEM shows bare "
            "ground. Its bed is estimated by the physics."
        )
    return Result(
        thickness=thickness,
        budget=budget,
        summary={"model": MODEL} | figures | change | of_bed,
        tables={name: result.tables[name] for name in ("fits", "scatter")} | _build_tables(date, thickness, budget),
        cautions=result.cautions | cautions,
        change=map_change(first, result.thickness, site, thickness, in_volume * bed_errors, years),
    )


def _join_thickness(site: Site, known: Mask, values: Floats, modelled: Floats) -> Floats:
    """Return `values` in the `known` cells, and elsewhere the modelled thickness, bent to meet them.

    None is negative.
    """
    thickness, centres = np.where(known, np.fmax(values, 0), modelled), site.grid.get_centres(site.ice)
    if known.any():
        distance, nearest = KDTree(centres[known]).query(centres[~known])
        residual = (thickness - modelled)[known][nearest]
        thickness[~known] += np.sign(residual) * np.maximum(np.abs(residual) - JOIN_SLOPE * distance, 0)
    return np.maximum(thickness, 0)


def _build_tables(date: OtherDate, thickness: Floats, budget: ErrorBudget) -> dict[str, dict[str, object]]:
    layers = {"thickness_m": thickness, "uncertainty_m": budget.cells}
    sections = scores.tabulate_sections(date.site, date.layout, layers, np.empty(0, bool), 0)
    radar = scores.tabulate_radar(date.site, date.layout, 0) | {"model_m": np.empty(0)}
    rows = [{"model": MODEL} | row for row in scores.tabulate_scores(sections, radar, "model_m")]
    return {"sections": sections, "scores": dict(to_columns(rows))}
