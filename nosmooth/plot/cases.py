"""Choose the trajectories to draw: the one of median error, and the worst."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nosmooth.data import Array, as_arrays
from nosmooth.data.containers import is_list_of_records
from nosmooth.data.times import is_timed
from nosmooth.metrics import alignment
from nosmooth.metrics.alignment import Trajectories
from nosmooth.metrics.pointwise import scaled_relative_l2
from nosmooth.metrics.scorers import final_step

LONGEST_CASE = 1000  # samples that one panel can show; a longer record is cut into stretches


@dataclass(eq=False)
class Case:
    """One trajectory, or a stretch of a long one. Arrays are (time, channel)."""

    title: str
    times: Any
    time_label: str
    y_true: Array
    y_pred: Array
    interval: list[Array]


@dataclass(eq=False)
class Comparison:
    """Aligned arrays, with the labels that their containers had.

    `interval` is empty or holds two bounds, `times` has an index or None for each trajectory, and
    `scaling` is the mean and scale that standardise the error.
    """

    y_true: Trajectories
    y_pred: Trajectories
    interval: list[Trajectories]
    times: list[Any]
    names: list[Any] | None
    scaling: tuple[Array, Array]

    @classmethod
    def of_predictions(
        cls, y_true: Any, y_pred: Any, interval: Any = None, reference: Any = None
    ) -> Self:
        return cls(
            *alignment.align(y_true, y_pred),
            [alignment.align(y_true, bound)[1] for bound in interval or ()],
            alignment.sample_times(y_true),
            alignment.channel_names(y_true),
            alignment.scaling(y_true, reference),
        )

    @classmethod
    def of_estimator(cls, estimator: Any, X: Any, y: Any, coverage: float | None = None) -> Self:
        estimator, X = final_step(estimator, X)
        y_true, y_pred = estimator.evaluate(X, y)
        interval = () if y is None or coverage is None else _interval(estimator, X, y, coverage)
        return cls(
            y_true,
            y_pred,
            [as_arrays(bound) for bound in interval],
            [None] * len(y_true) if y is None else alignment.sample_times(y),
            estimator.model_.y.names,
            (estimator.y_mean_, estimator.y_scale_),
        )

    def median_and_worst(self) -> list[Case]:
        """Return the cases of median and of largest relative L2 error, or the only one."""
        stretches = []
        for i, record in enumerate(self.y_true):
            count = -(-len(record) // LONGEST_CASE)
            edges = np.arange(count + 1) * len(record) // count
            stretches += [(i, slice(*edges[k : k + 2])) for k in range(count)]
        true, pred = ([y[i][rows] for i, rows in stretches] for y in (self.y_true, self.y_pred))
        errors = scaled_relative_l2(true, pred, *self.scaling)
        ranked = np.argsort(errors)[: np.count_nonzero(~np.isnan(errors))]
        if not len(ranked):
            raise ValueError("y_true has no measured value, so there is nothing to draw against.")
        picks = {"median: ": ranked[(len(ranked) - 1) // 2], "worst: ": ranked[-1]}
        return [
            self._case(f"{rank}relative L2 error {errors[pick]:.2g}", *stretches[pick])
            for rank, pick in (picks if len(ranked) > 1 else {"": ranked[0]}).items()
        ]

    def _case(self, title: str, i: int, rows: slice) -> Case:
        times, label = self.times[i], "time" if is_timed(self.times[i]) else "step"
        if times is None:
            times = np.arange(len(self.y_true[i]))
        elif times.dtype.kind == "m":
            times, label = times.total_seconds(), "time (s)"
        return Case(
            title + f" (trajectory {i})" * (len(self.y_true) > 1),
            times[rows],
            label,
            self.y_true[i][rows],
            self.y_pred[i][rows],
            [bound[i][rows] for bound in self.interval],
        )


def _interval(estimator: Any, X: Any, y: Any, coverage: float) -> tuple[Any, ...]:
    """Return the bounds at the times of `y`, or none if the estimator cannot answer there."""
    times = alignment.sample_times(y)
    if hasattr(estimator, "backtest"):
        request = {"future": y} if estimator.n_features_in_ > len(estimator.y_mean_) else {}
        if is_timed(times[0]):
            request["times"] = times if is_list_of_records(y) else times[0]
        else:
            request["horizon"] = int(alignment.lengths(as_arrays(y)).max())
        return estimator.predict_interval(X, coverage, **request)
    pairs = zip(alignment.sample_times(X), times, strict=True)
    if all(ours is None or theirs is None or ours.equals(theirs) for ours, theirs in pairs):
        return estimator.predict_interval(X, coverage)
    return ()
