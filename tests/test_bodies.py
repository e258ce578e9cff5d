"""Ice as it lies: across divides, on plateaus and ice caps, at margins and at calving fronts."""

import re
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import (
    DIVIDE,
    LARGE,
    SMALL,
    VALLEY,
    build_site,
    estimate_quickly,
    get_summary,
    load_test_site,
    sample_layer,
    write_radar,
    write_raster,
    write_vector,
)
from pyproj import Transformer

from icebed.kriging.levels import compute_level_correlation, compute_sum_variance
from icebed.products.lakes import find_lakes
from icebed.products.record import Record
from icebed.products.totals import compute_total_error
from icebed.records.grid import Grid
from icebed.records.site import WaterLevel
from icebed.settings import Settings
from icebed.synthetic import CRS, SNOUT


def measure_step(large, small):
    """Each side is continued in a straight line to the divide, so that the bed's own slope is no step."""
    sides = [(large, -1), (small, 1)]
    ends = [
        2 * one.thickness.interp(sample_along(sign * 20)) - one.thickness.interp(sample_along(sign * 40))
        for one, sign in sides
    ]
    return np.abs(ends[0].values - ends[1].values)


def sample_along(north):
    return {"x": DIVIDE[2:-2, 0], "y": DIVIDE[0, 1] + north}


def build_record(result):
    return Record("", get_summary(result), None, None)


def test_neighbours_agree_at_their_divide_and_the_cut_hardly_matters(saddle, tmp_path):
    large, small = (estimate_quickly(**saddle, id=f"#{row}") for row in (1, 2))
    assert measure_step(large, small).max() < 3 and sample_layer(large, DIVIDE - (0, 8)).min() > 15
    apart = (
        estimate_quickly({"targets": {"physics": {"blend_units": 1e-3}}}, **saddle, id=f"#{row}") for row in (1, 2)
    )
    assert measure_step(*apart).max() > 15
    whole = estimate_quickly(outline=write_vector(tmp_path / "one.gpkg", [LARGE | SMALL]), dem=saddle["dem"])
    assert get_summary(whole)["kriging"]["basins"] == 2
    assert whole.volume_km3 == pytest.approx(large.volume_km3 + small.volume_km3, rel=0.03)
    errors = np.array([large.volume_error_km3, small.volume_error_km3])
    assert whole.volume_error_km3 == pytest.approx(
        compute_total_error([build_record(large), build_record(small)], errors, 0), rel=0.05
    )


def test_radar_informs_the_ice_across_a_divide(saddle, tmp_path):
    runs = {"training": {"runs": 8}}
    plain = estimate_quickly(runs, **saddle, id="#1")
    points = DIVIDE[4:-4] + (0, 60)
    radar = write_radar(tmp_path / "radar.csv", points, sample_layer(plain, points - (0, 70)) + 30)
    large, small = (estimate_quickly(runs, **saddle, id=f"#{row}", gpr=radar) for row in (1, 2))
    assert measure_step(large, small).max() < 5
    near, far = SNOUT + np.array([[[0, 5950]], [[0, 3000]]])
    assert sample_layer(large, near) - sample_layer(plain, near) > 15 and sample_layer(large, far) == sample_layer(
        plain, far
    )
    assert sample_layer(large, near, "uncertainty") < 0.7 * sample_layer(plain, near, "uncertainty")
    assert "None of the radar lies on this glacier" in large.cautions
    np.testing.assert_array_equal(small.thickness_abt, estimate_quickly(runs, **saddle, id="#2").thickness)


def test_a_neighbour_that_the_dem_lacks_is_named_in_a_caution(saddle, tmp_path):
    with rasterio.open(saddle["dem"]) as dem:
        heights, transform = dem.read(1), dem.transform
    heights[:75] = np.nan
    result = estimate_quickly(
        outline=saddle["outline"], id="#1", dem=write_raster(tmp_path / "cut.tif", heights, transform)
    )
    assert re.search(r"`#2` was not used.*cut.tif has no heights", result.cautions)


