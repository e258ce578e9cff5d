"""Where a glacier's edge is no rock margin, so that its ice does not thin to nothing there."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.numerics.polygons import close_gaps, fill_narrow_holes
from icebed.numerics.stencils import blur_weighted
from icebed.physics.laws import (
    SEA_WATER_DENSITY,
    WATER_DENSITY,
    compute_flotation_thickness,
    compute_typical_thickness_m,
)
from icebed.records.site import Site
from icebed.settings.calibration import Physics

GAP_M = 15
"""Outlines this close are taken to touch."""
BODY_UNITS = 20
"""Touching ice is included within this many H."""
GROUNDED_FRACTION = 0.97
"""Grounded ice is a little thinner than would float."""
LEVEL = 0.03
"""At a divide the surface rises to either side by less than this."""


class Body(NamedTuple):
    """The mapped ice that a glacier is part of."""

    shape: shapely.Geometry
    area_m2: float
    """With the whole of each touching outline."""
    whole: bool
    """Whether all its edges are margins. A glacier that comes alone may have been cut from other ice at a divide."""


def get_resolved_outline(site: Site, settings: Physics = Physics()) -> shapely.Geometry:  # noqa: B008
    """Return the outline without the holes that are narrower than a working cell, which are no rock walls."""
    return fill_narrow_holes(
        site.outline, compute_typical_thickness_m(site.outline.area, settings) / settings.cells_per_unit
    )


def build_ice_body(site: Site, settings: Physics) -> Body:
    """The glacier and the outlines of its file that touch it, without the gaps that the physics cannot resolve."""
    unit_m, others = compute_typical_thickness_m(site.outline.area, settings), shapely.get_parts(site.neighbours)
    shapely.prepare(site.outline)
    touching = shapely.multipolygons(others[shapely.dwithin(site.outline, others, GAP_M)]) or shapely.Polygon()
    around = shapely.box(*(np.array(site.outline.bounds) + BODY_UNITS * unit_m * np.array([-1, -1, 1, 1])))
    shape = site.outline if touching.is_empty else (touching & around) | site.outline
    shape = fill_narrow_holes(close_gaps(shape, 2 * GAP_M), unit_m / settings.cells_per_unit)
    return Body(shape=shape, area_m2=site.outline.area + touching.area, whole=False)


def sample_edge(shape: shapely.Geometry, step_m: float) -> Floats:
    """On all its rings, no more than a step apart."""
    return shapely.get_coordinates(shapely.segmentize(shape.simplify(step_m / 10), step_m))


def sample_divide(own: shapely.Geometry, others: shapely.Geometry, step_m: float) -> Floats:
    """The points of an outline's edge that touch other ice."""
    points = sample_edge(own, step_m)
    shapely.prepare(others)
    return points[shapely.dwithin(others, shapely.points(points), GAP_M)]


def compute_divide_weight(distance_m: Floats, reach_m: float) -> Floats:
    """(1 − d / r)²: the weight that a glacier has in the ice at the distance d past its divide."""
    return np.maximum(1 - distance_m / reach_m, 0) ** 2


def find_dem_divides(heights: Floats, shown: Mask, ice: Mask, spacing: float, unit: float, settings: Physics) -> Mask:
    """The ground beyond those edges that look like an ice divide. `unit` is the blurs' length, in cells.

    A divide lies on the upper glacier, is gentle on both sides, and the surface falls towards it from neither.
    """
    south, east = np.gradient(ndimage.gaussian_filter(heights, unit / 2), spacing)
    slope = np.hypot(south, east)
    distance, nearest = ndimage.distance_transform_edt(~ice, return_indices=True)
    beyond = ~ice & shown & (distance < 5 * unit)
    inward = np.gradient(ndimage.gaussian_filter(ice.astype(float), 2 * unit))
    rise, rise_beyond = (
        sign * (blur_weighted(np.array([south, east]), side, unit) * inward).sum(axis=0) / (np.hypot(*inward) + 1e-9)
        for sign, side in ((1, ice), (-1, beyond))
    )
    gentle = (
        np.maximum(blur_weighted(slope, beyond, 1.5 * unit), blur_weighted(slope, ice, 1.5 * unit))
        < settings.divide_slope
    )
    return (
        beyond
        & (gentle & (np.maximum(rise, rise_beyond) < LEVEL) & (heights > np.median(heights[ice])))[tuple(nearest)]
    )


def compute_grounded_limit(site: Site) -> Floats:
    """In each cell of the grid, the thickest ice that rests on its bed, given any water at the front."""
    if site.water_level is None:
        return np.full(site.grid.shape, np.inf)
    density = SEA_WATER_DENSITY if site.water_level.sea else WATER_DENSITY
    return GROUNDED_FRACTION * compute_flotation_thickness(site.surface - site.water_level.metres, density)


def find_ground_beyond_front(water: Mask, ice: Mask) -> Mask:
    """All the ground whose nearest ice lies at the water."""
    if not water.any():
        return water
    nearest = ndimage.distance_transform_edt(~ice, return_distances=False, return_indices=True)
    return ~ice & ndimage.binary_dilation(water, iterations=2)[tuple(nearest)]
