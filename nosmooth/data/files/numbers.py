"""Read a column of numbers, with either decimal mark."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "<na>"}
PATTERNS = {
    ".": r"[-+]?(([1-9]\d{0,2}([, '’]\d{3})+|\d+)(\.\d*)?|\.\d+)([eEdD][-+]?\d+)?",
    ",": r"[-+]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d*)?|,\d+)([eEdD][-+]?\d+)?",
}


def parse_numbers(cells: pd.Series, decimal: str | None, table: pd.DataFrame) -> pd.Series:
    """Return `cells` as floats. If they leave the decimal mark open, `table` may settle it."""
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.astype(float)
    else:
        text = _tidy(cells)
        mark = decimal or _decimal_mark(text, table)
        refuse(
            cells[text.index][~text.str.fullmatch(PATTERNS[mark])],
            f"is not a finite number with the decimal mark {mark!r}. Correct it, or empty the "
            "cell if the value is missing",
        )
        text = text.str.replace("[., '’+]".replace(mark, ""), "", regex=True)
        text = text.str.replace(",", ".").str.replace("[dD]", "e", regex=True)
        numbers = text.astype("float64[pyarrow]").astype(float).reindex(cells.index)
    refuse(cells[np.isinf(numbers)], "is infinite. Correct it, or leave it out as missing")
    return numbers


def are_numbers(cells: pd.Series) -> bool:
    """Whether most of the cells that are not missing hold numbers."""
    if pd.api.types.is_numeric_dtype(cells):
        return True
    text = _tidy(cells.dropna().head(1000))
    return 2 * text.str.fullmatch(f"({'|'.join(PATTERNS.values())})").sum() >= len(text)


def refuse(cells: pd.Series, fault: str) -> None:
    """Raise an error that names the row, column and value of the first of `cells`, if any."""
    if len(cells):
        others = f" The same goes for {len(cells) - 1} more." if len(cells) > 1 else ""
        value = "" if pd.isna(cells.iloc[0]) else str(cells.iloc[0])[:60]
        raise ValueError(f"row {cells.index[0]}, column {cells.name!r}: {value!r} {fault}.{others}")


def _tidy(cells: pd.Series) -> pd.Series:
    """Drop the missing cells, and undo typography."""
    text = cells.dropna().astype("string[pyarrow]").str.strip()
    text = text[~text.str.lower().isin(MISSING)]
    return text.str.replace("−", "-").str.replace("[\u00a0\u2009\u202f]", " ", regex=True)


def _decimal_mark(text: pd.Series, table: pd.DataFrame) -> str:
    if marks := _evidence([text]):
        return marks[0]
    unclear = text[text.str.contains("[.,]") & text.str.fullmatch(PATTERNS["."])]
    if unclear.empty:
        return "."
    marks = _evidence(_tidy(cells) for _, cells in table.head(1000).items())
    if len(marks) == 1:
        return marks[0]
    # Only a comma, or the separators that go with decimal commas, give a reason to doubt a point.
    if table.attrs.get("separator") in {";", "\t"} or unclear.str.contains(",").any():
        refuse(
            unclear,
            "may have a decimal mark or a thousands mark. Set the option decimal to '.' or ','",
        )
    return "."


def _evidence(columns: Iterable[pd.Series]) -> list[str]:
    """Return the marks that some cell needs in order to be a number, the commoner first."""
    counts = dict.fromkeys(PATTERNS, 0)
    for text in columns:
        point, comma = (text.str.fullmatch(pattern) for pattern in PATTERNS.values())
        counts["."] += (point & ~comma).sum()
        counts[","] += (comma & ~point).sum()
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])
