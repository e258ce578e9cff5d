"""Ordinary kriging with PyKrige's variogram, evaluated tile by tile.

Seen from one tile, the variogram to a far point is a smooth function, so it is taken at a few Chebyshev nodes and
interpolated; near points enter exactly. Every point still takes part in every cell, at a fraction of the cost.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.linalg import LinAlgWarning, inv
from scipy.spatial.distance import cdist

from icebed.arrays import Floats, Indices
from icebed.kriging.parallel import map_tiles
from icebed.settings.calibration import Kriging

NODES = 5
NEAR = 1.8
"""Points within this many half-sides of a tile's middle, along both axes, are near."""
TILES = 100
MAX_TILE_CELLS = 16_000


@dataclass(frozen=True)
class Variogram:
    model: str
    parameters: list[float]
    """Partial sill, range and nugget, as PyKrige defines them."""
    function: Callable[[list[float], Floats], Floats]

    def __call__(self, first: Floats, second: Floats) -> Floats:
        distance = cdist(first, second)
        return np.where(distance > 1e-10, self.function(self.parameters, distance), 0)


def fit_variogram(points: Floats, values: Floats, settings: Kriging, least_range_m: float = 0) -> Variogram:
    """PyKrige's fit. Its range can fall far below the first lag, where it means nothing, so a least one is given."""
    from pykrige.ok import OrdinaryKriging

    model = OrdinaryKriging(*points.T, values, variogram_model=settings.covariance, nlags=settings.lags, weight=True)
    sill, range_m, nugget = model.variogram_model_parameters.tolist()
    return Variogram(settings.covariance, [sill, max(range_m, least_range_m), nugget], model.variogram_function)


def krige_cells(
    points: Floats, values: Floats, variogram: Variogram, cells: Floats, spacing: float, threads: int = 1
) -> Floats:
    """Estimate and variance, (2, cells), at the centres of cells of a grid with the given spacing."""
    count = len(points)
    system = np.ones((count + 1, count + 1))
    system[:count, :count], system[count, count] = variogram(points, points), 0
    with warnings.catch_warnings(action="error", category=LinAlgWarning):
        inverse = inv(system, overwrite_a=True, check_finite=False)
    weights = inverse[:, :count] @ values
    side = spacing * np.ceil(np.sqrt(np.clip(len(cells) / TILES, 4 * NODES**2, MAX_TILE_CELLS)))
    nodes = chebpts1(NODES)
    lattice = np.stack(np.meshgrid(nodes, nodes, indexing="ij"), -1).reshape(-1, 2)
    to_lagrange = np.linalg.inv(chebvander(nodes, NODES - 1))

    def krige_tile(indices: Indices) -> Floats:
        here = cells[indices]
        middle = (here.min(axis=0) + here.max(axis=0)) / 2
        close = np.abs(points - middle).max(axis=1) < NEAR * side / 2
        if variogram.model == "spherical":  # It has a corner at its range.
            close |= np.abs(np.hypot(*(points - middle).T) - variogram.parameters[1]) < side / 2**0.5
        near = np.flatnonzero(close)
        far = np.vstack([variogram(points, middle + lattice * side / 2), np.ones(NODES**2)])
        far[near] = 0
        solved = inverse @ far
        form = np.block([[inverse[np.ix_(near, near)], solved[near]], [solved[near].T, far.T @ solved]])
        east, north = (chebvander(axis, NODES - 1) @ to_lagrange for axis in ((here - middle) / (side / 2)).T)
        basis = np.hstack([variogram(here, points[near]), (east[:, :, None] * north[:, None]).reshape(len(here), -1)])
        estimate = basis @ np.r_[weights[near], weights @ far]
        return np.stack([estimate, np.maximum(np.einsum("ij,ij->i", basis @ form, basis), 0)])

    return map_tiles(krige_tile, cells, side, threads)
