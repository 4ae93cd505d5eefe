"""Split trajectories at their long gaps, and lay a uniform grid over each piece."""

from collections.abc import Iterator

import numpy as np

from nosmooth.data.examples import Array
from nosmooth.data.kernels import distinct_rows
from nosmooth.data.limits import check_memory
from nosmooth.data.resampling import TOLERANCE
from nosmooth.data.times import usual_spacing

DEFAULT_MAX_GAP = 10  # missing samples


def gap_limit(max_gap: float | None, steps: Array) -> float:
    """Return the longest gap that is filled, in steps. The default stretches on a coarse grid."""
    return DEFAULT_MAX_GAP * max(1, usual_spacing(steps)) if max_gap is None else max_gap


def measured_rows(values: Array) -> Array:
    """Return the (trajectory, time) at which any channel has a value."""
    missing = np.isnan(values)
    return np.asarray(~missing.all(axis=2)) if missing.any() else np.ones(values.shape[:2], bool)


def pieces(measured: Array, steps: Array, limit: float) -> Iterator[tuple[Array | slice, slice]]:
    """Yield (trajectories, rows) from one measured row to another, with no gap above `limit`.

    `measured` is (trajectory, time). Trajectories that have a piece in common come together.
    """
    complete = measured.all()
    trajectory, row = np.nonzero(measured[:1] if complete else measured)
    if not len(row):
        return
    # Half a step of jitter is not a missing sample.
    breaks = np.flatnonzero((np.diff(trajectory) > 0) | (np.diff(steps[row]) > limit + 1.5)) + 1
    firsts, lasts = np.append(0, breaks), np.append(breaks, len(row)) - 1
    spans = np.column_stack([row[firsts], row[lasts] + 1])
    if complete:
        yield from ((slice(None), slice(*span)) for span in spans.tolist())
        return
    spans, _, which = distinct_rows(spans)
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for span, group in zip(spans.tolist(), groups, strict=True):
        yield trajectory[firsts[group]], slice(*span)


def grid_over(steps: Array, values_per_step: int) -> Array:
    """Return whole steps from the first of `steps` to the one nearest the last."""
    n_steps = int(steps[-1] - steps[0] + 0.5 - TOLERANCE) + 1
    check_memory(
        8 * n_steps * values_per_step,
        f"A record of {n_steps:,} steps",
        "Check that its times are in the units of dt, lower max_gap, or pass it in shorter parts",
    )
    return steps[0] + np.arange(n_steps)