def test_a_neighbours_unusable_radar_is_named_in_a_caution(saddle, tmp_path):
    points = np.vstack([DIVIDE[4:-4] - (0, 2000), DIVIDE[4:-4] + (0, 500)])
    thickness = np.repeat([120, 1500], len(points) // 2) + np.arange(len(points))
    result = estimate_quickly(**saddle, id="#1", gpr=write_radar(tmp_path / "radar.csv", points, thickness))
    assert re.search(r"radar on the touching glacier `#2` was not used.*times as thick", result.cautions)


def test_a_plateau_is_not_thin_for_its_small_range_of_heights(tmp_path):
    def compute_mean_thickness(slope):
        outline = shapely.box(*SNOUT, *SNOUT + 2000)
        grid = Grid.from_bounds(CRS, outline.bounds, 20, 500)
        heights = 3000 + slope * (grid.to_points(*np.indices(grid.shape)) - SNOUT)[..., 1]
        dem = write_raster(tmp_path / f"{slope}.tif", heights, grid.transform)
        return estimate_quickly(outline=write_vector(tmp_path / f"{slope}.gpkg", [outline]), dem=dem).mean_thickness_m

    assert compute_mean_thickness(0.12) > 1.5 * compute_mean_thickness(0.4)


@pytest.mark.parametrize("level", [0, 45, -30])
def test_ice_at_the_sea_is_grounded_on_any_datum_unless_radar_says_otherwise(tmp_path, level):
    outline = shapely.box(*SNOUT - (2000, 0), *SNOUT + (2000, 12_000))
    grid = Grid.from_bounds(CRS, outline.bounds, 50, 1000)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0)
    land = 5 + 0.02 * north + 4e-6 * north**2 + 0.5 * np.maximum(np.abs(east) - 2000, 0)
    cells = {
        "outline": write_vector(tmp_path / "o.gpkg", [outline]),
        "dem": write_raster(tmp_path / "d.tif", np.where(north < 0, 0, land) + level, grid.transform),
        "terminus": "sea",
    }
    result = estimate_quickly(**cells)
    fraction_of_flotation = result.thickness / ((result.surface - level) * 1028 / 128)
    assert 0.95 < fraction_of_flotation.max() < 1
    assert get_summary(result)["inputs"]["water_level_m"] == pytest.approx(level, abs=0.1)
    cell_km3, depth = float(result.x[1] - result.x[0]) ** 2 / 1e9, (level - result.bed).clip(0)
    assert result.volume_below_sea_level_km3 == pytest.approx(float(depth.sum()) * cell_km3, rel=1e-3)
    afloat_km3 = result.volume_below_sea_level_km3 * 1028 / 900
    assert result.sea_level_equivalent_mm == pytest.approx((result.volume_km3 - afloat_km3) * 0.9 / 362.5, rel=1e-3)
    points = SNOUT + np.column_stack([np.arange(-500, 501, 100), np.full(11, 200)])
    afloat = estimate_quickly(**cells, gpr=write_radar(tmp_path / "radar.csv", points, np.linspace(200, 210, 11)))
    np.testing.assert_allclose(sample_layer(afloat, points), 205, atol=12)


def test_a_hollow_at_the_snout_is_a_lake_unless_it_is_open_to_the_sea():
    site = build_site(
        shapely.box(-500, 0, 500, 3000), lambda p: 3 + 0.1 * np.maximum(p[..., 1], 0) + 0.3 * np.abs(p[..., 0])
    )
    thickness = np.minimum(site.grid.get_centres(site.ice)[:, 1], 60)
    arguments = (thickness, 0.1 * thickness, site.compute_volume_km3(0.05 * thickness), Settings().lakes, 0)
    ((shape, figures),) = find_lakes(site, *arguments).lakes
    assert shape.bounds[1] < 50 and figures["max_depth_m"] == pytest.approx(53, abs=4)
    coast = replace(site, water_level=WaterLevel(metres=3, sea=True))
    assert not find_lakes(coast, *arguments).lakes


def test_noise_in_the_dem_leaves_the_volume(tmp_path, demo, unsurveyed):
    grid = VALLEY.build_grid()
    noisy = VALLEY.compute_surface(grid.to_points(*np.indices(grid.shape))) + np.random.default_rng(0).normal(
        0, 10, grid.shape
    )
    result = estimate_quickly(outline=demo["outline"], dem=write_raster(tmp_path / "noisy.tif", noisy, grid.transform))
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.03)


def test_intervals_are_skewed_and_the_area_counts_less_in_the_mean_than_in_the_volume(unsurveyed, surveyed):
    volume = unsurveyed.volume_km3
    assert unsurveyed.volume_error_km3 / volume == pytest.approx(
        np.hypot(Settings().errors.unsurveyed, 0.069), rel=0.03
    )
    assert unsurveyed.volume_p95_km3 / volume == pytest.approx(volume / unsurveyed.volume_p05_km3)
    low, thickness, high = (unsurveyed[f"thickness{end}"].values for end in ("_p05", "", "_p95"))
    assert np.nanmin(low) >= 0 and np.nanmin((high - thickness) - (thickness - low)) > 0
    terms, mean = get_summary(surveyed)["error_terms_m"], surveyed.mean_thickness_m
    assert terms["outline"] == pytest.approx(0.05 * 0.375 * mean, rel=0.01)
    in_volume = np.linalg.norm([terms["map"], terms["radar_velocity"], 0.05 * 1.375 * mean])
    assert surveyed.volume_error_km3 == pytest.approx(in_volume * surveyed.area_km2 / 1000, rel=0.01)


