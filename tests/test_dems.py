import time

import numpy as np
import pytest
import rasterio
import shapely
import xarray
from affine import Affine
from helpers import VALLEY, estimate_quickly, get_summary, load_test_site, serve_directory, write_raster, write_vector
from pyproj import CRS as ProjCRS
from scipy import ndimage

from icebed.exceptions import InputError
from icebed.inputs.blunders import find_blunders
from icebed.inputs.download import download_file
from icebed.inputs.vectors import get_transformer, project_geometry
from icebed.records.grid import Grid
from icebed.synthetic import CRS, SNOUT

GRID = VALLEY.build_grid(20, 800)
CELLS = GRID.to_points(*np.indices(GRID.shape))
HEIGHTS = VALLEY.compute_surface(CELLS).astype("f4")
HOLE = np.hypot(*np.moveaxis(CELLS - SNOUT - (100, 2000), -1, 0)) < 120
GRADIENT = np.gradient(HEIGHTS, 20)
SHADE = 255 * np.clip((0.5 * sum(GRADIENT) + 0.7) / np.hypot(1, np.hypot(*GRADIENT)), 0, 0.99)


def compute_distance(east, up):
    return np.hypot(*np.moveaxis(CELLS - SNOUT - (east + 10, up + 10), -1, 0))


def sample_surface(crs, transform, shape, home=CRS):
    """The valley's surface on any lattice, with the valley laid out in the CRS `home`."""
    x, y = transform * (np.indices(shape)[::-1] + 0.5)
    return VALLEY.compute_surface(np.stack(get_transformer(crs, home).transform(x, y), -1)).astype("f4")


def write_dem_in(path, crs, width, height=None, **more):
    west, south, east, north = project_geometry(shapely.box(*GRID.bounds), CRS, crs).bounds
    transform, shape = (
        Affine(width, 0, west, 0, -(height or width), north),
        (int((north - south) / (height or width)), int((east - west) / width)),
    )
    return write_raster(path, sample_surface(crs, transform, shape) / more.pop("per", 1), transform, crs, **more)


def write_tiles(directory):
    directory.mkdir()
    for i, (rows, columns) in enumerate(
        [(slice(0, 120), slice(0, None)), (slice(120, None), slice(0, 70)), (slice(120, None), slice(70, None))]
    ):
        write_raster(
            directory / f"{i}.tif",
            HEIGHTS[rows, columns],
            GRID.transform * Affine.translation(columns.start, rows.start),
        )
    return directory


