"""A radar file's rows as numbers in metres, whatever its columns are called."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import shapely

from icebed.arrays import Floats
from icebed.exceptions import InputError, convert_os_errors, format_list
from icebed.files import compute_fingerprint, split_variable
from icebed.inputs.cells import MISSING, convert_to_decimal_degrees, is_number, parse_numbers, parse_year
from icebed.inputs.radar.checks import check_wave_speed
from icebed.inputs.radar.columns import (
    ROLES,
    Column,
    assign_roles,
    count_known_columns,
    describe_missing_columns,
    parse_column_choices,
)
from icebed.inputs.radar.labels import check_table_titles, find_flagged_rows, find_other_horizon_rows
from icebed.inputs.raw_tables import COMMENT, WKT_POINT, Cells, RawRow, build_row_limit_error
from icebed.inputs.sheet import Glacier
from icebed.inputs.tables import Table, read_tables
from icebed.inputs.units import METRES, normalize_unit
from icebed.inputs.vectors import Features, count_features, parse_crs_cell, project_geometry, read_layers

NUMERIC = ("x", "y", "thickness", "bed", "surface", "error")
NO_VALUE_CODES = (9999, 99999, 999.9, 999.99, 9999.9, 9999.99, 32767, 32768)
"""Of either sign. So is −999."""
WAVE_SPEED_M_PER_NS = 0.168
POINT_COLUMNS = ("the point's x", "the point's y")
PLAIN_NUMBER = re.compile(r"\d*\.?\d+([eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Soundings:
    """Every row of a radar file."""

    path: Path
    crs: str | None
    columns: dict[str, Column]
    """By role. Of several worksheets, the first that has the role."""
    values: dict[str, Floats]
    """By role, NaN where the file has none. `flag` and `horizon` are 1 in rows that are not to be used."""
    unit_stated: bool
    """Whether the file or the sheet gives the unit of the thickness."""
    unread: tuple[str, ...] = ()
    """The worksheets and layers that have some of radar's columns and lack others."""

    def has_role(self, role: str) -> bool:
        return role in self._roles_with_values

    @cached_property
    def _roles_with_values(self) -> set[str]:
        return {role for role, values in self.values.items() if np.isfinite(values).any()}

    def describe(self) -> str:
        """What was read, for the user to compare with what they meant."""
        roles = ", ".join(f"{role} = `{column.header}`" for role, column in self.columns.items())
        role = "thickness" if self.has_role("thickness") else "bed"
        unit = self.columns[role].unit or ("m" if self.unit_stated else "not stated, taken as m")
        parts = [f"{len(self.values['x']):,} points", roles, f"unit {unit}"]
        parts.append(f"{role} {np.nanmin(self.values[role]):.4g} to {np.nanmax(self.values[role]):.4g} m")
        years = self.values["year"]
        parts.append(f"years {np.nanmin(years):.0f} to {np.nanmax(years):.0f}" if self.has_role("year") else "no dates")
        return f"{self.path}: {'; '.join(parts)}"


@convert_os_errors()
def read_soundings(glacier: Glacier, max_points: int) -> Soundings:
    """Of the row's `gpr`. The glaciers of one inventory share one reading."""
    path = Path(str(glacier.gpr))
    if not Path(split_variable(str(path))[0]).exists():
        raise InputError(f"{path} does not exist. Paths in a sheet are relative to the sheet.")
    crs = parse_crs_cell(glacier.gpr_crs, "gpr_crs")
    return _read_file(path, crs, glacier.gpr_columns, glacier.gpr_unit, max_points, compute_fingerprint(str(path)))


