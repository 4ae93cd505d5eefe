"""A map on random features, whose readout is solved exactly."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise, product
from operator import attrgetter
from typing import Self

import numpy as np
from sklearn.base import clone

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.patch_attention.whitening import noise_filter
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import held_out_error, measure_taper, widened_range
from nosmooth.architectures.window import Window
from nosmooth.data import Array

MAX_CHANNELS = 8  # in or out: the units that a system needs grow exponentially with its order
PILOT_UNITS, MAX_UNITS = 300, 1500
ROWS_PER_UNIT = 20, 40  # at least and at most
MEMORIES, GAINS = (0.2, 0.1), (0.5, 1.0)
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
        self, *, context: int = 64, units: int = PILOT_UNITS, memory: float = 0.2, gain: float = 0.5
    ) -> None:
        self.context = context
        self.units = units
        self.memory = memory
        self.gain = gain

    def fit(self, problem: Problem) -> Self:
        self.task_, self.window_ = problem.task, _window(problem, self.context)
        self.limits_ = widened_range(problem.train.y, 2)
        self.tolerance_: float | None = None
        self.taper_: Array | None = None
        rng = np.random.default_rng(problem.seed)
        x, y = self.window_.draw(problem.train, ROWS_PER_UNIT[1] * self.units, rng)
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


def solve(problem: Problem, window: Window, rival: Architecture) -> SolvedMap | None:
    """Fit a map that reads no more than `window`, if a small one clearly beats `rival`."""
    context = min(window.context, int(np.clip(5 * problem.train.timescale, 64, 256)))
    n_windows = len(_window(problem, context).starts(problem.train))
    most = min(MAX_UNITS, n_windows // ROWS_PER_UNIT[0], problem.options.max_steps or MAX_UNITS)
    is_small = max(problem.task.n_inputs, problem.task.n_outputs) <= MAX_CHANNELS
    is_whole = problem.validation and not np.isnan(problem.train.y).any()
    if not (is_small and is_whole and most >= PILOT_UNITS):
        return None

    pilots = (SolvedMap(context=context, memory=m, gain=g) for m, g in product(MEMORIES, GAINS))
    models, seconds = _fit_in_time(pilots, problem, reserve=8)
    error_of = held_out_error(problem, max(context, rival.window_.context), rows=8192)
    if models[0].error_ > error_of(rival) / 2:
        return None
    units = int(min(most, PILOT_UNITS * (max(problem.options.time_left, 0) / seconds) ** 0.45))
    if units > PILOT_UNITS:
        finalists = (clone(model).set_params(units=units) for model in models[:2])
        models += _fit_in_time(finalists, problem, reserve=1)[0]
    return min(models, key=attrgetter("error_"))


def _fit_in_time(
    models: Iterable[SolvedMap], problem: Problem, reserve: int
) -> tuple[list[SolvedMap], float]:
    """Fit while the time for `reserve` more is left. Return them best first, and a fit's time."""
    fitted = []
    for model in models:
        began = time.monotonic()
        fitted.append(model.fit(problem))
        seconds = time.monotonic() - began
        if problem.options.time_left < reserve * seconds:
            break
    return sorted(fitted, key=attrgetter("error_")), seconds


def _sigmoid(x: Array) -> Array:
    """Bend like tanh, at a fifth of its cost in float64."""
    root = x * x
    root += 2.5
    return np.divide(x, np.sqrt(root, out=root), out=root)


def _window(problem: Problem, context: int) -> Window:
    block = min(round(problem.train.timescale / 8), problem.task.horizon)
    return replace(problem, context=None).window(context, block)
