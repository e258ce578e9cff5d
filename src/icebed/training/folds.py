"""The rows of each fit, scaled and weighted. Nothing here needs JAX."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icebed.arrays import Floats, Indices, Mask
from icebed.records.training_set import TrainingSet, make_generator
from icebed.settings.options import Training
from icebed.training.fits import Networks
from icebed.training.network import Architecture

if TYPE_CHECKING:
    import jax

MAX_LEVEL = 100
MIN_FACTOR = 0.05
FIRST_RUN = 0
"""Its fits, the first fits, give the other runs their starts. Its rows are modelled ones that no other run draws."""
PARTS = ("training", "validation", "test")


class Rows[Array: (Floats, "jax.Array")](NamedTuple):
    inputs: Array
    """(..., predictors, rows)"""
    targets: Array
    weights: Array


def get_architecture(training_set: TrainingSet, settings: Training) -> Architecture:
    return Architecture.parse(training_set.predictors.shape[1], settings.layers)


def draw_folds(training_set: TrainingSet, settings: Training, seed: int, run: int) -> Indices:
    """A run's rows as (folds, slots), with -1 in empty slots. The slots are padded to a few sizes."""
    random, folds, modelled = make_generator(seed, training_set.model, run), settings.folds, training_set.modelled
    max_count = max(settings.max_rows // folds, 2)
    radar = random.permutation(0 if run == FIRST_RUN else len(training_set.radar_weights))
    fold_of: Indices = (np.arange(len(radar)) + random.integers(folds)) % folds
    if training_set.radar_folds is not None:
        fold_of = training_set.radar_folds[radar]
    room = max(round(max_count * settings.radar_rows), 1)
    cells = _list_modelled_rows(training_set, settings, seed, run)
    cells = random.choice(cells, min(len(cells), folds * max_count), replace=False)
    needed = -(-len(cells) // folds) + min(room, int(np.bincount(fold_of, minlength=1).max()))
    drawn = np.full((folds, min(max_count, compute_padded_size(needed))), -1)
    for fold, hand in enumerate(drawn):
        rows = np.concatenate([modelled + radar[fold_of == fold][:room], cells[fold::folds]])[: len(hand)]
        hand[: len(rows)] = rows
    return drawn


def _list_modelled_rows(training_set: TrainingSet, settings: Training, seed: int, run: int) -> Indices:
    """Those that a run may draw. The first fits have their own, so that no fit starts with its test rows learnt."""
    rows = np.arange(training_set.modelled)
    if not settings.warm_epochs:
        return rows
    first = _reserve_rows(seed, training_set.modelled, min(settings.max_rows, training_set.modelled // 2))
    return rows[first if run == FIRST_RUN else ~first]


@lru_cache(maxsize=4)
def _reserve_rows(seed: int, rows: int, count: int) -> Mask:
    return make_generator(seed, "abt").permutation(rows) < count


def compute_padded_size(rows: int) -> int:
    """JAX compiles once for each shape, so rows are padded to three sizes a doubling, or to steps of 32 if finer."""
    doublings = np.log2(max(rows / 8, 1))
    return min(8 * int(np.ceil(2 ** (np.ceil(3 * doublings) / 3))), rows + -rows % 32)


def split_folds(drawn: Indices) -> list[Indices]:
    """For each fit of a run, its training, validation and test rows: fold k tests and fold k + 1 validates."""
    order = (np.arange(len(drawn))[:, None] + np.arange(len(drawn))) % len(drawn)
    return [drawn[order[:, 2:]].reshape(len(drawn), -1), drawn[order[:, 1]], drawn]


class RunFits(NamedTuple):
    """All that the solver needs for a run's fits, with an entry for each on the first axis."""

    starts: Floats
    training: Rows
    validation: Rows
    centres: Floats
    scales: Floats


def prepare_fits(
    training_set: TrainingSet, settings: Training, seed: int, run: int, first: Networks | None = None
) -> RunFits:
    """No test row enters a fit's scaling or weights. Each fold starts from its fit in `first`, if that is given."""
    network, precision = get_architecture(training_set, settings), settings.solver.precision
    training, validation, _ = split_folds(draw_folds(training_set, settings, seed, run))
    seen = np.hstack([training, validation])
    used, radar = seen >= 0, seen >= training_set.modelled
    # An empty place repeats the fit's first row, with no weight, so that it moves no extreme.
    seen = np.where(used, seen, seen[np.arange(len(seen)), used.argmax(axis=1), None])
    weights = np.where(used, np.r_[np.ones(training_set.modelled), training_set.radar_weights][seen], 0)
    targets = _scale_to_modelled_level(training_set, seen, weights, radar)
    targets = targets * compute_run_factors(training_set, settings, seed, run)[seen]
    # (fits, predictors and target, rows), with the rows side by side in memory, which is faster to scale.
    table = np.stack([*(column[seen] for column in training_set.predictors.T), targets], axis=1)
    centres, scales = _compute_scaling(table, network, settings.headroom)
    if first:
        centres[:, :-1], scales[:, :-1] = first.centres[:, :-1], first.scales[:, :-1]
    starts = first.parameters if first else _draw_starts(network, seed, training_set.model, run, settings.folds)
    table = ((table - centres[..., None]) / scales[..., None]).astype(precision)
    weights = _weight_radar(weights, radar, settings.radar_weight * training_set.radar_trust).astype(precision)

    def slice_rows(part: slice) -> Rows:
        return Rows(inputs=table[:, :-1, part], targets=table[:, -1, part], weights=weights[:, part])

    return RunFits(
        starts=starts.astype(precision),
        training=slice_rows(slice(training.shape[1])),
        validation=slice_rows(slice(training.shape[1], None)),
        centres=centres,
        scales=scales,
    )


def compute_run_factors(training_set: TrainingSet, settings: Training, seed: int, run: int) -> Floats:
    """What a run's own physics multiplies each row's target by. Over all the runs, the mean is one."""
    if training_set.doubts is None or run == FIRST_RUN:
        return np.ones(len(training_set.targets))
    draws = _draw_perturbations(seed, settings.runs, training_set.doubts.shape[1])
    return np.maximum(1 + training_set.doubts @ draws[run - 1], MIN_FACTOR)


@lru_cache(maxsize=8)
def _draw_perturbations(seed: int, runs: int, terms: int) -> Floats:
    """(runs, terms), made to have no mean, a variance of one and no correlation, as far as so few runs can."""
    draws = make_generator(seed, "abt", 0).uniform(size=(runs, terms))
    left, sizes, right = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    return np.sqrt(runs) * (left * (sizes > 1e-9)) @ right


def _scale_to_modelled_level(training_set: TrainingSet, seen: Indices, weights: Floats, radar: Mask) -> Floats:
    """Each fit's targets. Where the set asks for it, its radar is scaled to the mean that is modelled there."""
    targets = training_set.targets[seen]
    if training_set.radar_expected is None or not radar.any():
        return targets
    expected = np.r_[np.zeros(training_set.modelled), training_set.radar_expected][seen]
    level = (weights * expected).sum(axis=1) / np.maximum((weights * radar * targets).sum(axis=1), 1e-30)
    return targets * np.where(radar, np.minimum(level, MAX_LEVEL)[:, None], 1)


def _compute_scaling(table: Floats, network: Architecture, headroom: float) -> tuple[Floats, Floats]:
    """Centres and scales that put each predictor within ±1, and the target within a fraction of the output's range."""
    low, high = table.min(axis=2), table.max(axis=2)
    centres, scales = (high + low) / 2, np.where(high > low, (high - low) / 2, 1)
    middle, reach = network.output_range
    scales[:, -1] /= reach * headroom
    centres[:, -1] -= middle * scales[:, -1]
    return centres, scales


def _weight_radar(weights: Floats, radar: Mask, fraction: float) -> Floats:
    """The weights, with the radar's raised until it has this fraction of each fit's loss."""
    radar_total, others = (weights * radar).sum(axis=1), (weights * ~radar).sum(axis=1)
    lift = others * fraction / (1 - fraction) / np.maximum(radar_total, 1e-30)
    return np.where(radar, weights * lift[:, None], weights)


@lru_cache(maxsize=128)
def _draw_starts(network: Architecture, seed: int, model: str, run: int, folds: int) -> Floats:
    return np.array([network.draw_start(make_generator(seed, model, run, fold + 1)) for fold in range(folds)])
