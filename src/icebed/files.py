"""Finding the files behind a path, and writing files whole or not at all."""

import glob
import hashlib
import os
import re
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent
# The Snakefile and its directories: inside the package in a wheel, at the top of a checkout.
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle/Snakefile").exists() else PACKAGE.parents[1]
SNAKEFILE = BUNDLE / "Snakefile"
RASTER_SUFFIXES = {".tif", ".tiff", ".hgt", ".asc", ".img", ".dem", ".bil", ".dt1", ".dt2", ".jp2", ".nc"}
COMPANION_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg", ".tfw", ".hdr", ".dat", ".map", ".mid")
SELF_CONTAINED_SUFFIXES = {".tif", ".tiff", ".nc", ".shp", ".gpkg", ".geojson", ".zip", ".json"}
SELF_CONTAINED_SUFFIXES |= {".csv", ".tsv", ".txt", ".tab", ".dat", ".xyz", ".gz", ".xlsx", ".parquet"}
"""These name no other file, so GDAL need not be loaded to ask."""
STATE_DIRECTORY = ".icebed"
"""Within the results: the plan, the work files and the logs."""


def get_cache_directory() -> Path:
    """Where fetched DEM tiles and compiled code are kept."""
    return Path(os.environ.get("ICEBED_CACHE") or user_cache_path("icebed"))


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has written all of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def split_variable(source: str) -> tuple[str, str]:
    """`speeds.nc:v` as the file and its variable, band, layer or worksheet, which is empty where none is named."""
    named = re.fullmatch(r"(.+\.\w+):(\w[^:/]*)", source)
    return (named[1], named[2]) if named and not Path(source).exists() else (source, "")


def list_tile_paths(source: str) -> list[Path]:
    """The files that a path stands for: itself, a directory's rasters, or a pattern's matches."""
    source = split_variable(source)[0]
    path = Path(source)
    if path.is_dir():
        return sorted(p for p in path.iterdir() if p.suffix.lower() in RASTER_SUFFIXES and p.name[0] != ".")
    if path.exists():
        return [path]
    return sorted(Path(match) for match in glob.glob(source.replace("[", "[[]"), recursive=True))  # noqa: PTH207


def list_source_files(source: str) -> list[Path]:
    """Every file whose change can change what is read from `source`."""
    if Path(source).is_dir():
        with os.scandir(source) as entries:
            return [Path(source, name) for name in sorted(entry.name for entry in entries if entry.is_file())]
    found: dict[Path, None] = {}
    waiting = list_tile_paths(source)[::-1]
    while waiting:
        if (path := waiting.pop()) not in found and path.is_file():
            found |= dict.fromkeys([path, *_list_sidecar_files(path)])
            if path.suffix.lower() not in SELF_CONTAINED_SUFFIXES:
                waiting += _list_gdal_files(path, path.stat().st_mtime_ns)
    return list(found)


def _list_sidecar_files(path: Path) -> list[Path]:
    """The files beside it that GDAL would read too. An open GeoPackage's latest edits are in its `-wal`."""
    beside = [path.with_suffix(each) for suffix in COMPANION_SUFFIXES for each in (suffix, suffix.upper())]
    beside += [Path(f"{path}{ending}") for ending in (".aux.xml", ".msk", "-wal")]
    return [each for each in beside if each.is_file() and each.stat().st_size]


@lru_cache(maxsize=1024)
def _list_gdal_files(path: Path, _time: int) -> list[Path]:
    """The files of a raster, such as a VRT's sources. GDAL has no such list for a vector VRT, which is read here."""
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
            names = list(raster.files)
    except rasterio.errors.RasterioError:
        names = []
    if path.suffix.lower() == ".vrt":
        # GDAL's list also lacks the file of a source that is one variable of it.
        with suppress(ElementTree.ParseError):  # GDAL reports that when the file is read.
            sources = (node for node in ElementTree.parse(path).iter() if node.tag.startswith(("Source", "SrcData")))
            names += [
                str(path.parent / _get_dataset_file(node.text)) for node in sources if node.text and node.text.strip()
            ]
    return [Path(os.path.normpath(_get_dataset_file(name))) for name in names]


def _get_dataset_file(dataset: str) -> str:
    """The file on disk behind one of GDAL's names, such as `NETCDF:"a.nc":z` or `/vsizip/a.zip/b.tif`."""
    inner = re.fullmatch(r'[A-Z\d]{3,}:"?([^":]+)"?:.*|/vsi\w+/(.+?\.(?:zip|gz|tar))\b.*', dataset)
    return inner[1] or inner[2] if inner else dataset


def compute_fingerprint(source: str) -> str:
    """A short text that changes when any file behind `source` changes its size or time."""
    try:
        return compute_digest(
            [(os.fspath(p), (s := p.stat()).st_size, s.st_mtime_ns) for p in list_source_files(source)]
        )
    except OSError as error:  # The glacier then fails when it is read, with this cause.
        return str(error.errno)


def compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def compute_checksum(path: Path) -> str:
    """The file's SHA-256."""
    state = path.stat()
    return _hash_file(path, state.st_size, state.st_mtime_ns)


@lru_cache(maxsize=4096)
def _hash_file(path: Path, _size: int, _time: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
