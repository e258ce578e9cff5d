"""Large sheets: the same rules as small ones, and reports on demand."""

import json
import os
import shlex
import shutil

import pytest
from helpers import (
    LARGE_SHEET_PATCH,
    ROOT,
    build_patched_environment,
    build_run_arguments,
    count_jobs,
    find_serious_violations,
    read_csv,
    run_command,
    run_workflow,
    write_sheet,
)

from icebed.formatting import format_with_interval

pytestmark = pytest.mark.xdist_group("large")
ODD_NAME = "-bare (2)"


@pytest.fixture(scope="module")
def large(tmp_path_factory, demo):
    """Two glaciers that count as a large sheet, and a function that runs them again."""
    directory = tmp_path_factory.mktemp("large")
    bare = {"name": ODD_NAME, "outline": demo["outline"], "dem": shutil.copy(demo["dem"], directory)}
    sheet = write_sheet(directory / "sheet.tsv", {"name": "surveyed"} | demo, bare)

    def rerun_workflow(*more, out=directory / "out", **settings):
        arguments = build_run_arguments(sheet, out, *more, glaciers_per_job=2, **settings)
        return run_command("icebed", *arguments, env=build_patched_environment(directory, LARGE_SHEET_PATCH))

    assert "icebed report" in rerun_workflow()
    return directory / "out", rerun_workflow


