"""The methods. Each is a directory whose `__init__` gives the three functions of `Method`.

To add one, make such a directory, and name it in `Settings.method` and in `PRESETS`.
"""

from importlib import import_module
from typing import Any, Protocol

from icebed.records.layout import Layout
from icebed.records.site import Site
from icebed.records.training_set import TrainingSet
from icebed.records.values import Ensemble, ErrorBudget, Map, PreparedGlacier
from icebed.settings import Settings
from icebed.settings.calibration import Kriging
from icebed.settings.options import Errors


class Method(Protocol):
    """A method gets back the kinds of `PreparedGlacier` and `Map` that it gave."""

    def make_targets(
        self, site: Site, layout: Layout, settings: Settings, folds: int
    ) -> tuple[PreparedGlacier, dict[str, TrainingSet]]:
        """The glacier with whatever the method needs later, and a training set for `abt`, and `aat` with radar."""

    def make_map(
        self, glacier: PreparedGlacier, training_set: TrainingSet, ensemble: Ensemble, settings: Kriging, threads: int
    ) -> Map:
        """From the networks' estimates to a thickness for each ice cell."""

    def compute_error_budget(
        self, glacier: PreparedGlacier, kriged: Map, scores: list[dict[str, Any]], settings: Errors
    ) -> ErrorBudget:
        """`scores` are the rows of scores.csv."""


def import_method(directory: str) -> Method:
    """Imported on use, so that a job loads only its own method."""
    return import_module(f"icebed.methods.{directory}")
