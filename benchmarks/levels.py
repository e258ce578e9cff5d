"""How alike the errors of two glaciers' mean thickness are, by the distance between them, beside icebed's formula.

The table of GlaThiDa's means has no DEMs, so a regression on area, slope and range of heights stands in for icebed.
"""

import numpy as np
import pandas as pd
from cases import DATA
from scipy.spatial.distance import pdist

from icebed.kriging.levels import compute_level_correlation, convert_lonlat_to_ecef
from icebed.settings import Settings

BINS_KM = [0, 2, 5, 20, 50, 150, 500, 2000, 13_000]

means = pd.read_csv(DATA / "benchmark/means.csv")
terms = np.log([means.rgi_area_km2, np.tan(np.radians(means.slope_deg)), means.z_max_m - means.z_min_m]).T
design, measured = np.column_stack([np.ones(len(means)), terms]), np.log(means.mean_thickness_m.to_numpy())
errors = measured - design @ np.linalg.lstsq(design, measured)[0]
distance = pdist(convert_lonlat_to_ecef(means[["lon", "lat"]].to_numpy()))
shared = Settings().region.shared_error ** 2
pairs = pd.DataFrame(
    {
        "measured": 1 - pdist(errors[:, None], "sqeuclidean") / (2 * errors.var()),
        "icebed": shared + (1 - shared) * compute_level_correlation(distance),
    }
).groupby(pd.cut(distance / 1000, BINS_KM), observed=True)
print(f"Standard deviation of the logarithm: {errors.std():.2f}")
print(pairs.mean().assign(pairs=pairs.size()).round(2).to_string())
