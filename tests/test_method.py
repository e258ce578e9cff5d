"""The default method."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import (
    QUICK,
    VALLEY,
    build_site,
    compute_for_model,
    estimate_quickly,
    fit_ensemble,
    get_summary,
    load_test_site,
    sample_layer,
    write_raster,
    write_vector,
)
from scipy.ndimage import gaussian_filter

from icebed.exceptions import InputError
from icebed.kriging.process import compute_covariance
from icebed.methods.icebed.covariance import build_process_points, sample_physics
from icebed.methods.icebed.transfer import LevelTransfer, measure_level
from icebed.numerics.masks import to_raster
from icebed.physics.flux import compute_potential_flux, compute_routed_flux
from icebed.physics.thickness import apply_physics
from icebed.records.grid import Grid
from icebed.records.site import Radar
from icebed.settings import resolve_settings
from icebed.stages import prepare_site
from icebed.synthetic import CRS, SNOUT

SETTINGS = resolve_settings(QUICK)
PHYSICS = SETTINGS.targets.physics


def run_stages(site, networks=None):
    settings = resolve_settings(QUICK | {"transfer": {"networks": networks}})
    prepared, models = prepare_site(site, None, settings)
    return prepared, compute_for_model("results", models.get("aat") or models["abt"], settings, prepared)


def add_radar(site, points, thickness, error=np.nan):
    unknown = np.full(len(thickness), np.nan)
    return replace(
        site,
        radar=Radar(
            np.asarray(points, float), np.asarray(thickness, float), np.ones(len(thickness)) * error, unknown, unknown
        ),
    )


def compute_physics_thickness(site):
    physics = apply_physics(site, PHYSICS)
    return lambda *point: (
        physics.interpolate_values(physics.thickness, at := np.array([point], float)) * physics.compute_taper(at)
    )[0]


@pytest.fixture(scope="module")
def site(demo):
    return load_test_site(**demo)


def test_flux_down_a_plane_is_the_integral_of_the_balance():
    ice, down = np.ones((100, 20), bool), np.repeat(np.arange(100) + 0.5, 20)
    exact = 10 * (50 * down - down**2 / 2)
    for flux in (compute_routed_flux(50 - down, -down, ice, 10), compute_potential_flux(50 - down, ice, 10)):
        np.testing.assert_allclose(flux.reshape(100, 20).mean(axis=1), exact[::20], atol=0.025 * exact.max())


def test_ice_thins_to_rock_and_nunataks():
    outline = shapely.box(-600, 0, 600, 4000) - shapely.Point(0, 2000).buffer(150)
    thickness = compute_physics_thickness(build_site(outline, lambda p: 3000 + 0.25 * p[..., 1], 5, 400))
    assert max(thickness(598, 1200), thickness(153, 2000)) < 0.3 * thickness(0, 1200)


@pytest.mark.parametrize("marked", [True, False])
def test_a_divide_stays_thick_whether_a_neighbour_or_the_dem_shows_it(marked):
    def compute_saddle(points):
        east, north = np.moveaxis(points, -1, 0)
        return 3500 - 4e-5 * (north - 4000) ** 2 + 0.6 * np.maximum(np.abs(east) - 600, 0)

    neighbours = shapely.box(-600, 4000, 600, 8000) if marked else shapely.Polygon()
    thickness = compute_physics_thickness(
        build_site(shapely.box(-600, 0, 600, 4000), compute_saddle, 10, 400, neighbours=neighbours)
    )
    assert thickness(0, 3995) > 0.75 * thickness(0, 3700)
    assert thickness(595, 3700) < 0.4 * thickness(0, 3700)


def test_a_calving_front_stays_thick(tmp_path):
    grid = Grid.from_bounds(CRS, (*SNOUT - 1000, *SNOUT + 4000), 20, 600)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0)
    land = 30 + 0.15 * north + 0.6 * np.maximum(np.abs(east) - 600, 0)
    outline = write_vector(tmp_path / "o.gpkg", [shapely.box(*SNOUT - (600, 0), *SNOUT + (600, 4000))])

    def build_front(name, heights, **cells):
        dem = write_raster(tmp_path / f"{name}.tif", heights.astype("f4"), grid.transform)
        result = estimate_quickly(outline=outline, dem=dem, **cells)
        ends = sample_layer(result, SNOUT + np.array([[0, 10], [0, 400]]))
        return ends[0] / ends[1] > 0.7, get_summary(result)["inputs"]["terminus"]

    assert build_front("zero", np.where(north < 0, 0, land)) == (True, "water")
    assert build_front("flat", np.where(north < 0, 2000, land + 2000)) == (True, "water")
    assert build_front("void", np.where(north < 0, np.nan, land + 2000))[1] == "land"
    assert build_front("clipped", np.where((north < 0) | (np.abs(east) > 640), 0, land))[1] == "land"
    assert build_front("zero2", np.where(north < 0, 0, land), terminus="Land") == (False, "land")
    assert build_front("dry", land + 2000) == (False, "land")
    assert build_front("dry2", land + 2000, terminus="lake") == (True, "lake")


def test_a_plastic_ice_cap_on_flat_ground_is_recovered():
    def compute_dome(points):
        return np.sqrt(2 * 1e5 / (900 * 9.81) * np.maximum(8000 - np.hypot(points[..., 0], points[..., 1]), 0))

    cap = build_site(shapely.Point(0, 0).buffer(8000), lambda p: 500 + compute_dome(p), 100, 500)
    result = run_stages(cap)[1]
    assert result.summary["volume_km3"] == pytest.approx(
        cap.compute_volume_km3(compute_dome(cap.grid.get_centres(cap.ice))), rel=0.15
    )


@pytest.mark.parametrize(
    ("degrees", "mirror", "shift", "spacing"), [(37, 1, 0, 20), (0, -1, 0, 20), (0, 1, 7013, 20), (0, 1, 0, 10)]
)
def test_volume_does_not_depend_on_pose_or_cell_size(tmp_path, unsurveyed, degrees, mirror, shift, spacing):
    angle = np.radians(degrees)
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [mirror, 1]
    outline = shapely.transform(VALLEY.build_outline(), lambda p: (p - SNOUT) @ matrix.T + SNOUT + shift)
    grid = Grid.from_bounds(CRS, outline.bounds, spacing, 800)
    heights = VALLEY.compute_surface((grid.to_points(*np.indices(grid.shape)) - SNOUT - shift) @ matrix + SNOUT)
    moved = estimate_quickly(
        outline=write_vector(tmp_path / "o.gpkg", [outline]),
        dem=write_raster(tmp_path / "d.tif", heights, grid.transform),
    )
    assert moved.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.02)


def test_radar_is_honoured_and_lowers_the_error_near_it(surveyed, unsurveyed):
    points, measured = VALLEY.sample_radar()
    assert np.sqrt(np.mean((sample_layer(surveyed, points) - measured) ** 2)) < 4
    assert (
        abs(surveyed.volume_km3 - VALLEY.compute_volume_km3())
        < surveyed.volume_error_km3
        < unsurveyed.volume_error_km3 / 4
    )
    up = np.array([1800, 1900, 2100, 3600])
    errors = sample_layer(surveyed, np.column_stack([VALLEY.compute_axis(up), up]) + SNOUT, "uncertainty")
    assert (np.diff(errors) > 0).all()
    np.testing.assert_array_equal(surveyed.thickness_abt, unsurveyed.thickness)
    cell = float(surveyed.x[1] - surveyed.x[0])
    assert surveyed.volume_km3 == pytest.approx(float(surveyed.thickness.sum()) * cell**2 / 1e9, rel=1e-5)


def test_one_point_counts_by_its_error_and_fades_with_distance(site):
    plain = run_stages(replace(site, radar=site.radar[np.arange(0)]))[1].thickness
    point = SNOUT + np.array([[VALLEY.compute_axis(700.0), 700]])
    distance = np.hypot(*(site.grid.get_centres(site.ice) - point).T)
    there = plain[distance.argmin()]
    sure, unsure = (run_stages(add_radar(site, point, [there + 40], error))[1].thickness - plain for error in (1, 80))
    assert sure[distance.argmin()] == pytest.approx(40, abs=2)
    assert 0 < unsure[distance.argmin()] < 10
    assert 0 < sure[distance > 2500].mean() < 0.6 * sure[distance < 200].mean()


def test_dense_radar_is_honoured_finer_than_the_working_cells(site):
    points = np.random.default_rng(0).permutation(site.grid.get_centres(site.ice))[:20_000]
    measured = VALLEY.compute_thickness(points) + 8 * np.sin(points[:, 0] / 12) * (
        VALLEY.compute_thickness(points) > 20
    )
    result = run_stages(add_radar(site, points, measured, 2))[1]
    assert np.sqrt(np.mean((to_raster(result.thickness, site.ice)[site.grid.find_cells(points)] - measured) ** 2)) < 2


@pytest.mark.parametrize("held_out", ["blocks", "profiles"])
def test_a_folds_predictions_do_not_depend_on_its_radar(site, held_out):
    if held_out == "profiles":
        site = replace(site, radar=replace(site.radar, profile=site.radar.points[:, 1].round(-2)))
    prepared, result = run_stages(site)
    fold = prepared.bins.fold[prepared.bins.member]
    held = fold == fold[100]
    changed = run_stages(replace(site, radar=replace(site.radar, thickness=site.radar.thickness + 70 * held)))[1]
    before, after = (each.tables["radar"]["model_m"] for each in (result, changed))
    np.testing.assert_array_equal(after[held], before[held])
    assert np.abs(after - before)[~held].max() > 5
    assert result.summary["kriging"]["folds_hold_out"] == held_out
    assert result.summary["unseen_radar"]["rmse_m"] == pytest.approx(
        np.sqrt(np.mean((before - site.radar.thickness) ** 2))
    )


def test_the_runs_span_the_doubts_of_the_physics_and_agree_on_the_mean(site):
    settings = resolve_settings({"training": {"runs": 8}})
    training_set = prepare_site(site, None, settings)[1]["abt"]
    ensemble = fit_ensemble(training_set, settings)
    physics = training_set.gain * training_set.targets
    expected = physics * np.linalg.norm(training_set.doubts, axis=1)
    assert np.median(np.linalg.norm(ensemble.spread, axis=1) / expected) == pytest.approx(1, abs=0.1)
    assert ensemble.thickness.mean() == pytest.approx(physics.mean(), rel=0.01)


def test_covariance_is_positive_definite_where_the_flow_turns():
    cone = build_site(shapely.Point(0, 0).buffer(900), lambda p: 4000 - 0.3 * np.hypot(p[..., 0], p[..., 1]), 20, 300)
    physics = apply_physics(cone, PHYSICS)
    cells = build_process_points(
        sample_physics(physics, np.empty((len(physics.thickness), 0))), SETTINGS.kriging.process
    )[::7]
    assert np.linalg.eigvalsh(compute_covariance(cells, cells, SETTINGS.kriging.process)).min() > 0


def test_the_volumes_interval_holds_on_synthetic_beds(site):
    """Beds with their own level and bumps, sounded at ten points. The outline is exact, so its term is left out."""
    random, centres, scores = np.random.default_rng(0), site.grid.get_centres(site.ice), []
    for _ in range(30):
        bumps = gaussian_filter(random.normal(size=site.grid.shape), 200 / site.grid.spacing)[site.ice]
        true = VALLEY.compute_thickness(centres) * np.exp(random.normal(-0.1, 0.3) + 0.25 * bumps / bumps.std())
        picked = random.choice(len(true), 10, replace=False)
        measured = np.abs(true[picked] * random.normal(1, 0.02) + random.normal(0, 2, 10))
        summary = run_stages(add_radar(site, centres[picked], measured))[1].summary
        terms = summary["error_terms_m"]
        scores.append((summary["mean_thickness_m"] - true.mean()) / np.hypot(terms["map"], terms["radar_velocity"]))
    assert np.mean(np.abs(scores) < 1.645) >= 0.8
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3


@pytest.mark.parametrize("column", ["velocity", "mass_balance", "dhdt"])
def test_optional_rasters_with_gaps_move_the_estimate_the_right_way(tmp_path, demo, column):
    """Faster ice is thicker. So is the tongue if more of the loss, or less of the thinning, lies at the very snout."""
    grid = VALLEY.build_grid()
    up = grid.to_points(*np.indices(grid.shape))[..., 1] - SNOUT[1]
    snout = -4 * np.exp(-np.maximum(up, 0) / 400)
    less, more = {
        "velocity": (up * 0 + 10, up * 0 + 80),
        "mass_balance": (up / 1000, up / 1000 + snout),
        "dhdt": (snout, 0 * up),
    }[column]
    tongue = []
    for name, values in (("less", less), ("more", more)):
        path = write_raster(tmp_path / f"{name}.tif", np.where(np.abs(up - 2000) < 200, np.nan, values), grid.transform)
        tongue.append(
            sample_layer(
                estimate_quickly(**demo | {"gpr": None, column: path}), [SNOUT + (VALLEY.compute_axis(600.0), 600)]
            )[0]
        )
    assert tongue[1] > 1.02 * tongue[0]


def test_a_surveyed_glacier_corrects_those_near_it_and_no_others(site, tmp_path):
    bare = replace(site, radar=site.radar[np.arange(0)])
    plain = run_stages(bare)[1]
    picked = np.arange(0, site.ice.sum(), 97)
    surveyed = add_radar(site, site.grid.get_centres(site.ice)[picked], 2 * plain.thickness[picked])
    level = measure_level("a", prepare_site(surveyed, None, SETTINGS)[0])
    assert level.log_ratio == pytest.approx(np.log(2), abs=0.02)

    def apply_transfer(degrees_north):
        moved = level._replace(latitude=level.latitude + degrees_north)
        (path := tmp_path / f"{degrees_north}.json").write_text(LevelTransfer([moved]).to_json())
        summary = run_stages(bare, str(path))[1].summary
        return summary["volume_km3"] / plain.summary["volume_km3"], summary["volume_error_km3"] / summary["volume_km3"]

    (near, near_error), (middling, error), (far, far_error) = map(apply_transfer, (0.005, 0.3, 3))
    assert 1.25 < near < 2**0.5 and 1.05 < middling < 1.2 and far == pytest.approx(1)
    assert near_error < 0.95 * far_error and near_error < error < far_error


def test_a_known_mean_thickness_counts_by_its_error_and_leaves_the_radar(demo, unsurveyed, surveyed):
    bare, estimate = demo | {"gpr": None}, unsurveyed.mean_thickness_m
    sure, loose = (estimate_quickly(**bare, mean_thickness=50, mean_thickness_error=error) for error in (1, 0.38 * 50))
    assert sure.mean_thickness_m == pytest.approx(50, abs=0.2) and sure.mean_thickness_error_m == pytest.approx(
        1, abs=0.1
    )
    assert loose.mean_thickness_m == pytest.approx(np.sqrt(50 * estimate), rel=0.01)
    assert sure.expected_rmse_m < loose.expected_rmse_m < unsurveyed.expected_rmse_m
    both = estimate_quickly(**demo, mean_thickness=1.1 * surveyed.mean_thickness_m, mean_thickness_error=0.5)
    assert both.volume_km3 == pytest.approx(1.1 * surveyed.volume_km3, rel=0.01)
    assert (
        np.abs(sample_layer(both, VALLEY.sample_radar()[0]) - sample_layer(surveyed, VALLEY.sample_radar()[0])).mean()
        < 4
    )
    with pytest.raises(InputError, match="must be in metres"):
        estimate_quickly(**bare, mean_thickness=0.18)
    with pytest.raises(InputError, match="needs a `mean_thickness`"):
        estimate_quickly(**bare, mean_thickness_error=5)


def test_a_known_mean_thickness_floats_no_calving_front(tmp_path):
    grid = Grid.from_bounds(CRS, (*SNOUT - 1000, *SNOUT + 4000), 20, 600)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0)
    heights = np.where(north < 0, 0, 5 + 0.02 * north + 0.6 * np.maximum(np.abs(east) - 600, 0))
    outline = write_vector(tmp_path / "o.gpkg", [shapely.box(*SNOUT - (600, 0), *SNOUT + (600, 4000))])
    cells = {"outline": outline, "dem": write_raster(tmp_path / "d.tif", heights.astype("f4"), grid.transform)}
    mean_m = estimate_quickly(**cells, terminus="sea").mean_thickness_m
    doubled = estimate_quickly(**cells, terminus="sea", mean_thickness=2 * mean_m, mean_thickness_error=0.1)
    assert doubled.mean_thickness_m == pytest.approx(2 * mean_m, rel=0.01)
    assert 0.9 < (doubled.thickness / (doubled.surface * 1028 / (1028 - 900))).max() < 1


def test_another_model_is_compared_in_volume_by_map_and_on_the_same_radar(demo):
    result = estimate_quickly(**demo, compare=demo["dem"].with_name("true_thickness.tif"))
    other = get_summary(result)["compare"]["compare:true_thickness"]
    assert other["volume_km3"] == pytest.approx(VALLEY.compute_volume_km3(), rel=0.01)
    cell_km3 = float(result.x[1] - result.x[0]) ** 2 / 1e9
    difference = float(result.minus_true_thickness.sum()) * cell_km3
    assert difference == pytest.approx(result.volume_km3 - other["volume_km3"], abs=1e-5)
    assert other["unseen_radar"]["rmse_m"] == pytest.approx(3, abs=0.5)
    assert other["icebed_unseen_radar"] == get_summary(result)["unseen_radar"]
