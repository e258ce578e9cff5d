"""Data that a Python caller holds in memory, written to files so that it is validated exactly as files are."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import rioxarray
import shapely
import xarray
from rasterio.io import DatasetReaderBase
from rioxarray.exceptions import RioXarrayError

from icebed.exceptions import InputError
from icebed.inputs.published import is_source_name
from icebed.inputs.rasters import USUAL_NAMES
from icebed.inputs.sheet import PATH_COLUMNS, sanitize_directory_name
from icebed.inputs.vectors import LONLAT, get_transformer, parse_crs_cell, read_features

CLIP_MARGIN_DEGREES = 0.2
"""Of latitude. A raster is written only so far around the outlines, since it may be a lazy mosaic of a whole range."""
SUPPORTED = {
    "raster": "a path, a DataArray or an open rasterio dataset",
    "vector": "a path, a GeoDataFrame, a shapely geometry or, for `gpr`, a DataFrame",
}


def write_cells(cells: dict[str, Any], crs: Any, directory: Path) -> dict[str, str]:
    """Return the cells of a row as text, with a path in `directory` for each that holds data.

    Args:
        cells: By column of the sheet, with `outline` first. A list stands for several rasters.
        crs: That of any shapely geometry.
        directory: Where the files are written.
    """
    written: dict[str, str] = {}
    for column, cell in cells.items():
        parts = enumerate(cell if isinstance(cell, list | tuple) else [cell])
        paths = (_write_value(part, column, crs, directory / f"{column}-{i}", written) for i, part in parts)
        written[column] = "|".join(paths)
    return written


def _write_value(value: Any, column: str, crs: Any, directory: Path, written: dict[str, str]) -> str:
    if isinstance(value, str | os.PathLike | int | float | np.number) or column not in PATH_COLUMNS:
        return str(value)
    directory.mkdir()
    if column in USUAL_NAMES and isinstance(value, DatasetReaderBase):
        if value.mode == "r" and value.driver != "VRT" and Path(value.name).is_file():
            return value.name
        value = rioxarray.open_rasterio(value, mask_and_scale=True)
    if column in USUAL_NAMES and isinstance(value, xarray.DataArray):
        path = directory / f"{sanitize_directory_name(str(value.name or column))}.tif"
        return _write_raster(value, column, path, written["outline"])
    if isinstance(value, shapely.Geometry):
        if crs is None:
            raise InputError(f"`{column}` is a shapely geometry, which has no CRS. Give it as the argument `crs`.")
        value = geopandas.GeoSeries([value], crs=parse_crs_cell(str(crs), "crs"))
    if isinstance(value, geopandas.GeoSeries):
        value = geopandas.GeoDataFrame(geometry=value)
    if column in USUAL_NAMES or not isinstance(value, pd.DataFrame if column == "gpr" else geopandas.GeoDataFrame):
        supported = SUPPORTED["raster" if column in USUAL_NAMES else "vector"]
        raise InputError(f"`{column}` is a {type(value).__name__}. Give {supported}.")
    table = value.reset_index(level=[name for name in value.index.names if name and name not in value.columns])
    if isinstance(table, geopandas.GeoDataFrame):
        texts = dict.fromkeys(table.columns[table.dtypes == np.object_], "string")
        table.astype(texts).rename(columns=str).to_parquet(path := directory / f"{column}.parquet", index=False)
    else:
        table.to_csv(path := directory / f"{column}.csv", index=False)
    return str(path)


def _write_raster(array: xarray.DataArray, column: str, path: Path, outline: str) -> str:
    try:
        array = array.squeeze(drop=True)
        x, y = array.rio.x_dim, array.rio.y_dim
        for name, direction in ((x, 1), (y, -1)):
            if np.ptp(steps := np.diff(array[name])) > 0.01 * abs(steps[0]):
                raise InputError(f"`{column}` is not evenly spaced along `{name}`. Resample it to a regular grid.")
            if name in array.coords and direction * steps[0] < 0:
                array = array.isel({name: slice(None, None, -1)})
        array = array.transpose(..., y, x).rio.set_spatial_dims(x, y)
        with suppress(RioXarrayError):  # The reader then names the cause: no CRS, or no overlap.
            array = array.rio.clip_box(*_get_clip_bounds(outline), crs=LONLAT)
        array.rio.to_raster(path)
    except RioXarrayError as error:
        raise InputError(f"`{column}` cannot be used as a raster: {error}") from None
    return str(path)


def _get_clip_bounds(outline: str) -> tuple[float, float, float, float]:
    if is_source_name("outline", outline):
        raise RioXarrayError("an RGI outline has not been fetched yet")
    features = read_features(Path(outline))
    bounds = shapely.total_bounds(features.geometries)
    west, south, east, north = get_transformer(features.crs, LONLAT).transform_bounds(*bounds)
    margin = CLIP_MARGIN_DEGREES / np.cos(np.radians(max(-south, north)))
    if not -180 < west - margin < east + margin < 180 or max(-south, north) > 85:
        raise RioXarrayError("no box in degrees holds an outline at the antimeridian or at a pole")
    return west - margin, south - CLIP_MARGIN_DEGREES, east + margin, north + CLIP_MARGIN_DEGREES
