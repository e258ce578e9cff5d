"""A group of glaciers on one grid."""

import json

import numpy as np
import pytest
import rasterio
import shapely
import xarray
from helpers import (
    DIVIDE,
    LARGE,
    QUICK,
    SMALL,
    count_jobs,
    read_csv,
    run_workflow,
    serve_directory,
    write_radar,
    write_raster,
    write_sheet,
    write_vector,
)
from pyproj import Transformer

from icebed.basins import write
from icebed.basins.terrain import Terrain
from icebed.batch.plan import Plan
from icebed.batch.store import Store
from icebed.exceptions import InputError
from icebed.kriging.levels import compute_level_correlation, draw_levels
from icebed.products.record import Record
from icebed.records.grid import Grid
from icebed.settings import resolve_settings
from icebed.settings.options import Inputs
from icebed.synthetic import CRS, SNOUT

pytestmark = pytest.mark.xdist_group("basins")
RADAR = SNOUT + np.column_stack([np.arange(-600, 601, 40), np.full(31, 3000)])
OTHER, LOST = (shapely.box(*SNOUT + (1100, north), *SNOUT + (1400, north + 500)) for north in (1000, 3000))
SETTINGS = {"training": {"runs": 8}, "basins": {"spacing_m": 40, "margin_m": 550}}


@pytest.fixture(scope="module")
def results(tmp_path_factory, saddle):
    """Two glaciers that touch, one that fails, and one that is not in the sheet."""
    directory = tmp_path_factory.mktemp("basin")
    cells = {"outline": write_vector(directory / "all.gpkg", [LARGE, SMALL, OTHER, LOST]), "group": "Up/per"}
    cells |= {
        "dem": saddle["dem"],
        "gpr": write_radar(directory / "radar.csv", RADAR, 150 - (np.arange(31) - 15) ** 2 / 4),
    }
    rows = [{"name": "large", "id": "#1"} | cells, {"name": "small", "id": "#2"} | cells]
    sheet = write_sheet(directory / "sheet.tsv", *rows, {"name": "lost", "id": "#4"} | cells | {"dem": "gone.tif"})
    run_workflow(sheet, directory / "out", "basins", ok=False, **SETTINGS)
    return directory / "out"


def rebuild_basin(results, temporary, keys=("large", "small"), **basins):
    records = [Store(*Plan.load(results).get_record_paths([key]))[key] for key in keys]
    settings = resolve_settings(QUICK | {"basins": SETTINGS["basins"] | basins})
    return write.build_basin_files(records, "test", results, temporary, settings, 2)


def test_a_basin_keeps_the_volume_and_marks_the_ice_that_it_lacks(results):
    total = read_csv(results / "region/totals.csv")[0]
    with (
        xarray.open_dataset(results / "region/Up_per/basin.nc") as basin,
        rasterio.open(results / "region/Up_per/bed.tif") as bed,
    ):
        assert (np.diff(basin.x) == 40).all() and (np.diff(basin.y) == 40).all()
        assert float(basin.thk.sum()) * 40**2 / 1e9 == pytest.approx(float(total["volume_km3"]), rel=1e-4)
        np.testing.assert_array_equal(basin.usurf - basin.thk, basin.topg)
        np.testing.assert_array_equal(bed.read(1, masked=True).filled(np.nan)[::-1], basin.topg)
        coordinates = [shape.centroid.coords[0] for shape in (LARGE, LOST, OTHER)] + [SNOUT + (-1200, 3000)]
        cells = [basin.sel(x=x, y=y, method="nearest") for x, y in coordinates]
        assert [(int(cell.ground), int(cell.icemask), bool(cell.topg.notnull())) for cell in cells] == [
            (1, 1, True),
            (2, 1, False),
            (3, 1, False),
            (0, 0, True),
        ]
        assert float(cells[3].topg) == pytest.approx(3500 - 0.2 * (np.hypot(3000, 400) - 400) + 0.6 * 300, abs=16)
        assert 25 < basin.thkobs.count() <= 31 and float(np.abs(basin.thkobs - basin.thk).max()) < 12
        across = basin.thk.sel(x=SNOUT[0], method="nearest").sel(y=slice(DIVIDE[0, 1] - 200, DIVIDE[0, 1] + 200))
        assert float(np.abs(across.diff("y", n=2)).max()) < 8


