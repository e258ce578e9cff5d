"""What an outline file states about each of its rows: its id, its date, and the rock within it."""

import re
from functools import cached_property

import numpy as np
import shapely

from icebed.inputs.cells import parse_year
from icebed.inputs.vectors import Features, build_valid_area, parse_crs, project_geometry

GLACIER_IDS = ("rgi_id", "rgiid", "glims_id", "glimsid", "glac_id", "sgi-id", "sgi_id", "sgi", "glacier_id", "id")
"""Rows that share one of these are one glacier. Rows that share a name need not be."""
NAME_COLUMNS = ("glac_name", "name")
DATE_COLUMNS = ("src_date", "bgndate", "year_acq", "year", "date", "acq_date", "acqui_date", "jahr", "datum", "epoch")
NON_GLACIER_LAYER = re.compile(
    r"(.*[\W_])?(debris(.?cover)?|lakes|moraines|nunataks|catchments?|watersheds?|aoi|study.?area)([\W_]*\d+)?"
    r"|lake|rocks?|moraine|nunatak",
    re.IGNORECASE,
)
"""The whole name of a layer that may hold something other than glaciers."""
MAX_EXACT_VERTICES, SIMPLIFY_TOLERANCE_M = 20_000, 2
"""An outline with more vertices is simplified by this tolerance, which is under half of the finest default cell."""
METRES_PER_DEGREE = 1.1e5
EQUAL_AREA = "EPSG:6933"


class OutlineRows:
    def __init__(self, features: Features) -> None:
        self.features, self.shapes = features, features.geometries.copy()
        self.is_geographic = parse_crs(features.crs).is_geographic
        dense = shapely.get_num_coordinates(self.shapes) > MAX_EXACT_VERTICES
        tolerance = self.convert_metres(SIMPLIFY_TOLERANCE_M)
        self.shapes[dense] = shapely.simplify(self.shapes[dense], tolerance, preserve_topology=False)

    def convert_metres(self, metres: float) -> float:
        """Return a north-south distance in the units of the file's CRS."""
        crs = parse_crs(self.features.crs)
        return metres / (METRES_PER_DEGREE if self.is_geographic else crs.axis_info[0].unit_conversion_factor)

    def get_column(self, *names: str) -> list[str]:
        """Return each row's first value under any of the names."""
        columns = [self.features.columns[name] for name in self.features.find_columns(*names)]
        return [next(filter(None, cells), "") for cells in zip(*columns)] or [""] * len(self.shapes)

    @cached_property
    def selectable(self) -> set[int]:
        """The rows that are outlines. GLIMS files also hold rock, debris and lakes, with another `line_type`."""
        shaped = np.flatnonzero(shapely.get_dimensions(self.shapes) > 0).tolist()
        return {row for row in shaped if self._line_types[row] in ("glac_bound", "")}

    @cached_property
    def ambiguous(self) -> set[int]:
        """The rows of layers that `NON_GLACIER_LAYER` matches, in a file that has other layers too."""
        layers = set(self.features.layers)
        matched = set(filter(NON_GLACIER_LAYER.fullmatch, layers))
        return set() if matched == layers else {row for row in self.selectable if self.features.layers[row] in matched}

    @cached_property
    def ids(self) -> list[str]:
        """Empty for none. A GIS fills a new `id` column with zeros."""
        keys = map(normalize_key, self.get_column(*GLACIER_IDS))
        return ["" if key in ("0", "-1", "na", "none") else key for key in keys]

    @cached_property
    def dates(self) -> list[tuple[float, str]]:
        """The year, from a column or the layer's name, or 0; and the date where it sorts as text."""
        return [_parse_date(cell or layer) for cell, layer in zip(self.get_column(*DATE_COLUMNS), self.features.layers)]

    @cached_property
    def analyses(self) -> list[str]:
        return self.get_column("anlys_id")

    def get_name(self, row: int) -> str:
        """Return the row's id or name or, without either, its number."""
        cells = (
            self.features.columns[column][row] for column in self.features.find_columns(*GLACIER_IDS, *NAME_COLUMNS)
        )
        return next((cell for cell in cells if cell and cell != "0"), f"#{row + 1}")

    def get_ice(self, row: int) -> shapely.Geometry:
        """Return the row's geometry without GLIMS's internal rock of the same analysis."""
        if not self._has_rock:
            return self.shapes[row]
        ice = build_valid_area(self.shapes[row])
        near = (other for other in sorted(self.features.tree.query(ice)) if self._line_types[other] == "intrnl_rock")
        rocks = [build_valid_area(self.shapes[rock]) for rock in near if self._is_same_analysis(rock, row)]
        # Rock that the glacier lies within is another glacier's.
        rocks = [rock for rock in rocks if shapely.intersection(rock, ice).area < 0.9 * ice.area]
        return shapely.difference(ice, shapely.union_all(rocks)) if rocks else self.shapes[row]

    def compute_area_km2(self, rows: list[int]) -> float:
        return (
            sum(
                build_valid_area(shape).area
                for shape in project_geometry(self.shapes[rows], self.features.crs, EQUAL_AREA)
            )
            / 1e6
        )

    def find_rows_near(self, shape: shapely.Geometry, distance_m: float) -> set[int]:
        """Return the rows whose bounding box is within the distance of that of a shape in the file's CRS."""
        west, south, east, north = shape.bounds
        dy = self.convert_metres(distance_m)
        dx = dy / max(np.cos(np.radians(max(abs(south), abs(north)))), 0.01) if self.is_geographic else dy
        return set(self.features.tree.query(shapely.box(west - dx, south - dy, east + dx, north + dy)).tolist())

    @cached_property
    def _line_types(self) -> list[str]:
        return self.get_column("line_type")

    @cached_property
    def _has_rock(self) -> bool:
        return "intrnl_rock" in self._line_types

    def _is_same_analysis(self, rock: int, row: int) -> bool:
        if self.analyses[rock] and self.analyses[row]:
            return self.analyses[rock] == self.analyses[row]
        pairs = ((self.ids[rock], self.ids[row]), (self.dates[rock][1], self.dates[row][1]))
        return all(first == second for first, second in pairs if first and second)


def _parse_date(cell: str) -> tuple[float, str]:
    if year_first := re.match(r"(18|19|20)\d\d(?=-|\d{4}|$)", cell):
        return float(year_first[0]), cell[:10]
    year = parse_year(cell)
    return (year if year > 0 else 0), ""


def normalize_key(value: str) -> str:
    """Return an id in the form in which ids are compared."""
    return re.sub(r"^(\d+)\.0$", r"\1", value.casefold())
