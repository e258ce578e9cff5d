"""The jobs that make work files, and the small ones around them."""

import os
from contextlib import ExitStack
from pathlib import Path

from icebed.batch.job import Job
from icebed.batch.ledger import read_failures
from icebed.batch.plan import Plan
from icebed.batch.store import Failure, Store, call_or_capture_failure, open_writer
from icebed.exceptions import FailedResultsError, InputError
from icebed.files import write_text


def write_plan(job: Job) -> None:
    Plan.parse(job.params["plan"]).save()
    for marker in set(Path(job.log).parent.glob("plan-*")) - {Path(job.log)}:
        marker.unlink()


def write_demo(job: Job) -> None:
    from icebed.synthetic import ValleyGlacier

    ValleyGlacier().write_files(Path(job.output[0]).parent)


def download_example(job: Job) -> None:
    from icebed.inputs.download import download_verified

    download_verified(job.params["url"], Path(job.output[0]), job.params["sha256"])


def run_stage(job: Job) -> None:
    """Store the values that the outputs are named after. The wildcards `runs` and `folds` are ranges such as `1-5`."""
    names = [Path(path).name.partition("-")[0] for path in job.output]
    bounds = {name: job.wildcards[name].split("-") for name in job.wildcards.keys() & {"runs", "folds"}}
    options = {name: range(int(first), int(last) + 1) for name, (first, last) in bounds.items()}
    with ExitStack() as stack:
        writers = [stack.enter_context(open_writer(path)) for path in job.output]
        for key in job.keys:
            for add_value, value in zip(writers, job.compute_values(key, *names, **options)):
                add_value(key, value)


def write_levels(job: Job) -> None:
    from icebed.methods.icebed.transfer import measure_levels

    found = ((key, job.compute_values(key, "prepared")[0]) for key in job.plan.surveyed)
    write_text(
        Path(job.output[0]), measure_levels(item for item in found if not isinstance(item[1], Failure)).to_json()
    )


def run_studies(job: Job) -> None:
    from icebed.output.formats import encode_csv
    from icebed.training import runs, studies

    def format_tables(training_sets: dict) -> dict[str, bytes]:
        tables = studies.run_studies(training_sets["abt"], job.plan.settings)
        return {f"studies/{name}.csv": encode_csv(table) for name, table in tables.items()}

    runs.configure_jax()
    with open_writer(job.output[0]) as add_value:
        for key in job.keys:
            add_value(key, call_or_capture_failure(key, format_tables, *job.compute_values(key, "training_sets")))


def expose_result(job: Job) -> None:
    """The file is already published, unless its glacier failed."""
    if not Path(job.output[0]).exists():
        message = Store(job.input[0])[job.keys[0]].summary.get("message", "It was not written.")
        raise InputError(f"There is no {job.output[0]}. {message}")
    os.utime(job.output[0])


def check_failures(job: Job) -> None:
    if messages := [
        message for path in job.input if path.endswith(".json") for message in read_failures(path).values()
    ]:
        raise FailedResultsError("\n".join(messages))
    write_text(Path(job.output[0]), "")
