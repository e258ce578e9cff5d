"""Levenberg–Marquardt, with its whole loop compiled.

It minimises Σ w r² + λ Σw Σ √(θ² + ε²) over the parameters θ. Each epoch solves (JᵀWJ + D + μI) δ = −g, where D is the
diagonal that turns the L1 term into reweighted least squares, and g is half the gradient. The damping and the
stopping rules are those of MATLAB's `trainlm`.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve

from icebed.settings.calibration import Solver
from icebed.training.fits import Stop
from icebed.training.folds import Rows
from icebed.training.network import Architecture, append_ones

MIN_DAMPING = 1e-20
VECTOR_WIDTH = 16
NUMERIC_OPTIONS = [name for name in Solver.model_fields if name != "precision"]
# JAX takes the options as values, so that one compiled program serves the first fits and the later ones.
jax.tree_util.register_pytree_node(
    Solver,
    lambda options: ([getattr(options, name) for name in NUMERIC_OPTIONS], None),
    lambda _, values: Solver.model_construct(**dict(zip(NUMERIC_OPTIONS, values))),
)


class Solution(NamedTuple):
    parameters: Array
    """Those with the lowest validation loss seen, or the last where there is no validation."""
    loss: Array
    """Their mean training loss, with the L1 term."""
    epochs: Array
    stop: Array
    """Why it stopped: a `Stop`."""


class _Point(NamedTuple):
    parameters: Array
    values: list[Array]
    loss: Array


class _State(NamedTuple):
    point: _Point
    damping: Array
    best: Solution
    best_validation: Array
    stalled: Array


def multiply_pairs(rows: Array) -> Array:
    """The product of each row with itself and each later row."""
    return jnp.concatenate([rows[i] * rows[i:] for i in range(len(rows))])


def compute_normal_products(
    network: Architecture, deltas: list[Array], values: list[Array], residuals: Array, input_pairs: Array
) -> Array:
    """[J r]ᵀ[J r], which holds both JᵀJ and Jᵀr.

    The first layer's block, the largest, has entries Σ (δᵢ δⱼ)(xₐ x_b). Both brackets are symmetric and the second
    never changes, so a third of the multiplications give all of it.
    """
    first, *later = network.compute_jacobian(deltas, values, jnp)
    rest = jnp.concatenate([*later, residuals])
    neurons, columns = network.shapes[0]
    by_pair = multiply_pairs(deltas[0]) @ input_pairs
    where = _index_pairs(neurons)[:, None, :, None] * by_pair.shape[1] + _index_pairs(columns)[None, :, None, :]
    corner = by_pair.ravel()[where.reshape(len(first), len(first))]
    side = jnp.concatenate([first, rest]) @ rest.T
    return jnp.block([[corner, side[: len(first)]], [side.T]])


def _index_pairs(size: int) -> np.ndarray:
    """Where `pairs` puts the product of rows i and j."""
    numbers = np.zeros((size, size), int)
    numbers[np.triu_indices(size)] = np.arange(size * (size + 1) // 2)
    return np.maximum(numbers, numbers.T)


def solve_fit(network: Architecture, options: Solver, start: Array, training: Rows, validation: Rows) -> Solution:
    """One fit. Validation rows of zero weight turn early stopping off."""
    root = jnp.sqrt(training.weights)
    total = jnp.maximum(training.weights.sum(), 1e-30)
    penalty = options.l1 * total
    validates = validation.weights.sum() > 0
    input_pairs = multiply_pairs(append_ones(training.inputs, jnp)).T
    # XLA's matrix product is a quarter faster when its columns fill whole vector registers.
    input_pairs = jnp.pad(input_pairs, ((0, 0), (0, -input_pairs.shape[1] % VECTOR_WIDTH)))
    identity = jnp.eye(network.size, dtype=start.dtype)

    def evaluate_point(parameters: Array) -> _Point:
        values = network.compute_activations(parameters, training.inputs, jnp)[1:]
        squares = jnp.sum(training.weights * (values[-1][0] - training.targets) ** 2)
        return _Point(parameters, values, squares + penalty * jnp.hypot(parameters, options.l1_rounding).sum())

    def compute_validation_loss(parameters: Array) -> Array:
        return jnp.sum(
            validation.weights * (network.compute_output(parameters, validation.inputs, jnp) - validation.targets) ** 2
        )

    def run_epoch(state: _State) -> _State:
        here = state.point
        values = [training.inputs, *here.values]
        residuals = root * (values[-1] - training.targets)
        products = compute_normal_products(
            network, network.compute_deltas(here.parameters, values, root), values, residuals, input_pairs
        )
        ridge = penalty / 2 / jnp.hypot(here.parameters, options.l1_rounding)
        curvature, gradient = products[:-1, :-1] + ridge * identity, products[-1, :-1] + ridge * here.parameters
        flat = 2 * jnp.linalg.norm(gradient) / total <= options.least_gradient

        def try_step(search: tuple[_Point, Array]) -> tuple[_Point, Array]:
            damping = search[1]
            step = cho_solve(cho_factor(curvature + damping * identity, lower=True), gradient)
            trial = evaluate_point(here.parameters - step)
            # A failed factorisation gives NaN, which is not lower.
            factor = jnp.where(trial.loss < here.loss, options.damping_down, options.damping_up)
            return trial, jnp.maximum(damping * factor.astype(damping.dtype), MIN_DAMPING)

        def is_searching(search: tuple[_Point, Array]) -> Array:
            return ~(search[0].loss < here.loss) & (search[1] <= options.greatest_damping) & ~flat

        point, damping = lax.while_loop(is_searching, try_step, (here, state.damping))
        moved = point.loss < here.loss
        checked = compute_validation_loss(point.parameters)
        better = moved & (~validates | (checked < state.best_validation))
        gained = ~validates | (checked < state.best_validation * (1 - options.least_gain))
        stalled = jnp.where(gained, 0, state.stalled + 1)
        epochs = state.best.epochs + moved
        stop = jnp.int32(Stop.RUNNING)
        for reason, met in (
            (Stop.EPOCHS, epochs >= options.epochs),
            (Stop.VALIDATION, stalled >= options.patience),
            (Stop.DAMPING, ~moved),
            (Stop.GRADIENT, flat),
        ):
            stop = jnp.where(met, jnp.int32(reason), stop)
        best = Solution(
            jnp.where(better, point.parameters, state.best.parameters),
            jnp.where(better, point.loss / total, state.best.loss),
            epochs,
            stop,
        )
        return _State(point, damping, best, jnp.where(better, checked, state.best_validation), stalled)

    first, zero = evaluate_point(start), jnp.int32(0)
    best = Solution(start, first.loss / total, zero, jnp.int32(Stop.RUNNING))
    state = _State(first, jnp.asarray(options.damping, start.dtype), best, compute_validation_loss(start), zero)
    return lax.while_loop(lambda state: state.best.stop == Stop.RUNNING, run_epoch, state).best


def is_cpu_backend() -> bool:
    return jax.default_backend() == "cpu"


@partial(jax.jit, static_argnames="network")
def solve_many(network: Architecture, options: Solver, starts: Array, training: Rows, validation: Rows) -> Solution:
    """A fit for each entry of the leading axis: one after another on a CPU, side by side on a GPU."""
    fit = partial(solve_fit, network, options)
    if is_cpu_backend():
        return lax.map(lambda problem: fit(*problem), (starts, training, validation))
    with jax.default_matmul_precision("highest"):
        return jax.vmap(fit)(starts, training, validation)
