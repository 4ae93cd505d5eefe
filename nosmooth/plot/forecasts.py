"""How a forecast's error grows, and whether a long rollout keeps the truth's statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nosmooth.data import Array
from nosmooth.metrics import power_spectrum
from nosmooth.metrics.alignment import align, batches, channel_names, lengths, rows, scaling
from nosmooth.metrics.pointwise import squared_errors
from nosmooth.metrics.rollout import default_segment
from nosmooth.metrics.scorers import final_step
from nosmooth.plot.display import PREDICTION, TRUTH, Display, choose_channels, text


@dataclass(eq=False)
class LeadTimeDisplay(Display):
    """The median forecast error at each lead time, in a band from the 10th to 90th percentile.

    Parameters
    ----------
    errors : array of shape (forecasts, lead times)
        Root mean square over channels, in deviations; NaN where nothing was measured.
    dt : float, optional
        The time step. Without it, lead times count steps.
    name : str, optional
        A label for the legend, to draw several forecasters on one `ax`.
    """

    errors: Array
    dt: float | None = None
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted forecaster's errors on `y`, or in a backtest along `X`."""
        estimator, X = final_step(estimator, X)
        y_true, y_pred = estimator.evaluate(X, y)
        errors = _errors_by_lead(y_true, y_pred, estimator.y_scale_)
        return cls(errors, estimator.dt_, name).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        reference: Any = None,
        dt: float | None = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the errors of forecasts, in deviations of `reference` (by default `y_true`)."""
        errors = _errors_by_lead(y_true, y_pred, scaling(y_true, reference)[1])
        return cls(errors, dt, name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        panel = self._make_axes(ax, (1, 1), (6.4, 4))[0, 0]
        measured = ~np.isnan(self.errors).all(axis=0)
        leads = (np.flatnonzero(measured) + 1) * (self.dt or 1)
        errors = self.errors[:, measured]
        low, median, high = np.nanpercentile(errors, [10, 50, 90], axis=0, method="nearest")
        label = None if self.name is None else text(self.name)
        (line,) = panel.plot(leads, median, marker="o" if len(leads) < 20 else None, label=label)
        panel.fill_between(leads, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
        panel.set(
            yscale="log" if (median > 0).any() else "linear",
            xlabel="lead time" if self.dt else "lead time (steps)",
            ylabel="error (deviations): median, 10–90%",
        )
        panel.grid(alpha=0.25)
        if label:
            panel.legend(frameon=False)
        return self


@dataclass(eq=False)
class RolloutDisplay(Display):
    """The histogram and power spectrum of long rollouts, over those of the truth.

    Parameters
    ----------
    labels : list of str
        One for each row of panels.
    edges : array of shape (rows, bins + 1)
    densities : array of shape (2, rows, bins)
        The truth's, then the rollout's. Values beyond the edges count as lost mass.
    frequencies : array
    spectra : array of shape (2, rows, frequencies)
    dt : float, optional
        The time step that `frequencies` assumes. Without it they are in cycles a step.
    """

    labels: list[str]
    edges: Array
    densities: Array
    frequencies: Array
    spectra: Array
    dt: float | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        channels: Sequence[Any] | None = None,
        pooled: bool = False,
        ax: Any = None,
    ) -> Self:
        """Roll a fitted forecaster out from `X` for as long as the true continuation `y`."""
        estimator, X = final_step(estimator, X)
        both, names = estimator.evaluate(X, y), estimator.model_.y.names
        return cls._from_arrays(both, names, channels, pooled, estimator.dt_).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_pred: Any,
        *,
        channels: Sequence[Any] | None = None,
        pooled: bool = False,
        dt: float | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw rollouts that you already have.

        Parameters
        ----------
        y_true, y_pred : array, DataFrame, DataArray or list of records
            They may differ in length.
        channels : sequence of names or positions, optional
            By default at most four, evenly spread.
        pooled : bool, default=False
            Draw all channels as one, as suits a field.
        dt : float, optional
            The time step.
        ax : array of matplotlib axes, optional
            Two for each channel.
        """
        both = align(y_true, y_pred, samples=False)
        return cls._from_arrays(both, channel_names(y_true), channels, pooled, dt).plot(ax)

    @classmethod
    def _from_arrays(
        cls, both: Any, names: Any, channels: Any, pooled: bool, dt: float | None
    ) -> Self:
        chosen = choose_channels(names, both[0][0].shape[1], channels)
        groups: list[Any] = [slice(None)] if pooled else [[channel] for channel in chosen]
        segment = default_segment(*both)
        samples, powers = [rows(y) for y in both], [power_spectrum(y, segment) for y in both]
        edges = np.array([_edges(samples[0][:, group]) for group in groups])
        densities = [
            [_density(y[:, group], bins) for group, bins in zip(groups, edges, strict=True)]
            for y in samples
        ]
        spectra = [[power[:, group].mean(axis=1) for group in groups] for power in powers]
        return cls(
            ["all channels"] if pooled else list(chosen.values()),
            edges,
            np.array(densities),
            np.fft.rfftfreq(segment, dt or 1),
            np.array(spectra),
            dt,
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        axes = self._make_axes(ax, (len(self.labels), 2), (10, 1 + 2.3 * len(self.labels)))
        for i, (histogram, spectrum) in enumerate(axes):
            true, pred = self.densities[:, i]
            histogram.stairs(true, self.edges[i], fill=True, color=TRUTH, alpha=0.3, label="truth")
            histogram.stairs(pred, self.edges[i], color=PREDICTION, linewidth=1.5, label="rollout")
            histogram.set(xlabel=text(self.labels[i]), ylabel="density")
            true, pred = self.spectra[:, i, 1:]
            spectrum.loglog(self.frequencies[1:], true, color=TRUTH, alpha=0.4, linewidth=3)
            spectrum.loglog(self.frequencies[1:], pred, color=PREDICTION, linewidth=1.2)
            unit = "" if self.dt else " (cycles a step)"
            spectrum.set(xlabel=f"frequency{unit}", ylabel="power")
        axes[0, 0].legend(frameon=False)
        return self


def _errors_by_lead(y_true: Any, y_pred: Any, scale: Array) -> Array:
    true, pred = align(y_true, y_pred)
    longest, errors = lengths(true).max(), []
    for y, guess in batches(true, pred):
        count = (~np.isnan(y)).sum(axis=2)
        squares = (squared_errors(y, guess) / scale**2).sum(axis=2) / np.where(count, count, np.nan)
        errors.append(np.pad(squares, [(0, 0), (0, longest - y.shape[1])], constant_values=np.nan))
    return np.sqrt(np.concatenate(errors))


def _edges(truth: Array) -> Array:
    low, high = np.nanmin(truth), np.nanmax(truth)
    margin = 0.1 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, 61)


def _density(values: Array, edges: Array) -> Array:
    counts = np.histogram(values, edges)[0]
    return counts / (max(1, np.count_nonzero(~np.isnan(values))) * np.diff(edges))
