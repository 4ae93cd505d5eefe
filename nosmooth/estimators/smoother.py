"""The estimator of hidden channels from observed ones."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from nosmooth.architectures.problem import Task
from nosmooth.data import Array
from nosmooth.data.containers import read
from nosmooth.data.parts import Part, groups, pair
from nosmooth.data.reports import Report
from nosmooth.data.times import Clock
from nosmooth.estimators import smoothing
from nosmooth.estimators.base import USED_AS_GIVEN, DynamicsEstimator
from nosmooth.estimators.devices import choose_device
from nosmooth.estimators.model import Schema
from nosmooth.estimators.results import Results, checked_coverage


class SmoothingRegressor(RegressorMixin, DynamicsEstimator):
    """Estimate the hidden channels y of a dynamical system from its observed channels X.

    X and y are arrays of shape (trajectory, time, channel), single records (time, channel),
    DataFrames, DataArrays or lists of records. Times travel in their index, and NaN is missing.

    Parameters
    ----------
    architecture : str or Architecture, default="patch-attention"
        A registered name or an object. Its parameters are set as ``architecture__width``.
    context : int or "auto", default="auto"
        The samples that one prediction may use, as far as the records allow.
    lookahead : int, optional
        How many later samples, at the training step, a prediction may read. None is all, and 0 is
        a live virtual sensor.
    max_steps : int, optional
        A limit on the training steps.
    max_time : float, optional
        Wall seconds for the whole `fit`, which the learning rate's schedule then spans. Only a fit
        without it is reproducible.
    dt : float or timedelta, optional
        The step of untimed data, or the one to resample timed data to. By default it is learned.
    max_gap : int, float or timedelta, optional
        A longer gap splits a record, and a shorter one is filled. An integer counts missing steps;
        a float or a timedelta is a time. The default is 10 samples.
    loss, optimizer, learning_rate, schedule, batch_size : optional
        How a neural architecture is trained; see `nosmooth.architectures.Recipe`. None is the
        architecture's own choice.
    callbacks : list of skorch callbacks, optional
    checkpoint : path, optional
        Where a long fit saves its progress, and resumes from.
    device : str, default="auto"
        A torch device. "auto" is CUDA where there is any.
    random_state : int or RandomState, optional
        Fixes the split, the initial weights and the batches.
    verbose : bool, optional
        Whether to show a progress bar. By default a long fit does, in a terminal or notebook.

    Attributes
    ----------
    architecture_ : Architecture
    validation_error_ : float
        The normalised RMSE on data that took no part in training or stopping.
    y_mean_, y_scale_ : array of shape (outputs,)
    dt_ : float or None
    n_features_in_ : int
    feature_names_in_ : array

    Examples
    --------
    >>> import numpy as np
    >>> from nosmooth import SmoothingRegressor
    >>> time = np.arange(500) / 5
    >>> smoother = SmoothingRegressor("linear").fit(np.sin(time), np.cos(time))
    >>> round(smoother.score(np.sin(time + 1), np.cos(time + 1)), 3)
    1.0
    """

    def __init__(
        self,
        architecture: Any = "patch-attention",
        *,
        context: int | str = "auto",
        lookahead: int | None = None,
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
        self.context = context
        self.lookahead = lookahead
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

    score = DynamicsEstimator.score  # the mixin's cannot take trajectories

    def predict(self, X: Any) -> Any:
        """Return the hidden channels at X's times, in X's kind of container and y's units."""
        return self._predict(X, None)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Return lower and upper bounds that hold a share `coverage` of the true values.

        They are calibrated for each channel by split conformal prediction, and widen in gaps.
        """
        return self._predict(X, checked_coverage(coverage))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on rows that have no order in time
        return tags

    def _predict(self, X: Any, coverage: float | None) -> Any:
        model, report = self._model, Report()
        parts = pair(model.clock, self._conform(model.x, read(X, "X")), None, follows=False)
        results = Results(model, {part.x: part.x.shape[1] for part in parts}, coverage)
        for part, (answer, cases) in self._smooth(parts, report):
            results.put(part, answer, abs(cases))
        report.warn(USED_AS_GIVEN)
        return results.like(X, lambda x, y: x.wrap(y, x.index, model.y.names, model.y.flat))

    def _smooth(self, parts: list[Part], report: Report) -> Iterator[tuple[Part, Any]]:
        model, device = self.model_, choose_device(self.device)
        for group in groups(chunk for part in parts for chunk in part.chunks()):
            requests = [
                smoothing.Request(*model.inspect(part, report), part.blocks[-1].steps)
                for part in group
            ]
            yield from zip(group, smoothing.smooth(model, requests, device), strict=True)

    def _describe(self, X: Any, y: Any) -> tuple[Task, Clock, Schema, Schema, list[Part]]:
        xs, ys = read(X, "X"), read(self._required(y), "y")
        clock = Clock.learn(xs, self.dt)
        lookahead = None if self.lookahead is None else int(self.lookahead)
        task = Task("smoothing", xs[0].shape[2], ys[0].shape[2], lookahead=lookahead)
        return task, clock, Schema.of(xs[0]), Schema.of(ys[0]), pair(clock, xs, ys, follows=False)

    def _pair(self, X: Any, y: Any) -> list[Part]:
        model = self._model
        xs = self._conform(model.x, read(X, "X"))
        ys = self._conform(model.y, read(self._required(y), "y"))
        return pair(model.clock, xs, ys, follows=False)

    def _compare(self, parts: list[Part], report: Report) -> Iterator[tuple[Array, Array]]:
        outputs = self.model_.preparation.outputs
        for part, (answer, _) in self._smooth(parts, report):
            yield part.load(part.blocks[1])[0], outputs.restore(answer).astype(self.model_.y.dtype)

    _calibrate = staticmethod(smoothing.calibrate)

    def _required(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Give "
                "the hidden channels, or use Forecaster to learn from X alone."
            )
        return y
