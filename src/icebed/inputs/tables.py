"""Finding a table's header below any title, and keeping each cell under its own column."""

import csv
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError

from icebed.exceptions import InputError
from icebed.inputs.cells import is_number
from icebed.inputs.raw_tables import (
    COMMENT,
    TOP_ROWS,
    Cells,
    RawRow,
    RawTable,
    build_row_limit_error,
    read_raw_tables,
    split_at_blanks,
)

WORD_OR_NUMBER = re.compile(r"[^\W_]")
SUM_ROW = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)

Likeness = Callable[[Cells], int]
"""How many of a row's cells are names of columns that the reader knows."""


@dataclass(frozen=True)
class Table:
    source: str
    """The file, and the worksheet if it has several, for messages."""
    title: str
    header: Cells
    """Where the file has none: `column 1` and so on."""
    above: list[RawRow]
    rows: Callable[[], Iterator[RawRow]]
    """Those below the header that hold anything, each as long as the header."""

    def read_columns(self, indices: Sequence[int]) -> tuple[list[int], list[Cells]]:
        """Each row's number in the file, and the columns asked for. The others are never held in memory."""
        lines: list[int] = []
        columns: list[Cells] = [[] for _ in indices]
        for row in self.rows():
            lines.append(row.line)
            for column, index in zip(columns, indices):
                column.append(row.cells[index])
        return lines, columns


def read_tables(path: Path, likeness: Likeness, max_rows: int) -> list[Table]:
    """A table for each page that holds anything."""
    with _convert_read_errors(path):
        pages = read_raw_tables(path, max_rows)
        tops = [[row for row in islice(page.rows(), TOP_ROWS) if any(row.cells)] for page in pages]
    filled = [(page, top) for page, top in zip(pages, tops) if top]
    if not filled:
        raise InputError(f"{path} is empty.")
    return [_build_table(path, page, top, likeness, max_rows, len(filled) > 1) for page, top in filled]


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, CalamineError, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _build_table(
    path: Path, page: RawTable, top: list[RawRow], likeness: Likeness, max_rows: int, one_of_several: bool
) -> Table:
    source = f"{path}, worksheet `{page.title}`" if one_of_several else str(path)
    header = _find_header(top, likeness)
    repeated = next((row.cells for row in top if row.line == header.line), None)

    def is_body(row: RawRow) -> bool:
        return row.line > header.line and row.cells != repeated and _holds_data(row.cells)

    sample = [row for row in top if is_body(row)]
    names = _fit_names(header, sample)
    align = _build_aligner(names, sample, source, blank_separated=bool(header.gaps))

    def iterate_rows() -> Iterator[RawRow]:
        with _convert_read_errors(path):
            for count, row in enumerate(filter(is_body, page.rows())):
                if count == max_rows:
                    raise build_row_limit_error(path, max_rows)
                yield align(row)

    return Table(source, page.title, names, [row for row in top if row.line < header.line], iterate_rows)


def _holds_data(cells: Cells) -> bool:
    """Not so an empty row, a rule of dashes, a comment or a row of sums."""
    if not any(map(WORD_OR_NUMBER.search, cells)) or COMMENT.match(cells[0]):
        return False
    # A glacier may be called Total, but its row has words in it.
    return not (SUM_ROW.fullmatch(cells[0]) and all(is_number(cell) for cell in cells[1:] if cell))


def _find_header(top: list[RawRow], likeness: Likeness) -> RawRow:
    """The first of the rows that name the most known columns. Failing that, the row above the numbers."""

    def rate_header(row: RawRow) -> int:
        known = likeness(row.cells)
        return known if known > sum(map(is_number, row.cells)) else 0

    width = _count_filled_cells(top[-1].cells)
    wordy = [_parse_names(row, width) for row in top if not all(is_number(cell) for cell in row.cells if cell)]
    best = max(wordy, key=lambda row: (rate_header(row), _count_filled_cells(row.cells) >= width), default=None)
    if best and rate_header(best) > 1:
        return best
    numeric = (row for row in top if _holds_data(row.cells) and sum(map(is_number, row.cells)) > 1)
    if (first := next(numeric, None)) is None:
        return best or top[0]
    above = [row for row in wordy if row.line < first.line]
    if above and _count_filled_cells(above[-1].cells) >= _count_filled_cells(first.cells) - 1 > 1:
        return above[-1]
    max_count = max(_count_filled_cells(row.cells) for row in top if row.line >= first.line and _holds_data(row.cells))
    return RawRow(first.line - 1, [f"column {i + 1}" for i in range(max_count)], (1,) * max_count if first.gaps else ())


