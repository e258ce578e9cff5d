"""Copernicus GLO-30 tiles, for a glacier with no DEM of its own."""

from collections.abc import Collection
from functools import lru_cache, partial
from math import floor
from pathlib import Path

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.exceptions import InputError, format_list
from icebed.files import compute_digest, compute_fingerprint, write_text
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.download import NotFoundError, download_file
from icebed.inputs.outline import Outline
from icebed.inputs.rasters import open_raster
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.records.grid import Grid

YEAR = 2013
"""The middle of the acquisitions, 2011 to 2015."""
CREDIT = (
    "Produced using Copernicus WorldDEM-30 © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018, "
    "provided under COPERNICUS by the European Union and ESA; all rights reserved. "
    "The organisations in charge of the Copernicus programme by law or by delegation do not incur any liability for "
    "any use of the Copernicus WorldDEM-30."
)
"""The notices that the licence's Article 6 requires, in its words."""
KERNEL_M = 200


def fetch_tiles(outline: Outline, margin_m: float, url: str, cache: Path) -> list[str]:
    """The paths of the tiles in the cache, fetching those that are not there yet.

    Open sea has no tile, and that is remembered. A tile under the ice must exist, so it is always asked for again.
    """
    crs = get_zone_crs(*outline.centre)
    box = Grid.from_bounds(crs, outline.project_ice(crs).bounds, 30, margin_m)
    return fetch_grid_tiles(box, url, cache, _list_corners_under_ice(outline))[0]


def fetch_grid_tiles(
    grid: Grid, url: str, cache: Path, under_ice: Collection[tuple[int, int]] = ()
) -> tuple[list[str], set[tuple[int, int]]]:
    """Return the paths of the tiles under a grid, and the south-west corners of those that do not exist."""
    url, found, withheld, absent_corners = url.rstrip("/"), [], [], set()
    for corner in _list_corners_around(grid):
        name = format_tile_name(*corner)
        path = _get_tile_path(corner, url, cache)
        absent = path.with_suffix(".absent")
        if path.exists() and not _is_tile(path, corner):
            path.unlink(missing_ok=True)
        if not path.exists() and (corner in under_ice or not absent.exists()):
            try:
                download_file(f"{url}/{name}/{name}.tif", path, partial(_check_tile, corner=corner))
            except NotFoundError:
                write_text(absent, "")
        if path.exists():
            found.append(str(path))
        elif corner in under_ice:
            withheld.append(name)
        else:
            absent_corners.add(corner)
    if withheld:
        raise InputError(
            f"{url} has none of {format_list(withheld)}, under the ice. Some land is withheld: "
            "give a `dem`, such as GLO-90."
        )
    return found, absent_corners


def sample_cached_tiles(lon: Floats, lat: Floats, url: str, cache: Path) -> Floats:
    """Return the heights at those of the points that have a tile in the cache. Nothing is fetched."""
    corners, heights = np.floor(np.column_stack([lon, lat])).astype(int), []
    for west, south in np.unique(corners, axis=0).tolist():
        path = _get_tile_path((west, south), url, cache)
        if path.exists() and _is_tile(path, (west, south)):
            with open_raster(path) as raster:
                points = np.column_stack([lon, lat])[(corners == (west, south)).all(axis=1)]
                heights += [cell[0] for cell in raster.sample(points.tolist())]
    return np.array([height for height in heights if height > 0], float)


def _get_tile_path(corner: tuple[int, int], url: str, cache: Path) -> Path:
    return cache / "copernicus" / compute_digest(url.rstrip("/")) / f"{format_tile_name(*corner)}.tif"


def format_tile_name(west: int, south: int) -> str:
    return f"Copernicus_DSM_COG_10_{'NS'[south < 0]}{abs(south):02}_00_{'EW'[west < 0]}{abs(west):03}_00_DEM"


def _list_corners_around(grid: Grid) -> list[tuple[int, int]]:
    """Return the south-west corners of the one-degree tiles that interpolation onto the grid needs."""
    box = np.array(grid.bounds) + KERNEL_M * np.array([-1, -1, 1, 1])
    west, south, east, north = get_transformer(grid.crs, LONLAT).transform_bounds(*box.tolist())
    longitudes = [(lon + 180) % 360 - 180 for lon in range(floor(west), floor(east + 360 * (east < west)) + 1)]
    return [(lon, lat) for lat in range(floor(south), floor(north) + 1) for lon in longitudes]


@lru_cache(maxsize=1024)
def _list_corners_under_ice(outline: Outline) -> set[tuple[int, int]]:
    crs = get_zone_crs(*outline.centre)
    ice = outline.project_ice(crs)
    points = shapely.get_coordinates([ice.segmentize(KERNEL_M), ice.point_on_surface()])
    corners = np.floor(get_transformer(crs, LONLAT).transform(*points.T)).astype(int)
    return {((lon + 180) % 360 - 180, lat) for lon, lat in zip(*corners.tolist())}


def _is_tile(path: Path, corner: tuple[int, int]) -> bool:
    """Whether the file is a raster of that degree square, readable to its last row."""
    return _inspect_tile(path, corner, compute_fingerprint(str(path)))


@lru_cache(maxsize=256)
def _inspect_tile(path: Path, corner: tuple[int, int], _stamp: str) -> bool:
    try:
        with open_raster(path) as raster:
            if raster.count != 1 or not raster.crs:
                return False
            raster.read(1, window=((raster.height - 1, raster.height), (raster.width - 1, raster.width)))
            middle = raster.transform * (raster.width / 2, raster.height / 2)
            lon, lat = get_transformer(raster.crs.to_wkt(), LONLAT).transform(*middle)
    except InputError:
        return False
    return corner[0] <= lon <= corner[0] + 1 and corner[1] <= lat <= corner[1] + 1


def _check_tile(path: Path, corner: tuple[int, int]) -> str:
    return "" if _is_tile(path, corner) else "gave something other than that tile, such as a proxy's login page"
