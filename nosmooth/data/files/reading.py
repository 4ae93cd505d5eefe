"""Read a file of measurements into a container that the estimators take."""

import pickle
import zipfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from nosmooth.data.files.formats import format_of
from nosmooth.data.files.names import is_time, locate
from nosmooth.data.files.tables import Data, Layout, check_order, to_records
from nosmooth.data.files.text import read_cells
from nosmooth.data.limits import check_memory

AXES = ("trajectory", "time", "channel")
TOO_LARGE = "In Python, pass a memmap or a chunked DataArray straight to the estimator"


def read(
    path: str | PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    time: str | None = None,
    trajectory: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    blank_rows: str | None = None,
    encoding: str | None = None,
    row_column: str | None = None,
) -> Data:
    """Read a CSV, TSV, Parquet, NetCDF or NumPy file.

    Parameters
    ----------
    path : path
        Its ending gives the format.
    columns : list of str, optional
        The channels, in any letter case; they come back named as given. By default, every column
        of numbers. Columns with no name are called "0", "1" and so on.
    time : str, optional
        The column or dimension of the times, "date,clock" for two columns, or "" for none. By
        default, the one that is named like a time, or else the one that holds dates.
    trajectory : str, optional
        The column or dimension that tells records apart. By default, one named "trajectory".
    separator : str, optional
        The character between the cells of a text file.
    decimal : {".", ","}, optional
        Settles whether 1,234 is about one or about a thousand.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Settles whether 01/02/2024 is in February or January.
    blank_rows : {"skip", "gap"}, optional
        Settles whether a row of empty cells, in a file with no times, is a missing sample.
    encoding : str, optional
        For text that is not UTF-8, UTF-16 or Windows-1252.
    row_column : str, optional
        The name of a column to add to DataFrames, with each sample's row in the file, from 1.

    Returns
    -------
    DataFrame, list of DataFrames or DataArray
        One record indexed by its times; one for each label of a table's trajectory column, which
        is in ``attrs["trajectory"]``; or a (trajectory, time, channel) array from such an array.

    Raises
    ------
    ValueError
        If the file is faulty or ambiguous. The message gives the row, the value and the remedy.
    """
    path, kind = Path(path), format_of(path)
    columns = [columns] if isinstance(columns, str) else columns
    layout = Layout(columns, time, trajectory, decimal, date_order, blank_rows, row_column)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"separator must be one character; got {separator!r}.")
    if not path.stat().st_size:
        raise ValueError(f"Cannot read {path}: it is empty.")
    try:
        if kind == "text":
            wanted = [name for name in (*(columns or ()), time, trajectory) if name]
            return to_records(read_cells(path, wanted, separator, encoding), layout)
        if kind == "parquet":
            return _from_frame(pd.read_parquet(path), layout)
        if kind == "netcdf":
            with xr.open_dataset(path, engine="netcdf4", decode_timedelta=True) as dataset:
                return _from_dataset(dataset, layout)
        return _from_numpy(path, layout)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _from_frame(frame: pd.DataFrame, layout: Layout) -> Data:
    if any(frame.index.names):
        frame = frame.reset_index()
    elif frame.index.dtype.kind in "fMm":
        frame = frame.reset_index(names="time")
    frame = frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return to_records(frame, layout)


def _from_numpy(path: Path, layout: Layout) -> Data:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(stored, np.ndarray) and stored.dtype.names:
        return _from_frame(pd.DataFrame(stored), layout)
    if isinstance(stored, np.ndarray):
        axes = {1: AXES[1:2], 2: AXES[1:], 3: AXES}.get(stored.ndim)
        if axes is None:
            raise ValueError(f"its shape is {stored.shape}, not (trajectory, time, channel).")
        return _from_dataset(xr.Dataset({"0": (axes, stored)}), layout)
    with stored:
        size = sum(member.file_size for member in stored.zip.infolist())
        check_memory(size, "The archive", TOO_LARGE)
        arrays = dict(stored)
    time = layout.time or next(filter(is_time, arrays), "time")
    times = {time: arrays.pop(time)} if time in arrays else {}
    length = len(times[time]) if times else None
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    for name, array in arrays.items():
        if array.ndim == 2 and length not in (None, len(array)):
            variables[name] = ((AXES[0], time), array)
        elif array.ndim in (1, 2, 3):
            axes = (AXES[0], time, f"{name} channel")
            variables[name] = (axes[1:2] if array.ndim == 1 else axes[-array.ndim :], array)
    return _from_dataset(xr.Dataset(variables, times), layout)


