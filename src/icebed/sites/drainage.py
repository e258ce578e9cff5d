"""Which outlines of a file drain to one snout, and so are one glacier for the physics."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from icebed.exceptions import InputError
from icebed.inputs.dem import get_zone_crs, join_dem_tiles
from icebed.inputs.outline import Outline, build_outline, find_touching_glaciers
from icebed.inputs.rasters import Tile
from icebed.numerics.masks import fill_nearest
from icebed.physics.drainage_basins import label_drainage_basins
from icebed.physics.edges import GAP_M
from icebed.physics.laws import compute_typical_thickness_m
from icebed.records.grid import Grid
from icebed.settings.calibration import Physics
from icebed.settings.options import Inputs

MIN_SHARED_FRACTION = 0.2
"""Two outlines are joined if this fraction of the smaller drains to the other's snouts. Less is a misplaced divide."""
MIN_CELLS = 4
"""An outline with fewer working cells is too small beside its neighbour for its drainage to be resolved."""
CACHED_PAIRS = 4096


@dataclass(frozen=True)
class DrainageSearch:
    """The DEM and the settings by which outlines are grouped."""

    tiles: tuple[Tile, ...]
    unit: str | None
    fingerprint: tuple[str, ...]
    """Of the DEM's files, so that no cached result outlives a change to them."""
    inputs: Inputs
    physics: Physics

    def find_group(self, outline: Outline, crs: str) -> list[Outline]:
        """Return the outline, and all those that share its snouts, directly or through others."""
        group = [outline]
        for member in group:  # It grows during the iteration.
            for rows in find_touching_glaciers(member, crs):
                if all(set(rows).isdisjoint(each.rows) for each in group) and (other := self._get_joined(member, rows)):
                    group.append(other)
        return group

    def _get_joined(self, member: Outline, rows: tuple[int, ...]) -> Outline | None:
        """An outline that cannot be used is not joined. Loading it as a neighbour reports why."""
        try:
            other = build_outline(member.inventory, rows, self.inputs.max_vertices)
            first, second = sorted((member, other), key=lambda outline: outline.rows)
            return other if compute_shared_fraction(first, second, self) > MIN_SHARED_FRACTION else None
        except InputError:
            return None


@lru_cache(maxsize=CACHED_PAIRS)
def compute_shared_fraction(first: Outline, second: Outline, search: DrainageSearch) -> float:
    """Return Σ min(A ∩ b, B ∩ b) / min(A, B), over the drainage basins b of the union of two outlines A and B."""
    crs = get_zone_crs(*first.centre)
    shapes = [outline.project_ice(crs) for outline in (first, second)]
    spacing = compute_typical_thickness_m(sum(shapely.area(shapes)), search.physics) / search.physics.cells_per_unit
    grid = Grid.from_bounds(crs, tuple(shapely.total_bounds(shapes)), spacing, 2 * spacing)
    masks = [grid.rasterize(shape) for shape in shapes]
    if min(int(mask.sum()) for mask in masks) < MIN_CELLS:
        return 0
    heights = join_dem_tiles(list(search.tiles), grid, search.unit).resample_to_grid(grid).values
    if max(float(np.isnan(heights[mask]).mean()) for mask in masks) >= min(search.inputs.void_share + 1e-9, 1):
        return 0
    ice = masks[0] | masks[1]
    if spacing < 4 * GAP_M:  # A gap between the outlines could hold cells.
        ice |= grid.rasterize(shapely.intersection(*shapely.buffer(shapes, GAP_M, quad_segs=1)))
    labels = label_drainage_basins(fill_nearest(heights), ice, min_area_fraction=0)
    counts = np.array([np.bincount(labels[mask], minlength=labels.max() + 1) for mask in masks])
    return float(counts[:, 1:].min(axis=0).sum() / counts.sum(axis=1).min())
