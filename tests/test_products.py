from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import (
    build_site,
    load_test_site,
)
from pyproj import Transformer
from scipy import special
from scipy.ndimage import gaussian_filter
from skimage.morphology import reconstruction
from test_method import run_stages

from icebed.kriging.roughness import draw_bed_scores
from icebed.products.flooding import compute_water_depth
from icebed.products.lakes import find_lakes, summarize_lakes
from icebed.products.survey_plan import choose_profiles, find_candidate_lines
from icebed.settings.options import Lakes, Planning
from icebed.synthetic import CRS


def find_test_lakes(hollow, error):
    """A glacier 80 m thick on a slope of 0.1. It tapers to its snout over 1 km, less steeply than it falls."""
    site = build_site(
        shapely.box(-400, 0, 400, 5000),
        lambda p: 3000 + 0.1 * p[..., 1] + 0.5 * np.maximum(np.abs(p[..., 0]) - 400, 0),
        10,
        300,
    )
    east, north = site.grid.get_centres(site.ice).T
    centre = 80 * np.minimum(north / 1000, 1) + hollow * np.maximum(1 - np.abs(north - 2500) / 300, 0)
    return find_lakes(
        site,
        centre * (1 - (east / 400) ** 2),
        np.full(len(east), error),
        site.compute_volume_km3(np.full(len(east), error / 2)),
        Lakes(),
        0,
    )


def test_a_known_basin_is_found_and_its_probability_follows_the_error():
    ((shape, lake),) = find_test_lakes(70, 1.0).lakes
    # It spills 300 m below its middle, where the bed is at 3220 − 80; its floor is at 3250 − 150.
    assert (lake["spill_level_m"], lake["max_depth_m"]) == pytest.approx((3140, 40), abs=4)
    assert shape.contains(shapely.Point(0, 2500)) and shape.area == pytest.approx(lake["area_m2"])
    outlet = Transformer.from_crs(4326, CRS, always_xy=True).transform(lake["outlet_lon"], lake["outlet_lat"])
    assert outlet == pytest.approx((0, 2200), abs=30) and lake["max_ice_thickness_m"] == pytest.approx(150, abs=2)
    assert (
        lake["probability"] == 1
        and lake["volume_p05_m3"] < lake["volume_m3"] < lake["volume_p95_m3"] < 1.3 * lake["volume_p05_m3"]
    )
    search = find_test_lakes(40, 40.0)
    vague, totals = search.lakes[0].figures, summarize_lakes(search)
    assert 0.2 < vague["probability"] < 1 and vague["volume_p95_m3"] > 10 * vague["volume_p05_m3"]
    assert totals["volume_m3"] < totals["volume_p50_m3"] and vague["volume_p95_m3"] < totals["volume_p95_m3"]


def test_drawn_beds_have_materns_variogram_and_leave_the_level_its_variance():
    random = np.random.default_rng(0)
    fields = np.array([draw_bed_scores((60, 90), 6 / 0.85, 0.1, 0.6, random) for _ in range(3000)])
    assert fields.var() == pytest.approx(1 - 0.6**2, rel=0.08)
    assert np.mean((fields[:, 6:] - fields[:, :-6]) ** 2) / 2 == pytest.approx(0.64 * (1 - special.k1(1)), rel=0.1)


def test_the_next_survey_goes_where_no_radar_is_and_off_steep_ice(demo):
    site = load_test_site(**demo)
    site = replace(site, radar=site.radar[site.radar.points[:, 1] < site.radar.points[:, 1].min() + 1000])
    _, result = run_stages(site)
    lines = find_candidate_lines(site, result.budget.error_model, Planning(steepest_degrees=11))
    profiles = choose_profiles(result.budget.error_model, lines, Planning())
    assert profiles[0].line.bounds[1] > site.radar.points[:, 1].max() + 500
    assert 1 > profiles[0].error_left > profiles[1].error_left > profiles[2].error_left > 0
    assert all(site.outline.contains(shapely.LineString(line)) for line in lines)
    steepness = np.hypot(*np.gradient(site.surface, site.grid.spacing))
    along = np.vstack([np.linspace(*line, 50) for line in lines])
    assert (
        np.percentile(steepness[site.grid.find_cells(along)], 99) < np.tan(np.radians(11)) < steepness[site.ice].max()
    )
    gaps = shapely.distance(site.outline.boundary, shapely.points(np.array(lines))).sum(axis=1)
    assert (gaps < 0.2 * shapely.length(shapely.linestrings(lines))).all()


@pytest.mark.parametrize("seed", range(12))
def test_flooding_equals_a_reconstruction_by_erosion(seed):
    random = np.random.default_rng(seed)
    ground = gaussian_filter(random.normal(0, 50, random.integers(3, 70, 2)), seed % 3).round(seed % 2).astype("f4")
    outlets = np.pad(random.random(np.subtract(ground.shape, 2)) < 0.01 * (seed % 4), 1, constant_values=True)
    expected = reconstruction(np.where(outlets, ground, ground.max()), ground, "erosion", np.ones((3, 3))) - ground
    np.testing.assert_allclose(compute_water_depth(ground, outlets), expected, atol=1e-4)
