import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares, minimize

from icebed.settings.calibration import Solver
from icebed.training import optimisers
from icebed.training.fits import Stop
from icebed.training.folds import Rows
from icebed.training.network import Architecture, append_ones
from icebed.training.solver import compute_normal_products, multiply_pairs, solve_fit, solve_many

EXACT = Solver(epochs=500, l1=0, least_gain=0, least_gradient=1e-10)
NO_ROWS = Rows(np.zeros((2, 1)), np.zeros(1), np.zeros(1))
NETWORK = Architecture.parse(2, "2T-1L")
TRUE = np.array([1.5, -0.5, 0.2, -0.4, 1.2, -0.3, 0.8, -0.6, 0.1])
fit = jax.jit(solve_fit, static_argnums=(0, 1))


@pytest.fixture(autouse=True)
def _double():
    with jax.enable_x64(True):
        yield


def build_noisy_rows(count=300, seed=0, noise=0.02):
    random = np.random.default_rng(seed)
    inputs = random.uniform(-1, 1, (2, count))
    return Rows(
        inputs, NETWORK.compute_output(TRUE, inputs) + random.normal(0, noise, count), random.uniform(0.2, 2, count)
    )


def compute_residuals(parameters, rows):
    return np.sqrt(rows.weights) * (NETWORK.compute_output(parameters, rows.inputs) - rows.targets)


@pytest.mark.parametrize("layers", ["8T-1T", "1L", "3S-1S", "5T-4S-2L-1T"])
def test_jacobian_and_its_products_match_jacfwd(layers):
    network, random = Architecture.parse(4, layers), np.random.default_rng(1)
    parameters, inputs, scale, misfit = network.draw_start(random), random.normal(size=(4, 30)), *random.random((2, 30))
    expected = jax.jacfwd(lambda p: scale * network.compute_output(p, inputs, jnp))(parameters).T
    values = network.compute_activations(parameters, inputs)
    deltas = network.compute_deltas(parameters, values, scale)
    np.testing.assert_allclose(np.vstack(network.compute_jacobian(deltas, values)), expected, atol=1e-12)
    stacked = np.vstack([expected, misfit])
    products = compute_normal_products(network, deltas, values, misfit[None], multiply_pairs(append_ones(inputs)).T)
    np.testing.assert_allclose(products, stacked @ stacked.T, atol=1e-10)


def test_weighted_minimum_matches_scipy_and_jaxopt():
    rows, start = build_noisy_rows(), TRUE + 0.2
    ours = fit(NETWORK, EXACT, start, rows, NO_ROWS)
    scipy = least_squares(compute_residuals, start, args=(rows,), method="lm", xtol=1e-14, ftol=1e-14)
    jaxopt = optimisers.build_jaxopt_lm(
        optimisers.build_residuals(NETWORK), 25, solver="cholesky", materialize_jac=True
    )(start, rows)
    np.testing.assert_allclose(ours.parameters, scipy.x, atol=1e-5)
    np.testing.assert_allclose(ours.parameters, jaxopt, atol=1e-4)
    assert ours.loss == pytest.approx(2 * scipy.cost / rows.weights.sum())


def test_l1_reaches_the_penalised_minimum():
    rows, options = build_noisy_rows(), EXACT.model_copy(update={"l1": 1e-3})

    def compute_loss(parameters):
        return (
            np.sum(compute_residuals(parameters, rows) ** 2) / rows.weights.sum()
            + 1e-3 * np.hypot(parameters, 1e-2).sum()
        )

    ours = fit(NETWORK, options, TRUE, rows, NO_ROWS)
    assert ours.loss == pytest.approx(minimize(compute_loss, TRUE, tol=1e-12).fun, rel=1e-6)
    assert np.abs(ours.parameters).sum() < 0.95 * np.abs(TRUE).sum()


@pytest.mark.parametrize(
    ("changes", "noise", "reason"),
    [({"epochs": 3}, 0.02, Stop.EPOCHS), ({}, 0, Stop.GRADIENT), ({"least_gradient": 0}, 0.02, Stop.DAMPING)],
)
def test_says_why_it_stopped(changes, noise, reason):
    assert (
        fit(NETWORK, EXACT.model_copy(update=changes), TRUE + 0.2, build_noisy_rows(noise=noise), NO_ROWS).stop
        == reason
    )


def test_early_stopping_returns_the_best_weights_seen():
    rows, start = build_noisy_rows(), TRUE + 0.5
    perfect_at_start = rows._replace(targets=NETWORK.compute_output(start, rows.inputs))
    found = fit(NETWORK, EXACT, start, rows, perfect_at_start)
    assert (found.stop, found.epochs) == (Stop.VALIDATION, 6)
    np.testing.assert_array_equal(found.parameters, start)


def test_side_by_side_fits_as_on_a_gpu_match_single_ones(monkeypatch):
    rows, starts = build_noisy_rows(), np.array([TRUE + 0.2, TRUE - 0.1])
    options = EXACT.model_copy(update={"epochs": 8})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.lax, "map", None)  # The processor's branch.
    stacked = (jax.tree.map(lambda values: np.array([values, values]), each) for each in (rows, NO_ROWS))
    together = solve_many.__wrapped__(NETWORK, options, starts, *stacked)
    for start, found in zip(starts, together.parameters):
        np.testing.assert_allclose(found, fit(NETWORK, options, start, rows, NO_ROWS).parameters, atol=1e-8)
