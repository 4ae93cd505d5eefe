"""What the training data says about each channel: its units, its range and how it varies."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from nosmooth.data.examples import Array
from nosmooth.data.faults import Habits, extremes
from nosmooth.data.kernels import choose_kernels

STRETCH = 100  # samples over which a channel's activity is measured
LARGEST = 1e6  # deviations; keeps float32 arithmetic finite whatever the input


@dataclass(frozen=True, eq=False)
class Channels:
    """Statistics of the sound training values, one entry a channel.

    Parameters
    ----------
    mean, scale : array
        The mean and deviation. A constant channel has the scale 1.
    low, high : array
        The range.
    calm : array
        The least range over `STRETCH` consecutive samples.
    kernels : array of shape (channel, 3)
        How to interpolate.
    """

    mean: Array
    scale: Array
    low: Array
    high: Array
    calm: Array
    kernels: Array

    @classmethod
    def learn(cls, samples: list[tuple[Array, Array]]) -> tuple[Self, Habits]:
        """Learn from pairs of (trajectory, time, channel) values and their steps."""
        # The channel axis is the slow one, since all that follows goes channel by channel.
        rows = np.concatenate([v.reshape(-1, v.shape[2]).T for v, _ in samples], 1, dtype=float).T
        habits = Habits.learn(rows)
        if (faulty := habits.faults(rows[None])) is not None:
            rows[faulty[0]] = np.nan

        low, high = extremes(rows[None])
        span = np.where(high > low, high - low, 1)
        unit = (rows - low) / span  # squares of these neither overflow nor vanish
        mean = low + span * np.nanmean(unit, axis=0)
        scale = np.where(high > low, span * np.nanstd(unit, axis=0), 1)

        steps = np.concatenate([np.tile(at, len(values)) for values, at in samples])
        lengths = np.concatenate([np.full(len(values), len(at)) for values, at in samples])
        steps += 1e6 * np.repeat(np.arange(len(lengths)), lengths) % 1e7  # keeps records apart

        stretches = rows[: len(rows) // STRETCH * STRETCH].reshape(-1, STRETCH, rows.shape[1])
        calm = np.nan_to_num(np.fmin.reduce(activity(stretches), axis=0, initial=np.inf), posinf=0)
        return cls(mean, scale, low, high, calm, choose_kernels(unit, steps)), habits

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, chosen: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def standardise(self, values: Array) -> Array:
        """Return float32 deviations from the mean, worked out in float64."""
        centred = values - self.mean
        centred /= self.scale
        return centred.clip(-LARGEST, LARGEST, out=centred).astype(np.float32)

    def restore(self, standardised: Array) -> Array:
        """Return to the caller's units. A constant channel comes back exactly."""
        return self.mean + np.where(self.high > self.low, self.scale, 0) * standardised

    def outside(self, low: Array, high: Array, margin: float) -> Array:
        """Whether values pass the training range by more than `margin` times its width."""
        room = margin * (self.high - self.low) + 1e-6 * np.abs(self.mean)
        return (low < self.low - room) | (high > self.high + room)

    def too_calm(self, values: Array) -> Array:
        """Whether (trajectory, channel) moves far less than it ever did in training."""
        return (activity(values) < self.calm / 4) & (values.shape[1] >= STRETCH)


def activity(values: Array) -> Array:
    """Return the range over time of (trajectory, time, channel) values; NaN if any is missing."""
    return np.ptp(np.ascontiguousarray(values.transpose(0, 2, 1)), axis=2)
