"""What the radar of surveyed glaciers says of the level of unsurveyed ones near them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from icebed.arrays import Floats
from icebed.exceptions import InputError
from icebed.files import compute_fingerprint
from icebed.inputs.vectors import LONLAT, get_transformer
from icebed.kriging.levels import compute_level_correlation, convert_lonlat_to_ecef
from icebed.methods.icebed.targets import PhysicsGlacier, Transferred
from icebed.numerics.groups import group_by_square
from icebed.physics.terms import Fields
from icebed.records.values import Ensemble, PreparedGlacier
from icebed.training.fits import Networks

FORMAT_VERSION = 2
REACH_M = 3e5
TRANSFERRED_FRACTION = 0.5
"""Of the covariance of two glaciers' levels. More predicts worse: see benchmarks/published_points.py."""
MAX_SURVEYS = 200
"""The nearest so many are used."""
PATCH_UNITS, PATCH_ERROR, MIN_ERROR = 5, 0.3, 0.1
"""Radar in one square of so many H tells the logarithm of a glacier's level to about the first error."""


class SurveyedLevel(NamedTuple):
    name: str
    longitude: float
    latitude: float
    log_ratio: float
    """Of the radar over the estimate without it."""
    error: float


def measure_level(name: str, prepared: PreparedGlacier) -> SurveyedLevel | None:
    if not isinstance(prepared, PhysicsGlacier) or not (bins := prepared.bins):
        return None
    physics, radar = prepared.physics, prepared.site.radar
    modelled = bins.average_values(physics.interpolate_values(physics.thickness, radar.points) * bins.taper).sum()
    patches = group_by_square(radar.points, PATCH_UNITS * physics.unit_m).max() + 1
    middle = physics.interpolate_fields(physics.fields, radar.points)
    ((lon, lat),) = _get_basin_centres(
        {key: values.mean(keepdims=True) for key, values in middle.items()}, physics.grid.crs
    )
    return SurveyedLevel(
        name=name,
        longitude=float(lon),
        latitude=float(lat),
        log_ratio=float(np.log(bins.average_values(radar.thickness).sum() / modelled)),
        error=float(np.hypot(MIN_ERROR, PATCH_ERROR / np.sqrt(patches))),
    )


def _get_basin_centres(fields: Fields, crs: str) -> Floats:
    return np.column_stack(get_transformer(crs, LONLAT).transform(fields["basin_east"], fields["basin_north"]))


def compute_transfer_correlation(distance: Floats) -> Floats:
    """That of the totals, times Wendland's function, which falls to zero at the reach and keeps it a correlation."""
    reaches = np.minimum(distance / REACH_M, 1)
    return compute_level_correlation(distance) * (1 - reaches) ** 4 * (1 + 4 * reaches)


@dataclass(frozen=True)
class LevelTransfer:
    """The surveyed glaciers' levels, kriged to the others."""

    surveys: list[SurveyedLevel]

    @cached_property
    def _index(self) -> KDTree:
        return KDTree(convert_lonlat_to_ecef(np.array([survey[1:3] for survey in self.surveys])))

    def krige_level(self, fields: Fields, crs: str, unsurveyed: float) -> tuple[Floats, Floats]:
        """For cells with these fields, the factor on the thickness, and the fraction of the level's variance left."""
        coordinates = convert_lonlat_to_ecef(_get_basin_centres(fields, crs))
        distance, nearest = self._index.query(
            coordinates.mean(axis=0), range(1, MAX_SURVEYS + 1), distance_upper_bound=REACH_M
        )
        near = np.sort(nearest[np.isfinite(distance)])
        known, (ratios, errors) = self._index.data[near], np.array([self.surveys[i][3:] for i in near]).reshape(-1, 2).T
        reach = TRANSFERRED_FRACTION * compute_transfer_correlation(cdist(known, coordinates))
        system = TRANSFERRED_FRACTION * compute_transfer_correlation(cdist(known, known))
        np.fill_diagonal(system, 1 + (errors / max(unsurveyed, 1e-6)) ** 2)
        weights = np.linalg.solve(system, reach)
        return np.exp(ratios @ weights), 1 - (weights * reach).sum(axis=0)

    def correct_level(
        self, glacier: PhysicsGlacier, ensemble: Ensemble, unsurveyed: float
    ) -> tuple[PreparedGlacier, Ensemble]:
        """Its unsurveyed neighbours are corrected too, as in their own rows, so that the divides still meet."""
        crs, neighbours = glacier.site.grid.crs, []
        for other in glacier.neighbours:
            factor = 1 if other.radar else self.krige_level(other.fields, crs, unsurveyed)[0]
            neighbours.append(replace(other, fields=other.fields | {"thickness": other.fields["thickness"] * factor}))
        if glacier.bins:
            return replace(glacier, neighbours=neighbours), ensemble
        factor, left = self.krige_level(glacier.physics.fields, crs, unsurveyed)
        transferred = Transferred(factor=float(factor.mean()), variance_left=float(left.mean()))
        corrected = replace(glacier, neighbours=neighbours, transferred=transferred)
        return corrected, replace(ensemble, thickness=ensemble.thickness * factor)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, "surveys": [each._asdict() for each in self.surveys]})


