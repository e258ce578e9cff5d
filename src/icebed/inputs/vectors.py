"""Vector files, through GDAL."""

import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from icebed.exceptions import InputError, convert_os_errors, format_list
from icebed.files import compute_fingerprint, split_variable
from icebed.inputs.parquet import GeometryTable, count_geoparquet_rows, is_parquet, read_geoparquet
from icebed.inputs.raw_tables import format_cell

LONLAT = "EPSG:4326"
VECTOR_SUFFIXES = {".shp", ".gpkg", ".geojson", ".kml"}


@dataclass(frozen=True, eq=False)
class Features:
    path: Path
    crs: str
    geometries: NDArray[np.object_]
    columns: dict[str, list[str]]
    """Attributes as text, empty where null."""
    layers: list[str]
    """Of each feature."""

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.geometries)

    def find_columns(self, *names: str) -> list[str]:
        """Those of the lower-case `names` that are columns, as the file spells them."""
        spelling = {column.lower(): column for column in self.columns}
        return [spelling[name] for name in names if name in spelling]


@convert_os_errors()
def read_layers(source: Path, crs: str | None = None, dimension: int | None = None) -> list[Features]:
    """Return the layers of a vector file, or the one that `file.gpkg:layer` names.

    Args:
        source: The file, with any layer after a colon.
        crs: Overrides the file's CRS.
        dimension: Selects the layers of points (0) or lines (1), if there are any. Otherwise those with the file's
            highest dimension are returned.
    """
    path, layer_name = split_variable(str(source))
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Paths in a sheet are relative to the sheet.")
    return _read_layers(Path(path), layer_name, crs, dimension, compute_fingerprint(path))


def read_features(source: Path, crs: str | None = None, dimension: int | None = None) -> Features:
    """Return the features of all the layers that `read_layers` selects, in the CRS of the first."""
    return _concatenate_layers(*read_layers(source, crs, dimension))


def count_features(source: Path) -> int | None:
    """Return the number of features without reading them, or None for a file that is no vector file."""
    path = Path(split_variable(str(source))[0])
    if is_parquet(path):
        return count_geoparquet_rows(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".ods"):
        return None  # GDAL would read all of it to find that out.
    try:
        with warnings.catch_warnings(action="ignore"):
            counts = [
                pyogrio.read_info(dataset, layer=name)["features"] for dataset, name in _list_spatial_layers(path)
            ]
    except DataSourceError, DataLayerError, UnicodeError, zipfile.BadZipFile:
        counts = []
    return sum(counts) if counts or path.suffix.lower() in (*VECTOR_SUFFIXES, ".zip") else None


def _list_spatial_layers(path: Path) -> list[tuple[str, str]]:
    return [(source, name) for source in _list_datasets(path) for name, kind in pyogrio.list_layers(source) if kind]


@lru_cache(maxsize=4)
def _read_layers(path: Path, layer_name: str, crs: str | None, dimension: int | None, _stamp: str) -> list[Features]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tables = {path.stem: read_geoparquet(path)} if is_parquet(path) else _read_with_gdal(path, layer_name)
    except (DataSourceError, DataLayerError, UnicodeError, zipfile.BadZipFile, shapely.errors.GEOSException) as error:
        raise InputError(f"{path} cannot be read as a vector file: {error}") from None
    dimensions = {name: shapely.get_dimensions(table.geometries).max(initial=-1) for name, table in tables.items()}
    if max(dimensions.values(), default=-1) < 0:
        raise InputError(f"{path} holds no features.")
    selected = dimension if dimension in dimensions.values() else max(dimensions.values())
    return [_build_layer(path, name, table, crs) for name, table in tables.items() if dimensions[name] == selected]


