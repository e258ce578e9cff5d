"""Overdeepenings: hollows in the bed, where lakes may form once the ice has gone.

The lakes are those of the estimated bed. Their intervals, and those of the totals, come from drawn beds, which are
rougher than the estimate and so hold more water.
"""

from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import shapes
from scipy import ndimage

from icebed.arrays import Columns, Floats, Indices
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.kriging.levels import convert_lonlat_to_ecef, draw_levels
from icebed.kriging.roughness import average_by_volume, draw_bed_scores
from icebed.numerics.intervals import compute_thickness_at_score
from icebed.numerics.masks import fill_nearest
from icebed.numerics.stencils import AROUND
from icebed.products.flooding import LakeTerrain, build_terrain
from icebed.records.site import Site
from icebed.settings.options import Lakes

MAX_ICE_CELLS = 15_000
MIN_DRAW_CELL_THICKNESSES, MAX_DRAW_CELL_M = 0.4, 40
"""Drawn beds have little detail below this fraction of the mean thickness, so they are flooded on cells of that size.
"""
PERCENTILES = {"p05": 5, "p50": 50, "p95": 95}
MEASURES = (("area", "m2"), ("max_depth", "m"), ("volume", "m3"))
INTERVAL_COLUMNS = [f"{name}_{percentile}_{unit}" for name, unit in MEASURES for percentile in PERCENTILES]
COLUMNS = (
    *("area_m2", "spill_level_m", "max_depth_m", "mean_depth_m", "volume_m3", "probability"),
    *("lon", "lat", "outlet_lon", "outlet_lat", "mean_ice_thickness_m", "max_ice_thickness_m", *INTERVAL_COLUMNS),
)


class Lake(NamedTuple):
    shape: shapely.Geometry
    figures: dict[str, float]
    """By the names in `COLUMNS`."""


class LakeSearch(NamedTuple):
    lakes: list[Lake]
    """Largest first."""
    drawn_totals: Floats
    """(draws, 2): the area and the volume of all the lakes of each drawn bed."""


def tabulate_lakes(lakes: list[Lake]) -> Columns:
    columns = {name: np.array([lake.figures[name] for lake in lakes], float) for name in COLUMNS}
    return columns | {"id": np.arange(1, len(lakes) + 1)}


def summarize_lakes(search: LakeSearch) -> dict[str, float]:
    """Return the totals of the estimated bed's lakes, and their percentiles over the drawn beds."""
    totals: dict[str, float] = {"lakes": len(search.lakes)}
    for (name, unit), drawn in zip((MEASURES[0], MEASURES[2]), search.drawn_totals.T):
        totals[f"{name}_{unit}"] = float(sum(lake.figures[f"{name}_{unit}"] for lake in search.lakes))
        totals |= {f"{name}_{label}_{unit}": float(np.percentile(drawn, q)) for label, q in PERCENTILES.items()}
    return totals


