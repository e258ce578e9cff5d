"""Random fields with the roughness of real beds, for the lakes and for a basin's drawn beds."""

from functools import lru_cache

import numpy as np
from scipy import fft

from icebed.arrays import Floats

ROUGHNESS = 0.28
"""Standard deviation of the bed's short-range departure from any estimate of it, in mean thicknesses."""
SHORT_RANGE, LONG_RANGE = 0.85, 8
"""In thicknesses, averaged by volume.

These and the above match the residuals of four dense surveys: see benchmarks/lakes.py.
"""
AMPLITUDE_SCATTER = 0.35
"""Beds differ in roughness, so that of each draw has a log-normal factor with this deviation and a mean square of one.
"""


def average_by_volume(thickness: Floats) -> float:
    """Return Σh² / Σh, the thickness where most of the ice is."""
    return float(np.square(thickness, dtype=float).sum() / max(thickness.sum(dtype=float), 1e-30))


def draw_bed_scores(
    shape: tuple[int, ...], thickness_cells: float, relative_error: float, level: float, random: np.random.Generator
) -> Floats:
    """Return standard scores of the thickness in each cell, without the part that the whole glacier shares.

    The field is the sum of two with Matérn's correlation of order 1, (d / ℓ) K₁(d / ℓ), and over many draws has
    the variance 1 − level².

    Args:
        shape: Of the grid.
        thickness_cells: The glacier's thickness as `average_by_volume` gives it, in cells.
        relative_error: The root mean square of the cells' errors, over the mean thickness.
        level: The volume's error over the sum of the cells' errors, from 0 to 1.
        random: The source of the noise.
    """
    variance = 1 - min(level, 1) ** 2
    short = min(variance, (ROUGHNESS / max(relative_error, 1e-9)) ** 2)
    padded = tuple(fft.next_fast_len(size, real=True) for size in shape)
    factor = np.exp(AMPLITUDE_SCATTER * random.normal() - AMPLITUDE_SCATTER**2)
    rough, broad = _compute_spectra(padded, thickness_cells)
    amplitude = np.sqrt(short * factor**2 * rough + (variance - short) * broad, dtype=np.float32)
    field = fft.irfft2(fft.rfft2(random.standard_normal(padded, np.float32)) * amplitude, padded)
    return field[: shape[0], : shape[1]]


@lru_cache(maxsize=2)
def _compute_spectra(shape: tuple[int, int], thickness_cells: float) -> list[Floats]:
    """Return the power of each range for a variance of one, on the frequencies of `rfft2`."""
    squared = (2 * np.pi) ** 2 * np.add.outer(fft.fftfreq(shape[0]) ** 2, fft.fftfreq(shape[1]) ** 2)
    powers = (
        (squared > 0) / (1 + squared * (length * thickness_cells) ** 2) ** 2 for length in (SHORT_RANGE, LONG_RANGE)
    )
    return [power[:, : shape[1] // 2 + 1] / max(power.mean(), 1e-300) for power in powers]
