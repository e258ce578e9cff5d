"""The index and the reports in a browser, at the widths of a phone and of a desktop, by mouse, touch and keyboard."""

import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyogrio
import pypdfium2
import pytest
import rasterio
import shapely
import xarray
from helpers import (
    LARGE,
    SMALL,
    VALLEY,
    find_serious_violations,
    read_csv,
    read_raster,
    run_workflow,
    write_sheet,
    write_vector,
)
from playwright.sync_api import expect
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE
from pyproj import Geod, Transformer

from icebed.numerics.intervals import compute_volume_interval
from icebed.products.record import Record
from icebed.products.totals import SEA_LEVEL, compute_totals
from icebed.report.index import render_index
from icebed.synthetic import CRS, SNOUT

pytestmark = pytest.mark.xdist_group("pages")
at_both_widths = pytest.mark.parametrize("page", ["phone", "desktop"], indirect=True)
on_desktop = pytest.mark.parametrize("page", ["desktop"], indirect=True)
NAME = "<img src=x onerror=alert(1)>$\\frac$</script>"
PAIR_CRS = "EPSG:32632"


@pytest.fixture(scope="module")
def results(tmp_path_factory, demo, saddle):
    """The directory of a glacier with radar, a prior and another model. Beside it are two that touch, and a failure."""
    directory, truth = tmp_path_factory.mktemp("report"), demo["dem"].with_name("true_thickness.tif")
    names = ["Großferner", "Hintereisferner   À"]
    outlines = write_vector(directory / "two.gpkg", [LARGE, SMALL], PAIR_CRS, glac_name=names, id=["a", "b"])
    sheet = write_sheet(
        directory / "sheet.tsv",
        {"name": NAME, "compare": truth, "prior": truth} | demo,
        {"name": "pair", "id": "*", "outline": outlines, "dem": saddle["dem"], "dem_crs": PAIR_CRS, "group": "Ötztal"},
        {"name": "<b>lost</b>", "outline": "gone.shp", "dem": demo["dem"]},
    )
    run_workflow(sheet, directory / "out", ok=False, report=True)
    return directory / "out" / read_csv(directory / "out/summary.csv")[0]["folder"]


def open_index(page, directory):
    page.goto("about:blank")
    page.goto((directory / "index.html").as_uri())


def open_report(page, directory):
    page.goto((directory / "report.html").as_uri())
    wait_for_rasters(page, 1)


def wait_for_rasters(page, count):
    page.wait_for_function("count => glacierMap.visible.filter(each => each.showsRaster).length == count", arg=count)


def read_whole(page, directory):
    """Unfold a report, check that it fits the screen and that its links and figures work, and return its text."""
    open_report(page, directory)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate("[...document.querySelectorAll('figure > img')].every(image => image.naturalWidth > 300)")
    links = [unquote(link.get_attribute("href")).partition("#")[0] for link in page.locator("a[href]").all()]
    assert all((directory / link.removeprefix("file://")).exists() for link in links)
    return page.inner_text("body")


def to_degrees(point, crs=CRS):
    return Transformer.from_crs(crs, 4326, always_xy=True).transform(*point)


def press_on_map(page, point, crs=CRS):
    """Tap on a phone, and click on a desktop."""
    position = page.evaluate("at => glacierMap.map.latLngToContainerPoint(at)", to_degrees(point, crs)[::-1])
    getattr(page.locator("#map"), "tap" if page.viewport_size["width"] < 500 else "click")(position=position)


def read_numbers(page, selector):
    text = page.inner_text(selector).replace("−", "-")
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d,]*\.\d+", text)]


def get_view(page):
    return page.evaluate("[...Object.values(glacierMap.map.getCenter()), glacierMap.map.getZoom()]")


