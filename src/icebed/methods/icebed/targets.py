"""What the networks learn: the physics' thickness in each working cell, and the radar."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from icebed.arrays import Floats, Indices
from icebed.methods.icebed.covariance import compute_perturbation_basis
from icebed.methods.icebed.divides import Neighbour, join_physics, read_neighbours
from icebed.methods.icebed.radar_bins import RadarBins, bin_radar
from icebed.physics.laws import REFERENCE_STRESS_PA
from icebed.physics.thickness import MIN_TAPER, PhysicsGrid, apply_physics
from icebed.records.layout import Layout
from icebed.records.site import Site
from icebed.records.training_set import TrainingSet
from icebed.records.values import PreparedGlacier, Resampler
from icebed.settings import Settings

PREDICTORS = (
    "enclosure",
    "centrality",
    "log_slope",
    "log_flux",
    "height",
    "convexity",
    "dome",
    "mass_balance",
    "dhdt",
)
RADAR_SCATTER_UNITS = 0.2
"""How far even exact radar lies from any smooth function of the predictors, in H."""


class Transferred(NamedTuple):
    """What other glaciers' radar has done to this one's level."""

    factor: float = 1
    variance_left: float = 1


@dataclass(frozen=True, kw_only=True)
class PhysicsGlacier(PreparedGlacier):
    physics: PhysicsGrid
    taper: Floats
    """For each ice cell of the site's own grid: 0 at a rock margin, rising to 1."""
    neighbours: list[Neighbour]
    bins: RadarBins | None
    """Where there is radar."""
    transferred: Transferred = field(default_factory=Transferred)

    def cut_to(self, site: Site, layout: Layout, resample: Resampler) -> Self:
        return replace(super().cut_to(site, layout, resample), taper=resample(self.taper))


def make_targets(
    site: Site, layout: Layout, settings: Settings, folds: int
) -> tuple[PhysicsGlacier, dict[str, TrainingSet]]:
    physics = apply_physics(site, settings.targets.physics)
    neighbours = read_neighbours(site, physics, settings, folds)
    joined, bins = join_physics(physics, neighbours), None
    if site.radar:
        taper = physics.compute_taper(site.radar.points, joined)
        bins = bin_radar(site, physics, taper, settings.targets.survey, folds, settings.seed)
    glacier = PhysicsGlacier(
        method="icebed",
        site=replace(site, touching=()),
        layout=layout,
        physics=physics,
        taper=physics.compute_taper(site.grid.get_centres(site.ice), joined).astype(np.float32),
        neighbours=neighbours,
        bins=bins,
    )
    return glacier, _build_training_sets(site, physics, bins, settings)


def _build_training_sets(
    site: Site, physics: PhysicsGrid, bins: RadarBins | None, settings: Settings
) -> dict[str, TrainingSet]:
    """ABT's rows are the working cells. AAT's add the bins of radar.

    Both learn the thickness before its taper, and at one stress, since no predictor tells one basin from another.
    The factors of the speed and of the priors are left out likewise, and a run learns how its own weights depart from
    that.
    """
    names = [*PREDICTORS, *(f"prior_pattern_{k}" for k in range(1, len(physics.prior_weights)))]
    predictors = np.column_stack([physics.fields[name] for name in names if name in physics.fields])
    gain = (physics.fields["stress_pa"] / REFERENCE_STRESS_PA) ** settings.targets.physics.stress_power
    gain = gain * physics.fields.get("prior_factor", 1) * np.exp(physics.fields.get("velocity", 0))
    modelled, doubts = physics.thickness / gain, compute_perturbation_basis(physics, settings.targets.doubts)

    def build_training_set(model: str, points: Floats, targets: Floats, weights: Floats, folds: Indices) -> TrainingSet:
        count = len(modelled) + len(points)
        return TrainingSet(
            model=model,
            points=np.vstack([physics.centres, points]),
            predictors=np.vstack([predictors, physics.interpolate_values(predictors, points)]),
            targets=np.r_[modelled, targets / physics.interpolate_values(gain, points)],
            offset=np.zeros(count),
            gain=np.r_[gain, physics.interpolate_values(gain, points)],
            on_ice=np.ones(count, bool),
            radar_weights=weights,
            radar_expected=physics.interpolate_values(modelled, points),
            radar_trust=len(points) / (len(points) + settings.targets.survey.half_trust),
            radar_folds=folds,
            radar_used=np.full(len(site.radar), len(points) > 0),
            doubts=np.vstack([doubts, physics.interpolate_values(doubts, points)]),
        )

    found = {"abt": build_training_set("abt", np.empty((0, 2)), np.empty(0), np.empty(0), np.empty(0, int))}
    if bins:
        taper = np.maximum(bins.average_values(bins.taper), MIN_TAPER)
        weights = taper**2 / (bins.compute_variance() + (RADAR_SCATTER_UNITS * physics.unit_m) ** 2)
        found["aat"] = build_training_set(
            "aat",
            bins.average_values(site.radar.points),
            bins.average_values(site.radar.thickness) / taper,
            weights,
            bins.fold,
        )
    return found
