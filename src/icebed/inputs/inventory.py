"""Which rows of an outline file form each glacier in a given year, and which a cell of the sheet selects."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

import shapely

from icebed.exceptions import InputError, format_list, suggest_name
from icebed.inputs.outline_rows import GLACIER_IDS, NAME_COLUMNS, OutlineRows, normalize_key
from icebed.inputs.overlaps import Overlaps
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import Features, read_features

SHARED_EDGE_M = 1


def read_inventory(path: Path, year: float | None = None) -> Inventory:
    """Return the file's glaciers. Of several outlines of the same ice, that nearest to `year` or the latest is used."""
    return _get_inventory(_find_overlaps(read_features(path)), year)


@lru_cache(maxsize=4)
def _find_overlaps(features: Features) -> Overlaps:
    return Overlaps(OutlineRows(features))


@lru_cache(maxsize=256)
def _get_inventory(overlaps: Overlaps, year: float | None) -> Inventory:
    return _build_inventory(overlaps, overlaps.find_superseded(overlaps.rows.selectable, year))


@lru_cache(maxsize=16)
def _build_inventory(overlaps: Overlaps, superseded: frozenset[int]) -> Inventory:
    """Years that select the same rows share one instance."""
    return Inventory(overlaps, superseded)


def expand_wildcard(row: Glacier) -> list[Glacier]:
    """Each glacier of the file where `id` is `*`. A file that cannot be read fails later, as one glacier.

    A `group` that names an attribute of the file becomes each glacier's value of it.
    """
    if row.id != "*":
        return [row]
    try:
        inventory = read_inventory(Path(row.outline), row.stated_year)
        found = inventory.labels
    except InputError:
        return [row]

    columns = inventory.features.find_columns(row.group.lower()) if row.group else []

    def build_glacier(selector: str, name: str, rows: list[int]) -> Glacier:
        largest = max(rows, key=lambda each: inventory.rows.shapes[each].area)
        group = inventory.features.columns[columns[0]][largest].strip() or None if columns else row.group
        names = {"name": f"{row.name}_{name}", "bed_from": row.bed_from and f"{row.bed_from}_{name}"}
        return row.model_copy(update=names | {"id": selector, "one_of_many": True, "group": group})

    return [build_glacier(*label, rows) for label, rows in zip(found, inventory.glaciers)] or [row]


def select_rows(glacier: Glacier) -> list[int]:
    """Return the rows of the outline file that the sheet's `id` and year select."""
    return read_inventory(Path(glacier.outline), glacier.stated_year).select_rows(glacier)


