"""Training a model's runs and folds, with the same result however they are shared out."""

import os
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from icebed.files import compute_digest, get_cache_directory
from icebed.records.training_set import TrainingSet
from icebed.settings.calibration import Solver
from icebed.settings.options import Training
from icebed.training.fits import Networks
from icebed.training.folds import FIRST_RUN, get_architecture, prepare_fits
from icebed.training.solver import is_cpu_backend, solve_many

XLA_FLAGS = {
    "xla_cpu_prefer_vector_width": 512,
    # A GPU's sums are repeatable only without atomic additions, and without kernels chosen by their timing.
    "xla_gpu_exclude_nondeterministic_ops": "true",
    "xla_gpu_autotune_level": 0,
}
WARM_DAMPING = 0.1
"""The first damping of a fit that starts near its minimum."""
STALLED_FACTOR = 10


def configure_jax() -> None:
    """Give each fit one core, so that its sums keep their order, and keep compiled code. Call before JAX computes."""
    os.environ["PJRT_NPROC"] = "1"
    # Otherwise each process takes three quarters of a GPU's memory, and the next job on it finds none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    given = os.environ.get("XLA_FLAGS", "")
    ours = [f"--{name}={value}" for name, value in XLA_FLAGS.items() if name not in given]
    os.environ["XLA_FLAGS"] = " ".join([*ours, given]).strip()
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if not jax.config.values["jax_compilation_cache_dir"]:
        # Code compiled for one kind of processor can crash another, and a cluster's nodes share their home directories.
        processor = compute_digest(np.show_config("dicts")["SIMD Extensions"])
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "jax" / processor))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def replace_stalled(first: Networks) -> Networks:
    """A first fit that has stalled would spoil its fold in every run, so the best one takes its place."""
    stalled = first.loss > STALLED_FACTOR * np.median(first.loss)
    return first[np.where(stalled, first.loss.argmin(), np.arange(len(first)))]


def train_networks(
    training_set: TrainingSet,
    settings: Training,
    seed: int,
    runs: Iterable[int] | None = None,
    folds: Iterable[int] | None = None,
) -> Networks:
    """The fits of some runs and folds, which count from 1; by default all. Each job makes the same first fits."""
    every_run, every_fold = range(1, settings.runs + 1), range(1, settings.folds + 1)
    runs, folds = list(runs or every_run), list(folds or every_fold)

    def fit_runs(group: Sequence[int], options: Solver, first: Networks | None = None) -> Networks:
        by_run = [prepare_fits(training_set, settings, seed, run, first) for run in group]
        starts, training, validation, centres, scales = jax.tree.map(lambda *parts: np.concatenate(parts), *by_run)
        run, fold = np.repeat(group, settings.folds), np.tile(every_fold, len(group))
        # Fits that another job does have no weight and stop at once, so one compiled program serves every packing.
        training.weights[~((run == FIRST_RUN) | np.isin(run, runs) & np.isin(fold, folds))] = 0
        with jax.enable_x64(options.precision == "float64"):
            try:
                found = solve_many(get_architecture(training_set, settings), options, starts, training, validation)
            except jax.errors.JaxRuntimeError as error:
                # XLA gives its status only as the start of the message.
                raise MemoryError(error) if str(error).startswith("RESOURCE_EXHAUSTED") else error from None
        return Networks(run=run, fold=fold, centres=centres, scales=scales, **jax.device_get(found)._asdict())

    first, options = None, settings.solver
    if settings.warm_epochs:
        first = replace_stalled(fit_runs([FIRST_RUN], options))
        options = options.model_copy(update={"epochs": settings.warm_epochs, "damping": WARM_DAMPING})
    # A GPU gets all the runs side by side, in the same shape whatever the packing.
    groups = [[run] for run in runs] if is_cpu_backend() else [list(every_run)]
    networks = Networks.join([fit_runs(group, options, first) for group in groups])
    return networks[np.isin(networks.run, runs) & np.isin(networks.fold, folds)]