def test_tiles_change_nothing(results, tmp_path, monkeypatch):
    made = []
    for size in (1024, 50):
        monkeypatch.setattr(write, "TILE", size)
        (tmp_path / str(size)).mkdir()
        files = rebuild_basin(results, tmp_path / str(size), draws=2)[0]
        made.append([xarray.load_dataset(files[name]) for name in ("basin.nc", "drawn_beds.nc")])
    for whole, tiled in zip(*made):
        xarray.testing.assert_allclose(whole, tiled, atol=0.01)


def test_drawn_beds_have_the_stated_volumes_and_honour_the_radar(results, tmp_path):
    files, figures = rebuild_basin(results, tmp_path, draws=200)
    basin, drawn = (xarray.load_dataset(files[name]) for name in ("basin.nc", "drawn_beds.nc"))
    volumes = drawn.thk.sum(("x", "y")) * 40**2 / 1e9
    stated = np.array([figures["volume_p05_km3"], figures["volume_p95_km3"]])
    np.testing.assert_allclose(np.percentile(volumes, [5, 95]), stated, atol=0.1 * np.ptp(stated))
    inside = ((drawn.thk >= basin.thk_p05) & (drawn.thk <= basin.thk_p95)).where(basin.thk > 0)
    assert float(inside.mean()) == pytest.approx(0.9, abs=0.04)
    assert float(np.sqrt(((drawn.thk - basin.thkobs) ** 2).mean(("x", "y"))).max()) < 0.2 * float(basin.thkobs.mean())


def test_drawn_levels_have_the_correlation_of_the_totals():
    coordinates = np.array([[0, 0, 0], [2e3, 0, 0], [0, 1e5, 0]])
    levels = np.array([draw_levels(coordinates, np.random.default_rng(seed)) for seed in range(2000)])
    np.testing.assert_allclose(np.cov(levels.T)[0], compute_level_correlation(np.array([0, 2e3, 1e5])), atol=0.07)


def test_a_hollow_across_the_divide_is_one_lake(results, tmp_path, monkeypatch):
    layers = write.Basin.compute_layers

    def add_hollow(basin, tile):
        found = layers(basin, tile)
        off = basin.grid.slice_window(*tile)[0].to_points(*np.indices(found["thk"].shape)) - DIVIDE[16]
        return found | {"thk": found["thk"] + 200 * (np.linalg.norm(off, axis=2) < 300)}

    monkeypatch.setattr(write.Basin, "compute_layers", add_hollow)
    (tmp_path / "lakes.csv").write_bytes(rebuild_basin(results, tmp_path)[0]["lakes.csv"])
    (lake,) = [row for row in read_csv(tmp_path / "lakes.csv") if "small" in row["glaciers"]]
    assert lake["glaciers"] == "large | small" and float(lake["area_m2"]) == pytest.approx(np.pi * 300**2, rel=0.1)


def test_a_grid_that_is_too_large_is_refused_with_the_way_out(results, tmp_path):
    with pytest.raises(InputError, match=r"Set a larger `basins\.spacing_m`"):
        rebuild_basin(results, tmp_path, spacing_m=0.1)


def test_a_basin_is_kept_current_and_remade_when_lost(results):
    sheet = write_sheet(results.with_name("two.tsv"), *read_csv(results.with_name("sheet.tsv"), "\t")[:2])
    assert count_jobs(run_workflow(sheet, results, **SETTINGS))["basin"] == 1
    assert json.loads((results / "region/Up_per/basin.json").read_text())["failed"] == 0
    assert not count_jobs(run_workflow(sheet, results, **SETTINGS))
    (results / "region/Up_per/bed.tif").unlink()
    assert {"basin", "publish"} & set(count_jobs(run_workflow(sheet, results, **SETTINGS))) == {"basin"}
    assert (results / "region/Up_per/bed.tif").exists()


