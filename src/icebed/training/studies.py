"""The paper's three studies, on ABT: the network's shape, the training set's size, and the optimiser."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from icebed.arrays import Columns, to_columns
from icebed.records.training_set import TrainingSet
from icebed.settings import Settings
from icebed.settings.options import Training
from icebed.training import optimisers
from icebed.training.ensemble import score_fits
from icebed.training.fits import Networks, Stop
from icebed.training.folds import PARTS, Rows, get_architecture, prepare_fits
from icebed.training.runs import train_networks


def run_studies(training_set: TrainingSet, settings: Settings) -> dict[str, Columns]:
    study, seed = settings.studies, settings.seed
    # Every trial has random starts: a first fit would lend it other rows, and Levenberg–Marquardt's work.
    base = settings.training.model_copy(update={"runs": study.runs, "warm_epochs": 0})

    def run_trial(training: Training, fit: Callable[[TrainingSet, Training, int], Networks]) -> dict[str, Any]:
        # This compiles, so that the time below is the training's.
        fit(training_set, training.model_copy(update={"runs": 1}), seed)
        began = time.perf_counter()
        networks = fit(training_set, training, seed)
        seconds = time.perf_counter() - began
        fits, _ = score_fits(training_set, networks, training, seed)
        names = [*(f"r_{part}" for part in (*PARTS, "all")), "rmse_training_m", "rmse_test_m", "epochs"]
        means = {name: float(np.ma.masked_invalid(fits[name]).filled(0).mean()) for name in names}
        return means | {"seconds_a_fit": seconds / len(networks)}

    def describe_network(training: Training) -> dict[str, Any]:
        network = get_architecture(training_set, training)
        return {"network": f"{network.inputs}x-{training.layers}", "parameters": network.size}

    linear = base.model_copy(update={"layers": "1L"})
    delta_rule = _wrap_optimiser(optimisers.build_widrow_hoff(study.learning_rate, study.epochs), study.epochs)
    growing = [describe_network(linear) | {"rule": "Widrow-Hoff"} | run_trial(linear, delta_rule)]
    for layers in study.layers:
        grown = base.model_copy(update={"layers": layers})
        growing.append(describe_network(grown) | {"rule": "Levenberg-Marquardt"} | run_trial(grown, train_networks))

    sizes = []
    for fraction in study.shares:
        rows = max(round(fraction * min(len(training_set.points), base.max_rows)), 2 * base.folds)
        sizes.append(
            {"share": fraction, "rows": rows} | run_trial(base.model_copy(update={"max_rows": rows}), train_networks)
        )

    descent = _wrap_optimiser(
        optimisers.build_gradient_descent(get_architecture(training_set, base), study.epochs), study.epochs
    )
    compared = [
        {"optimiser": "Levenberg-Marquardt"} | run_trial(base, train_networks),
        {"optimiser": "gradient descent"} | run_trial(base, descent),
    ]
    return {"networks": to_columns(growing), "training_size": to_columns(sizes), "optimisers": to_columns(compared)}


def _wrap_optimiser(trainer: optimisers.Trainer, epochs: int) -> Callable[[TrainingSet, Training, int], Networks]:
    """Like `train`, on the same rows and starts, with another optimiser and no early stopping."""

    def fit_runs(training_set: TrainingSet, settings: Training, seed: int) -> Networks:
        groups, ones = [], np.ones(settings.folds, int)
        for run in range(1, settings.runs + 1):
            starts, rows, _, centres, scales = prepare_fits(training_set, settings, seed, run)
            with jax.enable_x64(settings.solver.precision == "float64"):
                found = np.array([trainer(start, Rows(*fold)) for start, *fold in zip(starts, *rows)])
            outcome = (epochs * ones, Stop.EPOCHS * ones, np.nan * ones)
            groups.append(Networks(run * ones, ones.cumsum(), found, centres, scales, *outcome))
        return Networks.join(groups)

    return fit_runs
