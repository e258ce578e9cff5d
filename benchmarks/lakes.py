"""Are the drawn beds as rough as real ones, and do the lakes' intervals hold what all the radar shows?"""

import numpy as np
import pandas as pd
from cases import get_pool, list_glaciers, load_case
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from icebed.arrays import Floats
from icebed.kriging.roughness import average_by_volume, draw_bed_scores
from icebed.products.lakes import find_lakes, summarize_lakes
from icebed.settings import Settings

ROUGHNESS_GLACIERS = ("south_glacier", "aletsch", "unteraar", "columbia")
LAGS = [0.7, 1.4, 2.8, 5.6, 11, 22]
"""In mean thicknesses."""
DENSE_THICKNESSES, DENSE_FRACTION = 2, 0.7
"""A survey is dense enough to tell where this fraction of the volume lies within so many mean thicknesses of radar."""
SETTINGS = Settings()


def compare_variograms(name: str, split: str) -> Floats:
    """Return the variogram of the real residuals' standard scores, and that of drawn ones at the same points."""
    case = load_case(name, split)
    result, grid, random = case.run(SETTINGS, network=False)[1], case.site.grid, np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(case.sample_map(result.uncertainty)))[:1500]
    thickness, error = (case.sample_map(values)[rows] for values in (result.thickness, result.uncertainty))
    real = np.log((case.thickness[rows] + error) / (thickness + error)) * (thickness + error) / error
    mean_m = result.summary["mean_thickness_m"]
    level = result.summary["volume_error_km3"] / case.site.compute_volume_km3(result.uncertainty)
    options = (
        grid.shape,
        average_by_volume(result.thickness) / grid.spacing,
        result.summary["expected_rmse_m"] / mean_m,
        level,
        random,
    )
    drawn = np.column_stack([draw_bed_scores(*options)[grid.find_cells(case.points[rows])] for _ in range(100)])
    pairs = pd.DataFrame({"real": pdist(real[:, None], "sqeuclidean") / 2, "drawn": pdist(drawn, "sqeuclidean") / 200})
    return pairs.groupby(pd.cut(pdist(case.points[rows]) / mean_m, LAGS), observed=False).mean().to_numpy().T


def total_lakes(name: str) -> dict[str, dict[str, float]]:
    """Return the lakes' totals by the radar that is given, or none for a survey that is not dense."""
    threadpool_limits(1)
    found = {}
    for split in ("all", "none", "sparse1"):
        prepared, result = load_case(name, split).run(SETTINGS, network=False)
        site = prepared.part[0] if prepared.part else prepared.site
        if split == "all":
            distance = KDTree(site.radar.points).query(site.grid.get_centres(site.ice))[0]
            is_near = distance < DENSE_THICKNESSES * result.summary["mean_thickness_m"]
            if np.average(is_near, weights=result.thickness) < DENSE_FRACTION:
                return {}
        errors = result.uncertainty, result.summary["volume_error_km3"]
        found[split] = summarize_lakes(find_lakes(site, result.thickness, *errors, SETTINGS.lakes, SETTINGS.seed))
    return found


def main() -> None:
    for split in ("none", "sparse1"):
        real, drawn = np.mean([compare_variograms(name, split) for name in ROUGHNESS_GLACIERS], axis=0).round(2)
        print(f"Variogram between the lags {LAGS}, {split}: real {real}, drawn {drawn}")
    totals = {
        name: found for name, found in zip(list_glaciers(), get_pool().map(total_lakes, list_glaciers())) if found
    }
    full, *others = (
        pd.DataFrame({name: found[split] for name, found in totals.items()}).T / 1e6
        for split in ("all", "none", "sparse1")
    )
    for label, stated in zip(("no radar", "20 points"), others):
        low, high = stated.volume_p05_m3, stated.volume_p95_m3
        held = [full[column].between(low, high).sum() for column in ("volume_p50_m3", "volume_m3")]
        print(pd.concat([full.volume_m3, full.volume_p50_m3, low, high], axis=1).round(2).to_string())
        print(
            f"With {label}, of {len(full)}: {held[0]} hold the median with all radar, and {held[1]} its smooth bed's."
        )
        print(f"The median width is {((high - low) / stated.volume_p50_m3).median():.1f} times the median volume.")


if __name__ == "__main__":
    main()
