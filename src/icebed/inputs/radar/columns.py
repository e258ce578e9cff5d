"""Which column of a radar table plays which role, and in what unit."""

import re
import unicodedata
from dataclasses import dataclass

from icebed.exceptions import InputError, format_list, suggest_name
from icebed.inputs.raw_tables import Cells
from icebed.inputs.units import TIMES, normalize_unit

_HEIGHT = r"(elevation|elev|height|altitude|alt|z)"
_DATE = r"(date|year|datetime|timestamp|yr|datum|dato|jahr|fecha|annee|année|anno)"
_ERROR = r"(uncertainty|uncert|unc|error|err|sigma|std|stdev|std_dev|sd|accuracy)"
# For each role, patterns of column names from the surest to the least sure.
ROLES = {
    "x": (
        r"(point_?|gps_?)?(lon|long|lng|longitude)(_?wgs_?84|_[ew])?",
        r"(utm_?|point_?)?(x|e|east|easting)(_?utm\w*|_?coord\w*)?",
    ),
    "y": (
        r"(point_?|gps_?)?(lat|latitude)(_?wgs_?84|_[ns])?",
        r"(utm_?|point_?)?(y|n|north|northing)(_?utm\w*|_?coord\w*)?",
    ),
    "thickness": (
        r"(land_)?(ice_?|gpr_?|measured_?|glacier_?|srf_bed_)?(thickness|thick|thk)(_ice)?|h_?ice|eisdicke",
        r"(ice_?|bed_?)?depth|depth_(ice|to_bed(rock)?)",
        r"h",
    ),
    "bed": (rf"(z_?|h_?)?bed(rock)?(_?{_HEIGHT})?",),
    "surface": (
        rf"(z_?|h_?|ice_)?(surface|surf|srf)(_?{_HEIGHT})?|z_?dem",
        r"(gps_?)?(elevation|elev|altitude)",
    ),
    "error": (rf"(rel_|relative_)?((ice_)?(thickness|thick|thk|depth)_?)?(rel_)?{_ERROR}|(ice_)?thick_e",),
    "profile": (r"(gpr_?)?(profile|line|track|transect|trajectory)(_?(id|name|no|number))?",),
    "survey": (r"(survey|glathida)_?id",),
    "year": (
        rf"(survey_?)?{_DATE}",
        # Not the date of something else, such as GlaThiDa's `elevation_date`.
        rf"(?!.*(elev|dem|outline|proc|export|updat|modif|creat|publi|day_of))(\w+_|acq|obs|gps)?{_DATE}(_\w+)?",
    ),
    "flag": (r"(data_)?flag",),
    "horizon": (r"(interpretation|horizon|reflector|interface|layer|pick)(_?(name|type))?",),
    "geometry": (r"wkt(_geom)?|(the_)?geom(etry)?|shape",),
    "travel_time": (r"(bed_|ice_)?(twtt?|(two_?way_?)?travel_?time|two_?way_?time)(_\w+)?",),
    "wave_speed": (r"(wave_?|radar_?|gpr_?|em_?)?(velocity|speed|vel|v)",),
}
UNUSED = "none"
"""In `gpr_columns`, for a role that no column has."""
DBF_NAME_LENGTH = 10
LONG_NAMES = (
    *("ice_thickness", "icethickness", "gpr_thickness", "glacier_thickness", "measured_thickness"),
    *("land_ice_thickness", "depth_to_bed", "bed_elevation", "bedrock_elevation", "surface_elevation"),
    *("surface_altitude", "surf_elevation", "uncertainty", "thick_error", "depth_error", "profile_name"),
    *("profile_number", "survey_date", "survey_year", "glathida_id", "interpretation", "travel_time"),
)
"""Names that a shapefile truncates to `DBF_NAME_LENGTH` characters."""
CLOCK = r"(gps_?|utc_?)?time(_?utc)?"
"""A column that may hold dates, times of day or travel times."""


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    """As the file spells it."""
    name: str
    """In lower case, with `_` between its words, and without its unit."""
    unit: str

    @classmethod
    def parse(cls, index: int, header: str) -> Column:
        if len(header) == DBF_NAME_LENGTH and (
            restored := [name for name in LONG_NAMES if name.startswith(header.lower().replace(" ", "_"))]
        ):
            return cls(index, header, restored[0], "")
        name, *rest = re.split(r"[(\[]", unicodedata.normalize("NFKC", header).lower(), maxsplit=1)
        name = re.sub(r"(?<=[\W_]m)[\W_]*a\W?s\W?l\W*$", "", name)
        words, bracketed = (re.findall(r"[^\W_]+|%", text) for text in (name, "".join(rest)))
        if len(words) > 1 and (unit := normalize_unit(words[-1])):
            return cls(index, header, "_".join(words[:-2] if words[-2] == "in" else words[:-1]), unit)
        return cls(index, header, "_".join(words), next(filter(None, map(normalize_unit, bracketed)), ""))

    @property
    def is_travel_time(self) -> bool:
        return self.unit in TIMES or bool(re.search(r"twt|travel", self.name))

    @property
    def counts_west_or_south(self) -> bool:
        """As in `Longitude (°W)`."""
        return bool(re.search(r"[\W_](w|west|s|south)\W*$", self.header.lower()))