def _parse_names(row: RawRow, width: int) -> RawRow:
    """The row without a comment mark, and with each bracket joined to the name that it belongs to."""
    if len(row.cells) == 1:  # Blanks may separate the names above columns that tabs separate.
        words = (
            _parse_names(spaced, width) if len((spaced := split_at_blanks(row.line, row.cells[0])).cells) > 1 else row
        )
        return RawRow(row.line, words.cells) if len(words.cells) == width else row
    names: Cells = []
    gaps: list[int] = []
    for i, cell in enumerate(unicodedata.normalize("NFKC", cell) for cell in row.cells):
        unclosed = names and len(re.findall(r"[(\[]", names[-1])) > len(re.findall(r"[)\]]", names[-1]))
        if (unclosed and re.search(r"[)\]]", "".join(row.cells[i:]))) or (row.gaps and names and cell[:1] in "(["):
            names[-1] += f" {cell}"
        elif i or not (row.gaps and cell in ("#", "%")):
            names.append(cell if names else cell.lstrip("#% "))
            gaps += row.gaps[i : i + 1]
    return RawRow(row.line, names, tuple(gaps))


def _fit_names(header: RawRow, sample: list[RawRow]) -> Cells:
    """Where blanks separate the columns, one blank may lie within a name, if wider gaps lie between the names."""
    width = max((len(row.cells) for row in sample), default=0)
    if not header.gaps or len(header.cells) <= width:
        return header.cells
    names: Cells = []
    for cell, gap in zip(header.cells, header.gaps):
        if names and gap == 1:
            names[-1] += f" {cell}"
        else:
            names.append(cell)
    return names if len(names) == width else header.cells


def _build_aligner(
    names: Cells, sample: list[RawRow], source: str, blank_separated: bool
) -> Callable[[RawRow], RawRow]:
    """A function that gives a row one cell for each name, and refuses a row whose cells may have shifted."""
    width = len(names)
    skipped = int(_has_row_names(sample, width))
    full = [row for row in sample if len(row.cells) >= width + skipped]
    if sample and not full:
        nameless = any(cell and not name for row in sample for name, cell in zip(names[1:], row.cells[1:]))
        if blank_separated or nameless:
            raise InputError(
                f"{source} has {width} names in its header, and fewer cells in every row, so its columns cannot be "
                "told. Give each column a name with no blank in it, or save the table as CSV."
            )
    widest_gaps = [max(gaps) for gaps in zip(*(row.gaps for row in full))]

    def align_row(row: RawRow) -> RawRow:
        cells = row.cells[skipped:] if skipped else row.cells
        if len(cells) == width:
            return RawRow(row.line, cells)
        if any(cells[width:]):
            raise InputError(
                f"{source}, row {row.line}, has more cells than the header. "
                "Quote cells that hold the separator, such as numbers with decimal commas."
            )
        if any(gap > widest for gap, widest in zip(row.gaps, widest_gaps)):
            raise InputError(f"{source}, row {row.line}, lacks a cell, and blanks cannot show which. Write NA there.")
        return RawRow(row.line, (cells + [""] * width)[:width])

    return align_row


def _has_row_names(sample: list[RawRow], width: int) -> bool:
    """R numbers the rows in a first column that has no place in the header."""
    firsts = [row.cells[0] for row in sample]
    longer = all(len(row.cells) == width + 1 for row in sample) and any(row.cells[-1] for row in sample)
    return longer and len(set(firsts)) == len(firsts) and all(re.fullmatch(r"[1-9]\d{0,4}", cell) for cell in firsts)


def _count_filled_cells(cells: Cells) -> int:
    """Up to the last cell that holds anything."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
