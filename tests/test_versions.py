"""A change of results needs a new version, since nothing else tells finished work that it is stale.

After an intended change, increment the version and add its entry here. Never edit the entry of a released version.
"""

import numpy as np
import pytest
from helpers import estimate_quickly

from icebed.files import compute_digest
from icebed.settings import PRESETS, Settings, is_calibration, resolve_settings
from icebed.settings.base import list_names
from icebed.settings.calibration import CALIBRATION_VERSION
from icebed.stages import MODEL_VERSION

CALIBRATION_DIGESTS = {2: "0428202b29fe6eb7"}
FIGURES = {
    4: [[0.21762, 0.084154, 49.846, 34.788], [0.17289, 0.014272, 13.818, 34.268], [0.16999, 0.046389, 17.461, 33.092]]
}
"""Of the demo glacier: without radar, with it, and by `haq2021`."""


def test_the_calibration_is_that_of_its_version():
    names = [name for name in list_names(Settings) if is_calibration(name)]
    values = {(m, name): resolve_settings({"method": m}).get_value(name) for m in PRESETS for name in names}
    constants = sorted(item for item in values.items() if not hasattr(item[1], "model_dump"))
    assert compute_digest(constants) == CALIBRATION_DIGESTS[CALIBRATION_VERSION]


def test_the_results_are_those_of_the_model_version(demo, unsurveyed, surveyed):
    paper = estimate_quickly({"method": "haq2021", "training": {"solver": {"epochs": 10}}}, **demo)
    figures = [
        [each.volume_km3, each.volume_error_km3, each.expected_rmse_m, float(np.nanstd(each.thickness))]
        for each in (unsurveyed, surveyed, paper)
    ]
    # Processors round differently, and the paper's fits from random starts amplify that.
    for found, expected, tolerance in zip(figures, FIGURES[MODEL_VERSION], (1e-3, 1e-3, 2e-2), strict=True):
        assert found == pytest.approx(expected, rel=tolerance)
