"""Published sources from a loopback server with the providers' layouts."""

import json
import shutil

import geopandas
import pytest
import rasterio
from helpers import (
    VALLEY,
    build_run_arguments,
    estimate_quickly,
    get_summary,
    read_csv,
    run_command,
    serve_directory,
    write_sheet,
)
from mirror import ITSLIVE, RGI_6, RGI_7, point_to, write_mirror, zip_files, zip_shapefile

from icebed.exceptions import InputError
from icebed.inputs.sheet import parse_glacier
from icebed.sources import remote


@pytest.fixture(scope="module")
def mirror(tmp_path_factory, demo):
    return write_mirror(tmp_path_factory.mktemp("mirror"), tmp_path_factory.mktemp("shapes"), demo)


@pytest.fixture(autouse=True)
def _use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "get_cache_directory", lambda: tmp_path / "cache")


def list_used(summary):
    return {(each["column"], each["name"]) for each in summary["inputs"]["sources"] if each["used"]}


def test_an_id_alone_gives_a_result_with_credits_and_the_second_run_is_offline(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("ICEBED_CACHE", str(tmp_path / "cache"))
    with serve_directory(mirror, ranges=True) as (url, requested):
        arguments = [
            "run",
            "--rgi",
            RGI_6,
            "--config",
            f"inputs={json.dumps(point_to(url)['inputs'])}",
            "training={runs: 2}",
        ]
        run_command("icebed", *arguments, "--no-report", "--out", "plain", cwd=tmp_path)
        assert {path.split("/")[1] for path in requested} == {"rgi6", "copernicus"}
        run_command("icebed", *arguments, "--published", "--no-report", cwd=tmp_path)
    run_command("icebed", *arguments, "--published", "--out", "offline", cwd=tmp_path)
    first, second = (
        json.loads((tmp_path / out / RGI_6 / "summary.json").read_bytes()) for out in ("results", "offline")
    )
    assert first["volume_km3"] == second["volume_km3"] and first["model"] == "aat"
    assert {name for _, name in list_used(first)} == {"rgi6", "consensus", "millan", "hugonnet", "glathida"}
    volumes = [first["priors"][name]["volume_km3"] / VALLEY.compute_volume_km3() for name in ("consensus", "millan")]
    assert volumes == pytest.approx([1, 1.2], rel=0.03)
    radar = first["inputs"]["radar"]
    assert radar["left_out"] == {"flagged": 1} and radar["brought_to_dem_year_m"] == pytest.approx(-10, abs=0.6)
    with rasterio.open(tmp_path / "results" / RGI_6 / "thickness.tif") as raster:
        assert all(text in raster.tags()["TIFFTAG_COPYRIGHT"] for text in ("CC BY-NC-SA 4.0", "Millan", "COPERNICUS"))
    report = (tmp_path / "offline" / RGI_6 / "report.html").read_text(encoding="utf-8")
    assert "Weight in the level" in report and "the map of Farinotti" in report


def test_only_the_window_of_a_large_raster_is_fetched(mirror, demo, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 2**16)
    results = []
    for ranges in (True, False):
        with serve_directory(mirror, ranges=ranges) as (url, requested):
            results.append(estimate_quickly(point_to(url), **demo | {"gpr": None}, velocity="ITSLive"))
            assert len(requested) * 2**16 < (mirror / ITSLIVE).stat().st_size / 3
    assert results[0].volume_km3 == results[1].volume_km3 and "speed assumed" not in results[0].cautions
    assert list_used(get_summary(results[0])) == {("velocity", "itslive")}


@pytest.mark.parametrize("outline", [RGI_6, RGI_7.lower(), "own"])
def test_any_outline_finds_the_consensus_in_a_directory(mirror, demo, outline):
    result = estimate_quickly(
        point_to(mirror), outline=demo["outline"] if outline == "own" else outline, dem=demo["dem"], prior="consensus"
    )
    assert get_summary(result)["priors"]["consensus"]["volume_km3"] == pytest.approx(
        VALLEY.compute_volume_km3(), rel=0.02
    )


def test_a_region_is_all_its_glaciers_and_a_source_that_covers_none_of_one_says_so(mirror, demo, tmp_path):
    sheet = write_sheet(tmp_path / "s.tsv", {"name": "r", "outline": "RGI60-14", "dem": demo["dem"]})
    run_command(
        "icebed", *build_run_arguments(sheet, tmp_path / "out", "--published", report=False, **point_to(mirror))
    )
    covered, other = read_csv(tmp_path / "out/summary.csv")
    assert (covered["name"], covered["model"], other["model"]) == (f"r_{RGI_6}", "aat", "abt")
    assert "`consensus` does not cover" in other["cautions"] and "does not cover" not in covered["cautions"]


@pytest.mark.parametrize(
    "cell", [{"prior": "millan"}, {"velocity": "itslive"}, {"dhdt": "hugonnet"}, {"gpr": "glathida"}]
)
def test_a_failed_download_is_an_error_and_is_not_remembered(mirror, demo, cell, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 2**12)
    with serve_directory(mirror, [404, None, 403], ranges=True) as (url, _):
        for cause in ("does not exist", "403"):
            with pytest.raises(InputError, match=f"The source `{next(iter(cell.values()))}`.*{cause}"):
                estimate_quickly(point_to(url), **demo | {"gpr": None} | cell)
        assert list_used(get_summary(estimate_quickly(point_to(url), **demo | {"gpr": None} | cell))) == set(
            cell.items()
        )


def test_a_login_page_and_a_missing_mirror_are_errors(mirror, demo, tmp_path):
    (page := tmp_path / "server/rgi7/RGI2000-v7.0-G-global.zip").parent.mkdir(parents=True)
    page.write_text("<html>Sign in</html>")
    with serve_directory(tmp_path / "server") as (url, _):
        with pytest.raises(InputError, match="may be a login page"):
            estimate_quickly(point_to(url), outline=RGI_7, dem=demo["dem"])
        shutil.copy(mirror / "rgi7" / page.name, page)
        assert estimate_quickly(point_to(url), outline=RGI_7, dem=demo["dem"]).area_km2 == pytest.approx(
            2.657, abs=0.01
        )
    settings = {"inputs": point_to(mirror)["inputs"] | {"consensus_url": str(tmp_path / "gone")}}
    with pytest.raises(InputError, match="is no directory"):
        estimate_quickly(settings, outline=RGI_6, dem=demo["dem"], prior="consensus")


def test_a_directory_with_a_sources_name_stays_a_directory(tmp_path):
    (tmp_path / "millan").mkdir()
    row = parse_glacier({"name": "a", "outline": "o.shp", "prior": " Consensus | millan"}, tmp_path)
    assert row.prior == f"consensus|{tmp_path}/millan"


def test_the_published_tile_of_hintereisferner_is_read_with_its_volume(samples, tmp_path):
    outlines = geopandas.read_file(samples / "oetztal/rgi_oetztal.shp")
    outlines["RGIId"] = outlines.RGIId.str.replace("RGI50", "RGI60")
    (tmp_path / "rgi6").mkdir()
    region = zip_shapefile(tmp_path, "11_rgi60_CentralEurope", outlines)
    (tmp_path / "rgi6/rgi60.zip").write_bytes(zip_files({"11_rgi60_CentralEurope.zip": region}))
    (tmp_path / "consensus").mkdir()
    (tmp_path / "consensus/RGI60-11").symlink_to(samples / "oetztal")
    with serve_directory(tmp_path, ranges=True) as (url, _):
        cells = {"outline": "RGI60-11.00897", "dem": samples / "oetztal/srtm_oetztal.tif", "prior": "consensus"}
        summary = get_summary(estimate_quickly(point_to(url), **cells))
    assert summary["priors"]["consensus"]["volume_km3"] == pytest.approx(0.58, rel=0.04)
