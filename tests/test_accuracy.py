"""Both methods' errors on real radar. A change that moves them must rerun the benchmark and update the docs."""

import numpy as np
import pytest
from helpers import estimate_quickly, read_csv, sample_layer
from pyproj import Transformer

RMSE_M = {
    ("south_glacier", "icebed", "none"): 28.7,
    ("south_glacier", "icebed", "sparse1"): 16.2,
    ("south_glacier", "haq2021", "none"): 29.3,
    ("djankuat", "icebed", "none"): 16.1,
    ("djankuat", "icebed", "tongue"): 13.9,
    ("djankuat", "haq2021", "none"): 23.7,
    ("tsanfleuron", "icebed", "none"): 30.9,
    ("tsanfleuron", "icebed", "bands1"): 19.9,
    ("tsanfleuron", "haq2021", "none"): 41.8,
}


@pytest.mark.parametrize(("glacier", "method", "given"), RMSE_M)
def test_the_error_on_unseen_radar_is_as_published(samples, tmp_path, glacier, method, given):
    directory = samples.with_name("benchmark") / "glaciers" / glacier
    rows = read_csv(directory / "measured.csv")
    table = np.array([[row[name] for name in ("lon", "lat", "thickness")] for row in rows], float)
    seen = np.array([row.get(given) == "1" for row in rows])
    np.savetxt(tmp_path / "radar.csv", table[seen], delimiter=",", header="lon,lat,thickness (m)", comments="")
    radar = tmp_path / "radar.csv" if seen.any() else None
    result = estimate_quickly(
        {"method": method}, outline=directory / "outline.gpkg", dem=directory / "dem.tif", gpr=radar
    )
    to_map = Transformer.from_crs("EPSG:4326", result.crs.crs_wkt, always_xy=True)
    estimate = np.nan_to_num(sample_layer(result, np.column_stack(to_map.transform(*table[~seen, :2].T))))
    rmse = np.sqrt(np.mean((estimate - table[~seen, 2]) ** 2))
    assert rmse == pytest.approx(RMSE_M[glacier, method, given], rel=0.03)
