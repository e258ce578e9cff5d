"""Thickness over a whole outline: that of each of its drainage basins, blended across their divides."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import shapely
from cachetools import LRUCache, cached
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.numerics.stencils import AROUND
from icebed.physics.drainage_basins import DrainageBasin, find_drainage_basins
from icebed.physics.edges import (
    Body,
    build_ice_body,
    compute_divide_weight,
    get_resolved_outline,
    sample_divide,
    sample_edge,
)
from icebed.physics.laws import compute_margin_taper, compute_typical_thickness_m
from icebed.physics.measured import MEASURED, resample_measured_layers
from icebed.physics.priors import PRIOR_PREFIX, PriorWeight, combine_priors, sum_priors
from icebed.physics.terms import Fields, compute_basin_fields, compute_dome_thickness
from icebed.physics.working_grid import WorkingGrid, build_working_grid, is_dome
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings.calibration import Physics

MIN_TAPER = 0.3
"""Radar nearer the margin than this says little of the ice further in, so nothing is divided by less."""
ONE_GLACIER_FRACTION = 0.6
"""If an outline's largest basin has less of the area of its body of ice, that body is a whole ice cap or icefield."""
POINTS_PER_BLOCK = 30_000
WORKING_CELLS_KEPT = 1_000_000
"""About 200 glaciers, in 200 MB."""


