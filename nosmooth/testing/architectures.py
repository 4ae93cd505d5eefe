"""What every architecture must do, for the tasks and features that it declares."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

import nosmooth
from nosmooth import registry
from nosmooth.architectures import Architecture, Problem, Task, TrainingOptions, Window
from nosmooth.data import Array, Examples
from nosmooth.estimators.serialization import Decoder, Encoder
from nosmooth.testing.common import Check, parameters, require, require_finite

TASKS = ("smoothing", "forecasting")
LENGTH, HORIZON, DT, BATCH_SIZE = 40, 4, 0.5, 8


def architecture_checks(architecture: str | Architecture, *, max_steps: int = 3) -> list[Check]:
    """Return the conformance checks for an architecture. They test its conduct, not its accuracy.

    Parameters
    ----------
    architecture : str or Architecture
        A registered name or an object.
    max_steps : int, default=3
        The length of each fit.
    """
    plugin = registry.architectures.resolve(architecture)
    trial = _Trial(plugin, max_steps)
    checks = [Check(parameters, plugin, plugin), Check(declarations, plugin, plugin)]
    rules = [fitting, shapes, batches, grids, missing_values, small_data, saving]
    for task, feature in zip(TASKS, (lookahead, exogenous), strict=True):
        if task in plugin.tasks:
            declared = [feature] * (feature.__name__ in plugin.features)
            checks += [Check(rule, plugin, trial, task) for rule in [*rules, *declared]]
    return checks


@dataclass
class _Trial:
    """Fits an architecture to waves: two channels in, and three out or the same two ahead."""

    architecture: Architecture
    max_steps: int
    _fitted: dict[str, Any] = field(default_factory=dict)

    def data(self, task: str, n_records: int = 12, length: int = LENGTH) -> tuple[Array, Array]:
        phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (n_records, 1, 2))
        angles = phases + np.arange(length + HORIZON)[:, None] * [0.2, 0.33]
        x = np.sin(angles, dtype=np.float32)
        if task == "forecasting":
            return x[:, :length], x[:, length:]
        y = np.concatenate([np.cos(angles), x[:, :, :1] * x[:, :, 1:]], axis=2, dtype=np.float32)
        return x[:, :length], y[:, :length]

    def estimator(self, task: str, **settings: Any) -> Any:
        kind: Any = nosmooth.SmoothingRegressor if task == "smoothing" else nosmooth.Forecaster
        shared = {"max_steps": self.max_steps, "batch_size": BATCH_SIZE, "device": "cpu"}
        return kind(architecture=self.architecture, dt=DT, random_state=0, **shared, **settings)

    def fitted(self, task: str) -> Any:
        if task not in self._fitted:
            self._fitted[task] = self.estimator(task).fit(*self.data(task))
        return self._fitted[task]

    def problem(self, task: str, n_records: int = 12, length: int = LENGTH) -> Problem:
        x, y = self.data(task, n_records, length)
        horizon = HORIZON if task == "forecasting" else 0
        if horizon:
            x = y = np.concatenate([x, y], axis=1)
        held = n_records // 4
        return Problem(
            Task("forecasting" if horizon else "smoothing", 2, y.shape[2], horizon),
            train=Examples.from_arrays(x[held:], y[held:]),
            validation=Examples.from_arrays(x[:held], y[:held]),
            options=TrainingOptions(max_steps=self.max_steps, batch_size=BATCH_SIZE),
        )

    def answer(self, model: Architecture, n_records: int = 3, steps: int = 9) -> Array:
        """Smooth records of `steps` samples, or forecast that many."""
        if model.task_.kind == "smoothing":
            return model.smooth(self.data("smoothing", n_records, steps)[0])
        past = self.data("forecasting", n_records, model.window_.context)[0]
        return model.forecast(past, np.zeros((n_records, steps, 0), np.float32))


def declarations(architecture: Architecture) -> None:
    """`tasks` and `features` are tuples of the names that the estimators know."""
    tasks, features = architecture.tasks, architecture.features
    require(tasks and set(tasks) <= set(TASKS), f"tasks={tasks!r}")
    require(set(features) <= {"lookahead", "exogenous"}, f"features={features!r}")


def fitting(trial: _Trial, task: str) -> None:
    """`fit` returns self, starts afresh, follows the seed, and changes no parameter and no data."""
    model, problem = clone(trial.architecture), trial.problem(task)

    def given() -> str:
        data = [(part.x, part.y) for part in (problem.train, problem.validation)]
        return joblib.hash([data, repr(model.get_params())])

    before = given()
    require(model.fit(problem) is model, "fit did not return self")
    require(given() == before, "fit changed the data or a parameter")
    require(model.task_ == problem.task and isinstance(model.window_, Window), "task_ or window_")
    first = trial.answer(model)
    np.testing.assert_array_equal(trial.answer(model.fit(problem)), first, "a second fit differs")


def shapes(trial: _Trial, task: str) -> None:
    """Answers are finite and (batch, time, outputs), for any batch, length and horizon."""
    model = trial.fitted(task).architecture_
    window, n_outputs = model.window_, model.task_.n_outputs
    windows = trial.data(task, 5, window.context)[0]
    require_finite(model.predict(windows), (5, window.block, n_outputs), "predict")
    for n_records, steps in [(1, 1), (2, 3 * LENGTH + 1)]:
        require_finite(trial.answer(model, n_records, steps), (n_records, steps, n_outputs), task)


def batches(trial: _Trial, task: str) -> None:
    """The answer for a trajectory depends on no other in its batch, and on no earlier call."""
    estimator, (X, _) = trial.fitted(task), trial.data(task, 5)
    np.testing.assert_allclose(estimator.predict(X[3:4]), estimator.predict(X)[3:4], atol=2e-3)


def grids(trial: _Trial, task: str) -> None:
    """A fitted model takes a longer record, on a finer or uneven grid."""
    x = trial.data(task, 1, 5 * LENGTH)[0][0]
    for times in (np.arange(len(x)) * DT / 2, DT * (np.arange(len(x)) + 0.3 * x[:, 0])):
        answer = trial.fitted(task).predict(pd.DataFrame(x, index=times))
        require_finite(answer, (len(x), 3) if task == "smoothing" else (HORIZON, 2), "predict")


def missing_values(trial: _Trial, task: str) -> None:
    """Targets that were not measured are NaN, and do not reach the answers."""
    X, y = trial.data(task)
    rng = np.random.default_rng(0)
    X, y = (np.where(rng.random(a.shape) < 0.1, np.nan, a) for a in (X, y))
    require_finite(trial.estimator(task).fit(X, y).predict(X), y.shape, "predict")


def small_data(trial: _Trial, task: str) -> None:
    """A fit works on ten rows, where `problem.validation` is empty."""
    model = clone(trial.architecture).fit(trial.problem(task, n_records=1, length=10))
    require_finite(trial.answer(model), (3, 9, model.task_.n_outputs), task)


def saving(trial: _Trial, task: str) -> None:
    """`get_state` holds all that was learned, in types that a model file takes. Pickle works."""
    estimator = trial.fitted(task)
    model, encoder = estimator.architecture_, Encoder()
    state = encoder.encode(model.get_state(), "state")
    copies = [clone(model).set_state(Decoder(encoder.arrays).decode(state))]
    if registry.architectures.name_of(model):
        with TemporaryDirectory() as folder:
            estimator.save(Path(folder, "model"))
            copies.append(nosmooth.load(Path(folder, "model")).architecture_)
        copies.append(pickle.loads(pickle.dumps(model)))
    for copy in copies:
        np.testing.assert_array_equal(trial.answer(copy), trial.answer(model))


def lookahead(trial: _Trial, task: str) -> None:
    """With a lookahead, no answer depends on samples later than that."""
    X, y = trial.data(task)
    model = trial.estimator(task, lookahead=2).fit(X, y).architecture_
    changed = np.concatenate([X[:, :25], -X[:, 25:]], axis=1)
    np.testing.assert_allclose(model.smooth(changed)[:, :23], model.smooth(X)[:, :23], atol=1e-5)


def exogenous(trial: _Trial, task: str) -> None:
    """Known inputs widen a window to `task.n_inputs` channels, and are not forecast."""
    X, y = trial.data(task)
    estimator = trial.estimator(task, exogenous=[1]).fit(X, y)
    answer = estimator.predict(X, horizon=11, future=X[:, :11, 1:])
    require_finite(answer, (len(X), 11, 1), "predict")
