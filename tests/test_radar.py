import gzip

import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import (
    VALLEY,
    estimate_quickly,
    get_summary,
    load_test_site,
    run_command,
    write_geoparquet,
    write_raster,
    write_sheet,
    write_vector,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from icebed.exceptions import InputError
from icebed.inputs.cells import convert_to_decimal_degrees, parse_numbers
from icebed.inputs.vectors import get_transformer
from icebed.synthetic import CRS, SNOUT

POINTS, THICKNESS = VALLEY.sample_radar()
THICKNESS = THICKNESS.round(1)
LON, LAT = get_transformer(CRS, "EPSG:4326").transform(*POINTS.T)
CLEAN = pd.DataFrame({"lon": LON, "lat": LAT, "thickness": THICKNESS})
UTM = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "thickness": THICKNESS})
SURFACE = VALLEY.compute_surface(POINTS)


def rename_columns(*names, table=CLEAN):
    return table.set_axis(names, axis=1)


def format_csv(table=CLEAN, **style):
    return table.to_csv(index=False, **style)


@pytest.fixture
def read(tmp_path, demo):
    def read(content, suffix=".csv", **cells):
        path = tmp_path / f"radar{len(list(tmp_path.iterdir()))}{suffix}"
        content(path) if callable(content) else path.write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return load_test_site(**demo | {"gpr": path} | cells)

    return read


def assert_clean(site, tolerance=1e-6):
    order = np.lexsort(POINTS.round(2).T[::-1])
    np.testing.assert_allclose(site.radar.points, POINTS[order], atol=0.011)
    np.testing.assert_allclose(site.radar.thickness, THICKNESS[order], atol=tolerance)


GLATHIDA = rename_columns("POINT_LON", "POINT_LAT", "THICKNESS").assign(
    GlaThiDa_ID=1,
    GLACIER_NAME="A, B",
    SURVEY_DATE=20091099,
    PROFILE_ID="",
    THICKNESS_UNCERTAINTY=5,
    DATA_FLAG="",
    REMARKS="",
)
GLATHIDA_4 = CLEAN.assign(survey_id=1, profile_id=1, thickness_uncertainty=3, flag="", elevation_date="1960-01-01")
WITH_TIMES = rename_columns("Easting", "Northing", "TWT (ns)", table=UTM.assign(thickness=THICKNESS / 0.084)).assign(
    **{"Ice thickness (m)": THICKNESS, "GPR line": 1}
)


def format_angle(degrees):
    return f"{int(degrees)}°{int(degrees * 60 % 60):02}'{degrees * 3600 % 60:.6f}\""


