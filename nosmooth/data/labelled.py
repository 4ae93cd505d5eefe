"""See an xarray DataArray as (trajectory, time, channel), whatever the order of its dimensions."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from nosmooth.data.examples import Array

TRAJECTORY_NAMES = ("trajectory", "record", "run", "member", "sample", "batch")


class Labelled:
    """A DataArray that is indexed by (trajectories, rows), and read only where it is indexed."""

    def __init__(self, array: Any, label: str) -> None:
        others = [name for name in array.dims if name != "time"]
        trajectory = next((name for name in TRAJECTORY_NAMES if name in others), None)
        if trajectory is None and len(others) == 2 and "channel" in others:
            trajectory = others[1 - others.index("channel")]
        channels = [name for name in others if name != trajectory]
        if "time" not in array.dims or len(channels) > 1:
            raise ValueError(
                f"{label} has the dimensions {array.dims}. Rename them to 'time', 'channel' and "
                "'trajectory', of which only 'time' is needed; stack any others into 'channel'."
            )
        self.array = array
        self.trajectory = trajectory
        self.channel = channels[0] if channels else None
        self.axes = (self.trajectory, "time", self.channel)
        self.shape = tuple(array.sizes.get(name, 1) for name in self.axes)

    @property
    def names(self) -> list[Hashable] | None:
        """The channels' names, if they have a coordinate."""
        if self.channel in self.array.indexes:
            return self.array.indexes[self.channel].tolist()
        return None

    def __getitem__(self, key: tuple[Array | slice, slice]) -> Array:
        chosen = {name: k for name, k in zip(self.axes[:2], key, strict=True) if name is not None}
        part = self.array.variable.isel(chosen)
        values = part.values.transpose(part.get_axis_num([a for a in self.axes if a is not None]))
        return np.expand_dims(values, [i for i, name in enumerate(self.axes) if name is None])

    def wrap(
        self, values: Array, index: pd.Index | None, names: list[Hashable] | None, flat: bool
    ) -> Any:
        """Return (trajectory, time, channel) `values` with this array's dimensions and order."""
        trajectory, channel = self.trajectory or "trajectory", self.channel or "channel"
        coords = {
            name: coordinate.variable
            for name, coordinate in self.array.coords.items()
            if set(coordinate.dims) <= {self.trajectory} and name not in (channel, "time")
        }
        if index is not None:
            coords["time"] = index.rename("time")
        if names is not None and not flat:
            coords[channel] = pd.Index(names, tupleize_cols=False)
        result = type(self.array)(values, coords, (trajectory, "time", channel))
        if self.trajectory is None:
            result = result.squeeze(trajectory, drop=True)
        if flat:
            result = result.squeeze(channel, drop=True)
        return result.transpose(*self.array.dims, ..., missing_dims="ignore")
