import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import LARGE, SMALL, estimate_quickly, write_raster, write_vector

from icebed.records.grid import Grid
from icebed.synthetic import CRS, SNOUT, ValleyGlacier


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ICEBED_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def samples():
    directory = Path(os.environ.get("ICEBED_DATA", Path(__file__).parents[2] / "shared")) / "samples"
    if not directory.is_dir():
        pytest.skip(f"no sample data in {directory}: set ICEBED_DATA")
    return directory


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The synthetic glacier's files, as cells of a sheet."""
    directory = tmp_path_factory.mktemp("demo")
    ValleyGlacier().write_files(directory)
    return {"outline": directory / "outline.gpkg", "dem": directory / "dem.tif", "gpr": directory / "radar.csv"}


@pytest.fixture(scope="session")
def unsurveyed(demo):
    return estimate_quickly(**demo | {"gpr": None})


@pytest.fixture(scope="session")
def surveyed(demo):
    return estimate_quickly(**demo)


@pytest.fixture(scope="session")
def saddle(tmp_path_factory):
    """A large glacier and a small one, back to back."""
    directory = tmp_path_factory.mktemp("saddle")
    grid = Grid.from_bounds(CRS, (LARGE | SMALL).bounds, 20, 600)
    east, north = np.moveaxis(grid.to_points(*np.indices(grid.shape)) - SNOUT, -1, 0)
    fall = np.where(north < 6000, 0.2, 0.35) * (np.hypot(north - 6000, 400) - 400)
    dem = write_raster(directory / "dem.tif", 3500 - fall + 0.6 * np.maximum(np.abs(east) - 900, 0), grid.transform)
    return {"outline": write_vector(directory / "two.gpkg", [LARGE, SMALL]), "dem": dem}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must have chromium"
        pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """An offline page, of a phone unless the parameter is `desktop`. The test fails on any error or remote request."""
    is_phone = getattr(request, "param", "phone") == "phone"
    size = {"width": 390, "height": 800} if is_phone else {"width": 1200, "height": 900}
    page, errors = browser.new_page(offline=True, viewport=size, has_touch=is_phone, is_mobile=is_phone), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("dialog", lambda dialog: errors.append(dialog.dismiss()))
    page.on("request", lambda request: errors.append(request.url) if request.url.startswith("http") else None)
    yield page
    page.context.close()
    assert not errors
