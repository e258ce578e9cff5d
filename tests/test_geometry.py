from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import VALLEY, build_site, load_test_site, write_vector

from icebed.exceptions import InputError
from icebed.geometry.rim import read_rim
from icebed.geometry.sections import build_layout
from icebed.methods.haq2021.targets import make_targets
from icebed.settings import resolve_settings
from icebed.synthetic import SNOUT

PAPER = resolve_settings({"method": "haq2021"})


def build_straight_valley(left=0.5, right=0.5, forefield=0.1, margin=1600):
    """600 m wide and 8 km long, flowing south, so that its left bank is the east."""

    def compute_surface(points):
        east, north = np.moveaxis(points, -1, 0)
        walls = left * np.maximum(east - 300, 0) + right * np.maximum(-east - 300, 0)
        return 3000 + np.where(north > 0, 0.1, forefield) * north + walls + 0.01 * np.abs(east)

    return build_site(shapely.box(-300, 0, 300, 8000), compute_surface, 10, margin)


def get_cross_sections(layout):
    return [section for section in layout.sections if not section.long]


def test_sections_of_a_straight_valley():
    layout = build_layout(build_straight_valley(), None, PAPER.geometry)
    centreline = layout.sections[0]
    assert np.abs(centreline.points[:-60, 0]).max() < 30
    assert centreline.points[centreline.on_ice][0, 1] < 20
    assert centreline.points[0, 1] == pytest.approx(-1400, abs=30)
    assert [section.name for section in get_cross_sections(layout)] == list("ABCDEFGHIJ")
    np.testing.assert_allclose(
        [section.points[0, 1] for section in get_cross_sections(layout)], range(400, 8000, 800), atol=300
    )
    for section in get_cross_sections(layout)[:-1]:
        assert np.ptp(section.points[:, 1]) < 30
        np.testing.assert_allclose(section.points[[0, -1], 0], [600, -600], atol=2)
        np.testing.assert_allclose(np.hypot(*np.diff(section.points, axis=0).T), 10, atol=0.2)
    assert not layout.cautions


def test_centreline_follows_a_winding_valley(demo):
    line = build_layout(load_test_site(**demo), None, PAPER.geometry).sections[0]
    east, up = (line.points[line.on_ice] - SNOUT).T
    assert np.abs(east - VALLEY.compute_axis(up))[(up > 300) & (up < 3400)].max() < 50


def test_a_centreline_climbs_and_sections_reach_the_ice_beyond_a_ridge():
    """The far side of the ridge leads to the most remote and the highest ice."""

    def compute_surface(points):
        return np.interp(points[..., 1], [-2000, 4000, 5500, 8000], [2700, 3600, 3350, 3900])

    layout = build_layout(build_site(shapely.box(-300, 0, 300, 8000), compute_surface), None, PAPER.geometry)
    assert layout.sections[0].points[-1, 1] == pytest.approx(4000, abs=150)
    assert sum(section.points[0, 1] > 4000 for section in get_cross_sections(layout)) == 5


def test_the_centreline_follows_the_most_ice_and_not_the_highest():
    cirque, basin = shapely.box(0, 2900, 4000, 3100), shapely.box(-400, 3500, 400, 6500)

    def compute_surface(points):
        return 3000 + 0.1 * points[..., 1] + 0.4 * np.maximum(points[..., 0] - 700, 0)

    site = build_site(shapely.box(-200, 0, 200, 4000) | cirque | basin, compute_surface)
    centreline, branch = build_layout(site, None, PAPER.geometry).sections[:2]
    assert centreline.points[-1, 1] > 6300 and branch.points[-1, 0] > 3800


def test_the_forefield_stops_where_the_ground_rises():
    site = build_straight_valley()
    north = site.grid.to_points(*np.indices(site.grid.shape))[..., 1]
    dammed = replace(site, surface=site.surface + 0.5 * np.maximum(-500 - north, 0))
    assert build_layout(dammed, None, PAPER.geometry).sections[0].points[0, 1] == pytest.approx(-500, abs=60)


def test_the_smooth_distance_is_the_true_one_at_a_wall_and_has_no_crease():
    rim = read_rim(build_straight_valley(), PAPER.geometry)
    east = np.array([299.0, 250, 100, 0])
    distance, _ = rim.compute_weighted_distance(np.column_stack([east, np.full(4, 4000)]), rim.ground_slope)
    np.testing.assert_allclose(distance, ((300 - east) ** -2 + (300 + east) ** -2) ** -0.5, rtol=0.005)


