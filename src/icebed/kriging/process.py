"""The Gaussian process of a field's departure from an estimate of it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.spatial.distance import cdist

from icebed.arrays import Floats, Indices, Mask
from icebed.kriging.levels import compute_level_correlation
from icebed.kriging.parallel import map_tiles
from icebed.settings.calibration import Process

TILE_UNITS = 12
PAIRS_PER_BLOCK = 15_000
"""So many stay in the processor's cache, which makes them several times faster."""


@dataclass(frozen=True)
class ProcessPoints:
    """Points as the covariance sees them."""

    position: Floats
    """In units of H."""
    flow: Floats
    traits: Floats
    """Whatever else makes points alike, each times its weight."""
    size: Floats
    """Metres that a departure of one amounts to here."""
    centre: Floats
    """Of the region that shares one level with this point, in metres."""
    spread: Floats
    """(points, members): an ensemble's departures in metres, whose products add to the covariance."""

    def __getitem__(self, which: Indices | Mask | slice) -> ProcessPoints:
        return ProcessPoints(*(getattr(self, part.name)[which] for part in fields(self)))


def compute_covariance(first: ProcessPoints, second: ProcessPoints, settings: Process) -> Floats:
    """In m²: that of the ensemble, and of the departure from it."""
    found = first.spread @ second.spread.T
    block = PAIRS_PER_BLOCK // max(len(second.size), 1) + 1
    for start in range(0, len(first.size), block):
        rows, later = slice(start, start + block), slice(start + block, None)
        columns = slice(start if first is second else 0, None)
        found[rows, columns] += _compute_departure_covariance(first[rows], second[columns], settings)
        if first is second:
            found[later, rows] = found[rows, later].T
    return found


def _compute_departure_covariance(first: ProcessPoints, second: ProcessPoints, settings: Process) -> Floats:
    """The covariance of a shared level, a broad part that follows the traits, and a local part.

    Distances shrink along the flow. Each pair uses the mean of its two ellipses, with Paciorek and Schervish's factor,
    which keeps the matrix positive definite where the flow turns.
    """
    stretch = settings.along_flow**2 - 1
    east, north = (first.position[:, i, None] - second.position[:, i] for i in (0, 1))
    xx, yy, xy = (
        np.add.outer(*((i == j) / 2 + stretch / 2 * each.flow[:, i] * each.flow[:, j] for each in (first, second)))
        for i, j in ((0, 0), (1, 1), (0, 1))
    )
    determinant = xx * yy - xy * xy
    squared = ((yy * east - 2 * xy * north) * east + xx * north * north) / determinant
    own = [(1 + stretch * (each.flow**2).sum(axis=1)) ** 0.25 for each in (first, second)]
    unlike = cdist(first.traits, second.traits, "sqeuclidean")
    varying = settings.broad**2 * np.exp(-np.sqrt(squared / settings.broad_units**2 + unlike))
    ranges = np.sqrt(3 * squared) / settings.local_units
    varying += settings.local**2 * (1 + ranges) * np.exp(-ranges)  # Matérn's, of order 3/2
    relative = settings.shared**2 * correlate_levels(first, second) + varying * np.outer(*own) / np.sqrt(determinant)
    return relative * np.outer(first.size, second.size)


def correlate_levels(first: ProcessPoints, second: ProcessPoints) -> Floats | float:
    """The correlation of the points' levels."""
    centres = np.vstack([first.centre, second.centre])
    if not len(centres) or np.ptp(centres, axis=0).max() < 1:
        return 1
    return compute_level_correlation(cdist(first.centre, second.centre))


def compute_prior_variance(where: ProcessPoints, settings: Process) -> Floats:
    return (settings.shared**2 + settings.broad**2 + settings.local**2) * where.size**2 + (where.spread**2).sum(axis=1)


@dataclass(frozen=True)
class Posterior:
    """The process given measurements at `known` with independent errors of variance `noise`. There may be none."""

    settings: Process
    known: ProcessPoints
    noise: Floats

    def __getstate__(self) -> dict[str, object]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def _without_ensemble(self) -> Floats:
        known = replace(self.known, spread=self.known.spread[:, :0])
        return compute_covariance(known, known, self.settings) + np.diag(self.noise)

    @cached_property
    def _whitener(self) -> Floats:
        """W, where WᵀW is the inverse of the system without the ensemble."""
        return dtrtri(cholesky(self._without_ensemble.T, lower=True, check_finite=False), lower=1, overwrite_c=1)[0]

    @cached_property
    def factor(self) -> Floats:
        system = self._without_ensemble + self.known.spread @ self.known.spread.T
        return cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)

    def whiten(self, values: Floats) -> Floats:
        return solve_triangular(self.factor, values, lower=True, check_finite=False) if len(values) else values

    def predict(self, where: ProcessPoints, whitened: Floats) -> Floats:
        """The departure and its variance, (2, places), from the residuals as `whiten` gives them."""
        reach = self.whiten(compute_covariance(self.known, where, self.settings))
        variance = compute_prior_variance(where, self.settings) - np.einsum("ij,ij->j", reach, reach)
        return np.stack([whitened @ reach, np.maximum(variance, 0)])

    def predict_by_tile(self, where: ProcessPoints, whitened: Floats, threads: int = 1) -> Floats:
        return map_tiles(lambda tile: self.predict(where[tile], whitened), where.position, TILE_UNITS, threads)

    def compute_member_weights(self, whitened: Floats) -> Floats:
        """How much of each of the ensemble's departures the measurements call for."""
        return self.whiten(self.known.spread).T @ whitened

    def compute_covariance(self, where: ProcessPoints) -> Floats:
        reach = self.whiten(compute_covariance(self.known, where, self.settings))
        return compute_covariance(where, where, self.settings) - reach.T @ reach

    def predict_held_out(self, held: Mask, residuals: Floats, spread: Floats) -> Floats:
        """The departure at some of the known places, from the others' residuals and an ensemble that never saw them.

        With P the inverse of the whole system, it is −P[held, held]⁻¹ P[held, others] times those residuals. Each
        ensemble enters by Woodbury's identity, so that one inversion serves all the folds.
        """
        own, members = self._whitener[:, held], self._whitener @ spread
        both = np.column_stack([own, self._whitener @ np.where(held, 0, residuals)])
        both -= members @ np.linalg.solve(np.eye(spread.shape[1]) + members.T @ members, members.T @ both)
        rows = own.T @ both
        return -np.linalg.solve(rows[:, :-1], rows[:, -1])
