"""Quick regressions of hidden channels on windows of observed ones."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from nosmooth.data import Array

MOST_FEATURES, MOST_TAPS = 640, 16
LOCAL_DIMENSIONS, NEIGHBOURS = 10, 40
PENALTIES = (1e-8, 1e-5, 1e-2, 1)  # relative to the mean variance of the features


class Fit(NamedTuple):
    """How a regression did on the test rows.

    `errors` (row, channel) are squared, and `linear_error` (channel,) is their mean for the linear
    part alone. `distances` (row,) are squared, from each window to its nearest training window,
    relative to that between any two.
    """

    errors: Array
    linear_error: Array
    distances: Array


def regress(x: Array, y: Array, train: Array, test: Array, reach: int) -> Fit:
    """Fit ridge regression, and a locally linear model to what it leaves.

    The features are the rows of `x` up to `reach` either side of a row. Each channel keeps the
    penalties that suit it best.
    """
    taps = min(MOST_TAPS, max(1, MOST_FEATURES // (2 * x.shape[1])))
    lags = np.unique(np.linspace(-reach, reach, 2 * taps + 1).round().astype(int))
    known, asked = (
        x[rows[:, None] + lags].reshape(len(rows), -1).astype(float) for rows in (train, test)
    )
    centre, y_mean = known.mean(axis=0), y[train].mean(axis=0, dtype=float)
    known, asked = known - centre, asked - centre
    targets, truth = y[train] - y_mean, y[test] - y_mean

    variances, axes = np.linalg.eigh(known.T @ known / len(known))
    variances = variances.clip(0) + 1e-20
    moments = axes.T @ (known.T @ targets) / len(known)
    weights = np.stack(
        [axes @ (moments / (variances + p * variances.mean())[:, None]) for p in PENALTIES]
    )
    linear = _best(weights, truth - asked @ weights)
    targets, truth = targets - known @ linear, truth - asked @ linear
    linear_error = (truth**2).mean(axis=0)
    if not reach:
        return Fit(truth**2, linear_error, np.ones(len(test)))

    leading = axes[:, -LOCAL_DIMENSIONS:]
    points, queries = known @ leading, asked @ leading
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(points)), algorithm="brute")
    near = index.fit(points).kneighbors(queries, return_distance=False)
    guesses = _locally_linear(points[near] - queries[:, None], targets[near])
    residuals = np.stack([truth, *(truth - guess for guess in guesses)])
    distances = ((known[near[:, 0]] - asked) ** 2).sum(axis=1) / (2 * variances.sum())
    return Fit(_best(residuals, residuals) ** 2, linear_error, distances)


def _locally_linear(offsets: Array, targets: Array) -> list[Array]:
    """Return, for each penalty, the value at offset 0 of a ridge fit to each row's neighbours."""
    centre = offsets.mean(axis=1, keepdims=True)  # (row, neighbour, dimension)
    spread = offsets - centre
    gram = spread.mT @ spread
    unit = (np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-20) * np.eye(gram.shape[1])
    shares = [
        1 / offsets.shape[1] - spread @ np.linalg.solve(gram + penalty * unit, centre.mT)
        for penalty in PENALTIES
    ]
    return [(share.mT @ targets)[:, 0] for share in shares]


def _best(candidates: Array, residuals: Array) -> Array:
    """From (candidate, row, channel), take for each channel the candidate of least residual."""
    choice = (residuals**2).mean(axis=1).argmin(axis=0)
    return np.take_along_axis(candidates, choice[None, None], axis=0)[0]
