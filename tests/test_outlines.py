import zipfile

import numpy as np
import pytest
import shapely
from helpers import VALLEY, estimate_quickly, load_test_site, write_geoparquet, write_raster, write_vector
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from icebed.exceptions import InputError
from icebed.inputs.inventory import expand_wildcard
from icebed.inputs.outline import read_outline
from icebed.inputs.sheet import Glacier
from icebed.records.grid import Grid
from icebed.synthetic import CRS, SNOUT

ICE = VALLEY.build_outline()
OTHER = shapely.box(*SNOUT + 900, *SNOUT + 1400)
ROCK = shapely.Point(SNOUT + (100, 2000)).buffer(80)
LONLAT = "EPSG:4326"


def write_zip(directory):
    write_vector(directory / "o.shp", [ICE])
    with zipfile.ZipFile(directory / "o.zip", "w") as archive:
        for path in directory.glob("o.[sdp]*"):
            archive.write(path, f"inner directory/{path.name}")
    return directory / "o.zip"


def build_twisted():
    points = shapely.get_coordinates(ICE)
    points[[60, 61]] = points[[61, 60]] + [[20, 0], [20, 0]]
    assert not shapely.Polygon(points).is_valid
    return shapely.Polygon(points)


HALVES = [ICE & shapely.box(0, low, 1e6, low + 3000) for low in (SNOUT[1] - 1000, SNOUT[1] + 2000)]
FORMS = {
    "shapefile": lambda f: write_vector(f / "o.shp", [ICE], to=LONLAT),
    "zip": write_zip,
    "GeoJSON": lambda f: write_vector(f / "o.geojson", [ICE], to=LONLAT),
    "KML": lambda f: write_vector(f / "o.kml", [ICE], to=LONLAT),
    "Web Mercator": lambda f: write_vector(f / "o.gpkg", [ICE], to="EPSG:3857"),
    "3D": lambda f: write_vector(f / "o.gpkg", [shapely.force_3d(ICE, 4000)]),
    "GeoParquet": lambda f: write_geoparquet(f / "o.parquet", [ICE]),
    "closed line": lambda f: write_vector(f / "o.gpkg", [shapely.LineString(ICE.exterior)]),
    "self-crossing": lambda f: write_vector(f / "o.gpkg", [build_twisted()]),
    "multi-part": lambda f: write_vector(f / "o.gpkg", [shapely.MultiPolygon(HALVES)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_outline_gives_the_clean_volume(tmp_path, demo, unsurveyed, form):
    assert estimate_quickly(outline=FORMS[form](tmp_path), dem=demo["dem"]).volume_km3 == pytest.approx(
        unsurveyed.volume_km3, rel=0.01
    )


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("RGIId", ["RGI60-14.1", "RGI60-14.2"], "rgi60-14.2"),
        ("rgi_id", ["RGI2000-v7.0-G-14-1", "RGI2000-v7.0-G-14-2"], "RGI2000-v7.0-G-14-2"),
        ("Nummer", [7.0, 12.0], "nummer = 12"),
        ("Gletscher", ["A", "Übeltal"], "Übeltal"),
        ("same", ["x", "x"], "#2"),
    ],
)
def test_id_picks_a_feature(tmp_path, demo, column, values, expected):
    path = write_vector(tmp_path / "o.gpkg", [OTHER, ICE], **{column: values})
    assert load_test_site(outline=path, dem=demo["dem"], id=expected).outline.area == pytest.approx(ICE.area)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (None, r"has 2 features.*`#1` \(0.25 km²\), `#2` \(2.66 km²\)"),
        ("B", "no feature with the id `B`"),
        ("RGId=A", "Did you mean `RGIId`"),
    ],
)
def test_an_unclear_id_lists_the_features(tmp_path, demo, expected, message):
    with pytest.raises(InputError, match=message):
        load_test_site(
            outline=write_vector(tmp_path / "o.gpkg", [OTHER, ICE], Jahr=[0, 0], RGIId=["", ""]),
            dem=demo["dem"],
            id=expected,
        )


def test_holes_and_glims_rock_are_not_ice(tmp_path, demo):
    holed = write_vector(tmp_path / "a.gpkg", [ICE - ROCK])
    glims = write_vector(
        tmp_path / "b.gpkg", [ROCK, ICE], glac_id=["G1", "G1"], line_type=["intrnl_rock", "glac_bound"]
    )
    for path in (holed, glims):
        assert load_test_site(outline=path, dem=demo["dem"]).outline.area == pytest.approx(ICE.area - ROCK.area)


