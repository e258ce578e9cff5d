"""Scoring every fit, rejecting poor runs, and combining the rest."""

from typing import Any

import numpy as np

from icebed.arrays import Columns, Floats, Mask
from icebed.numerics.statistics import compute_correlation
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble
from icebed.settings import Settings
from icebed.settings.options import Training
from icebed.training.fits import Networks, Stop
from icebed.training.folds import PARTS, compute_run_factors, draw_folds


def score_run(training_set: TrainingSet, networks: Networks, settings: Training, seed: int) -> tuple[Columns, Columns]:
    """R and RMSE of thickness for each fit of one run, and the points behind the first fit's."""
    run = int(networks.run[0])
    drawn = draw_folds(training_set, settings, seed, run)
    fold, place = np.nonzero((drawn >= 0) & training_set.on_ice[drawn])
    rows = drawn[fold, place]
    outputs = networks.compute_outputs(settings.layers, training_set.predictors[rows])
    targets = np.broadcast_to(
        (training_set.targets * compute_run_factors(training_set, settings, seed, run))[rows], outputs.shape
    )
    output, target = (training_set.offset[rows] + training_set.gain[rows] * values for values in (outputs, targets))
    part = 2 - np.minimum((fold - networks.fold[:, None] + 1) % settings.folds, 2)
    uses = {name: part == i for i, name in enumerate(PARTS)} | {"all": part >= 0}
    scored = uses | {"modelled": uses["all"] & (rows < training_set.modelled)}
    scores = dict(
        zip((f"r_{name}" for name in scored), compute_correlation(output, target, np.array([*scored.values()])))
    )
    for name, use in uses.items():
        count = np.where(use.any(axis=1), use.sum(axis=1), np.nan)
        scores[f"rmse_{name}_m"] = np.sqrt(((output - target) ** 2 * use).sum(axis=1) / count)
    scatter = {"part": np.array(PARTS)[part[0]], "target_m": target[0], "output_m": output[0]}
    return scores, scatter | {"radar": rows >= training_set.modelled}


def score_fits(
    training_set: TrainingSet, networks: Networks, settings: Training, seed: int
) -> tuple[Columns, list[Columns]]:
    """The table of fits, and each run's scatter."""
    runs = [score_run(training_set, networks[networks.run == run], settings, seed) for run in np.unique(networks.run)]
    fits = {"run": networks.run, "fold": networks.fold, "epochs": networks.epochs, "loss": networks.loss}
    fits["stop"] = np.array([Stop(stop).name.lower() for stop in networks.stop])
    fits |= {name: np.concatenate([scores[name] for scores, _ in runs]) for name in runs[0][0]}
    return fits, [scatter for _, scatter in runs]


def build_ensemble(training_set: TrainingSet, networks: Networks, settings: Settings) -> Ensemble:
    """A run's combined R is the mean over its fits of R on all their rows; its estimate is their median.

    The median ignores a fit that has stalled, which in a bed can be off by hundreds of metres.
    Where every run is rejected the best is used all the same, and the result carries a caution.
    """
    training = settings.training
    fits, scatters = score_fits(training_set, networks, training, settings.seed)
    combined = np.nan_to_num(fits[f"r_{settings.ensemble.judged_on}"]).reshape(-1, training.folds).mean(axis=1)
    best = int(combined.argmax())
    accepted = combined >= max(settings.ensemble.least_r, combined[best] - settings.ensemble.within_best)
    used = accepted if settings.ensemble.use == "mean" and accepted.any() else np.arange(len(combined)) == best
    for name, values in {"run_r": combined, "accepted": accepted, "used": used}.items():
        fits[name] = np.repeat(values, training.folds)
    by_run, by_fold, at_radar = _predict_thickness(training_set, networks, used, training)
    facts: dict[str, Any] = {
        "fits": len(networks),
        "runs": len(combined),
        "runs_rejected": int((~accepted).sum()),
        "best_run": best + 1,
    }
    for name in (*PARTS, "all"):
        scored = fits[f"r_{name}"][fits["used"] & np.isfinite(fits[f"r_{name}"])]
        facts[f"r_{name}"] = float(scored.mean()) if len(scored) else None
    return Ensemble(
        thickness=np.maximum(by_run.mean(axis=1), 0),
        by_fold=by_fold,
        spread=_compute_departures(by_run[: training_set.modelled]),
        spread_by_fold=_compute_departures(at_radar),
        fits=fits,
        scatter=scatters[best],
        facts=facts,
    )


def _predict_thickness(
    training_set: TrainingSet, networks: Networks, used: Mask, settings: Training
) -> tuple[Floats, Floats, Floats]:
    """Thickness by each used run (rows, runs), by each fold's networks (folds, rows), and by each at the radar."""
    holds_out = training_set.radar_folds is not None and len(training_set.radar_folds) > 0
    folds = settings.folds * holds_out
    by_run, by_fold, at_radar = [], np.zeros((folds, len(training_set.points))), []
    middle = [(settings.folds - 1) // 2, settings.folds // 2]  # A sort gives the median faster than `np.median`.
    for run in np.flatnonzero(used | holds_out):
        outputs = networks[networks.run == run + 1].compute_outputs(settings.layers, training_set.predictors)
        if used[run]:
            by_run.append(training_set.offset + training_set.gain * np.sort(outputs, axis=0)[middle].mean(axis=0))
        thickness = training_set.offset + training_set.gain * outputs[:folds]
        by_fold += thickness / len(used)
        at_radar.append(thickness[:, training_set.modelled :])
    return np.stack(by_run, -1), np.maximum(by_fold, 0), np.stack(at_radar, -1)


def _compute_departures(by_run: Floats) -> Floats:
    return ((by_run - by_run.mean(axis=-1, keepdims=True)) / np.sqrt(by_run.shape[-1])).astype(np.float32)
