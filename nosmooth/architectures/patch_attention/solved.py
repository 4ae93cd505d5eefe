"""A map on random features, whose readout is solved exactly."""

from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.patch_attention.whitening import noise_filter
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import held_out_error, measure_taper, widened_range
from nosmooth.architectures.window import Window
from nosmooth.data import Array

WINDOWS_PER_UNIT = 40
NOISES = 1e-6, 1e-5, 1e-4, 1e-3, 1e-2  # deviations that the input is taken to have
N_BENDS, N_FILTERS = 3, 28
BATCH = 512


class SolvedMap(Architecture):
    """Least squares, in float64, on random smooth functions of a window.

    On clean data from a small system this reaches digits that gradient descent does not, and on any
    other input it fails badly. So, once `tolerance_` is set, it answers NaN in two cases: to a
    window that is noisier than it was solved for, and where a second readout, solved for ten times
    the noise, differs by more than the tolerance.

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
        block = min(round(problem.train.timescale / 8), problem.task.horizon)
        return replace(problem, context=None).window(self.context, block)

    def fit(self, problem: Problem) -> Self:
        """Solve for each of the `NOISES`, and keep the readout that validates best."""
        self.task_, self.window_ = problem.task, self.choose_window(problem)
        self.limits_ = widened_range(problem.train.y, 2)
        self.tolerance_: float | None = None
        self.taper_: Array | None = None
        rng = np.random.default_rng(problem.seed)
        x, y = self.window_.draw(problem.train, WINDOWS_PER_UNIT * self.units, rng)
        self._draw_units(x[:BATCH], rng)
        readouts = self._solve(x, y.reshape(len(y), -1), rng)

        error_of = held_out_error(problem, self.context, rows=8192)
        candidates = [np.hstack([sharp, blunt - sharp]) for sharp, blunt in pairwise(readouts)]
        errors = [error_of(self.set_state({"readouts_": both})) for both in candidates]
        chosen = np.flatnonzero(errors <= 1.5 * np.min(errors))[-1]  # the bluntest of near equals
        self.readouts_, self.error_ = candidates[chosen], errors[chosen]
        self.differences_ = noise_filter(self.window_.context, 12)
        self.noisiest_ = 2 * self._noise(x).max(axis=0) + (2 * NOISES[chosen]) ** 2
        if self.window_.is_dense:
            self.taper_ = measure_taper(self, problem)
        return self

    def predict(self, x: Array) -> Array:
        if self.tolerance_ is None:
            return self._answer(x)
        y = np.full((len(x), self.window_.block, self.task_.n_outputs), np.nan, np.float32)
        quiet = (self._noise(x) <= self.noisiest_).all(axis=1)
        y[quiet] = self._answer(x[quiet])
        return y

    def smooth(self, x: Array) -> Array:
        return self.window_.slide(self.predict, x, self.task_.n_outputs, self.taper_)

    def forecast(self, past: Array, future: Array) -> Array:
        # Its own answers are rougher than measurements, so only the first window's noise counts.
        return self.window_.compose(self.predict, past, future, then=self._answer)

    def _answer(self, x: Array) -> Array:
        both = np.empty((len(x), self.readouts_.shape[1]), np.float32)
        for i in range(0, len(x), BATCH):
            both[i : i + BATCH] = self._features(x[i : i + BATCH]) @ self.readouts_
        y, doubt = both.reshape(-1, 2, self.window_.block, self.task_.n_outputs).swapaxes(0, 1)
        if self.tolerance_ is not None:
            y[np.square(doubt).mean(axis=(1, 2)) > self.tolerance_**2] = np.nan
        return y.clip(*self.limits_)

    def _noise(self, x: Array) -> Array:
        """Return the variance of the noise in each window and channel."""
        return np.square(np.tensordot(x, self.differences_, (1, 1))).mean(axis=2)

    def _filtered(self, x: Array) -> Array:
        """Filter the channels and a few bends of them: what is hidden often integrates a power."""
        channels = x.mT.astype(float)
        bends = 0.3 * _sigmoid(self.bends_ @ channels + self.bend_offsets_)
        signals = np.concatenate([channels, bends], axis=1)
        return (signals.reshape(-1, x.shape[1]) @ self.filters_).reshape(len(x), -1)

    def _features(self, x: Array) -> Array:
        features = self._filtered(x) @ self.weights_
        features += self.offsets_
        features = _sigmoid(features)
        features -= self.centre_  # about their mean, the sums lose far fewer digits
        return features

    def _draw_units(self, x: Array, rng: np.random.Generator) -> None:
        """Give each unit smooth weights, which fade with distance from a sample that is asked."""
        window, n_inputs = self.window_, x.shape[2]
        self.bends_ = rng.standard_normal((N_BENDS, n_inputs)) / n_inputs**0.5
        self.bend_offsets_ = rng.normal(0, 0.7, (N_BENDS, 1))
        times, reach = np.arange(window.context)[:, None], self.memory * window.context
        foci = np.linspace(0, window.context, 3) if window.is_dense else [window.offset]
        smoothing = np.exp(-8 * ((times - times.T) / reach) ** 2)
        shapes = [smoothing * np.exp(-abs(times - focus) / reach) for focus in foci]
        self.filters_ = np.linalg.svd(np.hstack(shapes), full_matrices=False)[0][:, :N_FILTERS]
        size = n_inputs + N_BENDS, window.context, self.units // len(foci)
        weights = [self.filters_.T @ shape @ rng.standard_normal(size) for shape in shapes]
        self.weights_ = np.concatenate(weights, axis=2).reshape(-1, len(foci) * size[2])

        inputs = self._filtered(x) @ self.weights_
        scale = self.gain / max(inputs.std(axis=0).mean(), 1e-6)
        self.weights_ *= scale
        self.offsets_ = rng.uniform(-2, 2, inputs.shape[1]) - scale * inputs.mean(axis=0)
        self.centre_ = _sigmoid(scale * inputs + self.offsets_).mean(axis=0)
        # The first unit is the constant 1, and so its readout is the intercept.
        self.weights_[:, 0], self.offsets_[0], self.centre_[0] = 0, 0, -1

    def _solve(self, x: Array, y: Array, rng: np.random.Generator) -> list[Array]:
        """Return a readout for each of the `NOISES`. To first order, noise penalises the slopes."""
        gram, slopes = np.zeros((2, len(self.centre_), len(self.centre_)))
        cross = np.zeros((len(self.centre_), y.shape[1]))
        for i in range(0, len(x), BATCH):
            windows = x[i : i + BATCH]
            features = self._features(windows)
            nudged = self._features(windows + NOISES[0] * rng.standard_normal(windows.shape))
            nudged -= features
            gram += features.T @ features
            slopes += nudged.T @ nudged
            cross += features.T @ y[i : i + BATCH]
        gram += 1e-17 * gram.trace() * np.eye(len(gram))
        return [np.linalg.solve(gram + (n / NOISES[0]) ** 2 * slopes, cross) for n in NOISES]


def _sigmoid(x: Array) -> Array:
    """Bend like tanh, at a fifth of its cost in float64."""
    root = x * x
    root += 2.5
    return np.divide(x, np.sqrt(root, out=root), out=root)
