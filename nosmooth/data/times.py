"""Learn the step of timed data, and place any times on the grid of that step."""

import datetime
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from nosmooth.data.containers import Block
from nosmooth.data.examples import Array

DURATIONS = (datetime.timedelta, np.timedelta64)
SECOND = pd.Timedelta(seconds=1)
SLACK = 2e-3  # of a step: a time this near the grid is on it


@dataclass(frozen=True)
class Clock:
    """A model's step.

    Parameters
    ----------
    dt : float or None
        None if the training data had no times.
    dated : bool
        Whether times are dates or durations, and `dt` is in seconds.
    """

    dt: float | None
    dated: bool = False

    @classmethod
    def learn(cls, blocks: list[Block], dt: Any) -> Self:
        """Take the step from `dt`, a number or a duration, or else from the blocks' times."""
        if dt is not None:
            dated = isinstance(dt, DURATIONS)
            step = pd.Timedelta(dt) / SECOND if dated else dt
            if not isinstance(step, Real) or not 0 < float(step) < np.inf:
                raise ValueError(f"dt must be a positive number or timedelta; got {dt!r}.")
            return cls(float(step), dated)
        indexes = [checked(b.index, b.label) for b in blocks if is_timed(b.index)]
        spacings = [np.diff(_elapsed(index, index[0])) for index in indexes if len(index) > 1]
        if not spacings:
            return cls(None)
        return cls(_usual_step(np.concatenate(spacings)), _is_dated(indexes[0]))

    def place(self, block: Block) -> Block:
        """Give a block its `steps`, counted from its first row."""
        if block.index is None:
            return replace(block, steps=np.arange(block.shape[1], dtype=float))
        index = checked(block.index, block.label)
        steps = self._steps(index, index[0], block.label)
        if is_timed(index) and len(index) > 1:
            steps = np.arange(len(index), dtype=float) if self._calendar(index) else steps
            steps = _without_rounding_errors(steps, self._precision(index))
        return replace(block, index=index, steps=steps)

    def beside(self, block: Block, times: Any, label: str) -> Array:
        """Return the steps of other `times`, on the axis of a block that has been placed."""
        index = checked(times, label)
        own = pd.RangeIndex(block.shape[1]) if block.index is None else block.index
        if index.equals(own):
            return block.steps
        if block.index is None and self.dt is not None and is_timed(index):
            zero = pd.Timedelta(0) if self.dated else 0.0  # an array starts at time zero
            steps = self._steps(index, zero, label)
        elif not is_timed(own) and not _is_dated(index):
            steps = np.asarray(index - own[0], float)
        else:
            index = index if _is_dated(index) else index.astype(float)
            raw, own_raw = (self._steps(i, own[0], label) for i in (index, own))
            steps = raw + np.interp(raw, own_raw, block.steps - own_raw)
            if self.dated and len(index) and self._calendar(own[-24:].append(index)):
                return block.steps[-1] + np.arange(1.0, len(index) + 1)
        near = np.abs(steps - steps.round()) < self._precision(index)
        return np.where(near, steps.round(), steps)

    def following(self, block: Block, horizon: int) -> pd.Index | None:
        """Return the times of the `horizon` steps after a block's last row."""
        index = block.index
        if index is None:
            return None
        if self.dt is None or not is_timed(index):
            return pd.RangeIndex(index[-1] + 1, index[-1] + 1 + horizon, name=index.name)
        if not self.dated:
            return pd.Index(float(index[-1]) + self.dt * np.arange(1, horizon + 1), name=index.name)
        step = self._calendar(index[-24:]) or pd.to_timedelta(self.dt, "s")
        count = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
        return count(index[-1], periods=horizon + 1, freq=step, name=index.name)[1:]

    def in_steps(self, span: Any, name: str) -> float:
        """Convert a parameter: an integer counts steps, and a float or a duration is a time."""
        if isinstance(span, DURATIONS):
            if not self.dated or self.dt is None:
                raise ValueError(f"{name} is a timedelta, but the data has no dates. Give steps.")
            return float(pd.Timedelta(span) / SECOND / self.dt)
        return float(span if isinstance(span, Integral) or self.dt is None else span / self.dt)

    def _steps(self, index: pd.Index, origin: Any, label: str) -> Array:
        if not is_timed(index):
            return _elapsed(index, origin)
        if self.dt is None:
            raise ValueError(
                f"{label} has times, but the model was fitted without any, so its step is unknown. "
                "Fit with dt=..., or on timed data, or pass plain values at the training step."
            )
        if _is_dated(index) != self.dated:
            given, known = ("numbers", "a duration") if self.dated else ("dates", "a plain number")
            raise ValueError(
                f"The times of {label} are {given}, but the model's step dt is {known}. Use one "
                "kind of time throughout: dates with a timedelta, or numbers with a number."
            )
        try:
            return _elapsed(index, origin) / self.dt
        except TypeError as error:
            raise ValueError(
                f"The times of {label} cannot be compared with X's: {error}. Give both the same "
                "kind of index, and a time zone to both or neither."
            ) from error

    def _precision(self, index: pd.Index) -> float:
        if index.dtype.kind != "f" or self.dt is None:
            return SLACK
        largest = np.abs(index.to_numpy()[[0, -1]]).max()
        return min(SLACK + 2 * float(np.spacing(largest)) / self.dt, 0.25)

    def _calendar(self, index: pd.Index) -> str | None:
        """Return the frequency of days, weeks or months that are one step each, if unequal."""
        if not isinstance(index, pd.DatetimeIndex) or len(index) < 3 or (self.dt or 0) < 72_000:
            return None
        mean = (index[-1] - index[0]) / SECOND / (len(index) - 1)
        return index.inferred_freq if abs(mean / self.dt - 1) < 0.05 else None


