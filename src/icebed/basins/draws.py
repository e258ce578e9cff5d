"""Plausible beds: each within the error map, with volumes that have the stated errors and their likeness."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from icebed.arrays import Floats
from icebed.basins.glaciers import Member, Window
from icebed.kriging.levels import draw_levels
from icebed.kriging.roughness import average_by_volume, draw_bed_scores
from icebed.numerics.intervals import compute_thickness_at_score
from icebed.products.totals import get_level_centres

MAX_LEVEL = 4
"""In standard deviations of a cell."""


@dataclass(frozen=True, kw_only=True)
class Draws:
    """Each cell of a draw is off by a standard score: its glacier's level, plus bumps."""

    members: list[Member]
    spacing_m: float
    seed: int
    levels: Floats
    """(draws, members)"""

    def compute_scores(self, draw: int, tile: Window) -> Floats:
        """Blended across the divides."""
        total, weights, bumps, squares = np.zeros((4, *(part.stop - part.start for part in tile)))
        for number, member in enumerate(self.members):
            if overlap := member.find_overlap(tile):
                weight = member.read_layers()["say"][overlap[1]]
                total[overlap[0]] += weight * self.levels[draw, number]
                bumps[overlap[0]] += (
                    weight * _draw_roughness(member, self.spacing_m, (self.seed, draw, number))[overlap[1]]
                )
                weights[overlap[0]] += weight
                squares[overlap[0]] += weight**2
        return total / np.maximum(weights, 1e-30) + bumps / np.sqrt(np.maximum(squares, 1e-30))


def plan_draws(members: list[Member], spacing_m: float, count: int, seed: int, shared: float) -> Draws:
    """Draw each glacier's volume, and find the level that gives it that volume with its bumps."""
    records, levels = [member.record for member in members], np.zeros((count, len(members)))
    of_level = np.array([record.summary["level_share_of_error"] for record in records])
    coordinates = get_level_centres(records)
    for draw in range(count):
        random = np.random.default_rng((seed, draw))
        alike = shared * random.normal() + np.sqrt(1 - shared**2) * draw_levels(coordinates, random)
        scores = of_level * alike + np.sqrt(1 - of_level**2) * random.normal(size=len(members))
        for number, (member, score) in enumerate(zip(members, scores)):
            levels[draw, number] = _solve_level(member, _draw_roughness(member, spacing_m, (seed, draw, number)), score)
    return Draws(members=members, spacing_m=spacing_m, seed=seed, levels=levels)


def _draw_roughness(member: Member, spacing_m: float, seed: tuple[int, ...]) -> Floats:
    """They have the variance that the level leaves to each cell."""
    summary, layers = member.record.summary, member.read_layers()
    of_level = summary["volume_error_km3"] * 1e9 / spacing_m**2 / layers["error"].sum(dtype=float)
    mean_m, random = summary["mean_thickness_m"], np.random.default_rng((*seed, 1))
    return draw_bed_scores(
        layers["cover"].shape,
        average_by_volume(layers["thickness"]) / spacing_m,
        summary["expected_rmse_m"] / mean_m,
        of_level,
        random,
    )


def _solve_level(member: Member, bumps: Floats, score: float) -> float:
    summary, layers = member.record.summary, member.read_layers()
    ice = layers["cover"] > 0
    thickness, error, bumps = layers["thickness"][ice], layers["error"][ice], bumps[ice]
    expected = thickness.sum(dtype=float) * np.exp(score * summary["volume_error_km3"] / summary["volume_km3"])

    def compute_excess(level: float) -> float:
        return float(compute_thickness_at_score(thickness, error, level + bumps).sum(dtype=float) - expected)

    low, high = compute_excess(-MAX_LEVEL), compute_excess(MAX_LEVEL)
    return -MAX_LEVEL * np.sign(low) if low * high > 0 else brentq(compute_excess, -MAX_LEVEL, MAX_LEVEL, xtol=1e-3)
