"""The results are this input's, nothing of the user's is lost, and every fault has a way back."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    VALLEY,
    build_patched_environment,
    build_run_arguments,
    count_jobs,
    estimate_quickly,
    read_csv,
    run_command,
    run_workflow,
    serve_directory,
    start_command,
    write_sheet,
    write_vector,
)

on_one_project = pytest.mark.xdist_group("finished")


@pytest.fixture(scope="module")
def bare(demo):
    return {"outline": demo["outline"], "dem": demo["dem"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, bare):
    """Two glaciers in one batch, and a function that runs them again. Each test leaves them whole."""
    directory = tmp_path_factory.mktemp("finished")
    sheet = write_sheet(directory / "sheet.tsv", {"name": "a"} | bare, {"name": "b"} | bare)

    def rerun_workflow(*more, log=True, **settings):
        arguments = build_run_arguments(sheet, directory / "out", *more, report=False, glaciers_per_job=2, **settings)
        return run_command("icebed", *arguments, *["--log"] * log)

    rerun_workflow()
    return directory / "out", rerun_workflow


def wait_for_file(pattern, directory):
    deadline = time.monotonic() + 60
    while not list(directory.glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_of_two_runs_in_one_directory_one_is_refused_and_a_dry_run_changes_nothing(tmp_path, bare, unsurveyed):
    half = write_vector(tmp_path / "half.gpkg", [VALLEY.build_outline().buffer(-150)])
    common = ["--dem", bare["dem"], "--no-report", "--config", "training={runs: 2}"]
    with start_command(
        "icebed", "run", "--outline", bare["outline"], *common, cwd=tmp_path, start_new_session=True
    ) as first:
        wait_for_file("results/.icebed/logs/outline_*/prepare.log", tmp_path)
        os.killpg(first.pid, signal.SIGSTOP)
        try:
            assert "Another run is writing" in run_command(
                "icebed", "run", "--outline", half, *common, cwd=tmp_path, ok=False
            )
            run_command("icebed", "run", "--outline", half, "--method", "haq2021", "-n", *common, cwd=tmp_path)
        finally:
            os.killpg(first.pid, signal.SIGCONT)
        assert f"outline  {unsurveyed.volume_km3:.3f}" in first.communicate()[0]
    summary = json.loads((tmp_path / "results/outline/summary.json").read_text())
    assert (summary["method"], summary["volume_km3"]) == ("icebed", pytest.approx(unsurveyed.volume_km3))


@on_one_project
def test_another_file_of_the_same_name_does_not_replace_a_glacier(tmp_path, finished, bare):
    out, _ = finished
    other = shutil.copy(bare["outline"], tmp_path / "a.gpkg")
    stdout = run_command("icebed", "run", "--outline", other, "--dem", bare["dem"], "--out", out, ok=False)
    assert f"holds the results of {bare['outline']}" in stdout and "`--name a`" in stdout


def test_results_restored_from_a_backup_are_not_current(tmp_path, bare):
    write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare)

    def run_snakemake(seed, *more):
        config = ["--config", "glaciers=sheet.tsv", "report=False", "training={runs: 1}", f"seed={seed}"]
        return run_command("snakemake", "-s", ROOT / "Snakefile", "-c2", *more, *config, cwd=tmp_path)

    run_snakemake(1)
    shutil.copytree(tmp_path / "results", tmp_path / "backup")
    run_snakemake(2)
    shutil.copytree(tmp_path / "backup", tmp_path / "results", dirs_exist_ok=True)
    assert "publish" in count_jobs(run_snakemake(2, "-n"))


@on_one_project
def test_an_input_among_linked_results_is_not_replaced(tmp_path, finished, bare):
    (tmp_path / "results").symlink_to(finished[0])
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a", "sections": "results/a/sections.gpkg"} | bare)
    assert "also a result that this run replaces" in run_workflow(sheet, tmp_path / "results", ok=False)


def test_a_error_in_the_report_or_a_study_leaves_the_maps(tmp_path, bare):
    code = """import sys
