"""Smooth records on any grid with a fitted model, and measure its errors on held-out parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from nosmooth.data import Array
from nosmooth.data.gaps import gap_limit, measured_rows, pieces
from nosmooth.data.parts import Part
from nosmooth.data.reports import Report
from nosmooth.data.resampling import last_row, nearest_row, resample
from nosmooth.estimators.calibration import Errors, within_budget
from nosmooth.estimators.calls import answer
from nosmooth.estimators.model import Model

GAP_CASES = np.array([0, 1, 2, 4, 8])  # intervals are calibrated in gaps of up to these lengths
# Gaps of each length, far enough apart to be felt one at a time.
PUNCHED = np.concatenate([[False] * 16 + [True] * length for length in (1, 2, 1, 4, 2, 8)])


class Request(NamedTuple):
    """(trajectory, time, channel) `values` at `steps`, to be smoothed at the steps `at`."""

    values: Array
    steps: Array
    at: Array


def smooth(model: Model, requests: list[Request], device: str) -> list[tuple[Array, Array]]:
    """Return each request's standardised answer, and the interval's case at each of its rows.

    In a gap that is too long to fill, the answer is the training mean.
    """
    preparation = model.preparation
    kernels = model.answer_kernels
    shapes = [(len(request.values), len(request.at)) for request in requests]
    answers = [np.zeros((*shape, len(kernels)), np.float32) for shape in shapes]
    cases = [np.full(shape, len(GAP_CASES), np.int8) for shape in shapes]

    def jobs() -> Iterator[tuple[tuple, tuple[Array]]]:
        for i, (values, steps, at) in enumerate(requests):
            limit = gap_limit(preparation.max_gap, steps)
            for trajectories, rows in pieces(measured_rows(values), steps, limit):
                rows = _with_margins(rows, steps, limit, preparation.causal)
                x, gaps, grid = preparation.regrid(values[trajectories, rows], steps[rows], limit)
                first = steps[rows.start] - 0.5 if rows.start else -np.inf
                last = steps[rows.stop - 1] + 0.5 if rows.stop < len(steps) else np.inf
                asked = slice(*np.searchsorted(at, [first, last]))
                nearest = np.maximum(last_row(grid, at[asked] + 0.499), 0)
                cases[i][trajectories, asked] = _cases(gaps, preparation.causal)[:, nearest]
                reach = None
                if preparation.causal:  # the grid's rows that were made from no later sample
                    made_from, known = nearest_row(steps, grid), last_row(steps, at[asked])
                    reach = np.clip(np.searchsorted(made_from, known, "right") - 1, 0, nearest)
                yield (i, trajectories, asked, grid, reach), (x,)

    for (i, trajectories, asked, grid, reach), y in answer(model.architecture, jobs(), device):
        at = requests[i].at[asked]
        answers[i][trajectories, asked] = resample(y, grid, at, kernels, reach=reach)[0]
    return list(zip(answers, cases, strict=True))


def calibrate(
    model: Model, parts: list[Part], report: Report, device: str, deadline: float, most_rows: int
) -> tuple[Model, Errors]:
    """Size the intervals on `parts` as they are, and on some of them with gaps punched in."""
    n_outputs = len(model.preparation.outputs)
    size = 2**10 * (len(model.preparation.inputs) + n_outputs)
    chunks = (chunk for part in parts for chunk in part.chunks(size))
    found: list[list[Array]] = [[np.empty((0, n_outputs), np.float32)] for _ in GAP_CASES]
    errors = Errors(1, n_outputs)
    for batch in within_budget(chunks, deadline):
        requests, truths = [], []
        for part in batch:
            (values, steps), (y, y_steps) = model.preparation.load(part, report)
            judged = part.is_judged(y_steps)
            if len(steps) and judged.any():
                requests.append(Request(values, steps, y_steps[judged]))
                truths.append(model.preparation.outputs.standardise(y[:, judged]))
        punched = [_punch(request) for request in requests[:2] if errors.n_samples < 2**13]
        results = smooth(model, requests + punched, device)
        for i, ((guess, cases), truth) in enumerate(zip(results, truths * 2, strict=False)):
            as_given = i < len(requests)
            if as_given:
                errors.add(truth.reshape(-1, 1, n_outputs), guess.reshape(-1, 1, n_outputs))
            for case in range(0 if as_given else 1, len(GAP_CASES)):
                found[case].append((guess - truth)[cases == case])
        if errors.n_samples >= most_rows:
            break
    intervals = model.intervals.calibrated([np.concatenate(case) for case in found], growth=1.05)
    return replace(model, intervals=intervals), errors


def _with_margins(rows: slice, steps: Array, limit: float, causal: bool) -> slice:
    """Extend a piece over the short gaps at a record's ends."""
    reach = steps[rows.stop - 1] + limit + 0.5
    if causal:  # nobody knows yet how long a gap will last
        return slice(rows.start, int(np.searchsorted(steps, reach)))
    start = 0 if steps[rows.start] - steps[0] <= limit + 0.5 else rows.start
    return slice(start, len(steps) if steps[-1] <= reach else rows.stop)


def _cases(gaps: Array, causal: bool) -> Array:
    """Class each row by the longest gap of its channels, or by half of one that it adjoins.

    The second kind is negative: it gets that case's interval, but has no say in its width. What
    lies beyond the ends counts as a gap.
    """
    is_broadcast = not any(gaps.strides)  # of one zero, so one trajectory stands for all
    longest = np.minimum((gaps[:1, :, :1] if is_broadcast else gaps).max(axis=2), 2 * GAP_CASES[-1])
    edges = {"origin": 2 if causal else 0, "mode": "constant", "cval": GAP_CASES[-1]}
    around = maximum_filter1d(longest, 5, axis=1, **edges)
    own, adjoining = (np.searchsorted(GAP_CASES, gap - 0.75) for gap in (longest, around / 2))
    return np.where(adjoining > own, -adjoining, own)


def _punch(request: Request) -> Request:
    n_trajectories, n_times, _ = request.values.shape
    places = np.arange(n_times) + 37 * np.arange(n_trajectories)[:, None]
    holes = PUNCHED[places % len(PUNCHED), None]
    return request._replace(values=np.where(holes, np.nan, request.values))
