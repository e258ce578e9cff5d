"""What makes icebed fast changes no result, and its work grows no faster than its input. Nothing here is timed."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import QUICK, VALLEY, fit_ensemble, load_test_site, write_raster
from scipy.sparse.linalg import spsolve

from icebed.inputs.radar.locate import PointIndex
from icebed.kriging.process import Posterior, ProcessPoints, compute_covariance
from icebed.numerics import stencils
from icebed.physics.thickness import apply_physics
from icebed.settings import merge_config, resolve_settings
from icebed.stages import prepare_site
from icebed.training import folds, runs
from icebed.training.folds import FIRST_RUN, draw_folds

SETTINGS = resolve_settings(QUICK)


@pytest.fixture(scope="module")
def aat(demo):
    return prepare_site(load_test_site(**demo), None, SETTINGS)[1]["aat"]


def test_the_first_fits_see_no_radar_and_no_row_that_a_run_is_scored_on(aat):
    first, *later = (set(draw_folds(aat, SETTINGS.training, 0, run).ravel()) - {-1} for run in range(FIRST_RUN, 26))
    assert len(first) == 480 and max(first) < aat.modelled
    assert not first & set.union(*later)


def test_fits_from_a_first_fit_all_move_and_give_what_random_starts_give(aat):
    warm, cold = (
        fit_ensemble(aat, resolve_settings(merge_config(QUICK, {"training": {"runs": 8, "warm_epochs": epochs}})))
        for epochs in (3, 0)
    )
    assert warm.fits["epochs"].min() >= 1 and len(set(warm.fits["loss"])) == 80
    assert warm.fits["epochs"].sum() < cold.fits["epochs"].sum() / 5
    assert np.sqrt(np.mean((warm.thickness - cold.thickness) ** 2)) < 0.02 * cold.thickness.mean()
    assert np.linalg.norm(warm.spread - cold.spread) < 0.15 * np.linalg.norm(cold.spread)


def test_a_first_fit_that_stalls_spoils_no_fold(aat, monkeypatch):
    starts = folds._draw_starts(folds.get_architecture(aat, SETTINGS.training), 0, "aat", FIRST_RUN, 10).copy()
    starts[4, -1] = 50  # The output neuron is saturated, so nothing has a gradient.
    monkeypatch.setattr(folds, "_draw_starts", lambda *_: starts)
    assert fit_ensemble(aat, SETTINGS).fits["r_modelled"].min() > 0.9


def test_all_the_runs_at_once_as_on_a_gpu_are_the_same_fits(aat, monkeypatch):
    runs.configure_jax()
    by_run = runs.train_networks(aat, SETTINGS.training, 0)
    monkeypatch.setattr(runs, "is_cpu_backend", lambda: False)
    some = runs.train_networks(aat, SETTINGS.training, 0, [2], [3, 4])
    assert (some.run.tolist(), some.fold.tolist()) == ([2, 2], [3, 4])
    np.testing.assert_allclose(some.parameters, by_run.parameters[12:14], atol=1e-5)


@pytest.mark.parametrize("widest", [0, 1000])
def test_a_band_and_a_sparse_factor_solve_alike(monkeypatch, widest):
    monkeypatch.setattr(stencils, "WIDEST_BAND", widest)
    random = np.random.default_rng(0)
    mask = random.random((30, 40)) < 0.7
    matrix, right = stencils.build_laplacian(mask, 0.01), random.normal(size=mask.sum())
    np.testing.assert_allclose(stencils.solve_sparse(matrix, right), spsolve(matrix, right), atol=1e-9)


def test_a_glacier_tests_only_the_radar_in_its_own_box(monkeypatch):
    points = np.random.default_rng(0).uniform(0, 100, (20_000, 2))
    points[5] = np.nan
    circle, tested = shapely.Point(30, 60).buffer(5), []
    inside = np.flatnonzero(shapely.intersects_xy(circle, *points.T))
    original = shapely.intersects_xy
    monkeypatch.setattr(shapely, "intersects_xy", lambda shape, x, y: tested.append(len(x)) or original(shape, x, y))
    np.testing.assert_array_equal(PointIndex(points).find_rows_in(circle), inside)
    assert sum(tested) < 1.5 * len(inside)


def test_a_surface_and_its_physics_are_kept_only_while_the_dem_is_the_same(tmp_path, demo):
    cells = {"outline": demo["outline"], "dem": shutil.copy(demo["dem"], tmp_path / "dem.tif")}
    first, physics = load_test_site(**cells), SETTINGS.targets.physics
    assert apply_physics(load_test_site(**cells), physics) is apply_physics(first, physics)
    heights = VALLEY.compute_surface(first.grid.to_points(*np.indices(first.grid.shape)))
    write_raster(cells["dem"], 3000 + 2 * (heights - heights.min()) / 3, first.grid.transform)
    gentler = apply_physics(load_test_site(**cells), physics)
    assert gentler.thickness.mean() > 1.05 * apply_physics(first, physics).thickness.mean()


def test_held_out_radar_is_predicted_as_by_kriging_the_rest():
    random, process = np.random.default_rng(0), SETTINGS.kriging.process
    position, flow, traits, spread, other_spread = (random.normal(size=(300, n)) for n in (2, 2, 3, 4, 4))
    known = ProcessPoints(position, flow / 3, traits, random.uniform(20, 90, 300), 0 * position, spread)
    noise, residuals, held = random.uniform(1, 9, 300), random.normal(0, 30, 300), random.random(300) < 0.2
    blind = replace(known, spread=other_spread)
    rest = Posterior(process, blind[~held], noise[~held])
    expected = rest.predict(blind[held], rest.whiten(residuals[~held]))[0]
    found = Posterior(process, known, noise).predict_held_out(held, residuals, other_spread)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    np.testing.assert_allclose(
        compute_covariance(known, known, process), compute_covariance(known, known[:], process), atol=1e-9
    )
