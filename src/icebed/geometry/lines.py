"""Lines as arrays of (easting, northing)."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from icebed.arrays import Floats


def compute_distances(line: Floats) -> Floats:
    """Metres along the line to each vertex."""
    return np.r_[0, np.cumsum(np.hypot(*np.diff(line, axis=0).T))]


def resample_line(line: Floats, step: float) -> Floats:
    """Evenly spaced points from end to end, about `step` apart."""
    along = compute_distances(line)
    requested = np.linspace(0, along[-1], max(round(along[-1] / step), 2) + 1)
    return np.column_stack([np.interp(requested, along, axis) for axis in line.T])


def smooth_line(line: Floats, vertices: float) -> Floats:
    """The line blurred over about so many vertices, with its ends kept."""
    pad = len(line) - 1
    extended = np.pad(line, ((pad, pad), (0, 0)), mode="reflect", reflect_type="odd")
    return gaussian_filter1d(extended, min(vertices, len(line) / 8), axis=0)[pad:-pad]


def compute_tangents(line: Floats) -> Floats:
    steps = np.gradient(line, axis=0)
    return steps / np.maximum(np.hypot(*steps.T), 1e-12)[:, None]


def rotate_vectors(directions: Floats, radians: Floats | float) -> Floats:
    """Unit vectors turned anticlockwise."""
    east, north = directions[..., 0], directions[..., 1]
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([east * cos - north * sin, east * sin + north * cos], -1)
