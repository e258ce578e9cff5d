"""The lines along and across a glacier."""

from dataclasses import dataclass

import numpy as np

from icebed.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Section:
    """Points a step apart. A long section runs up the glacier; a cross section from the true left bank."""

    name: str
    long: bool
    points: Floats
    on_ice: Mask
    across: Floats
    """The direction across the flow at each point."""
    surveyed: bool = False


@dataclass(frozen=True)
class Layout:
    sections: list[Section]
    """The centreline, with the forefield before its snout, comes first."""
    facts: dict[str, float]
    cautions: dict[str, str]

    def assign_radar(self, points: Floats, within_m: float) -> Indices:
        """For each point, the index of the nearest surveyed section within reach, or -1."""
        surveyed = [(i, s.points[s.on_ice]) for i, s in enumerate(self.sections) if s.surveyed]
        if not surveyed or not len(points):
            return np.full(len(points), -1)
        from scipy.spatial import KDTree

        owner = np.concatenate([*(np.full(len(p), i) for i, p in surveyed), [-1]])
        return owner[KDTree(np.vstack([p for _, p in surveyed])).query(points, distance_upper_bound=within_m)[1]]
