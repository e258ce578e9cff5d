"""Where to survey next: the radar profiles that would most reduce the error of the volume, and the user's own."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.linalg import block_diag

from icebed.arrays import Floats, Indices, Mask
from icebed.geometry.lines import resample_line, rotate_vectors
from icebed.geometry.transects import Margin
from icebed.methods.icebed.budget import CorrelatedBudget, ErrorModel
from icebed.numerics.groups import average_by_group, merge_close_points
from icebed.numerics.masks import fill_nearest
from icebed.physics.laws import compute_volume_km3
from icebed.records.site import Site
from icebed.records.values import ErrorBudget
from icebed.settings.options import Planning

GROUPS = 300
POINTS_PER_PROFILE, MAX_OWN_POINTS = 7, 1000
NOISE_UNITS = 0.1
"""Error of one of those points, in H."""
WHOLE_CELL, MIN_UNITS = 0.99, 2
MIN_WALKED_FRACTION = 0.85


class Profile(NamedTuple):
    name: str
    """P and a number for a suggested one, and U for one of the user's."""
    line: shapely.Geometry
    error_left: float
    """The map's part of the volume's error after this profile and those before it, as a fraction of today's."""
    volume_error_km3: float = np.nan
    """The whole error then."""

    @property
    def length_m(self) -> float:
        return self.line.length


def plan_survey(site: Site, budget: ErrorBudget, settings: Planning) -> list[Profile]:
    """Return the user's lines and then the suggested ones, or none where the method's errors have no covariance."""
    if not isinstance(budget, CorrelatedBudget):
        return []
    candidates = find_candidate_lines(site, budget.error_model, settings)
    profiles = choose_profiles(budget.error_model, candidates, settings, site.planned_lines)
    others = budget.terms | {"outline": budget.terms["outline"] + budget.area_m}
    map_m, area_km2 = others.pop("map"), site.outline.area / 1e6
    errors_m = (np.linalg.norm([map_m * profile.error_left, *others.values()]) for profile in profiles)
    return [
        each._replace(volume_error_km3=compute_volume_km3(float(error), area_km2))
        for each, error in zip(profiles, errors_m)
    ]


def find_candidate_lines(site: Site, error_model: ErrorModel, settings: Planning) -> list[Floats]:
    """Return the ends of straight lines across the flow, all over the accessible ice, that can be walked.

    A line may stop short of a steep edge, but one that meets steep ice further in is left out. One that is longer than
    `longest_m`, or leaves the accessible area, is cut.
    """
    physics = error_model.physics
    allowed = site.ice & (site.surface <= (settings.max_elevation_m or np.inf))
    allowed &= site.accessible is None or site.grid.rasterize(site.accessible)
    inside = (physics.cover > WHOLE_CELL) & allowed[site.grid.find_cells(physics.centres)]
    if not inside.any():
        return []
    groups = merge_close_points(physics.centres[inside], settings.candidates, physics.unit_m)
    middles = average_by_group(physics.centres[inside], groups)
    east, north = (average_by_group(physics.fields[name][inside], groups) for name in ("flow_east", "flow_north"))
    across = rotate_vectors(np.array([0.0, 1]), np.arctan2(north, east))
    longest_m = min(settings.longest_m, settings.total_length_m or np.inf)
    left, right = Margin(site.outline).measure_spans(middles, across)
    left = np.minimum(left, np.maximum(longest_m / 2, longest_m - right))
    right = np.minimum(right, longest_m - left)
    steepness = np.hypot(*np.gradient(fill_nearest(site.surface), site.grid.spacing))
    lines = []
    for middle, way, back, on in zip(middles, across, left, right):
        if back + on > MIN_UNITS * physics.unit_m:
            line = resample_line(np.array([middle - back * way, middle + on * way]), site.grid.spacing / 2)[1:-1]
            line = line[_find_longest_run(allowed[site.grid.find_cells(line)])]
            gentle = steepness[site.grid.find_cells(line)] < np.tan(np.radians(settings.steepest_degrees))
            if len(walk := _find_longest_run(gentle)) >= max(MIN_WALKED_FRACTION * len(line), 2):
                lines.append(line[walk[[0, -1]]])
    return lines


def _find_longest_run(allowed: Mask) -> Indices:
    runs = np.cumsum(~allowed)
    return np.flatnonzero(allowed & (runs == np.bincount(runs, allowed, minlength=1).argmax()))


def choose_profiles(
    error_model: ErrorModel, candidates: list[Floats], settings: Planning, own: tuple[shapely.Geometry, ...] = ()
) -> list[Profile]:
    """Return the user's `own` lines, and then one at a time the best candidate.

    That has the greatest product of the volume's variance that it removes and the thickness along it. By the variance
    alone, lines on thin ice are chosen too, and real radar there says little of the volume.
    """
    physics, lines = error_model.physics, [*own, *map(shapely.LineString, candidates)]
    if not lines:
        return []
    lengths = shapely.length(lines)
    step_m = max(physics.unit_m, lengths[: len(own)].sum() / MAX_OWN_POINTS)
    counts = [max(POINTS_PER_PROFILE, int(length / step_m) * (i < len(own))) for i, length in enumerate(lengths)]
    samples = [
        shapely.get_coordinates(line.interpolate(np.linspace(0, 1, count), normalized=True))
        for line, count in zip(lines, counts)
    ]
    groups = merge_close_points(physics.centres, GROUPS, physics.grid.spacing)
    # The groups collapse into one last row and column: the volume. Radar sees the tapered thickness.
    weights = np.bincount(groups, physics.cover * physics.compute_taper(physics.centres))
    taper = physics.compute_taper(np.vstack(samples))
    collapse, thickness = (
        block_diag(np.diag(taper), weights),
        taper * physics.interpolate_values(physics.thickness, np.vstack(samples)),
    )
    joint = (
        collapse
        @ error_model.compute_covariance(np.vstack([*samples, average_by_group(physics.centres, groups)]))
        @ collapse.T
    )
    today, rows = joint[-1, -1], np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])

    def solve_line(index: int, right: Floats) -> Floats:
        noise = (NOISE_UNITS * physics.unit_m) ** 2 * np.eye(counts[index])
        return np.linalg.solve(joint[np.ix_(rows[index], rows[index])] + noise, right[rows[index]])

    def compute_gain(index: int) -> float:
        return joint[-1, rows[index]] @ solve_line(index, joint[:, -1]) * thickness[rows[index]].mean()

    profiles: list[Profile] = []
    unused, remaining_m = set(range(len(own), len(lines))), settings.total_length_m or np.inf
    for step in range(len(own) + settings.profiles):
        fitting = [step] if step < len(own) else [index for index in sorted(unused) if lengths[index] <= remaining_m]
        if not fitting:
            break
        unused.discard(best := max(fitting, key=compute_gain))
        remaining_m -= lengths[best] * (step >= len(own))
        joint -= joint[:, rows[best]] @ solve_line(best, joint)
        name = f"U{step + 1}" if step < len(own) else f"P{step + 1 - len(own)}"
        profiles.append(Profile(name, lines[best], float(np.sqrt(max(joint[-1, -1], 0) / today))))
    return profiles