def find_lakes(
    site: Site,
    thickness: Floats,
    uncertainty: Floats,
    volume_error_km3: float,
    settings: Lakes,
    seed: int,
    glaciers: int = 1,
) -> LakeSearch:
    """Return the hollows of the estimated bed, with their intervals.

    Args:
        site: The ice and its terrain.
        thickness: Metres in each ice cell.
        uncertainty: One standard deviation of that.
        volume_error_km3: One standard deviation of the volume, which sets how much of the error all cells share.
        settings: What counts as a lake, and the number of draws.
        seed: Of the draws.
        glaciers: The site's number of glaciers. More are searched on more cells.
    """
    stride = int(np.ceil(np.sqrt(site.ice.sum() / (MAX_ICE_CELLS * glaciers))))
    terrain, mean_m = build_terrain(site, thickness, uncertainty, stride), float(thickness.mean())
    water, labels = terrain.flood_bed(terrain.thickness, settings)
    coarser = round(min(MIN_DRAW_CELL_THICKNESSES * mean_m, MAX_DRAW_CELL_M) / site.grid.spacing)
    coarse = build_terrain(site, thickness, uncertainty, coarser) if coarser > stride else terrain
    hollows = labels[terrain.grid.find_cells(coarse.grid.to_points(*np.indices(coarse.grid.shape)))]

    level = min(volume_error_km3 / max(site.compute_volume_km3(uncertainty), 1e-30), 1)
    errors = (
        average_by_volume(thickness) / coarse.grid.spacing * settings.range_thicknesses / 2,
        float(np.sqrt(np.mean(uncertainty**2))) / mean_m,
        level,
    )
    lonlat: Floats = np.array(
        [get_transformer(site.grid.crs, LONLAT).transform(*site.outline.centroid.coords[0])], float
    )
    random, measured = np.random.default_rng((seed, *coarse.grid.shape)), []
    owners = _find_nearest_hollow(hollows)
    for draw in range(settings.draws):
        # Every glacier samples the same field of levels in a draw, so that a basin's total keeps their correlation.
        shared = level * draw_levels(convert_lonlat_to_ecef(lonlat), np.random.default_rng((seed, draw)))[0]
        scores = shared + draw_bed_scores(coarse.grid.shape, *errors, random)
        drawn = coarse.flood_bed(compute_thickness_at_score(coarse.thickness, coarse.error, scores), settings)
        measured.append(_measure_draw(*drawn, hollows, owners, int(labels.max())))
    by_draw = np.array(measured) * np.array([coarse.grid.spacing**2, 1, coarse.grid.spacing**2])[:, None]
    lakes = [
        _describe_lake(terrain, water, labels, label, window, by_draw[..., label])
        for label, window in enumerate(ndimage.find_objects(labels), 1)
    ]
    return LakeSearch(sorted(lakes, key=lambda lake: -lake.figures["volume_m3"]), by_draw[:, ::2].sum(axis=2))


def _find_nearest_hollow(hollows: Indices) -> Indices:
    return fill_nearest(np.where(hollows > 0, hollows, np.nan)).astype(int) if hollows.any() else hollows


def _measure_draw(water: Floats, drawn: Indices, hollows: Indices, nearest: Indices, count: int) -> Floats:
    """Return the cells, the greatest depth and the summed depth of the drawn water of each hollow, as (3, count + 1).

    A drawn lake belongs to the hollows that it overlaps, and is split between several by distance. Column 0 has the
    rest.
    """
    wet = drawn > 0
    lake, depth, overlapped, owner = drawn[wet], water[wet], hollows[wet], nearest[wet]
    any_overlapped = np.zeros(drawn.max() + 1, int)
    np.maximum.at(any_overlapped, lake, overlapped)
    is_own = np.isin(lake * (count + 1) + owner, np.unique(lake * (count + 1) + overlapped))
    owner = np.where(is_own, owner, any_overlapped[lake]).astype(int)
    deepest = np.zeros(count + 1)
    np.maximum.at(deepest, owner, depth)
    return np.array([np.bincount(owner, minlength=count + 1), deepest, np.bincount(owner, depth, count + 1)])


def _describe_lake(
    terrain: LakeTerrain, water: Floats, labels: Indices, label: int, box: tuple[slice, slice], by_draw: Floats
) -> Lake:
    """`by_draw` has the area, the greatest depth and the volume in each draw."""
    grid, window = terrain.grid.slice_window(*(slice(max(part.start - 1, 0), part.stop + 1) for part in box))
    cells, ice = labels[window] == label, terrain.thickness[window]
    bed, depths = terrain.surface[window] - ice, water[window][cells]
    outlines = shapes(cells.astype("u1"), cells, transform=grid.transform)
    shape = shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in outlines])
    shore = ndimage.binary_dilation(cells, AROUND) & ~cells
    outlet = grid.get_centres(shore)[bed[shore].argmin()]
    to_lonlat = get_transformer(grid.crs, LONLAT).transform
    values = (
        *(cells.sum() * grid.spacing**2, (bed[cells] + depths).max(), depths.max(), depths.mean()),
        *(depths.sum() * grid.spacing**2, np.mean(by_draw[:, 0] > 0)),
        *(*to_lonlat(*shape.point_on_surface().coords[0]), *to_lonlat(*outlet), ice[cells].mean(), ice[cells].max()),
        *np.percentile(by_draw, list(PERCENTILES.values()), axis=0).T.ravel(),
    )
    return Lake(shape, dict(zip(COLUMNS, map(float, values), strict=True)))
