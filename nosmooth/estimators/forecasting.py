"""Forecast from chosen rows of records with a fitted model, reading nothing that follows them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nosmooth.data import Array
from nosmooth.data.channels import LARGEST
from nosmooth.data.gaps import gap_limit, measured_rows, pieces
from nosmooth.data.kernels import NEIGHBOURS
from nosmooth.data.parts import Part
from nosmooth.data.reports import Report
from nosmooth.data.resampling import TOLERANCE, resample
from nosmooth.estimators.calibration import Errors, within_budget
from nosmooth.estimators.calls import answer
from nosmooth.estimators.model import Model

N_ORIGINS = 1000  # forecasts that calibrate the intervals
CALIBRATED_VALUES = 2**14  # lead times × channels; any later lead has the channel's own spread


class Starts(NamedTuple):
    """Forecasts to make, one a row.

    Attributes
    ----------
    trajectories, origins : int array
        Where each starts: `origins` are the last rows read.
    past, future : float32 array
        What `Architecture.forecast` takes.
    n_missing : int array
        The rows of each past that were filled in or padded.
    truth : array or None
        What followed, in the caller's units, if it was asked for.
    """

    trajectories: Array
    origins: Array
    past: Array
    future: Array
    n_missing: Array
    truth: Array | None


def starts(
    model: Model,
    values: Array,
    steps: Array,
    chosen: Array,
    *,
    horizon: int | None = None,
    at: Array | None = None,
    size: int = 2**20,
) -> Iterator[Starts]:
    """Prepare forecasts from the `chosen` (trajectory, time), about `size` values at a time.

    They run for `horizon` steps and come with their truth, or else far enough to answer `at`.
    """
    preparation, context = model.preparation, model.architecture.window_.context
    n_outputs, kernels = len(preparation.outputs), preparation.inputs.kernels
    limit = gap_limit(preparation.max_gap, steps)
    for trajectories, rows in pieces(measured_rows(values[:, :, :n_outputs]), steps, limit):
        own = chosen[trajectories, rows]
        if not len(origins := np.flatnonzero(own.any(axis=0))):
            continue
        record, numbers = values[trajectories], np.arange(len(values))[trajectories]
        n_steps = horizon or _steps_to_cover(at - steps[rows][origins[0]])
        count = max(1, size // (len(record) * (context + n_steps) * len(kernels)))
        for batch in np.split(origins, range(count, len(origins), count)):
            keep, now = own[:, batch], steps[rows][batch, None]

            def cut(array: Array, keep: Array = keep) -> Array:
                n_times = array.shape[1] // keep.shape[1]
                return array.reshape(*keep.shape, n_times, array.shape[2])[keep]

            # A short past is padded with its first sample.
            wanted = now + np.arange(1 - context, 1)
            before = np.maximum(wanted, steps[rows.start]).ravel()
            padded = (wanted < steps[rows.start] - 0.5).sum(axis=1)
            reach = np.repeat(batch, context)
            past, gaps = resample(
                record[:, rows], steps[rows], before, kernels, reach=reach, max_gap=limit
            )
            after, known = (now + np.arange(1, n_steps + 1)).ravel(), slice(n_outputs, None)
            future = np.empty((keep.sum(), n_steps, 0), np.float32)
            if len(kernels) > n_outputs:
                filled = resample(record[:, :, known], steps, after, kernels[known])[0]
                future = preparation.readable(cut(filled), known)
            trajectory, origin = np.nonzero(keep)
            yield Starts(
                numbers[trajectory],
                rows.start + batch[origin],
                preparation.readable(cut(past)),
                future,
                (cut(gaps) >= 0.75).any(axis=2).sum(axis=1) + padded[origin],
                cut(preparation.targets(record[:, :, :n_outputs], steps, after))
                if horizon
                else None,
            )


def forecast(
    model: Model, tagged: Iterable[tuple[int, Starts]], device: str, *, may_diverge: bool = False
) -> Iterator[tuple[tuple[int, Starts], Array]]:
    """Yield the standardised forecasts of numbered `Starts`, in any order."""
    jobs = ((tag, (tag[1].past, tag[1].future)) for tag in tagged)
    return answer(model.architecture, jobs, device, may_diverge=may_diverge)


def at_leads(model: Model, start: Starts, guess: Array, leads: Array) -> Array:
    """Interpolate forecasts at `leads`, the steps after their origin."""
    n_outputs = guess.shape[2]
    if len(leads) == guess.shape[1] and np.array_equal(leads, np.arange(1, len(leads) + 1)):
        return guess
    path = np.concatenate([start.past[:, -NEIGHBOURS:, :n_outputs], guess], axis=1)
    grid = np.arange(guess.shape[1] - path.shape[1], guess.shape[1]) + 1.0
    return resample(path, grid, leads, model.answer_kernels)[0]


def last_measured(values: Array) -> Array:
    """Mark the last row of each trajectory at which any channel has a value."""
    measured = measured_rows(values)
    last = measured.shape[1] - 1 - measured[:, ::-1].argmax(axis=1)
    return measured & (np.arange(measured.shape[1]) == last[:, None])


def calibrate(
    model: Model, parts: list[Part], report: Report, device: str, deadline: float, most_rows: int
) -> tuple[Model, Errors]:
    """Size the intervals, lead by lead, from forecasts within `parts`."""
    outputs, context = model.preparation.outputs, model.architecture.window_.context
    horizon = min(model.architecture.task_.horizon, max(16, CALIBRATED_VALUES // len(outputs)))
    n_trajectories = sum(len(part.numbers) for part in parts)
    n_rows = sum(len(part.numbers) * int(part.is_judged(part.steps).sum()) for part in parts)
    size = 64 * (context + horizon) * len(model.preparation.inputs)

    def prepared() -> Iterator[tuple[int, Starts]]:
        for part in parts:
            for chunk in part.chunks(max(size, 64 * part.size // len(part.numbers))):
                ((values, steps),) = model.preparation.load(chunk, report)
                chosen = np.zeros(values.shape[:2], bool)
                if part.y is not None and n_trajectories >= N_ORIGINS / 5:
                    n_past = len(part.x.steps[part.rows(part.x)])  # start where the caller will
                    chosen[:, :n_past] = last_measured(values[:, :n_past, : len(outputs)])
                else:
                    rows = np.flatnonzero(part.is_judged(steps[:-1] + 1))
                    rows = rows[rows >= min(context, len(steps) // 2) - 1]
                    chosen[:, rows[:: n_rows // N_ORIGINS + 1]] = True
                    chosen &= measured_rows(values[:, :, : len(outputs)])
                for start in starts(model, values, steps, chosen, horizon=horizon, size=size):
                    yield 0, start

    errors, found = Errors(horizon, len(outputs)), [np.empty((0, horizon, len(outputs)), "f4")]
    for batch in within_budget(prepared(), deadline):
        for (_, start), guess in forecast(model, batch, device, may_diverge=True):
            truth = outputs.standardise(np.asarray(start.truth))
            guess = np.nan_to_num(guess, nan=LARGEST).clip(-LARGEST, LARGEST)
            errors.add(truth, guess)
            found.append(guess - truth)
        if errors.n_samples >= N_ORIGINS and errors.n_samples * horizon >= most_rows:
            break
    by_lead = list(np.concatenate(found).transpose(1, 0, 2))
    return replace(model, intervals=model.intervals.calibrated(by_lead)), errors


def _steps_to_cover(leads: Array) -> int:
    on_grid = np.abs(leads - leads.round()).max() < TOLERANCE
    return max(1, round(leads[-1])) + (0 if on_grid else NEIGHBOURS // 2)