@lru_cache(maxsize=2)
def _read_file(
    path: Path, crs: str | None, columns: str | None, unit: str | None, max_count: int, _stamp: str
) -> Soundings:
    chosen = parse_column_choices(columns)
    if (count := count_features(path)) is None:
        tables = _read_worksheets(path, chosen, max_count)
    elif count > max_count:
        raise build_row_limit_error(path, max_count)
    else:
        tables, crs = _read_point_layers(path, crs)
        chosen = chosen | dict(zip("xy", POINT_COLUMNS))
    found, unread = _select_radar_tables(tables, chosen)
    check_table_titles([table.title for table, _ in found], path)
    parts = [_read_table(path, table, roles, chosen, unit) for table, roles in found]
    if not (parts := [part for part in parts if len(part.values["x"])]):
        raise InputError(f"{path} has a header but no points. Empty the `gpr` cell to go without radar.")
    soundings = replace(_concatenate_soundings(parts), crs=crs, unread=tuple(unread))
    if not (soundings.has_role("thickness") or soundings.has_role("bed")):
        raise InputError(f"{path} has no thickness above zero: every value is missing. Check its columns.")
    return soundings


def _read_worksheets(source: Path, chosen: dict[str, str], max_rows: int) -> list[Table]:
    """Return all the tables of a file, or the one that `file.xlsx:worksheet` names."""
    path, title = split_variable(str(source))
    tables = read_tables(Path(path), lambda cells: count_known_columns(cells, chosen), max_rows)
    if not (
        selected := [_merge_unit_row(table) for table in tables if title.casefold() in ("", table.title.casefold())]
    ):
        raise InputError(f"{path} has no worksheet `{title}`. It has {format_list(table.title for table in tables)}.")
    return selected


def _read_point_layers(path: Path, crs: str | None) -> tuple[list[Table], str]:
    """Return each layer's attributes followed by its coordinates, and the CRS of those."""
    layers = read_layers(path, crs, dimension=0)

    def convert_layer(layer: Features) -> Table:
        if (shapely.get_num_coordinates(layer.geometries) != 1).any():
            raise InputError(f"{path} must hold single points, each with its thickness.")
        points = shapely.get_coordinates(project_geometry(layer.geometries, layer.crs, layers[0].crs))
        columns = [*layer.columns.values(), *([f"{value:.10f}" for value in axis] for axis in points.T)]
        source = f"{path}, layer `{layer.layers[0]}`" if len(layers) > 1 else str(path)
        header = [*layer.columns, *POINT_COLUMNS]
        return Table(
            source, layer.layers[0], header, [], lambda: (RawRow(i, list(r)) for i, r in enumerate(zip(*columns), 1))
        )

    return list(map(convert_layer, layers)), layers[0].crs


def _merge_unit_row(table: Table) -> Table:
    """A row of units below the header joins it."""
    first = next(table.rows(), None)
    if not first or any(map(is_number, first.cells)) or not any(Column.parse(0, f"({c}").unit for c in first.cells):
        return table
    header = [f"{name} ({unit})" if unit else name for name, unit in zip(table.header, first.cells)]
    return replace(table, header=header, rows=lambda: islice(table.rows(), 1, None))


def _select_radar_tables(
    tables: list[Table], chosen: dict[str, str]
) -> tuple[list[tuple[Table, dict[str, Column]]], list[str]]:
    """Return the tables that have radar's columns, and what the others lack. A worksheet of notes is in neither."""
    found: list[tuple[Table, dict[str, Column]]] = []
    unread = []
    for table in sorted(tables, key=lambda table: -count_known_columns(table.header, chosen)):
        first = next(table.rows(), RawRow(0, [])).cells
        nameless = table.header[0] == "column 1" and sum(map(is_number, first)) > 2
        if found and not nameless and count_known_columns(table.header, chosen) < 2:
            continue
        roles = assign_roles(table.header, first, chosen, table.source)
        if not (missing := describe_missing_columns(set(roles), table.header)):
            found.append((table, roles))
        elif nameless:
            raise InputError(f"{table.source} {missing}")
        else:
            unread.append(f"{table.source} {missing}")
    if not found:
        raise InputError(unread[0])
    return found, unread


