"""The networks' map of the whole glacier, corrected by the kriged residuals of the radar."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from icebed.arrays import Floats
from icebed.kriging.process import Posterior
from icebed.methods.icebed.covariance import (
    CellEstimate,
    build_interior_points,
    compute_bin_spread,
    compute_posterior,
    krige_residuals,
    sample_physics,
)
from icebed.methods.icebed.divides import join_estimates
from icebed.methods.icebed.radar_bins import RadarBins, compute_correction_taper
from icebed.methods.icebed.targets import PhysicsGlacier
from icebed.numerics.groups import average_by_group
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.physics.edges import compute_grounded_limit
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble, Map
from icebed.settings.calibration import Kriging

ROUNDINGS_PER_UNIT = 50
AFLOAT_UNITS = 4
"""Radar that shows floating ice lifts the limit of flotation over about so many H."""


@dataclass(frozen=True, kw_only=True)
class ProcessMap(Map):
    posterior: Posterior
    spread: Floats
    """The ensemble's."""
    own_unknown: Floats
    """In each working cell, the fraction of the variance that the glacier's own radar leaves."""
    unknown: Floats
    """The same, with the radar across its divides."""


def make_map(
    glacier: PhysicsGlacier, training_set: TrainingSet, ensemble: Ensemble, settings: Kriging, threads: int
) -> ProcessMap:
    """ABT uses no radar where there is an AAT. A glacier with none of its own takes what its neighbours' says."""
    site, physics, process = glacier.site, glacier.physics, settings.process
    bins = glacier.bins if training_set.model == "aat" else None
    cells, mean = sample_physics(physics, ensemble.spread), ensemble.thickness[: training_set.modelled]
    if bins:
        posterior = compute_posterior(
            sample_physics(physics, ensemble.spread, bins.average_values(site.radar.points)), bins, process
        )
        whitened = posterior.whiten(
            bins.compute_residuals(site.radar.thickness, physics.interpolate_values(mean, site.radar.points))
        )
        own = krige_residuals(mean, cells, posterior, whitened, threads)
    else:
        posterior, whitened = Posterior(process, build_interior_points(cells, process)[:0], np.empty(0)), np.empty(0)
        own = CellEstimate.from_physics(mean)
    with_radar = bins is glacier.bins
    joined = join_estimates(own, glacier.neighbours, process, with_radar)
    thickness = _limit_to_flotation(_apply_taper(joined, glacier), glacier, bins is not None)
    facts: dict[str, object] = {
        "points": len(whitened),
        "misfit": float(whitened @ whitened),
        "basins": physics.basins,
        "transfer": glacier.transferred._asdict(),
        "points_across_divides": sum(len(n.radar.residuals) for n in glacier.neighbours if n.radar and with_radar),
    }
    return ProcessMap(
        thickness=(_add_fine_scale_residuals(glacier, bins, thickness) if bins else thickness).astype(np.float32),
        at_unseen_radar=(
            _predict_held_out(glacier, bins, ensemble, posterior) if bins else site.sample(thickness, site.radar.points)
        ),
        facts=facts | ({"folds_hold_out": bins.held_out} if bins else {}),
        posterior=posterior,
        spread=ensemble.spread,
        own_unknown=own.unknown,
        unknown=np.minimum(joined.unknown, own.unknown),
    )


def _predict_held_out(glacier: PhysicsGlacier, bins: RadarBins, ensemble: Ensemble, posterior: Posterior) -> Floats:
    """Each radar point as predicted by the networks and the kriging that never saw its fold."""
    radar, physics = glacier.site.radar, glacier.physics
    predicted = np.full(len(radar), np.nan)
    modelled = physics.interpolate_values(physics.thickness, bins.average_values(radar.points))
    for fold in np.unique(bins.fold) if np.ptp(bins.fold) else []:
        blind, held = (
            physics.interpolate_values(ensemble.by_fold[fold, : len(physics.thickness)], radar.points),
            bins.fold == fold,
        )
        spread = compute_bin_spread(ensemble.spread_by_fold[fold], modelled, bins, posterior.settings)
        departure = to_raster(
            posterior.predict_held_out(held, bins.compute_residuals(radar.thickness, blind), spread), held
        )
        thickness = blind * bins.taper + departure[bins.member] * compute_correction_taper(bins.taper)
        predicted = np.where(held[bins.member], np.maximum(thickness, 0), predicted)
    return predicted


def _apply_taper(estimate: CellEstimate, glacier: PhysicsGlacier) -> Floats:
    """From the working cells to the map's own. It is rounded off towards zero, since the outline says there is ice."""
    site, taper = glacier.site, glacier.taper
    physics, correction = glacier.physics.interpolate_values(
        np.column_stack(estimate[:2]), site.grid.get_centres(site.ice)
    ).T
    rounding = np.maximum(taper, 1e-6) * glacier.physics.unit_m / ROUNDINGS_PER_UNIT
    return rounding * np.logaddexp(0, (physics * taper + correction * compute_correction_taper(taper)) / rounding)


def _limit_to_flotation(thickness: Floats, glacier: PhysicsGlacier, with_radar: bool) -> Floats:
    """No thicker than would float in the water at the front, except near radar that shows it to be."""
    site = glacier.site
    if site.water_level is None:
        return thickness
    limit = compute_grounded_limit(site)
    excess = np.maximum(thickness - limit[site.ice], 0)
    if with_radar and (afloat := site.radar.thickness > site.grid.sample(fill_nearest(limit), site.radar.points)).any():
        distance = KDTree(site.radar.points[afloat]).query(site.grid.get_centres(site.ice)[excess > 0])[0]
        excess[excess > 0] *= 1 - np.exp(-((distance / (AFLOAT_UNITS * glacier.physics.unit_m)) ** 2))
    return thickness - excess


def _add_fine_scale_residuals(glacier: PhysicsGlacier, bins: RadarBins, thickness: Floats) -> Floats:
    """Add the detail that radar shows beyond its error and that the working cells are too coarse for.

    These are Barnes's successive corrections, with a Gaussian that halves from the working cell to the map's own.
    """
    site, physics = glacier.site, glacier.physics
    grid, window = site.grid.crop(site.ice, 1)
    ice = site.ice[window]
    cells = grid.find_cells(site.radar.points)
    cell = np.ravel_multi_index(cells, ice.shape)[ice[cells]]
    weight = bins.weight[ice[cells]]
    surveyed, member = np.unique(cell, return_inverse=True)
    measured = average_by_group(site.radar.thickness[ice[cells]], member, weight)
    error = np.sqrt(np.bincount(member) / np.bincount(member, weight))
    raster = to_raster(thickness.astype(np.float32), ice, 0)
    taper = to_raster(compute_correction_taper(glacier.taper), ice, 0)
    width = physics.grid.spacing / grid.spacing
    for sigma in np.maximum(width / 2.0 ** np.arange(max(np.ceil(np.log2(width)), 0) + 3), 0.7):
        miss = measured - raster.flat[surveyed]
        planes = np.zeros((2, *ice.shape), np.float32)
        planes[0].flat[surveyed], planes[1].flat[surveyed] = miss - miss.clip(-error / 2, error / 2), 1
        total, density = gaussian_filter(planes, (0, sigma, sigma), mode="constant", truncate=3)
        raster = np.maximum(raster + taper * total / (density + 0.5 / (2 * np.pi * sigma**2)), 0)
    return raster[ice]
