"""What one model's networks are trained on."""

from dataclasses import dataclass

import numpy as np

from icebed.arrays import Floats, Indices, Mask

MODELS = ("abt", "aat")


def make_generator(seed: int, model: str, *path: int) -> np.random.Generator:
    """Random numbers that depend on nothing but the seed, the model and, say, the run and fold."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(MODELS.index(model), *path)))


@dataclass(frozen=True)
class TrainingSet:
    """A row for each place with a modelled target, then one for each radar point that it uses."""

    model: str
    points: Floats
    predictors: Floats
    targets: Floats
    offset: Floats
    gain: Floats
    """Thickness is `offset + gain * output`."""
    on_ice: Mask
    radar_weights: Floats
    """The relative weight of each radar row."""
    radar_expected: Floats | None
    """The modelled target at each radar row. If given, each fit scales its radar to the same mean, so that it learns
    the radar's pattern and leaves its level to the kriging, which knows how far a level reaches."""
    radar_trust: float
    """Scales the radar's fraction of the loss down where there is little of it."""
    radar_folds: Indices | None
    """The fold of each radar row, or None to draw them at random like the others."""
    radar_used: Mask
    """Which of the site's radar points the rows draw on."""
    doubts: Floats | None = None
    """(rows, terms): the fraction by which each doubtful term of the physics moves a target, for one standard
    deviation. Each run draws its own size of each term. The radar's rows move too, or they would pinch the runs
    together, and the kriging would count them twice."""

    @property
    def modelled(self) -> int:
        """The number of rows before the radar's."""
        return len(self.points) - len(self.radar_weights)
