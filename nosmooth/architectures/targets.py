"""Statistics of targets, in which NaN is what was not measured."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from nosmooth.data import Array


def measured_mean(y: Array) -> Array:
    """Average over the first axis, skipping NaN. What was never measured gets 0."""
    measured = ~np.isnan(y)
    total = y.sum(axis=0, where=measured, dtype=float)
    return (total / np.maximum(measured.sum(axis=0), 1)).astype(y.dtype)


def widened_range(y: Array, margin: float) -> Array:
    """Return each channel's least and greatest value, moved apart by `margin` ranges each."""
    low, high = np.nan_to_num([np.fmin.reduce(y), np.fmax.reduce(y)])
    return np.stack([low - margin * (high - low), high + margin * (high - low)])


def squared_error(prediction: Array, y: Array, order: float = 2) -> float:
    """Return the squared size of the errors where `y` was measured; infinite if one is not finite.

    The size is their power mean of this `order`: the lower, the less a few large errors count.
    """
    errors = np.abs(prediction - y, dtype=float)[~np.isnan(y)]
    error = (np.sum(errors**order) / max(errors.size, 1)) ** (2 / order)
    return float(error) if np.isfinite(error) else np.inf


def filled(y: Array, whitened: Array) -> Array:
    """Replace each NaN of `y` by a least-squares fit to the measured values of its column.

    Every column has its own rows, and so its own normal equations. In whitened features all are
    near the identity, and a few iterations solve them together.
    """
    mean = measured_mean(y)
    design = np.column_stack([whitened, np.ones(len(y))]).astype(np.float32)
    measured = ~np.isnan(y)
    weights = (measured / np.sqrt(np.maximum(measured.sum(axis=0), 1))).astype(np.float32)
    shape = design.shape[1], y.shape[1]
    operator = LinearOperator(
        (y.size, shape[0] * shape[1]),
        matvec=lambda w: weights * (design @ w.reshape(shape).astype(np.float32)),
        rmatvec=lambda r: design.T @ (weights * r.reshape(y.shape)).astype(np.float32),
        dtype=np.float32,
    )
    targets = (weights * np.nan_to_num(y - mean)).astype(np.float32).ravel()
    solution = lsqr(operator, targets, atol=1e-5, btol=1e-5, iter_lim=8)[0]
    return np.where(measured, y, mean + design @ solution.reshape(shape))