def test_the_inventory_gives_year_terminus_and_surging(tmp_path, demo):
    path = write_vector(tmp_path / "o.gpkg", [ICE], BgnDate=["19990720"], GlacType=["0239"])
    site = load_test_site(outline=path, dem=demo["dem"], dem_year=2015)
    assert (site.facts["years"]["outline"], site.facts["terminus"]) == (1999, "lake")
    assert {"Inputs years apart", "Surging glacier"} <= site.cautions.keys()


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("has no CRS", lambda p: write_vector(p, [ICE]).with_suffix(".prj").unlink()),
        ("cannot be read", lambda p: write_vector(p, [ICE]).with_suffix(".shx").unlink()),
        ("marked as longitude", lambda p: write_vector(p, [ICE], LONLAT)),
        ("no polygon", lambda p: write_vector(p, [ICE.centroid])),
        ("closed line", lambda p: write_vector(p, [shapely.LineString(ICE.exterior.coords[:100])])),
        ("does not exist", lambda p: None),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, demo, message, make):
    make(tmp_path / "bad.shp")
    with pytest.raises(InputError, match=f"bad.shp.*{message}"):
        load_test_site(outline=tmp_path / "bad.shp", dem=demo["dem"])


def test_a_glacier_of_a_few_cells(tmp_path, demo):
    result = estimate_quickly(outline=write_vector(tmp_path / "o.gpkg", [ROCK.centroid.buffer(25)]), dem=demo["dem"])
    assert 1 < result.mean_thickness_m < 15
    assert "fewer than 25 cells" in result.cautions


@settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(
    corners=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=3, max_size=9, unique=True),
    size=st.sampled_from([2, 10, 60]),
    slope=st.sampled_from([0.001, 0.1, 1.5]),
    aspect=st.integers(0, 6),
    bumps=st.sampled_from([0, 30]),
    method=st.sampled_from(["icebed", "icebed", "haq2021"]),
    radar=st.booleans(),
)
def test_any_outline_on_any_slope_gives_a_map_unless_narrow_or_flat(
    tmp_path_factory, corners, size, slope, aspect, bumps, method, radar
):
    directory, outline = tmp_path_factory.mktemp("any"), shapely.Polygon(np.array(corners) * size + SNOUT)
    grid = Grid.from_bounds(CRS, outline.bounds, 30, 200)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0)
    heights = (
        4000 + slope * (east * np.cos(aspect) + north * np.sin(aspect)) + bumps * np.sin(east / 90) * np.cos(north / 70)
    )
    cells = {
        "outline": write_vector(directory / "o.gpkg", [outline]),
        "dem": write_raster(directory / "d.tif", heights, grid.transform),
    }
    if radar:
        cells["gpr_unit"] = "m"
        cells["gpr"] = write_vector(
            directory / "r.gpkg", [shapely.make_valid(outline).point_on_surface()], thickness=[12.0]
        )
    few = {
        "method": method,
        "training": {"runs": 1, "max_rows": 80, "solver": {"epochs": 15}},
    }
    ice = shapely.make_valid(outline, method="structure", keep_collapsed=False)
    try:
        result = estimate_quickly(few, **cells)
    except InputError as refusal:
        is_narrow = ice.buffer(-10).is_empty
        is_flat = slope * 20 * size < 3 and not bumps
        assert (is_narrow or is_flat) and str(directory) in str(refusal)
    else:
        assert 0 < result.volume_km3 < np.inf and 0 < result.volume_error_km3 < np.inf
        assert result.area_km2 == pytest.approx(ice.area / 1e6, rel=0.01)
        assert float(result.thickness.min()) >= 0
        assert result.thickness.count() == result.uncertainty.count() == np.isfinite(result.bed).sum() > 0


def select_outline(path, expected, **cells):
    """The area in km² of each glacier that an `id` gives, by name."""
    glaciers = expand_wildcard(Glacier(name="g", outline=str(path), id=expected, **cells))
    return {g.name: round(read_outline(g, 10**6).project_ice(CRS).area / 1e6, 3) for g in glaciers}


def compute_km2(*shapes):
    return round(sum(shape.area for shape in shapes) / 1e6, 3)


def test_an_id_on_several_rows_is_one_glacier(tmp_path):
    far = shapely.box(*SNOUT - 900, *SNOUT - 600)
    path = write_vector(tmp_path / "o.gpkg", [OTHER, far, ICE], to=LONLAT, SGI=["B36-26", "B40-07", "B36-26"])
    assert select_outline(path, "b36-26") == {"g": compute_km2(ICE, OTHER)}
    assert select_outline(path, "#3") == {"g": compute_km2(ICE)}
    assert select_outline(path, "*") == {"g_B36-26": compute_km2(ICE, OTHER), "g_B40-07": compute_km2(far)}


@pytest.mark.parametrize(("column", "value"), [("Id", 0), ("name", "Unnamed")])
def test_rows_that_share_only_a_name_or_a_zero_are_not_joined(tmp_path, column, value):
    path = write_vector(tmp_path / "o.gpkg", [OTHER, ICE], **{column: [value] * 2})
    assert select_outline(path, "*") == {"g_1": compute_km2(OTHER), "g_2": compute_km2(ICE)}


def test_rows_that_share_an_id_and_touch_are_basins(tmp_path):
    path = write_vector(tmp_path / "o.gpkg", HALVES, to=LONLAT, RGIId=["A", "A"])
    assert select_outline(path, "*") == {"g_1": compute_km2(HALVES[0]), "g_2": compute_km2(HALVES[1])}
    assert select_outline(path, "A") == {"g": compute_km2(ICE)}


