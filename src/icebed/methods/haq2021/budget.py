"""The paper's error budget: radar, model, DEM and kriging, in quadrature."""

from typing import Any

import numpy as np

from icebed.methods.haq2021.map import SectionMap
from icebed.numerics.statistics import add_in_quadrature
from icebed.records.values import ErrorBudget, PreparedGlacier
from icebed.settings.options import Errors


def compute_error_budget(
    glacier: PreparedGlacier, kriged: SectionMap, scores: list[dict[str, Any]], settings: Errors
) -> ErrorBudget:
    terms = {"radar": settings.radar_m, "model": _compute_model_bias(kriged, scores, settings), "dem": settings.dem_m}
    return ErrorBudget(
        cells=np.hypot(add_in_quadrature(*terms.values()), kriged.deviation),
        terms=terms | {"kriging": float(np.sqrt(np.mean(kriged.deviation**2)))},
        cautions=glacier.layout.cautions,
    )


def _compute_model_bias(kriged: SectionMap, scores: list[dict[str, Any]], settings: Errors) -> float:
    """The mean size of the sections' biases on unseen radar.

    Radar off the sections speaks for the rest of the glacier, so its bias counts if it is greater.
    """
    biases = {row["section"]: abs(row["bias_m"]) for row in scores if row["points"] and row["gaps"] == "left"}
    if not biases:
        return settings.unsurveyed_bias * float(kriged.thickness.mean())
    by_section = [bias for name, bias in biases.items() if not name.startswith("all ")]
    return max(biases["all radar"], float(np.mean(by_section or 0)))