def _read_table(
    path: Path, table: Table, roles: dict[str, Column], chosen: dict[str, str], unit: str | None
) -> Soundings:
    named = {column.name: column for column in (Column.parse(*each) for each in enumerate(table.header))}
    cresis = {"thick", "elevation", "frame", "surface", "bottom"} <= named.keys()
    if cresis:  # Its `surface` is the range from the aircraft, and a frame's number starts with the date.
        roles = {"year": named["frame"]} | roles | {"aircraft": named["elevation"]}
    lines, columns = table.read_columns([column.index for column in roles.values()])
    cells = dict(zip(roles, columns))
    if {"x", "y"} <= roles.keys():
        _check_no_points_above_header(table, roles)
    else:
        cells |= _split_wkt_points(cells["geometry"], lines, table.source)
        roles = roles | dict.fromkeys("xy", roles["geometry"])
    roles = _extract_cell_units(roles, cells)
    if unit:
        measured = ["thickness"] if "thickness" in roles else ["bed", "surface"]
        roles |= {role: replace(roles[role], unit=unit) for role in measured if role in roles}
    for axis in "xy":
        cells[axis] = [convert_to_decimal_degrees(cell) for cell in cells[axis]]
    numeric = [role for role in (*NUMERIC, "aircraft") if role in roles]
    parsed = parse_numbers([cells[role] for role in numeric], lines, table.source)
    typed: dict[str, Floats] = {role: np.array(column) for role, column in zip(numeric, parsed)}
    values = {role: np.full(len(lines), np.nan) for role in ROLES} | _convert_to_metres(
        typed, roles, unit, table.source
    )
    if cresis:
        values["surface"] = values.pop("aircraft") - values["surface"]
    values |= _parse_labels(cells, len(lines))
    if "thickness" in roles and unit != "ns":
        check_wave_speed(values, roles, table.source)
    glathida = "glathida_id" in named or {"survey_id", "thickness_uncertainty"} <= named.keys()
    described = {role: f"{table.source}: `{column.header}`" for role, column in roles.items()}
    if "flag" in roles:
        any_mark_is_bad = glathida or "flag" in chosen or roles["flag"].name == "data_flag"
        values["flag"] = find_flagged_rows(cells["flag"], any_mark_is_bad, described["flag"])
    if "horizon" in roles:
        values["horizon"] = find_other_horizon_rows(cells["horizon"], "horizon" in chosen, described["horizon"])
    measured_column = roles.get("thickness") or roles["bed"]
    return Soundings(path, None, roles, values, cresis or glathida or bool(measured_column.unit))


def _split_wkt_points(cells: Cells, lines: list[int], source: str) -> dict[str, Cells]:
    """Return the columns `x` and `y` of points in well-known text."""
    matches = [WKT_POINT.fullmatch(cell) for cell in cells]
    for cell, match, line in zip(cells, matches, lines):
        if not match and cell.lower() not in MISSING and not cell.upper().endswith("EMPTY"):
            raise InputError(f"{source}, row {line}: {cell[:40]!r} is not a single point, such as POINT (76.1 32.2).")
    return {axis: [match[group] if match else "" for match in matches] for group, axis in enumerate("xy", 1)}


def _check_no_points_above_header(table: Table, roles: dict[str, Column]) -> None:
    for row in table.above:
        numeric = {index for index, cell in enumerate(row.cells) if is_number(cell)}
        if len(numeric) > 2 and {roles["x"].index, roles["y"].index} <= numeric and not COMMENT.match(row.cells[0]):
            raise InputError(
                f"{table.source}, row {row.line}, looks like a point, but stands above the header. "
                "Give the table one header, at its top, or start that row with #."
            )


