"""How time and memory grow with area: an icefield of 36 touching outlines, then one of 324. Words choose the rows."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from commands import Usage, time_command
from sheets import write_icefield, write_sheet

COUNTS = (36, 324)


def list_commands(directory: Path, count: int) -> Iterator[tuple[str, list[Any]]]:
    row = write_icefield(directory, count)
    parts = ["run", write_sheet(directory / "parts.tsv", [row]), "--no-report", "--out", directory / "parts"]
    yield "Touching outlines", parts
    yield "Their basin, with 5 drawn beds", [*parts[:2], "basins", *parts[2:], "--config", "basins={draws: 5}"]
    surveyed = write_sheet(directory / "surveyed.tsv", [row | {"gpr": directory / "radar.csv"}])
    yield (
        "With one radar file, of 2,000 points a glacier",
        ["run", surveyed, "--no-report", "--out", directory / "surveyed"],
    )
    yield "Checking that", ["check", surveyed]
    whole = write_sheet(directory / "whole.tsv", [row | {"outline": directory / "whole.gpkg", "id": ""}])
    yield "As one outline, with its report", ["run", whole, "--out", directory / "whole"]


def main(words: list[str]) -> None:
    usages: dict[str, list[Usage]] = {}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        time_command("icebed", "demo", directory=directory)  # This fills the cache of compiled code.
        for count in COUNTS:
            for label, command in list_commands(directory / str(count), count):
                if not words or any(word in label for word in words):
                    usages.setdefault(label, []).append(time_command("icebed", *command, directory=directory))
    for label, (small, large) in usages.items():
        print(f"{label:48} {small} | {large} | {large.cpu_s / small.cpu_s:.1f} times the core-seconds")
    print(f"The area is {COUNTS[1] / COUNTS[0]:.0f} times as large.")


if __name__ == "__main__":
    main(sys.argv[1:])
