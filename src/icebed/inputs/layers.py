"""The optional rasters: speed, mass balance, height change and other models' thickness."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.enums import Resampling

from icebed.arrays import Floats, Mask
from icebed.exceptions import InputError
from icebed.inputs.rasters import Tile, find_tiles
from icebed.inputs.resampling import Patch, Reading, join_tiles
from icebed.inputs.sheet import Glacier
from icebed.inputs.units import parse_unit_tag
from icebed.inputs.vectors import parse_crs_cell
from icebed.numerics.statistics import compute_correlation
from icebed.physics.laws import AREA_POWER, ICE_DENSITY, WATER_DENSITY
from icebed.records.grid import Grid

# The greatest plausible median magnitude of each optional raster, and its unit.
LIMITS = {
    "velocity": (15000, "m a year"),
    "mass_balance": (15, "m of water a year"),
    "dhdt": (15, "m a year"),
    "prior": (2000, "m"),
    "compare": (2000, "m"),
}
THICKNESS_COLUMNS = ("prior", "compare")
NON_SPEED_NAME = re.compile(
    r"(?<![a-z])(v_?[xy]|[uv]vel\w*|vel_?[xy]|[xy]_velocity|std[xyv]?|err(or)?v?[xy]?)(?![a-z])"
)
MAX_NEGATIVE_SPEEDS, MAX_NEGATIVE_PRIOR = 0.05, 0.2
MAX_PRIORS = 6
MIN_COVER_GAIN = 0.25
MIN_FAST_SPEED = 0.7
"""Metres a year that a twentieth of a glacier of 1 km² exceeds. It grows with the area as the thickness does."""


class Layers(NamedTuple):
    values: dict[str, Floats]
    """A value or NaN for each ice cell, by the sheet's column, or as `prior:<name>` and `compare:<name>`."""
    cautions: dict[str, str]
    """By kind."""
    published: dict[tuple[str, str], str]
    """The key in `values` of each published source that is used, by its column and name."""


def read_layers(glacier: Glacier, grid: Grid, ice: Mask, heights: Floats) -> Layers:
    """Return the row's optional rasters. `heights` is the surface in the ice cells."""
    layers = Layers({}, {}, {})
    for column, name, source in _list_layers(glacier):
        tiles, fetched = [], glacier.get_fetched(column, str(source))
        if isinstance(source, str):
            crs = parse_crs_cell(glacier.dem_crs, "dem_crs")
            found = (
                tile for path in (fetched.paths if fetched else [source]) for tile in find_tiles(path, column, crs)
            )
            tiles = [tile for tile in found if tile.find_windows(grid, 0)]
            stated = glacier.velocity_unit if column == "velocity" and not fetched else None
            values = _read_values(tiles, column, stated, grid, ice, is_one_product=bool(fetched))
        else:
            values = np.full(ice.sum(), source)
        covered = np.isfinite(values).mean()
        # Of several sources of speed, a later one replaces the first only if it covers clearly more.
        if fetched and covered <= (
            np.isfinite(layers.values[name]).mean() + MIN_COVER_GAIN if name in layers.values else 0
        ):
            continue
        if not covered:
            if not glacier.one_of_many:
                raise InputError(f"{source} has no value on the ice. Check its CRS, or empty its cell in the sheet.")
            text = f"{source} has no value on this glacier, so `{column}` was not used."
            layers.cautions[f"No `{column}` on the glacier"] = text
            continue
        if fetched:
            for key in [key for key, used in layers.published.items() if used == name]:
                del layers.published[key]
            layers.published[column, fetched.name] = name
        else:
            _check_magnitude(values, heights, column, f"`{column}` ({source})")
        if column == "velocity" and not all(parse_unit_tag(stated or tile.unit).per_year for tile in tiles):
            area_m2 = ice.sum() * grid.spacing**2
            layers.cautions["Unit of the speed assumed"] = _check_unstated_speed(values, area_m2, source)
        layers.values[name] = values
    return layers


def _list_layers(glacier: Glacier) -> list[tuple[str, str, str | float]]:
    """Return the column, the layer's name and the source of each."""
    found: list[tuple[str, str, str | float]] = []
    for column in LIMITS:
        if (cell := getattr(glacier, column)) is None:
            continue
        parts = str(cell).split("|")
        if column not in THICKNESS_COLUMNS:
            are_names = all(glacier.get_fetched(column, part) for part in parts)
            found += [(column, column, source) for source in (parts if are_names else [cell])]
            continue
        if column == "prior" and len(parts := list(dict.fromkeys(parts))) > MAX_PRIORS:
            raise InputError(f"`prior` names {len(parts)} maps, and the limit is {MAX_PRIORS}.")
        rates = {glacier.velocity, glacier.dhdt, glacier.mass_balance}
        if column == "prior" and (twice := rates.intersection(parts, glacier.list_sources())):
            raise InputError(f"{twice.pop()} is given both as `prior` and as a rate. A prior is a thickness.")
        for number, path in enumerate(parts, 1):
            name = f"{column}:{Path(path).stem}"
            is_taken = name == "prior:icebed" or any(name == other for _, other, _ in found)
            found.append((column, f"{name} ({number})" if is_taken else name, path))
    return found


