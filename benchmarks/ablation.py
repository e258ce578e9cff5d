"""What each part of the default method earns: the change in RMSE without it, as a geometric mean over glaciers."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cases import DATA, SCENARIOS, build_settings, list_glaciers, load_case, score_cases, tabulate_scores

from icebed.methods.icebed.transfer import LevelTransfer, measure_level
from icebed.settings import Settings
from icebed.settings.calibration import PriorPerturbations

PHYSICS, PROCESS = "targets.physics.", "kriging.process."
WITHOUT: dict[str, dict[str, Any]] = {
    "stress": {PHYSICS + "stress_power": 0},
    "the rule for plateaus": {PHYSICS + "plateau_slope": 1e-3},
    "flux": {PHYSICS + "flux_power": 0},
    "the spread half of the flux": {PHYSICS + "routed_share": 1},
    "the routed half of the flux": {PHYSICS + "routed_share": 0},
    "slope": {PHYSICS + "slope_power": 0},
    "enclosure": {PHYSICS + "enclosure_power": 0},
    "convexity": {PHYSICS + "convexity": 0},
    "divides": {PHYSICS + "open_edges": False},
    "gentle margins": {PHYSICS + "margin_steepness": 8},
    "the runs' own physics": {f"targets.doubts.{term}": 0 for term in PriorPerturbations.model_fields},
    "the covariance's term for margins": {PROCESS + "margin": 0},
    "its local part": {PROCESS + "local": 0},
    "its stretch along the flow": {PROCESS + "along_flow": 1},
    "its traits": {PROCESS + trait: 0 for trait in ("centrality", "slope", "convexity", "height", "bulge")},
}
OPTIONAL = [
    ("aletsch", "velocity", "aletsch/aletsch_speed.tif"),
    ("aletsch", "dhdt", "aletsch/aletsch_dhdt.tif"),
    ("south_glacier", "mass_balance", "south_glacier/mb_SouthGlacier.tif"),
]


def compute_level(settings: Settings) -> float:
    return float(score_cases(settings, ["none"], network=False).level.mean())


def rescale_settings(changes: dict[str, Any]) -> Settings:
    """With the scale that keeps the mean thickness at the radar, so that a part is not credited with the scale."""
    settings = build_settings(changes)
    if not any(name.startswith(PHYSICS) for name in changes):
        return settings
    factor = np.exp(compute_level(Settings()) - compute_level(settings))
    return build_settings(changes | {PHYSICS + "scale_m": factor * settings.targets.physics.scale_m})


def print_row(label: str, table: Any, base: Any) -> None:
    change = np.exp((table.log_rmse - base.log_rmse).dropna().groupby("scenario").mean()) - 1
    print(f"| {label} | {' | '.join(f'{change[s]:+.1%}' if s in change else '' for s in SCENARIOS)} |", flush=True)


def main() -> None:
    default, every = Settings(), list(SCENARIOS)
    print(f"| Change in RMSE | {' | '.join(every)} |\n|---|{'---|' * len(every)}")
    bare, full = score_cases(default, every, network=False), score_cases(default, every)
    print_row("With the runs' formulas in place of the networks", bare, full)
    for part, changes in WITHOUT.items():
        print_row(f"Without {part}", score_cases(rescale_settings(changes), every, network=False), bare)
    for glacier, column, path in OPTIONAL:
        cases = [
            load_case(glacier, s, **{column: str(DATA / "samples" / path)}) for each in SCENARIOS.values() for s in each
        ]
        print_row(
            f"With `{column}` ({glacier})", tabulate_scores([case.score(*case.run(default)) for case in cases]), full
        )
    levels = {
        name: measure_level(name, load_case(name, "all").run(default, network=False)[0]) for name in list_glaciers()
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name in list_glaciers():
            others = LevelTransfer([level for other, level in levels.items() if level and other != name])
            (saved := Path(directory, f"{name}.json")).write_text(others.to_json())
            rows.append(load_case(name, "none").score(*load_case(name, "none").run(default, False, str(saved))))
    print_row("With transfer from all the other glaciers", tabulate_scores(rows), bare)


if __name__ == "__main__":
    main()
