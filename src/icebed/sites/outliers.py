"""Gross points: codes for "no pick", and lone values that their neighbours contradict.

Each point is compared with its neighbours as a multiple of the thickness expected there, so that thin ice at a margin
contradicts nothing, and so that no test depends on the radar's unit or on the glacier's level.
"""

import re

import numpy as np
from scipy.spatial import KDTree

from icebed.arrays import Floats, Indices, Mask

NEIGHBOURS = 6
WITNESSES = 3
"""A point stands if one of so many nearest points is like it, as in a narrow trough."""
MIN_POINTS = 4
SOFTENING = 0.15
"""Fraction of the typical thickness that is added before any ratio is taken, so that a few metres decide nothing."""
GROSS_FACTOR = 3.5
"""A slipped decimal mark is a factor of ten, and a trough is seldom three times as deep as the ice beside it."""
UNLIKE_FACTOR = 2
CODE_FACTOR = 1.5
"""A repeated value that is spelt like a code is one if it is typically this far from its neighbours."""
CODE_SPELLING = re.compile(r"9\.?9\.?9*|(\d)\1\1+|10{2,}|255|0\.0*1|1")
MARGIN_M = 50
"""Outlines are seldom truer than this, so a zero within it may be bare ground."""
THIN_FRACTION, THIN_M = 0.25, 10
"""A zero further in may be too, where the nearest other point is under this fraction of the typical, or so thin."""


def find_outliers(points: Floats, thickness: Floats, expected: Floats, to_margin_m: Floats) -> dict[str, Mask]:
    """The gross points, by kind. `expected` is a rough thickness at each point, at any level."""
    codes, lone = np.zeros((2, len(points)), bool)
    picked = thickness > 0
    if picked.sum() >= MIN_POINTS:
        survey = _Survey(points, thickness, expected)
        codes = survey.find_repeated_codes(picked)
        lone = survey.find_contradicted(picked & ~codes)
        codes |= survey.find_unpicked_zeros(picked & ~codes & ~lone, to_margin_m)
    return {"no-pick code": codes, "contradicted": lone}


class _Survey:
    def __init__(self, points: Floats, thickness: Floats, expected: Floats) -> None:
        self.points, self.thickness = points, thickness
        self.typical = float(np.median(np.unique(thickness[thickness > 0])))
        self.depth = np.log(thickness / self.typical + SOFTENING)
        self.anomaly = self.depth - np.log(expected / np.median(expected) + SOFTENING)

    def find_nearest(self, requested_paths: Mask, among: Mask, count: int) -> Indices:
        """For each point asked about, the nearest others, as (points, count). Either all or none are `among`."""
        pool = np.flatnonzero(among)
        itself = int((requested_paths & among).any())
        count = min(count, len(pool) - itself)
        found = pool[KDTree(self.points[pool]).query(self.points[requested_paths], range(1, count + itself + 1))[1]]
        others_first = np.argsort(found == np.flatnonzero(requested_paths)[:, None], axis=1, kind="stable")
        return np.take_along_axis(found, others_first, axis=1)[:, :count]

    def compute_departure(self, requested_paths: Mask, neighbours: Indices) -> Floats:
        """The logarithm of the factor between each point and its neighbours' median.

        It is the lesser of that in thickness and that in thickness over the expected, and zero if they disagree.
        """
        plain, relative = (v[requested_paths] - np.median(v[neighbours], axis=1) for v in (self.depth, self.anomaly))
        return np.where(plain * relative > 0, np.sign(plain) * np.minimum(np.abs(plain), np.abs(relative)), 0)

    def find_repeated_codes(self, picked: Mask) -> Mask:
        """The points of each repeated value that is spelt like a code, or is the greatest, and stands out."""
        values, counts = np.unique(self.thickness[picked], return_counts=True)
        codes = np.zeros(len(picked), bool)
        for value in values[counts > 1][::-1]:
            like_a_code = CODE_SPELLING.fullmatch(f"{value:.7g}")
            if not (like_a_code or value == values[-1]):
                continue
            same = self.thickness == value
            if (others := picked & ~same & ~codes).sum() >= MIN_POINTS:
                departure = self.compute_departure(same, self.find_nearest(same, others, NEIGHBOURS))
                codes |= same & (np.exp(np.median(np.abs(departure))) > (CODE_FACTOR if like_a_code else GROSS_FACTOR))
        return codes

    def find_contradicted(self, trusted: Mask) -> Mask:
        """Points far from their neighbours' median, and unlike each of the very nearest."""
        lone = np.zeros(len(trusted), bool)
        if trusted.sum() >= MIN_POINTS:
            neighbours = self.find_nearest(trusted, trusted, NEIGHBOURS)
            departure = self.compute_departure(trusted, neighbours)
            beyond = np.sign(departure)[:, None] * (self.anomaly[trusted, None] - self.anomaly[neighbours])
            alone = beyond[:, :WITNESSES].min(axis=1) > np.log(UNLIKE_FACTOR)
            lone[trusted] = alone & (np.abs(departure) > np.log(GROSS_FACTOR))
        return lone

    def find_unpicked_zeros(self, trusted: Mask, to_margin_m: Floats) -> Mask:
        """Zeros that are not bare ground: ground at the margin, that the ice thins towards, or beside such ground."""
        unpicked = self.thickness == 0
        if not unpicked.any():
            return unpicked
        to_ice_m, ice = KDTree(self.points[trusted]).query(self.points)
        thin = self.thickness[trusted][ice] <= max(THIN_FRACTION * self.typical, THIN_M)
        bare = unpicked & ((to_margin_m <= MARGIN_M) | thin)
        if bare.any():
            bare |= KDTree(self.points[bare]).query(self.points)[0] <= np.minimum(1.5 * to_ice_m, MARGIN_M)
        return unpicked & ~bare
