"""The DEM of a glacier's other date: its offset on stable ground, and where it shows the bed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from icebed.arrays import Floats, Mask
from icebed.exceptions import InputError, convert_os_errors
from icebed.inputs.blunders import find_blunders
from icebed.inputs.dem import join_dem_tiles
from icebed.inputs.outline import read_outline
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import build_valid_area, get_transformer, project_geometry
from icebed.inputs.water import find_lake_surfaces
from icebed.numerics.masks import fill_nearest
from icebed.numerics.stencils import blur_weighted
from icebed.records.site import Site
from icebed.records.values import ExposedBed
from icebed.settings.options import Inputs
from icebed.sites.surfaces import find_dem_tiles

CLEAR_OF_ICE_M = 60
MIN_GROUND_M2, MIN_DEM_CELLS = 50_000, 30
MAX_NOISE_M = 30
MIN_SHARED_AREA = 0.1
NORMAL_OVER_MEDIAN = 1.4826
SMOOTHING_M, MIN_ICE_PENALTY_M = 100, 1
MIN_RIVAL_M, MIN_RIVAL_FRACTION = 10, 0.03
CANDIDATE_PERCENTILES = np.linspace(2, 98, 49)


@dataclass(frozen=True)
class DateSurface:
    """The DEM and the outlines of one date, on the grid of a site of another."""

    heights: Floats
    """NaN where there are none. Voids are not filled."""
    own_ice: Mask
    any_ice: Mask
    water: Mask
    cell_m: float


class DatumOffset(NamedTuple):
    metres: float
    """By which the other date's DEM lies above the site's on stable ground."""
    scatter_m: float
    unmapped_ice_fraction: float
    """Of the ground outside the outlines, which changed as the glacier did and was left out."""


def project_points(site: Site, other: Site, points: Floats) -> Floats:
    """The site's points in the other's CRS."""
    return np.column_stack(get_transformer(site.grid.crs, other.grid.crs).transform(*points.T))


def find_shared_ice(site: Site, other: Site) -> Mask:
    """For each of the site's ice cells, whether it is the other's ice too."""
    return other.contains(project_points(site, other, site.grid.get_centres(site.ice)))


@convert_os_errors()
def read_date_surface(row: Glacier, dem: list[str], site: Site, settings: Inputs) -> DateSurface:
    """Read the DEM and the outlines of `row` on the grid of `site`."""
    grid, outline, tiles = site.grid, read_outline(row, settings.max_vertices), find_dem_tiles(row, dem)
    patch, own_ice = join_dem_tiles(tiles, grid, row.dem_unit), grid.rasterize(outline.project_ice(grid.crs))
    steps_m = patch.compute_steps_m(grid)
    patch.values[find_blunders(patch.values, patch.find_cells_under(own_ice, grid), steps_m)] = np.nan
    heights, rows, box = patch.resample_to_grid(grid).values, outline.inventory.rows, shapely.box(*grid.bounds)
    near = rows.find_rows_near(project_geometry(box.segmentize(box.length / 40), grid.crs, outline.crs), 0)
    same_ice = {other for each in outline.rows for other in outline.inventory.overlaps.fractions.get(each, ())}
    mapped = sorted(near & outline.inventory.current - rows.ambiguous - same_ice)
    others = [build_valid_area(project_geometry(rows.get_ice(each), outline.crs, grid.crs)) for each in mapped]
    any_ice = own_ice | grid.rasterize(shapely.GeometryCollection(others))
    cell_m = float(steps_m.max())
    return DateSurface(heights, own_ice, any_ice, find_lake_surfaces(grid, heights, cell_m), cell_m)


def estimate_datum_offset(site: Site, other: DateSurface, name: str) -> DatumOffset:
    """Return the median difference of the DEMs on stable ground. `name` is that of the site's row."""
    if (site.ice & other.own_ice).sum() < MIN_SHARED_AREA * min(int(site.ice.sum()), int(other.own_ice.sum())) + 1:
        raise InputError(f"Its outline hardly overlaps that of `{name}`. `bed_from` must name the same glacier.")
    difference, spacing = other.heights - site.surface, site.grid.spacing
    changing = site.ice | site.water | site.grid.rasterize(site.neighbours) | other.any_ice
    ground = (ndimage.distance_transform_edt(~changing) * spacing > CLEAR_OF_ICE_M) & np.isfinite(difference)
    stable = _select_stable_ground(difference, ground, site.ice & other.own_ice, spacing) if ground.any() else ground
    least_m2 = max(MIN_GROUND_M2, MIN_DEM_CELLS * max(site.facts["dem_cell_m"], other.cell_m) ** 2)
    if stable.sum() * spacing**2 < least_m2:
        raise InputError(
            f"Its DEM and that of `{name}` share too little ice-free ground to show that they have one datum. "
            "Use DEMs that reach a few hundred metres past the ice."
        )
    if (scatter_m := _compute_nmad(difference[stable])) > MAX_NOISE_M:
        raise InputError(
            f"Its DEM and that of `{name}` differ by ±{scatter_m:.0f} m on ice-free ground. Check their CRSs and "
            "units, and co-register them."
        )
    return DatumOffset(float(np.median(difference[stable])), scatter_m, float(1 - stable.sum() / ground.sum()))


