"""Priors against known answers, and on Chhota Shigri's published maps."""

import numpy as np
import pytest
import rasterio
from helpers import DIVIDE, VALLEY, estimate_quickly, get_summary, sample_layer, write_raster
from scipy import ndimage

from icebed.exceptions import InputError
from icebed.physics.priors import weigh_levels
from icebed.settings.calibration import Priors
from icebed.synthetic import SNOUT

GRID = VALLEY.build_grid(40)
POINTS = GRID.to_points(*np.indices(GRID.shape))
TRUTH = VALLEY.compute_thickness(POINTS)
RUNS = {"training": {"runs": 12}}


def write_like(path, result, factor):
    """Write a multiple of a result's thickness, with zeros off the ice."""
    (result.thickness * factor).fillna(0).rio.to_raster(path)
    return path


def compute_rmse(result):
    truth = VALLEY.compute_thickness(np.stack(np.meshgrid(result.x, result.y), -1))
    return float(np.sqrt(((result.thickness - truth) ** 2).mean()))


@pytest.fixture
def bare(demo):
    return demo | {"gpr": None}


def test_a_prior_equal_to_the_estimate_changes_nothing_and_a_multiple_only_the_level(bare, unsurveyed, tmp_path):
    same, double = (estimate_quickly(**bare, prior=write_like(tmp_path / f"{n}.tif", unsurveyed, n)) for n in (1, 2))
    assert same.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.02)
    assert double.volume_km3 / unsurveyed.volume_km3 == pytest.approx(2 ** (2 / 3), rel=0.02)
    assert float((double.thickness / same.thickness).std()) < 0.1
    priors = get_summary(double)["priors"]
    assert priors["2"]["volume_km3"] == pytest.approx(2 * unsurveyed.volume_km3, rel=0.02)
    assert (priors["2"]["level_weight"], priors["icebed"]["pattern_weight"]) == pytest.approx((2 / 3, 3 / 4))
    errors = [each.volume_error_km3 / each.volume_km3 for each in (same, double, unsurveyed)]
    assert errors[0] < 0.85 * errors[2] and errors[1] > 1.1 * errors[0]


def test_the_true_thickness_as_a_prior_halves_the_error(bare, unsurveyed, tmp_path):
    result = estimate_quickly(**bare, prior=write_raster(tmp_path / "true.tif", TRUTH, GRID.transform))
    assert compute_rmse(result) < 0.6 * compute_rmse(unsurveyed)


def test_maps_that_disagree_widen_the_error_and_radar_chooses_between_them(demo, bare, tmp_path):
    tilt = np.exp(0.8 * np.sin((POINTS[..., 1] - SNOUT[1]) / 400))
    maps = [write_raster(tmp_path / f"{i}.tif", TRUTH * tilt**i, GRID.transform) for i in (0, 1)]
    agreeing = write_raster(tmp_path / "again.tif", TRUTH, GRID.transform)
    narrow, wide = (estimate_quickly(RUNS, **bare, prior=[maps[0], other]) for other in (agreeing, maps[1]))
    assert wide.expected_rmse_m / wide.mean_thickness_m > 1.02 * narrow.expected_rmse_m / narrow.mean_thickness_m
    fixed = RUNS | {"targets": {"physics": {"priors": {"concentration": 1e6}}}}
    chosen, imposed = (estimate_quickly(settings, **demo, prior=maps) for settings in (RUNS, fixed))
    assert compute_rmse(chosen) < 0.97 * compute_rmse(imposed)


def test_one_failed_map_has_little_weight_and_an_absent_one_none():
    weights = weigh_levels(np.log([[1], [1.1], [0.2], [5]]), np.array([[1.0], [1], [1], [0]]), Priors())[:, 0]
    assert weights[2] < 0.06 and weights[3] == 0 and weights.sum() == pytest.approx(1)


def test_the_thickness_is_continuous_across_a_divide_where_a_prior_steps(saddle, tmp_path):
    with rasterio.open(saddle["dem"]) as dem:
        north = dem.transform.f + dem.transform.e * np.arange(dem.height)[:, None] + np.zeros(dem.width)
        prior = write_raster(tmp_path / "p.tif", np.where(north > DIVIDE[0, 1], 40.0, 200), dem.transform)
    large, small = (estimate_quickly(**saddle, id=f"#{row}", prior=prior) for row in (1, 2))
    south, north = sample_layer(large, DIVIDE - (0, 15)), sample_layer(small, DIVIDE + (0, 15))
    assert np.abs(south - north).mean() < 0.08 * south.mean()


@pytest.mark.parametrize(
    ("values", "unit", "message"),
    [
        (VALLEY.compute_surface(POINTS), None, "is an elevation"),
        (10 * TRUTH, None, "times as thick as the estimate"),
        (TRUTH / 1000, None, "times as thick as the estimate"),
        (-TRUTH, None, "many negative values"),
        (TRUTH, "m/yr", "not known for `prior`"),
        (0 * TRUTH, None, "no value on the ice"),
    ],
)
def test_a_prior_that_is_no_thickness_is_refused(bare, tmp_path, values, unit, message):
    with pytest.raises(InputError, match=message):
        estimate_quickly(**bare, prior=write_raster(tmp_path / "p.tif", values, GRID.transform, unit=unit))


def test_the_papers_method_refuses_a_prior(bare):
    with pytest.raises(InputError, match="give those maps as `compare`"):
        estimate_quickly({"method": "haq2021"}, **bare, prior=bare["dem"].with_name("true_thickness.tif"))


def test_masking_a_third_of_millans_map_leaves_no_seam(samples, tmp_path):
    directory = samples / "chhota_shigri_50m"
    with rasterio.open(directory / "millan.tif") as raster:
        values = raster.read(1, masked=True).filled(0)
        values[: int(np.quantile(np.nonzero(values > 0)[0], 1 / 3))] = 0
        masked = write_raster(tmp_path / "masked.tif", values, raster.transform, raster.crs)
    cells = {"outline": directory / "outline.gpkg", "dem": directory / "dem.tif"}
    whole, cut = (
        estimate_quickly(**cells, prior=[directory / "consensus.tif", each])
        for each in (directory / "millan.tif", masked)
    )
    assert cut.volume_km3 == pytest.approx(whole.volume_km3, rel=0.1)
    inner = ndimage.binary_erosion(whole.thickness.notnull(), iterations=2)
    steps = np.abs(np.diff((cut.thickness / whole.thickness).where(inner), axis=0))
    assert np.nanmax(steps) < 0.07
    assert float(whole.thickness.where(~inner).mean()) < 0.5 * float(whole.thickness.where(inner).mean())