SAME = {
    "tabs": format_csv(sep="\t"),
    "blanks": rename_columns("x (m)", "y (m)", "depth [m]", table=UTM).to_string(index=False),
    "semicolons and decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "thousands marks": format_csv(UTM, sep=";", float_format=lambda value: f"{value:,.3f}"),
    "byte-order mark": format_csv().encode("utf-8-sig"),
    "UTF-16": format_csv(sep="\t").encode("utf-16"),
    "Windows": format_csv(
        rename_columns("Longitude (°)", "Latitude (°)", "Ice Thickness (m)").assign(Équipe="Müller"),
        lineterminator="\r\n",
    ).encode("cp1252"),
    "old Mac": format_csv(lineterminator="\r"),
    "capitals and units": format_csv(rename_columns("LON_DEG", "LAT_DEG", "THICK_M")),
    "a row of units": format_csv().replace("thickness\n", "thickness\ndeg,deg,m\n"),
    "title and comments": "Radar survey, October 2009\n# lon and lat are WGS84\n\n" + format_csv(),
    "commented header": "# " + format_csv(sep=" "),
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n" for line in format_csv().splitlines()),
    "extra columns and any order": format_csv(CLEAN.assign(twt_ns=900, note="ok").iloc[::-1, ::-1]),
    "eastings": format_csv(rename_columns("Easting", "Northing", "Depth", table=UTM)),
    "depth downward": format_csv(CLEAN.assign(thickness=-THICKNESS)),
    "feet": format_csv(
        rename_columns("lon", "lat", "thickness (ft)", table=CLEAN.assign(thickness=THICKNESS / 0.3048))
    ),
    "thickness before bed": format_csv(CLEAN.assign(bed=SURFACE - THICKNESS + 35)),
    "surface and bed": format_csv(
        CLEAN.drop(columns="thickness").assign(z_surf=SURFACE + 35, z_bed=SURFACE + 35 - THICKNESS)
    ),
    "GlaThiDa": format_csv(
        pd.concat([GLATHIDA.assign(POINT_LAT=LAT + 3), GLATHIDA, GLATHIDA.assign(THICKNESS=1, DATA_FLAG=1)])
    ),
    "a profile named like a unit": format_csv(CLEAN.assign(profile="S")),
    "full-width digits": format_csv().translate({ord("0") + i: 0xFF10 + i for i in range(10)}),
    "a full-width point": format_csv().replace(".", "．"),
    "a rule below the header": format_csv().replace("thickness\n", "thickness\n---,---,---\n"),
    "rows twice": format_csv(pd.concat([CLEAN, CLEAN])),
    "tabs and names of two words": format_csv(WITH_TIMES, sep="\t"),
    "commas and blanks": format_csv(WITH_TIMES).replace(",", ", "),
    "wide gaps between names of two words": format_csv(WITH_TIMES, sep="\t").replace("\t", "   "),
    "a comma in a bracket": format_csv(WITH_TIMES).replace("Easting", "Easting (m, UTM)"),
    "blanks above tabs": "# x y thickness\n" + format_csv(UTM, sep="\t", header=False),
    "gzip": gzip.compress(format_csv().encode()),
    "DOS": format_csv(CLEAN.assign(navn="Prøvejøkulen østre Blå"), sep=";").encode("cp865"),
    "Cyrillic": format_csv(CLEAN.assign(ледник="Джанкуат")).encode("cp1251"),
    "R's row names": '"lon" "lat" "thickness"\n' + CLEAN.set_axis(CLEAN.index + 1).to_csv(sep=" ", header=False),
    "missing trailing cells": format_csv(CLEAN.assign(note=["ok"] + [""] * (len(CLEAN) - 1)), sep=" "),
    "a row of sums": format_csv() + f"Total,,{THICKNESS.sum()}\n",
    "units in the cells": format_csv(CLEAN.assign(thickness=[f"{value / 0.3048} ft" for value in THICKNESS])),
    "hemisphere letters": format_csv(CLEAN.assign(lon=[f"E{v:.10f}" for v in LON], lat=[f"{v:.10f}° N" for v in LAT])),
    "degrees, minutes and seconds": format_csv(
        CLEAN.assign(lon=list(map(format_angle, LON)), lat=list(map(format_angle, LAT)))
    ),
    "one depth upward": format_csv(CLEAN.assign(thickness=-THICKNESS)) + "0,0,0.2\n",
    "PANGAEA": "/* DATA DESCRIPTION:\n"
    + "Parameter(s):\tLATITUDE (Latitude), LONGITUDE (Longitude)\n" * 300
    + "*/\n"
    + format_csv(rename_columns("Longitude", "Latitude", "Ice thick [m]").assign(**{"Date/Time": 1998}), sep="\t"),
    "Bedmap": "#project: a survey\n"
    + format_csv(
        rename_columns("longitude (degree_east)", "latitude (degree_north)", "land_ice_thickness (m)").assign(
            **dict.fromkeys(["date", "surface_altitude (m)", "bedrock_altitude (m)"], -9999)
        )
    ),
    "GlaThiDa 4": format_csv(pd.concat([GLATHIDA_4, GLATHIDA_4.assign(thickness=400, flag="limited_area")])),
    "an aircraft's height beside the surface": format_csv(
        CLEAN.drop(columns="thickness").assign(elev=SURFACE + 250, srf_elev=SURFACE, bed_elev=SURFACE - THICKNESS)
    ),
    "an aircraft's height beside the thickness": format_csv(CLEAN.assign(elevation=SURFACE + 400)),
    "WKT": format_csv(pd.DataFrame({"WKT": shapely.to_wkt(shapely.points(LON, LAT), 10), "thickness": THICKNESS})),
    "WKT with heights": format_csv(
        pd.DataFrame({"depth": THICKNESS, "geom": shapely.points(*POINTS.T, SURFACE)}), sep=";"
    ),
    "truncated names": format_csv(rename_columns("lon", "lat", "ice_thickn")),
    "a truncated name beside the thickness": format_csv(CLEAN.assign(thickness_=5)),
    "names in a layer column": format_csv(
        CLEAN.assign(layer=np.where(CLEAN.index < 9, "basecamp_2019", "snowline_2019"))
    ),
    "names in a flag column": format_csv(CLEAN.assign(flag=np.where(CLEAN.index < 90, "rough terrain", "no error"))),
    "one-way times": format_csv(CLEAN.assign(**{"time (ns)": THICKNESS / 0.168})),
    "a labelled second horizon": format_csv(
        pd.concat([CLEAN.assign(Layer="Bed"), CLEAN.assign(Layer="Firn", thickness=6)])
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_any_form_of_table_gives_the_clean_points(read, form):
    assert_clean(read(SAME[form]))


def test_excel_and_vector_files(read):
    assert_clean(read(lambda path: CLEAN.to_excel(path, index=False, startrow=3, startcol=1), ".xlsx"))
    for suffix in (".gpkg", ".shp", ".geojson"):
        assert_clean(
            read(lambda path: write_vector(path, shapely.points(POINTS), to="EPSG:4326", Thick=THICKNESS), suffix)
        )


def test_parquet_and_geoparquet(read):
    assert_clean(read(CLEAN.to_parquet, ".parquet"))
    assert_clean(read(lambda path: write_geoparquet(path, shapely.points(POINTS), thickness=THICKNESS), ".parquet"))


def test_one_geopackage_holds_the_outline_and_the_radar(tmp_path, demo):
    path = write_vector(tmp_path / "project.gpkg", [VALLEY.build_outline()], layer="outline")
    write_vector(path, shapely.points(POINTS), layer="radar", ice_thickness=THICKNESS)
    assert_clean(load_test_site(outline=path, dem=demo["dem"], gpr=path))
    write_vector(path, shapely.points(POINTS[:3]), layer="stakes", ablation=[1.0, 2.0, 3.0])
    assert "layer `stakes` has no thickness" in str(load_test_site(outline=path, dem=demo["dem"], gpr=path).cautions)
    write_vector(path, shapely.points(POINTS + 3), layer="1970", ice_thickness=THICKNESS + 30)
    assert_clean(load_test_site(outline=f"{path}:outline", dem=demo["dem"], gpr=f"{path}:radar"))
    with pytest.raises(InputError, match=r"no layer `gpr`. It has outline, radar"):
        load_test_site(outline=path, dem=demo["dem"], gpr=f"{path}:gpr")


def test_the_sheet_decides_whether_labels_are_horizons(read):
    table = CLEAN.assign(layer=np.where(CLEAN.index < 100, "base", "upper"))
    assert_clean(read(format_csv(table), gpr_columns="horizon=none"))
    assert len(read(format_csv(table), gpr_columns="horizon=layer").radar) == 100


def test_worksheets_named_as_two_horizons_are_refused_until_one_is_named(tmp_path, demo):
    with pd.ExcelWriter(path := tmp_path / "radar.xlsx") as workbook:
        CLEAN.to_excel(workbook, sheet_name="Bed", index=False)
        CLEAN.assign(thickness=6, lat=LAT + 1e-4).to_excel(workbook, sheet_name="Firn", index=False)
    with pytest.raises(InputError, match=r"radar.xlsx:Bed"):
        load_test_site(**demo | {"gpr": path})
    assert_clean(load_test_site(**demo | {"gpr": f"{path}:Bed"}))


def test_cross_validation_without_skill_is_a_caution(tmp_path, demo, surveyed):
    firn = 30 + 8 * np.sin(POINTS[:, 0] / 90 + POINTS[:, 1] / 70)
    (tmp_path / "radar.csv").write_text(format_csv(CLEAN.assign(thickness=firn, profile=POINTS[:, 1])))
    assert "shows no skill" in estimate_quickly(**demo | {"gpr": tmp_path / "radar.csv"}).cautions
    assert "shows no skill" not in surveyed.cautions


def test_the_sheet_names_what_cannot_be_told(read):
    x, y = get_transformer(CRS, "EPSG:3857").transform(*POINTS.T)
    odd = pd.DataFrame({"Rechts": x, "Hoch": y, "Eis dicke": THICKNESS})
    assert_clean(read(format_csv(odd), gpr_crs="3857", gpr_columns="x=rechts, y=Hoch, thickness=Eis dicke"))
    assert_clean(read(format_csv(header=False, sep=" "), ".txt", gpr_columns="lon=1 lat=2 thickness=3"))
    bed = CLEAN.drop(columns="thickness").assign(bed=SURFACE - THICKNESS + 35)
    assert_clean(read(format_csv(bed), gpr_offset=35), tolerance=0.5)


REFUSED = {
    "would fit with `lat` and `lon` swapped": format_csv(rename_columns("lat", "lon", "thickness")),
    "lie outside the outline.*`gpr_crs`": format_csv(UTM.assign(x=UTM.x + 1e5)),
    "travel times but no thickness": format_csv(rename_columns("lon", "lat", "TWT")),
    "has travel times": format_csv(rename_columns("lon", "lat", "depth (ns)")),
    "bed elevations alone.*`gpr_offset`": format_csv(rename_columns("lon", "lat", "bed elevation")),
    "no thickness, depth or bed": format_csv(rename_columns("lon", "lat", "z")),
    "may be a thickness or a height": format_csv(rename_columns("lon", "lat", "h")),
    "`thick` and `thickness` could each be": format_csv(CLEAN.assign(thick=1).iloc[:, [0, 1, 3, 2]]),
    "no coordinates": format_csv(header=False),
    "most thicknesses are negative or over": format_csv(CLEAN.assign(thickness=SURFACE)),
    "no thickness above zero": format_csv(CLEAN.assign(thickness=-9999)),
    "row 3: '12 or so' is not a number": f"lon,lat,thickness\n{LON[0]},{LAT[0]},5\n{LON[1]},{LAT[1]},12 or so\n",
    "more cells than the header": format_csv(UTM, sep=";", decimal=",").replace(";", ","),
    "decimals or thousands": "x;y;thickness\n600100;3572000;1,234\n",
    "header but no points": "lon,lat,thickness\n",
    "is empty": "",
    "columns cannot be told": format_csv(WITH_TIMES, sep="\t").replace("\t", " "),
    "row 3, lacks a cell": "x y thickness twt\n600100 3572000 50 600\n600110 3572000  610\n600120 3572000 52 620\n",
    "quotation mark in row 2 is not closed": format_csv(CLEAN.assign(note="a")).replace(",a", ',"a', 1),
    "above the header": format_csv(header=False) + format_csv(),
    "not an angle": format_csv(CLEAN.assign(lat="32°75.0'")),
    "`flag` holds numbers": format_csv(CLEAN.assign(flag=CLEAN.index % 2)),
    "two depths at each.*`horizon`": format_csv(pd.concat([CLEAN, CLEAN.assign(thickness=6).tail(60)])),
    "250 m above the DEM.*aircraft": format_csv(
        CLEAN.drop(columns="thickness").assign(elev=SURFACE + 250, bed=SURFACE - THICKNESS)
    ),
    "surveys from 1968 to 2013.*`dem_year`": format_csv(CLEAN.assign(year=np.where(CLEAN.index < 30, 1968, 2013))),
    "feet, decimetres or nanoseconds.*`gpr_unit`": format_csv(CLEAN.assign(thickness=THICKNESS * 10)),
    r"`thickness \(m\)` is [7-9].* times as thick": format_csv(
        rename_columns("lon", "lat", "thickness (m)", table=CLEAN.assign(thickness=THICKNESS * 10))
    ),
    "wave speed of 0.1 m/ns.*`gpr_unit` to ns": format_csv(
        WITH_TIMES.assign(**{"Ice thickness (m)": THICKNESS / 1.68})
    ),
    "wave speed of 0.1 m/ns": format_csv(CLEAN.assign(**{"velocity (m/us)": 100})),
    "rounded to two decimals": format_csv(CLEAN.round(2)),
    "rounded to three decimals": format_csv(CLEAN.round(3)),
    "base, upper, which may be horizons.*`horizon=none`": format_csv(
        CLEAN.assign(layer=np.where(CLEAN.index < 9, "base", "upper"))
    ),
    "row 2: 'LINESTRING.* is not a single point": 'wkt,thickness\n"LINESTRING (0 0, 1 1)",5\n',
    "kilometres.*`gpr_unit`": format_csv(CLEAN.assign(thickness=THICKNESS / 1000)),
    "as if in feet.*`gpr_unit`": format_csv(CLEAN.assign(thickness=THICKNESS / 0.3048, elevation=SURFACE / 0.3048)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(read, message):
    with pytest.raises(InputError, match=f"radar0.csv.*{message}"):
        read(REFUSED[message])


def test_what_is_left_out_is_counted_and_real_zeros_stay(read):
    table = CLEAN.astype({"thickness": object})
    table.loc[:6, "thickness"] = [0, "NA", "", 9999, -3, -9999, 2500]
    table.loc[7, "lon"], table.loc[8, "lat"] = np.nan, 10
    site = read(format_csv(pd.concat([table, table.tail(2)]).assign(surface=np.r_[SURFACE, SURFACE[-2:]] + 31)))
    facts = site.facts["radar"]
    assert facts["left_out"] == {
        "no position": 1,
        "off the ice": 1,
        "no value": 4,
        "negative": 1,
        "too thick": 1,
        "duplicate": 2,
    }
    assert (facts["used"], (site.radar.thickness == 0).sum()) == (len(CLEAN) - 8, 1)
    assert facts["surface_offset_m"] == pytest.approx(31, abs=0.2)


@pytest.mark.parametrize(
    "date",
    ["2010", "2010-10-03", "03.10.2010", "10/3/2010", "3 Oct 2010", "20101099", "40454", "3-Oct-10"]
    + ["19102010", "3102010", "2010.75", "1286100000", "201010031930", "19:30 3/10/2010"],
)
def test_radar_is_brought_to_the_dems_year(read, date):
    if date == "3-Oct-10":
        with pytest.raises(InputError, match="`gpr_year`"):
            read(format_csv(CLEAN.assign(date=date)), dem_year=2000, dhdt=-0.5)
        return
    site = read(format_csv(CLEAN.assign(date=date, thickness=THICKNESS - 5)), dem_year=2000, dhdt="-0,5")
    assert_clean(site)
    assert site.facts["years"] == {"dem": 2000, "outline": None, "radar": 2010}


@settings(max_examples=200, derandomize=True, database=None)
@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ". ", ".'", ", "]),
    st.booleans(),
)
def test_numbers_in_any_locale_are_read_right(values, marks, grouped):
    cells = [format(value, ",.2f" if grouped else ".2f").translate(str.maketrans(".,", marks)) for value in values]
    np.testing.assert_allclose(parse_numbers([cells], range(len(cells)), "f")[0], values, atol=0.0051, rtol=1e-12)


@settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 4), st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), max_size=12), st.booleans())
def test_text_in_a_note_changes_nothing_and_in_a_number_is_refused(read, row, inserted, is_note):
    table = CLEAN[::40].reset_index(drop=True).assign(note="ok").astype({"thickness": object})
    expected = np.sort(table.thickness.astype(float))
    if is_note:
        table.loc[row, "note"] = inserted
        np.testing.assert_array_equal(np.sort(read(format_csv(table)).radar.thickness), expected)
    else:
        table.loc[row, "thickness"] = f"5x{inserted}"
        with pytest.raises(InputError, match=f"radar.*row {row + 2}.*is not a number"):
            read(format_csv(table))


