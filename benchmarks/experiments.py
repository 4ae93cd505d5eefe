"""Fit one model on one experiment, and judge it on fresh trajectories."""

import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import nosmooth
from benchmarks.calls import caught_warnings, prediction, timed
from benchmarks.composition import HORIZONS, ROLLOUTS, judge_rollouts
from benchmarks.simulated import Data, add_noise
from benchmarks.store import Store, Values, cache_folder
from nosmooth.data import Array
from nosmooth.metrics import summarize
from nosmooth.presets import paper_estimator

DEFAULT = "patch-attention"
PAPER_RECIPE = "paper-recipe"  # stands for the architecture and training of `nosmooth.presets`
PREDICT_NOISE = 0.01  # of each channel's training deviation


@dataclass(eq=False)
class Run:
    """One fit. Every check of it uses the same fitted model.

    Parameters
    ----------
    data : Data
    architecture : str
        A registered name, or "paper-recipe".
    budget : float or None
        The estimator's `max_time`.
    parameters : dict
        Other parameters of the estimator. The protocol sets none.
    keep : bool
        Save the model in the cache, so that a later command can check it without a new fit.
    """

    data: Data
    architecture: str = DEFAULT
    budget: float | None = 600
    parameters: dict[str, Any] = field(default_factory=dict)
    keep: bool = True

    @property
    def key(self) -> Values:
        settings = {"architecture": self.architecture, "budget": self.budget}
        return asdict(self.data) | settings | {"parameters": self.parameters or None}

    @cached_property
    def result(self) -> Values:
        """The test error, from the store or from a new fit."""
        return Store("experiment").run(self.key, self._fit_and_test)

    @cached_property
    def model(self) -> Any:
        """The fitted estimator behind `result`."""
        path = _model_path(self.result["fit"])
        if "model" not in vars(self) and not path.exists():
            raise FileNotFoundError(
                f"The stored result for {self.key} has no kept model in {path.parent}. "
                "To fit it afresh, repeat the command with --again."
            )
        return vars(self).get("model") or nosmooth.load(path)

    @cached_property
    def training_set(self) -> tuple[Array, Array]:
        return self.data.training_set()

    @cached_property
    def test_set(self) -> tuple[Array, Array]:
        return self.data.test_set()

    def estimator(self) -> Any:
        """Return the unfitted estimator."""
        dt = self.data.definition.dt  # names the step, so that other grids can be asked for
        shared = {"max_time": self.budget, "random_state": self.data.seed, "dt": dt}
        if self.architecture == PAPER_RECIPE:
            return paper_estimator(self.data.source, **shared, **self.parameters)
        kind = nosmooth.Forecaster if self.data.forecasts else nosmooth.SmoothingRegressor
        return kind(self.architecture, **shared).set_params(**self.parameters)

    def errors(self, y_true: Any, y_pred: Any) -> Array:
        """Return the experiment's own error for each trajectory."""
        return self.data.definition.error(y_true, y_pred, self.training_set[1])

    def check(self, name: str, measure: Callable[["Run"], Values], **settings: Any) -> Values:
        """Store one more measurement of the fitted model, tied to this very fit."""
        key = self.key | {"check": name, "fit": self.result["fit"]} | settings
        return Store("checks").run(key, lambda: measure(self, **settings))

    def fit_and_test(self, model: Any) -> Values:
        """Fit any model with `fit` and `predict`, and return its times and test errors."""
        (X_train, y_train), (X, y) = self.training_set, self.test_set
        with caught_warnings() as messages:
            fit_seconds, _ = timed(model.fit, X_train, y_train)
            predict_seconds, y_pred = timed(prediction, model, X, y.shape)
        values = summarize(self.errors(y, y_pred))
        if self.data.forecasts:
            constant = self.errors(y, np.broadcast_to(X[:, -1:], y.shape)).mean()
            values["improvement"] = 1 - values["mean"] / constant
        times = {"fit_seconds": fit_seconds, "predict_seconds": predict_seconds}
        return values | times | {"warnings": messages}

    def _fit_and_test(self) -> Values:
        model, name = self.estimator(), uuid.uuid4().hex[:12]
        values = self.fit_and_test(model)
        vars(self)["model"] = model
        if self.keep:
            try:
                model.save(_model_path(name))
            except (OSError, TypeError, ValueError) as error:  # no reason to lose the result
                print(f"  The model is not kept: {error}")
        steps = getattr(model.architecture_, "history_", {}).get("step", [None])[-1]
        return values | {"fit": name, "steps": steps}


def predict_noise(run: Run) -> Values:
    """Add noise of 1% of a deviation to the test input of a model that never saw it."""
    X, y = run.test_set
    deviation = np.nanstd(run.training_set[0][:500], axis=(0, 1), dtype=float)
    noisy = add_noise(X, PREDICT_NOISE * deviation, run.data.random_state("test") + 2)
    return summarize(run.errors(y, prediction(run.model, noisy, y.shape)))


def composition(run: Run, rollouts: int, horizons: int) -> Values:
    """Compose the forecaster `horizons` times, and compare its statistics with the truth's."""
    with caught_warnings() as messages:
        seconds, (true, pred) = timed(roll_out, run, rollouts, horizons)
    return judge_rollouts(true, pred, run.data) | {"seconds": seconds, "warnings": messages}


def roll_out(run: Run, rollouts: int, horizons: int) -> tuple[Array, Array]:
    """Return true continuations of fresh trajectories, and the forecaster's."""
    steps = horizons * run.training_set[1].shape[1]
    past, future = run.data.draw("rollout", rollouts, horizon=steps)
    return future, prediction(run.model, past, future.shape, horizon=steps)


def fit_and_check(run: Run, checks: bool, quick: bool) -> None:
    """Store a fit's result and, with `checks`, those that the protocol asks of every fit."""
    if not (run.result and checks):
        return
    run.check("predict-noise", predict_noise)
    if run.data.forecasts:
        rollouts, horizons = (4, 10) if quick else (ROLLOUTS, HORIZONS[run.data.experiment])
        run.check("composition", composition, rollouts=rollouts, horizons=horizons)


def _model_path(name: str) -> Path:
    return cache_folder() / f"{name}.nosmooth"
