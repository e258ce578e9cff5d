"""The radar that lies on one glacier, with a count of what was left out and why."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely

from icebed.arrays import Floats, Indices, Mask
from icebed.exceptions import InputError
from icebed.inputs.radar.checks import check_coordinate_precision
from icebed.inputs.radar.locate import PointIndex, is_in_degrees
from icebed.inputs.radar.soundings import Soundings
from icebed.inputs.radar.years import DECADES_APART, compute_change_to_dem_year, compute_year_span, find_other_surveys
from icebed.inputs.sheet import Glacier
from icebed.inputs.units import FOOT_M
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.physics.laws import compute_typical_thickness_m
from icebed.physics.thickness import estimate_rough_thickness
from icebed.records.site import Radar, Site
from icebed.settings.calibration import Physics
from icebed.settings.options import Inputs
from icebed.sites.outliers import find_outliers

MIN_PUBLISHED_RATE_YEAR = 1995
"""Hugonnet's rate is of 2000 to 2020, so it moves no earlier or undated survey to the DEM's year."""
SAME_PLACE_M = 0.01
FAR_FROM_DEM_M = 150
"""No datum lies so far from another."""
WARNING_FACTORS, UNSTATED_UNIT_FACTORS, STATED_UNIT_FACTORS = (1 / 3, 2.5), (1 / 20, 3), (1 / 20, 5)
"""Ranges of the radar's mean over that of the estimate without it. True surveys run from about 0.4 to 2.9."""
MAX_PRECISE_STEP_M = 10
HORIZONS_APART_FRACTION, HORIZONS_APART_M = 0.3, 5
"""Two values at one place that differ by both of these are not of one reflector."""
HORIZON_PLACES_FRACTION, MIN_HORIZON_PLACES = 0.05, 3


@dataclass
class _Selection:
    """The rows of a file that are still in use, with their values by role."""

    values: dict[str, Floats]
    left_out: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values["points"])

    def __getitem__(self, role: str) -> Floats:
        return self.values[role]

    def keep_rows(self, rows: Mask | Indices) -> None:
        self.values = {role: column[rows] for role, column in self.values.items()}

    def exclude_rows(self, reason: str, bad: Mask) -> None:
        if bad.any():
            self.left_out[reason] = self.left_out.get(reason, 0) + int(bad.sum())
            self.keep_rows(~bad)

    def build_radar(self) -> Radar:
        error = np.where(self["error"] > 0, self["error"], np.nan)
        return Radar(self["points"], self["thickness"], error, self["surface"], self["profile"])


def add_radar(site: Site, soundings: Soundings, coordinates: PointIndex, glacier: Glacier, settings: Inputs) -> Site:
    """The site with those of the soundings that are on its ice and can be believed."""
    rows = _select_on_ice(site, soundings, coordinates, settings)
    on_ice = len(rows)
    _check_precision(rows, soundings, compute_max_coordinate_step_m(site))
    rows.values["dem"] = site.grid.sample(fill_nearest(site.surface), rows["points"])
    cautions = _set_thickness(rows, soundings, glacier)
    if soundings.unread:
        cautions["Part of the radar file not read"] = f"Not read: {' '.join(soundings.unread)}"
    _exclude_unusable(rows)
    cautions |= _check_magnitude(rows, site, soundings, glacier, settings)
    rows.exclude_rows("negative", rows["thickness"] < 0)
    rows.exclude_rows("too thick", rows["thickness"] > settings.thickest_m)
    facts: dict[str, Any] = {"read": len(coordinates.points), "used": 0, "left_out": rows.left_out}
    if not (rows["thickness"] > 0).any():
        if on_ice and not glacier.shares_radar:
            reasons = ", ".join(f"{count} {reason}" for reason, count in rows.left_out.items()) or "all are zero"
            raise InputError(f"{soundings.path} has no thickness above zero on the ice ({reasons}).")
        return replace(site, facts=site.facts | {"radar": facts})

    # A thickness from the DEM and a bed elevation is of the DEM's year already.
    dated = soundings.has_role("thickness") or bool(np.isfinite(rows["surface"]).any())
    corrected = dated and glacier.dhdt is not None
    dem_year = site.facts["years"]["dem"]
    if glacier.gpr_year and compute_year_span(rows["year"]) < DECADES_APART:
        rows.values["year"] = np.full(len(rows), glacier.gpr_year)
    if glacier.get_fetched("dhdt"):
        is_in_period = all(year and year >= MIN_PUBLISHED_RATE_YEAR for year in (dem_year, rows["year"].min()))
        corrected = corrected and is_in_period and bool(np.isfinite(_sample_dhdt(site, rows["points"])).all())
    if dated and not corrected:
        rows.exclude_rows(
            "of another survey", find_other_surveys(rows["year"], glacier.gpr_year or dem_year, soundings.path)
        )

    _sort_and_drop_repeats(rows)
    rows.values["expected"] = estimate_rough_thickness(site, rows["points"])
    gross = {} if settings.keep_gross_points else _exclude_outliers(rows, site)
    _check_one_horizon(rows, soundings)
    if corrected:
        rate = _sample_dhdt(site, rows["points"])
        change = compute_change_to_dem_year(rows["thickness"], rate, rows["year"], dem_year, soundings.path)
        rows.values["thickness"] = np.maximum(rows["thickness"] + change, 0)
        facts["brought_to_dem_year_m"] = float(change.mean())
    facts |= _summarize_survey(rows)
    years = site.facts["years"] | {"radar": facts.pop("year", None)}
    radar = _average_duplicate_points(rows)
    site_facts = site.facts | {"years": years, "radar": facts | {"used": len(radar)}}
    return replace(site, radar=radar, gross_radar=gross, facts=site_facts, cautions=site.cautions | cautions)