def _read_with_gdal(path: Path, layer_name: str) -> dict[str, GeometryTable]:
    layers, tables = _list_spatial_layers(path), {}
    if layer_name and layer_name.casefold() not in (name.casefold() for _, name in layers):
        raise InputError(f"{path} has no layer `{layer_name}`. It has {format_list(name for _, name in layers)}.")
    for dataset, name in layers:
        if layer_name.casefold() in ("", name.casefold()):
            meta, _, wkb, values = pyogrio.raw.read(dataset, layer=name, force_2d=True, datetime_as_string=True)
            columns = {str(field): column.tolist() for field, column in zip(meta["fields"], values)}
            # Two directories of an archive may hold files of one name.
            key = dataset.removeprefix(f"/vsizip/{path}/") if name in tables else str(name)
            tables[key] = GeometryTable(shapely.from_wkb(wkb, on_invalid="fix"), meta["crs"], columns)
    return tables


@lru_cache(maxsize=4)
def _concatenate_layers(*layers: Features) -> Features:
    """A column `layer` is added, so that `id` can select by it."""
    names = dict.fromkeys(name for layer in layers for name in layer.columns)
    columns = {n: [v for layer in layers for v in layer.columns.get(n, [""] * len(layer.geometries))] for n in names}
    path, crs, layer_names = layers[0].path, layers[0].crs, [name for layer in layers for name in layer.layers]
    if set(layer_names) != {path.stem}:
        columns.setdefault("layer", layer_names)
    geometries = np.concatenate([project_geometry(layer.geometries, layer.crs, crs) for layer in layers])
    return Features(path, crs, geometries, columns, layer_names)


def _list_datasets(path: Path) -> list[str]:
    if path.suffix.lower() != ".zip":
        return [str(path)]
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    return [f"/vsizip/{path}/{m}" for m in members if Path(m).suffix.lower() in VECTOR_SUFFIXES]


def _build_layer(path: Path, name: str, table: GeometryTable, crs: str | None) -> Features:
    """Rows without a geometry are skipped."""
    keep = ~(shapely.is_missing(table.geometries) | shapely.is_empty(table.geometries))
    crs, bounds = crs or table.crs, shapely.total_bounds(table.geometries)
    if not crs or not (parse_crs(crs).is_geographic or parse_crs(crs).is_projected):
        raise InputError(
            f"{path} has no CRS (it spans {format_extent(bounds)}). Assign one; a shapefile needs its .prj file."
        )
    if parse_crs(crs).is_geographic and np.abs(bounds[[1, 3]]).max() > 90:
        raise InputError(
            f"{path} is marked as longitude and latitude, but spans {format_extent(bounds)}. "
            "Assign its true CRS, or swap its coordinates."
        )
    columns = {field: list(map(format_cell, compress(values, keep))) for field, values in table.columns.items()}
    return Features(path, crs, table.geometries[keep], columns, [name] * int(keep.sum()))


def parse_crs_cell(cell: str | None, column: str) -> str | None:
    """A CRS as typed in a column of the sheet, where an EPSG code may stand alone."""
    if cell is None:
        return None
    try:
        parse_crs(crs := f"EPSG:{cell}" if cell.isdecimal() else cell)
    except ProjError:
        raise InputError(f"`{column}` is {cell!r}, which is no CRS. Write it like EPSG:32643.") from None
    return crs


def build_valid_area(shape: shapely.Geometry) -> shapely.Geometry:
    """The valid area that polygons or closed lines enclose."""
    if shapely.get_dimensions(shape) < 2:
        return shapely.build_area(shapely.node(shape))
    repaired = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    parts = shapely.get_parts(shapely.get_parts(repaired))
    return shapely.union_all(parts[shapely.get_dimensions(parts) == 2])


def format_extent(bounds: Iterable[float | np.floating]) -> str:
    west, south, east, north = bounds
    return f"x {west:.7g} to {east:.7g}, y {south:.7g} to {north:.7g}"


@lru_cache(maxsize=64)
def parse_crs(crs: str) -> CRS:
    return CRS.from_user_input(crs)


@lru_cache(maxsize=64)
def get_transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(parse_crs(source).to_2d(), parse_crs(target).to_2d(), always_xy=True)


def project_geometry(geometry: shapely.Geometry, source: str, target: str) -> shapely.Geometry:
    """A geometry, or an array of them, in another CRS."""
    if source == target:
        return geometry
    return shapely.transform(geometry, get_transformer(source, target).transform, interleaved=False)
