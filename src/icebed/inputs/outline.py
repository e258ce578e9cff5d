"""One glacier's outline, the ice around it, and what the inventory says of it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import shapely

from icebed.exceptions import InputError
from icebed.inputs.inventory import Inventory, read_inventory, select_rows
from icebed.inputs.overlaps import SAME_ICE_FRACTION
from icebed.inputs.sheet import Glacier
from icebed.inputs.vectors import LONLAT, build_valid_area, get_transformer, project_geometry
from icebed.numerics.polygons import fill_narrow_holes
from icebed.physics.edges import GAP_M

SMALLEST_M2 = 500
MIN_HOLE_WIDTH_M = 2.5
"""A narrower hole is an artefact of digitising or of a union, and must not remove a cell of the map."""
NEIGHBOUR_DISTANCE_M = 500
"""Other ice within this distance of the outline's bounding box is not taken for ice-free terrain."""
RGI_6_TERMINI = {"1": "sea", "2": "lake", "5": "sea"}
RGI_7_TERMINI = {"1": "sea", "2": "lake", "3": "sea"}
"""The last of each is an ice shelf."""
NOMINAL_STATUS = "2"
SHAPES_KEPT = 1024
"""An outline is needed again by each of its neighbours."""


@dataclass(frozen=True, eq=False)
class Outline:
    """One glacier's ice and the ice around it, in `crs`."""

    inventory: Inventory
    rows: tuple[int, ...]
    ice: shapely.Geometry
    others: dict[int, shapely.Geometry]
    """By their rows in the file."""
    attributes: dict[str, str]
    """The inventory's record, by lower-case column."""
    year: float | None

    @property
    def path(self) -> Path:
        return self.inventory.features.path

    @property
    def crs(self) -> str:
        return self.inventory.features.crs

    @cached_property
    def centre(self) -> tuple[float, float]:
        """Longitude and latitude of the middle of the glacier, on either side of the antimeridian."""
        lon, lat = get_transformer(self.crs, LONLAT).transform(*shapely.get_coordinates(self.ice).T)
        if not np.isfinite([lon, lat]).all():
            raise InputError(f"{self.path} has coordinates that do not fit its CRS. Assign its true CRS.")
        lon = lon[0] + (lon - lon[0] + 180) % 360 - 180
        return ((lon.min() + lon.max()) / 2 + 180) % 360 - 180, (lat.min() + lat.max()) / 2

    def project_ice(self, crs: str) -> shapely.Geometry:
        """Return the glacier as valid polygons in a metric CRS."""
        ice = _project_valid(self.ice, self.crs, crs)
        if ice.area < SMALLEST_M2:
            raise InputError(
                f"{self.path}: the outline encloses {ice.area:.0f} m², and the least is {SMALLEST_M2} m². "
                "It must be a polygon or a closed line."
            )
        return ice

    def project_neighbours(self, crs: str) -> dict[int, shapely.Geometry]:
        """Return the other ice near it in that CRS, by row."""
        ice = _project_valid(self.ice, self.crs, crs)
        others = {row: _project_valid(other, self.crs, crs) for row, other in self.others.items()}
        return {row: other for row, other in others.items() if _is_other_ice(other, ice)}

    def get_terminus(self) -> str | None:
        """`sea` or `lake` where RGI 5, 6 or 7 says so. Its `land` is also what it gives glaciers never examined."""
        if "term_type" in self.attributes:
            return RGI_7_TERMINI.get(self.attributes["term_type"])
        return RGI_6_TERMINI.get(self._get_type_code(1, "termtype"))

    def get_height_range(self) -> tuple[float, float] | None:
        """Return the lowest and the highest elevation that the inventory gives for any of its rows."""
        columns = (self.inventory.features.find_columns(f"{name}_m", name) for name in ("zmin", "zmax"))
        cells = ([self.inventory.features.columns[c][row] for c in named for row in self.rows] for named in columns)
        lows, highs = ([float(cell) for cell in each if cell.replace(".", "", 1).isdecimal()] for each in cells)
        return (min(lows, default=0), max(highs)) if highs and max(highs) > 0 else None

    def is_surging(self) -> bool:
        return self._get_type_code(2, "surge_type", "surging") in ("1", "2", "3")

    def _get_type_code(self, digit: int, *columns: str) -> str:
        packed = self.attributes.get("glactype", "")[digit : digit + 1]
        return next((self.attributes[column] for column in columns if column in self.attributes), packed)


