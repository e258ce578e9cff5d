"""The grid for a glacier, and its surface on that grid."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import Proj
from rasterio.enums import Resampling
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.exceptions import InputError
from icebed.inputs.blunders import find_blunders
from icebed.inputs.outline import Outline
from icebed.inputs.rasters import Tile
from icebed.inputs.resampling import Patch, Reading, join_tiles
from icebed.inputs.terrain_derivatives import is_terrain_derivative
from icebed.inputs.units import parse_unit_tag
from icebed.inputs.vectors import parse_crs
from icebed.numerics.masks import fill_nearest
from icebed.records.grid import Grid
from icebed.settings.options import Inputs

LOWEST_M, HIGHEST_M = -200, 8900
TRUE_SCALE = 0.003
MIN_ICE_CELLS = 12
LARGE_GRID_CELLS = 500_000


@dataclass(frozen=True)
class Surface:
    heights: Floats
    """Metres; NaN off the ice where the DEM has none."""
    zero: Mask
    """Cells whose height is exactly zero, which is either the sea or a code for no data."""
    filled: int
    """Ice cells whose height was interpolated."""


def choose_metric_crs(found: list[Tile], lon: float, lat: float) -> str:
    """The DEM's own CRS if its metres are ground metres here, else the UTM or polar zone."""
    crs = parse_crs(found[0].crs).to_2d()
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1 and len({t.crs for t in found}) == 1:
        factors = Proj(crs).get_factors(lon, lat)
        true_scale = np.abs(np.array([factors.tissot_semimajor, factors.tissot_semiminor]) - 1).max() < TRUE_SCALE
        # Web Mercator's factors are those of a sphere, and mislead near the equator.
        if true_scale and "Pseudo" not in crs.name:
            return found[0].crs if len(parse_crs(found[0].crs).axis_info) == 2 else crs.to_wkt()
    return get_zone_crs(lon, lat)


def get_zone_crs(lon: float, lat: float) -> str:
    if not -80 <= lat <= 84:
        return f"+proj=stere +lat_0={lat:.0f} +lon_0={lon:.0f} +datum=WGS84 +units=m"
    return f"EPSG:{(32600 if lat >= 0 else 32700) + int((lon + 180) // 6) % 60 + 1}"


def choose_grid(
    ice: shapely.Geometry, crs: str, tile: Tile, margin_m: float, settings: Inputs, finest_m: float = 0
) -> Grid:
    """A grid that reaches `margin_m` past the ice, on the DEM's own cells where that can be.

    A large one is made coarser, up to `finest_m`.
    """
    native = tile.compute_cell_size_m(np.array(ice.centroid.coords[0]), crs)
    aligned = tile.crs == crs
    native = round(native, 6) if aligned else float(f"{native:.2g}")
    spacing = settings.spacing_m
    if spacing is None:
        coarsest = max(np.sqrt(ice.area / settings.least_cells), settings.smallest_spacing_m)
        spacing = max(native, settings.finest_spacing_m)
        spacing /= np.ceil(spacing / coarsest - 0.01)
    if ice.envelope.area / spacing**2 > LARGE_GRID_CELLS:
        spacing *= max(finest_m // spacing, 1)
    grid = Grid.from_bounds(
        crs, ice.bounds, spacing, margin_m + 2 * spacing, tile.transform * (0, 0) if aligned else (0, 0)
    )
    if (cells := grid.shape[0] * grid.shape[1]) > settings.max_cells:
        raise InputError(
            f"The grid would have {cells:,} cells of {spacing:g} m, and the limit is {settings.max_cells:,}. "
            "Set a larger `inputs.spacing_m`, or split the outline."
        )
    return grid


def read_surface(
    found: list[Tile], grid: Grid, ice: Mask, outline: Outline, source: str, unit: str | None, settings: Inputs
) -> Surface:
    if ice.sum() < MIN_ICE_CELLS:
        raise InputError(
            f"{outline.path}: the outline covers {ice.sum()} cells of {grid.spacing:g} m, and the least is "
            f"{MIN_ICE_CELLS}. Set a smaller `inputs.spacing_m`."
        )
    patch = join_dem_tiles(found, grid, unit)
    under_ice, steps_m = patch.find_cells_under(ice, grid), patch.compute_steps_m(grid)
    if unit is None and is_terrain_derivative(found[0], patch.values, under_ice, outline.centre[1]):
        raise InputError(
            f"{source} is no surface that ice could flow on: it looks like a hillshade, or a map of slope, aspect or "
            "height change. Give the DEM that it was made from or, if these are heights, set the column `dem_unit`."
        )
    patch.values[find_blunders(patch.values, under_ice, steps_m)] = np.nan
    heights, _, zero = patch.resample_to_grid(grid)
    missing = ice & np.isnan(heights)
    if (fraction := missing.sum() / ice.sum()) > settings.void_share or fraction == 1:
        raise InputError(
            f"{source} has no heights on {fraction:.0%} of the ice, or false ones, and at most "
            f"{settings.void_share:.0%} "
            "is filled. Use a DEM that covers the glacier, or leave `dem` empty for Copernicus GLO-30."
        )
    low, high = np.nanmin(heights[ice]), np.nanmax(heights[ice])
    if low < LOWEST_M or high > HIGHEST_M:
        raise InputError(
            f"{source} puts the ice between {low:.0f} and {high:.0f} m, which cannot be. If its heights are feet, "
            "set the column `dem_unit` to ft; if they are scaled or hold a void code, tag the file so."
        )
    if high - low < 0.5:
        raise InputError(f"{source} is flat at {high:.0f} m over the whole outline. It must show the ice's surface.")
    if missing.any():
        heights[missing] = interpolate_voids(heights, missing)
    return Surface(heights, zero, int(missing.sum()))


def join_dem_tiles(tiles: list[Tile], grid: Grid, unit: str | None) -> Patch:
    """Return the heights in metres. `unit` is the sheet's `dem_unit`."""
    return join_tiles(tiles, grid, Reading(lambda tile: get_stated_unit_m(tile, unit) or 1, True, Resampling.cubic))


def get_stated_unit_m(tile: Tile, unit: str | None) -> float | None:
    """Return the unit of the heights in metres, from the sheet, the band's tag or the vertical CRS, or else None."""
    axes, tag = parse_crs(tile.crs).axis_info, parse_unit_tag(unit or tile.unit)
    if tag.per_year is not None:
        raise InputError(f"{tile.path} is tagged `{tile.unit}`, so it holds a rate and no heights. Give a DEM.")
    if tag.metres:
        return tag.metres
    if len(axes) == 3:
        return axes[2].unit_conversion_factor
    if "foot" in axes[0].unit_name.lower():
        raise InputError(
            f"{tile.path} has coordinates in feet and does not give the unit of its heights. "
            "Set the column `dem_unit` to ft or m."
        )
    return None


def interpolate_voids(heights: Floats, missing: Mask) -> Floats:
    """Heights in the voids, linear between their rims, which keeps an even slope even."""
    from scipy.interpolate import griddata

    rim = ndimage.binary_dilation(missing, iterations=2) & np.isfinite(heights)
    known = np.argwhere(rim)
    nearest = fill_nearest(heights)[missing]
    if len(known) < 4 or np.linalg.matrix_rank(known - known[0]) < 2:
        return nearest
    linear = griddata(known, heights[rim], np.argwhere(missing))
    return np.where(np.isnan(linear), nearest, linear)
