"""What each stage gives for one glacier. A method may add fields of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from icebed.arrays import Columns, Floats, Mask
from icebed.numerics.intervals import compute_thickness_interval
from icebed.records.grid import Grid
from icebed.records.layout import Layout
from icebed.records.site import Site

type Resampler = Callable[[Floats], Floats]
"""From a value for each ice cell of one site to a value for each of another's."""


class ExposedBed(NamedTuple):
    """What the DEMs of other dates show under a site's ice, for each ice cell."""

    depth: Floats
    """Metres from the site's surface down to the lowest other one, or NaN. The ice is at least this thick."""
    is_bed: Mask
    """Whether that surface is bare ground."""
    error_m: float


@dataclass(frozen=True, kw_only=True)
class OtherDate:
    """The glacier of a row with `bed_from`, with its surface on the datum of the row that gives the bed."""

    site: Site
    layout: Layout
    own_thickness: Floats
    """By the physics alone, for ice beyond the other row's outline whose bed no DEM shows."""
    exposed_bed: ExposedBed


@dataclass(frozen=True, kw_only=True)
class PreparedGlacier:
    method: str
    """The directory in icebed/methods that prepared it, and that will map it."""
    site: Site
    layout: Layout
    part: tuple[Site, Layout] | None = None
    """If given, `site` is a union of outlines, and the result is cut to this one."""
    exposed_bed: ExposedBed | None = None
    """Under the ice of the result, where other rows give other dates."""
    other_date: OtherDate | None = None
    """If given, this glacier is estimated only for its bed, and the result is of that date."""

    def cut_to(self, site: Site, layout: Layout, _resample: Resampler) -> Self:
        """Return it for a part of its site. A subclass also resamples its own values for the ice cells."""
        return replace(self, site=site, layout=layout, part=None)


@dataclass(frozen=True)
class Ensemble:
    thickness: Floats
    """The estimate at each row of the training set."""
    by_fold: Floats
    """(folds, rows): the mean of the networks that never saw each fold, if radar is held out by fold. All of them
    count, since a run's acceptance does depend on its test rows."""
    spread: Floats
    """(modelled rows, runs): each run's departure from the estimate, so that `spread @ spread.T` is the covariance."""
    spread_by_fold: Floats
    """(folds, radar rows, runs): the same, of the networks that never saw each fold."""
    fits: Columns
    """A row a fit."""
    scatter: Columns
    """Target and output of the best run's first fit, by the part that each row played."""
    facts: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Map:
    thickness: Floats
    """Metres, for each ice cell."""
    at_unseen_radar: Floats
    """Each radar point as predicted without it; NaN where there is no such prediction."""
    facts: dict[str, Any]

    def cut_to(self, resample: Resampler, radar_rows: Mask) -> Self:
        """Return it for a part of its site. A subclass also resamples its own values for the ice cells."""
        return replace(self, thickness=resample(self.thickness), at_unseen_radar=self.at_unseen_radar[radar_rows])


@dataclass(frozen=True, kw_only=True)
class ErrorBudget:
    cells: Floats
    """One standard deviation of each ice cell's thickness."""
    terms: dict[str, float]
    """The independent errors of the mean thickness, in metres."""
    area_m: float = 0
    """What the error of the area adds to the term `outline` in the volume, which it changes more than the mean."""
    level_fraction: float = 1
    """How much of the error is of the glacier's level, which glaciers near each other share."""
    cautions: dict[str, str] = field(default_factory=dict)


class Change(NamedTuple):
    """From the date that gives the bed to this one."""

    grid: Grid
    metres: Floats
    """Of thickness, on the ice of either date, and NaN elsewhere."""
    bands: Columns


@dataclass(frozen=True, kw_only=True)
class Result:
    thickness: Floats
    budget: ErrorBudget
    summary: dict[str, Any]
    tables: dict[str, Columns]
    cautions: dict[str, str]
    change: Change | None = None

    @property
    def uncertainty(self) -> Floats:
        return self.budget.cells.astype(np.float32)

    @property
    def interval(self) -> Floats:
        """(2, cells): the 5th and the 95th percentile of the thickness."""
        return compute_thickness_interval(self.thickness, self.uncertainty)
