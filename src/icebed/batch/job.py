"""One job of the workflow: its log, its inputs, and how its error is reported."""

import errno
import json
import logging
import os
import resource
import shutil
import traceback
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from icebed.batch.plan import STORED_VALUES, Plan
from icebed.batch.store import Failure, Store, call_or_capture_failure
from icebed.environment import use_own_proj_data
from icebed.exceptions import INTERRUPTED, CorruptFileError, InputError, format_os_error
from icebed.files import STATE_DIRECTORY
from icebed.inputs.sheet import Glacier
from icebed.stages import Options, compute_value

FULL_DISK_BYTES = 2**20


@dataclass(frozen=True)
class Job:
    params: dict[str, Any]
    """`task` names the function, as `module.function` in this package."""
    wildcards: dict[str, str]
    input: list[str]
    output: list[str]
    log: str
    threads: int

    @cached_property
    def output_directory(self) -> Path:
        return Path(self.log.rpartition(f"{STATE_DIRECTORY}/logs/")[0])

    @cached_property
    def plan(self) -> Plan:
        """The saved one. A job of a run that another has replaced must not publish."""
        plan, output = Plan.load(self.output_directory), Path(self.output[0])
        if not plan or (
            output.match("work/*/published-*") and output.stem != plan.get_ledger_path(output.parent.name).stem
        ):
            raise InputError(f"The plan in {self.output_directory} is not this run's. Run again.")
        return plan

    @cached_property
    def keys(self) -> list[str]:
        """The results directories of the job's glaciers."""
        return (
            [self.wildcards["glacier"]]
            if "glacier" in self.wildcards
            else list(self.plan.batches[self.wildcards["batch"]].rows)
        )

    @cached_property
    def stores(self) -> dict[str, list[Store]]:
        """The input stores, by the kind that starts their names."""
        found = defaultdict(list)
        for path in (Path(path) for path in self.input if path.endswith(".zip")):
            found[path.name.partition("-")[0]].append(Store(path))
        return found

    @cached_property
    def levels_path(self) -> str | None:
        return next((path for path in self.input if Path(path).match("levels-*")), None)

    def get_glacier(self, key: str) -> Glacier:
        return Glacier(**self.plan.batches[self.plan.batch_of[key]].rows[key])

    def compute_values(self, key: str, *names: str, **options: Any) -> list[Any]:
        """Return values of the stages for one glacier, or a `Failure` for each, starting from the input stores."""
        values: dict[str, Any] = {
            "glacier": self.get_glacier(key),
            "options": Options(self.threads, transfer_path=self.levels_path, **options),
        }
        for name in self.stores.keys() & STORED_VALUES:
            stores = [store for store in self.stores[name] if store.path.parent.name == self.plan.batch_of[key]]
            if not stores or not all(stores):
                continue
            parts = [store[key] for store in stores]
            if failure := next((part for part in parts if isinstance(part, Failure)), None):
                return [failure] * len(names)
            values[name] = _join_networks(parts) if name == "networks" else parts[0]
        if not all(
            Path(path).exists() for dem in values.get("dems", {}).values() for path in getattr(dem, "paths", ())
        ):
            del values["dems"]  # The cache has been purged.

        def compute_all() -> list[Any]:
            if model := self.wildcards.get("model"):
                every = compute_value("training_sets", values, self.plan.settings)
                values["training_sets"] = {name: each for name, each in every.items() if name == model}
            return [compute_value(name, values, self.plan.settings) for name in names]

        found = call_or_capture_failure(key, compute_all)
        return [found] * len(names) if isinstance(found, Failure) else found


def _join_networks(parts: list[dict[str, Any]]) -> dict[str, Any]:
    from icebed.training.fits import Networks

    return {
        model: Networks.join([part[model] for part in parts if model in part])
        for model in {m for p in parts for m in p}
    }


def run_job(job: Job) -> str | None:
    """Run the job's task. On an error, return one line that says what to do, which also goes to the error file."""
    error_path = get_error_path(job.log)
    try:
        error_path.parent.mkdir(parents=True, exist_ok=True)
        error_path.unlink(missing_ok=True)
        logging.basicConfig(filename=job.log, filemode="w", format="%(asctime)s %(message)s", force=True)
        logging.captureWarnings(True)
        module, _, function = job.params["task"].rpartition(".")
        task = getattr(import_module(f"icebed.batch.{module}"), function)
        use_own_proj_data()
        threadpool_limits(1)  # Sums keep their order on one thread, so that the number of cores changes no result.
        task(job)
        usage = resource.getrusage(resource.RUSAGE_SELF)
        logging.warning("Done in %.1f core-s and %d MB.", usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    except (Exception, KeyboardInterrupt) as error:
        message = _describe_error(error, job)
        with suppress(OSError), Path(job.log).open("a", encoding="utf-8") as stream:
            print(*traceback.format_exception(error), message, sep="", file=stream)
            error_path.write_text(json.dumps({"type": type(error).__name__, "message": message}))
        return message
    return None


def get_error_path(log: str) -> Path:
    return Path(f"{log}.error.json")


def _describe_error(error: BaseException, job: Job) -> str:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, InputError | CorruptFileError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        return format_os_error(error, job.output_directory)
    if shutil.disk_usage(job.output_directory).free < FULL_DISK_BYTES:  # GDAL does not say why a write failed.
        return format_os_error(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), job.output_directory)
    return f"A job failed with {error!r}. Its log is {job.log}."
