"""The one form in which architectures see data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Examples:
    """Standardised records on one uniform grid, laid end to end.

    Parameters
    ----------
    x : float32 array of shape (rows, inputs)
        What a model may read. Gaps are filled, so every value is finite.
    y : float32 array of shape (rows, outputs)
        What it is judged on, row for row; NaN where nothing was measured or the row belongs to
        another split. In forecasting these are the leading channels of `x`.
    bounds : int array of shape (records + 1,)
        Record ``i`` is the rows from ``bounds[i]`` up to ``bounds[i + 1]``.
    """

    x: Array
    y: Array
    bounds: Array
    _starts: dict[tuple[int, int, int], Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_arrays(cls, x: Array, y: Array) -> Self:
        """Wrap two arrays of shape (trajectory, time, channel)."""
        x_rows, y_rows = (np.asarray(a, np.float32).reshape(-1, a.shape[-1]) for a in (x, y))
        return cls(x_rows, y_rows, np.arange(len(x) + 1) * x.shape[1])

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Array:
        """The number of rows in each record."""
        return np.diff(self.bounds)

    def records(self) -> list[tuple[Array, Array]]:
        """Return views of `x` and `y`, record by record."""
        spans = zip(self.bounds[:-1], self.bounds[1:], strict=True)
        return [(self.x[start:stop], self.y[start:stop]) for start, stop in spans]

    def starts(self, length: int, targets: slice = slice(None)) -> Array:
        """Return the first row of every window that lies in one record and has a target.

        `targets` are the rows of the window, of which one must hold a measured `y`.
        """
        first, last, _ = targets.indices(length)
        if (length, first, last) not in self._starts:
            rows = np.arange(len(self.x))
            rows = rows[rows + length <= np.repeat(self.bounds[1:], self.lengths)]
            judged = self._measured_before[rows + last] > self._measured_before[rows + first]
            self._starts[length, first, last] = rows[judged]
        return self._starts[length, first, last]

    def windows(self, starts: Array, length: int) -> tuple[Array, Array]:
        """Copy out the windows of `x` and `y` that begin at `starts`: (window, time, channel)."""
        return _gather(self.x, starts, length), _gather(self.y, starts, length)

    @cached_property
    def timescale(self) -> float:
        """The steps over which `x` changes: about where its autocorrelation falls to a half.

        Fast motion counts even where it rides on slow motion, and white noise does not count.
        """
        length = min(int(np.median(self.lengths)), 1024)
        starts = self.starts(length)
        count = max(8, 2**20 // (length * self.x.shape[1]))
        x = _gather(self.x, starts[:: len(starts) // count + 1], length).astype(float)
        if length < 3 or not x.size:
            return 1.0
        x -= x.mean(axis=(0, 1))
        power = (np.abs(np.fft.rfft(x, 2 * length, axis=1)) ** 2).sum(axis=(0, 2))
        lagged = np.fft.irfft(power)[:length] / np.arange(length, 0, -1) / x[:, 0].size
        signal = lagged[1]  # white noise adds to lag 0 alone
        if signal <= 0.05 * lagged[0]:
            return 1.0
        fallen = np.flatnonzero(lagged <= signal / 2)
        # It adds as much to the square of an increment over one step as over two.
        one, two = (np.mean((x[:, lag:] - x[:, :-lag]) ** 2) for lag in (1, 2))
        within = max(x.var(axis=1).mean() - (lagged[0] - signal), 0)
        by_speed = 1.5 * np.sqrt(3 * within / (two - one)) if two > one else length
        return float(max(1, min(fallen[0] if len(fallen) else length, round(by_speed))))

    @cached_property
    def _measured_before(self) -> Array:
        return np.concatenate([[0], np.cumsum(~np.isnan(self.y).all(axis=1))])


def _gather(rows: Array, starts: Array, length: int) -> Array:
    if not len(starts):
        return np.empty((0, length, rows.shape[1]), rows.dtype)
    return sliding_window_view(rows, (length, rows.shape[1]))[starts, 0]
