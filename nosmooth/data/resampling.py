"""Estimate records at other times, which both fills their gaps and changes their grid."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nosmooth.data.examples import Array
from nosmooth.data.kernels import NEIGHBOURS, distinct_rows, is_dense, noise_probes, weights
from nosmooth.data.times import usual_spacing

TOLERANCE = 1e-6  # steps
RISKY_GAIN = 10  # of noise, from which an estimate is checked against a gentler one
UNNOTICED = 5e-4  # noise, as a share of the neighbours' spread, that clean data can seem to have
BATCH = 2**14  # estimates made at once


def resample(
    values: Array,
    steps: Array,
    targets: Array,
    kernels: Array,
    *,
    reach: Array | None = None,
    max_gap: float = np.inf,
) -> tuple[Array, Array]:
    """Estimate (trajectory, time, channel) `values`, measured at `steps`, at the `targets`.

    A measured value at a target is returned untouched, unless the samples are dense.

    Parameters
    ----------
    kernels : array of shape (channel, 3)
        From `choose_kernels`.
    reach : int array like `targets`, optional
        The last row that each estimate may read.
    max_gap : float
        No estimate reads across a longer gap.

    Returns
    -------
    estimates : array of shape (trajectory, target, channel)
        NaN only where there is no value to read. It may be `values` itself.
    gaps : array of the same shape
        The number of steps missing around each estimate: 0 within half a step of a sample.
    """
    rows = last_row(steps, targets)
    reach = np.full(len(targets), len(steps) - 1) if reach is None else reach
    dense = is_dense(usual_spacing(steps))
    exact = (rows >= 0) & (rows <= reach) & (targets - steps[rows] < TOLERANCE) & (not dense)
    unmoved = len(rows) == len(steps) and np.array_equal(rows, np.arange(len(steps)))
    estimates = values if unmoved else values[:, rows]
    if exact.all() and not np.isnan(estimates).any():
        return estimates, np.broadcast_to(np.float32(0), estimates.shape)

    estimates, gaps = estimates.astype(float), np.zeros(estimates.shape, np.float32)
    for channels, measured in _alike(values, kernels):
        series = np.moveaxis(values[:, :, channels], 2, 0).reshape(-1, measured.size)
        samples = _Samples(measured, steps, max_gap)
        needed = np.flatnonzero(~(exact & measured[:, rows]))
        batch = min(BATCH, max(1, 8 * BATCH // len(series)))
        for done in range(0, len(needed), batch):
            trajectory, target = np.divmod(needed[done : done + batch], len(targets))
            at = targets[target]
            near, usable, gap = samples.nearest(trajectory, at, rows[target], reach[target])
            lags = np.where(usable, steps[near % len(steps)] - at[:, None], 1e3)
            lags, first, which = distinct_rows(lags.round(9))
            neighbours = series[:, near.T].astype(float)
            found = _krige(neighbours, kernels[channels[0]], lags, usable[first], which, dense)
            found[:, ~usable.any(axis=1)] = np.nan
            if len(measured) < len(values):
                trajectory = np.arange(len(values))[:, None]
            where = (trajectory, target, channels[:, None, None])
            estimates[where], gaps[where] = found.reshape(len(channels), -1, len(at)), gap
    return estimates, gaps


def last_row(steps: Array, targets: Array) -> Array:
    """Return the last row at or before each target; -1 if there is none."""
    return np.searchsorted(steps, targets + TOLERANCE) - 1


def nearest_row(steps: Array, targets: Array) -> Array:
    """Return the row within half a step of each target that is nearest, or else `last_row`."""
    before = last_row(steps, targets)
    after = np.minimum(before + 1, len(steps) - 1)
    behind = np.where(before < 0, np.inf, targets - steps[before])
    return np.where(steps[after] - targets < np.minimum(behind, 0.5), after, before)


def _alike(values: Array, kernels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield channels that can share weights, and the (trajectory, time) where they are measured.

    One trajectory stands for all of them if none has a gap.
    """
    measured = ~np.isnan(np.moveaxis(values, 2, 0))
    alike = defaultdict(list)
    for channel, kernel in enumerate(kernels):
        alike[kernel.tobytes(), measured[channel].tobytes()].append(channel)
    for channels in alike.values():
        marks = measured[channels[0]]
        yield np.array(channels), marks[:1] if marks.all() else marks


