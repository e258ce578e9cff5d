"""Tiles read by window, joined on one lattice, and resampled onto a glacier's grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window

from icebed.arrays import Floats, Mask
from icebed.exceptions import InputError, format_list
from icebed.inputs.rasters import Tile
from icebed.inputs.vectors import get_transformer, parse_crs
from icebed.records.grid import Grid

VOID_CODES = (-32768, -32767, -9999, -999, -99999, 32767, 65535, 9999)
KERNEL_CELLS = 4
FINEST_FRACTION = 3
"""A raster is thinned as it is read to about so many cells along one of the grid's."""
MIN_OVERLAP_CELLS, MIN_OVERLAP_OF_SMALLER, MIN_OVERLAP_OF_UNION = 25, 0.5, 0.1
"""Two files are compared if they share this many cells, and either fraction of their data. Less is a shared edge."""
COPIED_TOLERANCE, RESAMPLED_TOLERANCE = 0.05, 0.75
"""Tiles of one product differ by less than this multiple of the mean step between cells, in nine cells of ten."""


class GriddedValues(NamedTuple):
    values: Floats
    """NaN where there are none."""
    void: Mask
    """The cells within a file that have no value."""
    zero: Mask
    """Those of them that the file gives as exactly zero."""


@dataclass(frozen=True)
class Reading:
    """How the values of some rasters are interpreted."""

    get_unit_factor: Callable[[Tile], float]
    zero_is_void: bool
    resampling: Resampling
    is_one_product: bool = False
    """Whether the tiles are known to belong together, so that the first has precedence where they differ."""


@dataclass(frozen=True)
class Patch:
    """Values on a raster's own cells: +∞ in its voids, −∞ at zeros that count as voids, and NaN beyond its end."""

    values: Floats
    transform: Affine
    crs: str
    resampling: Resampling

    def resample_onto(self, shape: tuple[int, ...], transform: Affine, crs: str) -> Patch:
        """Interpolated to other cells. No void is averaged into its neighbours."""
        void = np.isinf(self.values)
        target = (self.transform, self.crs, shape, transform, crs)
        values = _warp_values(np.where(void, np.float32(np.nan), self.values), *target, self.resampling)
        if void.any():
            signs = _warp_values(np.where(void, np.sign(self.values), np.float32(np.nan)), *target, Resampling.nearest)
            values = np.where(np.isnan(values), signs * np.float32(np.inf), values)
        return Patch(values, transform, crs, self.resampling)

    def resample_to_grid(self, grid: Grid) -> GriddedValues:
        values = self.resample_onto(grid.shape, grid.transform, grid.crs).values
        void, zero = np.isinf(values), np.isneginf(values)
        values[void] = np.nan
        return GriddedValues(values, void, zero)

    def find_cells_under(self, mask: Mask, grid: Grid) -> Mask:
        place = (grid.transform, grid.crs, self.values.shape, self.transform, self.crs)
        return _warp_values(mask.astype(np.float32), *place, Resampling.nearest) > 0

    def compute_steps_m(self, grid: Grid) -> Floats:
        """The ground distance to the next row, and to the next column."""
        row, column = np.array(self.values.shape) / 2
        corners = self.transform * (column + np.array([0, 0, 1]), row + np.array([0, 1, 0]))
        points = np.column_stack(get_transformer(self.crs, grid.crs).transform(*corners))
        return np.hypot(*(points[1:] - points[0]).T)


def join_tiles(found: list[Tile], grid: Grid, reading: Reading) -> Patch:
    """All that the tiles have for the grid, on the lattice of the finest.

    Tiles that share a lattice are joined cell for cell first, so that no seam shows when they are interpolated.
    """
    groups: list[list[Tile]] = []
    for tile in (tile for tile in found if tile.find_windows(grid, KERNEL_CELLS)):
        shared = (
            group
            for group in groups
            if tile.crs == group[0].crs and _find_lattice_shift(group[0].transform, tile.transform)
        )
        if group := next(shared, None):
            group.append(tile)
        else:
            groups.append([tile])
    if not groups:
        return Patch(np.full(grid.shape, np.nan, np.float32), grid.transform, grid.crs, reading.resampling)
    centre = grid.to_points(*(np.array([grid.shape]).T / 2))[0]
    groups.sort(key=lambda group: round(group[0].compute_cell_size_m(centre, grid.crs), 3))
    joined = _join_cell_for_cell(groups[0], grid, centre, reading)
    for count, group in enumerate(groups[1:], 1):
        patch = _join_cell_for_cell(group, grid, centre, reading)
        if group[0].geographic and groups[0][0].geographic:
            patch = replace(patch, transform=_wrap_longitude_origin(patch.transform, joined.transform))
        pasted = patch.resample_onto(joined.values.shape, joined.transform, joined.crs).values
        tiles = [tile for each in groups[: count + 1] for tile in each]
        joined = replace(
            joined,
            values=_fill_from_tile(
                joined.values, pasted, tiles, np.inf if reading.is_one_product else RESAMPLED_TOLERANCE
            ),
        )
    return joined


