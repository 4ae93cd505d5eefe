"""Line a prediction up with the truth, and walk through both in pieces that fit in cache."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from nosmooth.data import Array, as_arrays
from nosmooth.data.containers import is_list_of_records, read
from nosmooth.data.times import is_timed

Trajectories = Array | list[Array]  # (trajectory, time, channel), or a list of (time, channel)
BATCH_VALUES = 2**18


def channel_names(y: Any) -> list[Any] | None:
    """Return the names that a container gives its channels, if any."""
    return read(y[:1] if is_list_of_records(y) else y, "y")[0].names


def sample_times(y: Any) -> list[Any]:
    """Return each trajectory's index of times or step numbers, or None where it has none."""
    return [block.index for block in read(y, "y") for _ in range(block.shape[0])]


def like(y_true: Any, other: Any, name: str) -> Trajectories:
    """Return `other` as arrays with the channels of `y_true`, matched by name if both have any."""
    arrays = as_arrays(other)
    wanted, given = channel_names(y_true), channel_names(other)
    if wanted is None or given is None or wanted == given:
        return arrays
    if missing := [channel for channel in wanted if channel not in given]:
        raise ValueError(f"{name} lacks the channels {missing} of y_true; it has {given}.")
    order = [given.index(channel) for channel in wanted]
    return [a[:, order] for a in arrays] if isinstance(arrays, list) else arrays[..., order]


def align(y_true: Any, y_pred: Any, *, samples: bool = True) -> tuple[Trajectories, Trajectories]:
    """Return both as arrays with the same channels and, with `samples`, the same shapes."""
    true, pred = as_arrays(y_true), like(y_true, y_pred, "y_pred")
    if true[0].shape[1] != pred[0].shape[1]:
        raise ValueError(
            f"y_true has {true[0].shape[1]} channels and y_pred has {pred[0].shape[1]}. "
            "Pass the same channels in both, on the last axis."
        )
    if samples and len(true) != len(pred):
        raise ValueError(
            f"y_true has {len(true)} trajectories and y_pred has {len(pred)}. "
            "Pass one prediction for each trajectory."
        )
    if samples and (unequal := np.flatnonzero(lengths(true) != lengths(pred))).size:
        i = unequal[0]
        raise ValueError(
            f"Trajectory {i} has {len(true[i])} samples in y_true and {len(pred[i])} in y_pred. "
            "Predict at the times of y_true, or take both from estimator.evaluate(X, y)."
        )
    if samples:
        for i, times in enumerate(zip(sample_times(y_true), sample_times(y_pred), strict=True)):
            if all(map(is_timed, times)) and not _same_times(*times):
                raise ValueError(
                    f"Trajectory {i} of y_pred is at other times than y_true's: they start at "
                    f"{times[1][0]} and {times[0][0]}, and end at {times[1][-1]} and "
                    f"{times[0][-1]}. Take both from estimator.evaluate(X, y)."
                )
    return true, pred


def lengths(y: Trajectories) -> Array:
    """Return the number of samples in each trajectory."""
    return np.array([len(a) for a in y]) if isinstance(y, list) else np.full(*y.shape[:2])


def rows(y: Trajectories) -> Array:
    """Return every sample of every trajectory: (row, channel)."""
    return np.concatenate(y) if isinstance(y, list) else y.reshape(-1, y.shape[2])


def batches(*aligned: Trajectories) -> Iterator[list[Array]]:
    """Yield runs of equally long trajectories from each argument, as 3-D float64 arrays."""
    sizes = lengths(aligned[0])
    edges = [0, *(np.flatnonzero(np.diff(sizes)) + 1), len(sizes)]
    for first, last in itertools.pairwise(edges):
        count = max(1, BATCH_VALUES // max(1, aligned[0][first].size))
        for start in range(first, last, count):
            yield [np.asarray(y[start : min(start + count, last)], float) for y in aligned]


def moments(y: Trajectories) -> tuple[Array, Array]:
    """Return each channel's mean and deviation over its measured values; NaN if it has none."""
    count = sum((~np.isnan(batch)).sum(axis=(0, 1)) for (batch,) in batches(y))
    count = np.where(count, count, np.nan)
    mean = sum(np.nansum(batch, axis=(0, 1)) for (batch,) in batches(y)) / count
    squares = sum(np.nansum((batch - mean) ** 2, axis=(0, 1)) for (batch,) in batches(y))
    deviation = np.sqrt(squares / count)
    # Rounding in the mean leaves a constant channel a deviation of a few last digits.
    return mean, np.where(deviation <= 1e-13 * np.abs(mean), 0.0, deviation)


def scaling(y_true: Any, reference: Any = None) -> tuple[Array, Array]:
    """Return the mean and scale that standardise each channel; a constant one keeps its units."""
    true = as_arrays(y_true)
    source = true if reference is None else like(y_true, reference, "reference")
    if source[0].shape[1] != true[0].shape[1]:
        raise ValueError(
            f"y_true has {true[0].shape[1]} channels and reference has {source[0].shape[1]}. "
            "Pass the training targets as reference."
        )
    mean, deviation = moments(source)
    return np.nan_to_num(mean), np.where(deviation > 0, deviation, 1.0)


def _same_times(first: Any, second: Any) -> bool:
    """Whether two indexes of one length agree to a tenth of a step."""
    if first is second or len(first) == 1:
        return True
    if first.dtype.kind != second.dtype.kind:
        return False
    return bool(np.abs(first - second).max() <= (first[-1] - first[0]) / (10 * (len(first) - 1)))
