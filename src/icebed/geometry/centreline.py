"""The snout, the centreline and its branches, and the valley floor below the snout."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from icebed.arrays import Floats, Indices, Mask
from icebed.geometry.lines import compute_tangents, resample_line, rotate_vectors, smooth_line
from icebed.numerics.stencils import AROUND, blur_weighted
from icebed.numerics.trees import PathTree, find_cheapest_paths
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings.options import Geometry

SHORTEST_BRANCH = 0.12
"""Of the centreline's length."""
SNOUT_BAND = 0.02
"""Of the range of heights, as is the next."""
RIDGE_FALL = 0.02
"""Ice that is reached only by going down this far counts e times less: it drains another way."""
FALL_COST = 30
"""A metre of fall counts as this many metres of length."""
FOREFIELD_RISE_M = 10
"""The forefield ends where it last lies within this height of its lowest point."""


def find_snout_cells(ice: Mask, heights: Floats) -> Mask:
    """The margin that lies within `SNOUT_BAND` of the range of heights above its lowest."""
    margin = ice & ~ndimage.binary_erosion(ice, AROUND)
    return margin & (heights <= heights[margin].min() + SNOUT_BAND * np.ptp(heights[ice]))


def trace_flowlines(site: Site, count: int, settings: Geometry) -> list[Floats]:
    """The centreline from the snout up, then the branches from their junctions up: at most `count` lines.

    Every cell has a cheapest way to the snout. Of those ways, each line is the one that carries the most ice the
    furthest, apart from the lines before it.
    """
    grid, ice, heights = _coarsen_ice(site, settings.flowline_cells)
    inward = ndimage.distance_transform_edt(ice)[ice]
    tree = _build_least_cost_tree(ice, heights, inward, grid.spacing)
    centres, served = grid.get_centres(ice), np.zeros(len(inward), bool)
    merit = _compute_edge_scores(
        tree, centres, blur_weighted(heights, ice, settings.smoothing_m / 2 / grid.spacing)[ice]
    )
    paths: list[Indices] = []
    for _ in range(count):
        path = tree.trace_path(int(tree.sum_from_root(merit * ~served).argmax()))
        # A branch begins where it leaves the trunk's ice, since a line across it before that runs along the trunk.
        path = path[np.flatnonzero(served[path]).max(initial=-1) + 1 :]
        if not len(path):
            break
        if not paths or len(path) >= max(SHORTEST_BRANCH * len(paths[0]), 4):
            paths.append(path)
        reach_m = inward[path] * grid.spacing
        distance, nearest = KDTree(centres[path]).query(centres[~served], distance_upper_bound=reach_m.max())
        served[~served] = distance < np.r_[reach_m, 0][nearest]
    return [_smooth_path(centres[path], grid.spacing, settings) for path in paths]


def _coarsen_ice(site: Site, max_cells: int) -> tuple[Grid, Mask, Floats]:
    """The largest part of the ice and its heights, on a grid of at most about `max_cells` with a border of rock."""
    grid, window = site.grid.crop(site.ice, 0)
    stride = int(np.ceil(np.sqrt(site.ice.sum() / max_cells)))
    parts, _ = ndimage.label(np.pad(site.ice[window][::stride, ::stride], 1), AROUND)
    ice = parts == np.bincount(parts[parts > 0]).argmax()
    heights = np.where(ice, np.pad(site.surface[window][::stride, ::stride], 1), 0).astype(float)
    return grid.decimate(stride).pad_cells(1), ice, heights


def _build_least_cost_tree(ice: Mask, heights: Floats, inward: Floats, spacing: float) -> PathTree:
    """The middle of the ice is cheap, and going down is dear. `inward` is the distance to the margin in cells."""
    low = np.flatnonzero(find_snout_cells(ice, heights)[ice])
    cells, heights = np.argwhere(ice)[low], heights[ice]
    snout = low[np.hypot(*(cells - np.median(cells, axis=0)).T).argmin()]

    def compute_cost(start: Indices, end: Indices, length: Floats) -> Floats:
        fall = np.maximum(heights[start] - heights[end], 0) / spacing
        return (length + FALL_COST * fall) / inward[end]

    return find_cheapest_paths(ice, int(snout), compute_cost)


def _compute_edge_scores(tree: PathTree, centres: Floats, heights: Floats) -> Floats:
    """For the step up to each cell, its length times the area that drains through it. A step down counts against."""
    length = np.linalg.norm(centres - centres[tree.parent], axis=1)
    fall = np.maximum(heights[tree.parent] - heights, 0)
    drains_here = np.exp(-tree.sum_from_root(fall) / max(RIDGE_FALL * float(np.ptp(heights)), 1e-3))
    return tree.sum_from_leaves(drains_here) * (length - FALL_COST * fall)


def _smooth_path(centres: Floats, spacing: float, settings: Geometry) -> Floats:
    if len(centres) == 1:
        centres = centres + np.array([[0, 0], [0, -0.4 * spacing]])
    return resample_line(
        smooth_line(resample_line(centres, settings.step_m), settings.smoothing_m / settings.step_m), settings.step_m
    )


def trace_forefield(site: Site, centreline: Floats, settings: Geometry) -> Floats:
    """Points down the valley from the snout, as far as the setting asks and the DEM and dry land reach."""
    stride = max(settings.smoothing_m / 3, site.grid.spacing)
    heading, path = -compute_tangents(centreline)[0], [centreline[0]]
    turns = np.radians([0, -15, 15, -30, 30, -45, 45])
    for _ in range(round(settings.forefield_m / stride)):
        ways = rotate_vectors(heading, turns)
        ahead = path[-1] + stride * ways
        heights = site.grid.sample(site.surface, ahead)
        cells = site.grid.find_cells(ahead)
        # The lowest way off the ice, looking two strides on so as not to follow every hollow.
        further = np.fmax(heights, site.grid.sample(site.surface, path[-1] + 2 * stride * ways))
        circling = np.linalg.norm(ahead - path[0], axis=1) <= np.linalg.norm(path[-1] - path[0])
        cost = np.where(np.isnan(heights) | site.ice[cells] | site.water[cells] | circling, np.inf, further)
        if np.isinf(cost).all():
            break
        path.append(ahead[cost.argmin()])
        heading = rotate_vectors(heading, turns[cost.argmin()] / 2)
    points = np.array(path)
    heights = np.nan_to_num(site.grid.sample(site.surface, points), nan=np.inf)
    points = points[: np.flatnonzero(heights <= heights.min() + FOREFIELD_RISE_M)[-1] + 1]
    if len(points) < 3:
        return np.empty((0, 2))
    return resample_line(smooth_line(points, 1), settings.step_m)[1:]