@dataclass(frozen=True)
class NetworkTransfer:
    """Format 1: networks of the ratio of radar to physics. They hold no places, so they correct any glacier."""

    layers: str
    predictors: list[str]
    networks: Networks

    def correct_level(
        self, glacier: PhysicsGlacier, ensemble: Ensemble, unsurveyed: float
    ) -> tuple[PreparedGlacier, Ensemble]:
        if glacier.bins:
            return glacier, ensemble
        centres, scales = (part[:, :-1].mean(axis=0) for part in (self.networks.centres, self.networks.scales))
        predictors = np.column_stack([glacier.physics.fields[name] for name in self.predictors])
        outputs = self.networks.compute_outputs(self.layers, predictors.clip(centres - scales, centres + scales))
        factor = np.exp(outputs.mean(axis=0))
        corrected = replace(glacier, transferred=Transferred(factor=float(factor.mean())))
        return corrected, replace(ensemble, thickness=ensemble.thickness * factor)


Transfer = LevelTransfer | NetworkTransfer


def measure_levels(glaciers: Iterable[tuple[str, PreparedGlacier]]) -> LevelTransfer:
    """Return the levels of those that have radar.

    Outlines that drain to one snout share a survey, which counts once.
    """
    found = filter(None, (measure_level(name, prepared) for name, prepared in glaciers))
    distinct = {survey[1:]: survey for survey in sorted(found, reverse=True)}
    return LevelTransfer([distinct[key] for key in sorted(distinct)])


def apply_transfer(
    path: Path, glacier: PreparedGlacier, ensemble: Ensemble, unsurveyed: float
) -> tuple[PreparedGlacier, Ensemble]:
    """Correct the ice that has no radar by a networks.json. A bad file fails only glaciers that have such ice.

    `unsurveyed` is the relative error of a level without radar, against which the surveys' errors are weighed.
    """
    assert isinstance(glacier, PhysicsGlacier), "the settings allow transfer with this method only"
    if glacier.bins and all(neighbour.radar for neighbour in glacier.neighbours):
        return glacier, ensemble
    return read_transfer(path, compute_fingerprint(str(path))).correct_level(glacier, ensemble, unsurveyed)


@lru_cache(maxsize=2)
def read_transfer(path: Path, _fingerprint: str) -> Transfer:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] == 1:
            networks = Networks(**{name: np.array(values) for name, values in saved["networks"].items()})
            return NetworkTransfer(saved["layers"], saved["predictors"], networks)
        if saved["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format is {saved['format_version']}, from a later icebed")
        if not (surveys := [SurveyedLevel(**survey) for survey in saved["surveys"]]):
            raise ValueError("no glacier of its sheet had usable radar")
        return LevelTransfer(surveys)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be used for transfer: {error}.") from None
