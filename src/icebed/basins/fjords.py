"""The sea in a basin, whose bed no DEM of the surface shows."""

import numpy as np
from scipy.ndimage import binary_erosion, distance_transform_edt, maximum_filter
from scipy.spatial import KDTree

from icebed.arrays import Floats, Mask
from icebed.basins.glaciers import Member
from icebed.basins.terrain import HALO_CELLS
from icebed.inputs.water import FRONT_HEIGHT_M
from icebed.records.grid import Grid

SEA_TOLERANCE_M = 2
"""Ice-free ground within this of the sea's level is its surface. Lower ground is a surveyed sea floor."""
MIN_DEPTH_M, DEFAULT_DEPTH_M = 2, 50
SHORE_SLOPE, CLIFF_M = 0.5, 300
NEAREST_FRONTS = 64
FRONT_CELLS = 7
"""A front's depth is the greatest within so many cells, since the ice thins in the last ones."""


class Fjords:
    """Continues the beds of the calving fronts under the sea, no steeper than `SHORE_SLOPE` from the shore."""

    def __init__(self, members: list[Member], grid: Grid, sea_level_m: float) -> None:
        self.sea_level_m, points, depths = sea_level_m, [], []
        for member in members:
            layers = member.read_layers()
            ice = layers["cover"] > 0.99
            depth = sea_level_m - (layers["surface"] - layers["thickness"])
            depth = maximum_filter(np.where(ice, depth, 0), FRONT_CELLS)
            front = ice & ~binary_erosion(ice) & (depth > MIN_DEPTH_M)
            points.append(grid.slice_window(*member.window)[0].get_centres(front))
            depths.append(depth[front])
        self.fronts, self.depths = KDTree(np.vstack(points)), np.concatenate(depths)

    def compute_depth(self, grid: Grid, heights: Floats, ice: Mask) -> Floats:
        """Return the sea's depth in each cell, and 0 on land and under `ice`.

        Within `HALO_CELLS` of the edge it is rough.
        """
        sea, depth = (heights <= self.sea_level_m + SEA_TOLERANCE_M) & ~ice, np.zeros(grid.shape, np.float32)
        if not sea.any():
            return depth
        # The calving cliff, smeared by the DEM or mapped at another date, must not stand as a sill before the front.
        to_sea_m = distance_transform_edt(~sea) * grid.spacing
        cliff = ~sea & ~ice & (heights < self.sea_level_m + FRONT_HEIGHT_M) & (to_sea_m < CLIFF_M)
        sea[cliff] = self.fronts.query(grid.get_centres(cliff))[0] + to_sea_m[cliff] < max(CLIFF_M, 4 * grid.spacing)
        depth[sea] = DEFAULT_DEPTH_M
        if count := min(NEAREST_FRONTS, len(self.depths)):
            distance, nearest = self.fronts.query(grid.get_centres(sea), range(1, count + 1))
            depth[sea] = np.average(self.depths[nearest], axis=1, weights=(distance + FRONT_CELLS * grid.spacing) ** -2)
        # A calving front is no shore.
        land = ~sea & ~ice & np.isfinite(heights)
        to_shore = np.minimum(distance_transform_edt(~land), HALO_CELLS) if land.any() else HALO_CELLS
        limit = SHORE_SLOPE * grid.spacing * to_shore * np.maximum(depth / (SHORE_SLOPE * grid.spacing * HALO_CELLS), 1)
        depth, surveyed = np.minimum(depth, limit).clip(MIN_DEPTH_M), self.sea_level_m - heights
        # Beside a cliff, interpolation overshoots to below the sea, which is no sounding.
        is_surveyed = (surveyed > SEA_TOLERANCE_M) & (distance_transform_edt(sea) * grid.spacing > CLIFF_M)
        return np.where(sea, np.where(is_surveyed, surveyed, np.fmax(depth, surveyed)), 0)
