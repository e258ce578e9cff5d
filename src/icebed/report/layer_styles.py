"""The title, colours and caption of each layer of the pages' map."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from icebed.physics.priors import PRIOR_PREFIX

STYLES = {
    "thickness": ("Thickness", "viridis", "The estimated ice thickness."),
    "bed": ("Bed", "cividis", "The elevation of the bed, shaded by its relief."),
    "error": ("Error", "magma_r", "The modelled error of each cell's thickness, as one standard deviation."),
    "residual": (
        "Residuals at the radar",
        "RdBu",
        "The thickness predicted without each radar point, minus the measured one. Red is too thin.",
    ),
    "lakes": ("Lakes", "Blues", "Hollows in the estimated bed, coloured by the probability of a lake."),
}
COLOUR_COUNT = 128


def describe_layers(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return the style of each named layer, in the order in which they are offered."""
    from matplotlib import colormaps

    names = set(names)
    styles = {name: style for name, style in STYLES.items() if name in names}
    for name in sorted(names - STYLES.keys()):
        label = name.removeprefix(PRIOR_PREFIX)
        styles[name] = (f"Prior: {label}", "viridis", f"The thickness of the prior “{label}”, as it was given.")
    return {
        name: {
            "title": title,
            "unit": "%" if name == "lakes" else "m",
            "palette": colormaps[colours](np.linspace(0, 1, COLOUR_COUNT), bytes=True)[:, :3].tolist(),
            "caption": caption,
        }
        for name, (title, colours, caption) in styles.items()
    }
