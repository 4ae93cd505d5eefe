"""The four tasks on measured data, and Silverbox's two causal forms."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import recordings
from benchmarks.calls import caught_warnings, shorten_context, timed
from benchmarks.delay_windows import DelayRegressor
from benchmarks.store import Store, Values
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.data import as_arrays
from nosmooth.metrics import normalized_rmse

CAUSAL, EXOGENOUS = "silverbox-causal", "silverbox-exogenous"
TASKS = [*recordings.TASKS, CAUSAL, EXOGENOUS]
PEERS = ["ridge", "neighbours", "mlp"]
COVERAGE = 0.9
BACKTEST_HORIZON = 100


def run_task(task: str, folder: Path, model: str, budget: float | None, seed: int) -> None:
    """Store the result of an architecture or a peer; with no `budget`, at the protocol's."""
    split = recordings.TASKS.get(task, recordings.silverbox_smoothing)(folder)
    budget = budget or split.budget
    settings = {"max_time": budget, "random_state": seed}
    if model in PEERS:
        measure = partial(_judge, DelayRegressor(model, split.horizon, **settings), split)
    elif task == EXOGENOUS:
        forecaster = Forecaster(model, horizon=BACKTEST_HORIZON, exogenous=[0], **settings)
        measure = partial(_judge_with_known_drive, forecaster, folder)
    elif split.horizon:
        measure = partial(_judge, Forecaster(model, horizon=split.horizon, **settings), split)
    else:
        smoother = SmoothingRegressor(model, lookahead=0 if task == CAUSAL else None, **settings)
        measure = partial(_judge, smoother, split)
    Store("measured").run({"task": task, "model": model, "budget": budget, "seed": seed}, measure)


def _judge(model: Any, split: recordings.Split) -> Values:
    with caught_warnings() as messages:
        fit_seconds, _ = timed(model.fit, split.X_train, split.y_train)
        if isinstance(model, Forecaster):
            fit_seconds += shorten_context(model, split.X_train, split.X_test.shape[1])
        y_pred = model.predict(split.X_test)
        values = {
            "error": split.error(y_pred),
            "rmse": normalized_rmse(split.y_test, y_pred, scale=1),
        }
        if hasattr(model, "predict_interval"):
            interval = model.predict_interval(split.X_test, COVERAGE)
            values["coverage"] = _coverage(split.y_test, *interval)
    return values | {"fit_seconds": fit_seconds, "warnings": messages}


def _judge_with_known_drive(model: Forecaster, folder: Path) -> Values:
    """Backtest the response, then run freely through the test rows from their first 200."""
    train, test = recordings.silverbox(folder)
    past, later = np.split(test, [recordings.SILVERBOX_TRANSIENT])
    with caught_warnings() as messages:
        fit_seconds, _ = timed(model.fit, train)
        fit_seconds += shorten_context(model, train, len(past))
        backtest = model.evaluate(test)
        request = {"horizon": len(later), "future": later[:, :1]}
        free_run = model.predict(past, **request)
        pasts, futures = recordings.forecast_windows([test], len(past), BACKTEST_HORIZON, 100)
        interval = model.predict_interval(pasts, COVERAGE, future=futures[..., :1])
    return {
        "error": normalized_rmse(*backtest, train[:, 1:]),
        "rmse": normalized_rmse(*backtest, scale=1),
        "free_run_rmse": normalized_rmse(later[:, 1:], free_run, scale=1),
        "coverage": _coverage(futures[..., 1:], *interval),
        "fit_seconds": fit_seconds,
        "warnings": messages,
    }


def _coverage(*truth_and_bounds: Any) -> float:
    truth, lower, upper = (np.concatenate(as_arrays(y)) for y in truth_and_bounds)
    return float(((lower <= truth) & (truth <= upper))[~np.isnan(truth)].mean())
