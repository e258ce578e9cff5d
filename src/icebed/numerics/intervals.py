"""90% intervals of quantities that cannot be negative, and whose errors are skewed."""

import numpy as np

from icebed.arrays import Floats

Z90 = 1.645
MAX_LOG_ERROR = 2


def compute_volume_interval(volume: float, error: float) -> dict[str, float]:
    """With V exp(∓1.645 σ / V): a volume is as likely to be too great by some factor as too small by it."""
    factor = float(np.exp(Z90 * min(error / volume, MAX_LOG_ERROR))) if volume > 0 else 1
    interval = {"volume_p05_km3": volume / factor, "volume_p95_km3": volume * factor}
    return {"volume_km3": volume, "volume_error_km3": error} | interval


def compute_thickness_at_score(thickness: Floats, error: Floats, score: Floats | float) -> Floats:
    """The thickness so many standard deviations off, if it and its error together are log-normal."""
    shifted = thickness + error
    return np.maximum(shifted * np.exp(score * error / np.maximum(shifted, 1e-9)) - error, 0)


def compute_thickness_interval(thickness: Floats, error: Floats) -> Floats:
    """(2, cells)"""
    return np.stack([compute_thickness_at_score(thickness, error, score) for score in (-Z90, Z90)])
