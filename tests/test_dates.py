"""One bed under the surfaces of several dates."""

import numpy as np
import pytest
import rasterio.features
import rioxarray
import shapely
import xarray
from helpers import QUICK, VALLEY, estimate_quickly, read_csv, sample_layer, write_raster, write_sheet, write_vector

import icebed
from icebed.batch.planning import read_glaciers
from icebed.inputs.vectors import build_valid_area, project_geometry, read_features
from icebed.synthetic import SNOUT

GRID = VALLEY.build_grid()
CELLS = GRID.to_points(*np.indices(GRID.shape))
LOWERING = 0.1 * VALLEY.compute_thickness(CELLS)


def write_dem(directory, change):
    return write_raster(directory / "later.tif", VALLEY.compute_surface(CELLS) + change, GRID.transform)


@pytest.mark.parametrize("datum", [0, 50])
def test_a_known_lowering_is_the_loss_on_any_datum(tmp_path, demo, surveyed, datum):
    later = estimate_quickly(outline=demo["outline"], dem=write_dem(tmp_path, datum - LOWERING), bed_from=surveyed)
    assert later.volume_change_km3 == pytest.approx(-0.1 * VALLEY.compute_volume_km3(), rel=0.02)
    assert later.dem_offset_removed_m == pytest.approx(datum, abs=0.01)
    assert float(np.abs(later.bed - surveyed.bed).quantile(0.9)) < 0.01
    assert later.volume_change_error_km3 < 0.2 * later.volume_error_km3


UPPER = VALLEY.build_outline() & shapely.box(0, SNOUT[1] + 1000, 1e6, 1e7)
MELTED = VALLEY.compute_thickness(CELLS) * np.clip((SNOUT[1] + 1300 - CELLS[..., 1]) / 300, 0.1, 1)
"""All the ice below the upper outline, and a tenth of it further up."""
TONGUE = SNOUT + np.column_stack([VALLEY.compute_axis(np.arange(200.0, 900, 50)), np.arange(200.0, 900, 50)])


@pytest.mark.parametrize("bed_date", ["earlier", "later"])
def test_ground_that_either_date_shows_is_the_bed(tmp_path, demo, bed_date):
    later = {"outline": write_vector(tmp_path / "upper.gpkg", [UPPER]), "dem": write_dem(tmp_path, -MELTED)}
    rows = {"earlier": demo | {"gpr": None}, "later": later}
    sheet = [{"name": name, "bed_from": "" if name == bed_date else bed_date} | row for name, row in rows.items()]
    table = icebed.run(
        write_sheet(tmp_path / "s.tsv", *sheet), out=tmp_path, settings=QUICK | {"report": False, "products": True}
    )
    loss_km3 = MELTED.sum() * GRID.spacing**2 / 1e9
    assert table.volume_change_km3.abs().max() == pytest.approx(loss_km3, rel=0.03)
    assert -table.volume_km3.diff()[1] == pytest.approx(loss_km3, rel=0.03)
    with xarray.open_dataset(tmp_path / "earlier/layers.nc") as earlier:
        np.testing.assert_allclose(sample_layer(earlier, TONGUE), VALLEY.compute_thickness(TONGUE), atol=3)


def test_a_lake_is_an_upper_bound_of_the_bed(tmp_path, demo):
    surface = VALLEY.compute_surface(CELLS)
    lake = GRID.rasterize(VALLEY.build_outline() - UPPER)
    later = write_dem(tmp_path, np.where(lake, np.maximum(-MELTED, 4265 - surface).clip(max=0), -MELTED))
    first = estimate_quickly(outline=write_vector(tmp_path / "upper.gpkg", [UPPER]), dem=later)
    earlier = estimate_quickly(outline=demo["outline"], dem=demo["dem"], bed_from=first)
    flooded = TONGUE[
        (VALLEY.compute_surface(TONGUE) > 4270)
        & (VALLEY.compute_surface(TONGUE) - VALLEY.compute_thickness(TONGUE) < 4255)
    ]
    assert (
        len(flooded) > 3
        and sample_layer(earlier, flooded, "bed").max() < 4265.1
        and sample_layer(earlier, flooded, "bed").min() < 4255
    )


