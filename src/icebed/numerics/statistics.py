"""Small statistics."""

import numpy as np

from icebed.arrays import Floats, Mask


def compute_correlation(first: Floats, second: Floats, use: Mask) -> Floats:
    """Pearson's R along the last axis, over the entries in `use`; NaN where either is constant."""
    count = np.maximum(use.sum(axis=-1, keepdims=True), 1)
    weights = use.astype(float)
    a, b = ((v - np.vecdot(v, weights)[..., None] / count) * weights for v in (first, second))
    scale = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.where(scale > 0, np.vecdot(a, b) / np.where(scale > 0, scale, 1), np.nan)


def add_in_quadrature(*terms: float) -> float:
    """The standard deviation of a sum of independent terms."""
    return float(np.sqrt(np.sum(np.square(terms))))
