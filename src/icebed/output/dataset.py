"""All of a glacier's layers as one dataset that follows the CF conventions."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from pyproj import CRS, Proj

from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.numerics.masks import to_raster
from icebed.output.formats import encode_json
from icebed.output.glacier import CHANGE_LAYER, LAYERS, Estimate
from icebed.records.grid import Grid
from icebed.records.values import Change

SAME_PLACE_DEGREES = 1e-5
STANDARD_NAMES = {
    "thickness": "land_ice_thickness",
    "uncertainty": "land_ice_thickness standard_error",
    "bed": "bedrock_altitude",
    "surface": "surface_altitude",
}


def build_dataset(estimate: Estimate) -> xarray.Dataset:
    grid, layers = estimate.build_maps(estimate.final)
    layers["surface"] = layers["bed"] + layers["thickness"]
    if len(estimate.results) > 1:
        layers |= {f"{name}_abt": values for name, values in estimate.build_maps(estimate.results["abt"])[1].items()}
    variables = {}
    for name, values in layers.items():
        kind = name.removesuffix("_abt")
        about = {"long_name": LAYERS.get(kind, "Surface elevation") + " without radar" * (kind != name), "units": "m"}
        about |= {"standard_name": STANDARD_NAMES[kind]} if kind in STANDARD_NAMES else {}
        variables[name] = (("y", "x"), values, about)
    ice = np.isfinite(layers["thickness"])
    for name, difference in estimate.compute_differences().items():
        about = {"long_name": f"Ice thickness minus that of {name}", "units": "m"}
        variables["minus_" + re.sub(r"\W", "_", name, flags=re.ASCII)] = (("y", "x"), to_raster(difference, ice), about)
    coordinates = build_axes(grid)
    mapping = build_grid_mapping(grid)
    if "grid_mapping_name" not in mapping:
        coordinates |= _build_lonlat_coordinates(grid)
    summary = estimate.build_summary(estimate.final)
    attributes = {name: value for name, value in summary.items() if isinstance(value, str | int | float)}
    attributes |= {"title": f"Ice thickness of {summary['name']}", "history": f"Made by icebed {summary['version']}"}
    attributes |= {"Conventions": "CF-1.8", "cautions": "\n".join(summary["cautions"])}
    attributes |= {"summary_json": encode_json(summary).decode(), "references": estimate.site.facts["credit"] or ""}
    result = xarray.Dataset(variables, coordinates | {"crs": ((), np.int32(0), mapping)}, attributes)
    for variable in result.data_vars.values():
        variable.attrs["grid_mapping"] = "crs"
    return result


def build_change_dataset(change: Change) -> xarray.Dataset:
    """Return the map of the change, and its table along the dimension `band`."""
    about = {"long_name": CHANGE_LAYER, "units": "m", "grid_mapping": "crs"}
    variables = {name: ("band", values) for name, values in change.bands.items()}
    coordinates = build_axes(change.grid) | {"crs": ((), np.int32(0), build_grid_mapping(change.grid))}
    return xarray.Dataset({"thickness_change": (("y", "x"), change.metres, about)} | variables, coordinates)


def build_axes(grid: Grid) -> dict[str, Any]:
    """The dimension, values and attributes of x and y."""
    rows, columns = (np.arange(count) for count in grid.shape)
    centres = {"x": grid.to_points(0 * columns, columns)[:, 0], "y": grid.to_points(rows, 0 * rows)[:, 1]}
    return {
        name: (name, values, {"standard_name": f"projection_{name}_coordinate", "units": "m", "axis": name.upper()})
        for name, values in centres.items()
    }


def build_grid_mapping(grid: Grid) -> dict[str, Any]:
    """The CRS as CF attributes. Where they would misplace the grid, as for the Swiss projections, as WKT alone."""
    crs = CRS(grid.crs)
    with warnings.catch_warnings(action="ignore"):  # pyproj warns of what it loses.
        attributes = crs.to_cf()
    if "grid_mapping_name" not in attributes:
        return attributes
    rebuilt = CRS.from_cf({name: value for name, value in attributes.items() if name != "crs_wkt"})
    x, y = grid.bounds[::2], grid.bounds[1::2]
    true, read = (Proj(each)(x, y, inverse=True) for each in (crs, rebuilt))
    return (
        attributes if np.allclose(true, read, rtol=0, atol=SAME_PLACE_DEGREES) else {"crs_wkt": attributes["crs_wkt"]}
    )


def _build_lonlat_coordinates(grid: Grid) -> dict[str, Any]:
    """Of each cell, which is how CF places a grid whose projection it cannot name."""
    points = np.moveaxis(grid.to_points(*np.indices(grid.shape)), -1, 0)
    lon, lat = get_transformer(grid.crs, LONLAT).transform(*points)
    return {
        "lon": (("y", "x"), lon, {"standard_name": "longitude", "units": "degrees_east"}),
        "lat": (("y", "x"), lat, {"standard_name": "latitude", "units": "degrees_north"}),
    }


def encode_netcdf(data: xarray.Dataset) -> bytes:
    encoding = {
        name: {"zlib": True, "complevel": 1} if data[name].ndim == 2 else {"_FillValue": None}
        for name in data.variables
    }
    with tempfile.TemporaryDirectory() as directory:
        data.reset_coords("crs").to_netcdf(path := Path(directory) / "layers.nc", engine="netcdf4", encoding=encoding)
        return path.read_bytes()
