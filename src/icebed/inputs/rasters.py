"""The headers of any raster or set of tiles: which band is meant, where it lies, and in what unit."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from icebed.arrays import Floats
from icebed.exceptions import InputError, convert_os_errors, format_list
from icebed.files import compute_fingerprint, list_tile_paths, split_variable
from icebed.inputs.netcdf_axes import Axes, read_axes
from icebed.inputs.vectors import LONLAT, format_extent, get_transformer, parse_crs
from icebed.records.grid import Grid

# By the sheet's column, what the variable or band that is meant is usually called.
USUAL_NAMES = {
    "dem": r"dem|d[st]m|z|elev(ation)?|height|altitude|u?surf(ace)?(_(elevation|altitude|height))?|usurfobs|topo",
    "velocity": r"((itslive|millan)_)?vv?|speed|vel(ocity)?|velsurf_mag|"
    r"(land_ice_)?surface_(speed|velocity)(_magnitude)?",
    "dhdt": r"(hugonnet_)?dh_?dt|dz_?dt|elevation_change_rate",
    "mass_balance": r"s?mb|(surface_|climatic_)?mass_balance",
    "compare": r"thk|((consensus|millan)_)?(ice_)?thick(ness)?",
}
USUAL_NAMES["prior"] = USUAL_NAMES["compare"]


@dataclass(frozen=True)
class Tile:
    path: Path
    dataset: str
    """What GDAL opens: the path, or one variable of it."""
    band: int
    name: str
    """Of that variable or band, in lower case."""
    crs: str
    transform: Affine
    shape: tuple[int, int]
    unit: str
    dtype: str
    axes: Axes | None = None
    """Replaces GDAL's georeferencing of a NetCDF variable."""

    def read_window(self, window: Window, shape: tuple[int, int]) -> tuple[np.ma.MaskedArray, float, float]:
        """Return the stored values, decimated to `shape`, with their scale and offset."""
        transposed = bool(self.axes and self.axes.transposed)
        # Overviews may hold void codes averaged with heights.
        options = {"OVERVIEW_LEVEL": "NONE"} if shape[0] < window.height else {}
        if transposed:
            window, shape = Window(window.row_off, window.col_off, window.height, window.width), shape[::-1]
        row_order = rasterio.Env(GDAL_NETCDF_BOTTOMUP="NO") if self.axes else nullcontext()
        with row_order, open_raster(self.dataset, **options) as raster:
            stored = raster.read(self.band, window=window, out_shape=shape, masked=True)
            return stored.T if transposed else stored, raster.scales[self.band - 1], raster.offsets[self.band - 1]

    def convert_to_pixels(self, points: Floats, crs: str) -> tuple[Floats, Floats]:
        """Fractional columns and rows of the points."""
        x, y = get_transformer(crs, self.crs).transform(*points.T)
        if self.geographic:
            middle = (self.transform * (self.shape[1] / 2, self.shape[0] / 2))[0]
            with np.errstate(invalid="ignore"):
                x = middle + (x[0] - middle + 180) % 360 - 180 + (x - x[0] + 180) % 360 - 180
        with np.errstate(invalid="ignore"):
            return ~self.transform * (x, y)

    def compute_cell_size_m(self, point: Floats, crs: str) -> float:
        """Side of a square with a cell's ground area, at a point in a metric CRS."""
        columns, rows = self.convert_to_pixels(point + np.array([[0, 0], [1, 0], [0, 1]]), crs)
        return float(abs(np.linalg.det([columns[1:] - columns[0], rows[1:] - rows[0]])) ** -0.5)

    def find_windows(self, grid: Grid, pad: int) -> list[tuple[Window, Window]]:
        """The window that the grid needs and its part within the tile; two for a global tile cut by the grid."""
        lattice, (west, south, east, north) = _compute_footprint(grid, self.crs)
        left, bottom, right, top = self.bounds
        slack = pad * (abs(self.transform.a) + abs(self.transform.b) + abs(self.transform.e))
        apart = abs(left + right - west - east) / 2
        apart = abs((apart + 180) % 360 - 180) if self.geographic else apart
        if bottom > north + slack or top < south - slack or apart > (right - left + east - west) / 2 + slack:
            return []
        columns, rows = self.convert_to_pixels(lattice, grid.crs)
        if not np.isfinite(columns + rows).all():
            return []
        turn = round(360 / abs(self.transform.a)) if self.geographic else 0
        found = []
        for shift in dict.fromkeys((0, turn, -turn)):
            low = np.floor([rows.min(), columns.min() + shift]).astype(int) - pad
            high = np.ceil([rows.max(), columns.max() + shift]).astype(int) + pad
            start, stop = np.maximum(low, 0), np.minimum(high, self.shape)
            if (start < stop).all():
                found.append((Window(*low[::-1], *(high - low)[::-1]), Window(*start[::-1], *(stop - start)[::-1])))
        return found

    @cached_property
    def geographic(self) -> bool:
        return parse_crs(self.crs).is_geographic

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        x, y = zip(*(self.transform * (column, row) for column in (0, self.shape[1]) for row in (0, self.shape[0])))
        return min(x), min(y), max(x), max(y)


