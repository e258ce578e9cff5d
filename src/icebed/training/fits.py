"""The networks that training gives. Nothing here needs JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from icebed.arrays import Floats, Indices, Mask
from icebed.training.network import Architecture

ROWS_PER_BLOCK = 1024
"""So many rows' neurons fit in the processor's cache."""


class Stop(IntEnum):
    RUNNING = 0
    EPOCHS = 1
    VALIDATION = 2
    GRADIENT = 3
    DAMPING = 4


@dataclass(frozen=True)
class Networks:
    """Trained networks with their scalings, one for each entry of the first axis."""

    run: Indices
    fold: Indices
    parameters: Floats
    centres: Floats
    """Of each predictor, then of the target."""
    scales: Floats
    epochs: Indices
    stop: Indices
    loss: Floats

    def __len__(self) -> int:
        return len(self.run)

    def __getitem__(self, which: Indices | Mask) -> "Networks":
        return Networks(*(getattr(self, part.name)[which] for part in fields(self)))

    @staticmethod
    def join(groups: Sequence["Networks"]) -> "Networks":
        """All of them, by run and fold."""
        joined = Networks(*(np.concatenate([getattr(g, part.name) for g in groups]) for part in fields(Networks)))
        return joined[np.lexsort((joined.fold, joined.run))]

    def compute_outputs(self, layers: str, predictors: Floats) -> Floats:
        """(networks, rows) in the target's units, from predictors (rows, columns)."""
        network = Architecture.parse(predictors.shape[1], layers)
        inputs = np.ascontiguousarray(predictors.T, self.parameters.dtype)
        centres, scales = (part.astype(inputs.dtype)[..., None] for part in (self.centres, self.scales))
        outputs = np.empty((len(self), len(predictors)), inputs.dtype)
        for start in range(0, len(predictors), ROWS_PER_BLOCK):
            rows = slice(start, start + ROWS_PER_BLOCK)
            scaled = inputs[:, rows] - centres[:, :-1]
            scaled /= scales[:, :-1]
            outputs[:, rows] = network.compute_output(self.parameters, scaled)
        return outputs * scales[:, -1] + centres[:, -1]
