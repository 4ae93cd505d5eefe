"""Read each kind of container as blocks of trajectories, and put results back into its kind."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from nosmooth.data.examples import Array
from nosmooth.data.labelled import Labelled

ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Block:
    """Trajectories that share their times, still where the caller keeps them.

    Parameters
    ----------
    values : array-like of shape (trajectory, time, channel)
        Possibly on disk; `load` reads a part.
    source : container
        What the caller gave.
    label : str
        How messages name it, such as "X" or "y[3]".
    index : pandas.Index or None
        Its times or step numbers.
    names : list or None
        Its channels' names.
    columns : int array or None
        The channels that `load` returns, if not all in their order.
    steps : float array
        Each row's place on a model's grid, once a `Clock` has placed it.
    """

    values: Any
    source: Any
    label: str
    index: pd.Index | None = None
    names: list[Hashable] | None = None
    columns: Array | None = None
    steps: Array = field(default_factory=lambda: np.empty(0))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of trajectories, times and chosen channels."""
        n_trajectories, n_times, n_channels = self.values.shape
        return n_trajectories, n_times, n_channels if self.columns is None else len(self.columns)

    @property
    def is_flat(self) -> bool:
        """Whether the container has no axis for channels."""
        if isinstance(self.values, Labelled):
            return self.values.channel is None
        return bool(self.source.ndim == 1)

    def load(self, trajectories: Array | slice = ALL, rows: slice = ALL) -> Array:
        """Return a part as floats, NaN where missing. It may be a view: never write to it."""
        values = _floats(self.values[trajectories, rows], self.label)
        if self.columns is not None:
            values = values[:, :, self.columns]
        if np.isinf(values).any():
            trajectory, row, channel = np.argwhere(np.isinf(values))[0]
            raise ValueError(
                f"{self.locate(trajectories, trajectory, channel)} is infinite at row "
                f"{row + (rows.start or 0)}. Correct it, or mark it as missing with NaN."
            )
        return values

    def locate(self, trajectories: Array | slice, trajectory: int, channel: int) -> str:
        """Name a channel of one of the loaded `trajectories`, in the caller's terms."""
        where = f"{self.label}, channel {self.name(channel)!r}"
        if self.shape[0] > 1:
            where += f" of trajectory {np.arange(self.shape[0])[trajectories][trajectory]}"
        return where + ","

    def name(self, channel: int) -> Hashable:
        """Return a chosen channel's name, or else its position in the container."""
        column = int(channel if self.columns is None else self.columns[channel])
        return column if self.names is None else self.names[column]

    def matched(self, names: Sequence[Hashable] | None, count: int, reader: str) -> Self:
        """Choose the channels that `reader` expects: by name, or by position if either has none."""
        if names is not None and self.names is not None:
            if absent := [name for name in names if name not in self.names]:
                raise ValueError(
                    f"{self.label} lacks the channels {absent} that {reader} expects; it has "
                    f"{self.names}. Add or rename them."
                )
            return self.choose([self.names.index(name) for name in names])
        if self.shape[2] != count:
            raise ValueError(
                f"{self.label} has {self.shape[2]} features, but {reader} is expecting {count} "
                f"features as input, one for each channel; its shape is {self.source.shape}. "
                "Reshape your data to (time, channel) or (trajectory, time, channel)."
            )
        return self

    def choose(self, channels: Sequence[int]) -> Self:
        """Keep these of the chosen channels, in this order."""
        if list(channels) == list(range(self.shape[2])):
            return self
        columns = np.asarray(channels, int)
        return replace(self, columns=columns if self.columns is None else self.columns[columns])

    def wrap(
        self, values: Array, index: pd.Index | None, names: list[Hashable] | None, flat: bool
    ) -> Any:
        """Return (trajectory, time, channel) `values` in this block's kind of container."""
        if isinstance(self.values, Labelled):
            return self.values.wrap(values, index, names, flat)
        if isinstance(self.source, pd.DataFrame | pd.Series):
            if flat:
                return pd.Series(values[0, :, 0], index, name=names[0] if names else None)
            return pd.DataFrame(values[0], index, names)
        if self.source.ndim < 3:
            values = values[0, :, 0] if flat else values[0]
        if _is_a(self.source, "torch", "Tensor"):
            return sys.modules["torch"].from_numpy(values).to(self.source.device)
        return values


def read(data: Any, label: str) -> list[Block]:
    """Return a container as one block, or a list of records as one block each."""
    if not is_list_of_records(data):
        return [_read(data, label)]
    if not data:
        raise ValueError(f"{label} is an empty list. Give at least one record.")
    blocks = [_read(record, f"{label}[{i}]") for i, record in enumerate(data)]
    first = blocks[0]
    for block in blocks:
        if block.shape[0] > 1:
            raise ValueError(
                f"{block.label} holds {block.shape[0]} trajectories, but an item of a list is one "
                "record, (time, channel). List them one by one."
            )
    return [block.matched(first.names, first.shape[2], first.label) for block in blocks]


