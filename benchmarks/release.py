"""This checkout beside the last release, turn by turn on this machine, through `icebed run`.

Each case is run once to fill the caches of compiled code, and its times are the medians of the next runs. Words given
choose the cases. Where OGGM_PYTHON names a Python that has OGGM, that is timed in turn too.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from commands import Usage, measure_disk_use, time_command
from sheets import OETZTAL, SOUTH_GLACIER, write_papers_case, write_region, write_sheet

RELEASE = "9e198ec"
ROOT = Path(__file__).parents[1]
COMMAND = "import sys; from icebed.cli import main; sys.exit(main())"
REPEATS, COPIES = 3, 3


class Case(NamedTuple):
    label: str
    sheet: Path
    options: list[str]
    repeats: int = REPEATS
    with_oggm: bool = False


def list_cases(directory: Path) -> list[Case]:
    south = write_sheet(directory / "south.tsv", [SOUTH_GLACIER])
    paper = write_sheet(directory / "paper.tsv", [write_papers_case(directory / "paper")])
    return [
        Case("South Glacier, with its report", south, [], with_oggm=True),
        Case("The paper's case with haq2021, with its report", paper, ["--method", "haq2021"]),
        Case("The Ötztal, with its reports", write_sheet(directory / "oetztal.tsv", [OETZTAL]), [], repeats=1),
        Case("A region", write_region(directory / "region", COPIES), [], 1, with_oggm=True),
    ]


def run_case(source: Path, sheet: Path, options: list[str], directory: Path) -> Usage:
    shutil.rmtree(directory / "results", ignore_errors=True)
    return time_command(
        "python", "-c", COMMAND, "run", sheet, *options, directory=directory, PYTHONPATH=str(source / "src")
    )


def run_oggm(python: str, sheet: Path) -> Usage:
    with tempfile.TemporaryDirectory() as name:
        usage = time_command(python, ROOT / "benchmarks/oggm_region.py", sheet, name, directory=Path(name))
        print((Path(name) / "output.txt").read_text().splitlines()[-1], file=sys.stderr)
    return usage


def compare_checkouts(case: Case, sources: dict[Path, Path]) -> str:
    """`sources` are the two checkouts, ours last, each with the directory that it works in."""
    sides = [partial(run_case, source, case.sheet, case.options, directory) for source, directory in sources.items()]
    if case.with_oggm and (python := os.environ.get("OGGM_PYTHON")):
        sides.append(partial(run_oggm, python, case.sheet))
    turns = [[run_side() for run_side in sides] for _ in range(case.repeats)]
    released, ours, *oggm = (Usage(*map(statistics.median, zip(*usages))) for usages in zip(*turns))
    results = sources[ROOT] / "results"
    count, (megabytes, file_count) = len(pd.read_csv(results / "summary.csv")), measure_disk_use(results)
    lines = [f"{case.label}: {count} glaciers, each with {megabytes / count:.2f} MB in {file_count / count:.0f} files"]
    for name, usage in zip(("Now", RELEASE, "OGGM"), (ours, released, *oggm)):
        lines.append(f"  {name:8} {usage}; ratios {ours.wall_s / usage.wall_s:.2f}, {ours.cpu_s / usage.cpu_s:.2f}")
    return "\n".join(lines)


def main(words: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        archive = directory / "release.tar"
        subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, directory / "release")
        sources = {directory / "release": directory / "theirs", ROOT: directory / "ours"}
        every = list_cases(directory)
        for source, own in sources.items():
            own.mkdir()
            run_case(source, every[0].sheet, [], own)
            run_case(source, every[1].sheet, every[1].options, own)
        for case in every:
            if not words or any(word in case.label for word in words):
                print(compare_checkouts(case, sources), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
