"""The accuracy benchmark's cases, run in memory. ICEBED_DATA names the directory that holds benchmark/ and samples/."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from icebed.arrays import Floats
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.numerics.masks import to_raster
from icebed.records.site import Radar, Site
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble, PreparedGlacier, Result
from icebed.settings import Settings, merge_config, resolve_settings
from icebed.sites.load import load_site
from icebed.stages import Options, compute_value, prepare_site
from icebed.synthetic import ValleyGlacier

DATA = Path(os.environ.get("ICEBED_DATA", Path(__file__).parents[2] / "shared"))
GLACIERS = DATA / "benchmark/glaciers"
SCENARIOS = {"none": ["none"], "sparse": ["sparse1", "sparse2"], "bands": ["bands1", "bands2"], "tongue": ["tongue"]}
PAPER_GLACIER = ValleyGlacier(length=9000, half_width=1040, depth=200, bend=400)
"""As large as the paper's: 15.5 km²."""


def list_glaciers() -> list[str]:
    return sorted(path.parent.name for path in GLACIERS.glob("*/measured.csv"))


def get_published_cells(glacier: str) -> dict[str, str]:
    """Return the cells `prior` and `velocity`, as the scorer's `--published` gives them, or none."""
    directory = GLACIERS / glacier
    cells = {"prior": f"{directory}/consensus.tif|{directory}/millan.tif", "velocity": f"{directory}/velocity.tif"}
    return cells if (directory / "consensus.tif").exists() else {}


@cache
def read_glacier_table() -> pd.DataFrame:
    return pd.read_csv(GLACIERS / "about.csv", index_col="glacier").fillna("")


def build_settings(changes: dict[str, Any]) -> Settings:
    """The defaults, with settings changed by dotted name."""
    nested = (reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), v) for name, v in changes.items())
    return resolve_settings(reduce(merge_config, nested, {}))


@dataclass(frozen=True)
class Case:
    glacier: str
    split: str
    site: Site
    """With the given radar."""
    points: Floats
    thickness: Floats
    """The radar that is scored."""

    def sample_map(self, values: Floats) -> Floats:
        """As the benchmark's scorer reads a map: the cell under each point, and zero for no data."""
        return to_raster(values, self.site.ice, 0)[self.site.grid.find_cells(self.points)]

    def run(
        self, settings: Settings, network: bool = True, transfer_path: str | None = None
    ) -> tuple[PreparedGlacier, Result]:
        """Without the network, its target stands in for it."""
        prepared, models = prepare_site(self.site, None, settings)
        model = "aat" if "aat" in models else "abt"
        values: dict[str, Any] = {"prepared": prepared, "training_sets": {model: models[model]}}
        values["options"] = Options(transfer_path=transfer_path)
        if not network:
            values["ensembles"] = {model: _build_target_ensemble(models[model], settings)}
        return prepared, compute_value("results", values, settings)[model]

    def score(self, _prepared: PreparedGlacier, result: Result) -> dict[str, Any]:
        error = self.sample_map(result.thickness) - self.thickness
        low, high = map(self.sample_map, result.interval)
        return {
            "glacier": self.glacier,
            "scenario": self.split.rstrip("12"),
            "mse": np.mean(error**2),
            "level": np.log1p(error.mean() / self.thickness.mean()),
            "covered": np.mean((low <= self.thickness) & (self.thickness <= high)),
        }


def _build_target_ensemble(training_set: TrainingSet, settings: Settings) -> Ensemble:
    """What perfect networks would give."""
    thickness, modelled = training_set.offset + training_set.gain * training_set.targets, training_set.modelled
    doubts = np.empty((modelled, 0)) if training_set.doubts is None else training_set.doubts[:modelled]
    return Ensemble(
        thickness=thickness,
        by_fold=np.tile(thickness, (settings.training.folds, 1)),
        spread=thickness[:modelled, None] * doubts,
        spread_by_fold=np.empty((settings.training.folds, len(thickness) - modelled, 0)),
        fits={},
        scatter={},
        facts={"runs": 1, "runs_rejected": 0},
    )


@cache
def load_case(glacier: str, split: str, **columns: str) -> Case:
    """`split` may also be `all`. `columns` are further cells of the sheet."""
    directory = GLACIERS / glacier
    joined, terminus = directory / "with_neighbours.gpkg", read_glacier_table().terminus[glacier] or None
    outline = {"outline": str(joined), "id": "#1"} if joined.exists() else {"outline": str(directory / "outline.gpkg")}
    row = Glacier.model_validate({"name": glacier, "terminus": terminus, **outline, **columns})
    site, table = load_site(row, [str(directory / "dem.tif")], Settings()), pd.read_csv(directory / "measured.csv")
    points = np.column_stack(
        get_transformer(LONLAT, site.grid.crs).transform(table.lon.to_numpy(), table.lat.to_numpy())
    )
    given = table[split].to_numpy() == 1 if split in table else np.full(len(table), split == "all")
    thickness = table.thickness.to_numpy(float)
    radar = Radar(points[given], thickness[given], *np.full((3, given.sum()), np.nan))
    if site.whole:
        site, radar = replace(site, whole=replace(site.whole, radar=radar)), radar[site.contains(radar.points)]
    return Case(glacier, split, replace(site, radar=radar), points[~given], thickness[~given])


def score_cases(
    settings: Settings, scenarios: list[str], network: bool = True, published: bool = False
) -> pd.DataFrame:
    """Return a row for each scenario and glacier. `published` takes the glaciers that have maps, with those."""
    glaciers = [name for name in list_glaciers() if not published or get_published_cells(name)]
    cases = [(name, split) for name in glaciers for each in scenarios for split in SCENARIOS[each]]
    return tabulate_scores(list(get_pool().map(partial(_score_case, settings, network, published), cases)))


def _score_case(settings: Settings, network: bool, published: bool, case: tuple[str, str]) -> dict[str, Any]:
    with threadpool_limits(1):
        loaded = load_case(*case, **get_published_cells(case[0]) if published else {})
        return loaded.score(*loaded.run(settings, network))


@cache
def get_pool() -> ProcessPoolExecutor:
    """JAX cannot be forked."""
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


def tabulate_scores(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).groupby(["scenario", "glacier"]).mean()
    return table.assign(log_rmse=np.log(table.mse) / 2)
