"""Timing a command as a user would run it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    """Of the largest single process."""

    def __str__(self) -> str:
        return f"{self.wall_s:6.1f} s, {self.cpu_s:6.1f} core-s, {self.peak_mb:5.0f} MB"


def time_command(program: str, *arguments: Any, directory: Path, **variables: str) -> Usage:
    """It works in `directory`, and has its cache there. Python keeps its bytecode, as it does in an installation."""
    command = [str(Path(sys.executable).parent / program), *map(str, arguments)]
    environment = os.environ | {"ICEBED_CACHE": str(directory / "cache"), "PYTHONDONTWRITEBYTECODE": ""} | variables
    began = time.perf_counter()
    with (directory / "output.txt").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=directory, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit((directory / "output.txt").read_text()[-3000:])
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure_disk_use(directory: Path) -> tuple[float, int]:
    """Megabytes in whole blocks, as `du` counts them, and the number of files."""
    paths = list(directory.rglob("*"))
    return sum(path.stat().st_blocks for path in paths) * 512 / 1e6, sum(path.is_file() for path in paths)
