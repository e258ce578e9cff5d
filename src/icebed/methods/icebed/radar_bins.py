"""Radar in folds, and averaged in bins."""

from dataclasses import dataclass

import numpy as np

from icebed.arrays import Floats, Indices
from icebed.numerics.groups import average_by_group, group_by_square, merge_close_points
from icebed.physics.thickness import PhysicsGrid
from icebed.records.site import Site
from icebed.records.training_set import make_generator
from icebed.settings.calibration import Survey

MIN_DIVISOR = 0.02
CORRECTION_TAPER_POWER = 0.25


@dataclass(frozen=True)
class RadarBins:
    """Radar averaged in small squares, none of which spans two folds."""

    member: Indices
    """The bin of each radar point."""
    weight: Floats
    taper: Floats
    """Of each radar point."""
    fold: Indices
    """Of each bin."""
    held_out: str
    """What the folds hold out: `profiles` or `blocks`."""

    def average_values(self, values: Floats) -> Floats:
        return average_by_group(values, self.member, self.weight)

    def compute_variance(self) -> Floats:
        """Of each bin's mean. Errors of neighbouring traces are alike, so a bin is as good as its best point."""
        best = np.zeros(len(self.fold))
        np.maximum.at(best, self.member, self.weight)
        return 1 / best

    def compute_divisor(self) -> Floats:
        """The process is of a departure before its taper, so each measurement and its error are divided by that."""
        return np.maximum(self.average_values(compute_correction_taper(self.taper)), MIN_DIVISOR)

    def compute_residuals(self, measured: Floats, untapered: Floats) -> Floats:
        """Of each bin, from the thickness at each radar point and an estimate of it."""
        return self.average_values(measured - self.taper * untapered) / self.compute_divisor()


def compute_correction_taper(taper: Floats) -> Floats:
    """Radar's corrections reach nearer to the margin than the physics does, since the margin's place is uncertain."""
    return taper**CORRECTION_TAPER_POWER


def bin_radar(site: Site, physics: PhysicsGrid, taper: Floats, settings: Survey, folds: int, seed: int) -> RadarBins:
    """Folds and bins follow from where the points lie, never from their thickness. `taper` is at the points."""
    radar = site.radar
    profiles: Indices = np.unique(radar.profile, return_inverse=True)[1]
    by_profile = bool(np.isfinite(radar.profile).all()) and 3 <= profiles.max() + 1 <= len(radar) / 5
    groups, side = profiles, settings.block_units * physics.unit_m
    while not by_profile and (groups := group_by_square(radar.points, side)).max() < 2 and side > physics.unit_m / 4:
        side /= 2
    fold = make_generator(seed, "aat").permutation(groups.max() + 1)[groups] % folds
    square = merge_close_points(radar.points, settings.max_bins, physics.grid.spacing / 2)
    keys, member = np.unique(square * folds + fold, return_inverse=True)
    error = np.where(np.isnan(radar.error), settings.error_units * physics.unit_m, radar.error)
    return RadarBins(
        member=member,
        weight=error**-2,
        taper=taper,
        fold=keys % folds,
        held_out="profiles" if by_profile else "blocks",
    )
