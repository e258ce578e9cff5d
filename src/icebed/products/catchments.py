"""Glaciers split by catchment polygons, as records that the totals can sum."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import shapely

from icebed.arrays import Floats
from icebed.exceptions import InputError, suggest_name
from icebed.inputs.vectors import LONLAT, build_valid_area, get_transformer, read_features
from icebed.physics.laws import compute_sea_level_mm
from icebed.products.rates import BAND_M
from icebed.products.record import Record, select_one_date
from icebed.products.totals import SEA_LEVEL
from icebed.settings.options import Region

OUTSIDE = "outside the catchments"


class Catchments(NamedTuple):
    names: list[str]
    polygons: shapely.STRtree
    crs: str


def read_catchments(settings: Region) -> Catchments:
    """Polygons that share a name are one catchment."""
    features = read_features(Path(str(settings.catchments)))
    columns = features.find_columns((settings.catchment_name or "name").lower())
    if settings.catchment_name and not columns:
        hint = suggest_name(settings.catchment_name, features.columns) if features.columns else "It has none."
        raise InputError(f"{features.path} has no attribute `{settings.catchment_name}`. {hint}")
    labels = features.columns[columns[0]] if columns else [""] * len(features.geometries)
    parts: dict[str, list[shapely.Geometry]] = {}
    for number, (label, shape) in enumerate(zip(labels, features.geometries), 1):
        parts.setdefault(label.strip() or f"#{number}", []).append(build_valid_area(shape))
    polygons = [shapely.union_all(each) for each in parts.values()]
    if not shapely.area(polygons).any():
        raise InputError(f"{features.path} holds no polygon, so it cannot be `region.catchments`.")
    shapely.prepare(polygons)
    return Catchments(list(parts), shapely.STRtree(polygons), features.crs)


def split_records(records: list[Record], catchments: Catchments, output_directory: Path) -> list[Record]:
    """Return a record for each glacier in each catchment, with the catchment as its group.

    A cell belongs to the catchments that hold its centre. A failed glacier counts in all that it touches.
    """
    to_catchments, parts = get_transformer(LONLAT, catchments.crs).transform, list[Record]()
    for record in select_one_date(records):
        outline = record.outline and shapely.make_valid(
            shapely.transform(record.outline, to_catchments, interleaved=False)
        )
        near = catchments.polygons.query(outline, "intersects") if outline else np.empty(0, int)
        if record.ok and not shapely.covers(catchments.polygons.geometries[near], outline).all():
            parts += _split_record(record, catchments, sorted(near), output_directory)
        else:
            parts += [_assign_group(record, name) for name in [catchments.names[i] for i in sorted(near)] or [OUTSIDE]]
    return parts


def _assign_group(record: Record, name: str) -> Record:
    """The name is made unique, since `select_one_date` takes rows of one name for dates of one glacier."""
    return replace(record, summary=record.summary | {"row": {"group": name}, "name": f"{record.directory}/{name}"})


def _split_record(record: Record, catchments: Catchments, near: list[int], output_directory: Path) -> Iterator[Record]:
    layers = []
    for name in ("thickness", "uncertainty", "bed"):
        with rasterio.open(record.open_file(output_directory, f"{name}.tif")) as raster:
            layers.append(raster.read(1, masked=True))
    rows, columns = np.nonzero(~np.ma.getmaskarray(layers[0]))
    thickness, error, bed = (layer.data[rows, columns].astype(float) for layer in layers)
    x, y = get_transformer(raster.crs.to_wkt(), catchments.crs).transform(
        *raster.transform * (columns + 0.5, rows + 0.5)
    )
    inside = {catchments.names[i]: _contain_points(catchments.polygons.geometries[i], x, y) for i in near}
    inside[OUTSIDE] = ~np.any(list(inside.values()), axis=0)
    summary, band = record.summary, (np.float32(bed + thickness) // BAND_M).astype(int)
    below_sea = np.clip((summary["inputs"]["sea_level_m"] or 0) - bed, 0, thickness)
    for name, cells in inside.items():
        if not thickness[cells].any():
            continue
        volume = summary["volume_km3"] * thickness[cells].sum() / thickness.sum()
        submerged = below_sea[cells].sum() / max(below_sea.sum(), 1e-30)
        displaced_mm = compute_sea_level_mm(summary["volume_km3"]) - summary[SEA_LEVEL[1]]
        figures = {
            "area_km2": summary["area_km2"] * cells.mean(),
            "volume_km3": volume,
            "volume_error_km3": summary["volume_error_km3"] * error[cells].sum() / error.sum(),
            SEA_LEVEL[0]: summary[SEA_LEVEL[0]] * submerged,
            SEA_LEVEL[1]: compute_sea_level_mm(volume) - displaced_mm * submerged,
        }
        bands = _sum_bands(band[cells], thickness[cells], figures["area_km2"], volume)
        yield _assign_group(replace(record, summary=summary | figures, area_km2=figures["area_km2"], bands=bands), name)


def _contain_points(polygon: shapely.Geometry, x: Floats, y: Floats) -> np.ndarray:
    """Points are nudged, so that a centre on the edge between two catchments counts in exactly one."""
    nudge = 1e-11 * np.abs([x, y]).max()
    return shapely.contains_xy(polygon, x + nudge, y + np.sqrt(2) * nudge)


def _sum_bands(band: np.ndarray, thickness: Floats, area_km2: float, volume_km3: float) -> dict[str, Floats]:
    indices, member = np.unique(band, return_inverse=True)
    return {
        "from_m": BAND_M * indices,
        "to_m": BAND_M * (indices + 1),
        "area_km2": area_km2 * np.bincount(member) / len(band),
        "volume_km3": volume_km3 * np.bincount(member, thickness) / thickness.sum(),
    }