@at_both_widths
def test_pages_load_offline_keep_names_as_text_and_are_accessible(results, page):
    open_index(page, results.parent)
    assert "gone.shp does not exist" in page.inner_text("#glaciers") and "<b>lost</b>" in page.inner_text("#glaciers")
    assert not find_serious_violations(page)
    page.get_by_role("button", name=f"map: {NAME}").click()
    assert NAME in page.inner_text("#selection") and not find_serious_violations(page)
    page.get_by_role("link", name=NAME).click()
    assert page.inner_text("h1") == NAME
    text = read_whole(page, results)
    assert "true_thickness" in text and "training.runs = 2" in text and "sidewall" not in page.inner_text("#trust")
    assert not find_serious_violations(page) and (results / "report.html").stat().st_size < 3e6


@on_desktop
def test_the_readout_has_the_cell_of_the_files(results, page):
    open_report(page, results)
    layers = xarray.load_dataset(results / "layers.nc")
    cells = layers[["thickness", "uncertainty", "bed"]].to_dataframe().dropna().query("thickness > 20").reset_index()
    for cell in cells.sample(20, random_state=0).itertuples():
        page.evaluate("at => glacierMap.showReadout(L.latLng(at))", to_degrees((cell.x, cell.y))[::-1])
        assert read_numbers(page, "#readout")[2:5] == pytest.approx(
            [cell.thickness, cell.uncertainty, cell.bed], abs=0.11
        )
    assert "one standard deviation" in page.inner_text("#readout")


@pytest.mark.parametrize("name", ["report", "index"])
def test_each_layer_has_the_files_range_and_its_own_caption_on_both_maps(results, page, name):
    if name == "index":
        open_index(page, results.parent)
        page.get_by_role("button", name=f"map: {NAME}").click()
        wait_for_rasters(page, 1)
    else:
        open_report(page, results)
    assert "red dot" in page.inner_text("#layer-caption") and "tracks" in page.inner_text("#layer-caption")
    pictures = set()
    for title, file_name in {
        "Bed": "bed",
        "Error": "uncertainty",
        "Lakes": "",
        "Prior: true_thickness": "",
        "Thickness": "thickness",
    }.items():
        page.get_by_label(title, exact=True).check()
        pictures.add(page.evaluate("glacierMap.canvas.toDataURL()"))
        assert page.inner_text("#legend").startswith(title)
        assert bool(re.search("red dot|tracks", page.inner_text("#layer-caption"))) == (title == "Thickness")
        if file_name:
            values = read_raster(results / f"{file_name}.tif")
            assert read_numbers(page, "#legend") == pytest.approx([values.min(), values.max()], abs=0.051)
    page.get_by_label("Graticule").uncheck()
    assert len(pictures | {page.evaluate("glacierMap.canvas.toDataURL()")}) == 6


def test_the_largest_residual_is_found_and_read_out(results, page):
    radar = pd.read_csv(results / "aat/radar.csv")
    np.testing.assert_allclose(radar.residual_m, radar.model_m - radar.radar_m, atol=1e-3)
    worst = radar.loc[radar.residual_m.abs().idxmax()]
    open_report(page, results)
    view = get_view(page)
    page.get_by_label("Residuals at the radar").check()
    page.get_by_role("button", name="largest residual").click()
    assert read_numbers(page, "#readout")[-2:] == pytest.approx([worst.radar_m, worst.residual_m], abs=0.051)
    assert get_view(page) != pytest.approx(view)
    page.get_by_role("button", name="Reset the map").click()
    assert get_view(page) == pytest.approx(view, abs=1e-3)


