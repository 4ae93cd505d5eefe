"""Each metric as a scikit-learn ``scoring=`` callable. Greater is better, so errors are negated.

A scorer judges what ``estimator.evaluate(X, y)`` returns, which for a forecaster with no `y` is a
backtest. Errors are standardised by the estimator's training data.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from nosmooth.metrics import pointwise, rollout
from nosmooth.metrics.alignment import Trajectories, align


def r2_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return `r2`, as the estimators' own `score` does."""
    return pointwise.r2(*_evaluate(estimator, X, y))


def relative_l2_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus the mean `relative_l2`."""
    estimator, X = final_step(estimator, X)
    return -_mean_relative_l2(estimator, *_evaluate(estimator, X, y))


def normalized_rmse_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus `normalized_rmse`."""
    estimator, X = final_step(estimator, X)
    return -pointwise.normalized_rmse(*_evaluate(estimator, X, y), scale=estimator.y_scale_)


def improvement_over_constant_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return `improvement_over_constant`. For a smoother the constant is the training mean."""
    estimator, X = final_step(estimator, X)
    true, pred = _evaluate(estimator, X, y)
    if hasattr(estimator, "backtest"):
        constant = _hold_last_value(estimator, X, y)
    else:
        constant = [np.broadcast_to(estimator.y_mean_, record.shape) for record in true]
    ours, theirs = (_mean_relative_l2(estimator, true, guess) for guess in (pred, constant))
    return float(1 - np.divide(ours, theirs))


def valid_prediction_time_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return the mean `valid_prediction_time` in steps, at a threshold of 0.4 deviations."""
    estimator, X = final_step(estimator, X)
    return float(pointwise.valid_steps(*_evaluate(estimator, X, y), estimator.y_scale_, 0.4).mean())


def wasserstein_distance_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus `wasserstein_distance`."""
    return -rollout.wasserstein_distance(*_evaluate(estimator, X, y))


def state_space_kl_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus `state_space_kl`."""
    return -rollout.state_space_kl(*_evaluate(estimator, X, y))


def spectral_hellinger_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus `spectral_hellinger`."""
    return -rollout.spectral_hellinger(*_evaluate(estimator, X, y))


def delay_distance_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Return minus `delay_distance`."""
    return -rollout.delay_distance(*_evaluate(estimator, X, y))


def final_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator inside any fitted searches and pipelines, and the X that it sees."""
    if hasattr(estimator, "best_estimator_"):
        return final_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        return final_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    return estimator, X


def _evaluate(estimator: Any, X: Any, y: Any) -> tuple[Trajectories, Trajectories]:
    estimator, X = final_step(estimator, X)
    return align(*estimator.evaluate(X, y))


def _hold_last_value(forecaster: Any, X: Any, y: Any) -> Trajectories:
    """Fitting on the scored data leaks nothing here, and all forecasters share their origins."""
    parameters = forecaster.get_params(deep=False) | {"architecture": "constant", "random_state": 0}
    if y is None:
        parameters["horizon"] = forecaster.horizon_
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it has no skill
        return _evaluate(type(forecaster)(**parameters).fit(X, y), X, y)[1]


def _mean_relative_l2(estimator: Any, true: Trajectories, pred: Trajectories) -> float:
    errors = pointwise.scaled_relative_l2(true, pred, estimator.y_mean_, estimator.y_scale_)
    return float(np.nanmean(errors))
