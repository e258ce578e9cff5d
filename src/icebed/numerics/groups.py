"""Grouping points by the squares that they lie in."""

import numpy as np

from icebed.arrays import Floats, Indices


def group_by_square(points: Floats, side: float) -> Indices:
    """For each point, the number of its square, counting only squares that hold a point."""
    return np.unique(_compute_square_keys(_compute_offsets(points), side), return_inverse=True)[1]


def merge_close_points(points: Floats, max_count: int, side: float) -> Indices:
    """Groups of points by squares of at least `side`, made larger until there are at most `max_count` groups."""
    offsets = _compute_offsets(points)
    while np.count_nonzero(np.diff(np.sort(keys := _compute_square_keys(offsets, side)))) >= max_count:
        side *= 1.2
    return np.unique(keys, return_inverse=True)[1]


def _compute_offsets(points: Floats) -> list[Floats]:
    return [axis - axis.min() for axis in points.T]


def _compute_square_keys(offsets: list[Floats], side: float) -> Indices:
    """A number that only the points of one square share."""
    column, row = ((axis / side).astype(np.int64) for axis in offsets)
    return column * (row.max() + 1) + row


def average_by_group(values: Floats, groups: Indices, weights: Floats | None = None) -> Floats:
    """The mean of each group, along the first axis."""
    if values.ndim > 1:
        return np.column_stack([average_by_group(column, groups, weights) for column in values.T])
    return np.bincount(groups, values if weights is None else values * weights) / np.bincount(groups, weights)
