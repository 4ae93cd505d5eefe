"""Write results as Markdown."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

NOT_RUN = "not run"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return a table in which None, or a missing end of a row, reads "not run"."""
    body = [[*map(number, row), *[NOT_RUN] * (len(header) - len(row))] for row in rows]
    if not body:
        return "Not run.\n"
    lines = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |\n" for line in lines)


def number(value: Any) -> str:
    """Return a float with three significant digits, and anything else as it is."""
    if value is None:
        return NOT_RUN
    if not isinstance(value, float):
        return str(value)
    if 1e-6 <= abs(value) < 1e6:
        return np.format_float_positional(value, 3, fractional=False, trim="-")
    return f"{value:.3g}"


def budget_of(seconds: float | None, cores: Iterable[int] = ()) -> str:
    """Return a run's `max_time`, and the cores that it had if they are known."""
    limit = "no limit" if seconds is None else f"{seconds:g} s"
    counts = " or ".join(map(str, sorted(set(cores))))
    return f"{limit}, {counts} core{'s' * (counts != '1')}" if counts else limit
