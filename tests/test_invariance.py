"""Other descriptions of the same ice give the same volume."""

import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import (
    QUICK,
    VALLEY,
    build_run_arguments,
    estimate_quickly,
    get_summary,
    load_test_site,
    read_csv,
    run_command,
    sample_layer,
    write_radar,
    write_raster,
    write_sheet,
    write_vector,
)
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import icebed
from icebed.inputs.inventory import expand_wildcard
from icebed.inputs.sheet import Glacier
from icebed.synthetic import SNOUT

ICE, GRID = VALLEY.build_outline(), VALLEY.build_grid(20, 800)
HEIGHTS = VALLEY.compute_surface(GRID.to_points(*np.indices(GRID.shape))).astype("f4")
POINTS, THICKNESS = VALLEY.sample_radar()
seeded = settings(
    max_examples=8, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
WORDS = ["firn", "Snow", "Debris-covered", "basecamp", "rock", "Lake", "Bedretto", "tongue", "Huefi", "surface"]
names = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from(["firn", " glacier", " tongue", "_west"])).map("".join),
    min_size=2,
    max_size=2,
    unique_by=str.lower,
)


def cut_outline(distance_m, degrees):
    """The two sides of a straight line through the axis, `distance_m` up the glacier."""
    centre = SNOUT + (VALLEY.compute_axis(distance_m), distance_m)
    side = shapely.affinity.rotate(shapely.box(*centre - (9000, 9000), *centre + (9000, 0)), degrees, tuple(centre))
    return [ICE & side, ICE - side]


@seeded
@given(st.integers(500, 3500), st.integers(0, 179))
@example(2000, 90)
def test_cutting_the_outline(tmp_path_factory, demo, unsurveyed, distance_m, degrees):
    path = write_vector(tmp_path_factory.mktemp("cut") / "o.gpkg", cut_outline(distance_m, degrees))
    parts = [estimate_quickly(outline=path, dem=demo["dem"], id=f"#{row}") for row in (1, 2)]
    assert sum(part.volume_km3 for part in parts) == pytest.approx(unsurveyed.volume_km3, rel=0.02)
    assert [get_summary(part)["inputs"]["estimated_with"] for part in parts] == [["#2"], ["#1"]]


@pytest.mark.parametrize("method", ["icebed", "haq2021"])
def test_radar_on_one_row_informs_the_other(tmp_path, demo, method):
    on_tongue = POINTS[:, 1] < SNOUT[1] + 1400
    cells = {"dem": demo["dem"], "gpr": write_radar(tmp_path / "r.csv", POINTS[on_tongue], 1.5 * THICKNESS[on_tongue])}
    whole = estimate_quickly({"method": method}, outline=demo["outline"], **cells)
    path = write_vector(tmp_path / "o.gpkg", cut_outline(1500, 0))
    tongue, upper = (estimate_quickly({"method": method}, outline=path, id=f"#{row}", **cells) for row in (1, 2))
    assert tongue.volume_km3 + upper.volume_km3 == pytest.approx(whole.volume_km3, rel=0.02)
    points = SNOUT + np.array([[VALLEY.compute_axis(distance), distance] for distance in (1600, 2500, 3500)])
    np.testing.assert_allclose(sample_layer(upper, points), sample_layer(whole, points), rtol=0.05)


def test_the_rows_of_one_glacier_get_reports_and_the_error_of_the_whole(tmp_path, demo):
    on_tongue = POINTS[:, 1] < SNOUT[1] + 1400
    radar = write_radar(tmp_path / "r.csv", POINTS[on_tongue], THICKNESS[on_tongue])
    halves = {"outline": write_vector(tmp_path / "o.gpkg", cut_outline(1500, 0)), "id": "*", "dem": demo["dem"]}
    rows = [halves | {"name": "a", "group": "a"}, halves | {"name": "b", "group": "b", "gpr": radar}]
    table = icebed.run(write_sheet(tmp_path / "s.tsv", *rows), "basins", out=tmp_path / "out", settings=QUICK, cores=2)
    assert table.message.isna().all() and list(table.model) == ["abt", "abt", "aat", "aat"]
    assert "drains to one snout with #1" in (tmp_path / "out/b_2/report.html").read_text()
    total = read_csv(tmp_path / "out/region/totals.csv")[1]
    assert float(total["volume_error_km3"]) / float(total["volume_km3"]) == pytest.approx(0.386, rel=0.02)


