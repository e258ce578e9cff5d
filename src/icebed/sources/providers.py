"""Each published source's layout. A function returns the cached files for some outlines, the glacier's own first.

It returns none where the source does not cover them, and raises `InputError` where a download fails.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from math import floor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import shapely

from icebed.exceptions import InputError
from icebed.files import compute_digest, write_atomically, write_text
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.download import NotFoundError, download_file
from icebed.inputs.outline import Outline
from icebed.inputs.rasters import open_raster
from icebed.inputs.vectors import LONLAT, get_transformer, project_geometry, read_features
from icebed.records.grid import Grid
from icebed.settings.options import Inputs
from icebed.sources.remote import get_cache_path, join_url, open_remote
from icebed.sources.rgi import find_rgi6_ids, get_prefix, list_regions
from icebed.sources.windows import fetch_windows

MARGIN_M = 200
MILLAN_INDEXES = {
    "thickness": "millan22_thickness_lookup_shp_20220902.zip",
    "v": "millan22_velocity_lookup_shp_20231127.zip",
}
HUGONNET_INDEX = "hugonnet_dhdt_lookup_csv_20230129.csv"
ITSLIVE_MOSAICS = {"13": "14", "15": "14", "16": None}
"""Where a region's mosaic is not the one of its own number."""
ITSLIVE_ALASKA_LATITUDE = 55
GLATHIDA_VERSIONS = {"RGI2000-v7.0-G": "70G", "RGI2000-v7.0-C": "70C"}
GLATHIDA_COLUMNS = ["longitude", "latitude", "thickness", "date", "flag"]


def fetch_consensus(outlines: list[Outline], settings: Inputs) -> list[str]:
    """It has a raster for each RGI 6 glacier, and no index, so a missing one means that it is not covered."""
    paths = []
    for rgi_id in sorted({each for outline in outlines for each in find_rgi6_ids(outline, settings)}):
        url = join_url(settings.consensus_url, f"{rgi_id[:8]}/{rgi_id}_thickness.tif")
        path = get_cache_path(settings.consensus_url) / f"{compute_digest(rgi_id)}.tif"
        if not path.exists() and not path.with_suffix(".absent").exists():
            try:
                download_file(url, path, _check_raster)
            except NotFoundError:
                if "://" in url:
                    write_text(path.with_suffix(".absent"), "")
        paths += [str(path)] if path.exists() else []
    return paths


def _check_raster(path: Path) -> str:
    with suppress(InputError), open_raster(path) as raster:
        raster.read(1)
        return ""
    return "is no raster, and may be a proxy's login page"


def fetch_millan(column: str, unit: str, outlines: list[Outline], settings: Inputs) -> list[str]:
    """Footprints overlap. As in OGGM, the last that holds the glacier has precedence."""
    extent, features = _get_extent(outlines), _fetch_index(settings.millan_url, MILLAN_INDEXES[column], read_features)
    if column not in features.columns:
        raise InputError(f"{MILLAN_INDEXES[column]} at {settings.millan_url} has no column `{column}`.")
    box = shapely.box(*extent.bounds)
    near = features.tree.query(shapely.make_valid(project_geometry(box, extent.crs, features.crs)), "intersects")
    urls = [join_url(settings.millan_url, features.columns[column][row]) for row in sorted(near, reverse=True)]
    return [path for url in dict.fromkeys(urls) for path in fetch_windows(url, extent, unit, zero_is_void=True)]


def fetch_itslive(outlines: list[Outline], settings: Inputs) -> list[str]:
    is_north = outlines[0].centre[1] > ITSLIVE_ALASKA_LATITUDE
    regions = ("01" if region == "02" and is_north else region for region in list_regions(outlines[0]))
    paths = []
    for mosaic in sorted({ITSLIVE_MOSAICS.get(region, region) or "" for region in regions} - {""}):
        url = join_url(settings.itslive_url, f"v2/static/cog/ITS_LIVE_velocity_120m_RGI{mosaic}A_0000_v02_v.tif")
        paths += fetch_windows(url, _get_extent(outlines), "m/yr", zero_is_void=False)
    return paths


