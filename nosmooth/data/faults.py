"""Find the runs that a stuck or disconnected sensor leaves, and spare those of a working one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nosmooth.data.examples import Array

SHORTEST_STUCK = 20  # samples
WILD = 10  # times further out than any sound value


@dataclass(frozen=True, eq=False)
class Habits:
    """What each channel does when its sensor works.

    Parameters
    ----------
    centre, fence : array
        A value further than `fence` from `centre` is wild.
    patience : array
        A value that repeats this often is stuck. Infinite where holding a value is usual.
    low, high : array
        The range of the values that move. A run at either end is saturation, not a fault.
    jump : array
        A stuck run starts or ends with a larger change than this; coming to rest does not.
    """

    centre: Array
    fence: Array
    patience: Array
    low: Array
    high: Array
    jump: Array

    @classmethod
    def learn(cls, values: Array) -> Self:
        """Learn from (row, channel) `values`, faults and all."""
        return cls(*np.array([_habits(c[~np.isnan(c)]) for c in values.T], float).T.copy())

    def faults(self, values: Array, channels: slice = slice(None)) -> Array | None:
        """Mark the faults in (trajectory, time, channel) `values`; None if there are none."""
        centre, fence = self.centre[channels], self.fence[channels]
        low, high = extremes(values)
        faulty = None
        if (np.maximum(high - centre, centre - low) > fence).any():
            faulty = np.abs(values - centre) > fence
        # Most data has no two equal values this far apart, which is quick to see.
        half = SHORTEST_STUCK // 2
        sparse = values[:, ::half]
        suspects = (sparse[:, 1:] == sparse[:, :-1]).any(axis=(0, 1))
        numbers = np.arange(len(self.centre))[channels]
        for channel in np.flatnonzero(suspects & np.isfinite(self.patience[channels])):
            stuck = self._stuck(values[:, :, channel], numbers[channel])
            if stuck.any():
                faulty = np.zeros(values.shape, bool) if faulty is None else faulty
                faulty[:, :, channel] |= stuck
        return faulty

    def _stuck(self, values: Array, channel: int) -> Array:
        series = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        starts, lengths = _runs(series)
        held = series[starts]
        change = np.abs(np.diff(held, prepend=np.nan, append=np.nan))
        low, high = self.low[channel], self.high[channel]
        margin = 0.1 * (high - low)
        saturated = (np.abs(held - low + margin / 2) <= 0.51 * margin) | (
            np.abs(held - high - margin / 2) <= 0.51 * margin
        )
        abrupt = np.fmax(change[:-1], change[1:]) > self.jump[channel]
        stuck = (lengths >= self.patience[channel]) & abrupt & ~saturated
        return np.repeat(stuck, lengths).reshape(len(values), -1)[:, :-1]


def extremes(values: Array) -> tuple[Array, Array]:
    """Return each channel's least and greatest value in (trajectory, time, channel), past NaN."""
    if values.shape[2] < 8:  # NumPy is slow to reduce along all but a short last axis
        values = np.ascontiguousarray(np.moveaxis(values, 2, 0)).reshape(values.shape[2], -1)
        return np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return np.fmin.reduce(np.fmin.reduce(values)), np.fmax.reduce(np.fmax.reduce(values))


def _habits(series: Array) -> tuple[float, ...]:
    distinct, counts = np.unique(series, return_counts=True)
    if len(distinct) < 16 or len(series) < 50:  # constant, a switch, or too little to judge
        return 0, np.inf, np.inf, 0, 0, 0
    counts[counts.argmax()] = 1  # a disconnected sensor may give one false value very often
    ordinary = distinct.repeat(counts)
    centre = ordinary[len(ordinary) // 2]
    fence = _fence(series - centre, np.sort(np.abs(ordinary - centre)))

    series = series[np.abs(series - centre) <= fence]
    starts, lengths = _runs(series)
    patience = max(SHORTEST_STUCK, 8 * np.quantile(lengths, 0.99, method="lower"))
    long = lengths >= patience
    moving = series[starts[~long]]
    if long.sum() > 8 + len(series) / 1e4 or lengths[long].sum() > len(series) / 3:
        patience = np.inf
    jump = max(1.5 * np.diff(distinct).min(), 1e-4 * np.ptp(moving))
    return centre, fence, patience, moving.min(), moving.max(), jump


def _fence(centred: Array, distances: Array) -> float:
    """Look for a few values beyond a wide empty band. Heavy tails and spikes leave no such band."""
    outer = np.unique(distances[int(0.9 * (len(distances) - 1)) :])
    outer = outer[outer > 0]
    for edge in outer[:-1][outer[1:] > WILD * outer[:-1]]:
        if not _are_pulses(centred, np.abs(centred) > edge):
            return WILD * edge
    return WILD * outer[-1]


def _are_pulses(series: Array, beyond: Array) -> bool:
    """Whether far values are the signal itself: they recur, or are a step up from mere noise."""
    far, near = series[beyond], series[~beyond]
    if len(np.unique(far)) <= 3:
        return False
    starts, lengths = _runs(beyond)
    n_lasting = (lengths[beyond[starts]] > 1).sum()
    is_noise = np.diff(near).std() > near.std()
    return bool(n_lasting > 3 or (n_lasting and is_noise and far.std() < 5 * near.std()))


def _runs(series: Array) -> tuple[Array, Array]:
    """Return the start and length of each run of equal values."""
    starts = np.append(0, np.flatnonzero(series[1:] != series[:-1]) + 1)
    return starts, np.diff(starts, append=len(series))
