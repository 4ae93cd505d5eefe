"""Every architecture on attractors from `dysts`, observed through their first coordinate."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.calls import caught_warnings, prediction, shorten_context, timed
from benchmarks.experiments import DEFAULT
from benchmarks.recordings import forecast_windows
from benchmarks.store import Store, Values
from nosmooth import Forecaster, SmoothingRegressor, registry
from nosmooth.data import Array
from nosmooth.datasets import make_smoothing
from nosmooth.metrics import normalized_rmse

ARCHITECTURES = [DEFAULT, "constant", "linear", "analog", "fno", "reservoir"]
OBSERVABLE = 0.5  # a case counts as observable if any architecture's error is below this
TRAIN, TEST, SAMPLES = 48, 16, 1000
PAST, HORIZON, ROLLOUT = 200, 50, 2000
PAPERS = {"dysts:Lorenz", "dysts:Lorenz96", "dysts:KuramotoSivashinsky"}
UNSEEN = slice(20, -14)  # of the random order: the default was tuned on the systems at both ends


def draw_systems(count: int) -> list[str]:
    """Return `count` of the plugin's systems that nothing was tuned on, in one fixed order."""
    names = sorted(set(registry.systems.members("dysts")) - PAPERS)
    return np.random.default_rng(0).permutation(names)[UNSEEN][:count].tolist()


def run_system(
    system: str, architectures: Sequence[str], budget: float, seed: int, quick: bool
) -> None:
    """Store each architecture's error on both tasks."""
    train, test = (4, 2) if quick else (TRAIN, TEST)

    @cache
    def states() -> list[Array]:
        sizes = {"n_trajectories": train + test, "n_samples": SAMPLES}
        observed_and_hidden = make_smoothing(system, 0, **sizes, random_state=seed)
        return np.split(np.concatenate(observed_and_hidden, axis=2), [train])

    def measure(judge: Any, architecture: str) -> Values:
        with caught_warnings() as messages:
            values = judge(*states(), architecture=architecture, max_time=budget, random_state=seed)
        return values | {"warnings": messages}

    for task, judge in {"smoothing": _smooth, "forecasting": _forecast}.items():
        for name in architectures:
            key = {"system": system, "task": task, "architecture": name, "budget": budget}
            key |= {"seed": seed, "trajectories": train}
            Store("breadth").run(key, partial(measure, judge, name))


def _smooth(train: Array, test: Array, **parameters: Any) -> Values:
    seconds, model = timed(SmoothingRegressor(**parameters).fit, train[..., :1], train[..., 1:])
    y_pred = prediction(model, test[..., :1], test[..., 1:].shape)
    error = normalized_rmse(test[..., 1:], y_pred, train[..., 1:])
    return {"error": error, "diverged": _diverged(y_pred, train[..., 1:]), "fit_seconds": seconds}


def _forecast(train: Array, test: Array, **parameters: Any) -> Values:
    train, test = train[..., :1], test[..., :1]
    model = Forecaster(horizon=HORIZON, **parameters)
    seconds = timed(model.fit, train)[0] + shorten_context(model, train, PAST)
    past, future = forecast_windows(list(test), PAST, HORIZON, stride=HORIZON)
    error = normalized_rmse(future, prediction(model, past, future.shape), train)
    rollout = prediction(model, test[:, :PAST], (len(test), ROLLOUT, 1), horizon=ROLLOUT)
    return {"error": error, "diverged": _diverged(rollout, train), "fit_seconds": seconds}


def _diverged(y_pred: Array, y_train: Array) -> bool:
    """Whether any value lies further outside the training range than that range is wide."""
    low, high = y_train.min(axis=(0, 1)), y_train.max(axis=(0, 1))
    return not np.all((y_pred >= 2 * low - high) & (y_pred <= 2 * high - low))
