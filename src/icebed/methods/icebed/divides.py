"""One thickness on both sides of a divide.

Each glacier is estimated from its own outline and its own radar, and that estimate is carried some way past its
divides. Both sides then take the same weighted mean of the estimates, so they agree though they are run apart.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely
from scipy.spatial import KDTree

from icebed.arrays import Floats, Indices
from icebed.methods.icebed.covariance import (
    CellEstimate,
    PhysicsSample,
    compute_perturbation_basis,
    compute_posterior,
    krige_residuals,
    sample_physics,
)
from icebed.methods.icebed.radar_bins import RadarBins, bin_radar
from icebed.physics.edges import compute_divide_weight, sample_divide
from icebed.physics.terms import Fields
from icebed.physics.thickness import PhysicsGrid, apply_physics
from icebed.records.site import Site
from icebed.settings import Settings
from icebed.settings.calibration import Physics, Process

RADAR_REACH = 2
"""A surveyed glacier has a weight so many times further."""
CARRIED_FRACTION = 0.3
"""Of the radar's correction, far past a divide. It is what transfer gives glaciers 2 km apart."""
MIN_UNKNOWN = 0.02
BLENDED = ("thickness", "steepness")


@dataclass(frozen=True, kw_only=True)
class NeighboursRadar:
    at_cells: PhysicsSample
    at_bins: PhysicsSample
    bins: RadarBins
    residuals: Floats


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """What a touching glacier says of those of this one's working cells that are within its reach."""

    cells: Indices
    reaches: Floats
    """Each cell's distance from the divide, over the neighbour's reach without radar; negative on its side."""
    fields: Fields
    radar: NeighboursRadar | None


def read_neighbours(site: Site, physics: PhysicsGrid, settings: Settings, folds: int) -> list[Neighbour]:
    found = []
    for other in site.touching if settings.targets.physics.open_edges else ():
        theirs, divide = _get_physics_and_divide(other, settings.targets.physics)
        reach_m, furthest = settings.targets.physics.blend_units * theirs.unit_m, RADAR_REACH if other.radar else 1
        reaches = divide.query(physics.centres, distance_upper_bound=furthest * reach_m)[0] / reach_m
        if len(cells := np.flatnonzero(np.isfinite(reaches))):
            points = physics.centres[cells]
            reaches[cells[shapely.contains_xy(other.outline, *points.T)]] *= -1
            fields = theirs.interpolate_fields(
                {name: theirs.fields[name] for name in (*BLENDED, "basin_east", "basin_north")}, points
            )
            radar = _prepare_neighbour_radar(other, theirs, points, settings, folds) if other.radar else None
            found.append(Neighbour(cells=cells, reaches=np.maximum(reaches[cells], -1), fields=fields, radar=radar))
    return found


@lru_cache(maxsize=128)
def _get_physics_and_divide(site: Site, settings: Physics) -> tuple[PhysicsGrid, KDTree]:
    physics = apply_physics(site, settings)
    return physics, KDTree(sample_divide(site.outline, site.neighbours, physics.grid.spacing / 2))


def _prepare_neighbour_radar(
    site: Site, physics: PhysicsGrid, points: Floats, settings: Settings, folds: int
) -> NeighboursRadar:
    """The neighbour's networks are not trained here. What they would learn stands in for them."""
    radar = site.radar
    bins = bin_radar(site, physics, physics.compute_taper(radar.points), settings.targets.survey, folds, settings.seed)
    spread = physics.thickness[:, None] * compute_perturbation_basis(physics, settings.targets.doubts)
    return NeighboursRadar(
        at_cells=sample_physics(physics, spread, points),
        at_bins=sample_physics(physics, spread, bins.average_values(radar.points)),
        bins=bins,
        residuals=bins.compute_residuals(radar.thickness, physics.interpolate_values(physics.thickness, radar.points)),
    )


def join_physics(physics: PhysicsGrid, neighbours: list[Neighbour]) -> Fields:
    """The fields that the taper needs, with the neighbours' blended in."""
    total, sums = np.ones(len(physics.thickness)), {name: physics.fields[name].copy() for name in BLENDED}
    for neighbour in neighbours:
        fraction = compute_divide_weight(neighbour.reaches, 1)
        total[neighbour.cells] += fraction
        for name in BLENDED:
            sums[name][neighbour.cells] += fraction * neighbour.fields[name]
    return {name: values / total for name, values in sums.items()}


def join_estimates(own: CellEstimate, neighbours: list[Neighbour], settings: Process, with_radar: bool) -> CellEstimate:
    """From both sides of each divide. The estimate that radar bears out has the greater weight."""
    total = _compute_blend_weight(own)
    sums = total * np.array(own)
    for neighbour in neighbours:
        theirs, reach = CellEstimate.from_physics(neighbour.fields["thickness"]), 1
        if with_radar and (radar := neighbour.radar):
            posterior = compute_posterior(radar.at_bins, radar.bins, settings)
            theirs = krige_residuals(theirs.physics, radar.at_cells, posterior, posterior.whiten(radar.residuals))
            theirs = _fade_radar(theirs, neighbour)
            reach = RADAR_REACH
        weight = compute_divide_weight(neighbour.reaches, reach) * _compute_blend_weight(theirs)
        total[neighbour.cells] += weight
        sums[:, neighbour.cells] += weight * np.array(theirs)
    return CellEstimate(*sums / total)


def _fade_radar(estimate: CellEstimate, neighbour: Neighbour) -> CellEstimate:
    """A neighbour's radar counts in full at the divide, and beyond it only as far as two glaciers' errors are alike."""
    near = compute_divide_weight(np.maximum(neighbour.reaches, 0), 1)
    fade = CARRIED_FRACTION + (1 - CARRIED_FRACTION) * near
    plain = CellEstimate.from_physics(neighbour.fields["thickness"])
    return CellEstimate(*(before + fade * (after - before) for before, after in zip(plain, estimate)))


def _compute_blend_weight(estimate: CellEstimate) -> Floats:
    return (estimate.unknown + MIN_UNKNOWN) ** -2.0
