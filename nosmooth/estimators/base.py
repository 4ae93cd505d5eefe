"""What the two estimators share: fitting, calibrating, scoring and saving."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from nosmooth import registry
from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Task
from nosmooth.data import Array
from nosmooth.data.containers import Block
from nosmooth.data.parts import Part
from nosmooth.data.reports import Report, warn
from nosmooth.data.splits import split
from nosmooth.data.times import DURATIONS, Clock
from nosmooth.estimators import fitting
from nosmooth.estimators.calibration import Errors
from nosmooth.estimators.calls import check_window_map
from nosmooth.estimators.devices import choose_device, explaining_exhaustion
from nosmooth.estimators.intervals import Intervals
from nosmooth.estimators.model import Model, Schema
from nosmooth.estimators.scoring import pooled_r2
from nosmooth.training.options import TrainingOptions

LEAD_IN = 512  # steps that a held-out block may read before its own
CALIBRATION_ROWS = 2**16  # predicted by `fit`, at most; `calibrate` goes on to this many values:
CALIBRATION_VALUES = 2**25
LEFT_OUT = "Those values were left out, as if missing."
USED_AS_GIVEN = "Those values were used as they are: set them to NaN if they are false."


class SkillWarning(UserWarning):
    """A fitted model predicts held-out data no better than the training mean does."""


class DynamicsEstimator(BaseEstimator, ABC):
    """The base of `SmoothingRegressor` and `Forecaster`, which document the parameters."""

    architecture: Any
    context: int | str
    max_time: float | None
    dt: Any
    max_gap: Any
    device: Any
    random_state: Any
    checkpoint: str | PathLike[str] | None
    model_: Model

    @abstractmethod
    def _describe(self, X: Any, y: Any) -> tuple[Task, Clock, Schema, Schema, list[Part]]:
        """Read the training data."""

    @abstractmethod
    def _pair(self, X: Any, y: Any) -> list[Part]:
        """Read data to judge the fitted model on."""

    @abstractmethod
    def _compare(self, parts: list[Part], report: Report) -> Iterator[tuple[Array, Array]]:
        """Yield the truth and the prediction, a few trajectories at a time."""

    @staticmethod
    @abstractmethod
    def _calibrate(
        model: Model, parts: list[Part], report: Report, device: str, deadline: float, rows: int, /
    ) -> tuple[Model, Errors]:
        """Size the model's intervals."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X` and `y`, holding out some to stop the training and size the intervals.

        A fit that fails or is interrupted leaves the estimator as it was.
        """
        started = time.monotonic()
        self._check_parameters()
        architecture = clone(registry.architectures.resolve(self.architecture))
        device, report, seed = choose_device(self.device), Report(), self._seed()
        task, clock, x_schema, y_schema, parts = self._describe(X, y)
        fitting.check_supported(architecture, task)
        fitting.check_learnable(parts, task)

        rng = np.random.default_rng(seed)
        context = None if isinstance(self.context, str) else int(self.context)
        held = split(parts, rng, task.horizon, max(LEAD_IN, context or 0))
        max_gap = None if self.max_gap is None else clock.in_steps(self.max_gap, "max_gap")
        preparation = fitting.prepare(held.train, task, max_gap, rng)
        spans = [int(part.x.steps[-1] + 1.5) for part in parts]
        budget = np.inf if self.max_time is None else self.max_time
        reserve = min(0.1 * budget, 0.5 + 0.02 * budget, 5)  # for calibration
        problem = fitting.pose(
            *(task, held, preparation, report, rng, clock.dt),
            context=context,
            max_context=self._usual_past(task, parts, int(np.median(spans))),
            seed=seed,
            options=self._options(device, started + budget - reserve),
        )
        with explaining_exhaustion(device):
            architecture.fit(problem)
        check_window_map(architecture)

        intervals = Intervals.marginal(problem.train.y)
        model = Model(architecture, clock, x_schema, y_schema, preparation, intervals, min(spans))
        # A fit that overran its time still deserves intervals.
        deadline = max(started + budget, time.monotonic() + reserve / 2)
        model, errors = self._calibrate(
            model, held.calibration, report, device, deadline, CALIBRATION_ROWS
        )
        error, error_of_mean = errors.normalized_rmse()
        self.model_ = replace(model, error=error)
        report.warn(LEFT_OUT)
        if error >= 0.97 * error_of_mean > 0:
            _warn_of_no_skill(task, error, error_of_mean)
        return self

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Size the intervals afresh, on data that took no part in `fit`, given as for `fit`."""
        parts, report = self._pair(X, y), Report()
        rows = CALIBRATION_VALUES // len(self.y_mean_)
        device = choose_device(self.device)
        model, errors = self._calibrate(self.model_, parts, report, device, np.inf, rows)
        if np.isnan(errors.normalized_rmse()[0]):
            raise ValueError("The data has no measured target to calibrate on. Give more of it.")
        self.model_ = model
        report.warn(LEFT_OUT)
        return self

    def evaluate(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Return the truth and the prediction, aligned, as `score` and every scorer see them.

        Returns
        -------
        y_true, y_pred : array of shape (trajectory, time, channel), or list of (time, channel)
            In the caller's units, and lists if the lengths differ. `y_true` is NaN where nothing
            was measured. A forecaster that is given no `y` returns its `backtest`.
        """
        report = Report()
        true, pred = zip(*self._compare(self._pair(X, y), report), strict=True)
        report.warn(USED_AS_GIVEN)
        if len({chunk.shape[1] for chunk in true}) == 1:
            return np.concatenate(true), np.concatenate(pred)
        return [a.copy() for chunk in true for a in chunk], [a for chunk in pred for a in chunk]

    def score(self, X: Any, y: Any = None) -> float:
        """Return R², pooled over trajectories and times and averaged over channels.

        The data is read a little at a time, so it need not fit in memory.
        """
        parts, report = self._pair(X, y), Report()
        score = pooled_r2(self._compare(parts, report), self.y_mean_, self.y_scale_)
        report.warn(USED_AS_GIVEN)
        return score

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, without pickle, for `nosmooth.load`."""
        from nosmooth.estimators.saving import save  # which in turn needs the estimators

        save(self, path)

    def get_state(self) -> dict[str, Any]:
        """Return what `fit` learned, as arrays and JSON values around the architecture."""
        return self._model.to_tree()

    def set_state(self, state: dict[str, Any]) -> Self:
        """Restore what `get_state` returned."""
        self.model_ = Model.from_tree(state)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``architecture__width`` works also when the architecture is a name."""
        if any(name.startswith("architecture__") for name in params):
            architecture = params.get("architecture", self.architecture)
            params["architecture"] = registry.architectures.resolve(architecture)
        return super().set_params(**params)

    @property
    def architecture_(self) -> Architecture:
        """The fitted architecture."""
        return self._model.architecture

    @property
    def validation_error_(self) -> float:
        """The normalised RMSE on data held out of training and stopping; NaN if too little."""
        return self._model.error

    @property
    def y_mean_(self) -> Array:
        """The training mean of each output."""
        return self._model.preparation.outputs.mean

    @property
    def y_scale_(self) -> Array:
        """The training deviation of each output; 1 for a constant one."""
        return self._model.preparation.outputs.scale

    @property
    def dt_(self) -> float | None:
        """The model's step, in seconds if times are dates; None if it is unknown."""
        return self._model.clock.dt

    @property
    def n_features_in_(self) -> int:
        """The number of channels in X."""
        return len(self._model.x.order)

    @property
    def feature_names_in_(self) -> Array:
        """The names of X's channels, if it had any."""
        if self._model.x.names is None:
            raise AttributeError("The channels of X had no names in fit.")
        return np.fromiter(self._model.x.names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        tags.non_deterministic = self.max_time is not None
        return tags

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _usual_past(self, task: Task, parts: list[Part], span: int) -> int | None:
        """Return the samples that a prediction can count on, given the usual `span` of X."""
        return None

    def _conform(self, schema: Schema, blocks: Iterable[Block]) -> list[Block]:
        return schema.conform(list(blocks), type(self).__name__)

    def _seed(self) -> int:
        if self.random_state is not None:
            return int(check_random_state(self.random_state).randint(2**31))
        # A resumed fit must hold out the same data as before.
        return 0 if self.checkpoint else int(np.random.default_rng().integers(2**31))

    def _options(self, device: str, deadline: float) -> TrainingOptions:
        names = {field.name for field in fields(TrainingOptions)}
        given = {name: v for name, v in self.get_params(deep=False).items() if name in names}
        limit = deadline if np.isfinite(deadline) else None
        return replace(TrainingOptions(**given), device=device, deadline=limit)

    def _check_parameters(self) -> None:
        given = self.get_params(deep=False)
        if isinstance(self.context, str) and given.pop("context") != "auto":
            raise ValueError(f"context must be 'auto' or a number; got {self.context!r}.")
        least = {"context": 1, "max_steps": 1, "batch_size": 1, "horizon": 1, "lookahead": 0}
        for name in least.keys() & given.keys():
            if given[name] is not None or name == "context":
                check_scalar(given[name], name, Integral, min_val=least[name])
        for name in ("max_time", "learning_rate"):
            if given[name] is not None and not check_scalar(given[name], name, Real) > 0:
                raise ValueError(f"{name} must be a positive number or None; got {given[name]!r}.")
        if self.max_gap is not None:
            check_scalar(self.max_gap, "max_gap", (Real, *DURATIONS))
            if not Clock(1.0, dated=True).in_steps(self.max_gap, "max_gap") >= 0:
                raise ValueError(f"max_gap must not be negative; got {self.max_gap!r}.")


def _warn_of_no_skill(task: Task, error: float, error_of_mean: float) -> None:
    doubt = (
        f"The horizon of {task.horizon} steps may lie beyond what can be predicted, or the channels"
        if task.horizon
        else "The observed channels"
    )
    warn(
        f"The held-out error, {error:.3g} deviations, is no better than that of the training mean, "
        f"{error_of_mean:.3g}. {doubt} may not determine the outputs, which "
        "nosmooth.observability.diagnose(X, y) can tell; or the fit needs more data, more time or "
        "another architecture.",
        SkillWarning,
    )
