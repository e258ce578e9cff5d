"""Totals of ice and water, by group and by elevation."""

from collections import defaultdict
from typing import Any

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.formatting import describe_overlap, pluralize
from icebed.inputs.sheet import NO_GROUP
from icebed.kriging.levels import compute_sum_variance, convert_lonlat_to_ecef
from icebed.numerics.intervals import compute_volume_interval
from icebed.physics.laws import ICE_DENSITY, WATER_DENSITY
from icebed.products.record import Record, select_one_date
from icebed.settings.calibration import LARGEST_TESTED_KM2

SEA_LEVEL = ("volume_below_sea_level_km3", "sea_level_equivalent_mm")
WATER_PER_ICE = ICE_DENSITY / WATER_DENSITY


def compute_total_error(records: list[Record], errors: Floats, shared: float) -> float:
    """Of a sum of volumes, one of each glacier.

    The part of each error that is of the glacier's level is alike in glaciers near each other, and the share `shared`
    of it is common to all. The rest is independent.
    """
    if not records:
        return 0
    of_level = errors * [record.summary["level_share_of_error"] for record in records]
    by_distance = compute_sum_variance(get_level_centres(records), of_level)
    levels = (shared * of_level.sum()) ** 2 + (1 - shared**2) * by_distance
    return float(np.sqrt(levels + errors @ errors - of_level @ of_level))


def get_centres(records: list[Record]) -> Floats:
    """As points in space, in metres."""
    return convert_lonlat_to_ecef(np.array([list(record.summary["inputs"]["centre"].values()) for record in records]))


def get_level_centres(records: list[Record]) -> Floats:
    """Return `centres`, but with one point for all the outlines that drain to one snout, which share their level."""
    inputs = [record.summary["inputs"] for record in records]
    return convert_lonlat_to_ecef(
        np.array([list((each.get("level_centre") or each["centre"]).values()) for each in inputs])
    )


def _sum_ice_and_water(records: list[Record], volumes: Floats, errors: Floats, shared: float) -> dict[str, float]:
    ice = compute_volume_interval(float(volumes.sum()), compute_total_error(records, errors, shared))
    return ice | {name.replace("volume", "water"): WATER_PER_ICE * value for name, value in ice.items()}


def _group_records(records: list[Record]) -> list[tuple[str, list[Record]]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.group or NO_GROUP].append(record)
    return [("all", records), *([] if list(groups) == [NO_GROUP] else sorted(groups.items()))]


def compute_totals(records: list[Record], shared: float, with_all: bool = True) -> list[dict[str, Any]]:
    """Return a row for all the glaciers, if `with_all`, then one for each group."""
    rows = []
    for group, every_date in _group_records(records)[not with_all :]:
        members = select_one_date(every_date)
        done, failed = [r for r in members if r.ok], [r for r in members if not r.ok]
        areas, volumes, errors = (
            np.array([r.summary[name] for r in done], float) for name in ("area_km2", "volume_km3", "volume_error_km3")
        )
        rows.append(
            {"group": group, "glaciers": len(done), "area_km2": float(areas.sum())}
            | _sum_ice_and_water(done, volumes, errors, shared)
            | {
                "failed": len(failed),
                "failed_area_km2": float(sum(r.area_km2 or 0 for r in failed)),
                "failed_of_unknown_area": sum(r.area_km2 is None for r in failed),
                "overlapping_area_km2": compute_overlap_km2(done),
                "area_beyond_benchmark_km2": float(areas[areas > LARGEST_TESTED_KM2].sum()),
                "other_dates": len(every_date) - len(members),
            }
            | {name: float(sum(r.summary[name] for r in done)) for name in SEA_LEVEL}
        )
    return rows


def sum_by_elevation(records: list[Record], shared: float, with_all: bool = True) -> list[dict[str, Any]]:
    """A band takes the relative error of each glacier in it."""
    rows = []
    for group, members in _group_records(records)[not with_all :]:
        bands = defaultdict(list)
        for record in select_one_date(members):
            if record.bands:
                relative = record.summary["volume_error_km3"] / record.summary["volume_km3"]
                for low, high, area, volume, *_ in zip(*record.bands.values()):
                    bands[float(low), float(high)].append((record, (area, volume, relative * volume)))
        for (low, high), parts in sorted(bands.items()):
            areas, volumes, errors = np.array([figures for _, figures in parts]).T
            band = {"group": group, "from_m": low, "to_m": high, "area_km2": float(areas.sum())}
            rows.append(band | _sum_ice_and_water([record for record, _ in parts], volumes, errors, shared))
    return rows


def compute_overlap_km2(records: list[Record]) -> float:
    """The area that is counted again: what each outline shares with those before it."""
    shapes = np.array([record.outline for record in records], object)
    later, earlier = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    before = defaultdict(list)
    for i, j in zip(later[later > earlier], earlier[later > earlier]):
        before[i].append(shapes[j])
    shares = {
        i: shapely.union_all(shapely.intersection(shapes[i], others)).area / shapes[i].area
        for i, others in before.items()
    }
    return float(sum(fraction * records[i].summary["area_km2"] for i, fraction in shares.items()))


def describe_total(total: dict[str, Any]) -> list[str]:
    """What a reader of the total should know, in plain words."""
    found = []
    if total["failed"]:
        known, unknown = f"{total['failed_area_km2']:.3g} km²", total["failed_of_unknown_area"]
        area = "unknown area" if unknown == total["failed"] else f"at least {known}" if unknown else known
        found.append(f"Left out after failing: {pluralize(total['failed'], 'glacier')}, of {area}.")
    if dates := total["other_dates"]:
        found.append(f"Left out as other dates of a glacier that is counted: {pluralize(dates, 'row')}.")
    if overlap := describe_overlap(total["overlapping_area_km2"], total["area_km2"]):
        found.append(overlap)
    if beyond := total["area_beyond_benchmark_km2"]:
        found.append(f"{beyond:.0f} km² is in glaciers larger than any tested ({LARGEST_TESTED_KM2} km²).")
    return found