@pytest.mark.parametrize("header", ["Date/Time", "acquisition date", "Jahr", "date_of_survey", "Time", "timestamp"])
def test_dates_are_found_under_any_usual_header(read, header):
    table = CLEAN.assign(elevation_date="1960-01-01", **{header: "2010-10-03"})
    assert read(format_csv(table)).facts["years"]["radar"] == 2010


@pytest.mark.parametrize(
    ("cell", "degrees"), [("139 07.5 W", -139.125), ("S 13:30:36", -13.51), ("-0°30'", -0.5), ("13,5°S", -13.5)]
)
def test_west_and_south_are_negative(cell, degrees):
    assert float(convert_to_decimal_degrees(cell)) == pytest.approx(degrees)


def test_every_worksheet_of_radar_counts_under_any_suffix(read):
    def write(path):
        with path.open("wb") as stream, pd.ExcelWriter(stream, engine="openpyxl") as book:
            pd.DataFrame({"Notes": ["Survey of 2009"]}).to_excel(book, sheet_name="About", index=False)
            CLEAN[:100].to_excel(book, sheet_name="Lower", index=False)
            rename_columns("Longitude", "Latitude", "Depth")[100:].iloc[:, ::-1].to_excel(
                book, sheet_name="Upper", index=False
            )

    assert_clean(read(write, ".pck"))


