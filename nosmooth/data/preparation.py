"""Turn parts of the caller's data into the `Examples` that architectures learn from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nosmooth.data.channels import Channels
from nosmooth.data.examples import Array, Examples
from nosmooth.data.faults import Habits
from nosmooth.data.gaps import gap_limit, grid_over, measured_rows, pieces
from nosmooth.data.parts import Part
from nosmooth.data.reports import Report
from nosmooth.data.resampling import nearest_row, resample

SAMPLE_VALUES = 2**21  # from which the scaling is learned
RESIDENT_VALUES = 2**28  # 1 GiB in float32; of more, a third of this is in memory at a time

Samples = tuple[Array, Array]  # (trajectory, time, channel) values, and the steps of their rows


def learn_channels(
    parts: list[Part], rng: np.random.Generator, *, joined: bool
) -> list[tuple[Channels, Habits]]:
    """Learn from a random sample of `parts`: about x and y, or about the two `joined`."""
    sample: list[list[Samples]] = []
    size, unseen = 0, [np.ones(b.shape[2], bool) for b in parts[0].blocks[: 1 if joined else 2]]
    for i in rng.permutation(len(parts)):
        loaded = [parts[i].load(block) for block in parts[i].blocks]
        sample.append([_join(loaded)] if joined else loaded)
        size += parts[i].size
        for absent, (values, _) in zip(unseen, sample[-1], strict=True):
            absent &= np.isnan(values).all(axis=(0, 1))
        if size >= SAMPLE_VALUES and not any(absent.any() for absent in unseen):
            break
    for block, absent in zip(parts[0].blocks, unseen, strict=False):
        if absent.any():
            names = [block.name(channel) for channel in np.flatnonzero(absent).tolist()]
            raise ValueError(
                f"{block.label[0]} has no value to learn from in the channels {names}: they are "
                "NaN throughout the training rows. Drop them, or give more data."
            )
    return [Channels.learn(list(samples)) for samples in zip(*sample, strict=True)]


@dataclass(frozen=True, eq=False)
class Preparation:
    """The way from the caller's values to a model's, as learned by a fit.

    Parameters
    ----------
    inputs, outputs : Channels
        In forecasting the outputs are the leading inputs.
    habits : list of Habits
        Those of x and, in smoothing, of y.
    max_gap : float or None
        In steps.
    forecasts, causal : bool
        Whether y follows x, and whether filling x must not read later samples.
    """

    inputs: Channels
    outputs: Channels
    habits: list[Habits]
    max_gap: float | None
    forecasts: bool
    causal: bool

    def load(self, part: Part, report: Report) -> list[Samples]:
        """Read x and y, or in forecasting the one record that they form, with faults as NaN."""
        loaded = []
        for i, block in enumerate(part.blocks):
            values, steps = part.load(block)
            habits = self.habits[0 if self.forecasts else i]
            if values.size and (faulty := habits.faults(values)) is not None:
                report.note_faults(faulty, block, part.trajectories, part.rows(block))
                values = np.where(faulty, np.nan, values)
            loaded.append((values, steps))
        return [_join(loaded)] if self.forecasts else loaded

    def regrid(self, values: Array, steps: Array, limit: float) -> tuple[Array, Array, Array]:
        """Return a piece of x standardised and filled, the gaps that were filled, and its grid."""
        grid = grid_over(steps, len(values) * (len(self.inputs) + len(self.outputs)))
        reach = nearest_row(steps, grid) if self.causal else None
        x, gaps = resample(values, steps, grid, self.inputs.kernels, reach=reach, max_gap=limit)
        return self.readable(x), gaps, grid

    def readable(self, x: Array, channels: slice = slice(None)) -> Array:
        """Standardise inputs, taking the mean where nothing could be filled in."""
        x = self.inputs[channels].standardise(x)
        x[np.isnan(x)] = 0
        return x

    def targets(self, values: Array, steps: Array, at: Array) -> Array:
        """Return the outputs at the steps `at`, and NaN where none was measured nearby."""
        y, gaps = resample(values, steps, at, self.outputs.kernels)
        return np.where(gaps < 0.75, y, np.nan) if y is not values else y

    def examples(self, parts: list[Part], report: Report) -> Examples:
        """Read, resample and standardise `parts`."""
        records = [record for part in parts for record in self._records(part, report)]
        lengths = np.concatenate([[0], *(np.full(*x.shape[:2]) for x, _ in records)]).astype(int)
        x = np.empty((lengths.sum(), len(self.inputs)), np.float32)
        is_view = all(y is None for _, y in records)
        n_outputs = len(self.outputs)
        y = x[:, :n_outputs] if is_view else np.empty((len(x), n_outputs), np.float32)
        stop = len(x)
        while records:  # each is freed as it is copied, so that the data is never held twice
            own_x, own_y = records.pop()
            rows = slice(stop - own_x.shape[0] * own_x.shape[1], stop)
            x[rows] = own_x.reshape(-1, x.shape[1])
            if not is_view:
                y[rows] = x[rows, :n_outputs] if own_y is None else own_y.reshape(-1, n_outputs)
            stop = rows.start
        return Examples(x, y, np.cumsum(lengths))

    def draw(self, parts: list[Part], report: Report, rng: np.random.Generator) -> Examples:
        """Return the examples of a random share of `parts` that is sure to fit in memory."""
        order = rng.permutation(len(parts))
        count = np.searchsorted(np.cumsum([parts[i].size for i in order]), RESIDENT_VALUES // 3)
        return self.examples([parts[i] for i in np.sort(order[: max(count, 1)])], report)

    def _records(self, part: Part, report: Report) -> Iterator[tuple[Array, Array | None]]:
        """Yield x and y for each piece. A y of None stands for the leading channels of x."""
        (values, steps), *others = self.load(part, report)
        limit = gap_limit(self.max_gap, steps)
        for trajectories, rows in pieces(_informative(values, steps, limit), steps, limit):
            x, gaps, grid = self.regrid(values[trajectories, rows], steps[rows], limit)
            judged = part.is_judged(grid)
            if self.forecasts:
                gaps = gaps[:, :, : len(self.outputs)]
                if judged.all() and (not any(gaps.strides) or not gaps.any()):
                    yield x, None
                    continue
                y = np.where(gaps < 0.75, x[:, :, : len(self.outputs)], np.nan)
            else:
                y_values, y_steps = others[0]
                near = slice(*np.searchsorted(y_steps, [grid[0] - limit - 1, grid[-1] + limit + 1]))
                if near.start == near.stop:
                    continue
                y = self.targets(y_values[trajectories, near], y_steps[near], grid)
                y = self.outputs.standardise(y)
            y[:, ~judged] = np.nan
            if judged.any():
                yield x, y


def _informative(values: Array, steps: Array, limit: float) -> Array:
    """Return the measured rows, less those where one channel is in a gap too long to fill.

    A channel that is seldom measured at all would leave too few, and is filled regardless.
    """
    missing = np.isnan(values)
    if not missing.any():
        return np.ones(values.shape[:2], bool)
    at = steps[:, None]
    before = np.maximum.accumulate(np.where(missing, steps[0] - 1, at), axis=1)
    after = np.minimum.accumulate(np.where(missing, steps[-1] + 1, at)[:, ::-1], axis=1)[:, ::-1]
    measured = measured_rows(values)
    filled = measured & (after - before <= limit + 1.5).all(axis=2)
    return filled if filled.sum() >= measured.sum() / 2 else measured


def _join(samples: list[Samples]) -> Samples:
    if len(samples) == 1:
        return samples[0]
    values, steps = zip(*samples, strict=True)
    return np.concatenate(values, axis=1), np.concatenate(steps)
