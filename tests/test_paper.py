from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import VALLEY, compute_for_model, estimate_quickly, fit_ensemble, get_summary, load_test_site, write_vector
from pykrige.ok import OrdinaryKriging
from scipy import ndimage

from icebed.kriging.ordinary import fit_variogram, krige_cells
from icebed.numerics.masks import to_raster
from icebed.numerics.statistics import add_in_quadrature
from icebed.physics.laws import compute_volume_km3
from icebed.products.result import assess_map
from icebed.products.scores import compute_scores
from icebed.settings import resolve_settings
from icebed.settings.calibration import Kriging
from icebed.stages import prepare_site
from icebed.synthetic import SNOUT
from icebed.training.ensemble import build_ensemble
from icebed.training.fits import Networks
from icebed.training.folds import draw_folds, split_folds
from icebed.training.network import Architecture
from icebed.training.runs import train_networks

PAPER = resolve_settings({"method": "haq2021", "training": {"runs": 3, "solver": {"epochs": 40}}})


@pytest.fixture(scope="module")
def trained(demo):
    prepared, models = prepare_site(load_test_site({"method": "haq2021"}, **demo), None, PAPER)
    return prepared, models["aat"], train_networks(models["aat"], PAPER.training, 0)


def test_the_papers_arithmetic():
    assert [round(add_in_quadrature(*terms)) for terms in [(15, 13, 3.5, 5), (15, 6, 3, 5)]] == [21, 17]
    assert [round(compute_volume_km3(metres, 15.5), 2) for metres in (104, 21, 109, 17)] == [1.61, 0.33, 1.69, 0.26]


def test_scores_of_a_known_case():
    scores = compute_scores(np.array([12.0, 18, 36, np.nan]), np.array([10.0, 20, 30, 40]))
    assert (scores["points"], scores["bias_m"], scores["max_radar_m"]) == (3, 2, 30)
    assert scores["rmse_m"] == pytest.approx(np.sqrt(44 / 3))
    assert scores["r"] == pytest.approx(np.corrcoef([12, 18, 36], [10, 20, 30])[0, 1])


@pytest.mark.parametrize("model", ["exponential", "spherical"])
def test_kriging_matches_pykrige(model):
    points, values = VALLEY.sample_radar()
    grid = VALLEY.build_grid(25, 0)
    cells = grid.get_centres(grid.rasterize(VALLEY.build_outline()))
    variogram = fit_variogram(points, values, Kriging(covariance=model))
    parameters = dict(zip(("psill", "range", "nugget"), variogram.parameters))
    expected = OrdinaryKriging(*points.T, values, model, parameters).execute("points", *cells.T)
    estimate, variance = krige_cells(points, values, variogram, cells, 25, threads=2)
    np.testing.assert_allclose(estimate, expected[0], atol=0.005 * values.mean())
    np.testing.assert_allclose(np.sqrt(variance), np.sqrt(expected[1]), atol=0.005 * values.mean())


def test_an_outline_that_touches_itself_is_kriged_soundly(tmp_path, demo):
    """Both squares' rings pass their shared corner a whole number of margin steps from their starts."""
    middle = SNOUT + np.array([100, 2000])
    squares = shapely.MultiPolygon([shapely.box(*middle - 500, *middle), shapely.box(*middle, *middle + 500)])
    few = {"method": "haq2021", "training": PAPER.training.model_dump()}
    result = estimate_quickly(few, outline=write_vector(tmp_path / "o.gpkg", [squares]), dem=demo["dem"])
    assert 5 < result.mean_thickness_m < 100 and result.mean_thickness_error_m < 100


def test_each_row_tests_once_validates_once_and_trains_eight_times(trained):
    training_set = trained[1]
    parts = split_folds(draw_folds(training_set, PAPER.training, 0, 1))
    assert [set(np.bincount(part[part >= 0], minlength=len(training_set.points))) for part in parts] == [{8}, {1}, {1}]
    for fit in zip(*parts):
        assert len(np.unique(np.concatenate(fit))) == len(training_set.points) + 1


def test_packing_changes_no_fit(trained):
    _, training_set, whole = trained
    pieces = [
        train_networks(training_set, PAPER.training, 0, runs, folds)
        for runs in ([3], [1, 2])
        for folds in ([4], [1, 2, 3, *range(5, 11)])
    ]
    np.testing.assert_array_equal(Networks.join(pieces).parameters, whole.parameters)
    assert len(np.unique(whole.parameters, axis=0)) == 30


def test_poor_runs_are_rejected_and_the_best_is_used(trained):
    _, training_set, networks = trained
    corrupted = replace(networks, parameters=np.where(networks.run[:, None] == 2, 0, networks.parameters))
    ensemble = build_ensemble(training_set, corrupted, PAPER)
    fits = ensemble.fits
    assert set(fits["run"][~fits["accepted"]]) == {2}
    assert set(fits["run"][fits["used"]]) == {fits["run"][fits["run_r"].argmax()]}
    bed = np.median(corrupted[fits["used"]].compute_outputs("8T-1T", training_set.predictors), axis=0)
    np.testing.assert_allclose(ensemble.thickness, np.maximum(training_set.offset - bed, 0), atol=1e-6)


def test_one_stalled_fit_does_not_move_its_run(trained):
    _, training_set, networks = trained
    stalled = replace(networks, parameters=np.where(networks.fold[:, None] == 4, 9, networks.parameters))
    sound, corrupted = (build_ensemble(training_set, each, PAPER).thickness.mean() for each in (networks, stalled))
    assert corrupted == pytest.approx(sound, rel=0.05)