class Inventory:
    def __init__(self, overlaps: Overlaps, superseded: frozenset[int]) -> None:
        self.overlaps, self.rows, self.features = overlaps, overlaps.rows, overlaps.rows.features
        self.current = self.rows.selectable - superseded
        """The rows that map each body of ice once."""
        self._indices: dict[str, dict[str, list[int]]] = {}

    @cached_property
    def glaciers(self) -> list[list[int]]:
        """The rows of each glacier. Rows that share an id are its parts, unless they touch, as its basins do."""
        groups = defaultdict(list)
        for row in sorted(self.current):
            groups[row if row in self.rows.ambiguous else self.rows.ids[row] or row].append(row)
        split = ([[row] for row in rows] if self._has_contact(rows) else [rows] for rows in groups.values())
        return sorted(rows for group in split for rows in group)

    @cached_property
    def glacier_of(self) -> dict[int, tuple[int, ...]]:
        return {row: tuple(rows) for rows in self.glaciers for row in rows}

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """For each glacier, an `id` that selects it alone, and a name."""
        features = self.features
        known = features.find_columns(*GLACIER_IDS, *NAME_COLUMNS)
        likely = [name for name in features.columns if re.search(r"id$|^id|code|name|n[or]$", name.lower())]
        for column in known + likely:
            if all(labels := [self._get_label(rows, column) for rows in self.glaciers]):
                return list(filter(None, labels))
        ids = features.find_columns(*GLACIER_IDS)
        by_id = (next(filter(None, (self._get_label(rows, column) for column in ids)), None) for rows in self.glaciers)
        return [label or (f"#{rows[0] + 1}", str(rows[0] + 1)) for label, rows in zip(by_id, self.glaciers)]

    def select_rows(self, glacier: Glacier) -> list[int]:
        path, selector = self.features.path, glacier.id
        if not self.rows.selectable:
            raise InputError(f"{path} holds no polygon and no closed line.")
        if selector is None and len(self.glaciers) == 1:
            matches = self.glaciers[0]
        elif selector is None or not (matches := self._match_selector(selector)):
            shown = zip(self.labels[:50], self.glaciers)
            choices = format_list(
                f"`{label}` ({self.rows.compute_area_km2(rows):.3g} km²)" for (label, _), rows in shown
            )
            if selector is None:
                raise InputError(f"{path} has {len(self.glaciers)} features. Set `id` to `*`, or to one of {choices}.")
            raise InputError(f"{path} has no feature with the id `{selector}`. Set `id` to one of {choices}.")
        selected = sorted(set(matches) - self.overlaps.find_superseded(set(matches), glacier.stated_year))
        is_typed = selector is not None and not glacier.one_of_many
        ambiguous = sorted(self.rows.ambiguous.intersection(selected))
        if ambiguous and not (is_typed and ambiguous == selected):
            raise InputError(
                f"{path}: the layer `{self.features.layers[ambiguous[0]]}` may hold glaciers or, by its name, "
                f"something else. Name the layer of the glaciers in the `outline` cell, as in `{path.name}:LAYER`."
            )
        self.overlaps.check_unambiguous(
            selected, set(matches) if is_typed else self.rows.selectable, glacier.stated_year
        )
        return selected

    def _has_contact(self, rows: list[int]) -> bool:
        if len(rows) == 1:
            return False
        shapes = self.rows.shapes[rows]
        first, second = shapely.STRtree(shapes).query(shapes, "dwithin", self.rows.convert_metres(SHARED_EDGE_M))
        return bool((first != second).any())

    def _get_label(self, rows: list[int], column: str) -> tuple[str, str] | None:
        """Return the `id` and name that a column gives a glacier, if they select only its rows."""
        value = self.features.columns[column][rows[0]]
        matches = self._get_index(column).get(normalize_key(value), [])
        # The other matches must be superseded by these rows, and not by those of another glacier.
        covered = {other for row in rows for other in self.overlaps.fractions.get(row, ())}
        others = (row for row in matches if row not in rows)
        ids = self.rows.ids
        exact = all(row not in self.current and (row in covered or ids[row] == ids[rows[0]] != "") for row in others)
        return (f"{column}={value}", value) if value and exact and set(rows) <= set(matches) else None

    def _match_selector(self, selector: str) -> list[int]:
        features = self.features
        if re.fullmatch(r"#\d+", selector):
            return [row for row in [int(selector[1:]) - 1] if row in self.rows.selectable]
        if "=" in selector:
            name, value = (part.strip() for part in selector.split("=", 1))
            if not (columns := features.find_columns(name.lower())):
                hint = suggest_name(name, features.columns) if features.columns else "It has no columns."
                raise InputError(f"{features.path} has no column `{name}`. {hint}")
            return self._get_index(columns[0]).get(normalize_key(value), [])
        columns = [*features.find_columns(*GLACIER_IDS, *NAME_COLUMNS), *features.columns]
        return next(filter(None, (self._get_index(column).get(normalize_key(selector)) for column in columns)), [])

    def _get_index(self, column: str) -> dict[str, list[int]]:
        if column not in self._indices:
            index = self._indices[column] = {}
            for row in sorted(self.rows.selectable):
                index.setdefault(normalize_key(self.features.columns[column][row]), []).append(row)
        return self._indices[column]