def _join_cell_for_cell(group: list[Tile], grid: Grid, centre: Floats, reading: Reading) -> Patch:
    first = group[0]
    thinning = max(1, int(grid.spacing / first.compute_cell_size_m(centre, grid.crs) / FINEST_FRACTION))
    whole = first.find_windows(grid, KERNEL_CELLS * thinning)[0][0]
    lattice = first.transform * Affine.translation(whole.col_off, whole.row_off) * Affine.scale(thinning)
    joined: Floats = np.full((int(whole.height) // thinning + 1, int(whole.width) // thinning + 1), np.nan, np.float32)
    # Two tiles may be thinned at different offsets.
    tolerance = COPIED_TOLERANCE if thinning == 1 else 2 * RESAMPLED_TOLERANCE
    for count, tile in enumerate(group, 1):
        for _, window in tile.find_windows(grid, KERNEL_CELLS * thinning):
            part, transform = _read_values(tile, window, thinning, reading)
            if tile.geographic:
                transform = _wrap_longitude_origin(transform, lattice)
            pasted = _warp_values(part, transform, tile.crs, joined.shape, lattice, first.crs, Resampling.nearest)
            joined = _fill_from_tile(joined, pasted, group[:count], np.inf if reading.is_one_product else tolerance)
    return Patch(joined, lattice, first.crs, reading.resampling)


def _wrap_longitude_origin(transform: Affine, other: Affine) -> Affine:
    """Longitudes moved by whole turns, to lie on the same side of the antimeridian as the other's."""
    return Affine.translation(360 * round((other.c - transform.c) / 360), 0) * transform


def _find_lattice_shift(source: Affine, target: Affine) -> tuple[int, int] | None:
    """The rows and columns by which one lattice lies from another, if its cells are the same."""
    offset = ~source * target
    shift = round(offset.f), round(offset.c)
    same_cells = np.allclose([offset.a, offset.e, offset.b, offset.d], [1, 1, 0, 0])
    return shift if same_cells and np.allclose([offset.f, offset.c], shift, rtol=0, atol=1e-3) else None


def _fill_from_tile(joined: Floats, pasted: Floats, tiles: list[Tile], tolerance: float) -> Floats:
    """Fill the gaps of `joined`. The last of `tiles` gave `pasted`, and the others gave `joined`."""
    old, new = np.isfinite(joined), np.isfinite(pasted)
    least = min(MIN_OVERLAP_OF_SMALLER * min(old.sum(), new.sum()), MIN_OVERLAP_OF_UNION * (old | new).sum())
    if np.isfinite(tolerance) and (both := old & new).sum() > max(MIN_OVERLAP_CELLS, least):
        difference = np.percentile(np.abs(joined[both] - pasted[both]), 90)
        if (
            difference
            > tolerance * _compute_mean_step(np.where(both, joined, np.nan)) + 1e-4 * np.abs(joined[both]).mean()
        ):
            raise InputError(
                f"{tiles[-1].path} covers the same ground as "
                f"{format_list((tile.path.name for tile in tiles[:-1]), 3)}, and "
                f"differs by {difference:.3g} or more in a tenth of it, so they are not tiles of one product. Name the "
                "file that is meant in its cell of the sheet, or its tiles with a pattern such as *_DEM.tif."
            )
    return np.where(old | np.isnan(pasted), joined, pasted)


def _compute_mean_step(values: Floats) -> float:
    """Return the mean absolute difference between adjacent cells."""
    steps = np.abs(np.concatenate([np.diff(values, axis=axis).ravel() for axis in (0, 1)]))
    return float(np.nansum(steps) / max(int(np.isfinite(steps).sum()), 1))


def _read_values(tile: Tile, window: Window, thinning: int, reading: Reading) -> tuple[Floats, Affine]:
    """A window's true values, marked as in `Patch`."""
    shape = (max(int(window.height) // thinning, 1), max(int(window.width) // thinning, 1))
    stored, scale, offset = tile.read_window(window, shape)
    with np.errstate(over="ignore", invalid="ignore"):
        values = ((stored.data.astype(float) * scale + offset) * reading.get_unit_factor(tile)).astype(np.float32)
    codes = [code for code in VOID_CODES if code != 9999 or scale == 1]
    void = np.ma.getmaskarray(stored) | np.isin(stored.data, codes) | ~(np.abs(values) < 1e6)
    if reading.zero_is_void:
        values[values == 0] = -np.inf
    values[void] = np.inf
    scaling = Affine.scale(window.width / shape[1], window.height / shape[0])
    return values, tile.transform * Affine.translation(window.col_off, window.row_off) * scaling


def _warp_values(
    values: Floats, source: Affine, crs: str, shape: tuple[int, ...], target: Affine, new_crs: str, how: Resampling
) -> Floats:
    warped = np.full(shape, np.nan, np.float32)
    if crs == new_crs and (shift := _find_lattice_shift(source, target)):
        # The lattices agree, so the cells are copied.
        low = np.array(shift)
        start, stop = np.maximum(low, 0), np.maximum(np.minimum(low + shape, values.shape), np.maximum(low, 0))
        warped[tuple(map(slice, start - low, stop - low))] = values[tuple(map(slice, start, stop))]
        return warped
    reproject(
        values,
        warped,
        src_transform=source,
        src_crs=to_gdal_crs(crs),
        dst_transform=target,
        dst_crs=to_gdal_crs(new_crs),
        src_nodata=np.nan,
        dst_nodata=np.nan,
        resampling=how,
    )
    return warped


@lru_cache(maxsize=64)
def to_gdal_crs(crs: str) -> rasterio.crs.CRS:
    """Without its vertical part, which GDAL would apply to the values."""
    return rasterio.crs.CRS.from_wkt(parse_crs(crs).to_2d().to_wkt())
