"""Local jobs, each forked from one process that has imported the libraries, which takes longer than most jobs do.

A job is still a process of its own, so its memory is freed and its crash harms no other.
"""

import atexit
import gc
import multiprocessing
import os
import signal
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

LIBRARIES = (
    *("icebed.batch.tasks", "icebed.sites.series", "icebed.geometry.sections", "icebed.methods.icebed", "clevercsv"),
    *("scipy.sparse.csgraph", "ml_dtypes", "icebed.training.runs", "icebed.training.ensemble", "dask.threaded"),
    *("icebed.products.result", "icebed.batch.publish", "icebed.batch.summary", "matplotlib", "icebed.report.maps"),
    *("icebed.report.glacier_page", "netCDF4", "dask.array", "PIL.JpegImagePlugin"),
)
"""In the order that the jobs need them. They are imported while no job is waiting."""


@cache
def start_server() -> Connection:
    """Return a connection that takes (id, fields of a `Job`), and gives (id, exit code) as each job ends."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve_jobs, args=[theirs])
    server.start()
    atexit.register(server.terminate)  # multiprocessing then joins it.
    return ours


def _serve_jobs(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # Imports make no garbage, and a job need never scan what they made.
    libraries, running = list(LIBRARIES), dict[Any, Any]()
    while True:
        if not (ready := wait([connection, *running], 0 if libraries else None)):
            with suppress(Exception):  # The job that needs it reports the error.
                import_module(libraries.pop(0))
        for source in ready:
            if source is not connection:
                identifier, process = running.pop(source)
                process.join()
                connection.send((identifier, process.exitcode))
                continue
            try:
                identifier, fields = connection.recv()
            except EOFError, ConnectionError:  # Snakemake was killed, and no job may write without its lock.
                for _, process in running.values():
                    process.kill()
                os._exit(0)
            gc.freeze()
            process = multiprocessing.get_context("fork").Process(target=_run_forked_job, args=[fields])
            process.start()
            running[process.sentinel] = identifier, process


def _run_forked_job(fields: dict[str, Any]) -> None:
    from icebed.batch.job import Job, run_job

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.enable()
    os.chdir(fields.pop("directory"))
    os._exit(int(run_job(Job(**fields)) is not None))
