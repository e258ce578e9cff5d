"""Building a run's plan from the sheet and the last run's plan. Nothing here writes to the results.

A glacier stays in its batch until its row or its files change, or it fails. It then goes to a new batch, so that
nothing is redone for the others.
"""

import math
import re
from dataclasses import replace
from functools import cache
from itertools import batched
from pathlib import Path

from icebed.batch.costs import Cost, estimate_costs, estimate_training_seconds
from icebed.batch.examples import GENERATED_DIRECTORIES, list_generated_files
from icebed.batch.ledger import has_lost_files, read_failures
from icebed.batch.plan import Batch, Plan
from icebed.exceptions import InputError, format_list, print_note, suggest_name
from icebed.files import compute_digest, compute_fingerprint
from icebed.inputs.sheet import (
    Glacier,
    check_names,
    link_bed_rows,
    read_sheet,
    resolve_bed_from,
    sanitize_directory_name,
)
from icebed.output.ownership import check_inputs_not_results, check_no_unmanaged_files, read_manifest
from icebed.settings import Settings
from icebed.stages import complete_row

MAX_SINGLE_BATCHES = {True: 20, False: 3}
"""On a cluster and locally: up to this many glaciers, each is a batch of its own."""
MAX_DEFAULT_REPORTS = 100
BATCH_SECONDS = 180
MIN_JOB_SECONDS, MIN_BATCH_SECONDS = 2, 10
"""A local training job or batch with less work would spend too much of its time starting."""
BATCHES_PER_CORE = 3
"""Costs are estimates, so with fewer batches one core would wait long for another at the end."""
COST_SETTINGS = ("training", "inputs", "report", "products")


def read_glaciers(sheet: Path, settings: Settings = Settings()) -> list[Glacier]:  # noqa: B008
    """Return the sheet's glaciers, with `*` expanded and the dates of each linked. RGI outlines are fetched."""
    glaciers, ignored = read_sheet(sheet)
    if ignored:
        print_note(f"{sheet.name} has columns that are not used: {format_list(ignored)}.")
    glaciers = resolve_bed_from([complete_row(row, settings) for row in glaciers], sheet)
    if any(row.id == "*" for row in glaciers):
        from icebed.inputs.inventory import expand_wildcard

        glaciers = [glacier for row in glaciers for glacier in expand_wildcard(row)]
    check_names(glaciers, sheet)
    return link_bed_rows(glaciers)


def build_plan(settings: Settings, cores: int | None) -> Plan:
    """Return the plan. `cores` is None on a cluster."""
    output_directory = Path(settings.out).expanduser()
    if set("{}") & set(str(output_directory.resolve())):
        raise InputError(
            f"The results directory {output_directory.resolve()} has braces in its path, which Snakemake cannot take."
        )
    glaciers = {glacier.directory: glacier for glacier in read_glaciers(Path(settings.glaciers).expanduser(), settings)}
    _check_overwrite_safety(settings, output_directory, glaciers)
    is_large = settings.regional or len(glaciers) > MAX_DEFAULT_REPORTS
    if settings.report is None and not is_large:
        settings = settings.model_copy(update={"report": True})
    if settings.region.catchments:  # A bad file is refused now, and not after all the work.
        from icebed.products.catchments import read_catchments

        read_catchments(settings.region)
    last = Plan.load(output_directory)
    config = settings.model_dump(mode="json", exclude={"report_for", "products_for"})
    batches, batch_count, failed = _assign_batches(glaciers, last, settings, cores)
    reports = _select_glaciers(settings.report_for, "report.html", settings, glaciers, failed)
    products = _select_glaciers(settings.products_for, "layers.nc", settings, glaciers, failed | set(reports))
    plan = Plan(
        config=config,
        is_cluster=cores is None,
        is_large=is_large,
        order=list(glaciers),
        batches=batches,
        batch_count=batch_count,
        external_fingerprint=compute_fingerprint(settings.transfer.networks) if settings.transfer.networks else "",
        catchments_fingerprint=compute_fingerprint(settings.region.catchments) if settings.region.catchments else "",
        reports=[] if settings.report else reports,
        products=[] if settings.report or settings.products else products,
        revisions=last.revisions if last else {},
    )
    # A batch's revision enters the paths of the basins and of the summary.
    plan = _increment_revisions(
        plan, {name: [] if settings.regional else list(batch.rows) for name, batch in batches.items()}
    )
    return _increment_revisions(plan, {"summary": [""]} | {name: [b.directory] for name, b in plan.basins.items()})


def _check_overwrite_safety(settings: Settings, output_directory: Path, glaciers: dict[str, Glacier]) -> None:
    check_no_unmanaged_files(output_directory, ["summary.csv"] + ["index.html"] * (settings.report is not False))
    for key in glaciers:
        check_no_unmanaged_files(output_directory / key, ["summary.json"])
    sources = {source for glacier in glaciers.values() for source in glacier.list_sources()}
    check_inputs_not_results(
        output_directory,
        sources | {settings.glaciers, settings.transfer.networks or "", settings.region.catchments or ""},
        glaciers,
    )


def _select_glaciers(
    names: tuple[str, ...], file_name: str, settings: Settings, glaciers: dict[str, Glacier], skipped: set[str]
) -> list[str]:
    """Return the named glaciers, and those that already have the file, which is kept current."""
    keys, root = (
        {sanitize_directory_name(name.rstrip("/")) for name in names if name != "*"},
        Path(settings.out).expanduser(),
    )
    if unknown := sorted(keys - glaciers.keys()):
        raise InputError(f"The sheet has no glacier `{unknown[0]}`. {suggest_name(unknown[0], glaciers)}")

    def has_file(key: str) -> bool:
        return settings.report is None and (root / key / file_name).exists() and file_name in read_manifest(root / key)

    return [key for key in glaciers if key in keys or (key not in skipped and ("*" in names or has_file(key)))]


