"""The sheet: one row a glacier."""

import re
import unicodedata
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from icebed.exceptions import InputError, suggest_name
from icebed.files import split_variable
from icebed.inputs.cells import MISSING, normalize_digits
from icebed.inputs.published import NAMES_BY_COLUMN, FetchedSource, is_source_name
from icebed.inputs.raw_tables import Cells
from icebed.inputs.tables import read_tables
from icebed.inputs.units import normalize_unit
from icebed.settings.base import Strict, explain_errors

MAX_ROWS = 1_000_000
MAX_NAME_BYTES = 200
RESERVED = {"summary.csv", "index.html", "region", "networks.json"}
NO_GROUP = "no group"
NEAR_MISS = 0.75
"""A name so like a column's is a slip, and not that of a column of notes."""
OTHER_WORDS = {
    "radar": "gpr",
    "speed": "velocity",
    "priors": "prior",
    "smb": "mass_balance",
    "dtm": "dem",
    "dsm": "dem",
}
INPUT_SUFFIXES = (".tif", ".tiff", ".vrt", ".nc", ".shp", ".gpkg", ".geojson", ".csv", ".tsv", ".xlsx", ".parquet")


def _normalize_decimal(cell: object) -> object:
    """Of a comma and a point, the last marks the decimals."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"[.,](?=\d{3}[.,])", "", normalize_digits(cell)).replace(",", ".")


def _normalize_case(cell: object) -> object:
    return unicodedata.normalize("NFKC", cell).lower() if isinstance(cell, str) else cell


def _normalize_unit(cell: object) -> object:
    return normalize_unit(cell.lower()) or cell if isinstance(cell, str) else cell


Number = Annotated[float, BeforeValidator(_normalize_decimal)]
Year = Annotated[Number, Field(ge=1800, le=2200)]


class Row(Strict):
    name: str
    """Name of the glacier and of its results directory."""
    outline: str
    """Any vector file that GDAL reads, GeoParquet, or an RGI id or region. `file.gpkg:layer` names a layer."""
    id: str | None = None
    """Which feature of that file: an inventory's id or name, `column=value`, `#3` for the third, or `*` for all."""
    dem: str | None = None
    """A raster, a directory of tiles, or a pattern. `file.nc:z` names a variable. Empty: Copernicus GLO-30."""
    gpr: str | None = None
    """A table or vector file of measured thickness, or `glathida`."""
    sections: str | None = None
    """A vector file of your own cross sections and centreline."""
    planned_lines: str | None = None
    """A vector file of radar lines that you plan, to be scored before the suggested ones."""
    accessible: str | None = None
    """A vector file of the area that a survey can reach."""
    terminus: Annotated[Literal["land", "sea", "lake"], BeforeValidator(_normalize_case)] | None = None
    """Where the glacier ends, if not as the inventory and the DEM suggest."""
    dem_unit: Annotated[Literal["m", "ft", "dm", "cm"], BeforeValidator(_normalize_unit)] | None = None
    """Unit of the DEM's heights, where the file does not say."""
    dem_crs: str | None = None
    """CRS of the DEM, and of any other raster of the row that has none, such as `EPSG:32643`."""
    gpr_unit: Annotated[Literal["m", "ft", "dm", "cm", "km", "ns"], BeforeValidator(_normalize_unit)] | None = None
    """Unit of the radar's thickness, where its header does not say. `ns` is two-way travel time, at 168 m/µs."""
    gpr_crs: str | None = None
    """CRS of the radar's coordinates, such as `EPSG:32643`, where it cannot be told."""
    gpr_columns: str | None = None
    """The radar's columns, where they cannot be told: `x=E y=N thickness=H`, by name or number."""
    gpr_offset: Number | None = None
    """Metres by which the radar's heights lie above the DEM's datum. Needed with bed elevations alone."""
    dem_year: Year | None = None
    """Year of the DEM."""
    outline_year: Year | None = None
    """Year of the outline. It selects among outlines of several dates."""
    gpr_year: Year | None = None
    """Year of the radar, if not in its file."""
    dhdt: Number | str | None = Field(default=None, union_mode="left_to_right")
    """Rate of height change in metres a year: a number, a raster, or `hugonnet`."""
    velocity: str | None = None
    """A raster of surface speed in metres a year, or `millan` or `itslive`."""
    velocity_unit: str | None = None
    """Unit of that raster, such as `m/yr` or `m/day`, where the file does not say."""
    mass_balance: str | None = None
    """A raster of surface mass balance in metres of water a year."""
    prior: str | None = None
    """Thickness rasters to combine with the estimate, or `consensus` and `millan`, separated by `|`."""
    compare: str | None = None
    """Other models' thickness rasters, separated by `|`."""
    mean_thickness: Annotated[Number, Field(gt=0)] | None = None
    """A known mean thickness in metres, from a paper or GlaThiDa. For a volume, divide it by the area."""
    mean_thickness_error: Annotated[Number, Field(gt=0)] | None = None
    """One standard deviation of it, in metres. Empty: 15% of it."""
    bed_from: str | None = None
    """The name of another row, of the same glacier at another date, whose bed this row keeps."""
    group: str | None = None
    """A basin or region, for the totals and for the target `basins`. With the id `*`, it may name an attribute."""

    @model_validator(mode="after")
    def _check_together(self) -> Row:
        if self.mean_thickness_error and not self.mean_thickness:
            raise ValueError("`mean_thickness_error` needs a `mean_thickness`")
        if self.mean_thickness and self.id == "*":
            raise ValueError("a `mean_thickness` is of one glacier, so it cannot go with the id `*`")
        if self.bed_from and (self.gpr or self.mean_thickness):
            raise ValueError("a row with `bed_from` keeps that bed, so give `gpr` and `mean_thickness` in that row")
        return self


