"""Where the cross sections go."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from icebed.arrays import Floats, Indices, Mask
from icebed.exceptions import InputError
from icebed.geometry.lines import compute_distances, compute_tangents, rotate_vectors
from icebed.geometry.transects import Margin
from icebed.numerics.masks import fill_nearest
from icebed.numerics.stencils import blur_weighted
from icebed.records.site import Site
from icebed.settings.options import Geometry

STATIONS_PER_SECTION, STATIONS_FOR_RADAR = 10, 300
"""How many places along the flowlines are tried."""
OTHER_STATIONS = 200
COVERAGE_POINTS = 40
AREA_POINTS = 600
SWAP_ROUNDS = 3
MIN_SLOPE = 0.02
LONGEST_DETOUR = 1.5
"""A line that is this much longer than the shortest through its station runs off up a tributary."""


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Lines from margin to margin: a fan of them through each station on the flowlines."""

    middles: Floats
    """The station of each."""
    ends: Floats
    direct: Mask
    squarest: Mask
    """The shortest of each fan."""
    askew: Floats
    """How far each is from lying straight across one stream of ice, as a fraction of its length."""

    def find_crossings(self, chosen: list[int]) -> Mask:
        shapes = shapely.linestrings(self.ends)
        return shapely.intersects(shapes[:, None], shapes[chosen]).any(axis=1)


def select_cross_sections(
    site: Site, lines: list[Floats], radar: KDTree | None, settings: Geometry
) -> tuple[Floats, Mask]:
    """The cross sections' ends, and which are surveyed: first the best covered, then those that sample the ice."""
    stations = STATIONS_FOR_RADAR if radar else STATIONS_PER_SECTION * settings.cross_sections
    candidates = _build_candidates(site, lines, stations, 7 if radar else 5, settings)
    gap_m = len(lines[0]) * settings.step_m / (settings.cross_sections + 1)
    surveyed = _select_by_radar(candidates, compute_radar_coverage(candidates.ends, radar, settings), gap_m, settings)
    chosen = _select_by_area(candidates, site, surveyed, settings.cross_sections)
    return candidates.ends[chosen], np.arange(len(chosen)) < len(surveyed)


def _build_candidates(site: Site, lines: list[Floats], stations: int, fan: int, settings: Geometry) -> Candidates:
    stride = max(1, sum(len(line) for line in lines) // stations)
    elsewhere, uphill = _find_stations_off_lines(site, lines)
    centres = np.vstack([*(line[::stride] for line in lines), elsewhere])
    normals = rotate_vectors(np.vstack([*(compute_tangents(line)[::stride] for line in lines), uphill]), np.pi / 2)
    if not (inside := shapely.contains_xy(site.outline, *centres.T)).any():
        raise InputError(f"{site.facts.get('outline', '')}: the outline is too narrow for a cross section.")
    turns = np.radians(settings.turn_degrees) * np.linspace(-1, 1, fan)
    middles, across = (
        np.repeat(centres[inside], fan, axis=0),
        rotate_vectors(normals[inside, None], turns).reshape(-1, 2),
    )
    left, right = Margin(site.outline).measure_spans(middles, across)
    widths = (left + right).reshape(-1, fan)
    # A penalty on turning keeps a section square where the width hardly changes.
    squarest = np.arange(fan) == (widths / np.cos(turns) ** 0.25).argmin(axis=1)[:, None]
    ends = np.stack([middles - left[:, None] * across, middles + right[:, None] * across], 1)
    ice_width = 2 * shapely.distance(site.outline.boundary, shapely.points(centres[inside]))
    return Candidates(
        middles=middles,
        ends=ends,
        direct=(widths <= LONGEST_DETOUR * widths.min(axis=1, keepdims=True)).ravel(),
        squarest=squarest.ravel(),
        askew=_compute_obliquity_penalty(site, lines[0], np.repeat(ice_width, fan), ends),
    )


def _compute_obliquity_penalty(site: Site, centreline: Floats, width: Floats, ends: Floats) -> Floats:
    """A line is askew by the length that it has beyond the ice's width, and by how far one end lies up the glacier."""
    length = np.maximum(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1), 1e-9)
    surface = fill_nearest(site.surface)
    slope = max(
        np.ptp(site.grid.sample(surface, centreline, clamp=True)) / compute_distances(centreline)[-1], MIN_SLOPE
    )
    upglacier = np.ptp(site.grid.sample(surface, ends, clamp=True), axis=1) / slope
    return np.hypot(np.maximum(length - width, 0), upglacier) / length


