"""The Snakefile and the command, as users run them."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import (
    ROOT,
    VALLEY,
    build_run_arguments,
    count_jobs,
    estimate_quickly,
    read_csv,
    read_raster,
    run_command,
    run_workflow,
    serve_directory,
    write_sheet,
    write_vector,
)

from icebed.synthetic import SNOUT

PAPER = {"method": "haq2021", "training": {"runs": 2, "folds": 4, "max_rows": 400, "solver": {"epochs": 30}}}


def run_dry(tmp_path, sheet, *config, more=()):
    arguments = [
        "-n",
        "--profile",
        "profiles/slurm",
        *more,
        "--config",
        f"glaciers={sheet}",
        f"out={tmp_path}/out",
        *config,
    ]
    return run_command("snakemake", *arguments)


def test_the_slurm_profile_fans_out_and_a_dry_run_writes_nothing(tmp_path, demo):
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo)
    log = run_dry(tmp_path, sheet)
    assert count_jobs(log)["train"] == 50
    assert log.count("mem_mb=") == log.count("runtime=") == sum(count_jobs(log).values())
    assert count_jobs(run_dry(tmp_path, sheet, "folds_per_job=1"))["train"] == 500
    (tmp_path / "packing.yaml").write_text("folds_per_job: 1")
    assert count_jobs(run_dry(tmp_path, sheet, more=["--configfile", tmp_path / "packing.yaml"]))["train"] == 500
    assert not (tmp_path / "out").exists()
    assert "Did you mean `folds_per_job`" in run_command("snakemake", "-n", "--config", "fold_per_job=1", ok=False)


def test_packing_cores_and_python_give_one_result_and_the_studies_run(tmp_path, demo):
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo)
    studies = {"layers": ["2T-1T", "3S-2T-1L"], "shares": [0.3, 1], "runs": 1, "epochs": 30}
    run_workflow(sheet, tmp_path / "a", "studies", "--cores", 2, studies=studies, **PAPER)
    log = run_workflow(sheet, tmp_path / "b", "--cores", 1, runs_per_job=1, folds_per_job=3, **PAPER)
    assert count_jobs(log)["train"] == 8
    for name in ("thickness.tif", "uncertainty.tif", "abt/bed.tif", "aat/fits.csv", "aat/scores.csv", "summary.json"):
        assert (tmp_path / "a/one" / name).read_bytes() == (tmp_path / "b/one" / name).read_bytes(), name
    directory = tmp_path / "a/one"
    summary = json.loads((directory / "summary.json").read_text())
    with rasterio.open(directory / "thickness.tif") as raster:
        assert (raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], raster.units) == ("COG", ("m",))
        thickness = raster.read(1, masked=True)
        assert summary["volume_km3"] == pytest.approx(thickness.sum(dtype=float) * raster.res[0] ** 2 / 1e9, rel=1e-9)
    np.testing.assert_allclose(estimate_quickly(PAPER, **demo).thickness, thickness.filled(np.nan), atol=1e-3)
    assert set(summary["inputs"]["checksums"]) == set(map(str, demo.values()))
    assert len(read_csv(directory / "abt/fits.csv")) == 8
    networks, optimisers = (read_csv(directory / f"studies/{name}.csv") for name in ("networks", "optimisers"))
    assert [row["network"] for row in networks] == ["4x-1L", "4x-2T-1T", "4x-3S-2T-1L"]
    assert networks[0]["rule"] == "Widrow-Hoff"
    assert float(optimisers[0]["rmse_test_m"]) < float(optimisers[1]["rmse_test_m"])
    assert len(read_csv(directory / "studies/training_size.csv")) == 2


def test_only_what_changed_is_redone_and_nothing_stale_survives(tmp_path, demo, surveyed):
    out, dem = tmp_path / "out", shutil.copy(demo["dem"], tmp_path / "dem.tif")
    first, second = {"name": "first"} | demo, {"name": "second", "outline": demo["outline"], "dem": dem}
    sheet = write_sheet(tmp_path / "sheet.tsv", first)
    run_workflow(sheet, out)
    np.testing.assert_allclose(read_raster(out / "first/thickness.tif").filled(np.nan), surveyed.thickness, atol=1e-3)
    assert "Nothing to be done" in run_workflow(sheet, out, "--cores", 1)
    assert set(count_jobs(run_workflow(sheet, out, "-n", errors={"area_share": 0.1}))) == {
        "write_plan",
        "publish",
        "summary",
        "check_failures",
        "all",
    }
    assert "train" not in count_jobs(run_workflow(sheet, out, "-n", ensemble={"use": "best"}))

    assert count_jobs(run_workflow(write_sheet(sheet, first, second), out))["publish"] == 1
    (out / "first/mine.txt").write_text("notes")
    dem.write_text("spoilt")
    log = run_workflow(write_sheet(sheet, first | {"gpr": ""}, second), out, ok=False)
    assert f"second: {dem} cannot be read" in log
    assert not (out / "first/aat").exists() and (out / "first/mine.txt").exists()
    assert {path.name for path in (out / "second").iterdir()} == {"summary.json", ".icebed-files"}
    assert [(row["status"], row["model"]) for row in read_csv(out / "summary.csv")] == [("ok", "abt"), ("failed", "")]
    assert float(read_csv(out / "region/totals.csv")[0]["failed_area_km2"]) == pytest.approx(2.657, abs=0.001)

    shutil.copy(demo["dem"], dem)
    assert count_jobs(run_workflow(sheet, out))["publish"] == 1
    assert (out / "first/thickness.tif").read_bytes() == (out / "second/thickness.tif").read_bytes()
    shutil.rmtree(out / ".icebed/.snakemake")
    assert count_jobs(run_workflow(sheet, out, "-n", seed=1))["train"] == 2


def test_odd_names_stay_text_and_users_files_are_kept(tmp_path, demo):
    out = tmp_path / "my résults"
    names = ["../up", "{x} $(touch pwned)", "=1+1", "007", "-rf", "Mera 'Süd'", "inputs", "taken"]
    for name in ("inputs/dem.tif", "taken/bed.tif"):
        (out / name).parent.mkdir(parents=True)
        shutil.copy(demo["dem"], out / name)
    sheet = write_sheet(tmp_path / "sheet.tsv", *({"name": name} | demo | {"gpr": ""} for name in names))
    assert "bed.tif would be replaced" in run_workflow(sheet, out, "--cores", 1, ok=False)
    rows = read_csv(out / "summary.csv")
    assert [row["name"] for row in rows] == ["../up", names[1], "'=1+1", "007", "'-rf", *names[5:]]
    assert [row["status"] for row in rows] == ["ok"] * 7 + ["failed"]
    assert (out / "taken/bed.tif").read_bytes() == (out / "inputs/dem.tif").read_bytes() == demo["dem"].read_bytes()
    assert not list(tmp_path.rglob("pwned")) and not (tmp_path / "up").exists()
    (out / "taken/bed.tif").unlink()
    published = (out / "007/thickness.tif").stat().st_mtime_ns
    run_workflow(sheet, out)
    assert (out / "taken/thickness.tif").exists() and (out / "007/thickness.tif").stat().st_mtime_ns == published

    edited = write_sheet(tmp_path / "edited.tsv", {"name": "007", "sections": out / "007/sections.gpkg"} | demo)
    assert "also a result that this run replaces" in run_workflow(edited, out, ok=False)
    for name in ("summary.csv", "007/summary.json"):
        (theirs := tmp_path / name[0] / name).parent.mkdir(parents=True)
        theirs.write_text("mine")
        assert "icebed did not write it" in run_workflow(sheet, tmp_path / name[0], ok=False)
        assert theirs.read_text() == "mine"


def test_a_region_has_a_mosaic_totals_and_transfer(tmp_path, demo):
    cut = SNOUT[1] + 2000
    halves = [VALLEY.build_outline() & shapely.box(0, low, 1e6, high) for low, high in ((0, cut + 100), (cut, 1e7))]
    low, outlines = (write_vector(tmp_path / f"{i}.gpkg", [half]) for i, half in enumerate(halves))
    lower = tmp_path / "lower.csv"
    lower.write_text("".join(demo["gpr"].read_text().splitlines(keepends=True)[:100]))
    rows = [{"name": "v_low", "outline": low, "gpr": lower}, {"name": "v_high", "outline": outlines}]
    sheet = write_sheet(tmp_path / "sheet.tsv", *(row | {"dem": demo["dem"], "group": "east"} for row in rows))
    out = tmp_path / "out"
    run_workflow(sheet, out, transfer={"from_sheet": True})
    low, high = read_csv(out / "summary.csv")
    assert (low["name"], low["model"], high["model"]) == ("v_low", "aat", "abt")
    volumes, errors = (np.array([low[name], high[name]], float) for name in ("volume_km3", "volume_error_km3"))
    whole, east = read_csv(out / "region/totals.csv")
    assert east == whole | {"group": "east"}
    assert float(whole["water_km3"]) == pytest.approx(0.9 * volumes.sum(), rel=1e-5)
    assert np.hypot(*errors) < float(whole["volume_error_km3"]) < errors.sum()
    assert float(whole["volume_p05_km3"]) < volumes.sum() < float(whole["volume_p95_km3"])
    assert float(whole["overlapping_area_km2"]) == pytest.approx((halves[0] & halves[1]).area / 1e6, rel=0.01)
    bands = [float(band["volume_km3"]) for band in read_csv(out / "region/by_elevation.csv") if band["group"] == "all"]
    with rasterio.open(out / "region/thickness.tif") as mosaic:
        assert [mosaic.read(1).sum(dtype=float) * mosaic.res[0] ** 2 / 1e9, sum(bands)] == pytest.approx(
            [volumes.sum()] * 2, rel=1e-4
        )
    assert pyogrio.read_info(out / "region/glaciers.gpkg")["features"] == 2
    alone = {"outline": outlines, "dem": demo["dem"]}
    assert estimate_quickly(
        {"transfer": {"networks": str(out / "networks.json")}}, **alone
    ).volume_km3 == pytest.approx(volumes[1], rel=1e-4)
    assert estimate_quickly(**alone).volume_km3 != pytest.approx(volumes[1], rel=1e-3)


def test_a_failed_fetch_is_tried_again_on_the_next_run(tmp_path, demo):
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one", "outline": demo["outline"]})
    name = "Copernicus_DSM_COG_10_N32_00_E076_00_DEM"
    (tmp_path / name).mkdir()
    shutil.copy(demo["dem"], tmp_path / name / f"{name}.tif")
    with serve_directory(tmp_path, [403]) as (url, _):
        log = run_workflow(sheet, tmp_path / "out", ok=False, inputs={"copernicus_url": url})
        assert "could not be fetched" in log
        run_workflow(sheet, tmp_path / "out", inputs={"copernicus_url": url})
        assert "Nothing to be done" in run_workflow(sheet, tmp_path / "out", inputs={"copernicus_url": url})
    with rasterio.open(tmp_path / "out/one/bed.tif") as raster:
        assert "COPERNICUS" in raster.tags()["TIFFTAG_COPYRIGHT"]


def test_the_examples_are_downloaded_and_checked(tmp_path, samples):
    for row in read_csv(ROOT / "resources/downloads.tsv", "\t"):
        (served := tmp_path / "server" / row["address"]).parent.mkdir(parents=True, exist_ok=True)
        served.symlink_to(samples / row["file"])
    checkout = tmp_path / "checkout"
    for name in ("src", "workflow", "config", "profiles", "resources"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("examples", "demo"))
    shutil.copy(ROOT / "Snakefile", checkout)
    corrupted = tmp_path / "server/benchmarks/south_glacier/SouthGlacier.prj"
    corrupted.rename(tmp_path / "good")
    corrupted.write_text("not the published file")
    with serve_directory(tmp_path / "server") as (url, requested_paths):
        arguments = [
            "-c2",
            "-k",
            "--until",
            "prepare",
            "--config",
            "glaciers=resources/examples.tsv",
            f"examples_url={url}",
        ]
        options = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout / "src")}}
        assert "has the SHA-256" in run_command("snakemake", *arguments, ok=False, **options)
        assert not (checkout / "resources/examples/south_glacier/SouthGlacier.prj").exists()
        (tmp_path / "good").replace(corrupted)
        assert count_jobs(run_command("snakemake", *arguments, **options)) == {"download": 1, "prepare": 1}
    assert len(requested_paths) == 17
    logs = [log.read_text().splitlines() for log in checkout.glob("results/.icebed/logs/*/prepare.log")]
    assert len(logs) == 2 and all(len(lines) == 1 and "Done in" in lines[0] for lines in logs)


def test_a_refused_sheet_gives_its_message_alone(tmp_path):
    stdout = run_command("icebed", "run", "gone.tsv", cwd=tmp_path, ok=False)
    assert stdout == f"{tmp_path}/gone.tsv cannot be read: No such file or directory.\n"


def test_check_lists_every_problem_at_once(tmp_path, demo):
    (tmp_path / "times.csv").write_text("lon,lat,twt\n1,2,3\n")
    rows = [
        {"name": "good"} | demo,
        {"name": "bad"} | demo | {"dem": "gone.tif", "gpr": "times.csv"},
        {"name": "lost", "outline": "gone.shp"},
    ]
    stdout = run_command("icebed", "check", write_sheet(tmp_path / "sheet.tsv", *rows), ok=False)
    for part in (
        f"bad: {tmp_path}/gone.tif does not",
        "has travel times",
        f"lost: {tmp_path}/gone.shp",
        "1 of 3 glaciers are ready",
    ):
        assert part in stdout


def test_another_snakefile_can_use_the_workflow_as_a_module(tmp_path, demo):
    page = (ROOT / "docs/python.md").read_text()
    (tmp_path / "Snakefile").write_text(page.split("```python\n")[-1].split("```")[0])
    write_sheet(tmp_path / "glaciers.tsv", {"name": "one"} | demo | {"gpr": ""})
    run_command("snakemake", "-c2", cwd=tmp_path)
    assert read_csv(tmp_path / "ice/summary.csv")[0]["status"] == "ok"
    assert (tmp_path / "copies/one.tif").read_bytes() == (tmp_path / "ice/one/bed.tif").read_bytes()
    assert "Nothing to be done" in run_command("snakemake", "-c2", cwd=tmp_path)


def test_plain_snakemake_runs_a_new_project(tmp_path, demo):
    run_command("icebed", "init", cwd=tmp_path)
    write_sheet(tmp_path / "config/glaciers.tsv", {"name": "one"} | demo)
    assert count_jobs(run_command("snakemake", "-n", "-c", 2, "-j", 2, cwd=tmp_path))["train"] == 2
    run_command("snakemake", "-c2", "--config", "report=False", "training={runs: 1}", cwd=tmp_path)
    assert read_csv(tmp_path / "results/summary.csv")[0]["status"] == "ok"


def test_help_imports_nothing_heavy():
    code = "import sys, icebed.cli; print(*{'numpy', 'snakemake', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_all_the_samples_run_as_published(tmp_path, samples):
    rows = [
        ("chhota", "chhota_shigri/RGI50-14.15990.shp", "", "chhota_shigri/dem_chhota_shigri.tif"),
        ("part", "chhota_shigri/divides_RGI50-14.15990.shp", "*", "chhota_shigri/dem_chhota_shigri.tif"),
        ("south", "south_glacier/SouthGlacier.shp", "", "south_glacier/dem_SouthGlacier.tif"),
        ("cap", "ice_cap/RGI50-05.08389.shp", "", "ice_cap/dem_RGI50-05.08389.tif"),
        ("baltoro", "baltoro/baltoro_wgs84.shp", "", "baltoro/baltoro_srtm_clip.tif"),
        ("five", "oetztal/rgi_oetztal.shp", "*", "oetztal/srtm_oetztal.tif"),
        ("seven", "oetztal/rgi7g_hef_complex.shp", "*", "oetztal/srtm_oetztal.tif"),
    ]
    cells = [{"name": name, "outline": samples / o, "id": which, "dem": samples / dem} for name, o, which, dem in rows]
    cells[2] |= {
        "gpr": samples / "south_glacier/IceThick_SouthGlacier.shp",
        "mass_balance": samples / "south_glacier/mb_SouthGlacier.tif",
    }
    run_workflow(write_sheet(tmp_path / "sheet.tsv", *cells), tmp_path / "out")
    volumes = {row["name"]: float(row["volume_km3"]) for row in read_csv(tmp_path / "out/summary.csv")}
    assert len(volumes) == 49
    for name, published in {"chhota": 1.32, "south": 0.39, "five_RGI50-11.00897": 0.58}.items():
        assert volumes[name] == pytest.approx(published, rel=0.2)


def test_the_command_names_notes_and_overlap_and_marks_gross_points(tmp_path, demo):
    header, *points = demo["gpr"].read_text().splitlines()
    cells = points[100].split(",")
    (tmp_path / "r.csv").write_text(
        "\n".join([header, *points[:100], ",".join([*cells[:2], "999", ""]), *points[101:]])
    )
    rows = [{"name": "a", "remarks": "July"} | demo | {"gpr": "r.csv"}, {"name": "b"} | demo | {"gpr": ""}]
    stdout = run_command(
        "icebed", *build_run_arguments(write_sheet(tmp_path / "s.tsv", *rows), tmp_path / "out", report=False)
    )
    assert stdout.count("not used: remarks") == 1 and "2.66 km² lies in more than one" in stdout
    marked = [row for row in read_csv(tmp_path / "out/a/aat/radar.csv") if row["left_out"]]
    assert [(row["radar_m"], row["left_out"]) for row in marked] == [("999", "contradicted")]