def download_profile(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it as CSV").click()
    return pd.read_csv(download.value.path())


@at_both_widths
def test_a_profile_along_a_bent_line_matches_the_files(results, page):
    open_report(page, results)
    page.get_by_role("button", name="Draw a profile").click()
    radar = pd.read_csv(results / "aat/radar.csv")
    vertices = radar.sort_values("y")[["x", "y"]].to_numpy()[[20, 150, -20]]
    for vertex in vertices:
        press_on_map(page, vertex)
    expect(page.locator("#profile-caption")).to_contain_text("radar points")
    assert page.locator("#profile polygon.interval").count() and not find_serious_violations(page)
    table = download_profile(page)
    line, near = table.query("kind == 'estimate'"), table.query("kind == 'radar'")
    assert line.distance_m.max() == pytest.approx(Geod(ellps="WGS84").line_length(line.lon, line.lat), rel=1e-3)
    x, y = Transformer.from_crs(4326, CRS, always_xy=True).transform(line.lon.values, line.lat.values)
    assert shapely.hausdorff_distance(shapely.linestrings(x, y), shapely.linestrings(vertices)) < 30
    files = xarray.load_dataset(results / "layers.nc").interp(x=("row", x), y=("row", y))
    on_ice = files.thickness.notnull().values
    expected = [files.surface, files.bed, files.surface - files.thickness_p95, files.surface - files.thickness_p05]
    found = line[["surface_m", "bed_m", "bed_p05_m", "bed_p95_m"]].to_numpy()
    assert on_ice.mean() > 0.5 and found[on_ice] == pytest.approx(np.transpose(expected)[on_ice], abs=0.3)
    distances = shapely.distance(shapely.linestrings(x, y), shapely.points(radar.x, radar.y))
    assert 0 < (distances < 49).sum() <= len(near) <= (distances < 51).sum()


@at_both_widths
def test_a_glacier_is_selected_before_its_report_opens_and_the_view_comes_back(results, page):
    open_index(page, results.parent)
    page.get_by_role("button", name="Ötztal: 2 glaciers").click()
    wait_for_rasters(page, 2)
    page.get_by_label("Bed", exact=True).check()
    page.get_by_role("button", name="Volume").click()
    for east, north, text in (
        (0, 5800, "pair_a, Großferner"),
        (1500, 5800, ""),
        (0, 6300, "pair_b, Hintereisferner holds"),
    ):
        press_on_map(page, SNOUT + np.array([east, north]), PAIR_CRS)
        expect(page.locator("#selection")).to_contain_text(text) if text else expect(
            page.locator("#selection")
        ).to_be_hidden()
    assert "index.html" in page.url and "ice " in page.inner_text("#readout")
    view, order = get_view(page), page.locator("#glaciers tbody a").all_inner_texts()
    page.get_by_role("link", name="Open its report").click()
    assert page.inner_text("h1") == "pair_b"
    page.get_by_role("link", name="All glaciers").click()
    page.wait_for_url("**/index.html#*")
    assert get_view(page) == pytest.approx(view, abs=1e-4) and page.get_by_label("Bed", exact=True).is_checked()
    assert page.locator("#glaciers tbody a").all_inner_texts() == order == ["pair_a", NAME, "pair_b"]


def tab_to(page, locator):
    for _ in range(40):
        if locator.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {locator}")


@on_desktop
def test_the_keyboard_reads_the_map_draws_a_profile_across_a_divide_and_opens_a_report(results, page):
    open_index(page, results.parent)
    tab_to(page, page.get_by_role("button", name="Ötztal: 2 glaciers"))
    page.keyboard.press("Enter")
    expect(page.locator("#map")).to_be_focused()
    expect(page.locator("#readout")).to_contain_text(re.compile("Großferner.* ice "))
    tab_to(page, page.get_by_role("button", name="Draw a profile"))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    for _ in range(15):
        if "Hintereisferner" in page.inner_text("#readout"):
            break
        page.evaluate("moved = new Promise(resolve => glacierMap.map.once('moveend', () => resolve())), null")
        page.keyboard.press("ArrowUp")
        page.evaluate("moved")
    for key in ("Enter", "Escape"):
        page.keyboard.press(key)
    table = download_profile(page)
    assert table.distance_m.max() > 2000 and table.thickness_m.min() > 20 and table.bed_m.diff().abs().max() < 15
    tab_to(page, page.locator("#map"))
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    page.wait_for_url("**/pair_b/report.html#*")


@at_both_widths
def test_scrolling_over_the_map_moves_the_page_and_not_the_glacier(results, page):
    open_report(page, results)
    page.locator("#map").scroll_into_view_if_needed()
    view, start, box = get_view(page), page.evaluate("scrollY"), page.locator("#map").bounding_box()
    x, y = box["x"] + 150, box["y"] + 300
    if is_phone := page.viewport_size["width"] < 500:
        session = page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
            points = [] if kind == "touchEnd" else [{"x": x, "y": y - 20 * step}]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        page.mouse.move(x, y)
        page.mouse.wheel(0, 100)
    page.wait_for_function("start => scrollY > start + 50", arg=start)
    assert get_view(page) == view
    if not is_phone:
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.wait_for_function("zoom => glacierMap.map.getZoom() > zoom", arg=view[2])


def test_the_search_ignores_accents_and_finds_a_status(results, page):
    open_index(page, results.parent)
    pair, cells = ["pair_a", "pair_b"], page.locator("#glaciers tbody td:first-child")
    expected = {"Hintereis": ["pair_b"], "grossferner": ["pair_a"], "FAILED": ["<b>lost</b>"], "nowhere": []}
    for search, names in (expected | dict.fromkeys(["otztal", "Oetztal", "Ötztal"], pair)).items():
        page.fill("#search", search)
        assert cells.evaluate_all("cells => cells.map(cell => cell.firstChild.textContent)") == names
        assert ("No glacier" in page.inner_text("#count")) == (not names)
    volume = page.locator("#glaciers tbody td").nth(1)
    assert "km³" in volume.inner_text() and volume.bounding_box()["x"] + volume.bounding_box()["width"] <= 390
    page.get_by_role("link", name="pair_a").click()
    page.wait_for_url("**/report.html#*")
    page.go_back()
    assert cells.count() == 2 and page.input_value("#search") == "Ötztal"


@on_desktop
def test_the_error_budget_adds_up_to_the_volumes_and_the_methods_are_copied(results, page):
    read_whole(page, results)
    summary = json.loads((results / "summary.json").read_bytes())
    *terms, total = map(float, page.locator("#error-budget td:nth-child(2)").all_inner_texts())
    assert [np.linalg.norm(terms), total] == pytest.approx([summary["volume_error_km3"]] * 2, rel=0.01)
    assert "area, assumed 5%" in page.inner_text("#error-budget")
    errors = read_raster(results / "uncertainty.tif")
    assert f"of {errors.min():.0f} to {errors.max():.0f} m" in page.inner_text("#trust")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expected = {
        "the paragraph": ["310 radar measurements", "10-fold cross-validation", "calibrated on", "log-normal"],
        "the BibTeX entries": ["@misc{icebed,", "pages = {671--684}", "10.3189/S0260305500015834"],
    }
    for label, phrases in expected.items():
        page.get_by_role("button", name=f"Copy {label}").click()
        text = page.evaluate("navigator.clipboard.readText()")
        assert all(phrase in text for phrase in phrases) and not re.search("withheld|VERSION|farinotti", text)


def test_a_report_without_radar_says_only_what_applies(results, page):
    text = read_whole(page, results.parent / "pair_b")
    assert not re.search("wave speed|follow the radar|tracks|Residuals|cross-validation|your own lines", text)
    assert "No radar measurement of this glacier" in page.inner_text("#methods")


@on_desktop
def test_a_printed_report_is_whole(results, page):
    open_report(page, results)
    document = pypdfium2.PdfDocument(page.pdf())
    text = " ".join(" ".join(each.get_textpage().get_text_range() for each in document).split())
    assert all(phrase in text for phrase in ("We estimated", "All together", "Errors on radar", "@article"))
    index = next(i for i, each in enumerate(document) if "Thickness: " in each.get_textpage().get_text_range())
    pixels = np.asarray(document[index].render(2).to_pil().convert("RGB")).reshape(-1, 3).astype(int)
    is_teal = (np.abs(pixels - (35, 140, 140)) < 40).all(axis=1)
    assert is_teal.sum() > 3000 and (128, 1) in [
        i.get_px_size() for i in document[index].get_objects([FPDF_PAGEOBJ_IMAGE])
    ]
    assert not page.locator("details[open]").count()


def test_a_report_of_the_papers_method_with_studies(tmp_path, demo, page):
    few = {"studies": {"layers": ["2T-1T"], "shares": [1], "runs": 1, "epochs": 5}, "training": {"max_rows": 400}}
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo)
    run_workflow(sheet, tmp_path / "out", "studies", method="haq2021", report=True, **few)
    text = read_whole(page, tmp_path / "out/one")
    assert "ordinary kriging" in text and "trained on 20 points" in text and "Each size of the training set" in text