class Glacier(Row):
    """A row with absolute paths that stands for one glacier."""

    one_of_many: bool = False
    """Whether it came from `*`, so that its radar file may hold nothing for it."""
    bed_row: Glacier | None = None
    """The glacier that `bed_from` leads to."""
    date_rows: tuple[Glacier, ...] = ()
    """The glaciers whose `bed_from` leads to this one. Their DEMs may show its bed."""
    fetched: tuple[FetchedSource, ...] = ()
    """The files behind the source names in its cells, once they have been fetched."""

    @property
    def dates(self) -> list[Glacier]:
        """All the rows that share its bed. The last is the one that is estimated."""
        first = self.bed_row or self
        return [*first.date_rows, first]

    @property
    def needs_fetch(self) -> bool:
        """Whether any row that shares its bed lacks a DEM or names a published source."""
        return any(not row.dem or row.list_source_names() for row in self.dates)

    @property
    def shares_radar(self) -> bool:
        """Whether its radar file is for many glaciers, so that it may hold nothing for this one."""
        return self.one_of_many or bool(self.get_fetched("gpr"))

    @property
    def stated_year(self) -> float | None:
        """The year that selects among outlines of several dates."""
        return self.outline_year or self.dem_year

    @property
    def directory(self) -> str:
        return sanitize_directory_name(self.name)

    def list_sources(self) -> list[str]:
        """The paths that it names."""
        return [part for column, part in self._split_cells() if not is_source_name(column, part)]

    def list_source_names(self) -> list[tuple[str, str]]:
        """Return the column and the name of each published source that it names."""
        return [(column, part) for column, part in self._split_cells() if is_source_name(column, part)]

    def get_fetched(self, column: str, name: str | None = None) -> FetchedSource | None:
        return next((each for each in self.fetched if each.column == column and name in (None, each.name)), None)

    def _split_cells(self) -> list[tuple[str, str]]:
        cells = ((column, getattr(self, column)) for column in PATH_COLUMNS)
        return [(column, part) for column, cell in cells if isinstance(cell, str) for part in cell.split("|")]


PATH_COLUMNS = (
    "outline",
    "dem",
    "gpr",
    "sections",
    "planned_lines",
    "accessible",
    "dhdt",
    "velocity",
    "mass_balance",
    "prior",
    "compare",
)