def is_timed(index: pd.Index | None) -> bool:
    """Whether an index holds times. One of integers only counts steps."""
    return index is not None and index.dtype.kind not in "iu"


def checked(times: Any, label: str) -> pd.Index:
    """Return `times` as an index, having made sure that they are times and that they rise."""
    index = times if isinstance(times, pd.Index) else pd.Index(times)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.dtype.kind not in "iufmM" or not len(index):
        raise ValueError(
            f"The index of {label} holds {index.inferred_type} values, which are not times. "
            "Convert it with pandas.to_datetime or to_numeric, drop it with reset_index, or give "
            "several records as a list."
        )
    if index.hasnans or (index.dtype.kind == "f" and np.isinf(index.to_numpy()).any()):
        row = int(np.argmax(index.isna() | index.isin([np.inf, -np.inf])))
        raise ValueError(f"Row {row} of {label} has no valid time. Correct or drop that row.")
    if not (index.is_monotonic_increasing and index.is_unique):
        row = int(np.argmin(index[1:] > index[:-1])) + 1
        raise ValueError(
            f"The times of {label} must increase, but row {row} ({index[row]}) follows "
            f"{index[row - 1]}. Sort the rows and drop repeated times, never shuffle a record, "
            "and give separate records as a list."
        )
    return index


def usual_spacing(steps: Array) -> float:
    """Return the median distance between rows, in steps; 1 for a single row."""
    if len(steps) < 2:
        return 1.0
    spacings = np.diff(steps)
    return float(np.partition(spacings, (len(spacings) - 1) // 2)[(len(spacings) - 1) // 2])


def _is_dated(index: pd.Index) -> bool:
    return index.dtype.kind in "mM"


def _elapsed(index: pd.Index, origin: Any) -> Array:
    if _is_dated(index):
        return np.asarray((index - origin) / SECOND, float)
    return np.asarray(index.to_numpy(float) - origin if is_timed(index) else index - origin, float)


def _usual_step(spacings: Array) -> float:
    """Return the mean spacing where no step is skipped, in which jitter and rounding cancel."""
    short = np.quantile(spacings, 0.1, method="lower")
    multiples = spacings / short
    regular = np.mean(np.abs(multiples - multiples.round()) < 0.02) > 0.9
    usual = short if regular else np.median(spacings)
    single = (spacings < (1.5 if regular else 1.75) * usual) & (spacings > 0.25 * usual)
    return float(f"{spacings[single].mean():.12g}")


def _without_rounding_errors(steps: Array, precision: float) -> Array:
    """Put on the grid the times that miss it only by the digits they were stored with."""
    spacings = np.diff(steps)
    whole = spacings.round()
    near = (np.abs(spacings - whole) < precision) & (whole > 0)
    if near.mean() > 0.9:
        return np.concatenate([[0], np.cumsum(np.where(near, whole, spacings))])
    # 60 Hz in whole milliseconds has two spacings, 16 and 17, and never strays by more than 1.
    kinds = np.unique(spacings[whole == 1].round(4))
    if len(kinds) and whole.min() > 0 and np.ptp(kinds) < 0.25:
        two_kinds = np.all(np.minimum(kinds - kinds[0], kinds[-1] - kinds) < precision)
        if two_kinds and np.abs(steps - steps.round()).max() <= 2 * np.ptp(kinds):
            return steps.round()
    return steps