def test_no_terrain_is_made_up_where_an_inland_dem_has_no_data(tmp_path):
    grid = Grid(CRS, *SNOUT.tolist(), 20, (100, 400))
    heights = np.full(grid.shape, 3000.0)
    heights[:, 100:] = heights[40:45, 40:45] = -9999
    dem = write_raster(tmp_path / "clipped.tif", heights, grid.transform, nodata=-9999)
    summary = {"area_km2": 1, "row": {"dem": dem}, "inputs": {"dem": [str(dem)], "sea_level_m": None}}
    terrain = Terrain([Record("", summary, None, 1)], grid, Inputs())
    whole = terrain.read_heights(grid)
    assert whole[42, 42] == pytest.approx(3000) and np.isnan(whole[:, 140:]).all()
    assert np.isnan(terrain.read_heights(grid.slice_window(slice(40, 60), slice(300, 320))[0])).all()


def test_one_row_with_another_datum_does_not_move_the_terrain_of_the_others(tmp_path):
    grid = Grid.from_bounds(CRS, (*SNOUT, *SNOUT + 2000), 50, 0)
    dem = write_raster(tmp_path / "dem.tif", np.full(grid.shape, 3000, "f4"), grid.transform)
    summary = {"row": {"dem": dem}, "inputs": {"dem": [str(dem)], "sea_level_m": None}}
    rows = [{"area_km2": 3}, {"area_km2": 2}, {"area_km2": 1, "dem_offset_removed_m": 50}]
    assert (
        Terrain([Record("", summary | row, None, 1) for row in rows], grid, Inputs()).read_heights(grid) == 3000
    ).all()


def test_a_fjord_continues_the_bed_below_the_sea_and_absent_ocean_tiles_are_sea(tmp_path, monkeypatch):
    """The front lies 800 m north of 32° N.

    The glacier's own grid ends short of that, and the basin's reaches past it.
    """
    monkeypatch.setenv("ICEBED_CACHE", str(tmp_path / "cache"))
    front = np.array(Transformer.from_crs(4326, CRS, always_xy=True).transform(76.5, 32)) + (0, 800)
    outline = shapely.box(*front - (900, 0), *front + (900, 6000))
    grid = Grid.from_bounds(CRS, (*front - (3000, 830), *front + (3000, 9000)), 30, 0)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - front, -1, 0)
    heights = np.where(north > 0, 45 + 0.06 * north, 0) + 0.6 * np.maximum(np.abs(east) - 900, 0) * (north > -500)
    (tmp_path / (name := "Copernicus_DSM_COG_10_N32_00_E076_00_DEM")).mkdir()
    write_raster(tmp_path / name / f"{name}.tif", heights, grid.transform)
    row = {"name": "a", "outline": write_vector(tmp_path / "o.gpkg", [outline]), "terminus": "sea"}
    with serve_directory(tmp_path) as (url, requested):
        settings = {"inputs": {"copernicus_url": url}, "basins": {"spacing_m": 50, "margin_m": 1500, "draws": 1}}
        run_workflow(write_sheet(tmp_path / "s.tsv", row), tmp_path / "out", "basins", **settings)
    basin, drawn = (xarray.load_dataset(tmp_path / f"out/region/{name}.nc") for name in ("basin", "drawn_beds"))
    assert len(requested) == 2 and basin.topg.notnull().all() and basin.vertical_datum == "EGM2008"
    under, before, far = (basin.sel(x=front[0], y=front[1] + north, method="nearest") for north in (100, -100, -1400))
    assert float(before.topg) == pytest.approx(float(under.topg), rel=0.35) and under.topg < -30
    assert (before.sea, far.sea, under.sea, before.usurf, before.water_level) == (1, 1, 0, 0, 0) and far.topg < -10
    np.testing.assert_array_equal(drawn.topg[0].where(basin.sea), basin.topg.where(basin.sea))
