"""Write records to a file that `read` gives back."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from nosmooth.data.files.atomic import replacing
from nosmooth.data.files.formats import format_of
from nosmooth.data.files.names import escape
from nosmooth.data.files.tables import Data


def write(data: Data, path: str | PathLike[str]) -> None:
    """Write records as CSV, TSV, Parquet, NetCDF or NumPy, by the ending of `path`.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    data : DataFrame, list of DataFrames or DataArray
        As `read` returns them. A DataArray has the dimensions trajectory, time and channel.
    path : path
        A ``.npy`` file keeps the values alone. NetCDF and ``.npz`` keep times in UTC.
    """
    kind = format_of(path)
    with replacing(path) as draft:
        if kind == "text":
            _write_text(_to_table(data), draft)
        elif kind == "parquet":
            _to_table(data).to_parquet(draft, index=False)
        elif kind == "netcdf" and isinstance(data, xr.DataArray):
            data.drop_attrs().rename("values").to_netcdf(draft, engine="netcdf4")
        elif kind == "netcdf":
            _write_netcdf(_to_arrays(data), draft)
        else:
            with draft.open("wb") as file:
                if kind == "npz":
                    np.savez(file, allow_pickle=False, **_to_arrays(data))
                else:
                    np.save(file, _to_values(data), allow_pickle=False)


def _to_table(data: Data) -> pd.DataFrame:
    """Lay records end to end, with columns for the trajectory and the time."""
    if isinstance(data, xr.DataArray):
        data = data.transpose("trajectory", "time", "channel")
        index = pd.MultiIndex.from_product([data.get_index(axis) for axis in data.dims[:2]])
        rows = data.to_numpy().reshape(len(index), -1)
        table = pd.DataFrame(rows, index, data.get_index("channel"))
        timed = "time" in data.coords
    elif isinstance(data, list):
        labels = [record.attrs.get("trajectory", i) for i, record in enumerate(data)]
        name = data[0].attrs.get("trajectory_column", "trajectory")
        table = pd.concat(data, keys=labels, names=[name, data[0].index.name or "time"])
        timed = data[0].index.dtype.kind not in "iu"
    else:
        table = data.rename_axis(data.index.name or "time")
        timed = data.index.dtype.kind not in "iu"
    if not timed:  # a count of steps must not come back as a time
        table = table.reset_index(-1, drop=True)
    return table.reset_index(drop=not any(table.index.names)).rename(columns=str)


def _write_text(table: pd.DataFrame, path: Path) -> None:
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].astype(str).map(escape)
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    table.rename(columns=escape).to_csv(path, sep=separator, index=False, na_rep="NaN")


def _write_netcdf(arrays: dict[str, np.ndarray], path: Path) -> None:
    for name in arrays:
        if "/" in name or not (name[:1].isalnum() or name[:1] == "_"):
            raise ValueError(f"NetCDF does not allow the name {name!r}. Write CSV or Parquet.")
    dimension = "time" if "time" in arrays and "trajectory" not in arrays else "row"
    dataset = xr.Dataset({name: (dimension, values) for name, values in arrays.items()})
    dataset.to_netcdf(path, engine="netcdf4")


def _to_arrays(data: Data) -> dict[str, np.ndarray]:
    arrays = {}
    for name, column in _to_table(data).items():
        zoned = isinstance(column.dtype, pd.DatetimeTZDtype)
        values = (column.dt.tz_convert(None) if zoned else column).to_numpy()
        arrays[str(name)] = values.astype(str) if values.dtype == object else values
    return arrays


def _to_values(data: Data) -> np.ndarray:
    if isinstance(data, list) and len({record.shape for record in data}) > 1:
        raise ValueError("A .npy file cannot hold records of different lengths. Write .npz.")
    if isinstance(data, xr.DataArray):
        data = data.transpose("trajectory", "time", "channel")
    return np.asarray(data)
