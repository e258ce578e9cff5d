"""One glacier's inputs on one metric grid."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from icebed.arrays import Floats, Indices, Mask
from icebed.numerics.masks import fill_nearest, to_raster
from icebed.records.grid import Grid


@dataclass(frozen=True)
class Radar:
    """Measured thickness, sorted by position. What the file does not give is NaN."""

    points: Floats
    thickness: Floats
    error: Floats
    surface: Floats
    profile: Floats

    def __len__(self) -> int:
        return len(self.thickness)

    def __getitem__(self, which: Mask | Indices) -> "Radar":
        return Radar(*(getattr(self, part.name)[which] for part in fields(self)))


NO_RADAR = Radar(np.empty((0, 2)), *np.empty((4, 0)))


class WaterLevel(NamedTuple):
    metres: float
    """On the DEM's own datum."""
    sea: bool


class KnownMean(NamedTuple):
    metres: float
    error_m: float


@dataclass(frozen=True, eq=False)
class Site:
    grid: Grid
    surface: Floats
    """Metres; finite on the ice."""
    ice: Mask
    outline: BaseGeometry
    """The glacier, as shapely polygons."""
    neighbours: BaseGeometry
    """Other glaciers of the same file."""
    water: Mask
    """Sea or lake at the front."""
    water_level: WaterLevel | None = None
    touching: tuple["Site", ...] = ()
    """The glaciers that share a divide with it, each with its own radar, on grids of their own."""
    whole: "Site | None" = None
    """The union of the outlines that drain to the same snout, if there are others. It is estimated, and then cut."""
    radar: Radar = NO_RADAR
    known_mean: KnownMean | None = None
    planned_lines: tuple[BaseGeometry, ...] = ()
    """The user's own radar lines, cut to the ice."""
    accessible: BaseGeometry | None = None
    """Where a survey can go, if that is limited."""
    gross_radar: dict[str, Radar] = field(default_factory=dict)
    """Points that were left out as codes or typing errors, by kind."""
    layers: dict[str, Floats] = field(default_factory=dict)
    """Optional rasters by sheet column, with a value or NaN for each ice cell."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What the summary says of the inputs."""
    cautions: dict[str, str] = field(default_factory=dict)
    """What lowers trust in the result, by kind."""

    def contains(self, points: Floats) -> Mask:
        """Return whether each point lies within the outline or on it."""
        return shapely.intersects_xy(self.outline, *points.T)

    def compute_volume_km3(self, thickness: Floats) -> float:
        """Of a thickness in metres for each ice cell."""
        return float(thickness.sum(dtype=float)) * self.grid.spacing**2 / 1e9

    def sample(self, values: Floats, points: Floats) -> Floats:
        """A map of the ice cells at any points, between the cells' centres; NaN in its gaps."""
        if not len(points):
            return np.empty(0)
        grid, window = self.grid.crop(self.ice, 2)
        ice, gaps = self.ice[window], np.isnan(values)
        found = grid.sample(fill_nearest(to_raster(values, ice)), points)
        if not gaps.any():
            return found
        return np.where(to_raster(gaps.astype(float), ice, 0)[grid.find_cells(points)] > 0, np.nan, found)
