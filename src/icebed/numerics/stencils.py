"""Blurs and finite differences on the cells of a mask."""

from typing import Any

import numpy as np
from scipy import ndimage, sparse

from icebed.arrays import Floats, Indices, Mask

SIDES = ((0, 1), (1, 0), (0, -1), (-1, 0))
CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
AROUND = np.ones((3, 3))
WIDEST_BAND = 150


def blur_weighted(values: Any, weights: Floats | Mask, cells: float) -> Floats:
    """The Gaussian-weighted mean of the values that have weight; zero where none is near. Rasters may be stacked."""
    weights = weights.astype(float)
    total = ndimage.gaussian_filter(np.where(weights > 0, values, 0) * weights, cells, mode="constant", axes=(-2, -1))
    return total / np.maximum(ndimage.gaussian_filter(weights, cells, mode="constant"), 1e-12)


def blur_within(values: Floats, weights: Floats | Mask, cells: float) -> Floats:
    """The same in the cells that have weight, which is faster. Elsewhere its values mean nothing."""
    (box,) = ndimage.find_objects((weights > 0).view(np.uint8))
    blurred = np.zeros(values.shape)
    blurred[..., *box] = blur_weighted(values[..., *box], weights[box], cells)
    return blurred


def find_neighbours(mask: Mask, offsets: tuple[tuple[int, int], ...]) -> Indices:
    """For each offset and each cell of the mask, the number of the cell there, or -1 outside the mask."""
    numbers = np.full((mask.shape[0] + 2, mask.shape[1] + 2), -1)
    rows, columns = np.nonzero(np.pad(mask, 1))
    numbers[rows, columns] = np.arange(len(rows))
    return np.array([numbers[rows + down, columns + right] for down, right in offsets])


def build_laplacian(mask: Mask, leak: Floats | float) -> sparse.csc_array:
    """−∇² in cell units with no flow across the edge, plus `leak` on the diagonal.

    A leak of one for each side that faces out holds the value there at zero.
    """
    linked = find_neighbours(mask, SIDES)
    side, cell = np.nonzero(linked >= 0)
    adjacent = sparse.csc_array((np.ones(len(cell)), (cell, linked[side, cell])), (linked.shape[1],) * 2)
    return (sparse.diags_array((linked >= 0).sum(axis=0) + np.asarray(leak, float)) - adjacent).tocsc()


def count_facing_sides(mask: Mask, other: Mask) -> Floats:
    """For each cell of the mask, how many of its four sides face `other`."""
    return ndimage.convolve(other.astype(float), [[0, 1, 0], [1, 0, 1], [0, 1, 0]], mode="nearest")[mask]


def solve_sparse(matrix: sparse.csc_array, right: Floats) -> Floats:
    """For a symmetric positive definite matrix: as a band where that is narrow, as it is for most glaciers."""
    from scipy.linalg import solveh_banded
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    rank, entries = np.argsort(order), matrix.tocoo()
    column, below = rank[entries.col], rank[entries.row] - rank[entries.col]
    if below.max() > WIDEST_BAND:
        factors = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return factors.solve(right)
    band, lower = np.zeros((below.max() + 1, len(right)), order="F"), below >= 0
    band[below[lower], column[lower]] = entries.data[lower]
    return solveh_banded(band, right[order], overwrite_ab=True, lower=True, check_finite=False)[rank]
