"""The inputs that rules make or download: the demo and the examples."""

import csv
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from icebed.files import BUNDLE

DEMO, EXAMPLES = (BUNDLE.resolve() / "resources" / name for name in ("demo", "examples"))
GENERATED_DIRECTORIES = (f"{DEMO}/", f"{EXAMPLES}/")
DEMO_FILES = [DEMO / name for name in ("dem.tif", "outline.gpkg", "radar.csv", "true_thickness.tif")]


@cache
def read_downloads() -> dict[str, dict[str, str]]:
    """Return the examples' files, each with its address below the server's and its checksum."""
    with (BUNDLE / "resources/downloads.tsv").open(encoding="utf-8") as stream:
        return {row["file"]: row for row in csv.DictReader(stream, delimiter="\t")}


def list_generated_files(sources: Iterable[str]) -> list[str]:
    """Return those in the directories of the sources."""
    directories = {Path(source).parent for source in sources if source.startswith(GENERATED_DIRECTORIES)}
    return [
        str(path)
        for path in (*DEMO_FILES, *(EXAMPLES / name for name in read_downloads()))
        if path.parent in directories
    ]
