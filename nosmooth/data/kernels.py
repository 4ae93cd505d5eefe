"""How a channel varies between samples, as a covariance that is chosen from its training values.

A kernel is a row (shape, length, roughness). The value at any time is estimated from its nearest
samples by kriging. For a clean, smooth channel that is as exact as a spline of high degree; for a
noisy or abrupt one it tends to linear interpolation, and so amplifies nothing.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from nosmooth.data.examples import Array

NEIGHBOURS = 12
SHAPES = (
    lambda lag: np.exp(-lag),  # steps and random walks
    lambda lag: (1 + lag) * np.exp(-lag),  # kinks
    lambda lag: 1 / (1 + lag**2),  # solutions of smooth equations
    lambda lag: np.exp(-(lag**2)),  # band-limited signals
)
LENGTHS = (2.0, 3.5, 6.0, 10.0, 18.0, 40.0, 150.0)
ROUGHNESSES = (1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
KERNELS = np.array(list(product(range(len(SHAPES)), LENGTHS, ROUGHNESSES)))
NEARLY_LINEAR = np.array([0, 150.0, 1e-10])

# A kernel is judged on 17 samples: on one that is missing, the middle of five, and the next one.
TRIALS = ((8, np.r_[2:8, 9:15]), (8, np.r_[0:6, 11:17]), (12, np.r_[0:12]))


def weights(kernel: Array, lags: Array, usable: Array, dense: bool) -> Array:
    """Return the weights of samples that lie at `lags` (..., neighbour) steps from a target.

    The weights sum to one, and are zero where not `usable`. `dense` samples, much nearer together
    than a step, are averaged. `kernel` may be several (kernel, 3) of one shape, for one target.
    """
    shape = SHAPES[int(kernel.flat[0])]
    length, roughness = kernel[..., 1, None, None], kernel[..., 2, None, None]

    def covariance(lag: Array) -> Array:
        # The rough part lasts a step: it is kept at a sample and is linear between two.
        return shape(lag / length) + roughness * np.maximum(1 - lag, 0)

    among = covariance(np.abs(lags[..., :, None] - lags[..., None, :]))
    among *= usable[..., :, None] & usable[..., None, :]
    noise = roughness * (1 if dense else 1e-2) + ~usable[..., None]
    toward = covariance(np.abs(lags[..., None])) * usable[..., None]
    found = np.linalg.solve(among + noise * np.eye(lags.shape[-1]), toward)[..., 0]
    # Far from any sample, the estimate returns to the mean of the nearest ones.
    share = usable / np.maximum(usable.sum(axis=-1, keepdims=True), 1)
    return found + (1 - found.sum(axis=-1, keepdims=True)) * share


def noise_probes(kernel: Array, lags: Array, usable: Array) -> Array:
    """Return the two unit weightings (..., 2, neighbour) that best cancel a kernel's signals."""
    among = SHAPES[int(kernel[0])](np.abs(lags[..., :, None] - lags[..., None, :]) / kernel[1])
    among = np.where(usable[..., :, None] & usable[..., None, :], among, np.eye(lags.shape[-1]))
    return np.linalg.eigh(among).eigenvectors[..., :2].mT * usable[..., None, :]


def choose_kernels(values: Array, steps: Array) -> Array:
    """Return the kernel that best restores hidden samples, for each of (row, channel) `values`."""
    chosen = []
    solved: set[tuple[float, ...]] = set()  # bounds the work on irregular data
    for channel in values.T:
        measured = np.flatnonzero(~np.isnan(channel))
        starts = np.arange(0, len(measured) - 16, len(measured) // 1024 + 1)
        rows = measured[starts[:, None] + np.arange(17)]
        rows = rows[np.ptp(steps[rows], axis=1) < 1000]  # within one record
        lags = (steps[rows] - steps[rows[:, :1]]).round(6)

        # Windows with the same spacings share their weights, so the commonest come first.
        patterns, first, which = distinct_rows(lags)
        errors, n_judged = np.zeros((len(TRIALS), len(KERNELS))), 0
        for pattern in np.argsort(-np.bincount(which), kind="stable")[:32]:
            key = tuple(patterns[pattern])
            if n_judged >= 128 or (len(solved) >= 128 and key not in solved):
                break
            solved.add(key)
            windows = channel[rows[which == pattern]]
            windows = windows[:: len(windows) // 256 + 1]
            errors += np.abs(_misses(key) @ (windows - windows[:, 8:9]).T).sum(axis=2)
            n_judged += len(windows)
        if errors.all():
            chosen.append(KERNELS[np.log(errors).sum(axis=0).argmin()])
        else:
            chosen.append(chosen[-1] if len(first) and not n_judged and chosen else NEARLY_LINEAR)
    return np.array(chosen)


def distinct_rows(rows: Array) -> tuple[Array, Array, Array]:
    """Return the distinct rows, where each first occurs, and which of them each row is."""
    # Sorting one number a row is far quicker than sorting rows.
    keys = (rows * np.cbrt(np.arange(rows.shape[1]) * np.pi + np.e)).sum(axis=1)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], first, which


def is_dense(spacing: float) -> bool:
    """Whether samples this many steps apart are averaged on their way to the grid."""
    return spacing < 0.6


@lru_cache(maxsize=128)
def _misses(steps: tuple[float, ...]) -> Array:
    """Return the (trial, kernel, sample) maps from a window to each kernel's error."""
    at = np.array(steps)
    dense = is_dense(at[-1] / 16)
    maps = np.zeros((len(TRIALS), len(KERNELS), len(at)))
    for trial, (target, known) in enumerate(TRIALS):
        usable = np.ones(NEIGHBOURS, bool)
        by_shape = np.split(KERNELS, len(SHAPES))
        found = [weights(kernels, at[known] - at[target], usable, dense) for kernels in by_shape]
        maps[trial][:, known] = np.concatenate(found)
        maps[trial][:, target] = -1
    return maps