def fetch_hugonnet(outlines: list[Outline], settings: Inputs) -> list[str]:
    extent, index = _get_extent(outlines), _fetch_index(settings.hugonnet_url, HUGONNET_INDEX, _read_hugonnet_index)
    west, south, east, north = get_transformer(extent.crs, LONLAT).transform_bounds(*extent.bounds)
    longitudes = [(lon + 180) % 360 - 180 for lon in range(floor(west), floor(east + 360 * (east < west)) + 1)]
    names = [
        f"{'NS'[lat < 0]}{abs(lat):02}{'EW'[lon < 0]}{abs(lon):03}"
        for lat in range(floor(south), floor(north) + 1)
        for lon in longitudes
    ]
    urls = [join_url(settings.hugonnet_url, cell) for cell in index.dhdt[index.file_id.isin(names)]]
    return [path for url in urls for path in fetch_windows(url, extent, "m/yr", zero_is_void=False)]


@lru_cache(maxsize=1)
def _read_hugonnet_index(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, usecols=["file_id", "dhdt"])


def fetch_glathida(outlines: list[Outline], settings: Inputs) -> list[str]:
    """Points are selected by position, so any outline serves.

    Their elevations are on mixed datums, and are not used.
    """
    version = GLATHIDA_VERSIONS.get(get_prefix(outlines[0]) or "", "62")
    url = join_url(settings.glathida_url, f"glathida_2023-11-16_rgi_{version}_per_id.parquet")
    table, extent = _read_glathida(url, get_cache_path(url)), _get_extent(outlines)
    _, south, _, north = get_transformer(extent.crs, LONLAT).transform_bounds(*extent.bounds)
    table = table.iloc[slice(*table.latitude.searchsorted([south, north]))]
    x, y = get_transformer(LONLAT, extent.crs).transform(table.longitude.to_numpy(), table.latitude.to_numpy())
    table = table[np.any([shapely.intersects_xy(each.project_ice(extent.crs), x, y) for each in outlines], axis=0)]
    if table.empty:
        return []
    text = table.rename(columns={"thickness": "thickness (m)"}).to_csv(index=False)
    if not (path := get_cache_path(url) / f"glathida-{compute_digest(text)}.csv").exists():
        write_text(path, text)
    return [str(path)]


@lru_cache(maxsize=1)
def _read_glathida(url: str, _cache_path: Path) -> pd.DataFrame:
    """Return the world's points, by latitude."""
    with open_remote(url, pyarrow.ArrowException) as stream:
        table = pyarrow.parquet.read_table(stream, columns=GLATHIDA_COLUMNS, use_threads=False, pre_buffer=False)
    return table.to_pandas(ignore_metadata=True).dropna(subset="latitude").sort_values("latitude", kind="stable")


def _fetch_index[Index](base: str, name: str, read_index: Callable[[Path], Index]) -> Index:
    url = join_url(base, name)
    path = get_cache_path(url) / name
    with open_remote(url, ValueError) as stream:
        if not path.exists():
            with write_atomically(path) as temporary, temporary.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        return read_index(path)


def _get_extent(outlines: list[Outline]) -> Grid:
    crs = get_zone_crs(*outlines[0].centre)
    bounds = shapely.total_bounds([outline.project_ice(crs) for outline in outlines])
    return Grid.from_bounds(crs, tuple(bounds), MARGIN_M, MARGIN_M)


PROVIDERS: dict[tuple[str, str], Callable[[list[Outline], Inputs], list[str]]] = {
    ("prior", "consensus"): fetch_consensus,
    ("prior", "millan"): partial(fetch_millan, "thickness", "m"),
    ("velocity", "millan"): partial(fetch_millan, "v", "m/yr"),
    ("velocity", "itslive"): fetch_itslive,
    ("dhdt", "hugonnet"): fetch_hugonnet,
    ("gpr", "glathida"): fetch_glathida,
}
"""By column and name."""