def write_vrt(path, size=GRID.shape[::-1], corner=(0, 0)):
    write_raster(path.with_suffix(".part"), HEIGHTS, GRID.transform)
    rect = f'xSize="{GRID.shape[1]}" ySize="{GRID.shape[0]}"'
    geo = ",".join(map(str, (GRID.transform * Affine.translation(-corner[0], -corner[1])).to_gdal()))
    path.write_text(
        f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">'
        f"<SRS>{CRS}</SRS><GeoTransform>{geo}</GeoTransform>"
        f'<VRTRasterBand dataType="Float32" band="1"><SimpleSource><SourceFilename relativeToVRT="1">{path.stem}.part'
        f'</SourceFilename><SrcRect xOff="0" yOff="0" {rect}/><DstRect xOff="{corner[0]}" yOff="{corner[1]}" {rect}/>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return path


FEET = "+proj=utm +zone=43 +datum=WGS84 +units=ft"
FORMS = {
    "degrees": lambda p: write_dem_in(p, "EPSG:4326", 1 / 3600),
    "custom": lambda p: write_dem_in(p, "+proj=tmerc +lon_0=76.1 +k=0.9996 +datum=WGS84", 25),
    "polar": lambda p: write_dem_in(p, "EPSG:3413", 30),
    "web mercator": lambda p: write_dem_in(p, "EPSG:3857", 30),
    "next zone": lambda p: write_dem_in(p, "EPSG:32644", 30),
    "oblong": lambda p: write_dem_in(p, CRS, 12, 33),
    "very fine": lambda p: write_dem_in(p, CRS, 1.5),
    "feet by unit": lambda p: write_dem_in(p, FEET, 70, per=0.3048, unit="ft"),
    "feet by CRS": lambda p: write_raster(p, HEIGHTS / 0.3048006, GRID.transform, f"{CRS}+6360"),
    "south-up": lambda p: write_raster(p, HEIGHTS[::-1], Affine(20, 0, GRID.west, 0, 20, GRID.bounds[1])),
    "scaled integers": lambda p: write_raster(p, (HEIGHTS * 10).round().astype("i4"), GRID.transform, scale=0.1),
    "decimetres": lambda p: write_raster(p, HEIGHTS * 10, GRID.transform, unit="dm"),
    "overlapping tiles": lambda p: (
        write_raster(write_tiles(p.with_suffix("")) / "all.tif", HEIGHTS, GRID.transform).parent
    ),
    "folder": lambda p: write_tiles(p.with_suffix("")),
    "pattern": lambda p: write_tiles(p.with_suffix("")) / "*.tif",
    "VRT": lambda p: write_vrt(p.with_suffix(".vrt")),
    "huge mosaic": lambda p: write_vrt(p.with_suffix(".vrt"), (200_000, 200_000), (20_000, 90_000)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_dem_gives_the_clean_volume(tmp_path, demo, unsurveyed, form):
    result = estimate_quickly(outline=demo["outline"], dem=FORMS[form](tmp_path / "dem.tif"))
    resampled = get_summary(result)["inputs"]["dem_cell_m"] != pytest.approx(20)
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.03 if resampled else 0.001)
    assert float(result.surface.mean()) == pytest.approx(float(unsurveyed.surface.mean()), abs=2)
    assert get_summary(result)["inputs"]["void_cells_filled"] == 0


@pytest.mark.parametrize(
    ("code", "tag"), [(-5, -5), (np.nan, None), (-32768, None), (-9999, None), (0, None), (-3.4e38, None)]
)
def test_small_voids_are_filled_and_leak_nowhere(tmp_path, demo, unsurveyed, code, tag):
    dem = write_raster(tmp_path / "d.tif", np.where(HOLE, np.float32(code), HEIGHTS), GRID.transform, nodata=tag)
    result = estimate_quickly(outline=demo["outline"], dem=dem)
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.01)
    assert float(abs(result.surface - unsurveyed.surface).max()) < 3
    assert get_summary(result)["inputs"]["void_cells_filled"] == 4 * HOLE.sum()


REFUSED = {
    "no heights on [34].% of the ice": lambda p: write_raster(
        p, np.where(CELLS[..., 1] > SNOUT[1] + 2600, -9999, HEIGHTS), GRID.transform
    ),
    "hillshade.*`dem_unit`": lambda p: write_raster(p, SHADE.astype("u1") | 1, GRID.transform),
    "looks like a hillshade": lambda p: write_raster(p, SHADE + 1, GRID.transform),
    "map of slope": lambda p: write_raster(p, np.degrees(np.arctan(np.hypot(*GRADIENT))), GRID.transform),
    "has no CRS. It spans x 59.*outline, in degrees, x 76": lambda p: write_raster(p, HEIGHTS, GRID.transform, None),
    "does not overlap.*DEM spans x 82.*outline x 76": lambda p: write_raster(p, HEIGHTS, GRID.transform, "EPSG:32644"),
    "If its heights are feet": lambda p: write_raster(p, HEIGHTS / 0.3048, GRID.transform),
    "coordinates in feet": lambda p: write_dem_in(p, FEET, 70),
    "height change": lambda p: write_raster(
        p, 0.3 * np.sin(CELLS[..., 0]) - 0.3 * VALLEY.compute_thickness(CELLS), GRID.transform
    ),
    "tagged `m/yr`, so it holds a rate": lambda p: write_raster(p, HEIGHTS, GRID.transform, unit="m/yr"),
    "is flat": lambda p: write_raster(p, 0 * HEIGHTS + 9, GRID.transform),
    "does not exist": lambda p: p,
    "cannot be read as a raster": lambda p: p.write_text("not a raster") and p,
    "cannot be read": lambda p: p.write_bytes(write_raster(p, HEIGHTS, GRID.transform).read_bytes()[:30_000]) and p,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(tmp_path, demo, message):
    with pytest.raises(InputError, match=f"bad.tif.*{message}"):
        estimate_quickly(outline=demo["outline"], dem=REFUSED[message](tmp_path / "bad.tif"))


def test_a_hillshade_among_the_tiles_is_refused(tmp_path, demo):
    write_raster(write_tiles(tmp_path / "dem") / "0-shade.tif", HEIGHTS % 255, GRID.transform)
    with pytest.raises(InputError, match=r"covers the same ground as 0-shade.tif.*not tiles of one product"):
        estimate_quickly(outline=demo["outline"], dem=tmp_path / "dem")


def test_the_sheet_can_say_that_heights_are_feet(tmp_path, demo, unsurveyed):
    dem = write_raster(tmp_path / "d.tif", HEIGHTS / 0.3048, GRID.transform)
    assert estimate_quickly(outline=demo["outline"], dem=dem, dem_unit="FT").volume_km3 == pytest.approx(
        unsurveyed.volume_km3, rel=0.01
    )


@pytest.mark.parametrize("limit", ["max_cells", "max_vertices", "max_points"])
def test_limits_refuse(demo, limit):
    with pytest.raises(InputError, match=r"limit|over 100\b"):
        estimate_quickly({"inputs": {limit: 100}}, **demo)


def write_straddling_inputs(directory, meridian, names):
    """The valley astride a meridian at 65.5° N, with a tile on each side."""
    home = f"+proj=tmerc +lon_0={meridian} +lat_0=65.5 +x_0={SNOUT[0]} +y_0={SNOUT[1]} +datum=WGS84"
    for name, west in zip(names, (meridian - 0.05, (meridian + 180) % 360 - 180)):
        transform = Affine(0.05 / 90, 0, west, 0, -1 / 3600, 65.55)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_raster(directory / name, sample_surface("EPSG:4326", transform, (240, 90), home), transform, "EPSG:4326")
    return write_vector(directory / "outline.geojson", [VALLEY.build_outline()], home, "EPSG:4326")


@pytest.mark.parametrize("meridian", [12, 180])
def test_a_glacier_over_a_zone_boundary_or_the_antimeridian(tmp_path, unsurveyed, meridian):
    result = estimate_quickly(
        outline=write_straddling_inputs(tmp_path, meridian, ["dem/w.tif", "dem/e.tif"]), dem=tmp_path / "dem"
    )
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.01)
    assert get_summary(result)["inputs"]["void_cells_filled"] == 0


def test_copernicus_tiles_are_fetched_once_whole_and_credited(tmp_path, unsurveyed, monkeypatch):
    monkeypatch.setenv("ICEBED_CACHE", str(tmp_path / "cache"))
    tiles = [
        f"{name}/{name}.tif" for name in (f"Copernicus_DSM_COG_10_N65_00_{lon}_00_DEM" for lon in ("W001", "E000"))
    ]
    outline = write_straddling_inputs(tmp_path, 0, tiles)
    with serve_directory(tmp_path, [503, "cut"]) as (url, requested_paths):
        for _ in range(2):
            result = estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)
    assert requested_paths == [f"/{tiles[0]}"] * 3 + [f"/{tiles[1]}"]
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.01)
    assert "do not incur any liability" in get_summary(result)["inputs"]["credit"]
    assert "Copernicus WorldDEM-30" in get_summary(result)["inputs"]["credit"]
    with serve_directory(tmp_path, ["cut"] * 4) as (url, _), pytest.raises(InputError, match="could not be fetched"):
        estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)
    assert len([path for path in (tmp_path / "cache/copernicus").rglob("*") if path.is_file()]) == 2
    with serve_directory(tmp_path / "cache") as (url, _), pytest.raises(InputError, match="has none of"):
        estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)