@pytest.mark.parametrize(("left", "right"), [(0.5, 0.5), (0.8, 0.3)])
def test_targets_and_predictors_of_a_known_valley(left, right):
    site = build_straight_valley(left, right)
    layout = build_layout(site, None, PAPER.geometry)
    training_set = make_targets(site, layout, PAPER)[1]["abt"]
    rows = np.flatnonzero(np.isin(training_set.points[:, 1], get_cross_sections(layout)[5].points[:, 1]))[-121:]
    east, ice = training_set.points[rows, 0], training_set.on_ice[rows]
    ec, sc, el, sl = training_set.predictors[rows].T
    depth, nearness = el - training_set.targets[rows], np.array([300 - east[ice], 300 + east[ice]]) ** -2.0
    slope = (np.array([left, right]) + 0.01) @ nearness / nearness.sum(axis=0)
    walls = slope * np.sqrt(2 / nearness.sum(axis=0))
    # A range of heights of 1.25 × 0.96 × 800 m gives 114 kPa.
    floor = 114e3 / (0.8 * 900 * 9.81 * np.hypot(0.1, 0.03))
    np.testing.assert_allclose(sc[ice], slope, atol=0.02)
    np.testing.assert_allclose((el - ec)[ice], walls, rtol=0.05)
    np.testing.assert_allclose(depth[ice], floor * np.tanh(walls / floor), rtol=0.1)
    np.testing.assert_allclose(depth[~ice], 0, atol=1e-6)
    np.testing.assert_allclose(sl[np.abs(east) < 150], 0.105, atol=0.01)


def test_a_flatter_forefield_deepens_the_bed_near_the_snout():
    def compute_depth(forefield):
        site = build_straight_valley(forefield=forefield)
        any_slope = resolve_settings({"method": "haq2021", "targets": {"valley": {"least_wall_slope": 0.001}}})
        training_set = make_targets(site, build_layout(site, None, PAPER.geometry), any_slope)[1]["abt"]
        return (training_set.offset - training_set.targets)[np.hypot(*(training_set.points - [0, 50]).T).argmin()]

    assert compute_depth(0.02) - compute_depth(0.1) == pytest.approx(np.sqrt(2) * 0.08 * 50, rel=0.2)


def test_a_dem_that_ends_early_shortens_the_sidewalls():
    site = build_straight_valley()
    east = site.grid.to_points(*np.indices(site.grid.shape))[..., 0]
    layout = build_layout(replace(site, surface=np.where(east > 420, np.nan, site.surface)), None, PAPER.geometry)
    assert layout.facts["sidewalls_cut_short_by_dem"] == 10
    assert layout.facts["shortest_sidewall_m"] == pytest.approx(115, abs=10)
    assert "The DEM ends early" in layout.cautions["Short sidewalls"]


def test_surveyed_sections_lie_on_the_profiles_and_give_four_points_each(demo):
    site = load_test_site({"method": "haq2021"}, **demo)
    layout = build_layout(site, None, PAPER.geometry)
    owner = layout.assign_radar(site.radar.points, 30)
    assert [s.name for s in layout.sections if s.surveyed] == list("12345")
    assert (owner >= 0).mean() > 0.9
    assert (
        np.unique(owner[make_targets(site, layout, PAPER)[1]["aat"].radar_used], return_counts=True)[1].tolist()
        == [4] * 5
    )


def test_scattered_radar_gives_twenty_points_from_anywhere(demo):
    site = load_test_site({"method": "haq2021"}, **demo)
    site = replace(site, radar=site.radar[np.arange(0, len(site.radar), 10)])
    strict = PAPER.geometry.model_copy(update={"least_coverage": 0.95})
    layout = build_layout(site, None, strict)
    assert layout.facts["surveyed_sections"] == 0
    assert make_targets(site, layout, PAPER)[1]["aat"].radar_used.sum() == 20


def test_the_users_sections_replace_ours(tmp_path):
    lines = [[(-100, 2000), (100, 2000)], [(900, 5000), (-900, 5000)], [(50, 7000), (50, 10)]]
    path = write_vector(tmp_path / "own.gpkg", shapely.linestrings(lines), to="EPSG:4326", kind=["", "", "Centreline"])
    layout = build_layout(build_straight_valley(), str(path), PAPER.geometry)
    np.testing.assert_allclose([s.points[0] for s in get_cross_sections(layout)], [(600, 2000), (600, 5000)], atol=1)
    np.testing.assert_allclose(layout.sections[0].points[layout.sections[0].on_ice][[0, -1]], lines[2][::-1], atol=1)
    away = write_vector(tmp_path / "away.gpkg", shapely.linestrings([[(5000, 0), (6000, 0)]]))
    with pytest.raises(InputError, match=r"away\.gpkg has no line on the ice"):
        build_layout(build_straight_valley(), str(away), PAPER.geometry)