@pytest.mark.parametrize("label", ["LINE01.01T", "Line"])
def test_a_first_row_of_data_is_no_header(read, label):
    table = UTM.assign(label=label).iloc[:, [3, 0, 1, 2]]
    assert_clean(read(format_csv(table, header=False, sep=" "), ".pck", gpr_columns="x=2 y=3 thickness=4"))


@pytest.mark.parametrize(("header", "cell"), [("uncertainty (%)", 10), ("error_pct", 10), ("error", "10%")])
def test_errors_in_percent_are_of_the_thickness(read, header, cell):
    radar = read(format_csv(CLEAN.assign(**{header: cell}))).radar
    np.testing.assert_allclose(radar.error, radar.thickness / 10)


def test_cresis_gives_its_surface_as_a_range_and_its_date_in_the_frame(read):
    table = rename_columns("LON", "LAT", "THICK").assign(
        ELEVATION=SURFACE + 480, FRAME=2013070701001, SURFACE=480, BOTTOM=1
    )
    site = read(format_csv(table))
    assert site.facts["radar"]["surface_rmse_m"] < 1 and site.facts["years"]["radar"] == 2013


def test_profiles_are_numbered_within_their_survey(read):
    radar = read(format_csv(GLATHIDA_4.assign(survey_id=CLEAN.index // 200, profile_id=CLEAN.index % 2))).radar
    assert len(np.unique(radar.profile)) == 4


@pytest.mark.parametrize(("unit", "metres"), [("feet", 0.3048), ("dm", 0.1), ("ns", 0.084)])
def test_the_sheet_can_state_the_unit(read, unit, metres):
    assert_clean(read(format_csv(CLEAN.assign(thickness=THICKNESS / metres)), gpr_unit=unit))


def test_an_assumed_unit_and_an_unusual_level_are_cautions(read):
    assert "metres were assumed" in read(format_csv()).cautions["Unit of the radar assumed"]
    assert not read(format_csv(), gpr_unit="m").cautions
    for factor in (0.2, 4):
        table = rename_columns("lon", "lat", "thickness (m)", table=CLEAN.assign(thickness=factor * THICKNESS))
        assert list(read(format_csv(table)).cautions) == ["Radar far from the estimate"]


@pytest.mark.parametrize("every", [1, 14])
@pytest.mark.parametrize(
    ("rows", "value", "kind"),
    [
        ([7], 1025, "contradicted"),
        ([10], 9.1, "contradicted"),
        ([6, 7, 10], 999, "no-pick code"),
        ([6, 14], 500, "no-pick code"),
        ([6, 10, 14], 0, "no-pick code"),
    ],
)
def test_gross_points_are_left_out_of_dense_and_sparse_radar(read, every, rows, value, kind):
    table = CLEAN[::every].reset_index(drop=True)
    table.loc[np.array(rows) * (14 // every), "thickness"] = value
    site = read(format_csv(table))
    assert site.facts["radar"]["left_out"] == {kind: len(rows)}
    assert site.gross_radar[kind].thickness.tolist() == [value] * len(rows)
    assert len(read(format_csv(table), gpr_unit="m", settings={"inputs": {"keep_gross_points": True}}).radar) == len(
        table
    )


@pytest.mark.parametrize(("width_m", "factor"), [(4, 2.8), (12, 5)])
def test_a_narrow_deep_trough_stays(read, width_m, factor):
    east, up = (POINTS - SNOUT).T
    trough = THICKNESS * (1 + (factor - 1) * (np.abs(east - VALLEY.compute_axis(up)) < width_m))
    assert 3 <= (trough > THICKNESS).sum() <= 15
    assert read(format_csv(CLEAN.assign(thickness=trough))).facts["radar"]["left_out"] == {}


def test_zeros_stay_where_the_ice_thins_to_them(read):
    retreated = np.maximum(THICKNESS - 55, 0)
    site = read(format_csv(CLEAN.assign(thickness=retreated)))
    assert (site.radar.thickness == 0).sum() == (retreated == 0).sum() > 40


def test_gross_points_are_scored_too(tmp_path, demo):
    (tmp_path / "radar.csv").write_text(
        format_csv(CLEAN.assign(thickness=np.where(CLEAN.index == 100, 999, THICKNESS)))
    )
    summary = get_summary(estimate_quickly(**demo | {"gpr": tmp_path / "radar.csv"}))
    without, with_them = summary["unseen_radar"], summary["unseen_radar_with_gross_points"]
    assert (with_them["points"], with_them["max_radar_m"]) == (without["points"] + 1, 999)
    assert with_them["rmse_m"] > 50 > 10 > without["rmse_m"]


def test_of_surveys_decades_apart_the_one_nearest_the_dem_is_used_or_dhdt_joins_them(read):
    both = format_csv(pd.concat([CLEAN.assign(year=2013), CLEAN.assign(year=1973, thickness=THICKNESS + 40)]))
    site = read(both, dem_year=2010)
    assert_clean(site)
    assert site.facts["radar"]["left_out"] == {"of another survey": len(CLEAN)}
    assert_clean(read(both, dem_year=2013, dhdt=-1))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"gpr_year": 2010}, "Set the column `dem_year`"),
        ({"dem_year": 2010}, "`gpr_year`"),
        ({"gpr_year": 2010, "dem_year": 2020, "dhdt": -8}, "not a total change"),
        ({"gpr_year": 2020, "dem_year": 2005, "dhdt": -8}, "not a total change"),
    ],
)
def test_a_correction_that_cannot_be_made_or_believed_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(format_csv(), **{"dhdt": -1} | cells)


def test_a_rate_that_misses_the_radar_is_refused(read, tmp_path):
    grid = VALLEY.build_grid()
    rate = np.where(grid.to_points(*np.indices(grid.shape))[..., 1] > SNOUT[1] + 3500, -1, np.nan)
    with pytest.raises(InputError, match="no value near most points"):
        read(format_csv(), dhdt=write_raster(tmp_path / "rate.tif", rate, grid.transform), gpr_year=2000, dem_year=2010)


def test_check_shows_what_it_read(tmp_path, demo):
    (tmp_path / "radar.txt").write_text(format_csv(WITH_TIMES.assign(date="2009-10-03"), sep="\t"))
    stdout = run_command(
        "icebed", "check", write_sheet(tmp_path / "s.tsv", {"name": "a"} | demo | {"gpr": "radar.txt"})
    )
    for part in (f"{len(CLEAN)} points", "thickness = `Ice thickness (m)`", "unit m", f"{THICKNESS.max()} m", "2009"):
        assert part in stdout


def test_a_file_over_the_limit_is_refused_before_it_is_read(tmp_path, demo):
    million = gzip.compress(b"76.0612345678,32.2712345678,100.25,a remark on the point\n" * 10**6, 1)
    (tmp_path / "radar.gz").write_bytes(gzip.compress(b"lon,lat,thickness,note\n") + 40 * million)
    sheet = write_sheet(tmp_path / "s.tsv", {"name": "a"} | demo | {"gpr": "radar.gz"})
    assert "over 5,000,000 rows" in run_command(
        "icebed", "check", sheet, ok=False, under=["prlimit", f"--data={2 * 10**9}"]
    )
