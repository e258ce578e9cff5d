"""The Randolph Glacier Inventory: outlines by id, and the RGI 6 glaciers under any outline."""

import re
import shutil
import zipfile
from functools import lru_cache
from pathlib import Path

import pandas as pd
import shapely

from icebed.exceptions import InputError
from icebed.files import compute_fingerprint, write_atomically
from icebed.inputs.download import NotFoundError
from icebed.inputs.outline import Outline
from icebed.inputs.published import RGI_NAME, FetchedSource
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import build_valid_area, project_geometry, read_features
from icebed.settings.options import Inputs
from icebed.sources.remote import get_cache_path, join_url, open_remote

RGI_6, RGI_7_GLACIERS = "RGI60", "RGI2000-v7.0-G"
LINKS_SUFFIX = "-rgi6_links.csv"
REGION_BOXES = (
    *(("01", -180, 50, -126, 72), ("02", -135, 35, -104, 66), ("03", -125, 74, -60, 85), ("04", -92, 57, -60, 74.5)),
    *(("05", -75, 59, -10, 84), ("06", -26, 62, -12, 68), ("07", -10, 70.5, 36, 82), ("08", 4, 58, 33, 72)),
    *(("09", 35, 72, 110, 83), ("10", 57, 45, 180, 78), ("10", -180, 60, -169, 72), ("11", -2, 40, 21, 50)),
    *(("12", 32, 30, 54, 45), ("13", 65, 27, 105, 47), ("14", 65, 29, 83, 39), ("15", 75, 26, 105, 35)),
    *(("16", -100, -26, 142, 20), ("17", -77, -57, -62, -20), ("18", 164, -49, 179, -34), ("19", -180, -90, 180, -45)),
)
"""Generous bounds of each region in degrees, which overlap. They only choose the files to look in."""


def list_regions(outline: Outline) -> list[str]:
    """Return the region that an outline's id states, or else those that it may lie in."""
    if stated := next(filter(None, map(RGI_NAME.fullmatch, _list_ids(outline))), None):
        return [stated["region"]]
    lon, lat = outline.centre
    return [
        region for region, west, south, east, north in REGION_BOXES if west <= lon <= east and south <= lat <= north
    ]


def get_prefix(outline: Outline) -> str | None:
    """Return the start of the outline's RGI 6 or 7 id, such as `RGI60`."""
    return next((match["prefix"] for match in map(RGI_NAME.fullmatch, _list_ids(outline)) if match), None)


def resolve_outline(row: Glacier, settings: Inputs) -> Glacier:
    """Return the row with the cached file of its region, where its `outline` is an RGI id or region."""
    if not (match := RGI_NAME.fullmatch(row.outline)):
        return row
    if match["number"] and row.id:
        raise InputError(f"{row.name}: `outline` is the id of one glacier, so leave `id` empty.")
    prefix = match["prefix"].upper().replace("V", "v")
    path = str(fetch_region(prefix, match["region"], settings))
    separator, name = (".", "rgi6") if prefix == RGI_6 else ("-", "rgi7")
    selector = f"{prefix}-{match['region']}{separator}{match['number']}" if match["number"] else row.id or "*"
    fetched = (FetchedSource(column="outline", name=name, paths=(path,)),)
    return row.model_copy(update={"outline": path, "id": selector, "fetched": fetched})


def fetch_region(prefix: str, region: str, settings: Inputs) -> Path:
    """Return the path of a region's zip, which is read out of the world's."""
    if prefix == RGI_6:
        url, pattern = join_url(settings.rgi6_url, "rgi60.zip"), rf"{region}_rgi60_.*\.zip"
    else:
        url, pattern = join_url(settings.rgi7_url, f"{prefix}-global.zip"), rf"{prefix}-{region}_.*\.zip"
    if not (path := get_cache_path(url) / f"{prefix}-{region}.zip").exists():
        with open_remote(url, zipfile.BadZipFile) as stream, zipfile.ZipFile(stream) as archive:
            if not (members := [name for name in archive.namelist() if re.fullmatch(pattern, Path(name).name)]):
                raise RegionNotFoundError(f"{url} has no region {region}.")
            with write_atomically(path) as temporary, temporary.open("wb") as copy:
                shutil.copyfileobj(archive.open(members[0]), copy)
    return path


class RegionNotFoundError(NotFoundError):
    """The archive exists, and lacks the region."""


def find_rgi6_ids(outline: Outline, settings: Inputs) -> list[str]:
    """Return the outline's own ids, those from RGI 7's links table, or else those of the ice that it overlaps."""
    prefix, ids, regions = get_prefix(outline), _list_ids(outline), list_regions(outline)
    if prefix == RGI_6 and all(map(RGI_NAME.fullmatch, ids)):
        return ids
    if prefix == RGI_7_GLACIERS:
        beside = outline.path.with_name(f"{outline.path.stem}{LINKS_SUFFIX}")
        path = beside if beside.exists() else fetch_region(prefix, regions[0], settings)
        links = _read_links(path, compute_fingerprint(str(path)))
        return links.rgi6_id[links.rgi7_id.isin(ids)].tolist()
    found = []
    for region in regions:
        try:
            features = read_features(fetch_region(RGI_6, region, settings))
        except RegionNotFoundError:  # A mirror may hold only the regions that it needs.
            continue
        shape = project_geometry(build_valid_area(outline.ice), outline.crs, features.crs)
        rows = features.tree.query(shapely.make_valid(shape), "intersects")
        found += [features.columns[column][row] for column in features.find_columns("rgiid") for row in rows]
    return found


def _list_ids(outline: Outline) -> list[str]:
    features = outline.inventory.features
    return [features.columns[c][row] for c in features.find_columns("rgi_id", "rgiid")[:1] for row in outline.rows]


@lru_cache(maxsize=4)
def _read_links(path: Path, _fingerprint: str) -> pd.DataFrame:
    if path.suffix == ".csv":
        return pd.read_csv(path)
    with zipfile.ZipFile(path) as archive:
        if not (members := [name for name in archive.namelist() if name.endswith(LINKS_SUFFIX)]):
            raise InputError(f"{path} has no *{LINKS_SUFFIX}, which leads from RGI 7 to the consensus.")
        return pd.read_csv(archive.open(members[0]))
