"""Errors between a prediction and the truth, sample for sample."""

from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.metrics.alignment import Trajectories, align, batches, like, moments, scaling


def relative_l2(y_true: Any, y_pred: Any, reference: Any = None) -> Array:
    """Return ‖prediction − truth‖ / ‖truth‖ over each trajectory's times and channels.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    reference : array, DataFrame, DataArray or list of records, optional
        Data, usually the training targets, whose mean and deviation first standardise each
        channel. Without it the error is in physical units, where an offset flatters it.

    Returns
    -------
    array of shape (trajectories,)
        NaN for a trajectory with no measured value.

    Examples
    --------
    >>> relative_l2(np.array([3.0, 4.0]), np.array([3.0, 5.0]))
    array([0.2])
    """
    mean, scale = (0.0, 1.0) if reference is None else scaling(y_true, reference)
    return scaled_relative_l2(*align(y_true, y_pred), mean, scale)


def summarize(errors: Any) -> dict[str, float]:
    """Return the ``mean``, ``median``, ``std``, ``min`` and ``max`` of trajectories' errors."""
    names = "mean", "median", "std", "min", "max"
    return {name: float(getattr(np, name)(errors)) for name in names}


def normalized_rmse(y_true: Any, y_pred: Any, reference: Any = None, *, scale: Any = None) -> float:
    """Return the root mean square error, in units of each channel's deviation.

    Channels count equally, however many values each lacks. Predicting the mean scores 1.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    reference : array, DataFrame, DataArray or list of records, optional
        The data whose deviation is the unit; `y_true` by default.
    scale : float or array of shape (channels,), optional
        The unit itself, in place of `reference`.
    """
    squared_error = _mean_squared_error(*align(y_true, y_pred))
    unit = scaling(y_true, reference)[1] if scale is None else np.asarray(scale, float)
    return float(np.sqrt(np.nanmean(squared_error / unit**2)))


def r2(y_true: Any, y_pred: Any) -> float:
    """Return R², pooled over trajectories and times and averaged over channels.

    As in scikit-learn, a constant channel scores 1 if it is predicted exactly and 0 otherwise.
    """
    true, pred = align(y_true, y_pred)
    squared_error, variance = _mean_squared_error(true, pred), moments(true)[1] ** 2
    unexplained = np.where(np.isinf(squared_error), np.inf, np.sign(squared_error))
    np.divide(squared_error, variance, out=unexplained, where=variance > 0)
    return float(1 - np.nanmean(unexplained))


def improvement_over_constant(y_true: Any, y_pred: Any, X: Any, reference: Any = None) -> float:
    """Return the share of the constant forecast's mean `relative_l2` that a forecast removes.

    1 is perfect, and 0 is no better than holding each channel's last measured value.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    X : array, DataFrame, DataArray or list of records
        The past from which each forecast was made.
    reference : array, DataFrame, DataArray or list of records, optional
        As in `relative_l2`.
    """
    true, pred = align(y_true, y_pred)
    past = like(y_true, X, "X")
    if (len(past), past[0].shape[1]) != (len(true), true[0].shape[1]):
        raise ValueError(
            f"X has {len(past)} trajectories of {past[0].shape[1]} channels, and y_true has "
            f"{len(true)} of {true[0].shape[1]}. Pass the past of each forecast, in its channels."
        )
    last = np.concatenate([_last_measured(batch) for (batch,) in batches(past)])
    constant = [np.broadcast_to(value, y.shape) for value, y in zip(last, true, strict=True)]
    mean, scale = (0.0, 1.0) if reference is None else scaling(y_true, reference)
    ours, theirs = (np.nanmean(scaled_relative_l2(true, y, mean, scale)) for y in (pred, constant))
    return float(1 - ours / theirs)


def valid_prediction_time(
    y_true: Any,
    y_pred: Any,
    reference: Any = None,
    *,
    threshold: float = 0.4,
    dt: float = 1.0,
    lyapunov_exponent: float | None = None,
) -> Array:
    """Return how long each forecast runs before its error first passes `threshold`.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    reference : array, DataFrame, DataArray or list of records, optional
        The data whose deviation is the unit of error; `y_true` by default.
    threshold : float, default=0.4
        The largest valid root mean square error over channels, in deviations.
    dt : float, default=1.0
        The time step. The default counts steps.
    lyapunov_exponent : float, optional
        The system's largest exponent, to answer in Lyapunov times.

    Returns
    -------
    array of shape (trajectories,)
        The whole horizon for a forecast that stays valid.
    """
    scale = scaling(y_true, reference)[1]
    steps = valid_steps(*align(y_true, y_pred), scale, threshold)
    return steps * dt * (lyapunov_exponent or 1.0)


def valid_steps(true: Trajectories, pred: Trajectories, scale: Any, threshold: float) -> Array:
    """Count the leading steps of each aligned trajectory whose scaled error is in `threshold`."""
    steps = []
    for y, guess in batches(true, pred):
        error = (squared_errors(y, guess) / np.square(scale)).sum(axis=2)
        valid = error <= threshold**2 * (~np.isnan(y)).sum(axis=2)
        steps.append(np.logical_and.accumulate(valid, axis=1).sum(axis=1))
    return np.concatenate(steps)


def scaled_relative_l2(true: Trajectories, pred: Trajectories, mean: Any, scale: Any) -> Array:
    """Return `relative_l2` of aligned arrays, after standardising by `mean` and `scale`."""
    ratios = []
    for y, guess in batches(true, pred):
        error = (squared_errors(y, guess).sum(axis=1) / np.square(scale)).sum(axis=1)
        size = (np.nansum((y - mean) ** 2, axis=1) / np.square(scale)).sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(error == 0, 0.0, np.sqrt(error / size))
        ratios.append(np.where(np.isnan(y).all(axis=(1, 2)), np.nan, ratio))
    return np.concatenate(ratios)


def squared_errors(true: Array, pred: Array) -> Array:
    """Return 0 where nothing was measured, and infinity where the prediction is not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (pred - true) ** 2
    if (undefined := np.isnan(squares)).any():
        squares[undefined] = np.where(np.isnan(true[undefined]), 0.0, np.inf)
    return squares


def _mean_squared_error(true: Trajectories, pred: Trajectories) -> Array:
    """One value a channel, NaN for a channel with no measured value."""
    total, count = np.zeros((2, true[0].shape[1]))
    for y, guess in batches(true, pred):
        total += squared_errors(y, guess).sum(axis=(0, 1))
        count += (~np.isnan(y)).sum(axis=(0, 1))
    if not count.any():
        raise ValueError("y_true has no measured value, so there is nothing to score against.")
    return total / np.where(count, count, np.nan)


def _last_measured(past: Array) -> Array:
    backwards = past[:, ::-1]
    return np.take_along_axis(backwards, np.isnan(backwards).argmin(axis=1)[:, None], axis=1)
