"""Forecast from many origins along records, chosen from the data alone."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from nosmooth.data import Array
from nosmooth.data.gaps import gap_limit, measured_rows, pieces
from nosmooth.data.parts import Part, groups
from nosmooth.data.reports import Report
from nosmooth.estimators import forecasting
from nosmooth.estimators.continuation import check_rollout_size
from nosmooth.estimators.model import Model


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from many origins, beside what followed.

    Attributes
    ----------
    y_true, y_pred : array of shape (forecast, lead, channel)
        In the caller's units. `y_true` is NaN where nothing was measured.
    trajectory : int array of shape (forecast,)
        The record that each forecast starts in.
    origin : pandas.Index of length forecast
        The time of the last sample that each one read; for an array, that sample's row.
    channels : list
        The names, or positions, of the forecast channels.
    """

    y_true: Array
    y_pred: Array
    trajectory: Array
    origin: pd.Index
    channels: list[Hashable]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each (trajectory, origin, lead), with columns "true" and "pred"."""
        n_forecasts, horizon, n_channels = self.y_pred.shape
        levels = {
            "trajectory": self.trajectory.repeat(horizon),
            "origin": self.origin.repeat(horizon),
            "lead": np.tile(np.arange(1, horizon + 1), n_forecasts),
        }
        return pd.DataFrame(
            np.concatenate([self.y_true, self.y_pred], axis=2).reshape(-1, 2 * n_channels),
            pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels)),
            pd.MultiIndex.from_product([["true", "pred"], self.channels]),
        )


class Schedule(NamedTuple):
    """When a backtest forecasts. No setting of a model but its horizon has a say in this."""

    horizon: int
    stride: int | None = None
    start: int | None = None

    def usual_start(self, n_origins: int) -> int:
        """Return the rows before the first forecast, in a record with room for `n_origins`."""
        return max(1, min(max(256, self.horizon), (n_origins + 1) // 2))

    def origins(self, outputs: Array, steps: Array) -> Array:
        """Mark the (trajectory, time) to forecast from."""
        measured = measured_rows(outputs)
        chosen = np.zeros_like(measured)
        for trajectories, rows in pieces(measured, steps, gap_limit(None, steps)):
            # Rows before this one have a whole horizon after them.
            stop = int(np.searchsorted(steps, steps[rows.stop - 1] - self.horizon + 0.5))
            usual = rows.start + self.usual_start(stop - rows.start)
            origins = np.arange((self.start or usual) - 1, stop, self.stride or self.horizon)
            numbers = np.arange(len(chosen))[trajectories]
            chosen[numbers[:, None], origins[origins >= rows.start]] = True
        return chosen & measured


def run(
    model: Model, parts: list[Part], schedule: Schedule, report: Report, device: str
) -> Iterator[Backtest]:
    """Yield the backtest of a few trajectories at a time."""
    outputs, horizon = model.preparation.outputs, schedule.horizon
    firsts = np.cumsum([0] + [len(part.numbers) for part in parts])
    first_number = {part.x: first for part, first in zip(parts, firsts, strict=False)}
    channels = [parts[0].x.name(channel) for channel in range(len(outputs))]
    n_forecasts = 0
    for group in groups(chunk for part in parts for chunk in part.chunks()):
        records = [model.inspect(part, report) for part in group]
        chosen = [schedule.origins(values[:, :, : len(outputs)], at) for values, at in records]
        if not (count := sum(int(marks.sum()) for marks in chosen)):
            continue
        n_forecasts += count
        check_rollout_size(model, 2 * count, horizon)
        starts = (
            (i, start)
            for i, record in enumerate(records)
            for start in forecasting.starts(model, *record, chosen[i], horizon=horizon)
        )
        found = []
        forecasts = forecasting.forecast(model, starts, device)
        for (i, start), guess in sorted(forecasts, key=lambda item: item[0][1].origins[0]):
            x, numbers = group[i].x, group[i].numbers[start.trajectories]
            origin = pd.Index(start.origins) if x.index is None else x.index[start.origins]
            true, pred = np.asarray(start.truth), outputs.restore(guess).astype(model.y.dtype)
            found.append(Backtest(true, pred, first_number[x] + numbers, origin, channels))
        yield joined(found)
    if not n_forecasts:
        raise ValueError(
            f"X is too short for a backtest: no record has {schedule.start or 'any'} samples and "
            f"then a horizon of {horizon} steps without a long gap. Give longer records, or a "
            "shorter horizon."
        )


def joined(backtests: Iterable[Backtest]) -> Backtest:
    """Put backtests together, trajectory by trajectory."""
    first, *others = parts = list(backtests)
    origin = first.origin.append([other.origin for other in others])
    true, pred, trajectory = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("y_true", "y_pred", "trajectory")
    )
    order = np.argsort(trajectory, kind="stable")
    return Backtest(true[order], pred[order], trajectory[order], origin[order], first.channels)