def test_a_glacier_whose_runs_are_all_poor_gets_the_best_with_a_caution(trained):
    prepared, training_set, networks = trained
    strict = PAPER.model_copy(update={"ensemble": PAPER.ensemble.model_copy(update={"least_r": 1})})
    results = [compute_for_model("results", training_set, s, prepared, networks=networks) for s in (PAPER, strict)]
    np.testing.assert_array_equal(results[0].thickness, results[1].thickness)
    assert ["No run reached" in str(result.cautions) for result in results] == [False, True]


def test_starting_weights_span_the_active_range_of_tanh():
    network = Architecture.parse(4, "8T-1T")
    hidden = network.split_matrices(network.draw_start(np.random.default_rng(0)))[0]
    np.testing.assert_allclose(np.linalg.norm(hidden[:, :-1], axis=1), 2 * 0.7 * 8**0.25)


def test_aat_is_scored_without_its_own_radar(trained):
    prepared, training_set, networks = trained
    ensemble = build_ensemble(training_set, networks, PAPER)
    kriged = compute_for_model("maps", training_set, PAPER, prepared, ensembles=ensemble)
    result = assess_map(prepared, training_set, ensemble, kriged, PAPER)
    assert result.summary["unseen_radar"]["points"] == len(prepared.site.radar) - 20
    radar = replace(prepared.site.radar, thickness=prepared.site.radar.thickness + 500 * training_set.radar_used)
    changed = assess_map(
        replace(prepared, site=replace(prepared.site, radar=radar)), training_set, ensemble, kriged, PAPER
    )
    np.testing.assert_equal(changed.tables["scores"], result.tables["scores"])
    assert set(result.tables["scores"]["gaps"]) == {"left", "interpolated"}
    assert abs(result.tables["scores"]["dem_bias_m"][0]) < 0.5
    assert result.summary["mean_thickness_error_m"] == pytest.approx(
        add_in_quadrature(*result.summary["error_terms_m"].values())
    )
    assert abs(result.summary["volume_km3"] - VALLEY.compute_volume_km3()) < result.summary["volume_error_km3"]


def test_on_south_glacier_aat_beats_abt_on_unseen_radar(samples):
    directory = samples / "south_glacier"
    cells = {"outline": "SouthGlacier.shp", "dem": "dem_SouthGlacier.tif", "gpr": "IceThick_SouthGlacier.shp"}
    prepared, models = prepare_site(
        load_test_site({"method": "haq2021"}, **{k: directory / v for k, v in cells.items()}), None, PAPER
    )
    errors = {}
    for model, training_set in models.items():
        radar = compute_for_model("results", training_set, PAPER, prepared).tables["radar"]
        errors[model] = np.sqrt(np.mean((radar["model_m"] - radar["radar_m"])[~models["aat"].radar_used] ** 2))
    assert errors["aat"] < errors["abt"]


def test_chhota_shigri_has_no_empty_basin_and_a_bias_term_without_radar(samples):
    directory = samples / "chhota_shigri"
    cells = {
        "outline": directory / "divides_RGI50-14.15990.shp",
        "id": "#1",
        "dem": directory / "dem_chhota_shigri.tif",
    }
    result = estimate_quickly({"method": "haq2021", "training": PAPER.training.model_dump()}, **cells)
    assert result.area_km2 == pytest.approx(13.4, abs=0.1)
    assert float((result.thickness < 5).sum() / result.thickness.count()) < 0.1
    assert get_summary(result)["error_terms_m"]["model"] > 0.3 * result.mean_thickness_m


def test_chhota_shigris_sections_agree_and_its_map_has_no_pinch(samples):
    directory = samples / "chhota_shigri_50m"
    site = load_test_site({"method": "haq2021"}, outline=directory / "outline.gpkg", dem=directory / "dem.tif")
    settings = resolve_settings({"method": "haq2021", "training": {"runs": 2}})
    prepared, models = prepare_site(site, None, settings)
    ensemble, sections = fit_ensemble(models["abt"], settings), prepared.layout.sections
    depths = np.split(ensemble.thickness, np.cumsum([len(section.points) for section in sections]))
    lines = [shapely.LineString(section.points) for section in sections]
    misses = []
    for i, j in zip(*np.nonzero(np.triu(shapely.intersects(np.array(lines)[:, None], lines), 1))):
        crossing = shapely.get_geometry(lines[i] & lines[j], 0)
        along = [lines[k].project(crossing, normalized=True) for k in (i, j)]
        both = [np.interp(a, np.linspace(0, 1, len(depths[k])), depths[k]) for a, k in zip(along, (i, j))]
        misses.append(np.ptp(both))
    assert len(misses) >= 7 and max(misses) < 5

    kriged = compute_for_model("maps", models["abt"], settings, prepared, ensembles=ensemble)
    thickness = to_raster(kriged.thickness, site.ice, 0)
    inner = ndimage.distance_transform_edt(site.ice) * site.grid.spacing > 200
    assert np.abs(thickness - ndimage.gaussian_filter(thickness, 60 / site.grid.spacing))[inner].max() < 20
    heights = site.grid.sample(site.surface, sections[0].points[sections[0].on_ice])
    assert (np.maximum.accumulate(heights) - heights).max() < 20