def _increment_revisions(plan: Plan, directories: dict[str, list[str]]) -> Plan:
    """Rename the outputs of the jobs whose results are lost, and of refused basins, so that they run again."""
    revisions = dict(plan.revisions)
    for name, own in directories.items():
        ledger = plan.get_ledger_path(name)
        if has_lost_files(ledger, plan.output_directory, own) or (name in plan.basins and read_failures(ledger)):
            revisions[name] = revisions.get(name, 0) + 1
    return replace(plan, revisions=revisions)


def _assign_batches(
    glaciers: dict[str, Glacier], last: Plan | None, settings: Settings, cores: int | None
) -> tuple[dict[str, Batch], int, set[str]]:
    """Return the batches, how many were ever made, and the glaciers that failed in the last run."""
    get_fingerprint = cache(
        lambda source: "" if source.startswith(GENERATED_DIRECTORIES) else compute_fingerprint(source)
    )
    rows = {key: glacier.model_dump(mode="json", exclude_defaults=True) for key, glacier in glaciers.items()}
    sources = {key: [s for row in (g, *g.dates) for s in row.list_sources()] for key, g in glaciers.items()}
    fingerprints = {key: compute_digest([rows[key], *map(get_fingerprint, sources[key])]) for key in glaciers}
    batches, batch_count, failed = {}, last.batch_count if last else 0, set[str]()
    for name, batch in (
        last.batches.items() if last and last.config["glaciers_per_job"] == settings.glaciers_per_job else ()
    ):
        assert last
        failed.update(
            key
            for ledger in last.work_directory.glob(f"{name}/*.json")
            for key in read_failures(ledger)
            if key in batch.rows
        )
        if keys := [
            key for key, old in batch.fingerprints.items() if fingerprints.get(key) == old and key not in failed
        ]:
            batches[name] = batch._replace(
                rows={key: rows[key] for key in keys}, fingerprints={key: fingerprints[key] for key in keys}
            )
    is_few = len(glaciers) <= MAX_SINGLE_BATCHES[cores is None]
    unchanged = _find_unchanged_settings(last, settings, cores)
    assigned = {key for batch in batches.values() for key in batch.rows}
    unmeasured = [
        glacier for key, glacier in glaciers.items() if key not in assigned or not unchanged >= {*COST_SETTINGS}
    ]
    costs = estimate_costs(unmeasured, settings, roughly=is_few and cores is not None)
    new = [key for key in glaciers if key not in assigned]
    for keys in _pack_glaciers(new, costs, settings.glaciers_per_job or is_few, cores):
        batch_count += 1
        dates = [row for key in keys for row in glaciers[key].dates]
        name = re.sub(r"[^A-Za-z0-9_-]", "_", keys[0])[:40]
        batches[f"{name}_{compute_digest([batch_count, *(fingerprints[key] for key in keys)])[:10]}"] = Batch(
            rows={key: rows[key] for key in keys},
            fingerprints={key: fingerprints[key] for key in keys},
            models=["abt", "aat"] if any(row.gpr for row in dates) else ["abt"],
            needs_fetch=any(glaciers[key].needs_fetch for key in keys),
            generated_inputs=list_generated_files(source for key in keys for source in sources[key]),
        )
    training, batch_cores = settings.training, cores // len(batches) if cores else 0
    jobs = min(batch_cores, estimate_training_seconds(training) // MIN_JOB_SECONDS) if cores else is_few * training.runs
    runs_per_job = settings.runs_per_job or max(math.ceil(settings.training.runs / max(jobs, 1)), 1)
    for name, batch in batches.items():
        if own := [costs[key] for key in batch.rows if key in costs]:
            batch = batch._replace(
                seconds=sum(cost.seconds for cost in own), megabytes=max(cost.megabytes for cost in own)
            )
        # Finished training stays valid on another number of cores.
        keep = batch.runs_per_job and unchanged >= {"training", "runs_per_job"}
        batches[name] = batch if keep else batch._replace(runs_per_job=runs_per_job)
    return batches, batch_count, failed


def _find_unchanged_settings(last: Plan | None, settings: Settings, cores: int | None) -> set[str]:
    """Return none after a change between a cluster and one machine."""
    config = settings.model_dump(mode="json")
    return (
        {name for name, value in last.config.items() if config.get(name) == value}
        if last and last.is_cluster == (cores is None)
        else set()
    )


def _pack_glaciers(keys: list[str], costs: dict[str, Cost], size: int, cores: int | None) -> list[list[str]]:
    """Group adjacent rows, which share files: by `size` or, if that is 0, by equal cost, at least one group a core."""
    if size or not keys:
        return list(map(list, batched(keys, size or 1, strict=False)))
    core_seconds = sum(costs[key].seconds for key in keys) / (cores or 1)
    min_count = min(max(core_seconds // MIN_BATCH_SECONDS, 1), BATCHES_PER_CORE) if cores else 1
    batch_seconds = core_seconds / max(math.ceil(core_seconds / BATCH_SECONDS), min_count)
    groups: dict[int, list[str]] = {}
    elapsed = 0.0
    for key in keys:
        groups.setdefault(int((elapsed + costs[key].seconds / 2) / batch_seconds), []).append(key)
        elapsed += costs[key].seconds
    return list(groups.values())
