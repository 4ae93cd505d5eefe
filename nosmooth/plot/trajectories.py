"""Predictions beside the truth, for the median and the worst trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from nosmooth.plot.cases import Case, Comparison
from nosmooth.plot.display import PREDICTION, TRUTH, Display, choose_channels, text


@dataclass(eq=False)
class TrajectoryDisplay(Display):
    """Truth, prediction and interval over time, for the median and the worst trajectory.

    Trajectories are ranked by standardised relative L2 error. A record of over 1,000 samples is
    first cut into stretches.

    Parameters
    ----------
    cases : list of Case
        One for each column of panels.
    channels : dict
        The label of each channel position to draw, one for each row of panels.
    """

    cases: list[Case]
    channels: dict[int, str]

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        coverage: float | None = 0.9,
        channels: Sequence[Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted estimator's predictions for `X`; with no `y`, a forecaster's backtest.

        `coverage` is that of the interval, or None for none. A backtest has no interval, and nor
        has a smoother whose `y` is at other times than `X`.
        """
        comparison = Comparison.of_estimator(estimator, X, y, coverage)
        return cls._from_comparison(comparison, channels, ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        interval: tuple[Any, Any] | None = None,
        reference: Any = None,
        channels: Sequence[Any] | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw predictions that you already have.

        Parameters
        ----------
        y_true, y_pred : array, DataFrame, DataArray or list of records
        interval : (lower, upper), optional
            As `predict_interval` returns.
        reference : array, DataFrame, DataArray or list of records, optional
            The data that standardises the error; `y_true` by default.
        channels : sequence of names or positions, optional
            By default at most four, evenly spread.
        ax : array of matplotlib axes, optional
            A row for each channel and a column for each of the two trajectories.
        """
        comparison = Comparison.of_predictions(y_true, y_pred, interval, reference)
        return cls._from_comparison(comparison, channels, ax)

    @classmethod
    def _from_comparison(cls, comparison: Comparison, channels: Any, ax: Any) -> Self:
        chosen = choose_channels(comparison.names, comparison.y_true[0].shape[1], channels)
        return cls(comparison.median_and_worst(), chosen).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        shape = len(self.channels), len(self.cases)
        axes = self._make_axes(ax, shape, (2 + 4.5 * shape[1], 1.2 + 1.7 * shape[0]))
        for column, case in zip(axes.T, self.cases, strict=True):
            for panel, channel in zip(column, self.channels, strict=True):
                _draw_channel(panel, case, channel)
                panel.sharex(column[-1])
                panel.tick_params(labelbottom=panel is column[-1])
            column[0].set_title(case.title, loc="left", fontsize="medium")
            _label_time(column[-1], case)
        for panel, label in zip(axes[:, 0], self.channels.values(), strict=True):
            panel.set_ylabel(text(label))
        axes[-1, 0].legend(
            ncols=3, frameon=False, loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=3.2
        )
        return self


@dataclass(eq=False)
class FieldDisplay(Display):
    """Truth, prediction and error over space and time, for the median and the worst trajectory.

    Channels are taken for points in space. The error is relative to the root mean square of the
    truth over space at each time.

    Parameters
    ----------
    cases : list of Case
        One for each row of panels.
    """

    cases: list[Case]

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any = None, *, ax: Any = None) -> Self:
        """Draw a fitted estimator's predictions for `X`; with no `y`, a forecaster's backtest."""
        return cls(Comparison.of_estimator(estimator, X, y).median_and_worst()).plot(ax)

    @classmethod
    def from_predictions(
        cls, y_true: Any, y_pred: Any, *, reference: Any = None, ax: Any = None
    ) -> Self:
        """Draw predictions that you already have, as in `TrajectoryDisplay.from_predictions`."""
        comparison = Comparison.of_predictions(y_true, y_pred, reference=reference)
        return cls(comparison.median_and_worst()).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, three axes for each trajectory, or on a new figure."""
        axes = self._make_axes(ax, (len(self.cases), 3), (12, 0.3 + 3 * len(self.cases)))
        for row, case in zip(axes, self.cases, strict=True):
            true = np.ma.masked_invalid(case.y_true)
            error = (case.y_pred - true) / np.ma.sqrt((true**2).mean(axis=1, keepdims=True))
            largest = np.abs(np.ma.masked_invalid(error).filled(0)).max() or 1.0
            values = {"cmap": "viridis", "vmin": true.min(), "vmax": true.max()}
            panels = [
                (f"{case.title}\ntruth", true, values),
                ("prediction", case.y_pred, values),
                ("error / RMS of truth", error, {"cmap": "RdBu_r", "clim": (-largest, largest)}),
            ]
            for panel, (title, field, colours) in zip(row, panels, strict=True):
                space = np.arange(field.shape[1])
                mesh = panel.pcolormesh(case.times, space, field.T, rasterized=True, **colours)
                panel.set_title(title, loc="left", fontsize="medium")
                _label_time(panel, case)
                if panel is not row[0]:
                    self.figure_.colorbar(mesh, ax=panel)
                    panel.tick_params(labelleft=False)
            row[0].set_ylabel("channel")
        return self


def _draw_channel(panel: Any, case: Case, channel: int) -> None:
    truth = case.y_true[:, channel]
    missing = np.pad(np.isnan(truth), 1, constant_values=True)
    alone = (missing[:-2] & missing[2:]).tolist()  # a line cannot show these samples
    marks = {"marker": ".", "markevery": alone} if any(alone) else {}
    panel.plot(case.times, truth, color=TRUTH, linewidth=1.8, label="truth", **marks)
    panel.plot(case.times, case.y_pred[:, channel], "--", color=PREDICTION, label="prediction")
    if case.interval:
        lower, upper = (bound[:, channel] for bound in case.interval)
        panel.fill_between(
            case.times, lower, upper, color=PREDICTION, alpha=0.22, linewidth=0, label="interval"
        )
    panel.margins(x=0)


def _label_time(panel: Any, case: Case) -> None:
    panel.set_xlabel(case.time_label)
    if isinstance(locator := panel.xaxis.get_major_locator(), AutoDateLocator):
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=locator.tz))
