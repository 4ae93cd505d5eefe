"""The options and output that commands share."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)
POSITIVE = click.FloatRange(min=0, min_open=True)
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

# The errors that the library raises on purpose, with a message for its user:
EXPLAINED = (ValueError, TypeError, OSError, MemoryError, ArithmeticError, RuntimeError)
READING = (
    "time",
    "trajectory",
    "separator",
    "decimal",
    "date_order",
    "blank_rows",
    "encoding",
)


def names(text: str) -> list[str]:
    """Split "a,b" into names. A name with a comma goes in double quotes."""
    found = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    if not found or not all(found) or len(set(found)) < len(found):
        raise ValueError(f"{text!r} must be names with commas between, and none twice.")
    return found


def step(text: str) -> Any:
    """Read "0.01" as a number, and "10ms" as a timedelta."""
    try:
        return float(text)
    except ValueError:
        import pandas as pd

        return pd.Timedelta(text)


def setting(text: str) -> tuple[str, Any]:
    """Split NAME=VALUE. The value is JSON, or else text."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} must have the form NAME=VALUE.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, None if value == "None" else value


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    """Make one decorator of several."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


seed = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Fixes everything random."
)

reading = together(
    click.option(
        "--time",
        metavar="COLUMN",
        help='The times: one column, DATE,CLOCK, or "" for none. By default, a column that is '
        "named like a time or holds dates.",
    ),
    click.option("--trajectory", metavar="COLUMN", help="Tells separate records apart."),
    click.option(
        "--separator",
        type=lambda text: text.replace(r"\t", "\t"),
        metavar="CHARACTER",
        help="Between the cells of a text file, if it is not found.",
    ),
    click.option("--decimal", type=click.Choice(".,"), help="Settles what 1,234 means."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Settles 01/02/2024."
    ),
    click.option(
        "--blank-rows",
        type=click.Choice(["skip", "gap"]),
        help="Settles whether a blank row, in a file with no times, is a missing sample.",
    ),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that `reading` added."""
    return {name: options.pop(name) for name in READING}


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or is also an input."""
    from nosmooth.data.files import check_writable

    for path in filter(None, inputs):
        both_exist = path.exists() and output.exists()
        if output.samefile(path) if both_exist else output.resolve() == path.resolve():
            raise click.UsageError(f"Writing {output} would overwrite {path}. Name another file.")
    check_writable(output)


def report(message: str) -> None:
    """Tell of progress, on standard error."""
    click.echo(message, err=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print rows in aligned columns, on standard output."""
    cells = [[f"{v:.3g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    for row in (header, *cells):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
