"""The jobs that cover many glaciers: the summary of the sheet, and each basin."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from icebed.arrays import to_columns
from icebed.batch.job import Job
from icebed.batch.ledger import write_ledger
from icebed.batch.store import Failure, call_or_capture_failure
from icebed.files import write_text
from icebed.output.formats import encode_csv, encode_geopackage, encode_json
from icebed.output.ownership import replace_files
from icebed.products.catchments import read_catchments, split_records
from icebed.products.record import Record, select_one_date
from icebed.products.totals import compute_totals, sum_by_elevation
from icebed.settings import Settings

FIGURES = ("area_km2", "mean_thickness_m", "mean_thickness_error_m", "volume_km3", "volume_error_km3")
MORE_FIGURES = (
    *("volume_p05_km3", "volume_p95_km3", "expected_rmse_m"),
    *("max_thickness_m", "max_thickness_error_m", "max_thickness_lon", "max_thickness_lat"),
    *("volume_below_sea_level_km3", "sea_level_equivalent_mm", "volume_change_km3", "volume_change_error_km3"),
)
CHANGE_FIGURES = (
    "ice_area_km2",
    "rate_m_per_year",
    "rate_error_m_per_year",
    "rate_mwe_per_year",
    "rate_error_mwe_per_year",
)
COLUMNS = (
    *("name", "status", "message", "model", *FIGURES, "format_version", "method", "version", "group", "folder"),
    *(*MORE_FIGURES, "bed_from", "inventory_name", "cautions", "caution_kinds", *CHANGE_FIGURES),
)


def publish_summary(job: Job) -> None:
    """Write summary.csv, index.html and the region's files."""
    plan, output_directory, settings = job.plan, job.output_directory, job.plan.settings
    records = _read_records(job, plan.order)
    rows = [r.summary | {"folder": r.directory, "group": r.group, "cautions": " ".join(r.cautions)} for r in records]
    summed = compute_totals(records, settings.region.shared_error)
    with tempfile.TemporaryDirectory(dir=plan.work_directory) as temporary:
        files = (
            _build_region_files(records, rows, summed, settings, output_directory, Path(temporary))
            if len(records) > 1 or settings.regional
            else {}
        )
        tiles = {
            f"region/tiles/{name}": Path(store.archive.extract(name, temporary))
            for store in job.stores["tiles"]
            for name in store.archive.namelist()
        }
        by_catchment = []
        if settings.region.catchments:
            parts = split_records(records, read_catchments(settings.region), output_directory)
            by_catchment = compute_totals(parts, settings.region.shared_error, with_all=False)
            bands = sum_by_elevation(parts, settings.region.shared_error, with_all=False)
            for name, table in {"catchments": by_catchment, "catchments_by_elevation": bands}.items():
                files |= {f"region/{name}.csv": encode_csv(to_columns(table))} if table else {}
        if job.levels_path:
            files["networks.json"] = Path(job.levels_path).read_bytes()
        if settings.report is not False or plan.reports:
            from icebed.report.index import render_index

            reported = (
                {r.directory for r in records if "message" not in r.summary} if settings.report else set(plan.reports)
            )
            files["index.html"] = render_index(records, summed, sorted(files), reported, by_catchment)
        replace_files(output_directory, files | tiles | {"summary.csv": encode_csv(to_columns(rows, COLUMNS))})
    write_ledger(
        job.output[0],
        output_directory,
        [""],
        {r.directory: r.summary["message"] for r in records if "message" in r.summary},
    )


def fetch_basin(job: Job) -> None:
    from icebed.basins.write import fetch_basin_terrain

    fetch_basin_terrain(_read_records(job, job.plan.basins[job.wildcards["basin"]].keys), job.plan.settings)
    write_text(Path(job.output[0]), "")


def publish_basin(job: Job) -> None:
    """basin.json is written last. A basin that is refused has that alone."""
    from icebed.basins.write import build_basin_files

    (directory, keys), output_directory = job.plan.basins[job.wildcards["basin"]], job.output_directory
    records = _read_records(job, keys)
    name, failures = records[0].group or "All glaciers", {}
    with tempfile.TemporaryDirectory(dir=job.plan.work_directory) as temporary:
        made = call_or_capture_failure(
            name, build_basin_files, records, name, output_directory, Path(temporary), job.plan.settings, job.threads
        )
        if isinstance(made, Failure):
            failures[name] = f"No basin: {name}. {made.message}"
            made = {}, {"status": "failed", "message": failures[name]}
        replace_files(
            output_directory / directory,
            made[0] | {"basin.json": encode_json({"status": "ok"} | made[1] | {"group": name})},
        )
    write_ledger(job.output[0], output_directory, [directory], failures)


def _read_records(job: Job, keys: list[str]) -> list[Record]:
    stores = {store.path.parent.name: store for store in job.stores["published"]}
    return [stores[job.plan.batch_of[key]][key] for key in keys]


def _build_region_files(
    records: list[Record],
    rows: list[dict[str, Any]],
    summed: list[dict[str, Any]],
    settings: Settings,
    output_directory: Path,
    temporary: Path,
) -> dict[str, bytes | Path]:
    from icebed.products.mosaic import write_mosaic

    files: dict[str, bytes | Path] = {"region/totals.csv": encode_csv(to_columns(summed))}
    if bands := sum_by_elevation(records, settings.region.shared_error):
        files["region/by_elevation.csv"] = encode_csv(to_columns(bands))
    columns = {
        name: np.array(values, float)
        if name in FIGURES + MORE_FIGURES + CHANGE_FIGURES
        else [str(value or "") for value in values]
        for name, values in to_columns(rows, COLUMNS).items()
    }
    outlines = [r.outline and shapely.multipolygons(shapely.get_parts(r.outline)) for r in records]
    files["region/glaciers.gpkg"] = encode_geopackage("glaciers", "EPSG:4326", outlines, "MultiPolygon", columns)
    if not settings.regional and write_mosaic(
        [r for r in select_one_date(records) if r.ok],
        output_directory,
        temporary / "thickness.tif",
        settings.region.spacing_m,
    ):
        files["region/thickness.tif"] = temporary / "thickness.tif"
    return files
