"""Windows of large remote rasters, cut on a fixed lattice so that neighbouring glaciers share them."""

import io
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.windows import Window

from icebed.files import write_atomically
from icebed.inputs.vectors import get_transformer
from icebed.records.grid import Grid
from icebed.sources.remote import get_cache_path, open_remote

WINDOW_CELLS, KERNEL_CELLS = 512, 4
MAX_VALUE, VOID_CODE = 1e5, -32767
NAME = "remote.tif"


def fetch_windows(url: str, extent: Grid, unit: str, zero_is_void: bool) -> list[str]:
    """Return the paths of the windows that reach into the extent, as rasters with NaN for no data.

    `unit` replaces the file's tag, which for rates often lacks the period.
    """
    paths = []
    with open_remote(url, RasterioError) as stream, rasterio.open(NAME, opener=partial(_lend_stream, stream)) as raster:
        west, south, east, north = get_transformer(extent.crs, raster.crs.to_wkt()).transform_bounds(*extent.bounds)
        columns, rows = ~raster.transform * (np.array([west, east]), np.array([north, south]))
        for row, column in product(_list_starts(rows, raster.height), _list_starts(columns, raster.width)):
            paths.append(path := get_cache_path(url) / f"{row}_{column}.tif")
            if not path.exists():
                window = Window(column, row, WINDOW_CELLS, WINDOW_CELLS).crop(raster.height, raster.width)
                _write_window(raster, window, path, unit, zero_is_void)
    return list(map(str, paths))


def _write_window(raster: rasterio.DatasetReader, window: Window, path: Path, unit: str, zero_is_void: bool) -> None:
    values = raster.read(1, window=window, masked=True).astype(np.float32).filled(np.nan)
    values[(np.abs(values) > MAX_VALUE) | (values == VOID_CODE) | (values == 0) & zero_is_void] = np.nan
    profile = {"crs": raster.crs, "transform": raster.window_transform(window), "dtype": "float32", "nodata": np.nan}
    with (
        write_atomically(path) as temporary,
        rasterio.open(temporary, "w", "GTiff", *values.shape[::-1], 1, compress="deflate", **profile) as cut,
    ):
        cut.write(values * raster.scales[0] + raster.offsets[0], 1)
        cut.units = (unit,)


def _list_starts(positions: Any, size: int) -> range:
    if not np.isfinite(positions).all() or positions.min() > size or positions.max() < 0:
        return range(0)
    first = max(int(positions.min()) - KERNEL_CELLS, 0) // WINDOW_CELLS * WINDOW_CELLS
    return range(first, min(int(positions.max()) + KERNEL_CELLS, size), WINDOW_CELLS)


def _lend_stream(stream: Any, name: str, mode: str = "rb") -> io.RawIOBase:
    """rasterio opens and closes the file several times, and GDAL looks for sidecar files."""
    if name != NAME:
        raise FileNotFoundError(name)
    return _StreamView(stream)


class _StreamView(io.RawIOBase):
    """A position of its own in a shared stream, which it does not close."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.position = stream, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.stream.seek(self.position)
        self.position = self.stream.seek(offset, whence)
        return self.position

    def readinto(self, buffer: Any) -> int:
        self.stream.seek(self.position)
        self.position += (count := self.stream.readinto(buffer))
        return count
