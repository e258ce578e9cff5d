"""All the layers of one tile of a basin."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.basins.fjords import Fjords
from icebed.basins.glaciers import LAYERS, Member, Window
from icebed.basins.terrain import HALO_CELLS, Terrain
from icebed.numerics.intervals import compute_thickness_interval
from icebed.records.grid import Grid

SUBCELLS = 3
WHOLE = 0.99


class Ground(IntEnum):
    ICE_FREE = 0
    ESTIMATED = 1
    FAILED = 2
    NOT_IN_GROUP = 3


@dataclass(frozen=True, kw_only=True)
class Basin:
    grid: Grid
    members: list[Member]
    terrain: Terrain
    fjords: Fjords
    failed: shapely.STRtree
    mapped: shapely.STRtree

    def compute_layers(self, tile: Window) -> dict[str, Floats]:
        """By their names in basin.nc. Ice that was not estimated has a surface, but no thickness and no bed."""
        grid = self.grid.slice_window(*tile)[0].pad_cells(HALO_CELLS)
        padded = (
            slice(tile[0].start - HALO_CELLS, tile[0].stop + HALO_CELLS),
            slice(tile[1].start - HALO_CELLS, tile[1].stop + HALO_CELLS),
        )
        sums = {name: np.zeros(grid.shape, np.float32) for name in LAYERS}
        for member in self.members:
            if overlap := member.find_overlap(padded):
                for name, values in member.read_layers().items():
                    sums[name][overlap[0]] += values[overlap[1]]
        cover, terrain = sums["cover"], self.terrain.read_heights(grid)
        # A glacier's own surface has had its voids filled, and may be of another DEM than the terrain's.
        own = (cover > WHOLE) | ((cover > 0) & np.isnan(terrain))
        surface = np.where(own, sums["surface"] / np.maximum(cover, 1e-9), terrain)
        ground = np.where(cover > 0, Ground.ESTIMATED, Ground.ICE_FREE)
        for kind, outlines in ((Ground.NOT_IN_GROUP, self.mapped), (Ground.FAILED, self.failed)):
            if len(near := outlines.geometries[outlines.query(shapely.box(*grid.bounds))]):
                other = grid.compute_cover(shapely.GeometryCollection(list(near)), SUBCELLS)
                ground[(other > 0.5) & (cover == 0)] = kind
        thickness, error = (np.where(ground > Ground.ESTIMATED, np.nan, sums[name]) for name in ("thickness", "error"))
        low, high = compute_thickness_interval(thickness, error)
        depth = self.fjords.compute_depth(grid, surface, (cover > WHOLE) | (ground > Ground.ESTIMATED))
        level, sea = np.full(grid.shape, self.fjords.sea_level_m, np.float32), (depth > 0) & (cover == 0)
        # A cell that the front crosses has the mean of the glacier's bed and the sea floor.
        surface = np.where(depth > 0, sums["surface"] + (1 - cover) * (level - depth), surface)
        layers = {
            "usurf": np.where(sea, level, surface),
            "topg": surface - thickness,
            "water_level": level,
            "sea": sea,
            "thk": thickness,
            "thk_error": error,
            "thk_p05": low,
            "thk_p95": high,
            "thkobs": sums["radar_sum"] / np.where(sums["radar_points"] > 0, sums["radar_points"], np.nan),
            "icemask": ground != Ground.ICE_FREE,
            "ground": ground,
        }
        return {name: values[HALO_CELLS:-HALO_CELLS, HALO_CELLS:-HALO_CELLS] for name, values in layers.items()}
