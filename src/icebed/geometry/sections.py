"""The long and cross sections of a glacier, laid automatically or read from the user's file."""

from pathlib import Path
from string import ascii_uppercase

import numpy as np
import shapely
from scipy.spatial import KDTree

from icebed.arrays import Floats, Mask
from icebed.geometry.centreline import trace_flowlines, trace_forefield
from icebed.geometry.lines import compute_distances, compute_tangents, resample_line, rotate_vectors
from icebed.geometry.own_sections import read_user_sections
from icebed.geometry.placing import compute_radar_coverage, select_cross_sections
from icebed.geometry.transects import Walls, fit_sidewalls
from icebed.numerics.masks import fill_nearest
from icebed.records.layout import Layout, Section
from icebed.records.site import Site
from icebed.settings.options import Geometry


def build_layout(site: Site, own: str | None, settings: Geometry) -> Layout:
    """`own` is a vector file of the user's lines. A kind that it lacks is laid here."""
    lines, crossings = read_user_sections(Path(own), site, settings) if own else ([], [])
    # Cross sections may lie on any branch, though only the first few become long sections.
    branches = lines or trace_flowlines(site, max(settings.long_sections, settings.cross_sections), settings)
    lines = lines or branches[: settings.long_sections]
    ends, surveyed = _find_cross_sections(site, branches, crossings, settings)
    across = ends[:, 1] - ends[:, 0]
    across /= np.hypot(*across.T)[:, None]
    feet, outward = ends.reshape(-1, 2), np.stack([-across, across], 1).reshape(-1, 2)
    walls = fit_sidewalls(site, site.grid.rasterize(site.neighbours), feet, outward, settings)
    below = trace_forefield(site, lines[0], settings)
    sections = [_build_long_section(i + 1, line, below[: 0 if i else None], site) for i, line in enumerate(lines)]
    for i, lengths in enumerate(walls.length.reshape(-1, 2)):
        sections.append(
            _build_cross_section(_name_section(i, surveyed), ends[i], across[i], lengths, bool(surveyed[i]), settings)
        )
    facts = {
        "centreline_m": float(compute_distances(lines[0])[-1]),
        "forefield_m": len(below) * settings.step_m,
        "cross_sections": len(ends),
        "surveyed_sections": int(surveyed.sum()),
        "shortest_sidewall_m": float(walls.length.min()),
        "sidewalls_cut_short_by_dem": int(walls.cut_by_dem.sum()),
    }
    return Layout(sections=sections, facts=facts, cautions=_collect_cautions(walls, facts["forefield_m"], settings))


def _find_cross_sections(site: Site, lines: list[Floats], own: list[Floats], settings: Geometry) -> tuple[Floats, Mask]:
    """The cross sections' ends, left bank first and lowest section first, and which of them are surveyed."""
    radar = KDTree(site.radar.points) if len(site.radar) else None
    if own:
        ends = np.array(own)
        nearest = KDTree(np.vstack(lines)).query(ends.mean(axis=1))[1]
        rightward = rotate_vectors(np.vstack([compute_tangents(line) for line in lines])[nearest], np.pi / 2)
        backward = ((ends[:, 1] - ends[:, 0]) * rightward).sum(axis=1) < 0
        ends = np.where(backward[:, None, None], ends[:, ::-1], ends)
        surveyed = compute_radar_coverage(ends, radar, settings) >= settings.least_coverage
    else:
        ends, surveyed = select_cross_sections(site, lines, radar, settings)
    order = np.argsort(site.grid.sample(fill_nearest(site.surface), ends.mean(axis=1)), kind="stable")
    return ends[order], surveyed[order]


def _build_long_section(number: int, line: Floats, below_snout: Floats, site: Site) -> Section:
    points = np.vstack([below_snout[::-1], line])
    on_ice = (np.arange(len(points)) >= len(below_snout)) & shapely.contains_xy(site.outline, *points.T)
    return Section(
        name=f"L{number}",
        long=True,
        points=points,
        on_ice=on_ice,
        across=rotate_vectors(compute_tangents(points), np.pi / 2),
    )


def _build_cross_section(
    name: str, ends: Floats, across: Floats, walls_m: Floats, surveyed: bool, settings: Geometry
) -> Section:
    ice = resample_line(ends, settings.step_m)
    left, right = (np.arange(settings.step_m, length + 1e-6, settings.step_m)[:, None] * across for length in walls_m)
    points = np.vstack([ends[0] - left[::-1], ice, ends[1] + right])
    on_ice = np.repeat([False, True, False], [len(left) + 1, len(ice) - 2, len(right) + 1])
    return Section(
        name=name, long=False, points=points, on_ice=on_ice, across=np.tile(across, (len(points), 1)), surveyed=surveyed
    )


def _name_section(index: int, surveyed: Mask) -> str:
    """As in the paper, surveyed sections are numbered and the others lettered."""
    if surveyed[index]:
        return str(surveyed[: index + 1].sum())
    rounds, letter = divmod(int((~surveyed[:index]).sum()), len(ascii_uppercase))
    return ascii_uppercase[letter] * (rounds + 1)


def _collect_cautions(walls: Walls, forefield_m: float, settings: Geometry) -> dict[str, str]:
    cautions = {}
    if walls.cut_by_dem.any():
        cautions["Short sidewalls"] = (
            f"The DEM ends early: {walls.cut_by_dem.sum()} of {len(walls.length)} sidewalls are shorter than "
            f"{settings.sidewall_m:g} m, down to {walls.length[walls.cut_by_dem].min():.0f} m."
        )
    if forefield_m < 0.9 * settings.forefield_m:
        cautions["Short forefield"] = f"Only {forefield_m:.0f} m of forefield shows, of {settings.forefield_m:g} m."
    return cautions
