"""Straight lines across the ice: where they meet the margin, and the sidewalls beyond."""

from dataclasses import dataclass

import numpy as np
import shapely

from icebed.arrays import Floats, Indices, Mask
from icebed.records.site import Site
from icebed.settings.options import Geometry

MAX_PAIRS = 20_000_000
"""Of rays and edges at once. Only those whose bounding boxes meet take memory."""


class Margin:
    """An outline's edges, indexed for casting rays."""

    def __init__(self, outline: shapely.Geometry) -> None:
        points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(outline)), return_index=True)
        self.edges = np.stack([points[:-1], points[1:]], 1)[ring[:-1] == ring[1:]]
        self.tree = shapely.STRtree(shapely.linestrings(self.edges))
        self.outline = outline
        self.reach = float(np.hypot(*np.ptp(points, axis=0)))
        shapely.prepare(outline)

    def measure_distance(self, points: Floats, directions: Floats) -> Floats:
        """Metres from each point on the ice to the first edge in its direction; zero for a point off the ice."""
        found = np.where(shapely.contains_xy(self.outline, *points.T), np.inf, 0)
        for reach in self.reach * np.array([1 / 16, 1 / 4, 1]):
            for todo in np.array_split(np.flatnonzero(np.isinf(found)), len(points) * len(self.edges) // MAX_PAIRS + 1):
                self._cast_rays(points, directions, todo, reach, found)
        return np.nan_to_num(found, posinf=0)

    def _cast_rays(self, points: Floats, directions: Floats, todo: Indices, reach: float, found: Floats) -> None:
        """Lower `found` to the nearest hit within `reach` metres, for the rays with the indices `todo`."""
        rays = shapely.linestrings(np.stack([points[todo], points[todo] + reach * directions[todo]], 1))
        ray, edge = self.tree.query(rays)
        ray, start, side = todo[ray], self.edges[edge, 0], np.diff(self.edges[edge], axis=1)[:, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            facing, offset = _compute_cross_product(directions[ray], side), start - points[ray]
            far, along = (
                _compute_cross_product(offset, side) / facing,
                _compute_cross_product(offset, directions[ray]) / facing,
            )
        hit = (along >= -1e-9) & (along <= 1 + 1e-9) & (far >= 0) & (far <= reach)
        np.minimum.at(found, ray[hit], far[hit])

    def measure_spans(self, points: Floats, across: Floats) -> Floats:
        """Distances to the margin against and along `across`, as (2, points)."""
        return np.stack([self.measure_distance(points, -across), self.measure_distance(points, across)])


def _compute_cross_product(first: Floats, second: Floats) -> Floats:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]


@dataclass(frozen=True)
class Walls:
    """The ice-free ground beyond margin points."""

    slope: Floats
    """Rise over run going away from the ice; NaN where too little shows."""
    length: Floats
    """Metres before the setting's length, the DEM's end, or other ice."""
    cut_by_dem: Mask


def fit_sidewalls(site: Site, other_ice: Mask, feet: Floats, outward: Floats, settings: Geometry) -> Walls:
    """The least-squares slope of the ground on each ray."""
    run = np.arange(0, settings.sidewall_m + settings.step_m / 2, settings.step_m)
    points = feet[:, None] + run[:, None] * outward[:, None]
    heights = site.grid.sample(site.surface, points)
    cells = site.grid.find_cells(points)
    icy = (site.ice[cells] | other_ice[cells]) & (run > 1.5 * site.grid.spacing)
    shown = np.cumprod(np.isfinite(heights) & ~icy, axis=1)
    count = shown.sum(axis=1)
    centred = (run - (count[:, None] - 1) * settings.step_m / 2) * shown
    slope = (centred * np.nan_to_num(heights)).sum(axis=1) / np.maximum((centred**2).sum(axis=1), 1e-9)
    length = np.maximum(count - 1, 0) * settings.step_m
    stop = np.minimum(count, len(run) - 1)
    cut = np.isnan(heights[np.arange(len(feet)), stop])
    enough = length > min(2 * site.grid.spacing, settings.sidewall_m / 2)
    return Walls(slope=np.where(enough, slope, np.nan), length=length, cut_by_dem=cut)
