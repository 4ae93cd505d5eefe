"""Find the table in a delimited text file, and keep the file's own row numbers."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from nosmooth.data.files.names import is_time, match, unescape
from nosmooth.data.files.numbers import MISSING
from nosmooth.data.limits import check_memory

SEPARATORS = "\t;|, "  # a comma is also a decimal mark and a space is also padding: they go last
SAMPLE_ROWS = 1000
BYTES_PER_CHARACTER = 20  # while every cell is a Python string
VALUE = re.compile(r"[-+−]?[.,]?\d[\d.,:/+\-−'’\sTZeEdD]*")  # a number, date or clock time
COMMENT = re.compile(r"^\s*(#(?![A-Z/0]+[!?]|N/A|\d+$)#*|%+(?!\w)|//)\s*")  # but not #DIV/0!

Row = tuple[int, list[str]]


def read_cells(
    path: Path, wanted: Sequence[str], separator: str | None, encoding: str | None
) -> pd.DataFrame:
    """Return the cells below the header as text, indexed by row number; NA past a row's end.

    `wanted` are names that the header should hold. ``attrs["separator"]`` is the one used.
    """
    check_memory(BYTES_PER_CHARACTER * path.stat().st_size, "The text", "Convert it to Parquet.")
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=[encoding or "utf-8", "cp1252"])
    lines = list(io.StringIO(decoded.unicode_markup, newline=None))
    separator = separator or max(SEPARATORS, key=lambda mark: _rows_split_by(mark, lines))
    rows = list(_split(lines, separator))
    names, first = _find_header(rows[:SAMPLE_ROWS], wanted)
    body = [row for row in rows[first:] if not (row[1] and _is_comment(row[1][0]))]
    while body and _is_footer(body[-1][1], names):
        body.pop()

    for number, cells in body:
        if len(cells) > len(names) and any(map(str.strip, cells[len(names) :])):
            raise ValueError(
                f"row {number} has more cells ({_quote(cells)}) than the header has names "
                f"({_quote(names)}). Name every column, or set the option separator if "
                f"{separator!r} does not separate them."
            )
    table = pd.DataFrame([cells for _, cells in body], index=[number for number, _ in body])
    table = table.reindex(columns=range(len(names))).astype("string[pyarrow]")
    table = table.apply(lambda column: column.str.strip()).set_axis(names, axis=1)
    table.attrs["separator"] = separator
    return table


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = [" ".join(COMMENT.sub("#", line).split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    number = 1
    try:
        for cells in reader:
            if any(cell.count("\n") > 1 and separator in cell for cell in cells if "\n" in cell):
                raise csv.Error("a quoted cell takes in the rows after it")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {number}: {error}. Close or remove its quotation mark.") from None


def _rows_split_by(separator: str, lines: list[str]) -> int:
    """Count the rows, among the first, that hold a value and would be cut by `separator`."""
    sample = [line for line in islice(lines, SAMPLE_ROWS) if not _is_comment(line)]
    if separator == " ":  # else the space in "2024-01-31 12:00" would be one
        return sum(len(line.split()) > 1 and all(map(_is_plain, line.split())) for line in sample)
    rows = (next(csv.reader([line[:10_000]], delimiter=separator), []) for line in sample)
    return sum(len(cells) > 1 and any(map(_is_value, cells)) for cells in rows)


def _find_header(rows: list[Row], wanted: Sequence[str]) -> tuple[list[str], int]:
    """Return the columns' names, and the position in `rows` at which the data begins."""
    table = [[cell.strip() for cell in cells] for _, cells in rows]
    filled = [cells for cells in table if any(cells) and not _is_comment(cells[0])]
    values = pd.DataFrame([list(map(_is_value, cells)) for cells in filled], dtype=float).fillna(0)
    counts = values[len(values) // 2 :].sum()  # the later half is clear of titles
    if not counts.any():
        raise ValueError("no row holds numbers. If some do, set the option separator or encoding.")
    numeric = list(counts.index[counts >= counts.max() / 2])

    def texts(cells: list[str]) -> int:
        return sum(_is_text(cells[column]) for column in numeric if column < len(cells))

    def is_data(cells: list[str]) -> bool:
        return len(cells) > numeric[-1] and not _is_comment(cells[0]) and not texts(cells)

    def is_solid(cells: list[str]) -> bool:
        return is_data(cells) and sum(_is_value(cells[i]) for i in numeric) > len(numeric) // 2

    start = next((i for i, cells in enumerate(table) if is_solid(cells)), len(table) - 1)
    numbered = [cell for cell in table[start] if cell]
    if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        start += not any(map(texts, table[:start]))  # pandas' header for unnamed columns

    def merit(position: int) -> tuple[int, ...]:
        cells = _uncomment(table[position])
        named = sum(bool(cells[i]) for i in numeric if i < len(cells))
        found = sum(bool(match(name, cells)) for name in wanted) + any(map(is_time, cells))
        blanks_below = sum(not any(below) for below in table[position:start])
        return named, found, not _is_comment(table[position][0]), -blanks_below, -position

    titles = [i for i in range(start) if any(map(_is_text, _uncomment(table[i])))]
    header = max(titles or [i for i in range(start) if is_solid(table[i])], key=merit, default=None)
    if header is not None and _is_comment(table[header][0]) and merit(header)[0] < len(numeric):
        header = None
    if header is None:
        first = next((i for i, cells in enumerate(table) if any(cells) and is_data(cells)), start)
        return list(map(str, range(len(table[first])))), first
    first = header + 1
    while first < start and _is_caption(table[first]):
        first += 1
    return [unescape(" ".join(name.split())) for name in _uncomment(table[header])], first


def _is_caption(cells: list[str]) -> bool:
    """Whether a row under the header gives units or descriptions: it has no value."""
    worded = any(_is_text(cell) or cell == "-" for cell in cells)
    return worded and not any(_is_value(cell) and cell != "1" for cell in cells)


def _is_footer(cells: list[str], names: list[str]) -> bool:
    """Whether a last row is empty, a summary or a remark."""
    if not any(map(str.strip, cells)):
        return True
    if re.fullmatch(r"(grand )?(total|sum|mean|average)s?:?", cells[0].strip(), re.I):
        return True
    return len(names) > 1 and _is_text(cells[0].strip()) and not any(map(str.strip, cells[1:]))


def _is_comment(cell: str) -> bool:
    return bool(COMMENT.match(cell))


def _uncomment(cells: list[str]) -> list[str]:
    if not cells or not _is_comment(cells[0]):
        return cells
    return [COMMENT.sub("", cells[0]) or cells[0], *cells[1:]]


def _is_value(cell: str) -> bool:
    return bool(VALUE.fullmatch(cell.strip()))


def _is_plain(cell: str) -> bool:
    return ":" not in cell and (_is_value(cell) or cell.lower() in MISSING)


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_value(cell)


def _quote(cells: list[str]) -> str:
    return ", ".join(map(repr, cells[:8])) + (", ..." if cells[8:] else "")