@pytest.mark.parametrize("count", [300, 3000])
def test_the_error_of_a_total_is_the_sum_over_all_pairs(count):
    random = np.random.default_rng(0)
    coordinates, errors = random.uniform(0, 1, (count, 3)) * (3e5, 1e5, 0), random.lognormal(size=count)
    exact = errors @ compute_level_correlation(np.linalg.norm(coordinates[:, None] - coordinates, axis=2)) @ errors
    assert compute_sum_variance(coordinates, errors) == pytest.approx(exact, rel=0.04)


def test_the_expected_error_is_of_the_whole_glacier(demo, tmp_path):
    points, measured = VALLEY.sample_radar()
    tongue = points[:, 1] < SNOUT[1] + 1300
    result = estimate_quickly(**demo | {"gpr": write_radar(tmp_path / "radar.csv", points[tongue], measured[tongue])})
    assert result.expected_rmse_m == pytest.approx(float(np.sqrt((result.uncertainty**2).mean())), rel=1e-4)
    assert result.expected_rmse_m > 3 * sample_layer(result, points[tongue], "uncertainty").mean()


def test_the_oetztal_has_one_bed_however_it_is_cut(samples, tmp_path):
    path, dem = samples / "oetztal/rgi7g_hef_complex.shp", samples / "oetztal/srtm_oetztal.tif"
    meta, _, shapes, _ = pyogrio.raw.read(path)
    shapes = shapely.make_valid(shapely.force_2d(shapely.from_wkb(shapes)), method="structure")
    parts = [estimate_quickly(outline=path, id=f"#{row + 1}", dem=dem) for row in range(len(shapes))]
    to_map, steps = Transformer.from_crs(meta["crs"], parts[0].crs.crs_wkt, always_xy=True), []
    for i, j in zip(*np.nonzero(np.triu(shapely.intersects(shapes[:, None], shapes), 1))):
        divide = shapely.get_coordinates(shapely.segmentize(shapes[i].boundary & shapes[j].boundary, 1e-4))
        points = np.column_stack(to_map.transform(*divide.T))
        steps += np.abs(sample_layer(parts[i], points) - sample_layer(parts[j], points)).tolist()
    assert np.isfinite(steps).sum() > 300 and np.nanmedian(steps) < 3 and np.nanpercentile(steps, 99) < 15
    whole = estimate_quickly(
        outline=write_vector(tmp_path / "one.gpkg", [shapely.union_all(shapes)], meta["crs"]), dem=dem
    )
    errors = np.array([part.volume_error_km3 for part in parts])
    assert whole.volume_km3 == pytest.approx(sum(part.volume_km3 for part in parts), rel=0.1)
    assert whole.volume_error_km3 == pytest.approx(
        compute_total_error(list(map(build_record, parts)), errors, 0.22), rel=0.15
    )


def test_the_ice_cap_has_the_same_ice_whole_and_split(samples):
    directory = samples / "ice_cap"
    dem = directory / "dem_RGI50-05.08389.tif"
    whole = estimate_quickly(outline=directory / "RGI50-05.08389.shp", dem=dem).volume_km3
    parts = [
        estimate_quickly(outline=directory / "divides_RGI50-05.08389.shp", id=f"#{row}", dem=dem)
        for row in range(1, 11)
    ]
    assert 22 < whole < 45 and sum(part.volume_km3 for part in parts) == pytest.approx(whole, rel=0.1)


def test_baltoros_bed_has_no_cliffs_at_the_margin(samples):
    cells = {"outline": samples / "baltoro/baltoro_wgs84.shp", "dem": samples / "baltoro/baltoro_srtm_clip.tif"}
    thickness = estimate_quickly(**cells).thickness.stack(cell=("x", "y")).dropna("cell")[::10]
    points = shapely.points(thickness.x, thickness.y)
    distance = shapely.distance(load_test_site(**cells).outline.boundary, points)
    assert np.mean((thickness.values < 1.8 * distance)[distance < 150]) > 0.9


def test_a_neighbours_radar_counts_in_full_at_the_divide_and_a_third_further_off(saddle, tmp_path):
    small, points = estimate_quickly(**saddle, id="#2"), np.vstack([DIVIDE + (0, north) for north in (30, 300, 600)])
    radars = (write_radar(tmp_path / f"{n}.csv", points, n * sample_layer(small, points)) for n in (1, 2))
    plain, doubled = (estimate_quickly(**saddle, id="#1", gpr=radar) for radar in radars)
    near, far = (
        np.mean(sample_layer(doubled, line) / sample_layer(plain, line))
        for line in (DIVIDE - (0, 15), DIVIDE - (0, 330))
    )
    assert near > 1.7 and 1.03 < far < 1.35