def _select_stable_ground(difference: Floats, ground: Mask, ice: Mask, spacing: float) -> Mask:
    """Return the ground that is not ice which the outline file omits.

    Each cell is either rock, whose difference is the offset, or ice, whose difference continues that of the nearest
    part of the glacier. The offset that leaves the least misfit decides. Ice carries a penalty of twice the noise, so
    that noise alone never selects it.
    """
    if not (ice := ice & np.isfinite(difference)).any():
        return ground
    on_ground, on_ice = (blur_weighted(difference, mask, SMOOTHING_M / 2 / spacing) for mask in (ground, ice))
    penalty_m = max(2 * _compute_nmad((difference - on_ground)[ground]), MIN_ICE_PENALTY_M)
    ice_misfit = np.abs(on_ground - fill_nearest(np.where(ice, on_ice, np.nan)))[ground] + penalty_m
    values = on_ground[ground]
    offset = min(
        np.percentile(values, CANDIDATE_PERCENTILES), key=lambda c: np.minimum(np.abs(values - c), ice_misfit).sum()
    )
    stable = ground.copy()
    stable[ground] = np.abs(values - offset) <= ice_misfit
    _check_offset_is_unique(values - offset, float(np.median(on_ice[ice]) - offset), max(2 * penalty_m, MIN_RIVAL_M))
    return stable


def _check_offset_is_unique(ground_change: Floats, ice_change_m: float, threshold_m: float) -> None:
    """Raise if part of the ground changed far more than the glacier, so that it may be the only true stable ground."""
    for sign in (1, -1):
        rival = sign * ground_change > threshold_m
        excess_fraction = rival.mean() - np.mean(sign * ground_change < -threshold_m)
        if excess_fraction > MIN_RIVAL_FRACTION and abs(ice_change_m) < abs(np.median(ground_change[rival])) / 2:
            raise InputError(
                f"Between the two DEMs, {rival.mean():.0%} of the ground around the glacier changed by "
                f"{np.median(ground_change[rival]):+.0f} m and the rest about as the glacier did. Either part may be "
                "ice that the outline file omits. Add the neighbouring glaciers to that file."
            )


def _compute_nmad(values: Floats) -> float:
    """Return the normalised median absolute deviation, a robust standard deviation."""
    return NORMAL_OVER_MEDIAN * float(np.median(np.abs(values - np.median(values))))


def find_exposed_bed(site: Site, other: DateSurface, offset_m: float, error_m: float) -> ExposedBed:
    """Return what the other date shows under the site's ice. Its DEM lies `offset_m` above the site's datum."""
    depth = (site.surface - (other.heights - offset_m))[site.ice]
    return ExposedBed(depth, np.isfinite(depth) & ~(other.any_ice | other.water)[site.ice], error_m)


def merge_exposed_beds(beds: list[ExposedBed]) -> ExposedBed:
    """The lowest surface of any date bounds the bed."""
    depths, masks, errors = zip(*beds)
    return ExposedBed(np.fmax.reduce(depths), np.any(masks, axis=0), max(errors))


def remove_datum_offset(site: Site, offset: DatumOffset, name: str) -> Site:
    """Return the site on the datum of the row `name`, with the offset in its facts."""
    level = site.water_level and site.water_level._replace(metres=site.water_level.metres - offset.metres)
    facts = site.facts | {"bed_from": name, "dem_offset_removed_m": offset.metres, "dem_scatter_m": offset.scatter_m}
    text = f"Its DEM lies {offset.metres:+.1f} m from that of {name} on the ground around the ice, which was removed."
    if offset.unmapped_ice_fraction > 0.1:
        text += f" {offset.unmapped_ice_fraction:.0%} of that ground changed as the glacier did, and was taken as ice."
    text += " Ice that the outline file omits can bias this, so keep the neighbours in the file."
    cautions = (
        {"Offset between DEMs removed": text} if abs(offset.metres) > 1 or offset.unmapped_ice_fraction > 0.1 else {}
    )
    surface = site.surface - np.float32(offset.metres)
    return replace(site, surface=surface, water_level=level, facts=facts, cautions=site.cautions | cautions)
