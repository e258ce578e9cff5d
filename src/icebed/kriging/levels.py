"""How alike the errors of two glaciers' levels are, by the distance between them."""

import numpy as np
from scipy.spatial import KDTree

from icebed.arrays import Floats
from icebed.numerics.groups import average_by_group

RANGES_M = {1.5e3: 0.5, 3e4: 0.2, 4e5: 0.3}
"""The fraction of the variance that is common over each range.

From GlaThiDa's mean thicknesses: benchmarks/levels.py.
"""
EARTH_RADIUS_M = 6.371e6
WAVES = 300
CUT_OFF_RANGES = 6
MAX_UNGROUPED = 2000


def convert_lonlat_to_ecef(degrees: Floats) -> Floats:
    """Rows of longitude and latitude as points in space, in metres."""
    lon, lat = np.radians(degrees).T
    return EARTH_RADIUS_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def compute_level_correlation(distance_m: Floats) -> Floats:
    """ρ = Σ wᵢ exp(−d / rᵢ)"""
    return np.sum([fraction * np.exp(-distance_m / reach) for reach, fraction in RANGES_M.items()], axis=0)


def compute_sum_variance(coordinates: Floats, errors: Floats) -> float:
    """Of errors with that correlation, at places in metres. Many places are first merged into cubes for each range."""
    variance = 0.0
    for reach, fraction in RANGES_M.items():
        cubes = np.arange(len(errors))
        if len(errors) > MAX_UNGROUPED:
            cubes = np.unique(coordinates // (reach / 2), axis=0, return_inverse=True)[1].ravel()
        centres, sums = average_by_group(coordinates, cubes), np.bincount(cubes, errors)
        first, second = KDTree(centres).query_pairs(CUT_OFF_RANGES * reach, output_type="ndarray").T
        alike = np.exp(-np.linalg.norm(centres[first] - centres[second], axis=1) / reach)
        within = sums @ sums - errors @ errors
        # Two places in one cube lie about half its side apart.
        variance += fraction * (errors @ errors + np.exp(-1 / 4) * within + 2 * (sums[first] * sums[second]) @ alike)
    return float(variance)


def draw_levels(coordinates: Floats, random: np.random.Generator) -> Floats:
    """Standard normal values with that correlation, as a sum of waves that are drawn from its spectrum."""
    ranges = random.choice(list(RANGES_M), WAVES, p=list(RANGES_M.values()))
    wavenumbers = random.normal(size=(3, WAVES)) / (np.abs(random.normal(size=WAVES)) * ranges)
    return np.sqrt(2 / WAVES) * np.cos(coordinates @ wavenumbers + random.uniform(0, 2 * np.pi, WAVES)).sum(axis=1)
