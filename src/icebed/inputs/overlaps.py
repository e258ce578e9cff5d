"""Rows of an outline file that map the same ice: duplicates, subsets such as debris cover, and other dates."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np
import shapely

from icebed.exceptions import InputError, format_list
from icebed.inputs.outline_rows import OutlineRows
from icebed.inputs.vectors import build_valid_area

SAME_ICE_FRACTION = 0.5
"""Two outlines map the same ice if they share this fraction of the smaller."""
REMAPPED_FRACTION = 0.25
"""Other outlines compete with one only if they cover this fraction of it, or have its id."""
CONTAINED_FRACTION = 0.99


class Overlaps:
    def __init__(self, rows: OutlineRows) -> None:
        self.rows = rows

    @cached_property
    def fractions(self) -> dict[int, dict[int, float]]:
        """For each row that overlaps others on the same ice, the fraction of its area that each of them covers."""
        candidates = np.array(sorted(self.rows.selectable), int)
        found: dict[int, dict[int, float]] = defaultdict(dict)
        shapes = self.rows.shapes[candidates]
        lines = shapely.get_dimensions(shapes) == 1
        shapes[lines] = [build_valid_area(shape) for shape in shapes[lines]]
        pairs = shapely.STRtree(shapes).query(shapely.point_on_surface(shapes), "intersects") if len(shapes) > 1 else []
        for first, second in {tuple(sorted(pair)) for pair in zip(*candidates[pairs].tolist()) if pair[0] != pair[1]}:
            one, other = (build_valid_area(self.rows.get_ice(row)) for row in (first, second))
            if (shared := shapely.intersection(one, other).area) > SAME_ICE_FRACTION * min(one.area, other.area):
                found[first][second], found[second][first] = shared / one.area, shared / other.area
        return dict(found)

    def find_superseded(self, among: Collection[int], year: float | None) -> frozenset[int]:
        """Return the rows that add no ice, or whose ice is mapped again at a date nearer to `year` (None: later)."""
        rows = self.rows
        overlapping = {row: found for row in self.fractions.keys() & among if (found := self._get_overlaps(row, among))}
        redundant = {row for row, found in overlapping.items() if any(self._is_redundant(row, o) for o in found)}
        replaced = set()
        for row in overlapping.keys() - redundant - rows.ambiguous:
            others = overlapping[row].keys() - redundant - rows.ambiguous
            if self._is_remapped(row, [o for o in others if self._rank_row(o, year) > self._rank_row(row, year)]):
                replaced.add((rows.ids[row] or row, self._rank_row(row, year)))
        if not replaced:
            return frozenset(redundant)
        # A glacier's detached parts go with the rest of it.
        return frozenset(
            redundant | {row for row in among if (rows.ids[row] or row, self._rank_row(row, year)) in replaced}
        )

    def check_unambiguous(self, selected: list[int], among: Collection[int], year: float | None) -> None:
        """Raise if rows in `among` map the selected ice otherwise, and `year` does not decide between them."""
        rows, path = self.rows, self.rows.features.path
        for row in selected:
            others = [
                other
                for other in self._get_overlaps(row, among)
                if other not in rows.ambiguous and not self._is_redundant(other, row)
            ]
            own_year = rows.dates[row][0]
            other_years = [other for other in others if rows.dates[other][0] not in (own_year, 0) and own_year]
            if own_year != year and self._is_remapped(row, other_years):
                years = format_list(f"{each:.0f}" for each in sorted({rows.dates[r][0] for r in (row, *other_years)}))
                missing = f", and none of {year:.0f}" if year else ""
                raise InputError(
                    f"{path} has outlines of this ice from {years}{missing}. Set the column `outline_year` to one."
                )
            undecided = [o for o in others if o not in other_years and not self._is_earlier_analysis(o, row)]
            if self._is_remapped(row, undecided):
                self._raise_overlap_error(row, undecided[0])

    def _raise_overlap_error(self, *pair: int) -> None:
        features, (first, second) = self.rows.features, sorted(pair)
        described = " and ".join(
            f"`#{row + 1}` ({self.rows.compute_area_km2([row]):.3g} km²)" for row in (first, second)
        )
        differing = [
            f"`{name}={cells[first]}`" for name, cells in features.columns.items() if cells[first] != cells[second]
        ]
        raise InputError(
            f"{features.path}: {described} map the same ice, and no date tells them apart. Set `id` to the one that is "
            f"meant, as in {format_list([f'`#{first + 1}`', *differing[:2]])}, or name a layer: "
            f"`{features.path.name}:LAYER`."
        )

    def _get_overlaps(self, row: int, among: Collection[int]) -> dict[int, float]:
        return {other: fraction for other, fraction in self.fractions.get(row, {}).items() if other in among}

    def _is_remapped(self, row: int, others: list[int]) -> bool:
        ids = self.rows.ids
        same_id = any(ids[row] and ids[other] == ids[row] for other in others)
        return same_id or sum(self.fractions[row][other] for other in others) > REMAPPED_FRACTION

    def _is_redundant(self, row: int, other: int) -> bool:
        """Whether `row` lies within `other`, and the file shows that it is no other date of that glacier."""
        rows, (year, other_year) = self.rows, (self.rows.dates[each][0] for each in (row, other))
        if self.fractions[row][other] < CONTAINED_FRACTION or other in rows.ambiguous:
            return False
        if row in rows.ambiguous:
            return True
        if self.fractions[other][row] >= CONTAINED_FRACTION:
            return year == other_year and (self._rank_row(row, None), -row) < (self._rank_row(other, None), -other)
        return year == other_year != 0 and rows.features.layers[row] != rows.features.layers[other]

    def _is_earlier_analysis(self, row: int, other: int) -> bool:
        """Whether `row` is of the same year as `other`, with an earlier date or GLIMS analysis."""
        same_year = self.rows.dates[row][0] == self.rows.dates[other][0]
        return same_year and self._rank_row(row, None) < self._rank_row(other, None)

    def _rank_row(self, row: int, year: float | None) -> tuple[float, float, str, int]:
        """Of two outlines of the same ice, the one with the greater rank is used."""
        (own_year, date), analysis = self.rows.dates[row], self.rows.analyses[row]
        return -abs(own_year - year) if year else 0, own_year, date, int(analysis) if analysis.isdecimal() else 0
