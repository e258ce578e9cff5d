"""What velocity, dh/dt and a neighbour's radar add, on the radar points of published_points.csv.

The table has no DEMs, so a regression on area, slope and distance to the margin stands in for icebed. Each
formulation has one coefficient. Every fit leaves out the glacier that it predicts.
"""

import numpy as np
import pandas as pd
from cases import DATA
from scipy.spatial.distance import cdist

from icebed.arrays import Floats, Mask
from icebed.kriging.levels import convert_lonlat_to_ecef
from icebed.methods.icebed.transfer import MIN_ERROR, compute_transfer_correlation
from icebed.physics.laws import compute_flow_thickness, compute_typical_thickness_m
from icebed.settings import Settings

MIN_POINTS = 10
SETTINGS = Settings()
PHYSICS = SETTINGS.targets.physics
TABLE = (
    pd.read_csv(DATA / "benchmark/published_points.csv").query("thickness > 0").dropna(subset=["slope", "consensus"])
)
TABLE = TABLE[TABLE.groupby("rgi_id").thickness.transform("size") >= MIN_POINTS].reset_index(drop=True)


def average_by_glacier(values: Floats) -> Floats:
    return pd.Series(values).groupby(TABLE.rgi_id).transform("mean").to_numpy()


def predict_left_out(terms: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Return base × exp(terms · β), with β fitted in the logarithm on the other glaciers, and β on all."""
    usable = np.isfinite(terms).all(axis=1)
    # Each glacier counts alike, and within one the thick points count most, as they do in an RMSE.
    root = np.sqrt(TABLE.thickness / TABLE.groupby("rgi_id").thickness.transform("sum")).to_numpy()

    def fit_coefficients(rows: Mask) -> Floats:
        return np.linalg.lstsq(terms[rows] * root[rows, None], (np.log(TABLE.thickness / base) * root)[rows])[0]

    predicted = np.full(len(base), np.nan)
    for rows in TABLE.groupby("rgi_id").indices.values():
        others = usable & ~TABLE.index.isin(rows)
        predicted[rows] = base[rows] * np.exp(terms[rows] @ fit_coefficients(others))
    return predicted, fit_coefficients(usable)


def format_ratio(predicted: Floats, base: Floats) -> str:
    """Return the geometric mean over glaciers of the ratio of the RMSEs, with its standard error."""
    errors = pd.DataFrame({"new": predicted, "old": base}).sub(TABLE.thickness, axis=0).dropna() ** 2
    by_glacier = errors.groupby(TABLE.rgi_id)
    mse = by_glacier.mean()[by_glacier.size() >= MIN_POINTS]
    ratios = np.log(mse.new / mse.old) / 2
    return f"{np.exp(ratios.mean()):.3f} ± {ratios.sem():.3f}"


def list_formulations(base: Floats, slope: Floats) -> dict[str, Floats]:
    ranks = TABLE.groupby("rgi_id").elevation.rank(pct=True).to_numpy()
    found = {"dh/dt": TABLE.dhdt.to_numpy()}
    for source, column in {"Millan": "velocity", "ITS_LIVE": "itslive_velocity"}.items():
        speed = TABLE[column].to_numpy() + PHYSICS.speed_noise
        found[f"Glen's law, {source}"] = np.log(compute_flow_thickness(speed, slope, PHYSICS) / base)
        found[f"A power of the speed, {source}"] = np.log(speed)
        found[f"Slow, low and flat ice, {source}"] = np.exp(1 - speed / PHYSICS.speed_noise - slope / 0.15) * (
            1 - ranks
        )
    found["The speeds' disagreement"] = np.abs(np.log((TABLE.velocity + 5) / (TABLE.itslive_velocity + 5))).to_numpy()
    return found


def transfer_levels(base: Floats, fraction: float) -> Floats:
    """Return each glacier's estimate, moved by the others' kriged levels, of whose covariance `fraction` counts."""
    means = TABLE.assign(base=base).groupby("rgi_id")[["lon", "lat", "thickness", "base"]].mean()
    centres, ratios = convert_lonlat_to_ecef(means[["lon", "lat"]].to_numpy()), np.log(means.thickness / means.base)
    system = fraction * compute_transfer_correlation(cdist(centres, centres))
    np.fill_diagonal(system, 1 + (MIN_ERROR / SETTINGS.errors.unsurveyed) ** 2)
    inverse = np.linalg.inv(system)
    return base * np.exp(ratios - inverse @ ratios / np.diag(inverse))[TABLE.rgi_id].to_numpy()


def main() -> None:
    slope = np.hypot(TABLE.slope.to_numpy(), PHYSICS.least_slope)
    typical = np.array([compute_typical_thickness_m(1e6 * area, PHYSICS) for area in TABLE.area_km2])
    margin = np.tanh((TABLE.margin_distance + 20) / (2 * typical))
    terms = np.column_stack(
        [np.ones(len(slope)), np.log([typical, slope, margin]).T, average_by_glacier(np.log(slope))]
    )
    alone = predict_left_out(terms, typical)[0]
    bases = {"alone": alone, "with priors": np.nanmean([alone, TABLE.consensus, TABLE.millan], axis=0)}
    print(
        f"| RMSE on {TABLE.rgi_id.nunique()} glaciers | Level | Pattern | Level, with priors | Pattern, with priors |"
    )
    for name in list_formulations(alone, slope):
        cells = []
        for base in bases.values():
            term = list_formulations(base, slope)[name]
            level = np.where(np.isnan(term), np.nan, average_by_glacier(term))
            for part in (level - np.nanmean(level), term - level):
                predicted, (coefficient,) = predict_left_out(part[:, None], base)
                cells.append(f"{format_ratio(predicted, base)} (β {coefficient:.2f})")
        print(f"| {name} | {' | '.join(cells)} |")
    for fraction in (0.25, 0.5, 0.75, 1):
        cells = [format_ratio(transfer_levels(base, fraction), base) for base in bases.values()]
        print(f"Transfer with {fraction} of the covariance: {' alone, and '.join(cells)} with priors")


if __name__ == "__main__":
    main()
