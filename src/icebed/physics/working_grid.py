"""The grid that the physics is done on.

Lengths are in units of H, a typical thickness for the glacier's area, and the cells are a fixed fraction of H. So
neither the result nor its cost depends on the DEM's cell size.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.numerics.masks import fill_nearest
from icebed.numerics.stencils import blur_within
from icebed.physics.edges import Body, find_dem_divides, find_ground_beyond_front
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings.calibration import Physics

SUBCELLS = 3
MIN_COVER = 0.3
REACH_UNITS = 7
"""The grid reaches so far past the ice."""


@dataclass(frozen=True, kw_only=True)
class WorkingGrid:
    grid: Grid
    unit_m: float
    """H."""
    unit: float
    """H in cells."""
    ice: Mask
    cover: Floats
    """The fraction of each cell that is this glacier's."""
    heights: Floats
    water: Mask
    """The ground beyond a calving front."""
    whole_body: bool
    unmapped_ice: Mask
    """The ground beyond the edges that the DEM shows to be divides."""
    open_ground: Mask
    """All the ground beyond those edges where the ice does not end at rock."""

    def compute_gradient(self, units: float) -> Floats:
        """The surface's rise to the south and to the east, blurred over the ice by so many H."""
        return blur_within(np.array(np.gradient(self.heights, self.grid.spacing)), self.cover, units * self.unit)

    def compute_slope(self) -> Floats:
        """Rise over run in each ice cell.

        The first blur cancels the DEM's noise, which would add to any slope. The second keeps a saddle from being flat.
        """
        return blur_within(np.hypot(*self.compute_gradient(1)), self.cover, self.unit)[self.ice]


def build_working_grid(site: Site, part: shapely.Geometry, body: Body, unit_m: float, settings: Physics) -> WorkingGrid:
    """For the site's outline or a `part` of it, which lies in that `body` of ice."""
    unit = settings.cells_per_unit
    grid = Grid.from_bounds(site.grid.crs, part.bounds, unit_m / unit, REACH_UNITS * unit_m, part.centroid.coords[0])
    cover = _compute_cover(part, grid)
    ice = cover >= min(MIN_COVER, float(cover.max()))
    centres = grid.to_points(*np.indices(grid.shape))
    heights, shown = _resample_heights(site, grid, centres)
    water = find_ground_beyond_front(site.water[site.grid.find_cells(centres)], ice)
    unmapped_ice = np.zeros(grid.shape, bool)
    mapped_ice = unmapped_ice if body.shape is part else (grid.compute_cover(body.shape, SUBCELLS) - cover > MIN_COVER)
    if not (whole_body := body.whole or is_dome(heights, ice, settings)):
        unmapped_ice = find_dem_divides(heights, shown, ice, grid.spacing, unit, settings) & ~mapped_ice
    return WorkingGrid(
        grid=grid,
        unit_m=unit_m,
        unit=unit,
        ice=ice,
        cover=cover,
        heights=_remove_cliff(heights, ice, water),
        water=water,
        whole_body=whole_body,
        unmapped_ice=unmapped_ice,
        open_ground=(mapped_ice | unmapped_ice | water) & settings.open_edges,
    )


def is_dome(heights: Floats, ice: Mask, settings: Physics) -> bool:
    """Whether the ice stands well above all its margin."""
    margin = ice & ~ndimage.binary_erosion(ice)
    return bool(heights[ice].max() - heights[margin].max() > settings.dome_share * np.ptp(heights[ice]))


def _remove_cliff(heights: Floats, ice: Mask, water: Mask) -> Floats:
    """A calving cliff is no surface slope. Resampling spreads it over the last cells of ice."""
    cliff = ndimage.binary_dilation(water)
    if not cliff.any() or not (ice & ~cliff).any():
        return heights
    return np.where(cliff, fill_nearest(np.where(ice & ~cliff, heights, np.nan)), heights)


def _compute_cover(part: shapely.Geometry, grid: Grid) -> Floats:
    cover = grid.compute_cover(part, SUBCELLS).astype(float)
    if not cover.any():  # An outline thinner than the sub-cells.
        cover[grid.find_cells(shapely.get_coordinates(part.segmentize(grid.spacing)))] = MIN_COVER
    return cover


def _resample_heights(site: Site, grid: Grid, centres: Floats) -> tuple[Floats, Mask]:
    """The surface averaged over each working cell and continued past the DEM's end, and where the DEM shows it."""
    near, window = site.grid.crop_to_bounds(grid.bounds)
    surface = fill_nearest(site.surface[window])
    if grid.spacing > 1.2 * near.spacing:
        surface = ndimage.gaussian_filter(surface, np.sqrt(((grid.spacing / near.spacing) ** 2 - 1) / 12))
    return near.sample(surface, centres, clamp=True), np.isfinite(site.surface[site.grid.find_cells(centres)])
