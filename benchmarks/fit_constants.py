"""Fit the method's constants on the benchmark, and score it with each glacier left out of its own fit.

Each constant is tried over a fixed range with the others at their defaults, and perfect networks in place of real ones.
The value for a glacier is the best on the others. Then every case is run in full with its glacier's values, and the
benchmark's own scorer reads the results. With `--published`, the priors' weights are fitted instead, on the glaciers
that have published maps.
"""

import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import DATA, SCENARIOS, build_settings, get_pool, get_published_cells, load_case, score_cases

from icebed.inputs.sheet import Glacier
from icebed.output.formats import encode_json
from icebed.output.glacier import Estimate, build_result_files
from icebed.output.ownership import replace_files
from icebed.settings import RESULT_SETTING_NAMES, Settings

SURVEYED = ("sparse", "bands", "tongue")
ONE_GLACIER = {"urumqi1_west": "urumqi1_east"}
LEVEL_WEIGHT = 0.5
"""A volume is the level's, so the square of its error counts beside the RMSE's logarithm."""
# Each constant's trial values, the scenarios that judge it, and whether by RMSE or by 90% coverage.
CONSTANTS: dict[str, tuple[list[float], tuple[str, ...], str]] = {
    "targets.physics.scale_m": ([33, 34, 35, 36, 37, 38, 39], ("none",), "rmse"),
    "targets.physics.plateau_slope": ([0.14, 0.18, 0.22, 0.26, 0.3], ("none",), "rmse"),
    "kriging.process.local": ([0.08, 0.15, 0.3], SURVEYED, "rmse"),
    "kriging.process.broad_units": ([10, 20, 40], SURVEYED, "rmse"),
    "kriging.process.along_flow": ([1, 1.6, 2.6], SURVEYED, "rmse"),
    "kriging.process.centrality": ([0.3, 0.6, 1.2], SURVEYED, "rmse"),
    "kriging.process.slope": ([0.3, 0.6, 1.2], SURVEYED, "rmse"),
    "kriging.process.margin": ([0.2, 0.8, 2], SURVEYED, "rmse"),
    "errors.pattern": ([0.15, 0.25, 0.35, 0.45], ("none",), "coverage"),
    "errors.surveyed": ([1.05, 1.2, 1.35], SURVEYED, "coverage"),
}
PUBLISHED = "--published" in sys.argv
if PUBLISHED:
    CONSTANTS = {
        "targets.physics.priors.own_level_weight": ([0.5, 1, 2], ("none",), "rmse"),
        "targets.physics.priors.own_pattern_weight": ([1, 2, 3], ("none",), "rmse"),
    }


@cache
def average_by_glacier(settings_json: str, scenarios: tuple[str, ...]) -> pd.DataFrame:
    table = score_cases(
        Settings.model_validate_json(settings_json), list(scenarios), network=False, published=PUBLISHED
    )
    return table.assign(rmse=table.log_rmse + LEVEL_WEIGHT * table.level**2).groupby("glacier").mean()


def find_best_value(trials: pd.DataFrame, by: str) -> float:
    """From a row for each glacier and a column for each value."""
    return float((trials.mean() if by == "rmse" else (trials.mean() - 0.9).abs()).idxmin())


def drop_glacier(table: pd.DataFrame, glacier: str) -> pd.DataFrame:
    return table[[ONE_GLACIER.get(name, name) != ONE_GLACIER.get(glacier, glacier) for name in table.index]]


def compute_level_errors() -> dict[str, float]:
    """For each glacier, the root mean square of the logarithm of the others' levels without radar."""
    table = average_by_glacier(Settings().model_dump_json(), ("none",))
    print(f"errors.unsurveyed: {np.sqrt(np.mean(table.level**2)):.3f} on all")
    return {glacier: float(np.sqrt(np.mean(drop_glacier(table, glacier).level ** 2))) for glacier in table.index}


def fit_constant(name: str, values: list[float], scenarios: tuple[str, ...], by: str) -> dict[str, float]:
    """The constant's value for each glacier, from the others."""
    tables = {value: average_by_glacier(build_settings({name: value}).model_dump_json(), scenarios) for value in values}
    trials = pd.DataFrame({value: table["rmse" if by == "rmse" else "covered"] for value, table in tables.items()})
    fitted = {glacier: find_best_value(drop_glacier(trials, glacier), by) for glacier in trials.index}
    print(
        f"{name}: {find_best_value(trials, by)} on all; leaving one out, {np.unique(list(fitted.values()))}", flush=True
    )
    return fitted


def write_cases(out: Path, fitted: dict[str, dict[str, float]], glacier: str) -> None:
    settings = build_settings({name: values[glacier] for name, values in fitted.items()})
    for split in (split for splits in SCENARIOS.values() for split in splits):
        prepared, result = load_case(glacier, split, **get_published_cells(glacier) if PUBLISHED else {}).run(settings)
        row = Glacier(name=f"{glacier}_{split}", outline="")
        estimate = Estimate.from_results(row, prepared, [result], settings.dump_sections(*RESULT_SETTING_NAMES))
        replace_files(
            out / row.name, build_result_files(estimate) | {"summary.json": encode_json(estimate.build_summary(result))}
        )


def main(out: Path) -> None:
    fitted = {name: fit_constant(name, *how) for name, how in CONSTANTS.items()}
    fitted |= {} if PUBLISHED else {"errors.unsurveyed": compute_level_errors()}
    list(get_pool().map(partial(write_cases, out, fitted), next(iter(fitted.values()))))
    subprocess.run(
        [sys.executable, DATA / "benchmark/score.py", "score", out, *["--published"] * PUBLISHED], check=True
    )


if __name__ == "__main__":
    main(Path("build/left-out"))