def is_list_of_records(data: Any) -> bool:
    """Tell a list of records from a container, and from an array written as nested lists."""
    if not isinstance(data, list | tuple):
        return False
    if all(isinstance(item, list | tuple) for item in data):
        return len({len(item) for item in data}) != 1
    return hasattr(data[0], "__len__") and not isinstance(data[0], str)


def as_arrays(X: Any) -> Array | list[Array]:
    """Return the values of any container, without times or names.

    Returns
    -------
    array of shape (trajectory, time, channel), or list of arrays of shape (time, channel)
        The first if `X` is one container with an axis for trajectories.
    """
    blocks = read(X, "X")
    arrays = []
    for block in blocks:
        values = _floats(block.values[ALL, ALL], block.label)
        arrays.append(values if block.columns is None else values[:, :, block.columns])
    whole = not is_list_of_records(X) and (len(arrays[0]) > 1 or blocks[0].source.ndim == 3)
    return arrays[0] if whole else [values[0] for values in arrays]


def _read(data: Any, label: str) -> Block:
    if issparse(data):
        raise TypeError(f"{label} is sparse, and only dense data is supported. Use .toarray().")
    if _is_a(data, "xarray", "Dataset"):
        raise TypeError(f"{label} is an xarray Dataset. Pass {label}.to_dataarray('channel').")
    if isinstance(data, pd.DataFrame | pd.Series):
        block = _read_pandas(data, label)
    elif _is_a(data, "xarray", "DataArray"):
        values = Labelled(data, label)
        block = Block(values, data, label, data.indexes.get("time"), values.names)
    else:
        block = _read_array(data, label)

    if 0 in block.shape:
        what = "feature(s)" if block.shape[2] == 0 else "sample(s)"
        raise ValueError(
            f"{label} has 0 {what} (shape={block.source.shape}) while a minimum of 1 is required."
        )
    if block.names is not None and len(set(block.names)) < len(block.names):
        repeated = next(name for name in block.names if block.names.count(name) > 1)
        raise ValueError(f"{label} has several channels named {repeated!r}. Rename them.")
    return block


def _read_array(data: Any, label: str) -> Block:
    source = data
    if _is_a(data, "torch", "Tensor"):
        tensor = data.detach().cpu()
        data = (tensor.float() if tensor.element_size() < 4 else tensor).numpy()
    elif getattr(data, "ndim", None) != 3 and not isinstance(data, np.ndarray):
        source = data = np.asarray(data)  # but a 3-D dask, zarr or HDF5 array stays on disk
    if not 1 <= data.ndim <= 3:
        raise ValueError(
            f"{label} has shape {data.shape}. Reshape your data to (time,), (time, channel) or "
            "(trajectory, time, channel); flatten a field's spatial axes into channels."
        )
    if isinstance(data, np.matrix):
        data = np.asarray(data)
    values = data if data.ndim == 3 else data[None] if data.ndim == 2 else data[None, :, None]
    return Block(values, source, label)


def _read_pandas(data: pd.DataFrame | pd.Series, label: str) -> Block:
    names: list[Hashable] | None
    if isinstance(data, pd.Series):
        names, kinds = None if data.name is None else [data.name], [(data.name, data.dtype)]
    else:
        numbered = data.columns.equals(pd.RangeIndex(data.shape[1]))
        names, kinds = None if numbered else data.columns.tolist(), list(data.dtypes.items())
    for name, dtype in kinds:
        if dtype.kind in "mMc":
            raise ValueError(
                f"{label}, channel {name!r}, holds {dtype} values, not real numbers. If they are "
                f"the times, make them the index: {label}.set_index({name!r})."
            )
    try:
        values = data.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        others = [name for name, dtype in kinds if dtype.kind not in "biuf"]
        raise ValueError(
            f"{label} holds something other than numbers in {others}: {error}. Convert them with "
            "pandas.to_numeric, or drop them."
        ) from error
    return Block(values.reshape(1, len(data), len(kinds)), data, label, data.index, names)


def _floats(values: Any, label: str) -> Array:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    values = np.asarray(values)
    if values.dtype.kind in "cmM":
        kind = "Complex data" if values.dtype.kind == "c" else "Times as values"
        raise ValueError(f"{kind} not supported: {label} is {values.dtype}. Give real numbers.")
    try:
        return values if values.dtype in (np.float32, np.float64) else values.astype(float)
    except ValueError as error:
        raise ValueError(f"{label} must hold numbers, with NaN where missing: {error}.") from error


def _is_a(data: Any, package: str, name: str) -> bool:
    # No instance can exist before its package is imported, so asking never imports it.
    return isinstance(data, getattr(sys.modules.get(package), name, ()))
