"""One model's result: its map with its errors, its figures, its tables and its cautions."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from icebed.arrays import Columns, Floats, to_columns
from icebed.formatting import format_number
from icebed.methods import import_method
from icebed.products import scores
from icebed.products.change import apply_exposed_bed, move_to_other_date
from icebed.products.known_mean import apply_known_mean
from icebed.products.map_summary import get_compared_maps, summarize_map, summarize_priors
from icebed.records.layout import Layout
from icebed.records.site import Radar, Site
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble, Map, PreparedGlacier, Result
from icebed.settings import Settings
from icebed.settings.calibration import LARGEST_TESTED_KM2

FAR_FROM_RADAR = 5
"""In mean thicknesses."""
MAX_FAR_FRACTION = 0.2
UNTESTED_LONGITUDES, UNTESTED_LATITUDES = (66, 105), (26, 40)
DOUBTED_REJECTIONS = 0.2
MAX_CELLS = 20_000
MIN_SKILL_POINTS, MIN_SKILL_R = 5, 0.2


def assess_map(
    prepared: PreparedGlacier, training_set: TrainingSet, ensemble: Ensemble, kriged: Map, settings: Settings
) -> Result:
    all_radar, points_taught = prepared.site.radar, int(training_set.radar_used.sum())
    cross_validation = scores.compute_scores(kriged.at_unseen_radar, all_radar.thickness)
    if prepared.part:
        prepared, training_set, kriged = _cut_to_part(prepared, training_set, kriged, *prepared.part)
    site, within_m = prepared.site, settings.geometry.radar_distance_m
    radar, sections = _tabulate_radar_and_sections(prepared, training_set, kriged, within_m)
    scored = scores.tabulate_scores(sections, radar, "model_m")
    budget = import_method(prepared.method).compute_error_budget(prepared, kriged, scored, settings.errors)
    thickness = kriged.thickness
    if site.known_mean:
        thickness, budget = apply_known_mean(site, site.known_mean, thickness, budget)
    if prepared.exposed_bed:
        thickness, budget = apply_exposed_bed(site, prepared.exposed_bed, thickness, budget)
    if thickness is not kriged.thickness:
        kriged = replace(kriged, thickness=thickness)
        radar, sections = _tabulate_radar_and_sections(prepared, training_set, kriged, within_m)
        scored = scores.tabulate_scores(sections, radar, "model_m")
    along_sections = np.column_stack([sections["x"], sections["y"]])
    sections["uncertainty_m"] = site.sample(budget.cells, along_sections) * sections["on_ice"]
    summary: dict[str, Any] = (
        {"model": training_set.model}
        | summarize_map(site, kriged.thickness, budget)
        | {
            "priors": summarize_priors(prepared),
            "radar_points_taught": points_taught,
            "unseen_radar": {name: scored[0][name] for name in scores.SCORES} if scored[0]["points"] else None,
            "ensemble": ensemble.facts,
            "kriging": kriged.facts,
        }
    )
    if training_set.model == "aat":
        summary["far_from_radar_m"] = FAR_FROM_RADAR * summary["mean_thickness_m"]
        summary["share_far_from_radar"] = _compute_far_fraction(site, all_radar, summary["far_from_radar_m"])
    marked = scores.append_outliers(radar, site, kriged.thickness)
    if site.gross_radar:
        summary["unseen_radar_with_gross_points"] = with_gross = scores.compute_scores(
            marked["model_m"], marked["radar_m"]
        )
        scored.insert(1, scored[0] | with_gross | {"section": "all radar and gross points"})
    rows = [{"model": training_set.model} | row for row in scored]
    for name in get_compared_maps(site):
        theirs = scores.tabulate_scores(sections, radar, name)
        rows += [{"model": name} | row for row in theirs]
        summary["compare"][name] |= _score_on_same_radar(radar, name)
    tables = {"fits": ensemble.fits, "scatter": ensemble.scatter, "sections": sections, "scores": to_columns(rows)}
    result = Result(
        thickness=kriged.thickness,
        budget=budget,
        summary=summary,
        tables=tables | ({"radar": marked} if len(all_radar) else {}),
        cautions=_collect_cautions(site, summary) | budget.cautions,
    )
    if training_set.model == "aat":
        result.cautions.update(_check_skill(cross_validation, all_radar))
    return move_to_other_date(site, result, prepared.other_date, settings) if prepared.other_date else result


def _cut_to_part(
    prepared: PreparedGlacier, training_set: TrainingSet, kriged: Map, site: Site, layout: Layout
) -> tuple[PreparedGlacier, TrainingSet, Map]:
    """From the union of the outlines that drain to one snout to the one of them that the row names."""
    centres, radar_rows = site.grid.get_centres(site.ice), site.contains(prepared.site.radar.points)

    def resample_values(values: Floats) -> Floats:
        return prepared.site.sample(values, centres).astype(values.dtype)

    return (
        prepared.cut_to(site, layout, resample_values),
        replace(training_set, radar_used=training_set.radar_used[radar_rows]),
        kriged.cut_to(resample_values, radar_rows),
    )


def _check_skill(scored: dict[str, float], radar: Radar) -> dict[str, str]:
    """Return a caution if the predictions of held-out radar are uncorrelated with it, or worse than its mean."""
    spread_m = float(radar.thickness.std())
    if scored["points"] < MIN_SKILL_POINTS or (scored["r"] > MIN_SKILL_R and scored["rmse_m"] < spread_m):
        return {}
    return {
        "No skill in cross-validation": (
            f"Cross-validation shows no skill: on held-out radar, R is {format_number(scored['r'], 2)} and the RMSE is "
            f"{scored['rmse_m']:.0f} m, where the radar's own standard deviation is {spread_m:.0f} m. Check that the "
            "picks are of the bed, and their positions."
        )
    }


def _score_on_same_radar(radar: Columns, name: str) -> dict[str, Any]:
    """The scores of another model and of this one, on the unseen radar that both cover."""
    if not (both := np.isfinite(radar[name]) & np.isfinite(radar["model_m"])).any():
        return {}
    columns = {"unseen_radar": name, "icebed_unseen_radar": "model_m"}
    return {key: scores.compute_scores(radar[column][both], radar["radar_m"][both]) for key, column in columns.items()}


def _tabulate_radar_and_sections(
    prepared: PreparedGlacier, training_set: TrainingSet, kriged: Map, within_m: float
) -> tuple[Columns, Columns]:
    """This model and those compared with it, at the radar that it did not see and along the sections."""
    site, others = prepared.site, get_compared_maps(prepared.site)
    radar = scores.tabulate_radar(site, prepared.layout, within_m) | {"model_m": kriged.at_unseen_radar}
    for name, values in others.items():
        radar[name] = np.where(np.isfinite(kriged.at_unseen_radar), site.sample(values, site.radar.points), np.nan)
    layers = {"thickness_m": kriged.thickness} | others
    return radar, scores.tabulate_sections(site, prepared.layout, layers, ~training_set.radar_used, within_m)


def _compute_far_fraction(site: Site, radar: Radar, reach_m: float) -> float:
    cells = site.grid.get_centres(site.ice)
    nearest = KDTree(radar.points).query(cells[:: len(cells) // MAX_CELLS + 1], distance_upper_bound=reach_m)[0]
    return float(np.isinf(nearest).mean())


def _collect_cautions(site: Site, summary: dict[str, Any]) -> dict[str, str]:
    cautions = {}
    runs, rejected = summary["ensemble"]["runs"], summary["ensemble"]["runs_rejected"]
    if rejected == runs:
        cautions["All runs rejected"] = (
            f"No run reached the least combined R, so the best is used (R = {summary['ensemble']['r_all'] or 0:.2f}). "
            "Trust the pattern of the thickness less than its mean."
        )
    elif rejected > DOUBTED_REJECTIONS * runs:
        cautions["Many runs rejected"] = f"{rejected} of {runs} runs were rejected for a low combined R."
    if (far := summary.get("share_far_from_radar", 0)) > MAX_FAR_FRACTION:
        text = f"{far:.0%} of the area lies over {summary['far_from_radar_m']:.0f} m from any radar."
        cautions["Ice far from the radar"] = text
    if summary["model"] == "abt" or far > MAX_FAR_FRACTION:
        lon, lat = site.facts.get("centre", {"longitude": 0, "latitude": 0}).values()
        if (
            UNTESTED_LONGITUDES[0] < lon < UNTESTED_LONGITUDES[1]
            and UNTESTED_LATITUDES[0] < lat < UNTESTED_LATITUDES[1]
        ):
            text = "No tested glacier lies in the Himalaya, Karakoram, Pamir or Tibet, as this one does."
            cautions["Untested region"] = text
    if summary["area_km2"] > LARGEST_TESTED_KM2:
        text = f"The glacier is larger than any that the method was tested on ({LARGEST_TESTED_KM2} km²)."
        cautions["Untested size"] = text
    return cautions
