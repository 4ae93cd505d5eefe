"""Distances between the long-run statistics of a rollout and of the truth.

Chaos parts any forecast from the truth, so these compare distributions and not samples. The two
arguments may differ in length. Each distance has a floor set by the amount of data: measure it
between two independent true runs.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal, special, stats
from scipy.spatial.distance import cdist

from nosmooth.data import Array, as_arrays
from nosmooth.metrics.alignment import Trajectories, align, batches, lengths, moments, rows, scaling

WEAKEST_DIRECTION = 0.01  # of the strongest one's deviation: whitening stops here, short of noise


def wasserstein_distance(y_true: Any, y_pred: Any, *, pooled: bool = False) -> float:
    """Return the Wasserstein-1 distance between the values visited, in deviations of the truth.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    pooled : bool, default=False
        Compare one distribution of all channels' values, as suits a field. By default the
        distance is averaged over channels.
    """
    true, pred = (rows(y) for y in align(y_true, y_pred, samples=False))
    if not np.isfinite(pred).all():
        return np.inf
    if pooled:
        true, pred = true.reshape(-1, 1), pred.reshape(-1, 1)
    distances = [
        _wasserstein(values[~np.isnan(values)], guesses) / scale
        for values, guesses, scale in zip(true.T, pred.T, scaling(true)[1], strict=True)
        if not np.isnan(values).all()
    ]
    return float(np.mean(distances))


def state_space_kl(
    y_true: Any,
    y_pred: Any,
    *,
    bandwidth: float = 1.0,
    n_samples: int = 2000,
    random_state: int | None = 0,
) -> float:
    """Return the Kullback–Leibler divergence KL(truth ‖ rollout) between the states visited.

    Each density is a mixture of Gaussians centred on the states, and the divergence is a Monte
    Carlo mean, as in ``dysts.metrics.estimate_kl_divergence``.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    bandwidth : float, default=1.0
        The width of each Gaussian, in deviations of the truth.
    n_samples : int, default=2000
        The Monte Carlo samples, and the most states that each mixture keeps.
    random_state : int or None, default=0
    """
    true, pred = (rows(y) for y in align(y_true, y_pred, samples=False))
    if not np.isfinite(pred).all():
        return np.inf
    mean, scale = scaling(true)
    true = true[~np.isnan(true).any(axis=1)]
    if not len(true):
        raise ValueError("No sample of y_true has every channel measured. Pass fewer channels.")
    p, q = ((y[_spread(len(y), n_samples)] - mean) / (scale * bandwidth) for y in (true, pred))
    rng = np.random.default_rng(random_state)
    samples = p[np.arange(n_samples) % len(p)] + rng.standard_normal((n_samples, p.shape[1]))
    log_p, log_q = (
        special.logsumexp(-cdist(samples, centres, "sqeuclidean") / 2, axis=1, b=1 / len(centres))
        for centres in (p, q)
    )
    return float(np.mean(log_p - log_q))


def power_spectrum(y: Any, segment: int | None = None, *, window: str = "hann") -> Array:
    """Return each channel's Welch spectrum, over half-overlapping segments that have no gap.

    Parameters
    ----------
    y : array, DataFrame, DataArray or list of records
    segment : int, optional
        Samples in a segment: by default at most 1,024, and few enough to average 32 segments.
    window : str, default="hann"
        A taper known to `scipy.signal.get_window`.

    Returns
    -------
    array of shape (segment // 2 + 1, channels)
        At the frequencies ``numpy.fft.rfftfreq(segment, dt)``, with each channel's mean removed.
    """
    arrays = as_arrays(y)
    segment = segment or default_segment(arrays)
    mean, taper = moments(arrays)[0], signal.get_window(window, segment)
    power, count = np.zeros((len(mean), segment // 2 + 1)), np.zeros(len(mean))
    for (batch,) in batches(arrays):
        if batch.shape[1] >= segment:
            pieces = sliding_window_view(batch - mean, segment, axis=1)[:, :: max(1, segment // 2)]
            spectra = np.abs(fft.rfft(pieces * taper)) ** 2  # (record, piece, channel, frequency)
            power += np.nansum(spectra, axis=(0, 1))
            count += (~np.isnan(spectra[..., 0])).sum(axis=(0, 1))
    if not count.all():
        raise ValueError(
            f"Channel {count.argmin()} has no run of {segment} samples without a gap. "
            "Pass a smaller segment."
        )
    return power.T / (count * (taper**2).sum())


def spectral_hellinger(
    y_true: Any,
    y_pred: Any,
    *,
    segment: int | None = None,
    window: str = "hann",
    n_frequencies: int | None = None,
) -> float:
    """Return the Hellinger distance between normalised power spectra, averaged over channels.

    It is 0 for equal spectra, and 1 for spectra with no frequency in common or a rollout that is
    not finite.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    segment, window
        As in `power_spectrum`.
    n_frequencies : int, optional
        Compare only this many of the lowest frequencies.
    """
    true, pred = align(y_true, y_pred, samples=False)
    if not np.isfinite(rows(pred)).all():
        return 1.0
    segment = segment or default_segment(true, pred)
    spectra = (power_spectrum(y, segment, window=window)[:n_frequencies] for y in (true, pred))
    p, q = (power + np.finfo(float).tiny for power in spectra)  # a constant channel counts as flat
    overlap = np.sqrt(p / p.sum(axis=0) * (q / q.sum(axis=0))).sum(axis=0)
    return float(np.sqrt(np.clip(1 - overlap, 0, None)).mean())


def delay_distance(
    y_true: Any,
    y_pred: Any,
    *,
    n_delays: int = 6,
    lag: int | None = None,
    n_samples: int = 20_000,
    random_state: int | None = 0,
) -> float:
    """Return the sliced Wasserstein-1 distance between delay vectors, averaged over channels.

    Noise with the truth's histogram and spectrum fails this test. Each channel's delay vectors are
    whitened by the truth's covariance, which brings out the slopes and curvatures in which a
    deterministic signal is far from Gaussian.

    Parameters
    ----------
    y_true, y_pred : array, DataFrame, DataArray or list of records
    n_delays : int, default=6
        Samples in a delay vector.
    lag : int, optional
        Steps between them. By default a vector spans about twice the time in which the truth's
        autocorrelation halves.
    n_samples : int, default=20000
        The most vectors to take from each argument.
    random_state : int or None, default=0
        Seeds the 32 directions along which the distributions are compared.
    """
    true, pred = align(y_true, y_pred, samples=False)
    if not np.isfinite(rows(pred)).all():
        return np.inf
    offsets = np.arange(n_delays) * (lag or _default_lag(true, pred, n_delays))
    starts = [_delay_starts(y, offsets[-1], n_samples)[:, None] + offsets for y in (true, pred)]
    directions = np.random.default_rng(random_state).standard_normal((32, n_delays))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    distances: list[float] = []
    for values, guesses in zip(rows(true).T, rows(pred).T, strict=True):
        p, q = values[starts[0]].astype(float), guesses[starts[1]].astype(float)
        p = p[~np.isnan(p).any(axis=1)]
        if len(p) <= n_delays:
            raise ValueError(
                f"y_true has only {len(p)} delay vectors without a gap in channel "
                f"{len(distances)}. Pass longer records, or a smaller n_delays or lag."
            )
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(p.T)))
        floor = WEAKEST_DIRECTION**2 * variances[-1] or 1.0
        slices = directions @ (axes / np.sqrt(np.maximum(variances, floor))) @ axes.T
        size = min(len(p), len(q))
        p, q = (np.sort(slices @ y.T)[:, _spread(len(y), size)] for y in (p, q))
        distances.append(np.abs(p - q).mean())
    return float(np.mean(distances))


def phase_randomize(y: Any, random_state: int | None = None) -> Trajectories:
    """Return noise with the values and nearly the spectra of `y`, but none of its dynamics.

    Each trajectory's Fourier phases are turned at random, alike in all channels, and its own
    values are then put back in the rank order of the result. This is the rollout that a test of
    dynamics should fail. The answer is a 3-D array, or a list of arrays if lengths differ.
    """
    arrays, rng = as_arrays(y), np.random.default_rng(random_state)
    surrogates: list[Array] = []
    for (batch,) in batches(arrays):
        if np.isnan(batch).any():
            raise ValueError("y has missing values. Pass the runs between its gaps as a list.")
        modes = fft.rfft(batch - batch.mean(axis=1, keepdims=True), axis=1)
        turns = np.exp(2j * np.pi * rng.random((*modes.shape[:2], 1)))
        noise = fft.irfft(modes * turns, batch.shape[1], axis=1)
        np.put_along_axis(noise, noise.argsort(axis=1), np.sort(batch, axis=1), axis=1)
        surrogates.extend(noise)
    return surrogates if isinstance(arrays, list) else np.stack(surrogates)


def default_segment(*arguments: Trajectories) -> int:
    """Return the length of a Welch segment that suits all of `arguments`."""
    sizes = [lengths(y) for y in arguments]
    return int(min(min(1024, n.max(), max(n.sum() // 16, 16)) for n in sizes))


def _wasserstein(p: Array, q: Array) -> float:
    if len(p) != len(q):
        return stats.wasserstein_distance(p, q)
    return np.abs(np.sort(p) - np.sort(q)).mean(dtype=float)  # the same, many times faster


def _default_lag(true: Trajectories, pred: Trajectories, n_delays: int) -> int:
    sample = rows(true)[: 2**20 // true[0].shape[1]]
    mean, scale = scaling(sample)
    sample = np.nan_to_num((sample - mean) / scale)
    power = (np.abs(fft.rfft(sample, 2 * len(sample), axis=0)) ** 2).sum(axis=1)
    covariance = fft.irfft(power)
    halved = int(np.argmax(covariance <= covariance[0] / 2))
    span = min(2 * halved, default_segment(true, pred) // 2)
    return max(1, round(span / n_delays))


def _delay_starts(y: Trajectories, span: int, count: int) -> Array:
    """Return up to `count` evenly spread rows that have `span` more after them in their record."""
    sizes = lengths(y)
    starts = np.flatnonzero(np.arange(sizes.sum()) + span < np.repeat(sizes.cumsum(), sizes))
    if not len(starts):
        raise ValueError(
            f"A delay vector spans {span + 1} samples and the longest record has {sizes.max()}. "
            "Pass longer records, or a smaller n_delays or lag."
        )
    return starts[_spread(len(starts), count)]


def _spread(length: int, count: int) -> Array:
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(int)
