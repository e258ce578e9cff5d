"""`--regional`: tiles in place of a directory for each glacier."""

import json

import numpy as np
import pytest
import rasterio
import shapely
import xarray
from helpers import count_jobs, read_csv, run_command, run_workflow, write_sheet, write_vector

from icebed.synthetic import SNOUT

pytestmark = pytest.mark.xdist_group("regional")


def test_tiles_keep_the_volume_and_a_directory_is_made_later_and_kept_current(tmp_path, demo, saddle):
    """At 3 m a tile is 6 km wide, so the glaciers cross tiles."""
    with rasterio.open(saddle["dem"]) as raster:
        box = shapely.box(*raster.bounds)
    sheet = write_sheet(
        tmp_path / "sheet.tsv",
        {"name": "one", "group": "a"} | demo,
        {"name": "later", "bed_from": "one", "group": "a"} | demo | {"gpr": ""},
        {"name": "pair", "id": "*", "group": "b"} | saddle,
        {"name": "lost", "outline": "gone.shp", "group": "a"},
    )
    halves = [box & shapely.box(*SNOUT + (west, -9e4), *SNOUT + (west + 9e4, 9e4)) for west in (-9e4, 0)]
    settings = {
        "region": {"spacing_m": 3, "catchments": str(write_vector(tmp_path / "c.gpkg", halves))},
        "report": None,
    }
    settings |= {"basins": {"spacing_m": 50}}
    run_workflow(sheet, out := tmp_path / "out", "basins", "--regional", ok=False, **settings)
    assert {path.name for path in out.iterdir()} == {".icebed", ".icebed-files", "index.html", "region", "summary.csv"}
    assert (
        max(path.stat().st_size for path in out.rglob("prepared-*")) < 100
        and not (out / "region/thickness.tif").exists()
    )
    run_workflow(sheet, usual := tmp_path / "usual", ok=False, **settings | {"report": False})
    for name in ("summary.csv", "region/totals.csv", "region/catchments.csv"):
        assert (out / name).read_bytes() == (usual / name).read_bytes()
    assert xarray.load_dataset(out / "region/a/basin.nc").thkobs.count() > 20

    sums, paths = np.zeros(2), sorted(out.glob("region/tiles/*.tif"))
    for path in paths:
        with rasterio.open(path) as tile:
            sums += tile.read([1, 4], masked=True).sum(axis=(1, 2), dtype=float) * 9 / (1e9, 1e6)
    total = read_csv(out / "region/totals.csv")[0]
    assert len(paths) > 1 and sums == pytest.approx([float(total["volume_km3"]), float(total["area_km2"])], rel=1e-3)

    run_command("icebed", "report", out, "one")
    for name in ("thickness.tif", "aat/radar.csv", "summary.json"):
        assert (out / "one" / name).read_bytes() == (usual / "one" / name).read_bytes()
    assert (out / "one/report.html").exists() and not (out / "later").exists()
    jobs = count_jobs(run_workflow(sheet, out, "--regional", ok=False, **settings | {"errors": {"area_share": 0.2}}))
    summary = json.loads((out / "one/summary.json").read_bytes())
    assert jobs["train"] == 1, "only the failed glacier's batch is trained again"
    assert summary["volume_error_km3"] > 0.2 * summary["volume_km3"] and (out / "one/report.html").exists()