@seeded
@given(st.integers(20, 300), st.sampled_from([np.nan, -9999, 0]))
def test_clipping_the_dem(tmp_path_factory, demo, unsurveyed, margin_m, fill):
    heights = np.where(GRID.rasterize(ICE.buffer(margin_m)), HEIGHTS, np.float32(fill))
    result = estimate_quickly(
        outline=demo["outline"], dem=write_raster(tmp_path_factory.mktemp("clip") / "d.tif", heights, GRID.transform)
    )
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.04)


@seeded
@given(st.integers(0, 3900), st.sampled_from([-1, 1]), st.integers(10, 40))
def test_adding_ice_that_does_not_touch(tmp_path_factory, saddle, distance_m, side, radius_m):
    outline = shapely.box(*SNOUT - (700, -2000), *SNOUT + (700, 6000))
    patch = shapely.Point(SNOUT + (side * 800, 2000 + distance_m)).buffer(radius_m)
    directory = tmp_path_factory.mktemp("patch")
    alone, beside = (
        estimate_quickly(outline=write_vector(directory / f"{len(shapes)}.gpkg", shapes), id="#1", dem=saddle["dem"])
        for shapes in ([outline], [outline, patch])
    )
    np.testing.assert_array_equal(alone.thickness, beside.thickness)


@seeded
@given(st.integers(1, 100), st.sampled_from([0.1, 1, 4]), st.integers(0, 9))
def test_adding_holes_below_the_working_resolution(tmp_path_factory, demo, unsurveyed, count, width_m, seed):
    distances = np.random.default_rng(seed).uniform(300, 3700, count)
    centres = SNOUT + np.column_stack([VALLEY.compute_axis(distances) + np.linspace(-150, 150, count), distances])
    holes = shapely.multipoints(centres).buffer(width_m / 2) | shapely.box(*SNOUT + (50, 900), *SNOUT + (50.1, 3000))
    result = estimate_quickly(
        outline=write_vector(tmp_path_factory.mktemp("holes") / "o.gpkg", [ICE - holes]), dem=demo["dem"]
    )
    assert result.volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.01)


@seeded
@given(names)
def test_renaming_layers_and_worksheets(tmp_path_factory, demo, titles):
    directory = tmp_path_factory.mktemp("names")
    radar = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "thickness": THICKNESS})
    with pd.ExcelWriter(directory / "radar.xlsx") as workbook:
        for title, shape, rows in zip(titles, cut_outline(2000, 0), (radar[:100], radar[100:])):
            write_vector(directory / "o.gpkg", [shape], layer=title)
            rows.to_excel(workbook, sheet_name=title, index=False)
    glaciers = expand_wildcard(Glacier(name="g", outline=str(directory / "o.gpkg"), id="*"))
    sites = [
        load_test_site(outline=g.outline, id=g.id, dem=demo["dem"], gpr=directory / "radar.xlsx") for g in glaciers
    ]
    assert sum(site.outline.area for site in sites) == pytest.approx(ICE.area)
    assert sum(len(site.radar) for site in sites) == len(radar)


def test_cautions_reach_the_terminal_and_python(tmp_path, demo):
    (radar := tmp_path / "r.csv").write_text(demo["gpr"].read_text().replace(" (m)", ""))
    row = demo | {"dem": write_raster(tmp_path / "d.tif", HEIGHTS, GRID.transform), "gpr": radar}
    with pytest.warns(icebed.IcebedWarning) as caught:
        estimate_quickly(**row)
    assert sum("metres were assumed" in str(warning.message) for warning in caught) == 2
    one = write_sheet(tmp_path / "one.tsv", {"name": "a"} | row)
    many = write_sheet(tmp_path / "many.tsv", *({"name": name} | row | {"gpr": None} for name in "abcdef"))
    for command in (
        lambda sheet: ["check", sheet],
        lambda sheet: build_run_arguments(sheet, tmp_path / "out", report=False),
    ):
        assert "Caution: a: The radar's `thickness` states no unit" in run_command("icebed", *command(one))
        output = run_command("icebed", *command(many))
        assert "Unit of the DEM assumed, in 6 glaciers" in output and output.count("metres were assumed") == 1
