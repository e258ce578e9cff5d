"""Tables, rasters, vectors and summaries as the bytes of their files."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from icebed.arrays import Floats
from icebed.records.grid import Grid

NO_DATA = -9999.0
MAX_UNINDEXED_FEATURES = 100
"""A spatial index is a third of a small GeoPackage's size."""
DIGITS = dict.fromkeys(
    ("x", "y", "lon", "lat", "max_thickness_lon", "max_thickness_lat", "outlet_lon", "outlet_lat"), 10
)


def encode_csv(columns: Mapping[str, Any]) -> bytes:
    """Return a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    pandas' `to_csv` takes 8% of a region's run, which is three times as long.
    """

    def format_cells(name: str, values: Any) -> list[Any]:
        form = f"%.{DIGITS.get(name, 7)}g"
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":  # A whole column at once is much faster.
            return (f"{form}," * len(values) % tuple(values.tolist())).replace("nan", "").split(",")[:-1]
        if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
            return values.tolist()
        return [
            (form % v if v == v else "") if isinstance(v, float) else escape_formula(v) if isinstance(v, str) else v
            for v in (values.tolist() if isinstance(values, np.ndarray) else values)
        ]

    def escape_formula(value: str) -> str:
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    buffer = io.StringIO()
    rows = zip(*(format_cells(name, values) for name, values in columns.items()))
    csv.writer(buffer, lineterminator="\n").writerows([map(escape_formula, columns), *rows])
    return buffer.getvalue().encode()


def encode_json(value: Any) -> bytes:
    """Strict JSON, with null for NaN."""

    def to_plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: to_plain(inner) for key, inner in item.items()}
        item = item.item() if isinstance(item, np.generic) else item
        return None if isinstance(item, float) and math.isnan(item) else item

    return json.dumps(to_plain(value), indent=1, ensure_ascii=False, allow_nan=False).encode()


def encode_raster(grid: Grid, values: Floats, description: str, credit: str | None) -> bytes:
    """A cloud-optimised GeoTIFF in metres."""
    return encode_bands(grid, {description: values}, credit)


def encode_bands(grid: Grid, bands: Mapping[str, Floats], credit: str | None, units: Sequence[str] = ()) -> bytes:
    """The same with several bands, by their descriptions, and with their `units` if some are not in metres."""
    from rasterio.io import MemoryFile

    height, width = grid.shape
    with MemoryFile() as memory:
        with memory.open(
            driver="COG",
            height=height,
            width=width,
            count=len(bands),
            dtype="float32",
            crs=grid.crs,
            transform=grid.transform,
            nodata=NO_DATA,
            compress="deflate",
            level=1,
            predictor="yes",
            blocksize=256,
            overview_resampling="average",
        ) as raster:
            values = np.array(list(bands.values()), np.float32)
            values[np.isnan(values)] = NO_DATA
            raster.write(values)
            raster.units, raster.descriptions = tuple(units) or ("m",) * len(bands), tuple(bands)
            if credit:
                raster.update_tags(TIFFTAG_COPYRIGHT=credit)
        return bytes(memory.read())


def encode_geopackage(layer: str, crs: str, shapes: Sequence[Any], kind: str, columns: Mapping[str, Any]) -> bytes:
    """A GeoPackage with one layer."""
    import pyogrio
    import shapely

    buffer = io.BytesIO()
    arrays = [np.asarray(values) for values in columns.values()]
    arrays = [array.astype(object) if array.dtype.kind == "U" else array for array in arrays]
    wkb = shapely.to_wkb(np.array(shapes, object))
    options = {"SPATIAL_INDEX": "YES" if len(shapes) > MAX_UNINDEXED_FEATURES else "NO"}
    pyogrio.raw.write(
        buffer,
        wkb,
        arrays,
        list(columns),
        layer=layer,
        driver="GPKG",
        geometry_type=kind,
        crs=crs,
        layer_options=options,
    )
    return buffer.getvalue()


def encode_gpx(routes: Mapping[str, Any]) -> bytes:
    """A GPX 1.1 file with a route for each named line of longitudes and latitudes."""
    from xml.etree import ElementTree

    root = ElementTree.Element("gpx", version="1.1", creator="icebed", xmlns="http://www.topografix.com/GPX/1/1")
    for name, line in routes.items():
        route = ElementTree.SubElement(root, "rte")
        ElementTree.SubElement(route, "name").text = name
        for lon, lat in line.coords:
            ElementTree.SubElement(route, "rtept", lat=f"{lat:.6f}", lon=f"{lon:.6f}")
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)