if "--multiprocessing-fork" in sys.orig_argv:
    import icebed.report.maps as maps, icebed.training.studies as studies
    maps.MapPlotter.draw_contours = studies.run_studies = None"""
    sheet, out = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare), tmp_path / "out"
    stdout = run_command(
        "icebed", *build_run_arguments(sheet, out, "studies"), env=build_patched_environment(tmp_path, code), ok=False
    )
    assert "km³" in stdout and "Missing: the report" in stdout and "Missing: the studies" in stdout
    assert (out / "a/thickness.tif").exists() and read_csv(out / "summary.csv")[0]["status"] == "ok"
    assert {"publish", "study"} <= set(count_jobs(run_workflow(sheet, out, "studies", "-n", report=True)))


@pytest.mark.parametrize(("version", "factor"), [(1, 1.065), (2, 0.915)])
def test_a_project_of_each_release_runs_with_nothing_lost(tmp_path, demo, unsurveyed, version, factor):
    project = shutil.copytree(ROOT / f"tests/format_{version}", tmp_path / "project")
    shutil.copytree(demo["dem"].parent, project / "data")
    listed = [m.parent / name for m in project.rglob(".icebed-files") for name in m.read_text().splitlines()]
    for path in [*listed, project / "results/bare/notes.txt"]:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    networks = shutil.copy(project / "results/networks.json", tmp_path)
    run_command("icebed", "run", "--configfile", "config/config.yaml", cwd=project)
    assert len(listed) > 40 and all(path.stat().st_size for path in listed)
    assert (project / "results/bare/notes.txt").exists()
    corrected = estimate_quickly({"transfer": {"networks": networks}}, **demo | {"gpr": None})
    assert corrected.volume_km3 / unsurveyed.volume_km3 == pytest.approx(factor, abs=0.01)


@on_one_project
def test_a_new_version_redoes_everything_and_remakes_the_studies(tmp_path, finished):
    out, rerun_workflow = finished
    assert "Nothing to be done" in rerun_workflow()
    manifest = (out / "b/.icebed-files").read_text()
    (out / "b/.icebed-files").write_text(f"{manifest}\nstudies/networks.csv")
    arguments = ["run", out.with_name("sheet.tsv"), "--out", out, "--configfile", out.with_suffix(".json"), "-n"]
    planned = count_jobs(
        run_command(
            "icebed",
            *arguments,
            env=build_patched_environment(tmp_path, "import icebed.stages as s; s.MODEL_VERSION += 1"),
        )
    )
    (out / "b/.icebed-files").write_text(manifest)
    assert planned["prepare"] == planned["study"] == 1 and planned["train"] >= 1


def test_a_glacier_that_could_not_be_read_is_tried_again_alone(tmp_path, bare):
    dem = shutil.copy(bare["dem"], tmp_path / "locked.tif")
    code = """import sys
def refuse(event, arguments):
    if event == "open" and str(arguments[0]).endswith("locked.tif"): raise PermissionError(13, "Permission denied")
