"""From an ensemble's estimates to a thickness for every ice cell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt

from icebed.arrays import Floats, Mask
from icebed.kriging.ordinary import fit_variogram, krige_cells
from icebed.numerics.groups import average_by_group, merge_close_points
from icebed.physics.edges import get_resolved_outline
from icebed.records.site import Site
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble, Map, PreparedGlacier, Resampler
from icebed.settings.calibration import Kriging

MIN_ON_MARGIN = 40
POINTS_PER_WIDTH = 50
"""Closer points are averaged. They add nothing to the map, and any that coincide would make its system singular."""


@dataclass(frozen=True, kw_only=True)
class SectionMap(Map):
    deviation: Floats
    """The kriging's standard deviation in each ice cell."""

    def cut_to(self, resample: Resampler, radar_rows: Mask) -> Self:
        return replace(super().cut_to(resample, radar_rows), deviation=resample(self.deviation))


def make_map(
    glacier: PreparedGlacier, training_set: TrainingSet, ensemble: Ensemble, settings: Kriging, threads: int
) -> SectionMap:
    """The sections' thickness, and zero on the outline, kriged about a trend.

    The trend is a trough, which deepens away from the margin. Without it, a basin that no section crosses would see
    only the outline's zeros, and come out empty.
    """
    site = glacier.site
    rows = np.flatnonzero(training_set.on_ice[: training_set.modelled])
    margin, shape = _sample_margin(site, settings), _compute_trough_shape(site)
    on_sections = np.column_stack(
        [training_set.points[rows], ensemble.thickness[rows], site.sample(shape, training_set.points[rows])]
    )
    table = np.vstack([on_sections, np.pad(margin, ((0, 0), (0, 2)))])
    mean_width_m = 2 * site.outline.area / site.outline.length
    merged_within_m = max(mean_width_m / POINTS_PER_WIDTH, 1)
    table = average_by_group(table, merge_close_points(table[:, :2], settings.max_points, merged_within_m))
    points, values, at_points = table[:, :2], table[:, 2], table[:, 3]
    trend = float(at_points @ values / (at_points @ at_points))
    values = values - trend * at_points
    variogram = fit_variogram(points, values, settings, least_range_m=mean_width_m)
    estimate, variance = krige_cells(
        points, values, variogram, site.grid.get_centres(site.ice), site.grid.spacing, threads
    )
    facts = {"points": len(points), "variogram": variogram.model}
    facts |= dict(zip(("partial_sill_m2", "range_m", "nugget_m2"), variogram.parameters))
    thickness = np.maximum(estimate + trend * shape, 0).astype(np.float32)
    return SectionMap(
        thickness=thickness,
        at_unseen_radar=np.where(training_set.radar_used, np.nan, site.sample(thickness, site.radar.points)),
        facts=facts,
        deviation=np.sqrt(variance).astype(np.float32),
    )


def _sample_margin(site: Site, settings: Kriging) -> Floats:
    """Where the thickness is zero: all round the outline, but for a calving front."""
    edge = get_resolved_outline(site).boundary
    count = int(np.clip(edge.length / settings.margin_step_m, MIN_ON_MARGIN, settings.max_points / 2))
    margin = shapely.get_coordinates(shapely.line_interpolate_point(edge, np.arange(count) / count, normalized=True))
    return margin[~site.water[site.grid.find_cells(margin)]]


def _compute_trough_shape(site: Site) -> Floats:
    """tanh(d / d̄) in each ice cell, for the distance d to the margin: flat, so without a crease, in the middle."""
    distance = (
        distance_transform_edt(site.grid.rasterize(get_resolved_outline(site)) | site.ice | site.water)[site.ice] - 0.5
    )
    return np.tanh(distance / distance.mean())
