"""The water that a bed would hold, joined to the terrain around it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.numerics.stencils import AROUND
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings.options import Lakes

BORDER_CELLS = 12
MIN_LAKE_CELLS = 4
"""A smaller pit comes from sampling a narrow valley on coarse cells."""
SEA_SLACK_M = 5
"""A DEM's sea is no flatter than this."""


def compute_water_depth(ground: Floats, outlets: Mask) -> Floats:
    """Return the depth of the water that the ground holds if it can leave only at the outlets, which include the edge.

    Each cell drains to a pit or an outlet. A pit fills to the highest pass on its lowest way out, which follows the
    minimum spanning tree of the passes. That is three times as fast as a reconstruction by erosion, and the same.
    """
    basins = _label_pit_basins(ground, outlets)
    count, heights, labels = int(basins.max()) + 1, ground.ravel(), basins.ravel()
    if count == 1:
        return np.zeros_like(ground)
    pairs, passes = [], []
    for step in (1, *(ground.shape[1] + np.array([-1, 0, 1]))):  # A step that wraps around joins two outlets.
        cells = np.flatnonzero(labels[:-step] != labels[step:])
        first, second = labels[cells], labels[cells + step]
        pairs.append(np.minimum(first, second) * count + np.maximum(first, second))
        passes.append(np.maximum(heights[cells], heights[cells + step]))
    order = np.argsort(pair := np.concatenate(pairs))
    starts = np.flatnonzero(np.diff(pair[order], prepend=-1))
    base = float(heights.min()) - 1  # A graph's weights must be positive.
    weights = np.minimum.reduceat(np.concatenate(passes)[order], starts).astype(float) - base
    graph = sparse.csr_array((weights, np.array(np.divmod(pair[order[starts]], count), np.int32)), (count, count))
    tree = minimum_spanning_tree(graph, overwrite=True)
    parent = np.maximum(breadth_first_order(tree, 0, directed=False)[1], 0)
    edges, level = tree.tocoo(), np.zeros(count)
    level[np.where(parent[edges.row] == edges.col, edges.row, edges.col)] = edges.data
    while parent.any():
        level, parent = np.maximum(level, level[parent]), parent[parent]
    return np.maximum((level + base).astype(ground.dtype)[basins] - ground, 0)


def _label_pit_basins(ground: Floats, outlets: Mask) -> Indices:
    """Return for each cell the number of the pit that steepest descent leads to, or 0 if it leads to an outlet."""
    # A positive float's bits sort as it does, so a key orders cells by height and then by index.
    bits = (ground - ground.min()).astype(np.float32).view(np.int32).astype(np.int64)
    cells = np.arange(ground.size)
    keys = bits << 32 | cells.reshape(ground.shape)
    across = np.minimum(np.minimum(keys[:, :-2], keys[:, 2:]), keys[:, 1:-1])
    keys[1:-1, 1:-1] = np.minimum(np.minimum(across[:-2], across[2:]), across[1:-1])
    sink = np.where(outlets.ravel(), 0, keys.ravel() & 0xFFFFFFFF)
    pits = np.flatnonzero(sink == cells)
    while not np.array_equal(further := sink[sink], sink):
        sink = further[further]
    numbers = np.zeros(ground.size, int)
    numbers[pits] = np.arange(len(pits))
    return numbers[sink].reshape(ground.shape)


@dataclass(frozen=True, kw_only=True)
class LakeTerrain:
    """The glacier and the terrain around it, on cells coarse enough for many beds to be flooded."""

    grid: Grid
    surface: Floats
    ice: Mask
    thickness: Floats
    error: Floats
    outlets: Mask
    sea_level_m: float
    """−∞ where the glacier does not reach the sea."""

    def flood_bed(self, thickness: Floats, settings: Lakes) -> tuple[Floats, Indices]:
        """Return the water's depth under that ice, and a label for each lake on the glacier, with 0 elsewhere.

        A hollow that spills no higher than the sea is part of the sea.
        """
        bed = (self.surface - thickness).astype(np.float32)
        water = compute_water_depth(bed, self.outlets)
        water[bed + water <= self.sea_level_m + SEA_SLACK_M] = 0
        labels, count = ndimage.label((water > 0) & self.ice, AROUND)
        cells = np.bincount(labels.ravel())
        is_lake = (cells * self.grid.spacing**2 > settings.least_area_m2) & (cells >= MIN_LAKE_CELLS)
        is_lake &= np.bincount(labels[water >= settings.least_depth_m], minlength=count + 1) > 0
        is_lake[0] = False
        return water, (np.cumsum(is_lake) * is_lake)[labels]


def build_terrain(site: Site, thickness: Floats, uncertainty: Floats, stride: int) -> LakeTerrain:
    """Return the terrain on every `stride`-th cell of the site, from values for its ice cells."""
    grid, window = site.grid.crop(site.ice, BORDER_CELLS * stride)
    grid, every = grid.decimate(stride), tuple(slice(part.start, part.stop, stride) for part in window)
    surface, ice = site.surface[every].astype(float), site.ice[every]
    typical_cells = max(float(thickness.mean()) / grid.spacing, 1)
    others = grid.rasterize(site.neighbours) & ~ice
    # A neighbour's bed continues this one's across the divide, and rises to its own rock margins.
    reach = np.where(others, np.tanh(ndimage.distance_transform_edt(ice | others) / typical_cells), ice)
    depth, error = (fill_nearest(to_raster(layer, site.ice)[every]) * reach for layer in (thickness, uncertainty))
    return LakeTerrain(
        grid=grid,
        surface=fill_nearest(surface),
        ice=ice,
        thickness=np.nan_to_num(depth),
        error=np.nan_to_num(error),
        outlets=np.isnan(surface) | site.water[every] | ~ndimage.binary_erosion(np.ones(grid.shape, bool)),
        sea_level_m=site.water_level.metres if site.water_level and site.water_level.sea else -np.inf,
    )
