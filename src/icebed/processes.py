"""Work side by side in forks of this process, which need neither import nor be sent what it already holds."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

CAN_FORK = sys.platform == "linux"
"""On macOS, system libraries may crash in a fork."""

_tasks: list[Callable[[], Any]] = []
"""Of the pool that this process belongs to."""


@contextmanager
def run_in_forks[Value](tasks: Sequence[Callable[[], Value]], processes: int) -> Iterator[Iterator[Value]]:
    """The tasks' values, in order. With several processes they start at once. JAX must not have computed yet."""
    if (processes := min(processes, len(tasks))) < 2 or not CAN_FORK:
        yield (task() for task in tasks)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _take_tasks, (tasks,))
    try:
        yield pool.map(_run_task, range(len(tasks)))
    finally:
        pool.shutdown(cancel_futures=True)


def _take_tasks(tasks: Sequence[Callable[[], Any]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # On Ctrl-C, the parent alone has something to say.
    _tasks[:] = tasks


def _run_task(number: int) -> Any:
    return _tasks[number]()
