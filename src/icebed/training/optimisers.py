"""Other ways to train the same network, for the studies and as references. jaxopt is used nowhere else."""

import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from icebed.training.folds import Rows
from icebed.training.network import Architecture

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jaxopt

Trainer = Callable[[Array, Rows], Array]
"""From a start and training rows to parameters."""


def build_residuals(network: Architecture) -> Callable[[Array, Rows], Array]:
    return lambda parameters, rows: (
        jnp.sqrt(rows.weights) * (network.compute_output(parameters, rows.inputs, jnp) - rows.targets)
    )


def build_gradient_descent(network: Architecture, epochs: int) -> Trainer:
    """Plain steepest descent on the mean squared error, with a backtracking line search."""

    def compute_loss(parameters: Array, rows: Rows) -> Array:
        return jnp.sum(build_residuals(network)(parameters, rows) ** 2) / rows.weights.sum()

    solver = jaxopt.GradientDescent(compute_loss, maxiter=epochs, tol=0, acceleration=False, implicit_diff=False)
    return jax.jit(lambda start, rows: solver.run(start, rows).params)


def build_widrow_hoff(learning_rate: float, epochs: int) -> Trainer:
    """The delta rule for one linear neuron, a row at a time."""

    def learn_row(parameters: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        inputs, target, weight = row
        padded = jnp.append(inputs, 1)
        return parameters + learning_rate * weight * (target - parameters @ padded) * padded, None

    def run_epochs(start: Array, rows: Rows) -> Array:
        table = (rows.inputs.T, rows.targets, rows.weights)
        return lax.fori_loop(0, epochs, lambda _, parameters: lax.scan(learn_row, parameters, table)[0], start)

    return jax.jit(run_epochs)


def build_jaxopt_lm(residuals: Callable[[Array, Rows], Array], epochs: int, **options: object) -> Trainer:
    """jaxopt's Levenberg–Marquardt, for exactly `epochs` iterations."""
    solver = jaxopt.LevenbergMarquardt(residuals, maxiter=epochs, tol=0, xtol=0, gtol=0, implicit_diff=False, **options)
    return jax.jit(lambda start, rows: solver.run(start, rows).params)