def _krige(
    neighbours: Array, kernel: Array, lags: Array, usable: Array, which: Array, dense: bool
) -> Array:
    """Estimate from (series, neighbour, target) values, with each target's `lags` at `which`.

    In a long gap or past an end, a kernel that suits clean data multiplies noise a hundredfold.
    There its lead over a gentle kernel is kept only if the neighbours' noise cannot explain it.
    """
    shares = weights(kernel, lags, usable, dense)
    found = _combine(neighbours, shares[which].T)
    if len(risky := np.flatnonzero(np.linalg.norm(shares, axis=1)[which] > RISKY_GAIN)):
        patterns, which = np.unique(which[risky], return_inverse=True)
        lags, usable, neighbours = lags[patterns], usable[patterns], neighbours[:, :, risky]
        gentle = weights(np.maximum(kernel, [0, 0, 1e-2]), lags, usable, dense)
        safe = _combine(neighbours, gentle[which].T)
        probes = noise_probes(kernel, lags, usable)[which]
        noise = np.einsum("tpn,snt->spt", probes, neighbours - neighbours[:, :1])
        gain = np.square(shares[patterns] - gentle).sum(axis=1)[which]
        excess = np.square(noise).mean(axis=1) - UNNOTICED**2 * neighbours.var(axis=1)
        lead, doubt = found[:, risky] - safe, 9 * gain * excess.clip(min=0)
        found[:, risky] = safe + lead * lead**4 / (lead**4 + doubt**2 + 1e-300)
    return found


def _combine(neighbours: Array, shares: Array) -> Array:
    """Weigh (series, neighbour, target) values, overshooting by at most half of their range."""
    low, high = neighbours.min(axis=1), neighbours.max(axis=1)
    found = low + np.einsum("snt,nt->st", neighbours - low[:, None], shares)
    return np.clip(found, low - (high - low) / 2, high + (high - low) / 2)


class _Samples:
    """The measured samples of one channel, numbered through all its trajectories."""

    def __init__(self, measured: Array, steps: Array, max_gap: float) -> None:
        self.n_times = len(steps)
        self.places = np.flatnonzero(measured) if measured.any() else np.zeros(1, int)
        self.before = np.concatenate([[0], np.cumsum(measured)])
        trajectory, row = np.divmod(self.places, self.n_times)
        self.steps = steps[row]
        breaks = (np.diff(trajectory) > 0) | (np.diff(self.steps) > max_gap + 1.5)
        self.run = np.concatenate([[0], np.cumsum(breaks)])
        self.run_bounds = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(self.places)]])

    def nearest(
        self, trajectory: Array, at: Array, row: Array, reach: Array
    ) -> tuple[Array, Array, Array]:
        """Return each target's neighbours as flat rows, which are usable, and the gap it is in."""
        offset = trajectory * self.n_times
        first, stop = self.before[offset], self.before[offset + reach + 1]
        after = np.minimum(self.before[offset + row + 1], stop)
        behind = np.where(after > first, at - self.steps.take(after - 1, mode="clip"), np.inf)
        ahead = np.where(after < stop, self.steps.take(after, mode="clip") - at, np.inf)
        distance = np.minimum(behind, ahead)
        gap = np.where(np.isinf(behind + ahead), distance, behind + ahead - 1)

        run = self.run.take(after - (behind <= ahead), mode="clip")
        first = np.maximum(first, self.run_bounds[run])
        stop = np.minimum(stop, self.run_bounds[run + 1])
        start = np.maximum(first, np.minimum(after - NEIGHBOURS // 2, stop - NEIGHBOURS))
        near = start[:, None] + np.arange(NEIGHBOURS)
        usable = (near < stop[:, None]) & np.isfinite(distance)[:, None]
        near = self.places.take(np.minimum(near, stop[:, None] - 1), mode="clip")
        return near, usable, np.where(distance <= 0.5 + TOLERANCE, 0, gap)