BLUNDERS = {
    "one low cell": np.where(compute_distance(100, 2000) < 1, -1, HEIGHTS),
    "a low spike": HEIGHTS + 70 * (compute_distance(100, 2000) < 1),
    "a pit": HEIGHTS - 120 * (compute_distance(100, 2000) < 70),
    "a cloud": HEIGHTS + 100 * (compute_distance(0, 2000) < 200),
    "a round cloud": HEIGHTS + 500 * np.exp(-((compute_distance(0, 2000) / 70) ** 2)),
    "a cloud over the margin": HEIGHTS + 400 * (compute_distance(480, 2000) < 200),
    "a void smeared with its code": ndimage.uniform_filter(np.where(HOLE, -9999, HEIGHTS)),
    "a void smeared with zero": np.where(HOLE, 0, ndimage.gaussian_filter(np.where(HOLE, 0, HEIGHTS), 0.6)),
}


@pytest.mark.parametrize("blunder", BLUNDERS)
def test_false_heights_are_voids(tmp_path, demo, unsurveyed, blunder):
    dem = write_raster(tmp_path / "d.tif", BLUNDERS[blunder].astype("f4"), GRID.transform)
    result = estimate_quickly(outline=demo["outline"], dem=dem)
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.015)
    assert float(abs(result.surface - unsurveyed.surface).max()) < 20
    assert "a false one" in result.cautions


