"""Typed cells as numbers, degrees and years."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import nan

from icebed.exceptions import InputError

MISSING = {"", "na", "n/a", "nan", "null", "none", "nodata", "no data", "n.a.", "nd", "n.d.", "#n/a", "-", "--", "?"}
SPREADSHEET_DAY_ZERO = date(1899, 12, 30)

_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?")
_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?")
_NOISE = str.maketrans({"−": "-", " ": None, "'": None, "’": None, "°": None})
_MARK = r"(?:[\s:'\"dm]|[^\x00-\x7f．，])"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW]?)\s*(?P<sign>[-+−]?)(?P<degrees>\d{{1,3}})(?P<fraction>[.,]\d+)?"
    rf"(?:{_MARK}+(?P<minutes>\d\d?(?:[.,]\d+)?)(?:{_MARK}+(?P<seconds>\d\d?(?:[.,]\d+)?))?)?"
    rf"{_MARK}*(?P<after>[NSEWnsew]?)"
)


def normalize_digits(cell: str) -> str:
    """A typed number in ASCII, without the blanks or apostrophes that group its digits."""
    return unicodedata.normalize("NFKC", cell).translate(_NOISE)


def is_number(cell: str) -> bool:
    """Or an angle."""
    return bool(re.fullmatch(r"[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?", cell) or _ANGLE.fullmatch(cell))


def parse_numbers(columns: Sequence[Sequence[str]], lines: Sequence[int], source: str) -> list[list[float]]:
    """The columns as numbers, NaN where missing. The cells that can be read only one way set the decimal mark."""
    decimal_comma = _has_decimal_comma(columns, source)
    return [_parse_column(column, lines, source, decimal_comma) for column in columns]


def _has_decimal_comma(columns: Sequence[Sequence[str]], source: str) -> bool:
    commas = [normalize_digits(cell) for column in columns for cell in column if "," in cell]
    if any(not _POINT.fullmatch(cell) and _COMMA.fullmatch(cell) for cell in commas):
        return True
    typed = (normalize_digits(cell) for column in columns for cell in column if cell.lower() not in MISSING)
    if commas and all(_COMMA.fullmatch(cell) for cell in typed):
        raise InputError(
            f"{source} has numbers such as {commas[0]}, where the comma may mark decimals or thousands. "
            "Save it with decimal points and no thousands marks."
        )
    return False


def _parse_column(column: Sequence[str], lines: Sequence[int], source: str, decimal_comma: bool) -> list[float]:
    if not decimal_comma:
        marks = str.maketrans("", "", ",")
    elif all(
        _COMMA.fullmatch(normalize_digits(cell)) for cell in column if "." in cell and cell.lower() not in MISSING
    ):
        marks = str.maketrans(",", ".", ".")
    else:  # A column of such a table may still have decimal points.
        marks = str.maketrans(",", ".", "")

    def parse_cell(cell: str, line: int) -> float:
        try:
            return float(cell.translate(marks) if decimal_comma else cell)
        except ValueError:
            if cell.lower() in MISSING:
                return nan
        try:
            return float(normalize_digits(cell).translate(marks))
        except ValueError:
            raise InputError(
                f"{source}, row {line}: {cell!r} is not a number. Correct the value or leave the cell empty."
            ) from None

    return [parse_cell(cell, line) for cell, line in zip(column, lines)]


def convert_to_decimal_degrees(cell: str) -> str:
    """`43°12.2′ S` and its like as `-43.2033`. Any other cell is left as it is."""
    if cell.replace(".", "", 1).lstrip("-").isdecimal() or not (angle := _ANGLE.fullmatch(cell)):
        return cell
    hemisphere = (angle["before"] + angle["after"]).upper()
    parts = (angle["degrees"] + (angle["fraction"] or ""), angle["minutes"] or "0", angle["seconds"] or "0")
    degrees, minutes, seconds = (float(part.replace(",", ".")) for part in parts)
    if not (hemisphere or angle["minutes"]) or len(hemisphere) > 1:
        return cell
    if max(minutes, seconds) > 60 or (angle["fraction"] and angle["minutes"]):
        return f"{cell} (not an angle)"
    negative = hemisphere in ("S", "W") or angle["sign"] in ("-", "−")
    return f"{'-' * negative}{degrees + minutes / 60 + seconds / 3600:.10f}"


@lru_cache(maxsize=4096)
def parse_year(cell: str) -> float:
    """Of a date in any order that has all four digits of its year, or of a count of days or seconds; else NaN."""
    cell = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(r"[2-5]\d{4}([.,]\d*)?", cell):
        return (SPREADSHEET_DAY_ZERO + timedelta(days=int(cell[:5]))).year
    if re.fullmatch(r"1[0-8]\d{8}(\d{3}|\.\d*)?", cell):
        return datetime.fromtimestamp(int(cell[:10]), UTC).year
    patterns = (
        r"^\d{3,4}((?:19|20)\d\d)(?!\d)",  # 19072013: no month is 19 or 20, so the year is last.
        r"^((?:19|20)\d\d)\d{2,}",
        r"(?<![\d:])((?:19|20)\d\d)(?!\d)",
    )
    found = (re.search(pattern, cell) for pattern in patterns)
    return next((float(year[1]) for year in found if year), nan)