def test_unmapped_ice_is_not_taken_for_stable_ground(samples, tmp_path):
    features = read_features(samples / "ice_cap/divides_RGI50-05.08389.shp")
    with rasterio.open(dem := samples / "ice_cap/dem_RGI50-05.08389.tif") as raster:
        heights, transform, crs = raster.read(1), raster.transform, raster.crs.to_wkt()
    basins = [build_valid_area(shape) for shape in project_geometry(features.geometries, features.crs, crs)]
    thickening = 20 * rasterio.features.geometry_mask(basins, heights.shape, transform, invert=True)
    noise = np.random.default_rng(0).normal(7, 2, heights.shape)
    outline = write_vector(tmp_path / "basin.gpkg", basins[:1], crs)
    earlier = write_raster(tmp_path / "earlier.tif", heights + thickening + noise, transform, crs)
    result = estimate_quickly(outline=outline, dem=earlier, bed_from=estimate_quickly(outline=outline, dem=dem))
    assert result.volume_change_km3 == pytest.approx(20 * basins[0].area / 1e9, rel=0.02)


@pytest.mark.parametrize(("bed_year", "other_year"), [(2016, 1959), (1959, 2016)])
def test_marma_changes_as_its_dems_do(samples, bed_year, other_year):
    def estimate_year(year, **cells):
        dem = samples / f"marma/dem_{year}.tif"
        return estimate_quickly(
            outline=samples / "marma/glacier.geojson", id="Marma", dem=dem, outline_year=year, **cells
        )

    radar = {"gpr": samples / "marma/radar.csv"} if bed_year == 2016 else {}
    result = estimate_year(other_year, bed_from=estimate_year(bed_year, **radar))
    assert result.volume_change_km3 == pytest.approx(0.106 * np.sign(bed_year - other_year), rel=0.03)
    assert result.max_thickness_m < 260


def test_dems_that_cannot_be_compared_and_other_glaciers_are_refused(tmp_path, demo, unsurveyed):
    on_ice = GRID.rasterize(VALLEY.build_outline().buffer(30))
    with pytest.raises(icebed.InputError, match="too little ice-free ground"):
        estimate_quickly(
            outline=demo["outline"], dem=write_dem(tmp_path, np.where(on_ice, 0, np.nan)), bed_from=unsurveyed
        )
    other = write_vector(tmp_path / "other.gpkg", [shapely.box(*SNOUT + (800, 500), *SNOUT + (1400, 1500))])
    with pytest.raises(icebed.InputError, match="must name the same glacier"):
        estimate_quickly(outline=other, dem=demo["dem"], bed_from=unsurveyed)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"name": "y2000"}, {"name": "b", "bed_from": "y200"}], "is `y200`, which is no row. Did you mean `y2000`"),
        ([{"name": "a", "bed_from": "b"}, {"name": "b", "bed_from": "a"}], "ring: a → b → a"),
        ([{"name": "a", "bed_from": "a"}], "ring: a → a"),
        (
            [{"name": "a"}, {"name": "b", "bed_from": "a", "gpr": "r.csv"}],
            "give `gpr` and `mean_thickness` in that row",
        ),
        ([{"name": "a", "id": "*"}, {"name": "b", "bed_from": "a"}], "to both or to neither"),
        ([{"name": "a", "id": "*", "mean_thickness": 50}], "is of one glacier"),
    ],
)
def test_bad_cells_are_refused_before_anything_runs(tmp_path, demo, rows, message):
    with pytest.raises(icebed.InputError, match=message):
        read_glaciers(write_sheet(tmp_path / "sheet.tsv", *(row | {"outline": demo["outline"]} for row in rows)))


def test_each_glacier_of_a_file_finds_its_own_first_date(tmp_path, saddle):
    rows = [{"name": "a"}, {"name": "b", "bed_from": "A"}, {"name": "c", "bed_from": "b"}]
    glaciers = read_glaciers(write_sheet(tmp_path / "sheet.tsv", *(row | saddle | {"id": "*"} for row in rows)))
    assert [glacier.dates[-1].name for glacier in glaciers] == ["a_1", "a_2"] * 3


