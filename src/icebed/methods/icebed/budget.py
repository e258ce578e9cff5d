"""How far the Gaussian process's map may be off: in each cell, in any mean of cells, and in volume."""

from dataclasses import dataclass, replace

import numpy as np

from icebed.arrays import Floats
from icebed.kriging.process import (
    Posterior,
    ProcessPoints,
    compute_covariance,
    compute_prior_variance,
    correlate_levels,
)
from icebed.methods.icebed.covariance import build_interior_points, sample_physics
from icebed.methods.icebed.map import ProcessMap
from icebed.methods.icebed.targets import PhysicsGlacier, Transferred
from icebed.numerics.groups import average_by_group, merge_close_points
from icebed.physics.laws import AREA_POWER
from icebed.physics.thickness import PhysicsGrid
from icebed.records.values import ErrorBudget
from icebed.settings.options import Errors

MAX_GROUPS = 300
MAX_CELLS = 20_000


@dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """The posterior, scaled cell by cell to the errors seen on the benchmark and to this glacier's own misfit."""

    physics: PhysicsGrid
    spread: Floats
    posterior: Posterior
    factor: Floats
    """On the posterior's standard deviation, for each working cell."""

    def build_process_points(self, points: Floats | None = None) -> ProcessPoints:
        return build_interior_points(sample_physics(self.physics, self.spread, points), self.posterior.settings)

    def compute_covariance(self, points: Floats) -> Floats:
        """Of the untapered thickness at the points, in m²."""
        factor = self.physics.interpolate_values(self.factor, points)
        return self.posterior.compute_covariance(self.build_process_points(points)) * np.outer(factor, factor)

    def compute_mean_error(self, points: Floats, taper: Floats) -> float:
        """The standard deviation of the mean thickness at the points."""
        centres, weights = _group_points(points, taper, self.physics)
        return float(np.sqrt(np.abs(weights @ self.compute_covariance(centres) @ weights)))


@dataclass(frozen=True, kw_only=True)
class CorrelatedBudget(ErrorBudget):
    error_model: ErrorModel


def _group_points(points: Floats, taper: Floats, physics: PhysicsGrid) -> tuple[Floats, Floats]:
    """A few hundred places, and the weights that give the mean tapered thickness at the points from theirs."""
    stride = len(points) // MAX_CELLS + 1
    groups = merge_close_points(points[::stride], MAX_GROUPS, physics.grid.spacing)
    return average_by_group(points[::stride], groups), np.bincount(groups, taper[::stride]) / len(groups)


def compute_level_error(physics: PhysicsGrid, settings: Errors) -> float:
    """Return the relative error of a basin's level without radar.

    Priors narrow it, and their disagreement widens it.
    """
    disagreement = np.average(physics.fields["prior_level"], weights=physics.thickness) if physics.prior_weights else 0
    return float(np.hypot(settings.unsurveyed * _compute_prior_factor(physics, settings), disagreement))


def _compute_prior_factor(physics: PhysicsGrid, settings: Errors) -> float:
    support = np.average(physics.fields["prior_support"], weights=physics.thickness) if physics.prior_weights else 0
    return float(settings.with_priors**support)


def calibrate_errors(glacier: PhysicsGlacier, kriged: ProcessMap, settings: Errors) -> ErrorModel:
    """Near radar the factor follows the radar's own misfit. Far from it, the level has the benchmark's error."""
    physics, site = glacier.physics, glacier.site
    model = ErrorModel(physics=physics, spread=kriged.spread, posterior=kriged.posterior, factor=np.empty(0))
    centres, weights = _group_points(site.grid.get_centres(site.ice), glacier.taper, physics)
    coordinates, volumes = (
        model.build_process_points(centres),
        weights * physics.interpolate_values(physics.thickness, centres),
    )
    level_error = compute_level_error(physics, settings)
    expected = level_error**2 * np.sum(np.outer(volumes, volumes) * correlate_levels(coordinates, coordinates))
    far = np.sqrt(
        expected / (weights @ compute_covariance(coordinates, coordinates, kriged.posterior.settings) @ weights)
    )
    misfit = (settings.misfit_points + kriged.facts["misfit"]) / (settings.misfit_points + kriged.facts["points"])
    near = settings.surveyed * np.sqrt(misfit)
    factor = near + max(far - near, 0) * kriged.own_unknown if kriged.facts["points"] else far
    transferred = Transferred(**kriged.facts["transfer"])
    factor = factor * transferred.factor * np.sqrt(transferred.variance_left)
    return replace(model, factor=factor * np.sqrt(kriged.unknown / np.maximum(kriged.own_unknown, 1e-12)))


def compute_error_budget(
    glacier: PhysicsGlacier, kriged: ProcessMap, _scores: object, settings: Errors
) -> CorrelatedBudget:
    site, physics, process = glacier.site, glacier.physics, kriged.posterior.settings
    model, centres = calibrate_errors(glacier, kriged, settings), site.grid.get_centres(site.ice)
    cells, mean_m = model.build_process_points(), float(kriged.thickness.mean())
    variance = kriged.own_unknown * compute_prior_variance(cells, process) + (process.nugget * cells.size) ** 2
    pattern = settings.pattern * _compute_prior_factor(physics, settings)
    of_cells = np.hypot(model.factor * np.sqrt(variance), pattern * cells.size * kriged.unknown)
    deviation, unknown = physics.interpolate_values(np.column_stack([of_cells, kriged.unknown]), centres).T
    wave_speed = settings.velocity_share * kriged.thickness * (1 - unknown)
    of_map = model.compute_mean_error(centres, glacier.taper)
    return CorrelatedBudget(
        # The margin's own place is uncertain, so the error does not taper to nothing as the thickness does.
        cells=np.hypot(deviation * np.sqrt(glacier.taper), wave_speed),
        terms={
            "map": of_map,
            "radar_velocity": float(wave_speed.mean()),
            "outline": settings.area_share * AREA_POWER * mean_m,
        },
        area_m=settings.area_share * mean_m,
        level_fraction=float(unknown.mean()),
        error_model=model,
    )