def _select_on_ice(site: Site, soundings: Soundings, coordinates: PointIndex, settings: Inputs) -> _Selection:
    rows = coordinates.find_rows_in(
        site.outline.buffer(settings.radar_margin_m) if settings.radar_margin_m else site.outline
    )
    left_out = {
        "no position": coordinates.unplaced,
        "off the ice": len(coordinates.points) - coordinates.unplaced - len(rows),
    }
    return _Selection(
        values={role: column[rows] for role, column in (soundings.values | {"points": coordinates.points}).items()},
        left_out={reason: count for reason, count in left_out.items() if count},
    )


def _set_thickness(rows: _Selection, soundings: Soundings, glacier: Glacier) -> dict[str, str]:
    """Use the file's thickness, or its surface less its bed, or the DEM less its bed. Gives any caution."""
    datum = rows["dem"] + (glacier.gpr_offset or 0)
    above = (rows["surface"] - datum)[np.isfinite(rows["surface"] - datum)]
    off = float(np.median(above)) if len(above) else 0
    lies = f"its surface lies {abs(off):.0f} m {'above' if off > 0 else 'below'} the DEM"
    if soundings.has_role("thickness"):
        if abs(off) <= FAR_FROM_DEM_M:
            return {}
        if not soundings.unit_stated and np.nanmedian(rows["surface"] * FOOT_M / datum).round(1) == 1:
            raise InputError(f"{soundings.path}: {lies}, as if in feet. Set the column `gpr_unit` to the thickness's.")
        rows.values["surface"] = np.full(len(rows), np.nan)
        header = soundings.columns["surface"].header
        return {"Radar's surface not used": f"The radar's `{header}` was not used: {lies}, as an aircraft would."}
    if abs(off) > FAR_FROM_DEM_M:
        raise InputError(
            f"{soundings.path}: {lies}, so `{soundings.columns['surface'].header}` may be an aircraft's height, or in "
            "feet. Name the ice's surface or thickness in `gpr_columns`, or set `gpr_unit`. If it is true, set "
            "`gpr_offset`."
        )
    if glacier.gpr_offset is not None:
        rows.values["thickness"] = np.where(np.isnan(rows["surface"]), datum, rows["surface"]) - rows["bed"]
    elif soundings.has_role("surface"):
        rows.values["thickness"] = rows["surface"] - rows["bed"]
    else:
        raise InputError(
            f"{soundings.path} has bed elevations alone, whose datum may differ from the DEM's by tens of metres. "
            "Set the column `gpr_offset` to the metres by which they lie above it, even if 0."
        )
    return {}


def _check_magnitude(
    rows: _Selection, site: Site, soundings: Soundings, glacier: Glacier, settings: Inputs
) -> dict[str, str]:
    """Raise if the radar is too far from the estimate without it to be in its unit. Return cautions by kind."""
    distinct = np.unique(rows["thickness"])
    if len(distinct) > 2 and np.mean((distinct < 0) | (distinct > settings.thickest_m)) > 0.5:
        raise InputError(
            f"{soundings.path}: most thicknesses are negative or over {settings.thickest_m:g} m (they run from "
            f"{distinct[0]:.0f} to {distinct[-1]:.0f}). Check that the column is the ice's thickness, and set any "
            "`gpr_unit` or `gpr_offset`."
        )
    if not (picked := rows["thickness"] > 0).any():
        return {}
    # Medians of distinct values, so that no code for a missing pick counts more than once.
    _, first = np.unique(rows["thickness"][picked], return_index=True)
    expected = estimate_rough_thickness(site, rows["points"][picked][first])
    factor = float(np.median(rows["thickness"][picked][first]) / np.median(expected))
    header = (soundings.columns.get("thickness") or soundings.columns["bed"]).header
    compared = f"is {factor:.2g} times as thick as the estimate without it"
    low, high = (
        STATED_UNIT_FACTORS if soundings.unit_stated or not soundings.has_role("thickness") else UNSTATED_UNIT_FACTORS
    )
    if not glacier.gpr_unit and not low <= factor <= high:
        others = "feet, decimetres or nanoseconds" if factor > 1 else "kilometres or microseconds"
        stated = "" if soundings.unit_stated else " states no unit, and"
        raise InputError(
            f"{soundings.path}: `{header}`{stated} {compared}, as if in {others}. Set the column `gpr_unit` to its "
            "true unit: m, ft, dm, cm, km or ns."
        )
    cautions = {}
    if not soundings.unit_stated:
        cautions["Unit of the radar assumed"] = (
            f"The radar's `{header}` states no unit, so metres were assumed. If it is in feet, set the column "
            "`gpr_unit` to ft."
        )
    if not WARNING_FACTORS[0] <= factor <= WARNING_FACTORS[1]:
        cautions["Radar far from the estimate"] = (
            f"The radar {compared}. Check its unit, its wave speed and its horizon."
        )
    return cautions


