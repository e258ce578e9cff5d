"""icebed's Levenberg–Marquardt beside jaxopt's and SciPy's MINPACK, on one core.

All fit the paper's 4-8-1 network to the same 1,449 rows of a real task, from the same starts, for the same number of
iterations. The fastest setting of any peer is set against icebed's fastest whose loss is as good as the peers' best
(within TOLERANCE, by the median over the starts). Compilation is left out.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.optimize import leastsq
from threadpoolctl import threadpool_limits

from icebed.arrays import Floats
from icebed.inputs.sheet import Glacier
from icebed.settings import PRESETS, resolve_settings
from icebed.settings.calibration import Solver
from icebed.sites.load import load_site
from icebed.stages import prepare_site
from icebed.synthetic import ValleyGlacier
from icebed.training import optimisers
from icebed.training.folds import Rows
from icebed.training.network import Architecture
from icebed.training.runs import configure_jax
from icebed.training.solver import solve_many

ROWS, STARTS, ITERATIONS, REPEATS, TOLERANCE = 1449, 20, 50, 3, 1.25
PAPER = resolve_settings({"method": "haq2021"})
NETWORK = Architecture.parse(4, "8T-1T")


def build_problem() -> Rows:
    """The demo glacier's predictors and extrapolated bed, scaled as for training."""
    with tempfile.TemporaryDirectory() as directory:
        ValleyGlacier().write_files(Path(directory))
        glacier = Glacier(name="demo", outline=f"{directory}/outline.gpkg")
        training_set = prepare_site(load_site(glacier, [f"{directory}/dem.tif"], PAPER), None, PAPER)[1]["abt"]
    table = (
        np.random.default_rng(0).permutation(np.column_stack([training_set.predictors, training_set.targets]))[:ROWS].T
    )
    table = 2 * (table - table.min(axis=1, keepdims=True)) / np.ptp(table, axis=1, keepdims=True) - 1
    return Rows(np.ascontiguousarray(table[:4]), 0.8 * table[4], np.ones(ROWS))


def cast_rows(rows: Rows, precision: str) -> Rows:
    return Rows(*(part.astype(precision) for part in rows))


def build_icebed_solver(starts: Floats, rows: Rows, preset: Solver) -> Callable[[], Any]:
    options, precision = (
        preset.model_copy(update={"epochs": ITERATIONS, "l1": 0, "least_gradient": 0}),
        preset.precision,
    )
    training = Rows(*(np.repeat(part[None], STARTS, axis=0) for part in cast_rows(rows, precision)))
    nothing = Rows(*(0 * part[..., :1] for part in training))

    def run_solver() -> Any:
        found = solve_many(NETWORK, options, starts.astype(precision), training, nothing)
        assert (np.asarray(found.epochs) == ITERATIONS).all(), "a fit stopped early, which would flatter its time"
        return found.parameters

    return run_solver


def compute_with_matmul(parameters: Any, rows: Rows) -> Any:
    """The network as it is usually written. icebed writes the sums out, which speeds jaxopt's Jacobian too."""
    values = rows.inputs
    for matrix in NETWORK.split_matrices(parameters):
        values = jax.numpy.tanh(matrix[:, :-1] @ values + matrix[:, -1:])
    return values[0] - rows.targets


def build_jaxopt_solver(
    starts: Floats, rows: Rows, precision: str, residuals: Any, **options: Any
) -> Callable[[], Any]:
    fit, data = optimisers.build_jaxopt_lm(residuals, ITERATIONS, **options), jax.device_put(cast_rows(rows, precision))
    return lambda: [fit(start, data) for start in starts.astype(precision)]


def build_minpack_solver(starts: Floats, rows: Rows, scaled: bool) -> Callable[[], Any]:
    """With the analytic Jacobian in MINPACK's own layout. Its limit counts rejected steps too, which favours it."""

    def compute_jacobian(parameters: Floats) -> Floats:
        values = NETWORK.compute_activations(parameters, rows.inputs)
        return np.vstack(NETWORK.compute_jacobian(NETWORK.compute_deltas(parameters, values, rows.weights), values))

    fit = partial(
        leastsq,
        lambda parameters: NETWORK.compute_output(parameters, rows.inputs) - rows.targets,
        Dfun=compute_jacobian,
        col_deriv=True,
        full_output=True,
        maxfev=ITERATIONS + 1,
        ftol=0,
        xtol=0,
        diag=None if scaled else np.ones(NETWORK.size),
    )
    return lambda: [fit(start)[0] for start in starts]


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    configure_jax()
    threadpool_limits(1)
    rows = build_problem()
    starts = np.array([NETWORK.draw_start(np.random.default_rng(seed)) for seed in range(STARTS)])
    starts[:, -9:] /= 10  # A first step that saturates the output neuron would end its fit before the last iteration.
    entries: dict[tuple[str, str], Callable[[], Callable[[], Any]]] = {}
    for method in PRESETS:
        preset = resolve_settings({"method": method}).training.solver
        entries["icebed", f"{preset.precision} {method}"] = partial(build_icebed_solver, starts, rows, preset)
    for precision in ("float64", "float32"):
        for name, residuals in (
            ("jaxopt", compute_with_matmul),
            ("jaxopt on icebed's network", optimisers.build_residuals(NETWORK)),
        ):
            for solver in ("cholesky", "lu", "cg"):
                how = {} if solver == "cg" else {"solver": solver, "materialize_jac": True}
                entries[name, f"{precision} {solver}"] = partial(
                    build_jaxopt_solver, starts, rows, precision, residuals, **how
                )
    for scaled in (True, False):
        entries["MINPACK", f"float64 {'scaled' if scaled else 'unscaled'}"] = partial(
            build_minpack_solver, starts, rows, scaled
        )
    measured = {}
    for (name, setting), make in entries.items():
        with jax.enable_x64("float64" in setting):
            run, times = make(), []
            for _ in range(1 + (1 if "cg" in setting else REPEATS)):
                began = time.perf_counter()
                found = np.array(jax.block_until_ready(run()), float)
                times.append(time.perf_counter() - began)
        loss = float(np.median(np.mean((NETWORK.compute_output(found, rows.inputs) - rows.targets) ** 2, axis=1)))
        measured[name, setting] = (min(times[1:]) / STARTS / ITERATIONS * 1e3, loss)
        print(f"{name:27} {setting:18} {measured[name, setting][0]:7.3f} ms an iteration, median loss {loss:.3e}")
    best_loss = np.nanmin([loss for _, loss in measured.values()])
    fastest: dict[str, float] = {}
    for (name, _), (ms, loss) in measured.items():
        # A peer counts unless it broke down. icebed counts only if its loss is as good as anyone's.
        if loss <= (TOLERANCE * best_loss if name == "icebed" else np.inf):
            fastest[name] = min(ms, fastest.get(name, np.inf))
    if "icebed" not in fastest:
        raise SystemExit("icebed's loss is worse than the best peer's.")
    own = fastest.pop("icebed")
    for name, ms in fastest.items():
        print(f"{ms / own:.1f} times as fast as {name}")
    print(f"speed-up: {min(fastest.values()) / own:.1f}")


if __name__ == "__main__":
    main()
