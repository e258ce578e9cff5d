"""One thickness raster of all the glaciers, with their volume kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.warp import reproject
from rasterio.windows import Window

from icebed.arrays import Floats
from icebed.inputs.dem import get_zone_crs
from icebed.inputs.vectors import LONLAT, project_geometry
from icebed.numerics.masks import fill_nearest
from icebed.products.record import Record
from icebed.products.totals import get_centres
from icebed.records.grid import Grid

WIDEST_M = 4e6
"""Glaciers further apart than this share no sensible projection, and get no mosaic."""
ONE_ZONE_M = 3e5
MAX_CELLS = 2e8
BLOCK = 256
SUBCELLS, MAX_SUBCELLS = 5, 1e8
COARSER = 1.5
"""A map is averaged onto cells this much larger than its own, and else interpolated."""


def compute_width_m(records: list[Record]) -> float:
    return float(np.linalg.norm(np.ptp(get_centres(records), axis=0)))


def build_common_grid(records: list[Record], spacing_m: float | None, margin_m: float = 0) -> Grid:
    """In a UTM zone, or in an equal-area projection for a wide region."""
    x, y, z = get_centres(records).mean(axis=0)
    east, north = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    equal_area = f"+proj=laea +lon_0={east:.0f} +lat_0={north:.0f} +datum=WGS84 +units=m"
    crs = get_zone_crs(east, north) if compute_width_m(records) < ONE_ZONE_M else equal_area
    bounds = tuple(shapely.total_bounds([project_geometry(record.outline, LONLAT, crs) for record in records]))
    spacings = [record.summary["inputs"]["spacing_m"] for record in records]
    usual = np.average(spacings, weights=[record.summary["area_km2"] for record in records])
    needed = np.sqrt((bounds[2] - bounds[0]) * (bounds[3] - bounds[1]) / MAX_CELLS)
    spacing = spacing_m or 5 * float(np.ceil(max(usual, needed) / 5))
    return Grid.from_bounds(crs, bounds, spacing, max(margin_m, 2 * (spacing + max(spacings))))


class Footprint:
    """One glacier's part of a common grid."""

    def __init__(self, record: Record, output_directory: Path, grid: Grid, margin_m: float = 0) -> None:
        self.record, self.open_file = record, partial(record.open_file, output_directory)
        self.outline = project_geometry(record.outline, LONLAT, grid.crs)
        margin_m += grid.spacing + record.summary["inputs"]["spacing_m"]
        self.grid, self.window = grid.crop_to_bounds(tuple(self.outline.bounds + margin_m * np.array([-1, -1, 1, 1])))
        subcells = int(np.clip(np.sqrt(MAX_SUBCELLS / np.prod(self.grid.shape)), 1, SUBCELLS))
        self.cover = self.grid.compute_cover(self.outline, subcells)
        if not self.cover.any():  # A glacier smaller than a sub-cell.
            self.cover[self.grid.find_cells(np.array(self.outline.centroid.coords))] = (
                self.outline.area / grid.spacing**2
            )

    def resample_raster(self, name: str) -> Floats:
        """One of its rasters, continued past its edge."""
        with rasterio.open(self.open_file(name)) as raster:
            source = fill_nearest(np.pad(raster.read(1, masked=True).filled(np.nan), 1, constant_values=np.nan))
            place = {"src_transform": raster.transform * Affine.translation(-1, -1), "src_crs": raster.crs}
        finer = self.grid.spacing < COARSER * self.record.summary["inputs"]["spacing_m"]
        values, how = np.full(self.grid.shape, np.nan, np.float32), Resampling.bilinear if finer else Resampling.average
        target = {"dst_transform": self.grid.transform, "dst_crs": self.grid.crs, "dst_nodata": np.nan}
        reproject(source, values, resampling=how, **place, **target)
        return fill_nearest(values) if np.isfinite(values).any() else np.full_like(values, source.mean())

    def resample_thickness(self) -> Floats:
        """The mean over each whole cell, with the volume kept.

        Cells are shared out by the outline, not by the map's own cells, so that neighbours meet without a seam.
        """
        values = self.resample_raster("thickness.tif") * self.cover
        expected = self.record.summary["volume_km3"] * 1e9 / self.grid.spacing**2
        return values * np.float32(expected / max(values.sum(dtype=float), 1e-30))


@contextmanager
def open_large_raster(path: Path, grid: Grid, description: str, nodata: float, credits: list[str]) -> Iterator[Any]:
    """A raster to write by window, which becomes a cloud-optimised GeoTIFF at the end."""
    height, width = grid.shape
    draft = path.with_name(f"draft-{path.name}")
    profile = {"height": height, "width": width, "count": 1, "dtype": "float32", "crs": grid.crs, "nodata": nodata}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True, "bigtiff": "if_safer"}
    with rasterio.Env(GDAL_CACHEMAX=256 * 2**20):
        with rasterio.open(draft, "w+", "GTiff", transform=grid.transform, **profile, **layout) as raster:
            raster.units, raster.descriptions = ("m",), (description,)
            if credits:
                raster.update_tags(TIFFTAG_COPYRIGHT=" ".join(credits))
            yield raster
        options = {"compress": "deflate", "level": 1, "predictor": "yes", "overview_resampling": "average"}
        rasterio.shutil.copy(draft, path, driver="COG", bigtiff="if_safer", sparse_ok=True, **options)
    draft.unlink()


def collect_credits(records: list[Record]) -> list[str]:
    return sorted({line for record in records for line in (record.summary["inputs"]["credit"] or "").splitlines()})


def write_mosaic(records: list[Record], output_directory: Path, path: Path, spacing_m: float | None) -> bool:
    """Each cell is the mean thickness over the whole cell, bare ground included. Only one glacier is in memory."""
    if not records or compute_width_m(records) > WIDEST_M:
        return False
    grid = build_common_grid(records, spacing_m)
    with open_large_raster(path, grid, "Ice thickness", 0, collect_credits(records)) as mosaic:
        for record in records:
            footprint = Footprint(record, output_directory, grid)
            window = Window.from_slices(*footprint.window)
            mosaic.write(mosaic.read(1, window=window) + footprint.resample_thickness(), 1, window=window)
    return True
