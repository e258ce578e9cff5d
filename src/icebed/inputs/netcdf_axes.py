"""The georeferencing of NetCDF variables whose axes GDAL does not recognise, or that are stored as (x, y)."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from affine import Affine

from icebed.exceptions import InputError

AXIS_NAMES = {
    "x": r"x[1c]?|x_?coord\w*|lon|longitude|east(ing)?|projection_x_coordinate",
    "y": r"y[1c]?|y_?coord\w*|lat|latitude|north(ing)?|projection_y_coordinate",
}
SPACING_TOLERANCE = 0.05
"""In cells. Coordinates are often stored in single precision."""


class Axes(NamedTuple):
    transform: Affine
    """Of the values in their stored order, with x along the columns."""
    transposed: bool
    """Whether x runs along the stored rows."""
    is_lonlat: bool


def read_axes(path: Path, variable: str) -> Axes | None:
    """Return None where the variable's last two dimensions have no coordinates that are named as x and y."""
    from netCDF4 import Dataset

    with Dataset(path) as dataset:
        dimensions = dataset[variable].dimensions[-2:] if variable in dataset.variables else ()
        coordinates = {_identify_axis(dataset[name]): dataset[name] for name in dimensions if name in dataset.variables}
        if coordinates.keys() != {"x", "y"}:
            return None
        (west, dx), (north, dy) = (_compute_edge_and_step(coordinates[axis], path) for axis in "xy")
        is_lonlat = coordinates["x"].name.lower().startswith("lon")
        return Axes(Affine(dx, 0, west, 0, dy, north), list(coordinates) == ["x", "y"], is_lonlat)


def _identify_axis(coordinate: Any) -> str:
    names = [str(getattr(coordinate, key, "")).lower() for key in ("axis", "standard_name", "name")]
    return next((axis for name in names for axis, pattern in AXIS_NAMES.items() if re.fullmatch(pattern, name)), "")


def _compute_edge_and_step(coordinate: Any, path: Path) -> tuple[float, float]:
    values = np.asarray(coordinate[:], float) * (1000 if getattr(coordinate, "units", "") == "km" else 1)
    regular, step = np.linspace(values[0], values[-1], max(len(values), 2), retstep=True)
    if not step or np.abs(values - regular).max() > SPACING_TOLERANCE * abs(step):
        raise InputError(f"{path}: the axis `{coordinate.name}` is not evenly spaced. Resample it to a regular grid.")
    return float(values[0] - step / 2), float(step)
