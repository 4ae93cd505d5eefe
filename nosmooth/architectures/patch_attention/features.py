"""Random smooth functions of a window, for a readout that is solved exactly."""

from typing import NamedTuple, Self

import numpy as np

from nosmooth.architectures.window import Window
from nosmooth.data import Array

N_BENDS, N_FILTERS, N_AXES = 3, 28, 256


class Features(NamedTuple):
    """Sigmoid units, a window's principal coordinates, and the constant 1, all in float64.

    A unit reads filtered channels, and filtered bends of them: what is hidden often integrates a
    power of what is measured.
    """

    bends: Array
    bend_offsets: Array
    filters: Array
    weights: Array
    offsets: Array
    axes: Array
    centre: Array  # about their mean, sums of features lose far fewer digits

    @classmethod
    def draw(
        cls,
        window: Window,
        x: Array,
        units: int,
        memory: float,
        gain: float,
        rng: np.random.Generator,
    ) -> Self:
        """Give each unit smooth weights, which fade with distance from a sample that is asked."""
        n_inputs = x.shape[2]
        bends = rng.standard_normal((N_BENDS, n_inputs)) / n_inputs**0.5
        bend_offsets = rng.normal(0, 0.7, (N_BENDS, 1))
        times, reach = np.arange(window.context)[:, None], memory * window.context
        foci = np.linspace(0, window.context, 3) if window.is_dense else [window.offset]
        smoothing = np.exp(-8 * ((times - times.T) / reach) ** 2)
        shapes = [smoothing * np.exp(-abs(times - focus) / reach) for focus in foci]
        filters = np.linalg.svd(np.hstack(shapes), full_matrices=False)[0][:, :N_FILTERS]
        size = n_inputs + N_BENDS, window.context, units // len(foci)
        parts = [filters.T @ shape @ rng.standard_normal(size) for shape in shapes]
        weights = np.concatenate(parts, axis=2).reshape(-1, len(foci) * size[2])

        inputs = _filtered(x, bends, bend_offsets, filters) @ weights
        scale = gain / max(inputs.std(axis=0).mean(), 1e-6)
        # Each unit bends near a window of its own.
        offsets = rng.uniform(-1, 1, inputs.shape[1]) - scale * _one_of_each(inputs, rng)
        rows = x.reshape(len(x), -1).astype(float)
        axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:N_AXES].T
        centre = np.zeros(len(offsets) + axes.shape[1] + 1)
        features = cls(bends, bend_offsets, filters, scale * weights, offsets, axes, centre)
        centre[:-1] = features(x)[:, :-1].mean(axis=0)
        return features

    def __call__(self, x: Array) -> Array:
        """Map (window, time, inputs) to (window, feature)."""
        features, units = np.empty((len(x), len(self.centre))), len(self.offsets)
        inputs = _filtered(x, self.bends, self.bend_offsets, self.filters) @ self.weights
        inputs += self.offsets
        _sigmoid(inputs, out=features[:, :units])
        features[:, units:-1] = x.reshape(len(x), -1) @ self.axes
        features[:, -1] = 1
        features -= self.centre
        return features


def _filtered(x: Array, bends: Array, offsets: Array, filters: Array) -> Array:
    channels = x.mT.astype(float)
    signals = np.concatenate([channels, 0.3 * _sigmoid(bends @ channels + offsets)], axis=1)
    return (signals.reshape(-1, x.shape[1]) @ filters).reshape(len(x), -1)


def _one_of_each(columns: Array, rng: np.random.Generator) -> Array:
    return columns[rng.integers(len(columns), size=columns.shape[1]), np.arange(columns.shape[1])]


def _sigmoid(x: Array, out: Array | None = None) -> Array:
    """Bend like tanh, at a fifth of its cost in float64."""
    root = np.square(x, out=out)
    root += 2.5
    return np.divide(x, np.sqrt(root, out=root), out=root)