def test_cliffs_nunataks_and_calving_fronts_are_true(tmp_path):
    up = CELLS[..., 1] - SNOUT[1]
    tower = np.clip(2.5 * (130 - compute_distance(0, 2600)), 0, 200)
    heights = np.where(up < 500, 0, HEIGHTS - 4230 + 150 * (up > 1500) + tower).astype("f4")
    ice = (VALLEY.build_outline() & shapely.box(0, SNOUT[1] + 540, 1e6, 1e7)) - shapely.Point(
        SNOUT + (10, 2610)
    ).buffer(120)
    dem = write_raster(tmp_path / "d.tif", heights, GRID.transform)
    site = load_test_site({"inputs": {"spacing_m": 20}}, outline=write_vector(tmp_path / "o.gpkg", [ice]), dem=dem)
    near = (compute_distance(0, 2000) < 1600) & (heights > 0) & (abs(CELLS[..., 0] - SNOUT[0]) < 600)
    np.testing.assert_array_equal(site.surface[site.grid.find_cells(CELLS[near])], heights[near])
    assert site.water.any()


def test_a_fragment_of_outline_far_below_changes_nothing(tmp_path, demo):
    upper = VALLEY.build_outline() & shapely.box(0, SNOUT[1] + 2000, 1e6, 1e7)
    volumes = [
        estimate_quickly(outline=write_vector(tmp_path / f"{i}.gpkg", [ice]), dem=demo["dem"]).volume_km3
        for i, ice in enumerate([upper, upper | shapely.Point(SNOUT).buffer(10)])
    ]
    assert volumes[1] == pytest.approx(volumes[0], rel=0.01)


