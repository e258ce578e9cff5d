"""The terrain around a glacier, continued beneath its ice."""

from dataclasses import dataclass

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.geometry.lines import resample_line, rotate_vectors
from icebed.geometry.transects import fit_sidewalls
from icebed.numerics.masks import fill_nearest
from icebed.physics.edges import get_resolved_outline
from icebed.records.site import Site
from icebed.settings.options import Geometry

MIN_PIECES, MAX_PIECES = 200, 1500
POINTS_PER_BLOCK = 256


@dataclass(frozen=True, kw_only=True)
class Rim:
    """The margin in short straight pieces, without any calving front."""

    ends: Floats
    """(pieces, 2, 2)"""
    ground_slope: Floats
    """Rise over run of the ground beyond each piece, going away from the ice; NaN where too little shows."""
    ice_slope: Floats
    """The same for the ice's surface, going inward."""

    def compute_weighted_distance(self, points: Floats, values: Floats) -> tuple[Floats, Floats]:
        """A smooth distance to the margin, and the mean of a value on the pieces, both weighted by 1 / distance³.

        D = (½ ∫ ds / r³)^−½ is the true distance beside a straight margin. It has no crease midway between two, where
        it is 0.71 of the true one: between a parabolic valley's 0.5 and a V's 1.
        """
        origin = self.ends[0, 0]
        parts = np.array_split(points - origin, len(points) // POINTS_PER_BLOCK + 1)
        columns = np.column_stack([np.ones(len(values)), values])
        total, weighted = np.vstack([_integrate_inverse_cubes(self.ends - origin, part) @ columns for part in parts]).T
        return np.sqrt(2 / total), weighted / total


def _integrate_inverse_cubes(ends: Floats, points: Floats) -> Floats:
    """∫ ds / r³ along each piece, for each point: L (a + b) / (a b (a b + a·b)), where a and b reach its ends."""
    (east_a, north_a), (east_b, north_b) = (end.T[:, None] - points.T[..., None] for end in (ends[:, 0], ends[:, 1]))
    a, b = np.sqrt(east_a**2 + north_a**2), np.sqrt(east_b**2 + north_b**2)
    length = np.hypot(*(ends[:, 1] - ends[:, 0]).T)
    return length * (a + b) / np.maximum(a * b * (a * b + east_a * east_b + north_a * north_b), 1e-6)


def read_rim(site: Site, settings: Geometry) -> Rim:
    ends = _split_margin(get_resolved_outline(site), site.grid.spacing)
    feet, sides = ends.mean(axis=1), ends[:, 1] - ends[:, 0]
    outward = rotate_vectors(sides / np.hypot(*sides.T)[:, None], -np.pi / 2)
    wall = fit_sidewalls(site, site.grid.rasterize(site.neighbours), feet, outward, settings).slope
    surface, run = fill_nearest(site.surface), settings.smoothing_m
    ice_rise = (site.grid.sample(surface, feet - run * outward) - site.grid.sample(surface, feet)) / run
    on_land = ~site.water[site.grid.find_cells(feet + site.grid.spacing * outward)]
    on_land |= ~on_land.any()
    return Rim(ends=ends[on_land], ground_slope=wall[on_land], ice_slope=ice_rise[on_land])


def _split_margin(outline: shapely.Geometry, spacing: float) -> Floats:
    """With the ice on their left."""
    step = outline.length / np.clip(outline.length / (2 * spacing), MIN_PIECES, MAX_PIECES)
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(outline)))
    lines = [resample_line(shapely.get_coordinates(ring), min(step, ring.length / 4)) for ring in rings]
    ends = np.vstack([np.stack([line[:-1], line[1:]], 1) for line in lines])
    return ends[(ends[:, 0] != ends[:, 1]).any(axis=1)]