def _find_stations_off_lines(site: Site, lines: list[Floats]) -> tuple[Floats, Floats]:
    """PointIndex on ice that no flowline passes, such as an ice cap's other outlets, and the way uphill at each."""
    stride = max(int(np.sqrt(site.ice.sum() / OTHER_STATIONS)), 1)
    ice, grid = site.ice[::stride, ::stride], site.grid.decimate(stride)
    gradient = np.array(np.gradient(np.pad(blur_weighted(site.surface[::stride, ::stride], ice, 1), 1, "edge")))
    south, east = gradient[:, 1:-1, 1:-1][:, ice]
    angle = np.arctan2(-south, east)
    coordinates = grid.get_centres(ice)
    to_margin = shapely.distance(site.outline.boundary, shapely.points(coordinates))
    far = KDTree(np.vstack(lines)).query(coordinates)[0] > 2 * np.maximum(to_margin, grid.spacing)
    return coordinates[far], np.column_stack([np.cos(angle), np.sin(angle)])[far]


def _select_by_radar(candidates: Candidates, coverage: Floats, gap_m: float, settings: Geometry) -> list[int]:
    """Of lines that are about as well covered, each is the furthest from those before it."""
    chosen: list[int] = []
    covered = candidates.direct & (coverage >= max(settings.least_coverage, 1e-9))
    for _ in range(min(settings.surveyed_sections, settings.cross_sections)):
        apart = KDTree(candidates.middles[chosen]).query(candidates.middles)[0]
        if not (free := covered & (apart >= gap_m / 2) & ~candidates.find_crossings(chosen)).any():
            break
        chosen.append(int((coverage * free * (2 + np.minimum(apart / (2 * gap_m), 1))).argmax()))
    return chosen


def _select_by_area(candidates: Candidates, site: Site, fixed: list[int], count: int) -> list[int]:
    """The fixed lines, and those that leave the ice nearest to a line in the mean square. None cross."""
    pool: Indices = np.r_[np.array(fixed, int), np.flatnonzero(candidates.squarest)]
    shapes = shapely.linestrings(candidates.ends[pool])
    gap_m = site.outline.area / count / max(np.median(shapely.length(shapes)), site.grid.spacing)
    cells = site.grid.get_centres(site.ice)
    reach = _compute_line_distances(candidates.ends[pool], cells[:: len(cells) // AREA_POINTS + 1]) + gap_m / 4
    # A line that is askew stands for the ice less well, as if it were further away.
    squares = (reach * (1 + candidates.askew[pool, None] ** 2)) ** 2
    crossing = np.zeros((len(shapes),) * 2, bool)
    crossing[tuple(shapely.STRtree(shapes).query(shapes, "intersects"))] = True

    def find_best_addition(others: list[int]) -> int | None:
        left = np.minimum(squares, squares[others].min(axis=0, initial=np.inf)).sum(axis=1)
        free = np.flatnonzero(~crossing[others].any(axis=0))
        return int(free[left[free].argmin()]) if len(free) else None

    chosen = list(range(len(fixed)))
    while len(chosen) < count and (best := find_best_addition(chosen)) is not None:
        chosen.append(best)
    for place in list(range(len(fixed), len(chosen))) * SWAP_ROUNDS:
        if (best := find_best_addition(chosen[:place] + chosen[place + 1 :])) is not None:
            chosen[place] = best
    return pool[chosen].tolist()


def _compute_line_distances(ends: Floats, points: Floats) -> Floats:
    """(lines, points) in metres."""
    east, north = (points[:, axis] - ends[:, 0, axis, None] for axis in (0, 1))
    side_east, side_north = (ends[:, 1] - ends[:, 0]).T[..., None]
    along = ((east * side_east + north * side_north) / np.maximum(side_east**2 + side_north**2, 1e-9)).clip(0, 1)
    return np.sqrt((east - along * side_east) ** 2 + (north - along * side_north) ** 2)


def compute_radar_coverage(ends: Floats, radar: KDTree | None, settings: Geometry) -> Floats:
    """The fraction of each section that has radar within reach, less a little for its being further off."""
    if radar is None:
        return np.zeros(len(ends))
    along = (np.arange(COVERAGE_POINTS)[:, None] + 0.5) / COVERAGE_POINTS
    points = ends[:, None, 0] * (1 - along) + ends[:, None, 1] * along
    off = radar.query(points, distance_upper_bound=settings.radar_distance_m)[0] / settings.radar_distance_m
    return np.where(np.isfinite(off), 1 - 0.2 * off, 0).mean(axis=1)