def get_default_name(outline: str) -> str:
    return outline if is_source_name("outline", outline) else Path(split_variable(outline)[0]).stem


def sanitize_directory_name(name: str) -> str:
    """The name, with `_` for whatever a path, a shell or Snakemake would read as more than text."""
    short = unicodedata.normalize("NFC", name).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return re.sub(r"[^\w .,+()=@-]|^[. ]|[. ]$", "_", short)


class Sheet(NamedTuple):
    glaciers: list[Glacier]
    ignored: list[str]
    """The columns of notes."""


def read_sheet(path: Path) -> Sheet:
    """The sheet's rows, with `*` not yet expanded. Of several worksheets, the one most like a sheet is read."""

    def count_known_columns(cells: Cells) -> int:
        return len(set(_normalize_names(cells)) & set(Row.model_fields))

    table = max(read_tables(path, count_known_columns, MAX_ROWS), key=lambda table: count_known_columns(table.header))
    header = _normalize_names(table.header)
    lines, columns = table.read_columns(range(len(header)))
    errors = _find_header_errors(header, columns)
    glaciers = []
    for line, cells in zip([] if errors else lines, zip(*columns)):
        given = {key: cell for key, cell in zip(header, cells) if key in Row.model_fields and _is_given(key, cell)}
        try:
            glaciers.append(parse_glacier(given, path.parent))
        except InputError as error:
            errors.append(f"Row {line}: {error}")
    if errors or not glaciers:
        raise InputError(f"{path}: " + "\n".join(errors or ["it lists no glacier. Add a row."]))
    return Sheet(glaciers, [typed for typed, key in zip(table.header, header) if key and key not in Row.model_fields])


def _is_given(column: str, cell: str) -> bool:
    """`NA` is an empty cell, but for a glacier's name, and for a group, where it may be North America."""
    return bool(cell) and (column == "name" or (column, cell) == ("group", "NA") or cell.lower() not in MISSING)


def _find_header_errors(header: Cells, columns: list[Cells]) -> list[str]:
    errors = []
    for number, (name, cells) in enumerate(zip(header, columns), 1):
        numbers_rows = number == 1 and all(cell.isdecimal() for cell in cells)  # As R and pandas write them.
        if not name and any(cells) and not numbers_rows:
            errors.append(f"Column {number} has no name.")
        elif name and name not in Row.model_fields and (meant := _suggest_column(name, header, cells)):
            errors.append(f"The column `{name}` is unknown. {meant} If it holds notes, call it `notes_{name}`.")
    errors += [f"The column `{name}` stands twice." for name in Row.model_fields if header.count(name) > 1]
    return errors + [f"The column `{name}` is missing." for name in ("name", "outline") if name not in header]


def _suggest_column(name: str, header: Cells, cells: Cells) -> str:
    """A question that offers the real column that an unknown one may stand for; nothing for a column of notes."""
    words = {OTHER_WORDS.get(word, word) for word in re.findall(r"[^\W_]+", name)}
    if words & {"note", "notes", "remark", "remarks", "comment", "comments", "source"}:
        return ""
    absent = {column: set(column.split("_")) for column in Row.model_fields if column not in header}
    meant = get_close_matches(name, Row.model_fields, cutoff=NEAR_MISS)
    meant += [column for column in absent if sorted(column) == sorted(name)]
    meant += [column for column, parts in absent.items() if words and (parts <= words or words <= parts)]
    if meant:
        return f"Did you mean `{meant[0]}`?"
    return suggest_name(name, Row.model_fields) if any(cell.lower().endswith(INPUT_SUFFIXES) for cell in cells) else ""


def parse_glacier(cells: dict[str, Any], base: Path) -> Glacier:
    """A checked row whose paths were relative to `base`."""
    try:
        values = Row.model_validate(cells).model_dump(exclude_none=True)
    except ValidationError as error:
        raise InputError(explain_errors(error, Row)) from None
    for column in PATH_COLUMNS:
        if isinstance(values.get(column), str):
            values[column] = "|".join(resolve_source(base, column, part) for part in values[column].split("|"))
    for column in values.keys() & {"name", "group", "bed_from"}:
        values[column] = values[column].replace("\N{NO-BREAK SPACE}", " ")
    return Glacier(**values)


