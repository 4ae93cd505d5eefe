"""Choose a window on held-out data, for architectures that are cheap to fit many times."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

import numpy as np
from scipy.ndimage import uniform_filter1d

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.targets import measured_mean, squared_error
from nosmooth.architectures.window import Window
from nosmooth.data import Array, Examples

Fitted = TypeVar("Fitted", bound=Architecture)

JUDGED_STEPS = 256  # of a forecast; a longer horizon adds time and little evidence
COSTLY = 256  # values in a window, from which a search ends at the first that does not help
NEGLIGIBLE = 1e-10  # a gain in squared error that is not worth needing longer records for
WORTHWHILE = 0.98  # a longer window must bring the squared error below this share of the best


def longest_context(problem: Problem) -> int:
    """Return the samples of a record that come before its horizon: all of them, in smoothing."""
    longest = problem.longest - min(problem.task.horizon, problem.longest // 2)
    return min(longest, problem.max_context or longest)


def candidate_windows(problem: Problem, limit: int) -> list[Window]:
    """Return windows of 1, 2, 4, ... samples, up to `limit` and what the data allows.

    There is only one if the user set the context, or if there is no validation data to choose by.
    """
    horizon = problem.task.horizon
    if problem.context:
        problem = replace(problem, context=min(problem.context, limit))
        return [problem.window(limit, block=horizon)]
    limit = min(limit, longest_context(problem))
    if not problem.validation:
        rows_per_input = len(problem.train.x) // problem.task.n_inputs
        return [problem.window(min(limit, rows_per_input // 8, 8), block=horizon)]
    contexts = [2**power for power in range((2 * limit // 3).bit_length())] + [limit]
    return list(dict.fromkeys(problem.window(context, block=horizon) for context in contexts))


def thinned(problem: Problem, rows: int, window: Window) -> Problem:
    """Cut the training data down to about `rows` rows, in random pieces that hold this window."""
    train, span = problem.train, window.context + window.block
    if len(train.x) <= rows:
        return problem
    length = min(problem.longest, 16 * span, max(rows, span))
    starts = train.starts(length)
    within = starts - train.bounds[np.searchsorted(train.bounds, starts, side="right") - 1]
    _, disjoint = np.unique(starts - within % length, return_index=True)
    chosen = np.random.default_rng(problem.seed).permutation(starts[disjoint])
    pieces = train.windows(chosen[: max(rows // length, 1)], length)
    return replace(problem, train=Examples.from_arrays(*pieces))


def held_out_error(
    problem: Problem, context: int, rows: int, order: float = 2
) -> Callable[[Architecture], float]:
    """Return a judge of fitted architectures that read up to `context` samples.

    Each faces the same validation spans, of about `rows` answers in all, through its own `smooth`
    or `forecast`: so the ends of a record count, and so does composition. The verdict is a
    `squared_error` of this `order`.
    """
    rng = np.random.default_rng(problem.seed)
    if problem.task.kind == "smoothing":
        length = min(problem.longest, max(4 * context, 64))
        spans = _tiles(problem.validation, min(context, length), length)
        chosen = [spans[i] for i in rng.permutation(len(spans))[: max(rows // length, 8)]]
        groups = groupby(sorted(chosen, key=lambda span: len(span[0])), lambda span: len(span[0]))
        batches = [[np.stack(part) for part in zip(*group, strict=True)] for _, group in groups]

        def error_of(model: Architecture) -> float:
            pairs = [(model.smooth(x).ravel(), y.ravel()) for x, y in batches]
            if not pairs:
                return 0.0
            prediction, y = map(np.concatenate, zip(*pairs, strict=True))
            return squared_error(prediction, y, order)

        return error_of

    steps = min(problem.task.horizon, JUDGED_STEPS, problem.longest - context)
    span = Window(context, steps, offset=context)
    x, y = span.draw_spans(problem.validation, rows // min(steps, 64), rng)
    past, future = x[:, :context], x[:, context:, problem.task.n_outputs :]
    return lambda model: squared_error(model.forecast(past, future), y, order) if len(x) else 0.0


def measure_taper(model: Architecture, problem: Problem) -> Array:
    """Trust each row of a window by its held-out error: a driven system needs a long past."""
    x, y = model.window_.draw(problem.validation, 512, np.random.default_rng(problem.seed))
    errors = measured_mean(np.square(model.predict(x) - y, dtype=float)).mean(axis=1)
    errors = uniform_filter1d(errors, 5, mode="nearest").clip(min=0) + 1e-12
    return model.window_.taper**0.25 * (errors.min() / errors) ** 2


def best_fit(
    problem: Problem, windows: list[Window], fit: Callable[[Window], Fitted], rows: int = 8192
) -> Fitted:
    """Fit the windows in turn, while there is time, and return the fit that validates best."""
    windows = [window for window in windows if len(window.starts(problem.train))]
    if len(windows) <= 1:  # where targets are so sparse that no window has one, read one sample
        return fit(windows[0] if windows else replace(problem, context=None).window(1))
    error_of = held_out_error(problem, windows[-1].context, rows)
    best, least = None, np.inf
    for window in windows:
        began = time.monotonic()
        model = fit(window)
        error = error_of(model)
        if best is None or error < WORTHWHILE * least - NEGLIGIBLE:
            best, least = model, error
        elif window.context >= 8 and window.context * problem.task.n_inputs >= COSTLY:
            break
        if problem.options.time_left < 4 * (time.monotonic() - began):  # the next one's cost
            break
    assert best is not None
    return best


def _tiles(examples: Examples, shortest: int, length: int) -> list[tuple[Array, Array]]:
    """Cover the records from end to end with spans of at most `length` that have a target."""
    spans = [
        (x[start : start + length], y[start : start + length])
        for x, y in examples.records()
        if len(x) >= shortest
        for start in np.linspace(0, max(len(x) - length, 0), -(-len(x) // length), dtype=int)
    ]
    return [(x, y) for x, y in spans if not np.isnan(y).all()]
