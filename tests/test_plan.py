"""What a run plans, and what it watches, with no job run."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import rasterio
import rasterio.shutil
from helpers import ROOT, count_jobs, run_command, run_workflow, write_sheet
from rasterio.vrt import WarpedVRT

from icebed.batch.planning import build_plan
from icebed.files import compute_fingerprint
from icebed.settings import resolve_settings


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(rows, **config):
        settings = resolve_settings({"glaciers": str(write_sheet(tmp_path / "s.tsv", *rows))} | config)
        made = build_plan(settings, cores=None)
        made.save()
        return made

    return plan


def test_batches_of_a_large_sheet_stay_as_rows_come_go_and_change(plan, demo):
    rows = [{"name": f"g{i}"} | demo for i in range(900)]
    before = plan(rows)
    assert all(100 < batch.seconds < 200 and batch.runs_per_job == 25 for batch in before.batches.values())
    after = plan([{"name": "new"} | demo, rows[0] | {"gpr": ""}, *rows[1:450], *rows[451:]][::-1])
    assert [set(batch.rows) for name, batch in after.batches.items() if name not in before.batches] == [{"new", "g0"}]
    assert sorted(key for batch in after.batches.values() for key in batch.rows) == sorted(after.order)


def test_glaciers_that_share_a_large_radar_file_are_not_each_given_a_batch_to_read_it_in(plan, demo, tmp_path):
    with (radar := tmp_path / "radar.csv").open("wb") as stream:
        stream.truncate(50_000_000)
    assert len(plan([{"name": f"g{i}"} | demo | {"gpr": radar} for i in range(300)]).batches) <= 2


def test_a_batch_costs_more_after_a_change_of_method(plan, demo):
    rows = [{"name": f"g{i}"} | demo for i in range(30)]
    before, after = plan(rows).batches, plan(rows, method="haq2021").batches
    assert all(after[name].seconds > 3 * batch.seconds for name, batch in before.items()) and len(before) == 1


def test_jobs_on_one_machine_are_cores(tmp_path, demo):
    sheet = write_sheet(tmp_path / "sheet.tsv", {"name": "one"} | demo)
    assert count_jobs(run_workflow(sheet, tmp_path / "out", "-j", 2, "-n", training={"runs": 25}))["train"] == 2


def test_an_edit_still_in_a_geopackages_log_is_a_change(tmp_path, demo):
    path = shutil.copy(demo["outline"], tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:
        editor.execute("pragma journal_mode=wal")
        before, time = compute_fingerprint(path), os.stat(path).st_mtime_ns  # noqa: PTH116
        editor.execute("update gpkg_contents set description = 'edited'")
        assert os.stat(path).st_mtime_ns == time and compute_fingerprint(path) != before  # noqa: PTH116


def test_the_source_of_a_warped_vrt_within_a_vrt_is_watched(tmp_path, demo):
    source = shutil.copy(demo["dem"], tmp_path)
    with rasterio.open(source) as raster, WarpedVRT(raster, crs="EPSG:4326") as warped:
        rasterio.shutil.copy(warped, tmp_path / "warped.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Float32" band="1"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">warped.vrt</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>'
    )
    before = compute_fingerprint(str(tmp_path / "outer.vrt"))
    os.utime(source, (0, 0))
    assert compute_fingerprint(str(tmp_path / "outer.vrt")) != before


def test_the_profile_lets_the_plugin_turn_to_sacct_wherever_squeue_could_forget_a_job():
    import yaml

    longest_poll_s, plugins_factor = 180, 3
    profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
    assert plugins_factor * profile["slurm-init-seconds-before-status-checks"] >= longest_poll_s
    assert "slurm_account" not in profile["default-resources"]


def test_jax_shares_a_gpu_and_repeats_its_sums_beside_the_users_flags():
    code = "import os, jax, icebed.training.runs as r; r.configure_jax(); jax.numpy.ones(1); print(dict(os.environ))"
    stdout = run_command("python", "-c", code, env=os.environ | {"XLA_FLAGS": "--xla_gpu_autotune_level=2"})
    assert "'XLA_PYTHON_CLIENT_PREALLOCATE': 'false'" in stdout
    assert "exclude_nondeterministic_ops=true" in stdout and stdout.count("autotune_level") == 1