def read_outline(glacier: Glacier, max_vertices: int) -> Outline:
    """Return the outline that a row selects, with the neighbours of the same year where the file has several."""
    path, rows = Path(glacier.outline), select_rows(glacier)
    year = read_inventory(path).rows.dates[rows[0]][0] or glacier.stated_year
    return build_outline(read_inventory(path, year), tuple(rows), max_vertices)


@lru_cache(maxsize=SHAPES_KEPT)
def find_touching_rows(outline: Outline, crs: str) -> list[int]:
    """Return the rows of the file that touch the outline."""
    ice = _project_valid(outline.ice, outline.crs, crs)
    shapely.prepare(ice)
    return [row for row, other in outline.project_neighbours(crs).items() if shapely.dwithin(ice, other, GAP_M)]


def find_touching_glaciers(outline: Outline, crs: str) -> list[tuple[int, ...]]:
    """Return the rows of each glacier that touches the outline, without those of layers that may hold no ice."""
    inventory = outline.inventory
    rows = set(find_touching_rows(outline, crs)) - inventory.rows.ambiguous
    return sorted({inventory.glacier_of[row] for row in rows})


@lru_cache(maxsize=SHAPES_KEPT)
def _project_valid(shape: shapely.Geometry, source: str, crs: str) -> shapely.Geometry:
    return shapely.normalize(
        fill_narrow_holes(build_valid_area(project_geometry(shape, source, crs)), MIN_HOLE_WIDTH_M)
    )


@lru_cache(maxsize=SHAPES_KEPT)
def _is_other_ice(other: shapely.Geometry, ice: shapely.Geometry) -> bool:
    """Another date's outline of the same glacier is no neighbour."""
    same_ice_m2 = SAME_ICE_FRACTION * min(other.area, ice.area)
    return bool(other.area) and shapely.intersection(other, ice).area < same_ice_m2


@lru_cache(maxsize=SHAPES_KEPT)
def build_outline(inventory: Inventory, rows: tuple[int, ...], max_vertices: int) -> Outline:
    """Return the union of some rows, with the attributes of the largest."""
    features, file_rows = inventory.features, inventory.rows
    if (count := shapely.get_num_coordinates(features.geometries[list(rows)]).sum()) > max_vertices:
        raise InputError(f"{features.path}: the outline has {count:,} vertices, over {max_vertices:,}. Simplify it.")
    largest = max(rows, key=lambda row: file_rows.shapes[row].area)
    attributes = {name.lower(): values[largest] for name, values in features.columns.items()}
    _check_not_nominal(attributes, features.path)
    parts = [file_rows.get_ice(row) for row in rows]
    ice = parts[0] if len(parts) == 1 else shapely.union_all([build_valid_area(part) for part in parts])
    if ice.is_empty:
        raise InputError(f"{features.path}: the outline encloses no ice. It must be a polygon or a closed line.")
    others = sorted((file_rows.find_rows_near(ice, NEIGHBOUR_DISTANCE_M) & inventory.current) - set(rows))
    return Outline(
        inventory=inventory,
        rows=rows,
        ice=ice,
        others={row: file_rows.get_ice(row) for row in others},
        attributes=attributes,
        year=file_rows.dates[largest][0] or None,
    )


def _check_not_nominal(attributes: dict[str, str], path: Path) -> None:
    """RGI 6 has a column for the status, and RGI 5 packs it into its flag."""
    if "rgiid" in attributes and attributes.get("status", attributes.get("rgiflag", "")[:1]) == NOMINAL_STATUS:
        raise InputError(
            f"{path}: {attributes['rgiid']} is a nominal glacier (status 2): a circle that stands in for ice that was "
            "never mapped. Use its outline from RGI 7."
        )
