"""A file of any suffix as pages of numbered rows: one page for text, and one for each worksheet."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import chardet
from python_calamine import CalamineWorkbook

from icebed.exceptions import InputError
from icebed.inputs.parquet import is_parquet, iterate_parquet_rows, open_parquet

TOP_ROWS = 2000
"""The header, and the rows that show the dialect, are looked for among so many."""
SNIFFED_ROWS = 50
GZIP_MARK = b"\x1f\x8b"
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
COMMENT = re.compile(r"#(?!\d+$|N/A$|[A-Z/0]+[!?]$)|%(\s|$)")
"""How a comment starts. `#3` is an id, and `#N/A` a spreadsheet's empty cell."""
WKT_POINT = re.compile(r"(?:SRID=\d+;)?(?:MULTI)?POINT ?[ZM]* ?\(+ ?(\S+) +([^\s)]+)[^),]*\)+", re.IGNORECASE)
WORD = re.compile(r'"[^"]*"|\S+')

Cells = list[str]


class RawRow(NamedTuple):
    line: int
    cells: Cells
    gaps: tuple[int, ...] = ()
    """Where blanks separate the cells, the number of them before each."""


@dataclass(frozen=True)
class RawTable:
    title: str
    """The worksheet's name."""
    rows: Callable[[], Iterator[RawRow]]


def read_raw_tables(path: Path, max_rows: int) -> list[RawTable]:
    if is_parquet(path):
        with open_parquet(path) as file:
            if file.metadata.num_rows > max_rows:
                raise build_row_limit_error(path, max_rows)
        return [RawTable("", lambda: _format_rows(iterate_parquet_rows(path)))]
    with _open_binary(path) as stream:
        if stream.read(4) in WORKBOOK_MARKS:
            stream.seek(0)
            return _read_worksheets(stream)
        stream.seek(0)
        _check_row_count(stream, path, max_rows)
        stream.seek(0)
        content = stream.read()
    # A lone degree sign of Windows's is taken for Thai.
    encoding = chardet.detect(content, max_bytes=len(content) + 1, exclude_encodings=["cp874", "tis-620"])["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a table, nor anything that GDAL reads. Save it as CSV.")

    def iterate_lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(content.rstrip(b"\x1a")), encoding, errors="replace")

    separator = _detect_separator(list(islice(iterate_lines(), TOP_ROWS)))
    return [
        RawTable(
            "",
            lambda: (
                _read_blank_separated(iterate_lines())
                if separator == " "
                else _read_delimited(iterate_lines(), separator)
            ),
        )
    ]


def build_row_limit_error(path: Path, max_rows: int) -> InputError:
    return InputError(f"{path} has over {max_rows:,} rows, which is the limit. Split it, or thin it.")


def split_at_blanks(line: int, text: str) -> RawRow:
    words = list(WORD.finditer(text))
    ends = [0, *(word.end() for word in words)]
    gaps = tuple(word.start() - end for word, end in zip(words, ends))
    return RawRow(line, [word[0].strip('"') for word in words], gaps)


def _open_binary(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as stream:
        return gzip.open(path) if stream.read(2) == GZIP_MARK else path.open("rb")


def _check_row_count(stream: IO[bytes] | gzip.GzipFile, path: Path, max_rows: int) -> None:
    """Count the lines a block at a time, so that a file over the limit is never in memory."""
    lines = 0
    while block := stream.read(2**22):
        lines += max(block.count(b"\n"), block.count(b"\r"))
        if lines > max_rows + TOP_ROWS:
            raise build_row_limit_error(path, max_rows)


def _detect_separator(top: list[str]) -> str:
    """Told from the last of the first lines, which lie below any title."""
    import clevercsv

    text = "".join(top).rpartition("\n*/")[2]  # PANGAEA's description ends so.
    sample = [line for line in text.splitlines() if line.strip() and not COMMENT.match(line)][-SNIFFED_ROWS:]
    sample = [WKT_POINT.sub("0", line) for line in sample]  # Its blanks separate no cells.
    try:
        dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=list("\t;,| "))
    except clevercsv.Error as error:
        raise csv.Error(error) from None
    return (dialect and dialect.delimiter) or ","


def _read_delimited(lines: Iterator[str], separator: str) -> Iterator[RawRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if reader.line_num > line and any(cell.count(separator) >= max(len(cells), 3) for cell in cells):
            raise csv.Error(f"a quotation mark in row {line} is not closed")
        yield RawRow(line, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def _read_blank_separated(lines: Iterator[str]) -> Iterator[RawRow]:
    return (split_at_blanks(line, text) for line, text in enumerate(lines, 1))


def _format_rows(rows: Iterable[Iterable[object]]) -> Iterator[RawRow]:
    return (RawRow(line, [format_cell(value) for value in row]) for line, row in enumerate(rows, 1))


def _read_worksheets(stream: IO[bytes] | gzip.GzipFile) -> list[RawTable]:
    book = CalamineWorkbook.from_filelike(stream)
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    return [RawTable(sheet.name, partial(_format_rows, sheet.to_python(skip_empty_area=False))) for sheet in sheets]


def format_cell(value: object) -> str:
    """A stored value as it would be typed."""
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