sys.addaudithook(refuse)"""
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare, {"name": "b"} | bare | {"dem": dem})
    arguments = build_run_arguments(sheet, tmp_path / "out", report=False, glaciers_per_job=2)
    assert "Permission denied" in run_command(
        "icebed", *arguments, env=build_patched_environment(tmp_path, code), ok=False
    )
    finished = [tmp_path / "out/a/thickness.tif", *tmp_path.glob("out/.icebed/work/a_*/*.zip")]
    times = [path.stat().st_mtime_ns for path in finished]
    run_command("icebed", *arguments)
    assert [row["status"] for row in read_csv(tmp_path / "out/summary.csv")] == ["ok", "ok"]
    assert len(times) > 4 and [path.stat().st_mtime_ns for path in finished] == times


def test_a_purged_cache_is_filled_again(tmp_path, bare, monkeypatch):
    monkeypatch.setenv("ICEBED_CACHE", str(tmp_path / "cache"))
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one", "outline": bare["outline"]})
    name = "Copernicus_DSM_COG_10_N32_00_E076_00_DEM"
    (tmp_path / name).mkdir()
    shutil.copy(bare["dem"], tmp_path / name / f"{name}.tif")
    with serve_directory(tmp_path) as (url, requested_paths):
        run_workflow(sheet, tmp_path / "out", "--until", "fetch", inputs={"copernicus_url": url})
        shutil.rmtree(tmp_path / "cache")
        run_workflow(sheet, tmp_path / "out", inputs={"copernicus_url": url})
    assert len(requested_paths) == 2


@on_one_project
@pytest.mark.parametrize("name", ["a/thickness.tif", "summary.csv", "region/totals.csv"])
@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_deleted_or_emptied_result_is_remade(finished, name, corrupt):
    out, rerun_workflow = finished
    whole = (out / name).read_bytes()
    corrupt(out / name)
    assert "train" not in count_jobs(rerun_workflow())
    assert (out / name).read_bytes() == whole


@on_one_project
def test_an_edited_geopackage_is_no_reason_to_write_it_again(finished):
    out, rerun_workflow = finished
    with (out / "a/sections.gpkg").open("ab") as edited:
        edited.write(bytes(4096))
    assert "Nothing to be done" in rerun_workflow()


@on_one_project
@pytest.mark.parametrize("corrupt", [lambda old: old[:1000], lambda old: old[:5000] + bytes(5000) + old[10000:]])
def test_a_damaged_work_file_is_remade(finished, corrupt):
    out, rerun_workflow = finished
    whole = (out / "a/thickness.tif").read_bytes()
    (results,) = out.glob(".icebed/work/*/prepared-*.zip")
    results.write_bytes(corrupt(results.read_bytes()))
    (out / "a/thickness.tif").unlink()
    assert "Traceback" not in rerun_workflow(log=False)
    assert (out / "a/thickness.tif").read_bytes() == whole


@on_one_project
def test_a_damaged_plan_is_remade(finished):
    out, rerun_workflow = finished
    (out / ".icebed/plan.json").write_text('{"version')
    assert "write_plan" in count_jobs(rerun_workflow()) and "Nothing to be done" in rerun_workflow()


@on_one_project
def test_a_changed_setting_is_seen_though_its_work_file_is_gone(finished):
    out, rerun_workflow = finished
    (prepared,) = out.glob(".icebed/work/*/prepared-*.zip")
    prepared.unlink()
    assert {"prepare", "publish"} <= set(count_jobs(rerun_workflow("-n", kriging={"lags": 9})))


@pytest.mark.parametrize("variable", ["PROJ_LIB", "PROJ_DATA"])
def test_another_installations_proj_is_not_used(tmp_path, bare, variable):
    (tmp_path / "proj.db").write_text("of another version")
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare, {"name": "b"} | bare)
    arguments = build_run_arguments(sheet, tmp_path / "out", report=False, glaciers_per_job=2)
    assert "All 2 glaciers" in run_command("icebed", *arguments, env=os.environ | {variable: str(tmp_path)})


def test_a_job_that_is_killed_fails_alone_and_says_so(tmp_path, bare):
    code = """import os, re, sys
def kill(event, arguments):
    if event == "open" and re.search("/a_[^/]*/training_sets", str(arguments[0])): os.kill(os.getpid(), 9)
