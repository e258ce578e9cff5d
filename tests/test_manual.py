"""The manual's commands as written, with icebed installed from its wheel outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import geopandas
import numpy as np
import pytest
from helpers import ROOT, count_jobs, find_serious_violations, read_csv, run_command, serve_directory
from mirror import point_to, write_mirror, zip_files, zip_shapefile
from PIL import Image

import icebed

pytestmark = pytest.mark.xdist_group("manual")


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs commands in a new environment, which borrows this one's libraries but not its icebed."""
    home = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    packages = next(home.glob("venv/lib/*/site-packages"))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    # A wheel by way of the source archive, so that a file missing from either shows.
    run_command("uv", "build", "--out-dir", home / "dist")
    run_command("uv", "pip", "install", "--no-deps", "--python", home / "venv/bin/python", *home.glob("dist/*.whl"))

    def shell(script, directory):
        environment = os.environ | {"PATH": f"{home}/venv/bin:/usr/bin:/bin", "PYTHONPATH": ""}
        done = subprocess.run(["bash", "-ec", script], cwd=directory, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert Path(shell("python -c 'import icebed; print(icebed.SNAKEFILE)'", home).strip()).is_relative_to(packages)
    return shell


def test_the_readme_the_first_glacier_and_the_python_page(shell, tmp_path):
    install, *commands = read_code_blocks("README.md", "sh")[0].splitlines()
    assert install.startswith("pip install .")
    stdout = shell("\n".join(commands), tmp_path)
    assert (
        re.search(r"demo  0\.1[78]\d km³ \(0\.1\d+ to 0\.[12]\d+\)", stdout)
        and Path(stdout.split("Report: ")[1].strip()).exists()
    )
    stdout = "".join(shell(block, tmp_path) for block in read_code_blocks("docs/first-glacier.md", "sh"))
    assert "2 of 2 glaciers are ready" in stdout
    assert [row["status"] for row in read_csv(tmp_path / "results/summary.csv")] == ["ok", "ok"]
    (tmp_path / "example.py").write_text(read_code_blocks("docs/python.md", "python")[0])
    volume = float(shell("python example.py", tmp_path).split()[0])
    assert volume == pytest.approx(
        float(read_csv(tmp_path / "icebed-demo/results/summary.csv")[0]["volume_km3"]), rel=1e-5
    )
    shutil.rmtree(tmp_path / "results")
    for profile in ("slurm", "profiles/slurm"):
        assert count_jobs(shell(f"icebed run config/glaciers.tsv --profile {profile} -n", tmp_path))["train"] == 75


def run_tutorial(shell, name, directory, url, preamble=""):
    """Run its commands against a local server, check that it draws its picture, and return what it printed."""
    page = f"docs/tutorials/{name}.md"
    stdout = shell(preamble + re.sub(r"https://\S+", url, "".join(read_code_blocks(page, "sh"))), directory)
    (directory / "figure.py").write_text("".join(read_code_blocks(page, "python")))
    shell("python figure.py", directory)
    drawn, shown = (
        np.asarray(Image.open(d / f"{name}.png").convert("RGB"), float) for d in (directory, ROOT / "docs/images")
    )
    assert np.abs(drawn - shown).mean() < 2, f"copy {directory / name}.png to docs/images"
    return stdout


def test_the_tutorial_with_radar(shell, samples, tmp_path):
    (tmp_path / "server").mkdir()
    (tmp_path / "server/benchmarks").symlink_to(samples)
    with serve_directory(tmp_path / "server") as (url, _):
        stdout = run_tutorial(shell, "radar", tmp_path, url)
    assert re.search(r"south  0\.35\d km³ \(0\.31\d to 0\.(39|40)\d\)", stdout)


def test_the_himalayan_tutorial(shell, samples, demo, tmp_path):
    """The mirror gets Chhota Shigri's outline, DEM and consensus. Its other sources do not cover that glacier."""
    own, identifier = samples / "chhota_shigri_50m", "RGI60-14.15990"
    shutil.copytree(own, tmp_path, dirs_exist_ok=True)
    (work := tmp_path / "shapes").mkdir()
    root = write_mirror(tmp_path / "mirror", work, demo)
    outline = geopandas.read_file(own / "outline.gpkg")[["geometry"]].assign(RGIId=identifier)
    region = zip_shapefile(work, "14_rgi60_SouthAsiaWest", outline)
    (root / "rgi6/rgi60.zip").write_bytes(zip_files({"14_rgi60_SouthAsiaWest.zip": region}))
    shutil.copy(own / "consensus.tif", root / f"consensus/RGI60-14/{identifier}_thickness.tif")
    (tile := root / "copernicus/Copernicus_DSM_COG_10_N32_00_E077_00_DEM").mkdir()
    shutil.copy(own / "dem.tif", tile / f"{tile.name}.tif")
    with serve_directory(root, ranges=True) as (url, _):
        (tmp_path / "mirror.json").write_text(json.dumps(point_to(url)))
        preamble = 'export ICEBED_CACHE=$PWD/cache; icebed() { command icebed "$@" --configfile mirror.json; }\n'
        stdout = run_tutorial(shell, "himalaya", tmp_path, url, preamble)
    assert (
        re.search(r"chhota  1\.1[678] km³ \(0\.(69|70) to (1\.9[89]|2\.00)\)", stdout) and "alone  1.02 km³" in stdout
    )
    report = (tmp_path / f"results/{identifier}/report.html").read_text(encoding="utf-8")
    assert (
        all(f"{{{key}," in report for key in ("farinotti2019", "rgi2017", "copernicus"))
        and "{millan2022," not in report
    )


def test_the_basin_tutorial(shell, samples, tmp_path):
    (tmp_path / "server/test-files").mkdir(parents=True)
    for name in ("test-workflow", "test-files/rgi7"):
        (tmp_path / "server" / name).symlink_to(samples / "oetztal")
    with serve_directory(tmp_path / "server") as (url, _):
        stdout = run_tutorial(shell, "basin", tmp_path, url)
    volumes = {row["group"]: float(row["volume_km3"]) for row in read_csv(tmp_path / "results/region/catchments.csv")}
    assert volumes.keys() == {"east", "west"} and sum(volumes.values()) == pytest.approx(4.8, abs=0.05)
    assert "All 23 glaciers" in stdout and "volume_p50_m3" in stdout


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_the_site_builds_with_valid_links_and_has_search_equations_and_the_api(tmp_path, page):
    run_command("sphinx-build", "--quiet", "--fail-on-warning", "docs", tmp_path)
    page.goto((tmp_path / "method.html").as_uri())
    assert page.locator("math[display=block] mfrac").count() > 5 and "\\frac" not in page.inner_text("article")
    assert not find_serious_violations(page)
    page.goto((tmp_path / "api.html").as_uri())
    assert all(page.locator(f"[id='icebed.{name}']").count() for name in icebed.__all__)
    page.fill("[name=q]", "catchment")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="Tutorial: a basin").first.click()
    page.wait_for_function("document.querySelector('article img')?.naturalWidth > 500")