@pytest.fixture(autouse=True)
def _treat_two_glaciers_as_many(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", build_patched_environment(tmp_path, LARGE_SHEET_PATCH)["PYTHONPATH"])


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_on_201_glaciers_only_what_changed_is_redone_and_the_index_loads_layers_on_demand(tmp_path, demo, page):
    out, rows = (
        tmp_path / "out",
        [{"name": f"g{i}", "outline": demo["outline"], "dem": demo["dem"]} for i in range(200)],
    )
    settings = {"training": {"runs": 1, "folds": 3, "max_rows": 200}, "inputs": {"spacing_m": 100}, "report": None}
    sheet = write_sheet(tmp_path / "sheet.tsv", *rows)
    assert {"prepare", "train", "publish"} < set(count_jobs(run_workflow(sheet, out, **settings)))
    assert max(path.stat().st_size for path in out.rglob("prepared-*.zip")) < 100
    assert "Nothing to be done" in run_workflow(sheet, out, "-n", **settings)
    for change in ({"report": True}, {"products": True, "lakes": {"draws": 10}}):
        assert {"prepare", "train", "publish"} & set(
            count_jobs(run_workflow(sheet, out, "-n", **settings | change))
        ) == {"publish"}

    checkout = tmp_path / "checkout"
    for name in ("src", "workflow", "profiles"):
        shutil.copytree(ROOT / name, checkout / name)
    shutil.copy(ROOT / "Snakefile", checkout)
    source = checkout / "src/icebed/inputs/dem.py"
    source.write_text(source.read_text().replace("raise InputError(", "raise InputError('Sorry. ' + "))
    arguments = build_run_arguments(sheet, out, "-n", **settings)
    assert "Nothing to be done" in run_command(
        "icebed", *arguments, env=os.environ | {"PYTHONPATH": str(checkout / "src")}
    )

    times = [path.stat().st_mtime_ns for path in sorted(out.glob("g*/thickness.tif"))]
    planned = count_jobs(run_workflow(write_sheet(sheet, rows[0] | {"name": "added"}, *rows), out, **settings))
    assert planned["prepare"] == planned["publish"] == 1 and (out / "added/thickness.tif").exists()
    assert [path.stat().st_mtime_ns for path in sorted(out.glob("g*/thickness.tif"))] == times and len(times) == 200

    page.goto((out / "index.html").as_uri())
    page.wait_for_function("glacierMap.visible.filter(glacier => glacier.showsRaster).length == MAX_RASTERS")
    assert page.locator("script[src]").count() == 80 and page.locator("#glaciers tbody tr").count() == 200
    page.get_by_role("button", name="Show more").click()
    page.get_by_role("button", name="map: g199").click()
    assert "icebed report . g199" in page.inner_text("#selection") and not find_serious_violations(page)


def test_a_report_made_later_is_the_one_that_a_run_makes(large, tmp_path):
    out, rerun_workflow = large
    assert "Nothing to be done" in rerun_workflow("--log")
    assert (out / "surveyed/map.js").exists() and not (out / "surveyed/report.html").exists()
    rerun_workflow(out=tmp_path / "steps", runs_per_job=1, report=True)
    run_command("icebed", "report", out, "surveyed")
    (tmp_path / "steps/surveyed/report.html").unlink()
    run_command("icebed", "report", tmp_path / "steps", "surveyed")
    ours, theirs = read_files(out / "surveyed"), read_files(tmp_path / "steps/surveyed")
    assert ours.keys() == theirs.keys() and "layers.nc" in ours
    assert [name for name in ours if ours[name] != theirs[name] and not name.endswith(".gpkg")] == []


def test_the_index_shows_a_glacier_without_a_report_and_names_the_command_that_makes_it(large, page):
    out, rerun_workflow = large
    page.goto((out / "index.html").as_uri())
    page.get_by_role("button", name=f"map: {ODD_NAME}").click()
    page.wait_for_function("glacierMap.selected.showsRaster")
    volume = float(read_csv(out / "summary.csv")[1]["volume_km3"])
    assert f"{volume:.3f} km³" in page.inner_text("#selection") and page.evaluate("document.body.scrollWidth") <= 390
    assert all((out / ODD_NAME / name).exists() for name in page.locator("#selection a").all_inner_texts())
    run_command(*shlex.split(page.inner_text("#selection pre")), cwd=out)
    page.reload()
    page.get_by_role("link", name=ODD_NAME).click()
    assert page.inner_text("h1") == ODD_NAME
    assert set(count_jobs(rerun_workflow("--log"))) == {"check_failures", "all"}


def test_what_was_made_on_demand_is_kept_current(large, tmp_path):
    _, rerun_workflow = large
    rerun_workflow(out=(out := tmp_path / "out"))
    run_command("icebed", "report", out, "surveyed")
    assert "2 glaciers" in run_command("icebed", "report", out, "--no-pages")
    rerun_workflow(out=out, seed=1)
    assert "with seed 1" in (out / "surveyed/report.html").read_text(encoding="utf-8")
    assert (out / ODD_NAME / "overdeepenings.gpkg").exists() and not (out / ODD_NAME / "report.html").exists()


def test_lakes_and_layers_come_without_pages(large, tmp_path):
    _, rerun_workflow = large
    rerun_workflow("--no-report", "--products", out=(out := tmp_path / "out"), transfer={"from_sheet": True})
    assert {"layers.nc", "overdeepenings.gpkg", "next_survey.gpx"} <= read_files(out / ODD_NAME).keys()
    assert not list(out.rglob("*.html"))
    assert json.loads((out / ODD_NAME / "summary.json").read_bytes())["kriging"]["transfer"]["factor"] != 1
    assert "Nothing to be done" in rerun_workflow(
        "--no-report", "--products", "--log", out=out, transfer={"from_sheet": True}
    )
    run_command("icebed", "report", out)
    assert (out / ODD_NAME / "report.html").exists()


def test_a_report_and_the_published_estimate_agree(large, tmp_path):
    out, rerun_workflow = large
    assert "Did you mean `surveyed`" in run_command("icebed", "report", out, "survey", ok=False)
    assert "holds no run" in run_command("icebed", "report", tmp_path, ok=False)
    rerun_workflow(out=(other := tmp_path / "out"))
    plan = json.loads((other / ".icebed/plan.json").read_bytes())
    plan["config"]["errors"]["area_share"] = 0.2  # As a run leaves it that is stopped after `write_plan`.
    (other / ".icebed/plan.json").write_text(json.dumps(plan))
    next(other.rglob("networks-*.zip")).unlink()
    run_command("icebed", "report", other, "surveyed")
    summary = json.loads((other / "surveyed/summary.json").read_bytes())
    assert summary["volume_error_km3"] > 0.2 * summary["volume_km3"]
    assert format_with_interval(summary) in (other / "surveyed/report.html").read_text(encoding="utf-8")