@pytest.mark.parametrize("count", [2000, 20_000])
def test_the_index_of_a_whole_range(tmp_path, page, count):
    def build_record(i):
        names = ("area_km2", "mean_thickness_m", "max_thickness_m", *SEA_LEVEL)
        figures = (
            dict.fromkeys(names, 1.0) | compute_volume_interval(1.0 + 4000 * (i == 1234), 0.4) | {"area_km2": 15.849}
        )
        point = shapely.Point(70 + i % 200 / 10, 30 + i // 200 / 10)
        inputs = {"centre": {"longitude": point.x, "latitude": point.y}}
        about = {"name": f"g{i}", "status": "ok", "model": "abt", "row": {}, "level_share_of_error": 1}
        return Record(
            f"g{i}",
            about | figures | {"inputs": inputs},
            point.buffer(0.01, quad_segs=3),
            1,
            None,
            {"thickness": [0, 1, 2]},
        )

    records = [build_record(i) for i in range(count)]
    (tmp_path / "index.html").write_bytes(render_index(records, compute_totals(records, 0.4), [], set()))
    open_index(page, tmp_path)
    assert page.locator("#glaciers tbody tr").count() == 200
    assert not find_serious_violations(page)
    page.get_by_role("button", name="Show more").click()
    assert page.locator("#glaciers tbody tr").count() == 1200
    page.get_by_role("button", name="Volume").click()
    assert page.inner_text("#glaciers tbody td").startswith("g1234")
    page.fill("#search", f"g{count - 1}")
    assert page.locator("#glaciers tbody tr").count() == 1 and page.evaluate("glacierMap.map.getZoom()") > 10
    assert page.locator("#glaciers tbody td").nth(2).text_content() == "15.8"
    page.get_by_role("button", name=f"map: g{count - 1}").click()
    assert f"icebed report . g{count - 1}" in page.inner_text("#selection")


def test_netcdf_gpx_and_compared_models(results):
    with rasterio.open(f"netcdf:{shutil.copy(results / 'layers.nc', results.parent)}:thickness") as layer:
        placed = layer.crs.to_epsg(), layer.bounds
    with rasterio.open(results / "thickness.tif") as raster:
        assert placed == (32643, raster.bounds)
    with xarray.open_dataset(results / "layers.nc", decode_coords="all") as layers:
        np.testing.assert_array_equal(layers.bed, read_raster(results / "bed.tif").filled(np.nan))
    assert pyogrio.read_info(results / "next_survey.gpx", layer="routes", force_feature_count=True)["features"] == 3
    true = next(row for row in read_csv(results / "aat/scores.csv") if row["model"] == "compare:true_thickness")
    assert (float(true["rmse_m"]), int(true["points"])) == (pytest.approx(3, abs=0.5), len(VALLEY.sample_radar()[1]))
    assert (results / "figures/cross_sections.pdf").read_bytes().startswith(b"%PDF")
