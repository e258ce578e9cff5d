"""The profile on a real Slurm, which tests/slurm/with-slurm starts."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from helpers import (
    LARGE_SHEET_PATCH,
    build_patched_environment,
    build_run_arguments,
    count_jobs,
    read_csv,
    run_command,
    run_workflow,
    serve_directory,
    start_command,
    write_sheet,
)

pytestmark = pytest.mark.slurm
SLURM = ["--profile", "slurm", "--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 1]
SLURM += ["--latency-wait", 5]


def read_finished_jobs():
    lines = (Path(os.environ["ICEBED_SLURM"]) / "jobs.txt").read_text().splitlines()
    return [dict(field.split("=", 1) for field in line.split() if "=" in field) for line in lines]


def read_results(directory):
    """Every result but the GeoPackages, which hold the time of writing."""
    files = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".gpkg")
    return {path.relative_to(directory): path.read_bytes() for path in files}


@pytest.fixture
def submissions(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sbatch").write_text(
        f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("sbatch.py")} "$@"'
    )
    (tmp_path / "bin/sbatch").chmod(0o755)
    (notes := tmp_path / "submissions").touch()
    for name, value in {"SUBMISSIONS": notes, "FAULTS": "{}", "REAL_SBATCH": shutil.which("sbatch")}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    return lambda: [json.loads(line) for line in notes.read_text().splitlines()]


def test_training_overlaps_matches_a_local_run_and_follows_changes(tmp_path, demo, submissions):
    sheet, out = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo), tmp_path / "slurm"
    log = run_workflow(sheet, out, "basins", *SLURM)
    run_workflow(sheet, tmp_path / "local", "basins")
    assert read_results(out / "one") == read_results(tmp_path / "local/one")
    assert (out / "region/bed.tif").read_bytes() == (tmp_path / "local/region/bed.tif").read_bytes()
    training = [
        job for job in read_finished_jobs() if re.search(rf"rule_train/one_\w+_abt_\S+/{job['JobId']}.log", log)
    ]
    assert len(training) == 2 and count_jobs(log)["train"] == 4
    assert max(job["StartTime"] for job in training) < min(job["EndTime"] for job in training)

    count = len(submissions())
    assert "Nothing to be done" in run_workflow(sheet, out, "basins", *SLURM) and len(submissions()) == count
    changed = {"errors": {"area_share": 0.1}}
    assert "train" not in count_jobs(run_workflow(sheet, out, *SLURM, **changed))
    run_workflow(sheet, tmp_path / "local", **changed)
    assert read_results(out / "one") == read_results(tmp_path / "local/one")


def wait_for_submission(rule, submissions):
    deadline = time.monotonic() + 120
    while rule not in str(submissions()) and time.monotonic() < deadline:
        time.sleep(0.2)


def test_a_dry_run_and_a_second_run_do_not_touch_a_live_run(tmp_path, demo, submissions):
    bare = demo | {"gpr": ""}
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one", "bed_from": "first"} | bare, {"name": "first"} | bare)
    out, packing = tmp_path / "slurm", {"runs_per_job": 2, "glaciers_per_job": 2}
    with start_command("icebed", *build_run_arguments(sheet, out, *SLURM, report=False, **packing)) as live:
        wait_for_submission("prepare", submissions)
        assert count_jobs(run_workflow(sheet, out, *SLURM, "-n", "--method", "haq2021", seed=5))
        assert "Another run is writing" in run_workflow(sheet, out, *SLURM, ok=False, seed=5)
        stdout = live.communicate()[0]
    assert live.returncode == 0 and "km³" in stdout
    run_workflow(sheet, tmp_path / "local")
    assert read_results(out / "one") == read_results(tmp_path / "local/one")


def test_a_large_sheet_with_transfer_matches_a_local_run(tmp_path, demo, submissions):
    bare = demo | {"name": "bare", "gpr": "", "mean_thickness": 80}
    sheet, out = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo, bare), tmp_path / "slurm"
    settings = {"transfer": {"from_sheet": True}, "glaciers_per_job": 2, "runs_per_job": 2}
    run_command(
        "icebed",
        *build_run_arguments(sheet, out, *SLURM, **settings),
        env=build_patched_environment(tmp_path, LARGE_SHEET_PATCH),
    )
    assert {rule for rule, _, _ in submissions()} == {"prepare", "train", "transfer", "publish", "summary"}
    run_command("icebed", "report", out, "bare")
    run_workflow(sheet, tmp_path / "local", report=True, **settings)
    assert read_results(out / "bare") == read_results(tmp_path / "local/bare")


def test_lost_jobs_are_retried_with_more_and_bad_input_is_not(tmp_path, demo, submissions, monkeypatch):
    monkeypatch.setenv("FAULTS", json.dumps({"prepare": "memory", "train": "time", "publish": "cancel"}))
    good = {"name": "one"} | demo | {"gpr": ""}
    sheet = write_sheet(tmp_path / "sheet.tsv", good, good | {"name": "bad", "dem": ""})
    before = len(read_finished_jobs())
    with serve_directory(tmp_path) as (url, requested_paths):
        packing = {"glaciers_per_job": 2, "runs_per_job": 2, "inputs": {"copernicus_url": url}}
        assert "has none of" in run_workflow(sheet, tmp_path / "slurm", *SLURM, ok=False, **packing)
    assert requested_paths and "fetch" not in str(submissions())
    states = Counter(job["JobState"] for job in read_finished_jobs()[before:])
    assert states["TIMEOUT"] == 1 and states["CANCELLED"] >= 1 and states.total() - states["COMPLETED"] == 3
    counts = Counter(rule for rule, _, _ in submissions())
    assert {rule for rule, count in counts.items() if count > 1} == {"prepare", "train", "publish"}
    for rule in ("prepare", "train"):
        first, second = ((memory, minutes) for name, memory, minutes in submissions() if name == rule)
        assert second[0] >= 2 * first[0] and second[1] >= 2 * first[1]
    assert [row["status"] for row in read_csv(tmp_path / "slurm/summary.csv")] == ["ok", "failed"]
    run_workflow(write_sheet(sheet, good), tmp_path / "local", inputs={"copernicus_url": url})
    assert read_results(tmp_path / "slurm/one") == read_results(tmp_path / "local/one")


def test_a_killed_run_resumes_and_a_full_disk_leaves_no_result(tmp_path, demo, submissions):
    sheet, out = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo | {"gpr": ""}), tmp_path / "slurm"
    arguments = build_run_arguments(sheet, out, *SLURM, "--log", report=False)
    with start_command("icebed", *arguments) as first:
        wait_for_submission("publish", submissions)
        first.kill()
    time.sleep(1)
    subprocess.run(["scancel", "--partition", "test"], check=True)

    (out / "one").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", out / "one"], check=True)
    try:
        log = run_workflow(sheet, out, *SLURM, "--retries", 0, ok=False)
        assert "is full" in next(out.glob(".icebed/logs/one_*/publish-*.log")).read_text().splitlines()[-1]
        assert not {"prepare", "train"} & set(count_jobs(log))
        assert not (out / "one/summary.json").exists() and not (out / "summary.csv").exists()
        run_workflow(sheet, tmp_path / "local")
        whole, written = read_results(tmp_path / "local/one"), read_results(out / "one")
        assert 1 < len(written) < len(whole) and written.items() <= whole.items()
        subprocess.run(["mount", "-o", "remount,size=20m", out / "one"], check=True)
        assert "train" not in count_jobs(run_workflow(sheet, out, *SLURM))
        assert read_results(out / "one") == whole
    finally:
        subprocess.run(["umount", out / "one"], check=True)
