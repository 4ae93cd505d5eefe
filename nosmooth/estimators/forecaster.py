"""The estimator of what follows a record."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from nosmooth.architectures.problem import Task
from nosmooth.data import Array
from nosmooth.data.containers import Block, is_list_of_records, read
from nosmooth.data.parts import Part, pair
from nosmooth.data.reports import DataWarning, Report, warn
from nosmooth.data.times import Clock
from nosmooth.estimators import backtest, forecasting
from nosmooth.estimators.backtest import Backtest
from nosmooth.estimators.base import USED_AS_GIVEN, DynamicsEstimator
from nosmooth.estimators.continuation import check_rollout_size, continue_records
from nosmooth.estimators.devices import choose_device
from nosmooth.estimators.model import Schema
from nosmooth.estimators.results import Results, checked_coverage
from nosmooth.estimators.rollouts import RolloutWatch


class Forecaster(DynamicsEstimator):
    """Forecast the observed channels of a dynamical system from their own past.

    Fit it on pasts X and the futures y that follow them, or on records X alone with a `horizon`.
    Both are given as for `SmoothingRegressor`.

    Parameters
    ----------
    architecture : str or Architecture, default="patch-attention"
    horizon : int, optional
        The steps that are forecast by default, scored and given calibrated intervals. It is taken
        from y when y is given.
    exogenous : list of names or positions, optional
        Channels whose future is known, such as a control input. They are read, but neither
        forecast nor scored.
    context, max_steps, max_time, dt, max_gap, loss, optimizer, learning_rate, schedule, \
