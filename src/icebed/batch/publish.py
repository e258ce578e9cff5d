"""The jobs that write glaciers' results directories."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from icebed.batch.extras import render_extras
from icebed.batch.job import Job
from icebed.batch.ledger import write_ledger
from icebed.batch.store import Failure, call_or_capture_failure, open_writer
from icebed.batch.tiles import EXTENTS_KEY
from icebed.exceptions import InputError
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.outline import read_outline
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import LONLAT, project_geometry
from icebed.output.formats import encode_json
from icebed.output.glacier import Estimate, build_archived_files, build_heading, build_result_files
from icebed.output.ownership import add_files, read_manifest, replace_files
from icebed.products.record import Record
from icebed.products.region_tiles import Extent, measure_extent
from icebed.report.web_layers import summarize_layers
from icebed.settings import Settings

RECORDED_FACTS = ("centre", "level_centre", "spacing_m", "credit", "dem", "sea_level_m")


def publish_batch(job: Job) -> None:
    """The outputs are the ledger, and a store of what the summary needs of each glacier."""
    written, failures, extents, settings = [], dict[str, str](), dict[str, Extent](), job.plan.settings
    with open_writer(job.output[1]) as add_value:
        for key in job.keys:
            # With `regional`, a directory that exists is kept current, and no other is made unless it is asked for.
            has_directory = bool(
                not settings.regional or settings.report or settings.products or _has_results(job, key)
            )
            publish = partial(_publish_glacier, job, has_directory, add_value)
            record = call_or_capture_failure(key, publish, *job.compute_values(key, "estimate"))
            if isinstance(record, Failure):
                record = _publish_failure(job.get_glacier(key), record, job.output_directory, has_directory)
            else:
                written += [key] * has_directory
                extents |= {key: measure_extent(record)} if settings.regional else {}
            failures |= {key: record.summary["message"]} if "message" in record.summary else {}
            add_value(key, record)
        add_value(EXTENTS_KEY, extents)
    write_ledger(job.output[0], job.output_directory, written, failures)
    for store in job.stores["prepared"] + job.stores["training_sets"] if job.plan.is_large else ():
        store.clear()


def publish_extras(job: Job) -> None:
    """Add the report or the products of one glacier, by `params.kind`."""
    if isinstance(outcome := _add_extras(job, job.keys[0], job.params["kind"]), Failure):
        raise InputError(f"{job.keys[0]} has no {job.params['kind']}: {outcome.message}")


def publish_studies(job: Job) -> None:
    """Add a batch's studies, and render its reports again to show them."""
    failures: dict[str, str] = {}
    for key in job.keys:
        directory = job.output_directory / key
        if job.plan.settings.regional and not _has_results(job, key):
            call_or_capture_failure(key, partial(_add_results, job), *job.compute_values(key, "estimate"))
        if "thickness.tif" in (files := read_manifest(directory)):
            outcome = call_or_capture_failure(key, add_files, directory, job.stores["studies"][0][key])
            if not outcome and "report.html" in files:
                outcome = _add_extras(job, key, "report")
            failures |= {key: f"{key}: Missing: the studies. {outcome.message}"} if outcome else {}
    write_ledger(job.output[0], job.output_directory, [], failures)


def _has_results(job: Job, key: str) -> bool:
    return bool(read_manifest(job.output_directory / key))


def _add_results(job: Job, estimate: Estimate) -> None:
    """Make the directory that `regional` left out."""
    files = build_result_files(estimate) | {"summary.json": encode_json(estimate.build_summary(estimate.final))}
    add_files(job.output_directory / estimate.glacier.directory, files)


def _add_extras(job: Job, key: str, kind: str) -> Failure | None:
    directory, (estimate,) = job.output_directory / key, job.compute_values(key, "estimate")
    if job.plan.settings.regional:
        call_or_capture_failure(key, partial(_add_results, job), estimate)
    studies = {
        name: (directory / name).read_bytes()
        for name in sorted(read_manifest(directory))
        if name.startswith("studies/")
    }
    files = call_or_capture_failure(key, render_extras, estimate, kind, studies, job.plan.settings, job.threads)
    return call_or_capture_failure(key, add_files, directory, files)


def _publish_glacier(
    job: Job, has_directory: bool, add_file: Callable[[str, bytes], None], estimate: Estimate
) -> Record:
    site, key, archive = estimate.site, estimate.glacier.directory, None
    summary = estimate.build_summary(estimate.final)
    names = _write_results(job, estimate, summary) if has_directory else []
    if job.plan.settings.regional:
        archive = str(Path(job.output[1]).relative_to(job.output_directory))
        for name, content in build_archived_files(estimate).items():
            add_file(f"{key}/{name}", content)
    brief = {
        name: value
        for name, value in summary.items()
        if name in ("row", "cautions") or not isinstance(value, dict | list)
    }
    brief |= {
        "caution_kinds": " | ".join(summary["caution_kinds"]),
        "inputs": {name: site.facts.get(name) for name in RECORDED_FACTS},
    }
    return Record(
        directory=key,
        summary=brief,
        outline=_project_to_lonlat(site.outline, site.grid.crs),
        area_km2=summary["area_km2"],
        bands=estimate.sum_by_elevation(),
        layer_statistics=summarize_layers(estimate),
        has_layers="map.js" in names,
        archive=archive,
    )


def _write_results(job: Job, estimate: Estimate, summary: dict[str, Any]) -> list[str]:
    """Return the files' names. If the report fails, the maps are still written, and `summary` gains a message."""
    files, settings, key = build_result_files(estimate), job.plan.settings, estimate.glacier.directory
    kind = "report" if settings.report else "products" * settings.products
    if isinstance(
        extras := call_or_capture_failure(key, render_extras, estimate, kind, {}, settings, job.threads), Failure
    ):
        text, extras = f"Missing: the report, with its figures, lakes and layers.nc. {extras.message}", {}
        summary |= {"message": f"{summary['name']}: {text}", "cautions": [*summary["cautions"], text]}
        summary["caution_kinds"].append("Missing files")
    files |= extras | {"summary.json": encode_json(summary)}  # Last, so that it never accompanies partial results.
    replace_files(job.output_directory / key, files)
    return list(files)


def _publish_failure(glacier: Glacier, failure: Failure, output_directory: Path, has_directory: bool) -> Record:
    summary = build_heading(glacier, "failed") | {"message": f"{glacier.name}: {failure.message}"}
    if has_directory:
        replace_files(output_directory / glacier.directory, {"summary.json": encode_json(summary)})
    shape = call_or_capture_failure(glacier.directory, _read_failed_outline, glacier)
    return Record(glacier.directory, summary, *((None, None) if isinstance(shape, Failure) else shape))


def _read_failed_outline(glacier: Glacier) -> tuple[shapely.Geometry, float]:
    """Of a failed glacier, so that the totals can say how much area they lack."""
    outline = read_outline(glacier, Settings().inputs.max_vertices)
    crs = get_zone_crs(*outline.centre)
    polygons = outline.project_ice(crs)
    return _project_to_lonlat(polygons, crs), polygons.area / 1e6


def _project_to_lonlat(polygons: shapely.Geometry, crs: str) -> shapely.Geometry:
    """Longitudes run on past 180° rather than jump."""
    shape = project_geometry(polygons, crs, LONLAT)
    if shape.bounds[2] - shape.bounds[0] > 180:
        shape = shapely.transform(shape, lambda lon, lat: (lon % 360, lat), interleaved=False)
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)
