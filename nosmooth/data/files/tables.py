"""Turn a table of cells into records: its times, its trajectories and its channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from nosmooth.data.files.dates import DATE_ORDERS, are_compact_dates, are_dates, parse_dates
from nosmooth.data.files.names import is_time, locate, match, unescape
from nosmooth.data.files.numbers import MISSING, are_numbers, parse_numbers, refuse

Data = pd.DataFrame | list[pd.DataFrame] | xr.DataArray


@dataclass(frozen=True)
class Layout:
    """The options of `read` that say what a table's cells mean."""

    columns: Sequence[str] | None = None
    time: str | None = None
    trajectory: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    blank_rows: str | None = None
    row_column: str | None = None

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "date_order": DATE_ORDERS, "blank_rows": ("skip", "gap")}
        for option, allowed in choices.items():
            if (value := getattr(self, option)) not in (None, *allowed):
                raise ValueError(f"{option} must be one of {allowed}; got {value!r}.")


def to_records(table: pd.DataFrame, layout: Layout) -> pd.DataFrame | list[pd.DataFrame]:
    """Interpret a table whose index holds the file's row numbers."""
    names = list(table.columns)
    chosen = {name: locate(name, names) for name in layout.columns or ()}
    free = [position for position in range(len(names)) if position not in chosen.values()]
    if layout.trajectory:
        labels = [locate(layout.trajectory, names)]
    else:
        labels = [position for position in match("trajectory", names) if position in free][:1]
    clocks = _time_columns(table, layout, list(chosen.values()), labels)
    if layout.columns is None:
        rest = (i for i in free if i not in labels + clocks and names[i])
        numeric = (names[i] for i in rest if are_numbers(table.iloc[:, i]))
        chosen = {name: locate(name, names) for name in numeric}
    if not chosen:
        raise ValueError(f"none of its columns {names} holds numbers, apart from the time.")
    if "separator" in table.attrs:
        table = _whole_rows(table, [*chosen.values(), *clocks, *labels], layout, bool(clocks))
    if table.empty:
        raise ValueError("it has no rows of data.")

    frame = pd.DataFrame(
        {name: parse_numbers(table.iloc[:, i], layout.decimal, table) for name, i in chosen.items()}
    )
    if layout.row_column:
        frame[layout.row_column] = frame.index
    keys = _present(table.iloc[:, labels[0]], "trajectory") if labels else None
    if clocks:
        frame.index = _times(table, clocks, keys, layout)
    if keys is None:
        return frame if clocks else frame.reset_index(drop=True)
    records = []
    for label, record in frame.groupby(keys.to_numpy(), sort=False):
        records.append(record if clocks else record.reset_index(drop=True))
        label = unescape(label) if isinstance(label, str) else label
        records[-1].attrs = {"trajectory": label, "trajectory_column": keys.name}
    return records


def _time_columns(
    table: pd.DataFrame, layout: Layout, channels: list[int], labels: list[int]
) -> list[int]:
    """Return the positions of no column, of the time, or of a date and a clock time."""
    names = list(table.columns)
    if layout.time is not None:
        parts = [layout.time] if match(layout.time, names) else layout.time.split(",")
        return [locate(part, names) for part in parts if part]
    free = [i for i in range(len(names)) if i not in channels + labels]
    dated = [i for i in free if are_dates(table.iloc[:, i])]
    first = next((i for i, name in enumerate(names) if name and i not in labels), None)
    named = [i for i in free if is_time(names[i], leads=i == first)]
    found = named or dated
    if len(found) == 2 and found == dated and "date" in names[found[0]].lower():
        return found
    if len(found) > 1:
        options = " or ".join(repr(names[i]) for i in found)
        raise ValueError(f"the time may be in {options}. Set the option time to one of them.")
    return found


def _whole_rows(table: pd.DataFrame, used: list[int], layout: Layout, timed: bool) -> pd.DataFrame:
    """Drop the rows of a text file that are blank, and refuse those that end early."""
    blank = (table.fillna("") == "").all(axis=1).astype(bool)
    # With no time to tell, ",," is a gap from pandas, or a row left free in a spreadsheet.
    inside = (~blank).cummax() & (~blank)[::-1].cummax()[::-1]
    width = max(used) + 1
    unclear = blank & inside & (table.iloc[:, width - 1].notna() | (table.shape[1] == 1))
    if not timed and layout.blank_rows is None and unclear.any():
        raise ValueError(
            f"row {unclear.idxmax()} is blank, and no time column tells whether a sample is "
            "missing there. Set the option blank_rows to 'gap' if so, or to 'skip' if not."
        )
    gaps = blank & inside & (not timed and layout.blank_rows == "gap")
    table = table[~blank | gaps]
    refuse(
        table.iloc[:, width - 1][table.iloc[:, width - 1].isna() & ~gaps[table.index]],
        "lies past the end of the row. Give the row all its separators, or remove it",
    )
    return table


def _present(cells: pd.Series, what: str) -> pd.Series:
    absent = cells.isna() | cells.isin(MISSING if what == "time" else [""])
    refuse(cells[absent], f"gives no {what}. Fill it in, or remove the row")
    return cells


def _times(
    table: pd.DataFrame, clocks: list[int], keys: pd.Series | None, layout: Layout
) -> pd.Index:
    cells, *others = (_present(table.iloc[:, position], "time") for position in clocks)
    for clock in others:
        cells = (cells.astype(str) + " " + clock.astype(str)).rename(f"{cells.name},{clock.name}")
    if cells.dtype.kind not in "Mm" and are_numbers(cells) and not are_compact_dates(cells):
        times = parse_numbers(cells, layout.decimal, table)
        refuse(cells[times.isna()], "gives no time. Fill it in, or remove the row")
    else:
        times = parse_dates(cells, layout.date_order)
    check_order(times, cells, keys)
    return pd.Index(times, name=cells.name or "time")


def check_order(times: pd.Series, cells: pd.Series, keys: pd.Series | None = None) -> None:
    """Refuse the first time that does not follow the one before it in its trajectory."""
    groups = np.zeros(len(times)) if keys is None else keys.to_numpy()
    before = times.groupby(groups).shift()
    if (wrong := times <= before).any():
        row = wrong.idxmax()
        earlier = int(times.index.to_series().groupby(groups).shift()[row])
        fault = "repeats" if times[row] == before[row] else "comes before"
        refuse(
            cells[[row]],
            f"{fault} the time {str(cells[earlier])!r} of row {earlier}. Sort the rows, with no "
            "time twice; add the date if a clock passes midnight; set the option trajectory if "
            "the file holds several records; or set the option time if this is not the time",
        )
