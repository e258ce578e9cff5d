"""The default method: targets from physics over the whole glacier, and radar kriged as a Gaussian process."""

from icebed.methods.icebed.budget import compute_error_budget
from icebed.methods.icebed.map import make_map
from icebed.methods.icebed.targets import make_targets

__all__ = ["compute_error_budget", "make_map", "make_targets"]