def _exclude_unusable(rows: _Selection) -> None:
    rows.exclude_rows("no value", np.isnan(rows["thickness"]))
    rows.exclude_rows("flagged", rows["flag"] == 1)
    rows.exclude_rows("not the bed", rows["horizon"] == 1)


def _sort_and_drop_repeats(rows: _Selection) -> None:
    """Put the rows in an order that does not depend on the file's: by place, then by thickness."""
    rows.values["points"] = np.round(rows["points"] / SAME_PLACE_M) * SAME_PLACE_M
    ties = [rows[role] for role in ("year", "profile", "surface", "error", "thickness")]
    rows.keep_rows(np.lexsort((*ties, *rows["points"].T[::-1])))
    same_year = np.diff(np.nan_to_num(rows["year"]), prepend=-1) == 0
    rows.exclude_rows(
        "duplicate", ~_mark_new_positions(rows) & same_year & (np.diff(rows["thickness"], prepend=-1) == 0)
    )


def _mark_new_positions(rows: _Selection) -> Mask:
    return np.r_[True, np.diff(rows["points"], axis=0).any(axis=1)]


def _exclude_outliers(rows: _Selection, site: Site) -> dict[str, Radar]:
    """Gives the points that were left out, by kind."""
    zero, to_margin_m = rows["thickness"] == 0, np.zeros(len(rows))
    to_margin_m[zero] = shapely.distance(site.outline.boundary, shapely.points(rows["points"][zero]))
    kinds = find_outliers(rows["points"], rows["thickness"], rows["expected"], to_margin_m)
    gross = {kind: rows.build_radar()[bad] for kind, bad in kinds.items() if bad.any()}
    rows.left_out |= {kind: len(points) for kind, points in gross.items()}
    rows.keep_rows(~np.any(list(kinds.values()), axis=0))
    return gross


def _check_one_horizon(rows: _Selection, soundings: Soundings) -> None:
    starts, step = _mark_new_positions(rows), np.diff(rows["thickness"], prepend=0)
    same_year = np.diff(np.nan_to_num(rows["year"]), prepend=-1) == 0
    split = ~starts & same_year & (step > np.maximum(HORIZONS_APART_FRACTION * rows["thickness"], HORIZONS_APART_M))
    if split.sum() >= max(MIN_HORIZON_PLACES, HORIZON_PLACES_FRACTION * starts.sum()):
        _check_precision(rows, soundings, MAX_PRECISE_STEP_M)
        deeper = split.argmax()
        raise InputError(
            f"{soundings.path} has two depths at each of {split.sum()} places, such as "
            f"{rows['thickness'][deeper - 1]:.4g} and {rows['thickness'][deeper]:.4g} m, as if from two horizons. "
            "Keep only the bed's rows, or label them `bed` in a column `horizon`."
        )


def compute_max_coordinate_step_m(site: Site) -> float:
    """Return the coarsest rounding of coordinates that still locates a point: 1.5 times the typical thickness."""
    return 1.5 * compute_typical_thickness_m(site.outline.area, Physics())


def _check_precision(rows: _Selection, soundings: Soundings, max_step_m: float) -> None:
    if is_in_degrees(soundings):
        check_coordinate_precision(np.r_[rows["x"], rows["y"]], max_step_m, soundings.path)


def _sample_dhdt(site: Site, points: Floats) -> Floats:
    """`dhdt` at the points. Gaps take the nearest value, unless most points lie in them."""
    rate = to_raster(site.layers.get("dhdt", np.full(site.ice.sum(), np.nan)), site.ice)
    cells = site.grid.find_cells(points)
    in_gaps = np.isnan(rate[cells]) & site.ice[cells]
    return rate[cells] if in_gaps.mean() > 0.5 or np.isnan(rate).all() else fill_nearest(rate)[cells]


def _summarize_survey(rows: _Selection) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if len(years := rows["year"][np.isfinite(rows["year"])]):
        facts |= {"year": float(np.median(years)), "first_year": float(years.min()), "last_year": float(years.max())}
    if len(above := (rows["surface"] - rows["dem"])[np.isfinite(rows["surface"])]):
        facts |= {"surface_offset_m": float(above.mean()), "surface_rmse_m": float(np.sqrt(np.mean(above**2)))}
    return facts


def _average_duplicate_points(rows: _Selection) -> Radar:
    """Differing values at one place are averaged."""
    starts = _mark_new_positions(rows)
    place = np.cumsum(starts) - 1
    rows.values["thickness"] = (np.bincount(place, rows["thickness"]) / np.bincount(place))[place]
    rows.exclude_rows("duplicate", ~starts)
    return rows.build_radar()
