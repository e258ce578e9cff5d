"""Running Snakemake in this process, and following its events: progress, failed jobs, and lost Slurm jobs."""

import gc
import io
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, chdir, redirect_stderr
from pathlib import Path
from threading import Event, Thread
from typing import Any, ClassVar

from tqdm import tqdm

from icebed.batch.job import get_error_path
from icebed.exceptions import INTERRUPTED

LOG_INTERVAL_S = 30
PROGRESS_FORMAT = "{percentage:3.0f}% |{bar:30}| {n} of {total} steps, {elapsed} elapsed, {remaining} left"
MAX_ERRORS = 10
STALL_TIMEOUT_S = 300
"""Longer than the Slurm plugin's longest polling interval, 180 s, plus the profile's `latency-wait`."""


class Monitor:
    current: ClassVar[Monitor]

    def __init__(self, show_log: bool) -> None:
        self.show_log, self.status, self.has_started = show_log, 0, False
        self.job_errors: dict[str, dict[str, str]] = {}
        """The type and message of each failed job's error, by its log."""
        self.messages: dict[bool, list[str]] = {False: [], True: []}
        """Snakemake's own, by whether they are errors."""
        self.stop_message = ""
        self._redirect, self._preamble = ExitStack(), io.StringIO()
        self._slurm_ids: dict[int, str] = {}
        self._bar = tqdm(total=1, bar_format=PROGRESS_FORMAT, leave=False, disable=show_log or None, smoothing=0)
        self._start_time = self._log_time = time.monotonic()

    def run_snakemake(self, arguments: list[str]) -> None:
        gc.disable()  # Imports make no garbage, and scanning what they made would slow the start and the exit.
        from snakemake.cli import main

        gc.freeze()
        gc.enable()

        Monitor.current, finished = self, Event()
        signal.signal(signal.SIGINT, self._handle_interrupt)
        Thread(target=self._watch_queue, args=[finished], daemon=True).start()
        try:
            with chdir(Path.cwd()), self._redirect:
                # Snakemake names its profiles on stderr before it sets up its loggers. A usage error comes there too.
                self._redirect.enter_context(redirect_stderr(sys.stderr if self.show_log else self._preamble))
                main([*arguments, "--logger", "icebed"])
        except SystemExit as exit:
            self.status = int(bool(exit.code))
            self.stop_message = exit.code if isinstance(exit.code, str) else self.stop_message
        except KeyboardInterrupt:
            pass
        finished.set()
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # That of the job rate limit would delay the exit by a second.
                thread.cancel()
        self._bar.close()
        self.status = 130 if self.stop_message == INTERRUPTED else self.status or int(bool(self.stop_message))

    def restore_stderr(self) -> None:
        self._redirect.close()
        self._preamble.truncate(0)

    def has_error(self, kind: type[Exception]) -> bool:
        return not self.stop_message and any(error["type"] == kind.__name__ for error in self.job_errors.values())

    def describe_errors(self) -> str:
        """Return why the run failed, a line for each cause."""
        causes = list(dict.fromkeys(error["message"] for error in self.job_errors.values())) or self.messages[True]
        causes = causes or [self._preamble.getvalue().strip().rpartition("\n")[2]]
        return self.stop_message or "\n".join(causes[:MAX_ERRORS])

    def record_event(self, record: Any) -> None:
        match str(getattr(record, "event", "")):
            case "workflow_started":
                self.has_started = True
            case "progress":
                self._show_progress(record.done, record.total)
            case "job_finished":
                self._slurm_ids.pop(record.job_id, None)
            case "job_info":  # A retry replaces the error.
                self.job_errors.pop(str(next(iter(record.log), "")), None)
            case "job_error":
                self._slurm_ids.pop(record.jobid, None)
                log = str(record.log[0])
                killed = {
                    "type": "",
                    "message": f"A `{record.rule_name}` job was killed or failed to start. See {log}, or use --log.",
                }
                self.job_errors[log] = (
                    json.loads(path.read_bytes() or "0") or killed if (path := get_error_path(log)).exists() else killed
                )
            case _ if submitted := re.match(
                r"Job (\d+) has been submitted with SLURM jobid (\d+)", record.getMessage()
            ):
                self._slurm_ids[int(submitted[1])] = submitted[2]
            case _ if record.levelno >= logging.ERROR or not self.has_started:
                self.messages[record.levelno >= logging.ERROR].append(record.getMessage())

    def _show_progress(self, done: int, total: int) -> None:
        """A terminal gets a bar, and a batch job's log a line now and then."""
        if not self._bar.disable:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
        elif not self.show_log and (now := time.monotonic()) > self._log_time + LOG_INTERVAL_S:
            print(tqdm.format_meter(done, total, now - self._start_time, bar_format=PROGRESS_FORMAT), file=sys.stderr)
            self._log_time = now

    def _handle_interrupt(self, *_: object) -> None:
        self.stop_message = self.stop_message or INTERRUPTED
        raise KeyboardInterrupt

    def _watch_queue(self, finished: Event) -> None:
        """Slurm plugin 2.8 waits for ever after a failed status query, and for a preempted job that is not requeued."""
        idle_since, last_ids = time.monotonic(), set[str]()
        while not finished.wait(STALL_TIMEOUT_S / 10):
            ids = set(self._slurm_ids.values())
            queue = ids and subprocess.run(
                ["squeue", "--me", "--noheader", "--format=%A"], capture_output=True, text=True
            )
            if not queue or queue.returncode or ids & set(queue.stdout.split()) or ids != last_ids:
                idle_since, last_ids = time.monotonic(), ids
            elif time.monotonic() > idle_since + STALL_TIMEOUT_S:
                self.stop_message = (
                    f"Stalled: the Slurm jobs {', '.join(sorted(ids)[:MAX_ERRORS])} have left the queue, and Snakemake "
                    "has not noticed. They were preempted, or a status query failed. Run the same command to continue."
                )
                os.kill(os.getpid(), signal.SIGINT)
                return
