"""One outline and its DEM on one grid, without radar or neighbours."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import shapely
from cachetools import LRUCache, cached

from icebed.arrays import Mask
from icebed.exceptions import InputError
from icebed.files import compute_fingerprint
from icebed.inputs import copernicus
from icebed.inputs.dem import Surface, choose_grid, choose_metric_crs, get_zone_crs, read_surface
from icebed.inputs.layers import read_layers
from icebed.inputs.outline import Outline
from icebed.inputs.outline_rows import NAME_COLUMNS
from icebed.inputs.rasters import Tile, find_tiles, format_lonlat_extent
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import LONLAT, format_extent, get_transformer, parse_crs_cell, project_geometry
from icebed.inputs.water import find_water, find_water_level
from icebed.physics.laws import compute_typical_thickness_m
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings import Settings
from icebed.settings.options import Inputs
from icebed.sites.credits import check_priors

NEIGHBOUR_CELLS_PER_UNIT = 4
CELLS_KEPT = 20_000_000


def get_margin_m(settings: Settings) -> float:
    """Return the distance by which a site's grid extends past its ice."""
    return max(settings.geometry.sidewall_m, settings.geometry.forefield_m)


def find_dem_tiles(glacier: Glacier, dem: list[str], location: str = "") -> list[Tile]:
    """Return the headers of all the DEM's files. `location` describes the outline, for an error message."""
    crs = parse_crs_cell(glacier.dem_crs, "dem_crs")
    return [tile for source in dem for tile in find_tiles(source, "dem", crs, location)]


def read_site(
    outline: Outline, glacier: Glacier, dem: list[str], settings: Settings, crs: str | None = None, coarse: bool = False
) -> tuple[Site, list[Tile]]:
    """Return the site without radar, and the DEM's tiles that it lies on.

    Args:
        crs: That of the grid. By default it follows from the DEM.
        coarse: Whether a large grid may have cells no finer than the physics needs.
    """
    found, every = _find_tiles_under_ice(glacier, dem, outline)
    crs = crs or choose_metric_crs(found, *outline.centre)
    polygons = outline.project_ice(crs)
    finest_m = compute_typical_thickness_m(polygons.area, settings.targets.physics) / NEIGHBOUR_CELLS_PER_UNIT
    grid = choose_grid(polygons, crs, found[0], get_margin_m(settings), settings.inputs, finest_m * coarse)
    found += [tile for tile in every if tile.find_windows(grid, 0) and tile not in found]
    ice, surface = _read_surface(polygons, grid, found, outline, " | ".join(dem), glacier.dem_unit, settings.inputs)
    cell_m = found[0].compute_cell_size_m(np.array(polygons.centroid.coords[0]), crs)
    terminus = glacier.terminus or outline.get_terminus()
    water = find_water(grid, surface.heights, surface.zero, ice, terminus, cell_m)
    level = find_water_level(surface.heights, water, ice, terminus)
    if level and level.sea and not glacier.dem:  # Copernicus has the sea at zero, however high its shore is.
        level = level._replace(metres=0.0)
    layers = read_layers(glacier, grid, ice, surface.heights[ice])
    facts: dict[str, Any] = {
        "centre": dict(zip(("longitude", "latitude"), map(float, outline.centre))),
        "outline": str(outline.path),
        # RGI 5 pads its names with blanks and a stray byte.
        "inventory_name": re.sub(
            r"(^|\s)À$", "", next(filter(None, map(outline.attributes.get, NAME_COLUMNS)), "")
        ).strip(),
        "dem": dem,
        "spacing_m": grid.spacing,
        "dem_cell_m": cell_m,
        "void_cells_filled": surface.filled,
        "terminus": terminus or ("water" if water.any() else "land"),
        "years": {
            "dem": glacier.dem_year or (None if glacier.dem else copernicus.YEAR),
            "outline": glacier.outline_year or outline.year,
            "radar": None,
        },
        "credit": None if glacier.dem else copernicus.CREDIT,
        "water_level_m": level and level.metres,
        "sea_level_m": level.metres if level and level.sea else None,
    }
    others = outline.project_neighbours(crs)
    site = Site(
        grid=grid,
        surface=surface.heights,
        ice=ice,
        outline=polygons,
        neighbours=shapely.union_all([others[row] for row in sorted(others.keys() - outline.inventory.rows.ambiguous)]),
        water=water,
        water_level=level,
        layers=layers.values,
        facts=facts,
        cautions=layers.cautions,
    )
    return check_priors(site, glacier, layers.published, settings.targets.physics), found


def _get_surface_key(
    ice: shapely.Geometry, grid: Grid, tiles: list[Tile], _outline: Outline, _source: str, *settings: object
) -> Hashable:
    return ice, grid, *tiles, *(compute_fingerprint(str(tile.path)) for tile in tiles), *settings


@cached(LRUCache(CELLS_KEPT, getsizeof=lambda found: found[0].size), key=_get_surface_key)
def _read_surface(
    polygons: shapely.Geometry,
    grid: Grid,
    tiles: list[Tile],
    outline: Outline,
    source: str,
    unit: str | None,
    settings: Inputs,
) -> tuple[Mask, Surface]:
    """Read once for a glacier and for all that have it as a neighbour."""
    ice = grid.rasterize(polygons)
    return ice, read_surface(tiles, grid, ice, outline, source, unit, settings)


def _find_tiles_under_ice(glacier: Glacier, dem: list[str], outline: Outline) -> tuple[list[Tile], list[Tile]]:
    """Return the tiles under the ice, and all of them."""
    lon, lat = get_transformer(outline.crs, LONLAT).transform(*shapely.get_coordinates(outline.ice).T)
    zone = get_zone_crs(*outline.centre)
    extent = format_extent((lon.min(), lat.min(), lon.max(), lat.max()))
    every = find_dem_tiles(glacier, dem, f", and the outline, in degrees, {extent}")
    probe = Grid.from_bounds(zone, project_geometry(outline.ice, outline.crs, zone).bounds, 10, 0)
    if not (found := [tile for tile in every if tile.find_windows(probe, 0)]):
        raise InputError(
            f"{' | '.join(dem)} does not overlap the outline. In degrees the DEM spans {format_lonlat_extent(every)}, "
            f"and the outline {extent}. Check that each has its true CRS."
        )
    return found, every