def _read_values(
    tiles: list[Tile], column: str, unit: str | None, grid: Grid, ice: Mask, is_one_product: bool
) -> Floats:
    """Interpolation is linear, which cannot overshoot to a negative speed or thickness."""
    get_factor = partial(_get_unit_factor, column=column, stated=unit)
    reading = Reading(get_factor, column in THICKNESS_COLUMNS, Resampling.bilinear, is_one_product)
    patch = join_tiles(tiles, grid, reading)
    if column == "velocity":
        _check_is_speed(patch, patch.find_cells_under(ice, grid), tiles)
    if (
        column == "prior"
        and tiles
        and not is_one_product
        and _is_signed(patch, patch.find_cells_under(ice, grid), MAX_NEGATIVE_PRIOR)
    ):
        raise InputError(f"{tiles[0].path} has many negative values on the ice, so it is no thickness.")
    if column in ("velocity", *THICKNESS_COLUMNS):
        patch.values[patch.values < 0] = np.inf
    return patch.resample_to_grid(grid).values[ice]


def _is_signed(patch: Patch, ice: Mask, max_fraction: float) -> bool:
    """One negative value, however frequent, is a void code."""
    on_ice = patch.values[ice & np.isfinite(patch.values)]
    negative = on_ice[on_ice < 0]
    return len(np.unique(negative)) > 1 and len(negative) > max_fraction * len(on_ice)


def _check_is_speed(patch: Patch, ice: Mask, tiles: list[Tile]) -> None:
    """Refuse a component of the velocity, or its error."""
    signed = _is_signed(patch, ice, MAX_NEGATIVE_SPEEDS)
    for tile in tiles:
        if signed or NON_SPEED_NAME.search(tile.path.stem.lower() if tile.name.isdecimal() else tile.name):
            reason = ", by its negative values" if signed else " or its error, by its name"
            raise InputError(f"{tile.path} is one component of the velocity{reason}. Give the speed, √(vx² + vy²).")


def _check_magnitude(values: Floats, heights: Floats, column: str, described: str) -> None:
    (limit, unit), known = LIMITS[column], np.isfinite(values)
    # A bed or a surface of any date rises with the surface about one for one. No speed or thickness does.
    slope = values[known].std() / max(float(heights[known].std()), 1)
    if compute_correlation(np.nan_to_num(values).astype(float), heights.astype(float), known) > 0.9 and slope > 0.7:
        raise InputError(f"{described} follows the DEM's heights, so it is an elevation. It must be in {unit}.")
    if (typical := np.nanmedian(np.abs(values))) > limit:
        raise InputError(f"{described} is typically {typical:.0f} in size. It must be in {unit}.")


def _check_unstated_speed(speed: Floats, area_m2: float, source: object) -> str:
    """Return the caution for a speed with no stated period, or raise if it is too slow for metres a year."""
    if (fast := np.nanpercentile(speed, 95)) < MIN_FAST_SPEED * (area_m2 / 1e6) ** AREA_POWER:
        raise InputError(
            f"{source} states no unit of time, and is under {fast:.2g} on 95% of the ice: either metres a day, or "
            "stagnant ice in metres a year. Set the column `velocity_unit` to m/day or m/yr."
        )
    return "The `velocity` raster states no unit, so metres a year were assumed. The column `velocity_unit` states it."


def _get_unit_factor(tile: Tile, column: str, stated: str | None) -> float:
    """Return the factor from the raster's unit to metres, or metres a year. A tag with no period is for a year."""
    if not (unit := stated or tile.unit):
        return 1
    tag = parse_unit_tag(unit)
    if not tag.metres or tag.per_year == 0 or (tag.per_year and column in THICKNESS_COLUMNS):
        origin = "`velocity_unit` is" if stated else f"{tile.path} is tagged with the unit"
        raise InputError(f"{origin} `{unit}`, which is not known for `{column}`. Give it in {LIMITS[column][1]}.")
    return (
        tag.metres
        * (tag.per_year or 1)
        * (ICE_DENSITY / WATER_DENSITY if column == "mass_balance" and tag.is_ice else 1)
    )