batch_size, callbacks, checkpoint, device, random_state, verbose
        As for `SmoothingRegressor`.

    Attributes
    ----------
    horizon_ : int
    architecture_, validation_error_, y_mean_, y_scale_, dt_, n_features_in_, feature_names_in_
        As for `SmoothingRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from nosmooth import Forecaster
    >>> wave = np.sin(np.arange(520) / 5)
    >>> forecaster = Forecaster("linear", horizon=20).fit(wave[:500])
    >>> bool(np.allclose(forecaster.predict(wave[:500]), wave[500:], atol=1e-2))
    True
    """

    def __init__(
        self,
        architecture: Any = "patch-attention",
        *,
        horizon: int | None = None,
        exogenous: Any = None,
        context: int | str = "auto",
        max_steps: int | None = None,
        max_time: float | None = None,
        dt: Any = None,
        max_gap: Any = None,
        loss: Any = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        callbacks: Any = None,
        checkpoint: Any = None,
        device: Any = "auto",
        random_state: Any = None,
        verbose: bool | None = None,
    ) -> None:
        self.architecture = architecture
        self.horizon = horizon
        self.exogenous = exogenous
        self.context = context
        self.max_steps = max_steps
        self.max_time = max_time
        self.dt = dt
        self.max_gap = max_gap
        self.loss = loss
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.batch_size = batch_size
        self.callbacks = callbacks
        self.checkpoint = checkpoint
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def horizon_(self) -> int:
        """The steps that are forecast by default."""
        return self.architecture_.task_.horizon

    def predict(
        self, X: Any, horizon: int | None = None, times: Any = None, future: Any = None
    ) -> Any:
        """Return what follows the last sample of each record, in X's kind of container.

        Parameters
        ----------
        X : records
        horizon : int, optional
            Any number of steps: the learned map is composed. By default `horizon_`.
        times : sequence, or list of one for each record, optional
            In place of `horizon`, times after X's last, on any grid and of the kind of X's index.
            For an array they count rows from its first or, if they are not integers and the model
            has a `dt`, time from its first.
        future : records, optional
            The exogenous channels from X's end to the forecast's.

        Warns
        -----
        RolloutWarning
            If a forecast leaves the range of the training data, or collapses.
        """
        return self._predict(X, horizon, times, future, None)

    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        horizon: int | None = None,
        times: Any = None,
        future: Any = None,
    ) -> tuple[Any, Any]:
        """Return lower and upper bounds that hold a share `coverage` of what follows.

        They are calibrated for each channel and lead time by split conformal prediction. Beyond
        `horizon_` they take in the channel's whole spread. The keywords are those of `predict`.
        """
        return self._predict(X, horizon, times, future, checked_coverage(coverage))

    def backtest(
        self,
        X: Any,
        horizon: int | None = None,
        stride: int | None = None,
        start: int | None = None,
    ) -> Backtest:
        """Forecast from many origins along the records, each time from earlier samples alone.

        Parameters
        ----------
        X : records
        horizon : int, optional
            By default `horizon_`.
        stride : int, optional
            The rows between origins; by default `horizon`.
        start : int, optional
            The rows that precede the first forecast. By default 256, or `horizon` if that is more,
            but at most half of those that could.
        """
        for name, value in {"horizon": horizon, "stride": stride, "start": start}.items():
            if value is not None:
                check_scalar(value, name, Integral, min_val=1)
        parts, report = self._pair(X, None), Report()
        schedule = backtest.Schedule(horizon or self.horizon_, stride, start)
        device = choose_device(self.device)
        result = backtest.joined(backtest.run(self.model_, parts, schedule, report, device))
        report.warn(USED_AS_GIVEN)
        return result

    def _predict(
        self, X: Any, horizon: int | None, times: Any, future: Any, coverage: float | None
    ) -> Any:
        model, report = self._model, Report()
        xs = self._conform(model.x, read(X, "X"))
        parts = pair(model.clock, xs, self._known_inputs(future), follows=True)
        if len(parts) > len(xs):
            raise ValueError("future is a list, but X is not. Give both in one kind of container.")
        xs = [part.x for part in parts]
        self._check_long_enough(xs)
        indexes, at = self._when(xs, horizon, times)
        results = Results(model, {x: len(at[x]) for x in xs}, coverage)
        watch = RolloutWatch(model.preparation.outputs, self.horizon_)
        for found in continue_records(model, parts, at, report, watch, choose_device(self.device)):
            results.put(*found)
        report.warn(USED_AS_GIVEN)
        if not report.oddities:  # which would be the cause
            watch.warn()

        def wrap(x: Block, values: Array) -> Any:
            names = model.y.names if x.names is None else list(map(x.name, model.y.order))
            return x.wrap(values, indexes[x], names, x.is_flat)

        return results.like(X, wrap)

    def _when(
        self, xs: list[Block], horizon: int | None, times: Any
    ) -> tuple[dict[Block, pd.Index | None], dict[Block, Array]]:
        """Return the index and the steps of each block's forecast."""
        model, n_trajectories = self.model_, sum(x.shape[0] for x in xs)
        if times is None:
            horizon = self.horizon_ if horizon is None else horizon
            check_scalar(horizon, "horizon", Integral, min_val=1)
            check_rollout_size(model, n_trajectories, horizon)
            leads = np.arange(1, horizon + 1)
            indexes = {x: model.clock.following(x, horizon) for x in xs}
            return indexes, {x: x.steps[-1] + leads for x in xs}
        if horizon is not None:
            raise ValueError("Give horizon or times, not both.")
        each = times if is_list_of_records(times) or _is_nested(times) else [times] * len(xs)
        if len(each) != len(xs):
            raise ValueError(f"times is a list of {len(each)}, but X has {len(xs)} records.")
        indexes, at = {}, {}
        for x, own in zip(xs, each, strict=True):
            index = pd.Index(own if np.ndim(own) else [own])
            at[x] = model.clock.beside(x, index, "times")
            indexes[x] = index if x.index is None else index.rename(x.index.name)
            if at[x][0] <= x.steps[-1]:
                end = f"row {x.shape[1] - 1}" if x.index is None else x.index[-1]
                raise ValueError(
                    f"times starts at {index[0]}, but a forecast follows the end of "
                    f"{x.label}, at {end}. Give later times, counted as those of X are."
                )
        check_rollout_size(model, n_trajectories, max(at[x][-1] - x.steps[-1] for x in xs))
        return indexes, at

    def _known_inputs(self, future: Any) -> list[Block] | None:
        schema, n_outputs = self.model_.x, len(self.y_mean_)
        columns = schema.order[n_outputs:]
        names = schema.names and [schema.names[column] for column in columns]
        if future is None and columns:
            raise ValueError(
                f"The exogenous channels {names or columns} must be known over the forecast. Pass "
                "their values as future=..."
            )
        if future is not None and not columns:
            raise ValueError("future holds exogenous channels, but the model was fitted with none.")
        if future is None:
            return None
        return [
            block.choose(columns)
            if not (names and block.names) and block.shape[2] == len(schema.order)
            else block.matched(names, len(columns), type(self).__name__)
            for block in read(future, "future")
        ]

    def _check_long_enough(self, xs: list[Block]) -> None:
        needed = min(self.architecture_.window_.context, self.model_.shortest)
        x = min(xs, key=lambda x: x.steps[-1])
        if (span := int(x.steps[-1] + 1.5)) >= needed - 1:
            return
        message = (
            f"{x.label} is too short: it spans {span} samples at the training step, and a forecast "
            f"reads {needed}. Give a longer past, or fit with context={span}."
        )
        if span <= needed / 3:
            raise ValueError(message)
        warn(f"{message} It was padded with its first sample, which costs accuracy.", DataWarning)

    def _describe(self, X: Any, y: Any) -> tuple[Task, Clock, Schema, Schema, list[Part]]:
        xs = read(X, "X")
        clock, schema = Clock.learn(xs, self.dt), Schema.of(xs[0])
        known = _positions(self.exogenous, xs[0])
        outputs = [column for column in schema.order if column not in known]
        schema = replace(schema, order=outputs + known)
        parts = self._pair_with(clock, schema, xs, y)
        if parts[0].y is not None:
            horizon = max(max(1, round(p.steps[-1] - p.x.steps[-1])) for p in parts)
        elif self.horizon is None:
            raise ValueError(
                "Forecaster needs to know how far ahead to look: set horizon, in steps, or give "
                "the futures as y."
            )
        else:
            horizon = int(self.horizon)
        names = schema.names and [schema.names[column] for column in outputs]
        y_schema = replace(schema, names=names, order=list(range(len(outputs))))
        task = Task("forecasting", len(schema.order), len(outputs), horizon)
        return task, clock, schema, y_schema, parts

    def _usual_past(self, task: Task, parts: list[Part], span: int) -> int | None:
        if parts[0].y is not None:
            return span
        if self.context != "auto":
            return None
        return max(16, backtest.Schedule(task.horizon).usual_start(span - task.horizon))

    def _pair(self, X: Any, y: Any) -> list[Part]:
        return self._pair_with(self._model.clock, self.model_.x, read(X, "X"), y)

    def _pair_with(self, clock: Clock, schema: Schema, xs: list[Block], y: Any) -> list[Part]:
        xs, ys = self._conform(schema, xs), None if y is None else read(y, "y")
        if ys and self.horizon is not None and _are_labels(xs, ys):
            warn(
                "y has one value for each row of X, so it cannot be X's future, and is ignored: "
                "all of X's channels are forecast. To estimate y from X, use SmoothingRegressor.",
                DataWarning,
            )
            ys = None
        return pair(clock, xs, ys and self._conform(schema, ys), follows=True)

    def _compare(self, parts: list[Part], report: Report) -> Iterator[tuple[Array, Array]]:
        model, device = self.model_, choose_device(self.device)
        if parts[0].y is None:
            for found in backtest.run(
                model, parts, backtest.Schedule(self.horizon_), report, device
            ):
                yield found.y_true, found.y_pred
            return
        outputs, at = model.preparation.outputs, {p.x: p.blocks[1].steps for p in parts}
        watch = RolloutWatch(outputs, self.horizon_)
        for part, answer, *_ in continue_records(model, parts, at, report, watch, device):
            truth = part.load(part.blocks[1])[0][:, :, : len(outputs)]
            yield truth, outputs.restore(answer).astype(model.y.dtype)

    _calibrate = staticmethod(forecasting.calibrate)


def _positions(exogenous: Any, block: Block) -> list[int]:
    """Find the exogenous channels, by name or else by position."""
    wanted = [] if exogenous is None else list(exogenous) if np.ndim(exogenous) else [exogenous]
    names, count = block.names or [], block.shape[2]
    found = set()
    for channel in wanted:
        if channel in names:
            found.add(names.index(channel))
        elif isinstance(channel, Integral) and -count <= int(channel) < count:
            found.add(int(channel) % count)
        else:
            raise ValueError(
                f"exogenous names the channel {channel!r}, but X has only "
                f"{names or f'{count} unnamed channels'}. Give names from X, or positions."
            )
    if len(found) == count:
        raise ValueError("Every channel of X is exogenous, which leaves nothing to forecast.")
    return sorted(found)


def _are_labels(xs: list[Block], ys: list[Block]) -> bool:
    """Whether y is the label of each row that scikit-learn hands even to unsupervised steps."""
    x, y = xs[0], ys[0]
    return (
        len(xs) == 1 and x.shape[:2] == y.shape[:2] and x.shape[0] == y.shape[2] == 1 < x.shape[2]
    )


def _is_nested(times: Any) -> bool:
    return isinstance(times, list) and bool(times) and isinstance(times[0], list)
