"""The glacier's points as the Gaussian process sees them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from icebed.arrays import Floats
from icebed.kriging.process import Posterior, ProcessPoints, compute_prior_variance
from icebed.methods.icebed.radar_bins import RadarBins
from icebed.physics.terms import Fields
from icebed.physics.thickness import PhysicsGrid
from icebed.settings.calibration import PriorPerturbations, Process

MAX_SCORE = 2.5
"""A term counts as at most this many standard deviations from its mean, so that no run's ice thins to nothing."""


@dataclass(frozen=True, kw_only=True)
class PhysicsSample:
    """What one glacier's physics says at some points."""

    points: Floats
    fields: Fields
    spread: Floats
    """Of the ensemble, (points, members), in metres."""
    unit_m: float
    mean_thickness_m: float


def sample_physics(physics: PhysicsGrid, spread: Floats, points: Floats | None = None) -> PhysicsSample:
    """At the points, or in the working cells, for which `spread` is given."""
    return PhysicsSample(
        points=physics.centres if points is None else points,
        fields=physics.fields if points is None else physics.interpolate_fields(physics.fields, points),
        spread=spread.astype(float) if points is None else physics.interpolate_values(spread, points),
        unit_m=physics.unit_m,
        mean_thickness_m=float(physics.thickness.mean()),
    )


def compute_perturbation_basis(physics: PhysicsGrid, settings: PriorPerturbations) -> Floats:
    """(cells, terms): the fraction by which the thickness changes for one standard deviation of a run's draw.

    The terms are the powers of the physics, and the weights of any priors.
    """
    columns = []
    for name, fraction in settings:
        values = physics.fields[name]
        score = (values - values.mean()) / max(float(values.std()), 1e-3)
        columns.append(fraction * score.clip(-MAX_SCORE, MAX_SCORE))
    drawn = [values for name, values in physics.fields.items() if name.startswith(("prior_level", "prior_pattern"))]
    return np.column_stack(columns + drawn)


def build_process_points(sample: PhysicsSample, settings: Process) -> ProcessPoints:
    fields = sample.fields
    weights = {
        "centrality": settings.centrality,
        "log_slope": settings.slope,
        "convexity": settings.convexity,
        "height": settings.height,
        "bulge": settings.bulge,
    }
    return ProcessPoints(
        position=sample.points / sample.unit_m,
        flow=np.column_stack([fields["flow_east"], fields["flow_north"]]),
        traits=np.column_stack([fields[name] * weight for name, weight in weights.items()]),
        size=fields["thickness"] ** settings.size_power * sample.mean_thickness_m ** (1 - settings.size_power),
        centre=np.column_stack([fields["basin_east"], fields["basin_north"]]),
        spread=sample.spread,
    )


def compute_bin_spread(spread: Floats, thickness: Floats, bins: RadarBins, settings: Process) -> Floats:
    """The ensemble's departures as the radar sees them, and one more for ice that stays thick up to its margin."""
    tapered = np.minimum(bins.average_values(bins.taper) / bins.compute_divisor(), 1)
    return np.column_stack([spread * tapered[:, None], settings.margin * (1 - tapered) * thickness])


def build_interior_points(sample: PhysicsSample, settings: Process) -> ProcessPoints:
    """The points as if they were far from any margin."""
    return build_process_points(replace(sample, spread=np.pad(sample.spread, ((0, 0), (0, 1)))), settings)


def compute_posterior(at_bins: PhysicsSample, bins: RadarBins, settings: Process) -> Posterior:
    spread = compute_bin_spread(at_bins.spread, at_bins.fields["thickness"], bins, settings)
    known = build_process_points(replace(at_bins, spread=spread), settings)
    return Posterior(
        settings, known, (bins.compute_variance() + (settings.nugget * known.size) ** 2) / bins.compute_divisor() ** 2
    )


class CellEstimate(NamedTuple):
    """Thickness in some cells, in two parts that thin differently towards the margin."""

    physics: Floats
    """The ensemble's mean, or its members as the radar weighs them."""
    correction: Floats
    """What the radar adds to that."""
    unknown: Floats
    """The fraction of the variance that no radar explains."""

    @classmethod
    def from_physics(cls, thickness: Floats) -> CellEstimate:
        return cls(physics=thickness, correction=np.zeros(len(thickness)), unknown=np.ones(len(thickness)))


def krige_residuals(
    thickness: Floats, cells: PhysicsSample, posterior: Posterior, whitened: Floats, threads: int = 1
) -> CellEstimate:
    settings = posterior.settings
    where = build_interior_points(cells, settings)
    departure, variance = posterior.predict_by_tile(where, whitened, threads)
    *members, margin = posterior.compute_member_weights(whitened)
    physics = thickness + cells.spread @ members - settings.margin * margin * cells.fields["thickness"]
    unknown = np.minimum(variance / compute_prior_variance(where, settings), 1)
    return CellEstimate(physics=physics, correction=thickness + departure - physics, unknown=unknown)
