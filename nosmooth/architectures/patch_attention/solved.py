"""A map on random features, whose readout is solved exactly."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.patch_attention.features import Features
from nosmooth.architectures.patch_attention.whitening import noise_filter
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import held_out_error, measure_taper
from nosmooth.architectures.targets import widened_range
from nosmooth.architectures.window import Window
from nosmooth.data import Array

WINDOWS_PER_UNIT = 16
NOISES = 1e-6, 1e-5, 1e-4, 1e-3, 1e-2  # deviations that the input is taken to have
NUDGED_EVERY = 5  # of the windows, one in so many measures the slopes
WATCHED_ROWS = 6
BATCH, SOLVED_BATCH = 256, 2048


def typical_error(problem: Problem, context: int) -> Callable[[Architecture], float]:
    """Return a judge that one rare state cannot sway: it is the network that will answer those."""
    return held_out_error(problem, context, rows=8192, order=1)


class SolvedMap(Architecture):
    """Least squares, in float64, on random smooth functions of a window.

    On clean data from a small system this reaches digits that gradient descent does not, and on any
    other input it fails badly. So, once `tolerance_` is set, it answers NaN in two cases: to a
    window that is noisier than it was solved for, and where a second readout, solved for ten times
    the noise, differs by more than the tolerance. That difference is a window's doubt.

    Parameters
    ----------
    context, units : int
        The samples that it reads, and the features that it makes of them.
    memory : float
        The share of the context over which a unit's weights fade.
    gain : float
        The deviation of a unit's input: the higher, the further from linear.
    """

    def __init__(
        self, *, context: int = 64, units: int = 300, memory: float = 0.2, gain: float = 0.5
    ) -> None:
        self.context = context
        self.units = units
        self.memory = memory
        self.gain = gain

    def choose_window(self, problem: Problem) -> Window:
        """Return the window. A forecast's block is short, since a short step is nearly linear."""
        block = min(round(problem.train.timescale**0.5 / 3), problem.task.horizon)
        return replace(problem, context=None).window(self.context, block)

    def fit(self, problem: Problem) -> Self:
        """Solve for each of the `NOISES`, and keep the readout that validates best."""
        self.task_, self.window_ = problem.task, self.choose_window(problem)
        self.limits_ = widened_range(problem.train.y, 2)
        self.tolerance_: float | None = None
        self.taper_: Array | None = None
        self.usual_doubt_ = 1.0
        rng = np.random.default_rng(problem.seed)
        x, y = self.window_.draw(problem.train, WINDOWS_PER_UNIT * self.units, rng)
        self.features_ = Features.draw(
            self.window_, x[:512], self.units, self.memory, self.gain, rng
        )
        candidates = [
            np.hstack([sharp, (blunt - sharp)[:, self._watched()]])
            for sharp, blunt in pairwise(self._solve(x, y.reshape(len(y), -1), rng))
        ]

        error_of = typical_error(problem, self.context)
        errors = [error_of(self._read_out(both, x[:BATCH])) for both in candidates]
        chosen = np.flatnonzero(errors <= 1.5 * np.min(errors))[-1]  # the bluntest of near equals
        self._read_out(candidates[chosen], x[:BATCH]).error_ = errors[chosen]
        self.differences_ = noise_filter(self.window_.context, 12)
        self.noisiest_ = 2 * self._noise(x).max(axis=0) + (2 * NOISES[chosen]) ** 2
        if self.window_.is_dense:
            self.taper_ = measure_taper(self, problem)
        return self

    def predict(self, x: Array) -> Array:
        return self._unless_doubted(*self._answer_if_quiet(x))

    def smooth(self, x: Array) -> Array:
        """Weigh the windows by their doubt: one that is blind to a state has seeing neighbours."""
        n_sums, stride = self.task_.n_outputs + 1, self.window_.block // 3
        sums = self.window_.slide(self._weighted, x, n_sums, self.taper_, stride)
        weights = sums[..., -1:]
        if self.tolerance_ is not None:
            weights = np.where(weights >= self._weight(self.tolerance_**2), weights, np.nan)
        return sums[..., :-1] / weights

    def forecast(self, past: Array, future: Array) -> Array:
        # Its own answers are rougher than measurements, so only the first window's noise counts.
        return self.window_.compose(
            self.predict, past, future, then=lambda x: self._unless_doubted(*self._answer(x))
        )

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"features_": self.features_._asdict()}

    def set_state(self, state: dict[str, Any]) -> Self:
        return super().set_state(state | {"features_": Features(**state["features_"])})

    def _answer(self, x: Array) -> tuple[Array, Array]:
        """Return each window's answer, and its doubt as a mean square."""
        both = np.empty((len(x), self.readouts_.shape[1]), np.float32)
        for i in range(0, len(x), BATCH):
            both[i : i + BATCH] = self.features_(x[i : i + BATCH]) @ self.readouts_
        y, differences = np.hsplit(both, [self.window_.block * self.task_.n_outputs])
        y = y.reshape(len(x), self.window_.block, self.task_.n_outputs).clip(*self.limits_)
        return y, np.square(differences, dtype=float).mean(axis=1)

    def _answer_if_quiet(self, x: Array) -> tuple[Array, Array]:
        if self.tolerance_ is None:
            return self._answer(x)
        y = np.zeros((len(x), self.window_.block, self.task_.n_outputs), np.float32)
        doubt, quiet = np.full(len(x), np.inf), (self._noise(x) <= self.noisiest_).all(axis=1)
        y[quiet], doubt[quiet] = self._answer(x[quiet])
        return y, doubt

    def _unless_doubted(self, y: Array, doubt: Array) -> Array:
        if self.tolerance_ is not None:
            y[doubt > self.tolerance_**2] = np.nan
        return y

    def _weighted(self, x: Array) -> Array:
        """Return each window's answer times its weight, and the weight as a last channel."""
        y, doubt = self._answer_if_quiet(x)
        weights = self._weight(doubt).astype(np.float32)[:, None, None]
        return weights * np.concatenate([y, np.ones_like(y[..., :1])], axis=2)

    def _weight(self, doubt: Any) -> Any:
        return (self.usual_doubt_ / (self.usual_doubt_ + doubt)) ** 2 + 1e-26

    def _noise(self, x: Array) -> Array:
        """Return the variance of the noise in each window and channel."""
        return np.square(np.tensordot(x, self.differences_, (1, 1))).mean(axis=2)

    def _watched(self) -> Array:
        """Return the columns of an answer in which doubt is measured: a few rows, end to end."""
        rows = np.unique(np.linspace(0, self.window_.block - 1, WATCHED_ROWS, dtype=int))
        return (rows[:, None] * self.task_.n_outputs + np.arange(self.task_.n_outputs)).ravel()

    def _read_out(self, readouts: Array, x: Array) -> Self:
        self.readouts_ = readouts
        self.usual_doubt_ = float(np.median(self._answer(x)[1])) + 1e-12
        return self

    def _solve(self, x: Array, y: Array, rng: np.random.Generator) -> list[Array]:
        """Return a readout for each of the `NOISES`. To first order, noise penalises the slopes."""
        size = len(self.features_.centre)
        (gram, slopes), cross = np.zeros((2, size, size)), np.zeros((size, y.shape[1]))
        for i in range(0, len(x), SOLVED_BATCH):
            windows = x[i : i + SOLVED_BATCH]
            features = self.features_(windows)
            gram += features.T @ features
            cross += features.T @ y[i : i + SOLVED_BATCH]
            some = windows[::NUDGED_EVERY]
            nudged = self.features_(some + NOISES[0] * rng.standard_normal(some.shape))
            nudged -= features[::NUDGED_EVERY]
            slopes += nudged.T @ nudged
        gram[np.diag_indices(size)] += 1e-17 * gram.trace()
        penalties = NUDGED_EVERY * (np.array(NOISES) / NOISES[0]) ** 2
        return [np.linalg.solve(gram + penalty * slopes, cross) for penalty in penalties]