def _from_dataset(dataset: xr.Dataset, layout: Layout) -> Data:
    time, trajectory = _dimensions(dataset, layout)
    timed = {str(name): v for name, v in dataset.data_vars.items() if time in v.dims}
    if not timed:
        raise ValueError(f"no variable has the dimension {time!r}. Set the option time.")
    if trajectory is None and all(variable.ndim == 1 for variable in timed.values()):
        along = {name: v.to_numpy() for name, v in dataset.variables.items() if v.dims == (time,)}
        return _from_frame(pd.DataFrame(along), layout)

    kept = [dimension for dimension in (trajectory, time) if dimension]
    parts = [_with_channels(name, v, kept, alone=len(timed) == 1) for name, v in timed.items()]
    if layout.columns is not None:
        names = [str(name) for part in parts for name in part["channel"].to_numpy()]
        found = [names[locate(name, names)] for name in layout.columns]
        parts = [part for part in parts if part["channel"].isin(found).any()]
    check_memory(sum(part.nbytes for part in parts), "The array", TOO_LARGE)
    array = xr.concat(parts, "channel") if len(parts) > 1 else parts[0]
    if layout.columns is not None:
        array = array.sel(channel=found).assign_coords(channel=list(layout.columns))
    array = (
        array.load()
        .transpose(*kept, "channel")
        .rename(dict(zip(kept, AXES[2 - len(kept) :], strict=False)))
    )
    if trajectory is None:
        return _from_frame(_to_frame(array), Layout(layout.columns, row_column=layout.row_column))
    if "time" in array.coords:
        times = pd.Series(array["time"].to_numpy(), range(1, array.sizes["time"] + 1), name=time)
        check_order(times, times)
        if times.dtype.kind in "iu":
            array = array.assign_coords(time=times.to_numpy(float))
    return array


def _dimensions(dataset: xr.Dataset, layout: Layout) -> tuple[str, str | None]:
    """Return the dimensions of time and, if there is one, of the trajectories."""
    dimensions = list(map(str, dataset.dims))
    if len(dimensions) == 1:  # a table, whose times and labels may be any of its columns
        return dimensions[0], None
    if layout.time:
        time = dimensions[locate(layout.time, dimensions)]
    else:
        dated = [name for name in dimensions if dataset[name].dtype.kind in "Mm"]
        time = next(iter([*filter(is_time, dimensions), *dated]), "time")
    if layout.trajectory:
        return time, dimensions[locate(layout.trajectory, dimensions)]
    return time, "trajectory" if "trajectory" in dimensions else None


def _with_channels(name: str, variable: xr.DataArray, kept: list[str], alone: bool) -> xr.DataArray:
    """Give a variable one dimension "channel": its own name, or name[label] along a third axis."""
    variable = variable.reset_coords(drop=True)
    others = [dimension for dimension in variable.dims if dimension not in kept]
    if not others:
        return variable.expand_dims(channel=[name])
    if len(others) > 1:
        raise ValueError(
            f"{name!r} has the dimensions {variable.dims}, and only one may be of channels. Set "
            "the option trajectory to one of the others, or flatten them."
        )
    labels = [str(label) if alone else f"{name}[{label}]" for label in variable[others[0]].data]
    return variable.rename({others[0]: "channel"}).assign_coords(channel=labels)


def _to_frame(array: xr.DataArray) -> pd.DataFrame:
    frame = pd.DataFrame(array.to_numpy(), columns=array["channel"].to_numpy())
    return frame.set_axis(array.indexes["time"]) if "time" in array.coords else frame
