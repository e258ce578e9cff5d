"""The types of arrays and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
"""Of single or double precision."""
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.integer[Any]]
type Columns = dict[str, Any]
"""A table, as an array or a list for each column."""


def to_columns(rows: Sequence[Mapping[str, Any]], names: Sequence[str] = ()) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in names or rows[0]}