def test_glims_gives_the_stated_year_with_its_own_rock(tmp_path):
    shrunk, within = ICE.buffer(-60), ROCK.centroid.buffer(30)
    path = write_vector(
        tmp_path / "o.gpkg",
        [ICE, OTHER, shrunk, ROCK, within],
        line_type=["glac_bound"] * 3 + ["intrnl_rock", "glac_bound"],
        glac_id=["G1"] * 4 + ["G2"],
        anlys_id=[1, 1, 2, 2, 3],
        src_date=["1965-09-01"] * 2 + ["2020-09-01"] * 3,
    )
    assert select_outline(path, "anlys_id=1") == {"g": compute_km2(ICE, OTHER)}
    assert select_outline(path, "G1", outline_year=2020) == {"g": compute_km2(shrunk - ROCK)}
    assert select_outline(path, "*", dem_year=2020) == {"g_G1": compute_km2(shrunk - ROCK), "g_G2": compute_km2(within)}
    assert select_outline(path, "*", outline_year=1965) == {"g_G1": compute_km2(ICE, OTHER)}
    for selector, cells in (("G1", {}), ("*", {}), ("G1", {"outline_year": 2000})):
        with pytest.raises(InputError, match=r"from 1965, 2020.*`outline_year`"):
            select_outline(path, selector, **cells)


def write_layers(path, layers):
    for layer, shape in layers.items():
        write_vector(path, [shape], layer=layer)
    return path


@pytest.mark.parametrize(
    ("layers", "year", "expected"),
    [
        ({"debriscover": HALVES[0], "glaciers": ICE}, None, [ICE]),
        ({"a_2016": HALVES[0], "b_2016": ICE}, None, [ICE]),
        ({"ice_2016": HALVES[1], "ice_1973": ICE}, 2016, [HALVES[1]]),
        ({"ice_2016": HALVES[1], "ice_1973": ICE}, 1973, [ICE]),
        ({"copy": ICE, "original": ICE}, None, [ICE]),
        ({"Huefifirn": ICE, "Snow Lake": OTHER}, None, [ICE, OTHER]),
    ],
)
def test_layers_count_each_body_of_ice_once(tmp_path, layers, year, expected):
    path = write_layers(tmp_path / "o.gpkg", layers)
    assert list(select_outline(path, "*", outline_year=year).values()) == list(map(compute_km2, expected))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"a": HALVES[0], "b": ICE}, "`#1` .* and `#2` .* map the same ice.*`layer=a`"),
        ({"lakes": OTHER, "b": ICE}, "the layer `lakes` may hold glaciers.*`o.gpkg:LAYER`"),
    ],
)
def test_ambiguous_layers_are_refused_until_one_is_named(tmp_path, layers, message):
    path = write_layers(tmp_path / "o.gpkg", layers)
    with pytest.raises(InputError, match=message):
        select_outline(path, "*")
    assert select_outline(f"{path}:b", None) == select_outline(path, "layer=b") == {"g": compute_km2(ICE)}


@pytest.mark.parametrize("selector", [None, "*", "X1"])
def test_a_duplicated_row_counts_once(tmp_path, selector):
    path = write_vector(tmp_path / "o.gpkg", [ICE, ICE], glac_id=["X1", "X1"])
    assert list(select_outline(path, selector).values()) == [compute_km2(ICE)]


def test_undated_outlines_of_one_id_are_not_united(tmp_path):
    path = write_vector(tmp_path / "o.gpkg", [ICE, ICE.buffer(60)], glacier_id=["A", "A"], stage=["now", "LIA"])
    with pytest.raises(InputError, match=r"map the same ice.*`stage=now`"):
        select_outline(path, "A")


def test_vertices_finer_than_the_grid_are_not_processed(tmp_path, demo, unsurveyed):
    path = write_vector(tmp_path / "o.gpkg", [ICE.segmentize(ICE.length / 1.9e6)])
    assert shapely.get_num_coordinates(load_test_site(outline=path, dem=demo["dem"]).outline) < 1000
    assert estimate_quickly(outline=path, dem=demo["dem"]).volume_km3 == pytest.approx(unsurveyed.volume_km3, rel=0.005)


def test_a_nominal_glacier_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"RGI60-10.00002 is a nominal glacier"):
        select_outline(write_vector(tmp_path / "o.gpkg", [ROCK], RGIId=["RGI60-10.00002"], Status=[2]), None)


@pytest.mark.parametrize(
    ("column", "code", "terminus"), [("term_type", 3, "sea"), ("TermType", 3, None), ("TermType", 5, "sea")]
)
def test_each_rgi_has_its_own_code_for_a_shelf(tmp_path, column, code, terminus):
    path = write_vector(tmp_path / "o.gpkg", [ICE], **{column: [code]})
    assert read_outline(Glacier(name="g", outline=str(path)), 1000).get_terminus() == terminus