@lru_cache(maxsize=64)
def _compute_footprint(grid: Grid, crs: str) -> tuple[Floats, tuple[float, ...]]:
    """Points over the grid, and their bounds in another CRS, which rule out most of a large directory's tiles."""
    west, south, east, north = grid.bounds
    lattice = np.stack(np.meshgrid(np.linspace(west, east, 5), np.linspace(south, north, 5)), -1).reshape(-1, 2)
    west, south, east, north = get_transformer(grid.crs, crs).transform_bounds(west, south, east, north)
    return lattice, (west, south, east + 360 * (east < west), north)


@contextmanager
def open_raster(dataset: str | Path, **options: str) -> Iterator[rasterio.DatasetReader]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(dataset, **options) as raster,
        ):
            yield raster
    except RasterioError as error:
        raise InputError(f"{dataset} cannot be read as a raster: {error.__cause__ or error}") from None


@convert_os_errors()
def find_tiles(source: str, column: str, dem_crs: str | None = None, needed: str = "") -> list[Tile]:
    """The headers of the rasters behind a cell of the sheet's `column`.

    `dem_crs` is the DEM's CRS, and that of any other raster with none. `needed` says where the glacier lies.
    """
    if not list_tile_paths(source):
        raise InputError(f"{source} does not exist, or holds no raster. Paths in a sheet are relative to the sheet.")
    found = _read_headers(source, column, compute_fingerprint(source))
    if dem_crs:
        found = [tile if tile.crs and column != "dem" else replace(tile, crs=dem_crs) for tile in found]
    for tile in found:
        if not tile.crs:
            raise InputError(
                f"{tile.path} has no CRS. It spans {format_extent(tile.bounds)}{needed}. Give it in the column "
                "`dem_crs`."
            )
    return found


@lru_cache(maxsize=256)
def _read_headers(source: str, column: str, _stamp: str) -> list[Tile]:
    return [_read_header(path, split_variable(source)[1].lower(), column) for path in list_tile_paths(source)]


def _read_header(path: Path, requested: str, column: str) -> Tile:
    with open_raster(path) as raster:
        variables = {} if raster.count else {re.split("[:/]", name)[-1].lower(): name for name in raster.subdatasets}
        if not variables:
            return _read_band_header(raster, path, str(path), requested, column)
    name = _choose_band(list(variables), requested, column, path)
    driver, _, inner = variables[name].partition(":")
    dataset = f'{driver.upper()}:"{path}":{inner.rpartition(":")[2]}'
    with open_raster(dataset) as raster:
        if raster.count > 1:
            raise InputError(f"{path}: `{name}` has {raster.count} times or levels. Save one as a file of its own.")
        return replace(_read_band_header(raster, path, dataset, "", column), name=name)


def _read_band_header(raster: rasterio.DatasetReader, path: Path, dataset: str, requested: str, column: str) -> Tile:
    bands = [band for band in raster.indexes if raster.colorinterp[band - 1].name != "alpha"]
    names = [(raster.descriptions[b - 1] or raster.tags(b).get("NETCDF_VARNAME") or str(b)).lower() for b in bands]
    if len(set(names)) < len(names) or requested.isdecimal():
        names = list(map(str, bands))
    name = _choose_band(names, requested, column, path)
    band = bands[names.index(name)]
    tags = {key.lower(): value for key, value in (raster.tags() | raster.tags(band)).items()}
    unit = (raster.units[band - 1] or tags.get("units") or tags.get("unit") or "").lower()
    tile = Tile(
        path, dataset, band, name, _read_crs(raster), raster.transform, raster.shape, unit, raster.dtypes[band - 1]
    )
    axes = read_axes(path, tags.get("netcdf_varname", "")) if raster.driver == "netCDF" else None
    if not axes or not (axes.transposed or raster.transform.is_identity):
        return tile
    shape = raster.shape[::-1] if axes.transposed else raster.shape
    return replace(tile, crs=tile.crs or LONLAT * axes.is_lonlat, transform=axes.transform, shape=shape, axes=axes)


def _choose_band(names: list[str], requested: str, column: str, path: Path) -> str:
    """Of a file's variables or bands: the one that the cell names, the only one, or the one with a usual name."""
    if requested:
        matches = [name for name in names if name == requested]
    else:
        matches = names if len(names) == 1 else [name for name in names if re.fullmatch(USUAL_NAMES[column], name)]
    if len(matches) != 1:
        raise InputError(
            f"{path} has {len(names)} bands or variables: {format_list(names)}. "
            f"Name the one that is meant in the `{column}` cell, as in `{path.name}:{(matches or names or ['z'])[0]}`."
        )
    return matches[0]


def _read_crs(raster: rasterio.DatasetReader) -> str:
    """Empty for none. By the CF conventions, axes of longitude and latitude need no further tag."""
    if raster.crs and (raster.crs.is_geographic or raster.crs.is_projected):
        return raster.crs.to_wkt(version="WKT2_2019")
    if oggm_crs := raster.tags().get("NC_GLOBAL#pyproj_srs"):
        return oggm_crs
    axes = " ".join(f"{key}={value}" for key, value in raster.tags().items() if "#" in key).lower()
    longitude = re.search(r"#units=degrees?_?e|#standard_name=longitude|\blon(gitude)?#", axes)
    return LONLAT if longitude and not raster.transform.is_identity and abs(raster.bounds.top) <= 91 else ""


def format_lonlat_extent(found: list[Tile]) -> str:
    boxes = np.array([get_transformer(tile.crs, LONLAT).transform_bounds(*tile.bounds) for tile in found])
    return format_extent((*boxes[:, :2].min(0), *boxes[:, 2:].max(0)))
