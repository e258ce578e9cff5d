"""Which CRS a radar file's coordinates are in, told from where they fall."""

from functools import lru_cache

import numpy as np
import shapely

from icebed.arrays import Floats, Indices
from icebed.exceptions import InputError
from icebed.inputs.radar.soundings import Soundings
from icebed.inputs.vectors import LONLAT, format_extent, get_transformer

SAME_CRS_M = 3


class PointIndex:
    """Where each row of a radar file lies. They are in order of easting too, so that no glacier searches them all."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        placed = np.flatnonzero(np.isfinite(points.sum(axis=1)))
        self.unplaced = len(points) - len(placed)
        self._rows = placed[np.argsort(points[placed, 0])]
        self._east, self._north = points[self._rows].T.copy()

    def find_rows_in(self, shape: shapely.Geometry) -> Indices:
        """In the file's order."""
        west, south, east, north = shape.bounds
        strip = slice(np.searchsorted(self._east, west), np.searchsorted(self._east, east, "right"))
        rows = np.sort(self._rows[strip][(self._north[strip] >= south) & (self._north[strip] <= north)])
        shapely.prepare(shape)
        return rows[shapely.intersects_xy(shape, *self.points[rows].T)]


@lru_cache(maxsize=4)
def _index_points(soundings: Soundings, source: str, crs: str, axes: str) -> PointIndex:
    first, second = (soundings.values[axis] for axis in axes)
    return PointIndex(np.column_stack(get_transformer(source, crs).transform(first, second)))


@lru_cache(maxsize=4)
def is_in_degrees(soundings: Soundings) -> bool:
    x, y = soundings.values["x"], soundings.values["y"]
    if not (known := np.isfinite(x) & np.isfinite(y)).any():
        raise InputError(f"{soundings.path} has no row with both coordinates.")
    return bool(np.median(np.abs([x[known], y[known]]), axis=1).max() <= 360)


@lru_cache(maxsize=4)
def locate_points(soundings: Soundings, crs: str, likely: tuple[str, ...], region: shapely.Geometry) -> PointIndex:
    """The rows' places in `crs`.

    `likely` are the CRSs that bare eastings may be in. `region` is where some of the points must lie: the glacier, or
    its whole inventory.
    """
    degrees = is_in_degrees(soundings)
    candidates = [soundings.crs] if soundings.crs else [LONLAT] if degrees else likely

    def rank_fits(axes: str) -> list[PointIndex]:
        """The best first."""
        placed = (_index_points(soundings, source, crs, axes) for source in candidates)
        counts = {coordinates: len(coordinates.find_rows_in(region)) for coordinates in placed}
        return sorted(filter(counts.get, counts), key=lambda coordinates: -counts[coordinates])

    if not (found := rank_fits("xy")):
        _raise_outside_error(soundings, swapped_fits=bool(rank_fits("yx")))
    with np.errstate(invalid="ignore"):
        if any((np.abs(other.points - found[0].points) > SAME_CRS_M).any() for other in found[1:]):
            raise InputError(f"{soundings.path} fits the outline in more than one CRS. Give its own in `gpr_crs`.")
    return found[0]


def _raise_outside_error(soundings: Soundings, swapped_fits: bool) -> None:
    x, y = soundings.values["x"], soundings.values["y"]
    count = (np.isfinite(x) & np.isfinite(y)).sum()
    lie = f"{count} of {count} points in {soundings.path} lie outside the outline."
    if swapped_fits:
        first, second = (soundings.columns[axis].header for axis in "yx")
        raise InputError(f"{lie} They would fit with `{first}` and `{second}` swapped.")
    extent = format_extent((np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)))
    raise InputError(f"{lie} They span {extent}. If they are this glacier's, give their CRS in `gpr_crs`.")
