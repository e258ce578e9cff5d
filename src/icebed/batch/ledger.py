"""The output of a job that publishes: the state of each file that it wrote, and what failed."""

import json
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from icebed.files import write_text
from icebed.output.ownership import read_manifest

CLOCK_TOLERANCE_S = 2
SUMMARIES = ("summary.json", "summary.csv")
"""These are compared by content, since a backup of them may have any size and time."""


def write_ledger(
    path: str | Path, output_directory: Path, directories: Iterable[str], failures: dict[str, str]
) -> None:
    """Record icebed's files in those subdirectories of the results, and the failures' messages by glacier."""
    files = {
        each: {name: _get_state(output_directory / each / name) for name in read_manifest(output_directory / each)}
        for each in directories
    }
    write_text(Path(path), json.dumps({"files": files, "failures": failures}))


def read_failures(path: str | Path) -> dict[str, str]:
    """Return none for a ledger that is absent or corrupt."""
    try:
        return json.loads(Path(path).read_bytes())["failures"]
    except OSError, ValueError, KeyError:
        return {}


def has_lost_files(path: Path, output_directory: Path, directories: Iterable[str]) -> bool:
    """Return whether the job has run, and a file of it is now missing, truncated, or older than it was.

    One that has only grown, or a GeoPackage that has changed, is the user's edit, which is no reason to replace it.
    """
    try:
        files = json.loads(path.read_bytes())["files"]
        for directory in directories:
            for name, (size, time, checksum) in files[directory].items():
                now = _get_state(os.path.join(output_directory, directory, name))  # noqa: PTH118 (there may be millions)
                if (
                    now[0] < (1 if name.endswith(".gpkg") else size)
                    or now[1] < time - CLOCK_TOLERANCE_S
                    or now[2] != checksum
                ):
                    return True
    except OSError, ValueError, KeyError:
        return path.exists()
    return False


def _get_state(path: str | Path) -> tuple[int, int, int]:
    status = os.stat(path)  # noqa: PTH116
    return (
        status.st_size,
        int(status.st_mtime),
        zlib.crc32(Path(path).read_bytes()) if str(path).endswith(SUMMARIES) else 0,
    )