def test_the_workflow_keeps_the_bed_and_counts_a_glacier_once(tmp_path, demo, surveyed):
    later = {"outline": demo["outline"], "dem": write_dem(tmp_path, -LOWERING)}
    sheet = write_sheet(
        tmp_path / "sheet.tsv",
        {"name": "later", "bed_from": "first", "group": "2020"} | later,
        {"name": "first", "group": "2000"} | demo,
        {"name": "lost"} | later | {"dem": "gone.tif"},
        {"name": "orphan", "bed_from": "lost"} | later,
    )
    table = icebed.run(sheet, out=tmp_path / "out", settings=QUICK, cores=2).set_index("name")
    assert table.volume_change_km3["later"] == pytest.approx(
        estimate_quickly(**later, bed_from=surveyed).volume_change_km3, rel=1e-5
    )
    assert "The row `lost`, which gives its bed, failed" in table.message["orphan"]
    assert table.message[["first", "later"]].isna().all() and (tmp_path / "out/later/report.html").exists()
    totals = {row["group"]: float(row["volume_km3"]) for row in read_csv(tmp_path / "out/region/totals.csv")}
    assert (totals["all"], totals["2020"]) == pytest.approx(table.volume_km3[["first", "later"]].tolist())


@pytest.mark.parametrize("year", [2020, 1980])
def test_a_known_lowering_gives_its_map_its_rate_and_the_area_that_keeps_ice(tmp_path, demo, year):
    first = estimate_quickly(**demo, dem_year=2000)
    thickness = np.nan_to_num(sample_layer(first, CELLS.reshape(-1, 2))).reshape(GRID.shape)
    lowering = np.minimum(thickness, 60) * GRID.rasterize(VALLEY.build_outline())
    result = icebed.estimate(demo["outline"], write_dem(tmp_path, -lowering), bed_from=first, dem_year=year)
    rate = -lowering.sum() * 400 / VALLEY.build_outline().area / (year - 2000)
    assert (result.rate_m_per_year, result.rate_mwe_per_year) == pytest.approx((rate, 0.85 * rate), rel=0.03)
    assert result.rate_error_mwe_per_year > 0.06 * abs(result.rate_m_per_year)
    assert (
        result.ice_area_km2 == pytest.approx((thickness > 60).sum() * 400 / 1e6, rel=0.25)
        and result.area_km2 == first.area_km2
    )
    change = icebed.get_change(result)
    cell_m2 = change.rio.resolution()[0] ** 2
    assert float(change.thickness_change.sum()) * cell_m2 / 1e9 == pytest.approx(result.volume_change_km3, rel=0.01)
    by_band = float(change.rate_m_per_year.weighted(change.mean_area_km2).mean())
    assert by_band == pytest.approx(result.rate_m_per_year, rel=0.01)


def test_marmas_rate_is_that_of_its_dems_and_is_in_its_report(samples, tmp_path):
    cells = {"outline": samples / "marma/glacier.geojson", "id": "Marma"}
    rows = [
        {"name": f"y{year}", "dem": samples / f"marma/dem_{year}.tif", "dem_year": year} | cells
        for year in (1959, 2016)
    ]
    sheet = write_sheet(tmp_path / "s.tsv", rows[0], rows[1] | {"bed_from": "y1959"})
    table = icebed.run(sheet, out=tmp_path / "out", settings=QUICK, cores=2)
    assert table.rate_m_per_year[1] == pytest.approx(-106 / table.area_km2.mean() / 57, rel=0.03)
    change = rioxarray.open_rasterio(tmp_path / "out/y2016/thickness_change.tif", masked=True)
    assert float(change.sum()) * change.rio.resolution()[0] ** 2 / 1e9 == pytest.approx(-0.106, rel=0.03)
    report = (tmp_path / "out/y2016/report.html").read_text(encoding="utf-8")
    assert "km³ less than y1959" in report and "dates it lost" in report and "m of water a year" in report
