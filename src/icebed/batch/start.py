"""What the Snakefile calls: the plan of this run, and the lock on its results."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icebed.batch.plan import Plan
from icebed.batch.planning import build_plan
from icebed.exceptions import InputError, format_os_error
from icebed.files import STATE_DIRECTORY, compute_digest, compute_fingerprint
from icebed.settings import resolve_settings


class Run:
    def __init__(self, config: Mapping[str, Any], cores: int | None) -> None:
        """A cluster job parses the Snakefile again. It inherits a variable that tells it to load the saved plan."""
        self.output_directory = Path(str(config.get("out", "results"))).expanduser()
        self.plan_path = self.output_directory / STATE_DIRECTORY / "plan.json"
        variable = f"ICEBED_PLANNED_{compute_digest(str(self.output_directory.resolve()))}"
        is_job = os.environ.setdefault(variable, str(os.getpid())) != str(os.getpid())
        with _exit_on_error(self.output_directory):
            self._plan_fingerprint = compute_fingerprint(str(self.plan_path))
            saved = Plan.load(self.output_directory) if is_job else None
            self.plan = saved or build_plan(resolve_settings(config).resolve_paths(), cores)

    def lock_results(self) -> None:
        """Hold the results until this process ends. The system releases the lock even after `kill -9`."""
        busy = InputError(
            f"Another run is writing to {self.output_directory}. Wait for it to end, or choose another results "
            "directory."
        )
        with _exit_on_error(self.output_directory):
            try:
                _get_lock(self.plan_path.with_name("lock")).acquire(blocking=False)
            except Timeout:
                raise busy from None
            if compute_fingerprint(str(self.plan_path)) != self._plan_fingerprint:
                raise busy


@cache
def _get_lock(path: Path) -> FileLock:
    return FileLock(path)


@contextmanager
def _exit_on_error(output_directory: Path) -> Iterator[None]:
    """End Snakemake with the message alone, without a traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(format_os_error(error, output_directory))
