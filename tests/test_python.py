"""Data in memory gives what its file gives."""

import gc
import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import shapely
import xarray
from helpers import VALLEY, estimate_quickly, load_test_site, sample_layer
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT

import icebed
from icebed.inputs.in_memory import write_cells
from icebed.synthetic import CRS, SNOUT


def read_points(path):
    table = pd.read_csv(path)
    return geopandas.GeoDataFrame(
        table.drop(columns=["lon", "lat"]), geometry=geopandas.points_from_xy(table.lon, table.lat, crs=4326)
    )


FORMS = {
    "GeoDataFrame": ("outline", lambda path: geopandas.read_file(path).assign(note=[{"any": 1}]).set_index("name")),
    "GeoSeries": ("outline", lambda path: geopandas.read_file(path).geometry),
    "shapely": ("outline", lambda _: VALLEY.build_outline()),
    "DataFrame": ("gpr", lambda path: pd.read_csv(path).sample(frac=1, random_state=0)),
    "indexed DataFrame": ("gpr", lambda path: pd.read_csv(path).set_index(["lon", "lat"])),
    "points": ("gpr", read_points),
    "DataArray": ("dem", rioxarray.open_rasterio),
    "transposed DataArray": ("dem", lambda path: rioxarray.open_rasterio(path, masked=True)[0].T.sortby("y")),
    "DataArray in feet": ("dem", lambda path: (rioxarray.open_rasterio(path) / 0.3048).assign_attrs(units="ft")),
    "rasterio": ("dem", rasterio.open),
    "WarpedVRT": ("dem", lambda path: WarpedVRT(rasterio.open(path))),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_site_of_its_file(demo, tmp_path, form):
    column, read_value = FORMS[form]
    site, expected = (
        load_test_site(**write_cells(demo | {column: read_value(demo[column])}, CRS, tmp_path)),
        load_test_site(**demo),
    )
    np.testing.assert_allclose(site.surface[site.ice], expected.surface[expected.ice], atol=0.01)
    np.testing.assert_allclose(site.radar.thickness, expected.radar.thickness)


@pytest.mark.parametrize(
    ("column", "read_value", "message"),
    [
        ("outline", lambda _: VALLEY.build_outline(), "Give it as the argument `crs`"),
        ("outline", lambda path: geopandas.read_file(path).set_crs(None, allow_override=True), "^`outline` has no CRS"),
        ("dem", lambda _: np.ones((3, 3)), "`dem` is a ndarray. Give a path"),
        ("dem", lambda path: rioxarray.open_rasterio(path).isel(x=[0, 1, 5, 9]), "not evenly spaced along `x`"),
        ("dem", lambda path: rioxarray.open_rasterio(path).drop_vars("spatial_ref"), "^`dem` has no CRS"),
        (
            "gpr",
            lambda path: pd.read_csv(path).assign(**{"thickness (m)": lambda t: 10 * t["thickness (m)"]}),
            "gpr_unit",
        ),
    ],
)
def test_bad_data_is_refused_by_its_argument(demo, column, read_value, message):
    with pytest.raises(icebed.InputError, match=message):
        estimate_quickly(**demo | {column: read_value(demo[column])})


def test_a_result_keeps_its_inputs_for_another_date_and_no_longer(demo, surveyed):
    with MemoryFile(demo["dem"].read_bytes()) as file, file.open() as dem:
        result = estimate_quickly(outline=VALLEY.build_outline(), crs=32643, dem=dem, gpr=pd.read_csv(demo["gpr"]))
    xarray.testing.assert_allclose(result.thickness, surveyed.thickness)
    result, path = result.copy(deep=True), Path(json.loads(result.summary_json)["row"]["dem"])
    gc.collect()
    assert icebed.estimate(demo["outline"], demo["dem"], bed_from=result).volume_change_km3 == pytest.approx(
        0, abs=1e-4
    )
    del result
    gc.collect()
    assert not path.exists()


def test_a_result_has_a_crs_for_rioxarray_and_its_vectors_as_geodataframes(surveyed, tmp_path):
    (surveyed.thickness + 0).rio.to_raster(tmp_path / "t.tif")
    surveyed.to_netcdf(tmp_path / "t.nc")
    for path in (tmp_path / "t.tif", f"NETCDF:{tmp_path}/t.nc:thickness"):
        with rasterio.open(path) as raster:
            assert raster.crs == CRS
            assert np.nansum(raster.read(1)) * raster.res[0] ** 2 / 1e9 == pytest.approx(surveyed.volume_km3, rel=1e-4)
    sections, profiles = icebed.get_sections(surveyed), icebed.suggest_profiles(surveyed)
    assert (sections.kind == "cross").sum() == 10 and sections.crs == icebed.find_lakes(surveyed).crs == CRS
    assert list(profiles.name) == ["P1", "P2", "P3"] and profiles.within(VALLEY.build_outline()).all()
    with pytest.raises(icebed.InputError, match="returned it"):
        icebed.find_lakes(xarray.load_dataset(tmp_path / "t.nc"))


def test_a_survey_plan_scores_the_users_lines_and_keeps_to_its_limits(demo, unsurveyed):
    outline, bare = VALLEY.build_outline(), demo | {"gpr": None}
    own = shapely.LineString(SNOUT + np.array([[-900, 2000], [900, 2000]]))
    accessible = shapely.box(*SNOUT - 900, *SNOUT + (900, 3000))
    limit_m = float(VALLEY.compute_surface(SNOUT + (0, 1500)))
    settings = {"planning": {"profiles": 9, "total_length_m": 1500, "max_elevation_m": limit_m}}
    plan = icebed.suggest_profiles(
        estimate_quickly(settings, **bare, planned_lines=own, accessible=accessible, crs=CRS)
    )
    mine, suggested = plan.iloc[0], plan.iloc[1:]
    assert mine["name"] == "U1" and mine.length_m == pytest.approx((own & outline).length, rel=1e-3)
    assert 1000 < suggested.length_m.sum() <= 1500 and suggested.within(accessible).all()
    assert VALLEY.compute_surface(shapely.get_coordinates(suggested.geometry)).max() < limit_m + 3
    assert mine.volume_error_before_km3 == pytest.approx(unsurveyed.volume_error_km3)
    # With the same lines measured, the stated error is about what was promised.
    points = shapely.get_coordinates(plan.segmentize(30))
    radar = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "thickness (m)": sample_layer(unsurveyed, points)})
    after = estimate_quickly(**bare | {"gpr": radar})
    assert plan.volume_error_after_km3.iloc[-1] == pytest.approx(after.volume_error_km3, rel=0.45)
    assert (plan.volume_error_after_km3 > 0.069 * unsurveyed.volume_km3).all()  # The outline's part remains.