def test_tiles_of_unlike_widths_join_without_steps(tmp_path):
    home = f"+proj=tmerc +lon_0=10 +lat_0=60 +x_0={SNOUT[0]} +y_0={SNOUT[1] + 2000} +datum=WGS84"
    (tmp_path / "dem").mkdir()
    for name, top, width in (("north", 60.04, 1800), ("south", 60, 2400)):
        transform = Affine(1 / width, 0, 9.95 - 0.5 / width, 0, -1 / 3600, top + 0.5 / 3600)
        east, _ = get_transformer("EPSG:4326", home).transform(
            *transform * (np.indices((144, width // 10))[::-1] + 0.5)
        )
        write_raster(
            tmp_path / f"dem/{name}.tif", (2000 + 0.3 * (east - SNOUT[0])).astype("f4"), transform, "EPSG:4326"
        )
    site = load_test_site(
        outline=write_vector(tmp_path / "o.gpkg", [VALLEY.build_outline()], home), dem=tmp_path / "dem"
    )
    np.testing.assert_allclose(np.hypot(*np.gradient(site.surface, site.grid.spacing))[site.ice], 0.3, atol=0.01)


def test_the_sheet_can_give_an_untagged_dems_crs(tmp_path, demo, unsurveyed):
    dem = write_raster(tmp_path / "d.tif", HEIGHTS, GRID.transform, None)
    assert estimate_quickly(outline=demo["outline"], dem=dem, dem_crs=32643).volume_km3 == pytest.approx(
        unsurveyed.volume_km3
    )


def test_cf_longitude_and_latitude_need_no_crs(tmp_path, demo, unsurveyed):
    west, south, east, north = project_geometry(shapely.box(*GRID.bounds), CRS, "EPSG:4326").bounds
    lon, lat = np.arange(west, east, 2e-4), np.arange(south, north, 2e-4)
    heights = VALLEY.compute_surface(np.stack(get_transformer("EPSG:4326", CRS).transform(*np.meshgrid(lon, lat)), -1))
    axes = {"lon": ("lon", lon, {"units": "degrees_east"}), "lat": ("lat", lat, {"units": "degrees_north"})}
    layers = {"mask": (("lat", "lon"), 0 * heights), "elevation": (("lat", "lon"), heights)}
    xarray.Dataset(layers, axes).to_netcdf(tmp_path / "dem.nc")
    assert estimate_quickly(outline=demo["outline"], dem=tmp_path / "dem.nc").volume_km3 == pytest.approx(
        unsurveyed.volume_km3, rel=0.02
    )


@pytest.fixture
def speeds(tmp_path):
    """As ITS_LIVE ships them, with 5 m a year."""
    axes = {
        name: (name, values, {"standard_name": f"projection_{name}_coordinate", "units": "m"})
        for name, values in (("x", CELLS[0, :, 0]), ("y", CELLS[:, 0, 1]))
    }
    about = {"grid_mapping": "mapping", "units": "meter/year"}
    layers = {
        name: (("y", "x"), 0 * HEIGHTS + v, about) for name, v in {"vx": 3, "v": 5, "v_error": 1, "v0": 7}.items()
    }
    xarray.Dataset(layers | {"mapping": ((), 0, ProjCRS(CRS).to_cf())}, axes).to_netcdf(tmp_path / "its.nc")
    return tmp_path / "its.nc"


@pytest.mark.parametrize(("variable", "speed"), [("", 5), (":v0", 7)])
def test_the_obvious_variable_is_taken_unless_the_cell_names_another(demo, speeds, variable, speed):
    np.testing.assert_allclose(
        load_test_site(**demo, velocity=f"{speeds}{variable}").layers["velocity"], speed, rtol=1e-5
    )


def test_an_unclear_variable_and_a_component_are_refused(tmp_path, demo, speeds):
    with pytest.raises(InputError, match=r"vx, v, v_error, v0.*`its.nc:vx`"):
        load_test_site(**demo, mass_balance=speeds)
    for component in (f"{speeds}:vx", write_raster(tmp_path / "flow.tif", GRADIENT[0], GRID.transform)):
        with pytest.raises(InputError, match="one component"):
            load_test_site(**demo, velocity=component)


@pytest.mark.parametrize(
    ("column", "unit", "factor"),
    [
        ("velocity", "m/day", 365.25),
        ("velocity", "m d-1", 365.25),
        ("velocity", "meters per year", 1),
        ("velocity", "km a⁻¹", 1000),
        ("mass_balance", "mm w.e. yr^-1", 0.001),
        ("mass_balance", "kg m-2 a-1", 0.001),
        ("mass_balance", "m w.e.", 1),
        ("mass_balance", "m ice/yr", 0.9),
        ("dhdt", "cm/yr", 0.01),
    ],
)
def test_unit_tags_apply(tmp_path, demo, column, unit, factor):
    raster = write_raster(tmp_path / "r.tif", 0 * HEIGHTS + 2, GRID.transform, unit=unit)
    np.testing.assert_allclose(
        load_test_site(**demo | {"gpr": None, column: raster}).layers[column], 2 * factor, rtol=1e-5
    )


@pytest.mark.parametrize("column", ["dem", "dhdt", "velocity"])
@pytest.mark.parametrize("stride", [1, 2])
def test_files_of_two_dates_are_refused_by_name(tmp_path, demo, column, stride):
    change = VALLEY.compute_thickness(CELLS) / 10
    first = HEIGHTS if column == "dem" else change
    (tmp_path / "both").mkdir()
    write_raster(tmp_path / "both/a.tif", first, GRID.transform)
    write_raster(tmp_path / "both/b.tif", (first + 2 * change)[::stride, ::stride], GRID.decimate(stride).transform)
    with pytest.raises(InputError, match=r"b.tif covers the same ground as a.tif"):
        load_test_site(**demo | {"gpr": None, column: tmp_path / "both"})


def test_zeros_of_a_compared_map_are_no_data(tmp_path, demo):
    (tmp_path / "tiles").mkdir()
    for name, half in (("lower", CELLS[..., 1] < SNOUT[1] + 2000), ("upper", CELLS[..., 1] >= SNOUT[1] + 2000)):
        write_raster(
            tmp_path / f"tiles/{name}.tif", 80.0 * (half & (VALLEY.compute_thickness(CELLS) > 0)), GRID.transform
        )
    compared = load_test_site(**demo, compare=tmp_path / "tiles").layers["compare:tiles"]
    assert np.isfinite(compared).mean() > 0.97
    np.testing.assert_allclose(compared[np.isfinite(compared)], 80, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("v.tif", HEIGHTS, "follows the DEM's heights"),
        ("v.tif", VALLEY.compute_thickness(CELLS) / 3 / 365.25, "metres a day.*`velocity_unit`"),
        ("STDX_RGI-11.tif", 0 * HEIGHTS + 5, "or its error, by its name"),
    ],
)
def test_what_cannot_be_a_speed_is_refused(tmp_path, demo, name, values, message):
    with pytest.raises(InputError, match=message):
        load_test_site(**demo, velocity=write_raster(tmp_path / name, values, GRID.transform))


def test_the_sheet_can_state_the_unit_of_a_speed(tmp_path, demo):
    path = write_raster(tmp_path / "v.tif", 0 * HEIGHTS + 0.1, GRID.transform)
    np.testing.assert_allclose(
        load_test_site(**demo, velocity=path, velocity_unit="m/day").layers["velocity"], 36.525, 1e-5
    )


@pytest.mark.parametrize("dimensions", [("y", "x"), ("x", "y")])
@pytest.mark.parametrize("row_order", [1, -1])
@pytest.mark.parametrize("has_attributes", [False, True])
def test_netcdf_axes_in_any_order(tmp_path, demo, dimensions, row_order, has_attributes):
    dataset = xarray.Dataset(
        {"topo": (("y", "x"), HEIGHTS), "glacier_mask": (("y", "x"), 0 * HEIGHTS)},
        {"x": CELLS[0, :, 0], "y": CELLS[:, 0, 1]},
        {"pyproj_srs": "+proj=utm +zone=43 +datum=WGS84 +units=m"},
    )
    for name in "xy" * has_attributes:
        dataset[name].attrs = {"standard_name": f"projection_{name}_coordinate", "units": "m"}
    dataset.isel(y=slice(None, None, row_order)).transpose(*dimensions).to_netcdf(tmp_path / "gridded_data.nc")
    site = load_test_site({"inputs": {"spacing_m": 20}}, outline=demo["outline"], dem=tmp_path / "gridded_data.nc")
    np.testing.assert_allclose(
        site.surface[site.ice], VALLEY.compute_surface(site.grid.get_centres(site.ice)), atol=0.01
    )


@pytest.mark.parametrize("fill", [np.nan, -9999, 0])
def test_a_border_of_no_data_at_the_snout_is_no_water(tmp_path, demo, fill):
    dem = write_raster(tmp_path / "d.tif", np.where(CELLS[..., 1] < SNOUT[1] - 10, fill, HEIGHTS), GRID.transform)
    assert load_test_site(outline=demo["outline"], dem=dem).facts["terminus"] == "land"


def test_missing_data_at_sea_level_is_land_with_a_caution(tmp_path, demo):
    heights = np.where(CELLS[..., 1] < SNOUT[1] - 10, np.nan, HEIGHTS - 4190)
    site = load_test_site(outline=demo["outline"], dem=write_raster(tmp_path / "d.tif", heights, GRID.transform))
    assert not site.water.any() and "`terminus`" in site.cautions["Front near sea level taken as land"]


@pytest.mark.parametrize("glacier", ["bodleybreen", "columbia"])
def test_real_fronts_in_the_sea_calve_without_being_stated(samples, glacier):
    directory = samples.with_name("benchmark") / "glaciers" / glacier
    site = load_test_site(outline=directory / "outline.gpkg", dem=directory / "dem.tif")
    assert site.facts["terminus"] == "water" and site.water_level.sea


def test_a_steep_face_at_the_edge_of_the_raster_and_a_summit_on_a_ridge_stay():
    rows, columns = np.indices((80, 80))
    peak = 7000 + np.maximum(1000 - 36 * np.hypot(rows - 60, columns - 40), 0)
    peak[-1, 38:43] -= 130
    ridge = 7000 - 25 * np.abs(rows - 40) + np.maximum(500 - 55 * np.hypot(rows - 40, columns - 40), 0)
    for heights in (peak, ridge):
        padded = np.pad(heights.astype("f4"), 1, constant_values=np.nan)
        assert not find_blunders(padded, np.ones(padded.shape, bool), np.array([30.0, 30.0]))[:-5].any()


def test_unmarked_feet_are_checked_against_the_inventory(tmp_path, demo):
    outline = write_vector(tmp_path / "o.gpkg", [VALLEY.build_outline()], Zmin=[1200], Zmax=[1850])
    metres, feet = (write_raster(tmp_path / f"{f}.tif", (HEIGHTS - 3000) / f, GRID.transform) for f in (1, 0.3048))
    assert "assumed, which agrees with the inventory" in str(load_test_site(outline=outline, dem=metres).cautions)
    assert "metres were assumed." in str(load_test_site(outline=demo["outline"], dem=feet).cautions)
    with pytest.raises(InputError, match=r"the inventory at 1200 to 1850 m.*`dem_unit` to ft"):
        load_test_site(outline=outline, dem=feet)
    assert not load_test_site(outline=outline, dem=feet, dem_unit="ft").cautions


def test_unmarked_heights_are_checked_against_a_cached_copernicus_tile(tmp_path):
    outline, tiles = write_copernicus_tiles(tmp_path, 50)
    (tmp_path / "low").mkdir()
    for tile in tiles:
        with rasterio.open(tile) as raster:
            write_raster(tmp_path / "low" / tile.name, raster.read(1) * 0.3048, raster.transform, "EPSG:4326")
    with serve_directory(tmp_path) as (url, _):
        settings = {"inputs": {"copernicus_url": url}}
        assert "metres were assumed." in str(load_test_site(settings, outline=outline, dem=tmp_path / "low").cautions)
        estimate_quickly(settings, outline=outline)
    with pytest.raises(InputError, match="and Copernicus GLO-30 at 42"):
        load_test_site(settings, outline=outline, dem=tmp_path / "low")


def write_copernicus_tiles(directory, meridian):
    sides = (f"E{meridian - 1:03}", f"E{meridian:03}")
    tiles = [f"{name}/{name}.tif" for name in (f"Copernicus_DSM_COG_10_N65_00_{lon}_00_DEM" for lon in sides)]
    return write_straddling_inputs(directory, meridian, tiles), [directory / tile for tile in tiles]


def test_a_missing_tile_under_the_ice_is_no_sea(tmp_path):
    outline, (west, _) = write_copernicus_tiles(tmp_path, 20)
    west.unlink()
    with serve_directory(tmp_path) as (url, _), pytest.raises(InputError, match=r"E019.*withheld"):
        estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)


def test_a_coastal_glacier_runs_again_offline(tmp_path):
    outline, (west, _) = write_copernicus_tiles(tmp_path, 30)
    west.unlink()
    home = f"+proj=tmerc +lon_0=30 +lat_0=65.5 +x_0={SNOUT[0]} +y_0={SNOUT[1]} +datum=WGS84"
    outline = write_vector(
        tmp_path / "o.gpkg", [VALLEY.build_outline() & shapely.box(SNOUT[0] + 50, 0, 1e6, 1e7)], home
    )
    with serve_directory(tmp_path) as (url, requested_paths):
        online = estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)
    assert len(requested_paths) == 2
    assert estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline).volume_km3 == online.volume_km3


