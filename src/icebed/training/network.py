"""A small feed-forward network whose parameters are one flat vector. It runs on NumPy or JAX arrays."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from operator import add
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from icebed.arrays import Floats

if TYPE_CHECKING:
    import jax

Array = TypeVar("Array", Floats, "jax.Array")
ACTIVE_HALF_RANGE = {"T": 2, "S": 4}
"""How far from zero each transfer function still responds, as MATLAB's `initnw` takes it."""


@dataclass(frozen=True)
class Architecture:
    """Each layer's parameters are a matrix (neurons, inputs + 1), row by row, with the biases last."""

    inputs: int
    layers: tuple[tuple[int, str], ...]
    """Neurons and transfer function: T tanh, S logistic, L linear."""

    @classmethod
    def parse(cls, inputs: int, layers: str) -> "Architecture":
        """From the paper's notation, such as `8T-1T`."""
        return cls(inputs, tuple((int(layer[:-1]), layer[-1]) for layer in layers.split("-")))

    @property
    def shapes(self) -> list[tuple[int, int]]:
        sizes = [self.inputs, *(size for size, _ in self.layers)]
        return [(size, before + 1) for before, size in zip(sizes, sizes[1:])]  # noqa: RUF007

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def output_range(self) -> tuple[float, float]:
        """Centre and half-width of what the last layer can give."""
        return (0.5, 0.5) if self.layers[-1][1] == "S" else (0.0, 1.0)

    def split_matrices(self, parameters: Array) -> list[Array]:
        return [parameters[..., part].reshape(*parameters.shape[:-1], *shape) for part, shape in self._parts]

    @cached_property
    def _parts(self) -> list[tuple[slice, tuple[int, int]]]:
        ends = accumulate(rows * columns for rows, columns in self.shapes)
        return [(slice(end - shape[0] * shape[1], end), shape) for shape, end in zip(self.shapes, ends)]

    def compute_activations(self, parameters: Array, inputs: Array, xp: Any = np) -> list[Array]:
        """The inputs (..., predictors, rows), then each layer's outputs (..., neurons, rows)."""
        values, tanh = [inputs], _apply_tanh if xp is np else xp.tanh
        for matrix, (_, kind) in zip(self.split_matrices(parameters), self.layers):
            net: Array
            if xp is np:
                net = matrix[..., :-1] @ values[-1]
                net += matrix[..., -1:]
            else:  # XLA fuses a written-out sum with the transfer function, and beats its own small products.
                net = matrix[:, -1:]
                for i, row in enumerate(values[-1]):
                    net = net + matrix[:, i, None] * row
            values.append(net if kind == "L" else tanh(net) if kind == "T" else 0.5 + 0.5 * tanh(net / 2))
        return values

    def compute_output(self, parameters: Array, inputs: Array, xp: Any = np) -> Array:
        return self.compute_activations(parameters, inputs, xp)[-1][..., 0, :]

    def compute_deltas(self, parameters: Array, values: list[Array], scale: Array) -> list[Array]:
        """d(scale × output)/d(each neuron's weighted sum), by layer, from the activations of one network."""
        found: list[Array] = []
        upstream = scale[None]
        for matrix, (_, kind), after in reversed(list(zip(self.split_matrices(parameters), self.layers, values[1:]))):
            found.insert(0, upstream * (1 if kind == "L" else 1 - after**2 if kind == "T" else after * (1 - after)))
            upstream = reduce(add, (weights[:-1, None] * delta for weights, delta in zip(matrix, found[0])))
        return found

    def compute_jacobian(self, deltas: list[Array], values: list[Array], xp: Any = np) -> list[Array]:
        """For each layer, the derivatives by its parameters, (parameters, rows): each delta times each input."""
        return [
            (delta[:, None] * append_ones(before, xp)).reshape(-1, delta.shape[1])
            for delta, before in zip(deltas, values)
        ]

    def draw_start(self, random: np.random.Generator) -> Floats:
        """Nguyen and Widrow's start: hidden neurons' active regions tile the inputs' range of -1 to 1."""
        matrices = []
        for (neurons, columns), (_, kind) in zip(self.shapes, self.layers):
            matrix = random.uniform(-1, 1, (neurons, columns))
            if kind != "L":
                length = 0.7 * neurons ** (1 / (columns - 1)) * ACTIVE_HALF_RANGE[kind]
                matrix[:, :-1] *= length / np.linalg.norm(matrix[:, :-1], axis=1, keepdims=True)
                matrix[:, -1] = length * np.linspace(-1, 1, neurons) * np.sign(matrix[:, 0]) * (neurons > 1)
            matrices.append(matrix.ravel())
        return np.concatenate(matrices)


def _apply_tanh(values: Any) -> Any:
    """Overwrite the values with 1 − 2 / (exp(2x) + 1), which takes 60% of the time of NumPy's tanh."""
    with np.errstate(over="ignore"):
        np.exp(np.add(values, values, out=values), out=values)
    values += 1
    return np.subtract(1, np.divide(2, values, out=values), out=values)


def append_ones[Array: (Floats, "jax.Array")](values: Array, xp: Any = np) -> Array:
    """A layer's inputs, and the constant that its biases multiply."""
    return xp.concatenate([values, xp.ones_like(values[:1])])