@dataclass(frozen=True, kw_only=True)
class Cells:
    """The ice cells of a grid."""

    grid: Grid
    ice: Mask

    def __getstate__(self) -> dict[str, object]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @cached_property
    def centres(self) -> Floats:
        return self.grid.get_centres(self.ice)

    @cached_property
    def nearest_cells(self) -> Indices:
        """For each cell of the grid, the index of the nearest ice cell."""
        return fill_nearest(to_raster(np.arange(self.ice.sum(), dtype=float), self.ice)).astype(np.int32)

    def interpolate_values(self, values: Floats, points: Floats) -> Floats:
        """Values on the cells, (cells, ...), interpolated to any points. Off the ice they are the nearest cell's."""
        coordinates = points.reshape(-1, 2)
        blocks = np.array_split(coordinates, len(coordinates) // POINTS_PER_BLOCK + 1)
        found = np.concatenate([self._build_bilinear_weights(block) @ values for block in blocks])
        return found.reshape(points.shape[:-1] + values.shape[1:])

    def _build_bilinear_weights(self, points: Floats) -> sparse.csr_array:
        """(points, cells): the fraction of each of a point's four corners."""
        last = np.array(self.grid.shape)[:, None] - 1
        position = self.grid.to_position(points).clip(0, last)
        down, right = position - np.floor(position)
        rows, columns = (np.minimum(position[axis].astype(int) + [[0], [1]], last[axis]) for axis in (0, 1))
        corners = self.nearest_cells[rows[:, None], columns].reshape(4, -1).T
        shares = np.column_stack([(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right])
        starts = np.arange(0, corners.size + 1, 4, dtype=np.int32)
        return sparse.csr_array((shares.ravel(), corners.ravel(), starts), (len(points), len(self.centres)))

    def interpolate_fields(self, values: Fields, points: Floats) -> Fields:
        return dict(zip(values, self.interpolate_values(np.column_stack(list(values.values())), points).T))


@dataclass(frozen=True, kw_only=True)
class PhysicsGrid(Cells):
    """An outline's working cells, and what the physics found on them."""

    cover: Floats
    """The fraction of each cell that is this glacier's."""
    unit_m: float
    """H, for the typical size of its basins."""
    basins: int
    fields: Fields
    rock: Floats
    """Points along the margin, where the body of ice ends at rock."""
    prior_weights: dict[str, PriorWeight] = field(default_factory=dict)
    """By source, where there are priors. The physics is `icebed`."""

    @property
    def thickness(self) -> Floats:
        """Before the taper."""
        return self.fields["thickness"]

    def compute_taper(self, points: Floats, joined: Fields | None = None) -> Floats:
        """0 at a rock margin, rising to 1. `joined` replaces the fields where neighbours have been blended in."""
        if not len(self.rock):
            return np.ones(len(points))
        values = self.interpolate_fields(
            {name: (joined or self.fields)[name] for name in ("thickness", "steepness")}, points
        )
        to_rock_m = KDTree(self.rock, leafsize=32, balanced_tree=False, compact_nodes=False).query(points, eps=0.01)[0]
        return compute_margin_taper(to_rock_m, values["thickness"], values["steepness"])


def _get_physics_key(site: Site, settings: Physics) -> Hashable:
    """All that the physics reads of a site."""
    measured = {name: site.layers[name] for name in site.layers if name in MEASURED or name.startswith(PRIOR_PREFIX)}
    rasters = (site.surface, site.water, *measured.values())
    content = hashlib.sha256(b"".join(raster.tobytes() for raster in rasters)).digest()
    return site.grid, site.outline, site.neighbours, content, *measured, settings


@cached(LRUCache(WORKING_CELLS_KEPT, getsizeof=lambda physics: len(physics.thickness)), key=_get_physics_key)
def apply_physics(site: Site, settings: Physics) -> PhysicsGrid:
    """Worked out once for a glacier, for the checks of its radar, and for all that have it as a neighbour."""
    unit_m = compute_typical_thickness_m(site.outline.area, settings)
    outline, body = get_resolved_outline(site, settings), build_ice_body(site, settings)
    body = body._replace(whole=outline.area < ONE_GLACIER_FRACTION * body.area_m2)
    work = build_working_grid(site, outline, body, unit_m, settings)
    basins = find_drainage_basins(outline, work)
    if len(basins) == 1:
        found = compute_basin_fields(work, resample_measured_layers(site, work), settings)
    else:
        areas = np.array([basin.outline.area for basin in basins])
        unit_m = compute_typical_thickness_m(float(np.average(areas, weights=areas)), settings)
        body = body._replace(whole=bool(areas.max() < ONE_GLACIER_FRACTION * body.area_m2))
        work = build_working_grid(site, outline, body, unit_m, settings)
        found = _blend_basins(site, basins, body, work.grid.get_centres(work.ice), settings)
    if is_dome(work.heights, work.ice, settings):
        found["dome"] = np.maximum(compute_dome_thickness(work, settings) - found["thickness"], 0)
        found["thickness"] = found["thickness"] + found["dome"]
    # One more cell past each divide lets the map be interpolated right up to it.
    ice = work.ice | (ndimage.binary_dilation(work.ice, AROUND) & work.grid.rasterize(site.neighbours))
    physics = PhysicsGrid(
        grid=work.grid,
        ice=ice,
        cover=work.cover[ice],
        unit_m=unit_m,
        basins=len(basins),
        fields=Cells(grid=work.grid, ice=work.ice).interpolate_fields(found, work.grid.get_centres(ice)),
        rock=_sample_rock_margin(site, body.shape if settings.open_edges else outline, work),
    )
    priors = {name: values for name, values in site.layers.items() if name.startswith(PRIOR_PREFIX)}
    return _apply_priors(physics, site, priors, basins, settings) if priors else physics


def _apply_priors(
    physics: PhysicsGrid, site: Site, priors: Fields, basins: list[DrainageBasin], settings: Physics
) -> PhysicsGrid:
    """The maps are compared on about one of the site's cells in each working cell."""
    stride = max(round(physics.grid.spacing / site.grid.spacing), 1)
    rows, columns = np.nonzero(site.ice)
    sampled = ((rows - rows[0]) % stride == 0) & ((columns - columns[0]) % stride == 0)
    points = site.grid.to_points(rows[sampled], columns[sampled])
    tapered = physics.interpolate_values(physics.thickness, points) * physics.compute_taper(points)
    cells = physics.nearest_cells[physics.grid.find_cells(points)]
    sums = sum_priors(np.array([values[sampled] for values in priors.values()]), tapered, cells, len(physics.thickness))
    labels = np.zeros(len(physics.thickness), int)
    for label, basin in enumerate(basins[1:], 1):
        labels[shapely.intersects_xy(basin.zone, *physics.centres.T)] = label
    found, weights = combine_priors(sums, physics.ice, labels, settings.cells_per_unit, settings.priors)
    # The margin steepens with the thickness, or its taper would take back part of the change.
    found |= {name: physics.fields[name] * found["prior_factor"] for name in ("thickness", "steepness")}
    names = ["icebed", *(name.removeprefix(PRIOR_PREFIX) for name in priors)]
    return replace(physics, fields=physics.fields | found, prior_weights=dict(zip(names, weights)))


def estimate_rough_thickness(site: Site, points: Floats) -> Floats:
    """The thickness at the points by the default physics, to judge radar by. It never tapers to nothing."""
    physics = apply_physics(site, Physics())
    return physics.interpolate_values(physics.thickness, points) * np.maximum(physics.compute_taper(points), MIN_TAPER)


def _blend_basins(site: Site, basins: list[DrainageBasin], body: Body, cells: Floats, settings: Physics) -> Fields:
    """Each basin is worked out on a grid of its own, with its own H."""
    sums: Fields = {}
    total, index = np.zeros(len(cells)), KDTree(cells)
    for basin in basins:
        unit_m = compute_typical_thickness_m(basin.outline.area, settings)
        work = build_working_grid(site, basin.outline, body, unit_m, settings)
        found = compute_basin_fields(work, resample_measured_layers(site, work), settings)
        reach_m, (west, south, east, north) = settings.blend_units * unit_m, work.grid.bounds
        radius = max(east - west, north - south) / 2 + reach_m
        near = np.array(index.query_ball_point([(west + east) / 2, (south + north) / 2], radius, p=np.inf), int)
        others = shapely.clip_by_rect(site.outline, *work.grid.bounds).buffer(0) - basin.zone
        divide = KDTree(sample_divide(basin.outline, others, work.grid.spacing / 2))
        fraction = compute_divide_weight(divide.query(cells[near], distance_upper_bound=reach_m)[0], reach_m)
        fraction[shapely.intersects_xy(basin.zone, *cells[near].T)] = 1
        near, fraction = near[fraction > 0], fraction[fraction > 0]
        total[near] += fraction
        for name, values in Cells(grid=work.grid, ice=work.ice).interpolate_fields(found, cells[near]).items():
            sums.setdefault(name, np.zeros(len(cells)))[near] += fraction * values
    reached = np.flatnonzero(total)
    nearest = reached[KDTree(cells[reached]).query(cells)[1]]
    return {name: values[nearest] / total[nearest] for name, values in sums.items()}


def _sample_rock_margin(site: Site, body: shapely.Geometry, work: WorkingGrid) -> Floats:
    points = sample_edge(body, site.grid.spacing / 2)
    no_rock = ndimage.binary_dilation((work.water | work.unmapped_ice) & work.open_ground, iterations=2)
    return points[~no_rock[work.grid.find_cells(points)]]
