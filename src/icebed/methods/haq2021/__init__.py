"""Haq, Azam and Vincent (2021): a bed extrapolated along sections, kriged, with four errors added in quadrature."""

from icebed.methods.haq2021.budget import compute_error_budget
from icebed.methods.haq2021.map import make_map
from icebed.methods.haq2021.targets import make_targets

__all__ = ["compute_error_budget", "make_map", "make_targets"]