def parse_column_choices(cell: str | None) -> dict[str, str]:
    """The sheet's `gpr_columns`, by role."""
    if not cell:
        return {}
    first, *parts = re.split(r"(?:^|[\s,;]+)(\w+)\s*=\s*", cell)
    if first or not parts:
        raise InputError(f"`gpr_columns` is {cell!r}. Write it as `x=E y=N thickness=H`.")
    aliases = {"lon": "x", "lat": "y", "date": "year"}
    chosen = {aliases.get(role.lower(), role.lower()): name.strip() for role, name in zip(parts[::2], parts[1::2])}
    for role in chosen.keys() - ROLES.keys():
        raise InputError(f"`gpr_columns` has the unknown role `{role}`. {suggest_name(role, ROLES)}")
    return chosen


def count_known_columns(cells: Cells, chosen: dict[str, str]) -> int:
    """How many roles a row names."""
    names = [Column.parse(0, cell).name for cell in cells if re.search(r"[^\W\d]", cell)]
    roles = ROLES.keys() - {"travel_time", "wave_speed"}
    known = sum(any(re.fullmatch("|".join(ROLES[role]), name) for name in names) for role in roles)
    return known + sum(Column.parse(0, name).name in names for name in chosen.values() if not name.isdigit())


def assign_roles(header: Cells, first_row: Cells, chosen: dict[str, str], source: str) -> dict[str, Column]:
    """The column of each role that the table has: the user's choice, or else the surest name."""
    columns = [Column.parse(*each) for each in enumerate(header)]
    found = {role: _find_named_column(columns, name, source) for role, name in chosen.items() if name.lower() != UNUSED}
    for role, patterns in ROLES.items():
        for pattern in patterns if role not in chosen else ():
            matches = [each for each in columns if re.fullmatch(pattern, each.name) and each not in found.values()]
            if role in ("thickness", "bed", "surface", "error"):
                matches = [column for column in matches if not column.is_travel_time]
            # Beside `thickness`, `thickness_` is the start of a longer name.
            whole = [each for each in matches if not (len(each.header) == DBF_NAME_LENGTH and each.header[-1] == "_")]
            matches = whole or matches
            if len(matches) > 1 and role in ("x", "y", "thickness", "bed"):
                both = " and ".join(f"`{column.header}`" for column in matches)
                raise InputError(f"{source}: {both} could each be `{role}`. Choose one in the column `gpr_columns`.")
            if matches:
                found[role] = matches[0]
                break
    for column, cell in zip(columns, first_row):
        if column.unit in TIMES - {"s"} and column not in found.values() and "travel_time" not in chosen:
            found.setdefault("travel_time", column)
        if re.fullmatch(CLOCK, column.name) and re.match(r"\w+([-/.])\w+\1\w+", cell):
            found.setdefault("year", column)
    if "thickness" not in chosen and "thickness" in found and found["thickness"].name == "h":
        raise InputError(
            f"{source}: `{found['thickness'].header}` may be a thickness or a height. "
            f"If it is the thickness, set `gpr_columns` to `thickness={found['thickness'].header}`."
        )
    return found


def _find_named_column(columns: list[Column], name: str, source: str) -> Column:
    exact = [column for column in columns if name.lower() in (column.header.lower(), str(column.index + 1))]
    if matches := exact or [column for column in columns if column.name == Column.parse(0, name).name]:
        return matches[0]
    raise InputError(f"{source} has no column `{name}`. It has {format_list(column.header for column in columns)}.")


def describe_missing_columns(roles: set[str], header: Cells) -> str:
    """What keeps a table from being radar, and the remedy; nothing if it has all that it needs."""
    has = f"Its columns are {format_list(header)}."
    if not ({"x", "y"} <= roles or "geometry" in roles):
        return f"has no coordinates that can be told. {has} Name them in `gpr_columns`: `x=… y=…`."
    if {"thickness", "bed"} & roles:
        return ""
    if any(Column.parse(0, cell).is_travel_time for cell in header):
        return f"has travel times but no thickness. {has} Convert them to metres of ice, or name one in `gpr_columns`."
    return f"has no thickness, depth or bed elevation. {has} Name one in `gpr_columns`."