def test_a_login_page_is_never_kept_as_a_tile(tmp_path, monkeypatch):
    monkeypatch.setenv("ICEBED_CACHE", str(tmp_path / "cache"))
    outline, (west, _) = write_copernicus_tiles(tmp_path, 40)
    tile = west.read_bytes()
    west.write_text("<html>Log in</html>")
    with serve_directory(tmp_path) as (url, _):
        with pytest.raises(InputError, match="login page"):
            estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)
        west.write_bytes(tile)
        first = estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline)
        next((tmp_path / "cache").rglob(west.name)).write_text("<html>Kept by an earlier version</html>")
        assert estimate_quickly({"inputs": {"copernicus_url": url}}, outline=outline).volume_km3 == first.volume_km3


@pytest.mark.parametrize(("crs", "corner"), [("EPSG:2056", (2.64e6, 1.15e6)), ("EPSG:32632", (4.3e5, 5.15e6))])
def test_a_cf_reader_that_knows_no_wkt_finds_the_glacier(tmp_path, crs, corner):
    shift = np.array(corner) - SNOUT
    grid = Grid(crs, GRID.west + shift[0], GRID.north + shift[1], 20, GRID.shape)
    outline = write_vector(tmp_path / "o.gpkg", [shapely.transform(VALLEY.build_outline(), lambda p: p + shift)], crs)
    result = estimate_quickly(outline=outline, dem=write_raster(tmp_path / "d.tif", HEIGHTS, grid.transform, crs))
    result.to_netcdf(tmp_path / "layers.nc")
    assert ProjCRS(read_crs(tmp_path / "layers.nc")).equals(crs)
    x, y = float(result.x[0]), float(result.y[0])
    if mapping := {name: value for name, value in result.crs.attrs.items() if name != "crs_wkt"}:
        read = get_transformer(ProjCRS.from_cf(mapping).to_wkt(), "EPSG:4326").transform(x, y)
    else:
        read = float(result.lon[0, 0]), float(result.lat[0, 0])
    assert read == pytest.approx(get_transformer(crs, "EPSG:4326").transform(x, y), abs=1e-5)


def read_crs(path):
    with rasterio.open(f"NETCDF:{path}:thickness") as raster:
        return raster.crs.to_wkt()


def test_a_download_waits_as_long_as_the_server_asks(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("whole")
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    with serve_directory(tmp_path, ["busy"] * 5) as (url, _):
        download_file(f"{url}/a.txt", tmp_path / "b.txt", lambda _: "")
    assert delays == [1] * 5 and (tmp_path / "b.txt").read_text() == "whole"
