"""Take columns and rows of what was read, whichever container holds it."""

import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from nosmooth.cli import options
from nosmooth.data import files
from nosmooth.data.files import Data
from nosmooth.data.reports import DataWarning

ROW = "row in the file"
FEWEST_TO_SPLIT = 5  # trajectories; with fewer, the end of each is held out
FINDING = re.compile(r"\b[Xy](?:\[(\d+)\])?, (channel .*?), rows? (\d+)(?: to (\d+))?")


def read(path: Path, columns: Sequence[Any] | None, reading: dict[str, Any]) -> Data:
    """Read a file and say what it held, keeping each sample's row for `in_file_rows`."""
    data = files.read(path, columns and list(map(str, columns)), row_column=ROW, **reading)
    shown = textwrap.shorten(", ".join(channels(data)), 120, placeholder=" ...")
    options.report(f"Read {shown} from {path}: {_describe(data)}.")
    return data


def channels(data: Data) -> list[str]:
    """Return the names of the channels."""
    if isinstance(data, xr.DataArray):
        return data.get_index("channel").tolist()
    return [name for name in _frames(data)[0] if name != ROW]


def _describe(data: Data) -> str:
    """Say how much was read and what was taken for the time, so that a mistake shows."""
    if isinstance(data, xr.DataArray):
        count, n_rows = len(data), len(data) * data.sizes["time"]
        time = "time" if "time" in data.coords else None
    else:
        frames = _frames(data)
        count, n_rows, time = len(frames), sum(map(len, frames)), frames[0].index.name
    records = f" in {count:,} trajectories" if count > 1 else ""
    return f"{n_rows:,} rows{records}, " + (f"timed by {time!r}" if time else "with no times")


def select(data: Data, names: Sequence[str], renamed: Sequence[Any] | None = None) -> Data:
    """Keep the named channels, under a model's own names if those are not text."""
    if isinstance(data, xr.DataArray):
        return data.sel(channel=list(names)).assign_coords(channel=list(renamed or names))
    return _each(data, lambda frame: frame[list(names)].set_axis(renamed or names, axis=1))


def following(future: Data, past: Data) -> Data:
    """Match each record of `future` to its `past` by label, and number its rows on from there."""
    if isinstance(future, xr.DataArray) or isinstance(past, xr.DataArray):
        return future
    by_label = {str(frame.attrs.get("trajectory")): frame for frame in _frames(future)}
    matched = []
    for frame in _frames(past):
        if (label := str(frame.attrs.get("trajectory"))) not in by_label:
            raise ValueError(f"The future has no rows for the trajectory {label}. Add them.")
        rows = by_label[label]
        matched.append(rows if rows.index.name else rows.set_axis(rows.index + len(frame)))
    return matched if isinstance(past, list) else matched[0]


def hold_out(data: Data, share: float) -> tuple[Data, Data, str]:
    """Split off the last `share`: of the trajectories if there are many, else of each record."""

    def cut(length: int) -> int:
        return min(length - 1, max(1, round(length * (1 - share))))

    if not isinstance(data, pd.DataFrame) and len(data) >= FEWEST_TO_SPLIT:
        first = cut(len(data))
        return data[:first], data[first:], f"the last {len(data) - first:,} trajectories"
    what = f"the last {share:.0%} of the rows"
    if isinstance(data, xr.DataArray):
        first = cut(data.sizes["time"])
        return data[:, :first], data[:, first:], what
    head = _each(data, lambda frame: frame.iloc[: cut(len(frame))])
    return head, _each(data, lambda frame: frame.iloc[cut(len(frame)) :]), what


def side_by_side(results: dict[str, Data], like: Data) -> Data:
    """Join results, each with its key after its channels' names, under the labels of `like`."""
    names = [f"{name}{suffix}" for suffix, data in results.items() for name in channels(data)]
    if len(set(names)) < len(names):
        raise ValueError(f"The columns {names} would repeat a name. Rename a channel, and refit.")
    if isinstance(like, xr.DataArray):
        return xr.concat(list(results.values()), "channel").assign_coords(channel=names)
    joined = []
    for source, *frames in zip(_frames(like), *map(_frames, results.values()), strict=True):
        joined.append(pd.concat(frames, axis=1).set_axis(names, axis=1))
        joined[-1].attrs = source.attrs
    return joined if isinstance(like, list) else joined[0]


@contextmanager
def in_file_rows(data: Data) -> Iterator[None]:
    """Make the warnings about `data` give rows of its file, where they gave positions from 0."""
    show = warnings.showwarning

    def in_file(finding: re.Match[str]) -> str:
        record, channel, *ends = finding.groups()
        rows = _frames(data)[int(record or 0)][ROW]
        span = " to ".join(str(rows.iloc[int(end)]) for end in ends if end)
        return f"{channel}, row{'s' * (ends[1] is not None)} {span} of the file"

    def translate(message: Any, category: type[Warning], *place: Any) -> None:
        if category is DataWarning and not isinstance(data, xr.DataArray):
            message = FINDING.sub(in_file, str(message))
        show(message, category, *place)

    with warnings.catch_warnings():
        warnings.showwarning = translate  # type: ignore[assignment]
        yield


def _frames(data: Any) -> list[pd.DataFrame]:
    return data if isinstance(data, list) else [data]


def _each(data: Any, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Data:
    return list(map(function, data)) if isinstance(data, list) else function(data)
