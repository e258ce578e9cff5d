"""The ice flux per unit width that carries a mass balance from where it is gained to where it is lost."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve_triangular

from icebed.arrays import Floats, Mask
from icebed.numerics.groups import average_by_group
from icebed.numerics.stencils import CORNERS, SIDES, build_laplacian, find_neighbours, solve_sparse


def centre_balance(balance: Floats, ice: Mask) -> Floats:
    """The balance shifted to sum to zero on each separate part."""
    part = ndimage.label(ice)[0][ice] - 1
    return balance - average_by_group(balance, part)[part]


def compute_routed_flux(balance: Floats, heights: Floats, ice: Mask, spacing: float) -> Floats:
    """Each cell passes what it has to its lower neighbours, in proportion to their slope."""
    linked = find_neighbours(ice, SIDES + CORNERS)
    drops = np.where(linked >= 0, np.maximum(heights - heights[linked], 0), 0) / np.repeat([1, 2**0.5], 4)[:, None]
    shares = drops / np.maximum(drops.sum(axis=0), 1e-12)
    way, cell = np.nonzero(shares)
    # From the highest cell down, the system is triangular.
    order = np.argsort(-heights, kind="stable")
    rank = np.argsort(order).astype(np.int32)
    passing = sparse.csc_array((-shares[way, cell], (rank[linked[way, cell]], rank[cell])), (len(rank),) * 2)
    system = passing + sparse.eye_array(len(rank), format="csc")
    return np.maximum(spsolve_triangular(system, balance[order], unit_diagonal=True)[rank], 0) * spacing


def compute_potential_flux(balance: Floats, ice: Mask, spacing: float) -> Floats:
    """The smoothest flow that conserves mass: the gradient of ψ, where −∇²ψ is the balance.

    It needs no downhill path, so it carries ice over flats and hollows where routing loses it.
    """
    potential = solve_sparse(build_laplacian(ice, 1e-9), balance)
    linked = find_neighbours(ice, SIDES)
    steps = np.where(linked >= 0, potential[linked] - potential, 0)
    return np.hypot(steps[0] - steps[2], steps[1] - steps[3]) / 2 * spacing
