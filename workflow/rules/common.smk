# The plan, and the functions that the rules share. None of them has a side effect.

from pathlib import Path

from snakemake.exceptions import WorkflowError

from icebed.batch.examples import DEMO_FILES, EXAMPLES, read_downloads
from icebed.batch.start import Run
from icebed.files import compute_digest
from icebed.output.ownership import read_manifest, check_no_unmanaged_files

if Path("config/config.yaml").exists():

    configfile: "config/config.yaml"


scattergather:
    cluster=1,


def count_local_cores():
    """Return None on a cluster, whose profile sets the scatter, and which usually has no number of cores."""
    try:
        return workflow.cores if len(scatter.cluster("{scatteritem}")) == 1 else None
    except WorkflowError:
        return None


RUN = Run(config, count_local_cores())
PLAN, SETTINGS, OUT, WORK = RUN.plan, RUN.plan.settings, RUN.output_directory, RUN.plan.work_directory
LOGS = WORK.with_name("logs")
# A job reads its batch's rows from the plan. Rows only leave a batch, so a new plan is no reason to run it again.
SAVED_PLAN = ancient(RUN.plan_path)
PLAN_LOG = LOGS / f"plan-{compute_digest(PLAN.text)}.log"
LEVELS = [WORK / "summary" / f"levels-{PLAN.digests['levels']}.json"] if SETTINGS.transfer.from_sheet else []
THREADS = 1 if PLAN.is_cluster else min(max((count_local_cores() or 1) // len(PLAN.batches), 1), 8)
ENVIRONMENT, SCRIPT = "../envs/icebed.yaml", "../scripts/run_job.py"


wildcard_constraints:
    batch=r"(?!summary/|basin_[0-9a-f]{16}/)[A-Za-z0-9_-]+",
    basin=r"basin_[0-9a-f]{16}",
    glacier=r"[^/.][^/]*",
    revision=r"[0-9a-f]+",


def list_results(target="all"):
    """Return the files of a target. Basins and studies that were made before are kept current."""
    basins = [
        name for name, b in PLAN.basins.items() if target == "basins" or "basin.nc" in read_manifest(OUT / b.directory)
    ]
    studied = {
        name
        for key, name in PLAN.batch_of.items()
        if target == "studies" or "studies/networks.csv" in read_manifest(OUT / key)
    }
    return [
        *map(PLAN.get_ledger_path, ["summary", *basins]),
        *(PLAN.get_ledger_path(name, "studies") for name in sorted(studied)),
        OUT / "summary.csv",
        *(OUT / key / "report.html" for key in PLAN.reports),
        *(OUT / key / "layers.nc" for key in PLAN.products),
    ]


def get_check_path(target):
    return PLAN.get_ledger_path("summary").with_suffix(f".{compute_digest(list_results(target))}.{target}")


def get_batch_name(wildcards):
    return wildcards.get("batch") or PLAN.batch_of[wildcards.glacier]


def list_stage_inputs(wildcards):
    """Return the work files that a batch's estimates are computed from.

    In a large sheet `publish` empties the prepared inputs, so every rule takes them as `ancient`. With `temp`, making
    them again would also redo the training.
    """
    name, training = get_batch_name(wildcards), SETTINGS.training
    runs = format_ranges(training.runs, PLAN.batches[name].runs_per_job)
    folds = format_ranges(training.folds, SETTINGS.folds_per_job or training.folds)
    networks = expand(rules.train.output, batch=name, model=PLAN.batches[name].models, runs=runs, folds=folds)
    prepared = [ancient(PLAN.get_store_path(name, kind)) for kind in ("prepared", "training_sets")]
    return [*prepared, *networks, *LEVELS]


def format_ranges(count, size):
    return [f"{first}-{min(first + size - 1, count)}" for first in range(1, count + 1, size)]


def list_extras_inputs(file_name):
    """Snakemake deletes a job's outputs before it runs, so a file that icebed did not write is refused here."""

    def list_inputs(wildcards):
        check_no_unmanaged_files(OUT / wildcards.glacier, [file_name])
        return [
            PLAN.get_ledger_path(get_batch_name(wildcards)),
            *list_stage_inputs(wildcards),
        ]

    return list_inputs


def get_batch(wildcards):
    return PLAN.batches[get_batch_name(wildcards)]


def double_by_attempt(compute_amount):
    return lambda wildcards, attempt: int(compute_amount(wildcards) * 2 ** (attempt - 1))


def request_memory(base_mb):
    return double_by_attempt(lambda wildcards: base_mb + get_batch(wildcards).megabytes)


def request_minutes(factor=1):
    """Return several times what the whole batch should take."""
    return double_by_attempt(lambda wildcards: 5 + factor * get_batch(wildcards).seconds / 15)