if "--multiprocessing-fork" in sys.orig_argv: sys.addaudithook(kill)"""
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare, {"name": "b"} | bare)
    arguments = build_run_arguments(sheet, tmp_path / "out", report=False)
    assert "A `train` job was killed" in run_command(
        "icebed", *arguments, env=build_patched_environment(tmp_path, code), ok=False
    )
    assert (tmp_path / "out/b/summary.json").exists() and not (tmp_path / "out/a").exists()


def test_an_interrupt_gets_one_line(tmp_path, bare):
    arguments = build_run_arguments(write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare), tmp_path / "out")
    options = {"start_new_session": True, "under": ["env", "--default-signal=INT"]}
    with start_command("icebed", *arguments, **options) as process:
        wait_for_file("out/.icebed/logs/a_*/prepare.log", tmp_path)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[0] == "Interrupted. Run the same command to continue; finished work is kept.\n"
    assert process.returncode == 130


def test_a_run_that_was_killed_is_continued_by_the_same_command(tmp_path, bare):
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare)
    arguments = build_run_arguments(sheet, tmp_path / "out", report=False)
    with start_command("icebed", *arguments) as process:
        wait_for_file("out/.icebed/logs/a_*/train*.log", tmp_path)
        process.kill()
    assert "prepare" not in count_jobs(run_command("icebed", *arguments, "--log"))
    assert read_csv(tmp_path / "out/summary.csv")[0]["status"] == "ok"


def test_an_unwritable_cache_is_named(tmp_path, bare, monkeypatch):
    monkeypatch.setenv("ICEBED_CACHE", "/sys/cache")
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a", "outline": bare["outline"]})
    with serve_directory(tmp_path) as (url, _):
        arguments = build_run_arguments(sheet, tmp_path / "out", inputs={"copernicus_url": url})
        stdout = run_command("icebed", *arguments, ok=False)
    assert "/sys/cache" in stdout and f"{tmp_path}/out cannot" not in stdout


def test_slurm_jobs_that_vanish_unnoticed_end_the_run_with_one_line(tmp_path, bare):
    (tmp_path / "bin").mkdir()
    programs = {"sbatch": "echo 77", "scontrol": "echo MinJobAge = 300 sec"}
    for name in ("sbatch", "scontrol", "squeue", "scancel", "sacct", "sacctmgr", "sinfo", "sshare"):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{programs.get(name, 'true')}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    environment = build_patched_environment(tmp_path, "import icebed.cli.monitor as m; m.STALL_TIMEOUT_S = 1")
    environment["PATH"] = f"{tmp_path}/bin:{environment['PATH']}"
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare)
    polling = ["--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 1]
    arguments = build_run_arguments(sheet, tmp_path / "out", "--profile", "slurm", *polling)
    assert run_command("icebed", *arguments, env=environment, ok=False).startswith(
        "Stalled: the Slurm jobs 77 have left"
    )


def test_a_directory_that_cannot_be_written_gets_one_line(tmp_path, bare):
    stdout = run_command("icebed", "run", "--outline", bare["outline"], "--out", "/sys/results", ok=False)
    assert stdout.startswith("/sys/results") and "cannot be written" in stdout and stdout.count("\n") == 1


def test_a_full_disk_gets_one_line(tmp_path, bare):
    arguments = build_run_arguments(write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare), tmp_path / "out")
    stdout = run_command("icebed", *arguments, ok=False, under=["prlimit", "--fsize=300000"])
    assert stdout.startswith(f"The disk of {tmp_path}/out is full") and stdout.count("\n") == 1


def test_a_truncated_entry_of_the_compilation_cache_changes_no_result(bare, tmp_path):
    code = "import icebed, sys; print(icebed.estimate(*sys.argv[1:], settings={'training': {'runs': 1}}).volume_km3)"
    arguments, environment = ["-c", code, *bare.values()], os.environ | {"ICEBED_CACHE": str(tmp_path)}
    first = run_command("python", *arguments, env=environment)
    (entry,) = tmp_path.glob("jax/*/*solve_many*")
    entry.write_bytes(entry.read_bytes()[:5000])
    assert run_command("python", *arguments, env=environment).split()[-1] == first.split()[-1]


def test_relative_networks_are_found_from_the_current_directory(tmp_path, bare):
    shutil.copy(ROOT / "tests/format_1/results/networks.json", tmp_path)
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "a"} | bare)
    run_command(
        "icebed",
        *build_run_arguments(sheet, tmp_path / "out", report=False, transfer={"networks": "networks.json"}),
        cwd=tmp_path,
    )
    assert json.loads((tmp_path / "out/a/summary.json").read_text())["kriging"]["transfer"]["factor"] > 1.03
