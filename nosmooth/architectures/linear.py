"""Ridge regression on delay windows."""

from copy import copy
from numbers import Real
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils import check_scalar

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import best_fit, candidate_windows, thinned
from nosmooth.architectures.targets import filled, squared_error, widened_range
from nosmooth.architectures.window import Window
from nosmooth.data import Array

ALPHAS = 10.0 ** np.arange(2, -14, -1)
MAX_CONTEXT = 512
MAX_FEATURES = 1024
MAX_WINDOWS = 2**15
MAX_VALUES = 2**23  # in the windows and targets of one regression
ROUNDING = 1e-12  # a variance that float32 cannot tell from none
QUIET = 1e-4  # a direction of less variance than this measures the noise of an input


class Linear(Architecture):
    """Ridge regression from a window of samples to a block of answers.

    The window's length and the ridge's strength are chosen on validation data. Two guards act
    only on input unlike the training data. Noise in directions that were quiet in training is
    added to the ridge, window by window, as in a Wiener filter. And answers stay within ten
    training ranges of the training range, so that no rollout overflows.

    Parameters
    ----------
    alpha : float or None, default=None
        The ridge, as a variance of the standardised input: scikit-learn's ``alpha`` divided by the
        number of windows. None chooses it.

    Attributes
    ----------
    alpha_ : float
        The ridge that was used.
    """

    def __init__(self, *, alpha: float | None = None) -> None:
        self.alpha = alpha

    def fit(self, problem: Problem) -> Self:
        if self.alpha is not None:
            check_scalar(self.alpha, "alpha", Real, min_val=0)
        self.task_, train = problem.task, problem.train
        rng = np.random.default_rng(problem.seed)
        rows = rng.choice(len(train.x), min(len(train.x), MAX_WINDOWS), replace=False)

        # Channels that repeat one another, as in a low-passed field, would crowd out delays.
        x = train.x[rows].astype(float)
        variances, directions = _principal_axes(x - x.mean(axis=0))
        n_live = int(np.clip(np.sum(variances > ROUNDING), 1, MAX_FEATURES))
        self.channels_ = block_diag(directions[:, -n_live:], np.eye(self.task_.n_exogenous))

        longest = min(MAX_CONTEXT, MAX_FEATURES // self.channels_.shape[1])
        if self.task_.kind == "smoothing" and self.task_.lookahead is None:
            longest = min(longest, 4 * MAX_FEATURES // self.task_.n_outputs)
        windows = candidate_windows(problem, max(longest, 1))
        n_channels = max(16, self.task_.n_observed + self.task_.n_outputs)
        problem = thinned(problem, max(MAX_WINDOWS, MAX_VALUES // n_channels), windows[-1])

        self.limits_ = widened_range(problem.train.y, 10)
        best = best_fit(problem, windows, lambda window: copy(self)._regress(problem, window, rng))
        return self.set_state(best.get_state())

    def predict(self, x: Array) -> Array:
        y = self._shrunk(self._coordinates(x), self.alpha_) @ self.covariances_ + self.y_mean_
        y = y.reshape(len(x), self.window_.block, self.task_.n_outputs)
        return y.clip(*self.limits_).astype(np.float32)

    def _regress(self, problem: Problem, window: Window, rng: np.random.Generator) -> Self:
        self.window_ = window
        size = window.context * self.channels_.shape[1] + window.block * self.task_.n_outputs
        count = min(MAX_WINDOWS, MAX_VALUES // min(size, 2 * MAX_FEATURES))
        x, y = window.draw(problem.train, count, rng)
        x, y = self._features(x), y.reshape(len(y), -1).astype(float)
        complete = ~np.isnan(y).any(axis=1)
        if 0.9 < complete.mean() < 1:
            x, y = x[complete], y[complete]

        self.x_mean_ = x.mean(axis=0)
        x -= self.x_mean_
        self.variances_, self.directions_ = _principal_axes(x)
        if np.isnan(y).any():
            whitened = x @ (self.directions_ / np.sqrt(self.variances_ + 100 * ROUNDING))
            y = filled(y, whitened)
        self.y_mean_ = y.mean(axis=0)
        self.covariances_ = self.directions_.T @ (x.T @ y) / len(x)

        self.n_quiet_ = min(int(np.sum(self.variances_ < QUIET)), len(self.variances_) // 2)
        self.quiet_level_ = 2 * float(self._noise(x @ self.directions_[:, : self.n_quiet_]).max())
        self.alpha_ = self._choose_alpha(problem, rng) if self.alpha is None else self.alpha
        return self

    def _choose_alpha(self, problem: Problem, rng: np.random.Generator) -> float:
        x, y = self.window_.draw(problem.validation or problem.train, 1024, rng)
        if not problem.validation or not len(x):
            return 1 / len(problem.train.x)
        judged = rng.permutation(len(self.y_mean_))[:128]
        y = y.reshape(len(y), -1)[:, judged] - self.y_mean_[judged]
        coordinates, covariances = self._coordinates(x), self.covariances_[:, judged]
        errors = [squared_error(self._shrunk(coordinates, a) @ covariances, y) for a in ALPHAS]
        return float(ALPHAS[np.argmax(errors <= 1.001 * np.min(errors))])  # the strongest of equals

    def _features(self, x: Array) -> Array:
        return (x.reshape(-1, x.shape[2]) @ self.channels_).reshape(len(x), -1)

    def _coordinates(self, x: Array) -> Array:
        return (self._features(x) - self.x_mean_) @ self.directions_

    def _noise(self, coordinates: Array) -> Array:
        quiet = coordinates[:, : self.n_quiet_]
        return np.square(quiet).sum(axis=1, keepdims=True) / max(self.n_quiet_, 1)

    def _shrunk(self, coordinates: Array, alpha: float) -> Array:
        excess = np.maximum(self._noise(coordinates) - self.quiet_level_, 0)
        return coordinates / (self.variances_ + max(alpha, ALPHAS[-1]) + excess)


def _principal_axes(x: Array) -> tuple[Array, Array]:
    """Return the variances of centred rows, rising, and their directions as columns."""
    variances, directions = np.linalg.eigh(x.T @ x / len(x))
    return variances.clip(min=0), directions
