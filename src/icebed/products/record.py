"""What the jobs that cover many glaciers need of each."""

import io
import os
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import shapely

from icebed.arrays import Floats


@lru_cache(maxsize=32)
def _open_archive(path: Path, _process_id: int) -> zipfile.ZipFile:
    """A fork opens its own, since it would share this one's position in the file."""
    return zipfile.ZipFile(path)


@dataclass(frozen=True)
class Record:
    """What the region needs of one glacier. A failed one has its outline if that could be read."""

    directory: str
    summary: dict[str, Any]
    outline: shapely.Geometry | None
    """In longitude and latitude."""
    area_km2: float | None
    bands: dict[str, Floats] | None = None
    layer_statistics: dict[str, list[float]] | None = None
    """The minimum, mean and maximum of each layer of the pages' map."""
    has_layers: bool = False
    """Whether its directory has a map.js."""
    archive: str | None = None
    """With `regional`, the work file that holds its rasters in place of a directory, relative to the results."""

    def open_file(self, output_directory: Path, name: str) -> Path | io.BytesIO:
        """Return one of its files, for rasterio or pandas to read."""
        if not self.archive:
            return output_directory / self.directory / name
        return io.BytesIO(_open_archive(output_directory / self.archive, os.getpid()).read(f"{self.directory}/{name}"))

    @property
    def ok(self) -> bool:
        return self.summary["status"] == "ok"

    @property
    def group(self) -> str | None:
        return self.summary["row"].get("group")

    @property
    def cautions(self) -> list[str]:
        return self.summary.get("cautions", [])


def select_one_date(records: list[Record]) -> list[Record]:
    """Of the rows that share a bed, the one that gives it or, without that, the first."""
    chosen: dict[str, Record] = {}
    for record in sorted(records, key=lambda record: "bed_from" in record.summary["row"]):
        chosen.setdefault(record.summary["row"].get("bed_from", record.summary["name"]), record)
    kept = {record.directory for record in chosen.values()}
    return [record for record in records if record.directory in kept]