def resolve_source(base: Path, column: str, text: str) -> str:
    """Return an absolute path, or the name of a published source if no file or directory has that name.

    Leading `..` are taken from the sheet's real directory. A link keeps its name, which may tell its format.
    """
    if is_source_name(column, text := text.strip()) and not (base / text).exists():
        return text if column == "outline" else text.lower()
    path = Path(text.replace("\\", "/")).expanduser()
    base, parts = base.resolve(), path.parts
    while parts[:1] == ("..",):
        base, parts = base.parent, parts[1:]
    return str(base.joinpath(*parts))


def add_published_sources(row: Glacier) -> Glacier:
    """Return the row with every published source in the cells that it leaves empty, and beside its own priors."""
    cells = {column: "|".join(names) for column, names in NAMES_BY_COLUMN.items() if getattr(row, column) is None}
    if own := row.prior and row.prior.split("|"):
        cells["prior"] = "|".join(dict.fromkeys([*own, *NAMES_BY_COLUMN["prior"]]))
    return row.model_copy(update=cells | ({"gpr": None} if row.bed_from else {}))


def check_names(glaciers: list[Glacier], sheet: Path) -> None:
    """Refuse names whose directories would be one on any file system."""
    seen: dict[str, str] = {}
    errors = []
    for glacier in glaciers:
        key = glacier.directory.casefold()
        if key in RESERVED:
            errors.append(f"The name `{glacier.name}` is that of one of icebed's own results.")
        elif key in seen:
            errors.append(f"The names `{seen[key]}` and `{glacier.name}` would share one results directory.")
        seen[key] = glacier.name
    if errors:
        raise InputError(f"{sheet}: {' '.join(errors[:10])} Give each glacier a name of its own.")


def _normalize_names(cells: Cells) -> Cells:
    return [re.sub(r"[\s-]+", "_", cell.lower().strip()) for cell in cells]


def resolve_bed_from(rows: list[Glacier], sheet: Path) -> list[Glacier]:
    """Each `bed_from` followed to the row that has a bed of its own."""
    by_name = {row.name.casefold(): row for row in rows}

    def find_first_date(row: Glacier) -> str:
        chain = [row]
        while requested := chain[-1].bed_from:
            if not (found := by_name.get(requested.casefold())):
                hint = (
                    suggest_name(requested, (each.name for each in rows if each is not chain[-1])) if rows[1:] else ""
                )
                raise InputError(f"{sheet}: `bed_from` of `{chain[-1].name}` is `{requested}`, which is no row. {hint}")
            if found in chain:
                ring = " → ".join(each.name for each in [*chain, found])
                raise InputError(f"{sheet}: `bed_from` runs in a ring: {ring}. Empty it in the row with the best data.")
            chain.append(found)
        if (row.id == "*") != (chain[-1].id == "*"):
            raise InputError(f"{sheet}: of `{row.name}` and its `bed_from`, give the id `*` to both or to neither.")
        return chain[-1].name

    return [row.model_copy(update={"bed_from": find_first_date(row)}) if row.bed_from else row for row in rows]


def link_bed_rows(glaciers: list[Glacier]) -> list[Glacier]:
    """Link each glacier to the rows that share its bed."""
    date_rows = defaultdict(list)
    for glacier in sorted(glaciers, key=lambda glacier: glacier.name):
        if glacier.bed_from:
            date_rows[glacier.bed_from].append(glacier)
    linked = {g.name: link_dates(g, date_rows[g.name]) for g in glaciers if g.name in date_rows}
    return [
        g.model_copy(update={"bed_row": linked.get(g.bed_from)}) if g.bed_from else linked.get(g.name, g)
        for g in glaciers
    ]


def link_dates(first: Glacier, others: list[Glacier]) -> Glacier:
    return first.model_copy(update={"date_rows": tuple(others)})
