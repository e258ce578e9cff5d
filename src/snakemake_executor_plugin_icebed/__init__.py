"""`--executor icebed`: local jobs forked from a warm process. Snakemake finds the plugin by this package's name."""

import json
import subprocess
import sys
from concurrent.futures import Future
from functools import cache
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecMode

common_settings = CommonSettings(
    non_local_exec=False,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)
_exit_codes: dict[int, Future[int]] = {}
_identifiers = count()


@cache
def _connect_to_server() -> Any:
    from icebed.batch.workers import start_server

    def receive_exit_codes() -> None:
        try:
            while True:
                identifier, code = connection.recv()
                _exit_codes.pop(identifier).set_result(code)
        except EOFError, OSError:
            for future in _exit_codes.values():
                future.set_result(1)

    connection = start_server()
    Thread(target=receive_exit_codes, daemon=True).start()
    return connection


class Executor(RealExecutor):
    cores = "all"

    def __post_init__(self) -> None:
        self.waiting: list[Thread] = []

    def run_job(self, job: Any) -> None:
        """A rule of icebed's has a `task`. Any other with outputs runs in a Snakemake of its own."""
        info, properties = SubmittedJobInfo(job), json.loads(job.properties())
        self.report_job_submission(info)
        if "task" in properties.get("params", {}):
            fields = {name: properties[name] for name in ("params", "wildcards", "threads")} | {"directory": Path.cwd()}
            fields |= {"input": list(map(str, job.input)), "output": list(map(str, job.output)), "log": str(job.log[0])}
            future = _exit_codes[identifier := next(_identifiers)] = Future()
            _connect_to_server().send((identifier, fields))
            wait_for_exit: Any = future.result
        else:
            wait_for_exit = subprocess.Popen(self.format_job_exec(job), shell=True).wait if job.output else int

        def report_exit() -> None:
            if wait_for_exit():
                self.report_job_error(info)
            else:
                self.report_job_success(info)

        self.waiting = [*filter(Thread.is_alive, self.waiting), Thread(target=report_exit)]
        self.waiting[-1].start()

    def shutdown(self) -> None:
        for thread in self.waiting:
            thread.join()

    cancel = shutdown

    def get_exec_mode(self) -> ExecMode:
        return ExecMode.SUBPROCESS

    def get_python_executable(self) -> str:
        return sys.executable