def _extract_cell_units(roles: dict[str, Column], cells: dict[str, Cells]) -> dict[str, Column]:
    """A unit that follows every number of a column, as in `57 m` or `10%`, moves from `cells` to the column."""
    roles = dict(roles)
    for role in roles.keys() & NUMERIC:
        filled = (cell for cell in cells[role] if cell.lower() not in MISSING)
        suffix = re.search(r"(?<=\d)\s*([a-z]+|%)$", next(filled, ""))
        if suffix and normalize_unit(suffix[1]) in (*METRES, "%") and all(cell.endswith(suffix[0]) for cell in filled):
            cells[role] = [cell.removesuffix(suffix[0]) for cell in cells[role]]
            roles[role] = replace(roles[role], unit=normalize_unit(suffix[1]))
    return roles


def _convert_to_metres(
    typed: dict[str, Floats], roles: dict[str, Column], unit: str | None, source: str
) -> dict[str, Floats]:
    values = {}
    for role, column in typed.items():
        about = roles[role]
        if role in ("x", "y"):
            # The header may give the hemisphere, and the numbers no sign.
            backward = about.counts_west_or_south and not (column < 0).any()
            values[role] = (-column if backward else column) * (1000 if about.unit == "km" else 1)
            continue
        if (about.is_travel_time or "time" in about.name) and not (unit and role == "thickness"):
            raise InputError(
                f"{source}: `{about.header}` is a travel time. Convert it to metres of ice or, if it is two-way "
                "nanoseconds, set the column `gpr_unit` to ns."
            )
        own_unit = about.unit or (roles["thickness"].unit if role == "error" and "thickness" in roles else "")
        metres = WAVE_SPEED_M_PER_NS / 2 if own_unit == "ns" else METRES.get(own_unit, 1)
        no_value = np.isin(np.abs(column), NO_VALUE_CODES) | (column == -999) | np.isinf(column)
        values[role] = np.where(no_value, np.nan, column * metres)
    if "thickness" in values:
        values["thickness"] = _normalize_thickness_sign(values["thickness"])
    if "error" in roles and roles["error"].unit == "%":
        measured = values.get("thickness", values.get("surface", np.nan) - values.get("bed", np.nan))
        values["error"] = values["error"] / 100 * measured
    return values


def _normalize_thickness_sign(thickness: Floats) -> Floats:
    """Depths may be written downward. Distinct values are counted, since a negative code may fill most rows."""
    below, above = (len(np.unique(thickness[side])) for side in (thickness < 0, thickness > 0))
    return 0 - thickness if below > max(2 * above, 1) else thickness


def _parse_labels(cells: dict[str, Cells], count: int) -> dict[str, Floats]:
    """The roles whose cells need not be numbers."""
    values = {}
    if "profile" in cells:  # Each survey numbers its own profiles.
        keys = list(zip(cells.get("survey", [""] * count), cells["profile"]))
        numbered = {key: number for number, key in enumerate(sorted(set(keys)))}
        values["profile"] = np.array([numbered[key] for key in keys], float)
    if "year" in cells:
        values["year"] = np.array([parse_year(cell) for cell in cells["year"]], float)
    for role in cells.keys() & {"travel_time", "wave_speed"}:  # They serve only as a check, so text is skipped.
        texts = (cell.replace(",", ".") for cell in cells[role])
        values[role] = np.array([float(text) if PLAIN_NUMBER.fullmatch(text) else np.nan for text in texts])
    return values


def _concatenate_soundings(parts: list[Soundings]) -> Soundings:
    """Several worksheets as one file. A worksheet that names no profiles is one."""
    if len(parts) == 1:
        return parts[0]
    values = {role: np.concatenate([part.values[role] for part in parts]) for role in ROLES}
    worksheet = np.repeat(np.arange(len(parts)), [len(part.values["x"]) for part in parts])
    values["profile"] = np.nan_to_num(values["profile"]) * len(parts) + worksheet
    columns = {role: column for part in reversed(parts) for role, column in part.columns.items()}
    return Soundings(parts[0].path, None, columns, values, all(part.unit_stated for part in parts))
