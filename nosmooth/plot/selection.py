"""Pictures for choosing: how long to train, which model, and which sensors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nosmooth.data import Array
from nosmooth.plot.display import PREDICTION, TRUTH, Display, text

MOST_RANKED = 25


@dataclass(eq=False)
class LearningCurveDisplay(Display):
    """Training and validation loss during a neural fit.

    Parameters
    ----------
    history : dict of lists
        "step", "seconds", "train_loss" and "validation_loss".
    against : {"step", "seconds"}, default="step"
    """

    history: dict[str, list[float]]
    against: str = "step"

    @classmethod
    def from_estimator(cls, estimator: Any, *, against: str = "step", ax: Any = None) -> Self:
        """Draw the curve that a fitted estimator recorded."""
        architecture = getattr(estimator, "best_estimator_", estimator).architecture_
        if not hasattr(architecture, "history_"):
            raise ValueError(
                f"{type(architecture).__name__} is not trained in steps, so it has no learning "
                "curve. Pass an estimator with a neural architecture."
            )
        return cls(architecture.history_, against).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if self.against not in ("step", "seconds"):
            raise ValueError(f"against must be 'step' or 'seconds', not {self.against!r}.")
        panel = self._make_axes(ax, (1, 1), (6.4, 4))[0, 0]
        progress, validation = self.history[self.against], self.history["validation_loss"]
        best = int(np.nanargmin(validation))
        panel.plot(progress, self.history["train_loss"], ".-", color=TRUTH, label="training")
        panel.plot(progress, validation, ".-", color=PREDICTION, label="validation")
        panel.plot(progress[best], validation[best], "o", color=PREDICTION, ms=10, mfc="none")
        panel.lines[-1].set_label("best weights, kept")
        panel.set(yscale="log", xlabel=self.against, ylabel="loss")
        panel.grid(alpha=0.25)
        panel.legend(frameon=False)
        return self


@dataclass(eq=False)
class SearchDisplay(Display):
    """The best candidates of a search, with the deviation of each one's score over folds.

    Parameters
    ----------
    labels : list of str
    scores, deviations : array
    score_name : str, default="score"
    """

    labels: list[str]
    scores: Array
    deviations: Array
    score_name: str = "score"

    @classmethod
    def from_search(cls, search: Any, *, metric: str = "score", ax: Any = None) -> Self:
        """Draw a fitted `GridSearchCV` or its like; `metric` picks one of several scorers."""
        results = search.cv_results_
        if f"mean_test_{metric}" not in results:
            known = [key.removeprefix("mean_test_") for key in results if "mean_test_" in key]
            raise ValueError(f"The search has no metric {metric!r}. Choose from {known}.")
        labels = [_describe(parameters) for parameters in results["params"]]
        scores, deviations = (results[f"{part}_test_{metric}"] for part in ("mean", "std"))
        return cls(labels, scores, deviations, metric).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the best 25 on `ax`, or on a new figure."""
        panel = self._make_axes(ax, (1, 1), _size(len(self.labels)))[0, 0]
        _draw_ranking(panel, self.labels, self.scores, self.deviations)
        panel.set_xlabel(f"{text(self.score_name)} on held-out folds (greater is better)")
        return self


@dataclass(eq=False)
class SensorRankingDisplay(Display):
    """Candidate sets of observed channels, best first.

    Parameters
    ----------
    ranking : DataFrame
        As `nosmooth.observability.rank_sensors` returns, with ``sensors`` and ``score``.
    """

    ranking: pd.DataFrame

    @classmethod
    def from_ranking(cls, ranking: pd.DataFrame, *, ax: Any = None) -> Self:
        """Draw the result of `nosmooth.observability.rank_sensors`."""
        return cls(ranking).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the best 25 on `ax`, or on a new figure."""
        panel = self._make_axes(ax, (1, 1), _size(len(self.ranking)))[0, 0]
        labels = [", ".join(map(str, np.atleast_1d(s))) for s in self.ranking["sensors"]]
        _draw_ranking(panel, labels, self.ranking["score"].to_numpy(float), None)
        panel.set(xlabel="score (greater is better)", ylabel="observed channels")
        return self


def _describe(parameters: dict[str, Any]) -> str:
    return ", ".join(
        str(value) if name == "architecture" else f"{name.split('__')[-1]}={value}"
        for name, value in parameters.items()
    )


def _size(count: int) -> tuple[float, float]:
    return 7, 1.1 + 0.34 * min(count, MOST_RANKED)


def _draw_ranking(panel: Any, labels: list[str], scores: Array, spread: Array | None) -> None:
    """One row for each candidate, with its score also in figures: close ones look alike."""
    order = np.argsort(-np.asarray(scores), kind="stable")[:MOST_RANKED]
    for row, i in enumerate(order):
        if np.isfinite(scores[i]):
            bar = None if spread is None else spread[i]
            panel.errorbar(scores[i], row, xerr=bar, fmt="o", color=TRUTH if row else PREDICTION)
        figures = "no score" if np.isnan(scores[i]) else f"{scores[i]:.5g}"
        panel.text(1.02, row, figures, transform=panel.get_yaxis_transform(), va="center")
    panel.set_yticks(range(len(order)), [text(labels[i]) for i in order])
    panel.set_ylim(len(order) - 0.5, -0.5)
    panel.grid(axis="y", alpha=0.25)
