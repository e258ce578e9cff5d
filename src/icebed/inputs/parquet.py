"""Parquet and GeoParquet, which the GDAL in pyogrio's wheels cannot read. pyarrow is imported on use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icebed.exceptions import InputError

MAGIC_NUMBER = b"PAR1"
DEFAULT_CRS = "OGC:CRS84"
"""That of a GeoParquet column whose metadata has no `crs` key. A null `crs` means that it is unknown."""


class GeometryTable(NamedTuple):
    geometries: NDArray[np.object_]
    crs: str | None
    columns: dict[str, list[Any]]


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(MAGIC_NUMBER)) == MAGIC_NUMBER


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Yield a `pyarrow.parquet.ParquetFile`."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def iterate_parquet_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    """Yield the column names, then each row's values."""
    with open_parquet(path) as file:
        yield tuple(file.schema_arrow.names)
        for batch in file.iter_batches(batch_size=8192):
            yield from zip(*(column.to_pylist() for column in batch.columns))


def count_geoparquet_rows(path: Path) -> int | None:
    """Return None for a Parquet file without geometries."""
    with open_parquet(path) as file:
        return file.metadata.num_rows if b"geo" in (file.schema_arrow.metadata or {}) else None


def read_geoparquet(path: Path) -> GeometryTable:
    import shapely

    with open_parquet(path) as file:
        metadata = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "null"))
        column = metadata and metadata["columns"][metadata["primary_column"]]
        if not column or column["encoding"] != "WKB":
            raise InputError(f"{path} has no geometry column in WKB. Save it as GeoParquet with that encoding.")
        columns = file.read().to_pydict()
    wkb, crs = np.array(columns.pop(metadata["primary_column"]), object), column.get("crs", DEFAULT_CRS)
    geometries = shapely.force_2d(shapely.from_wkb(wkb, on_invalid="fix"))
    return GeometryTable(geometries, json.dumps(crs) if isinstance(crs, dict) else crs, columns)
