"""When the default has a solved map, and when that hands over to the network."""

import time
from collections.abc import Callable, Iterable
from itertools import product
from operator import attrgetter

import numpy as np
from sklearn.base import clone

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.patch_attention.solved import SolvedMap, typical_error
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import JUDGED_STEPS, WORTHWHILE
from nosmooth.architectures.window import Window
from nosmooth.data import Array

MAX_CHANNELS = 8  # in or out: the units that a system needs grow exponentially with its order
PILOT_UNITS = 300
MAX_UNITS = {"smoothing": 1500, "forecasting": 3000}  # composing asks more digits of a map
FEWEST_WINDOWS = 10  # for each unit
MEMORIES, GAINS = (0.3, 0.15), (1.0, 0.5)
# After the pilots, each round fits fewer settings with more units: how many, each in what share of
# the time and with what share of the units, and by what lead over ridge the round is earned.
ROUNDS = (2, 1 / 10, 1 / 3, 0.5), (1, 1, 1, 2)
TOLERANCES = 0.05, 0.01, 2e-3, 4e-4, 8e-5

Answer = Callable[..., Array]


def solve(problem: Problem, window: Window, rival: Architecture) -> SolvedMap | None:
    """Fit a map that reads no more than `window`, if a small one clearly beats `rival`."""
    is_small = max(problem.task.n_inputs, problem.task.n_outputs) <= MAX_CHANNELS
    if not (is_small and problem.validation) or np.isnan(problem.train.y).any():
        return None
    context = min(window.context, int(np.clip(5 * problem.train.timescale, 64, 256)))
    n_windows = len(SolvedMap(context=context).choose_window(problem).starts(problem.train))
    most = min(MAX_UNITS[problem.task.kind], n_windows // FEWEST_WINDOWS)
    most = min(most, problem.options.max_steps or most)
    if most < PILOT_UNITS:
        return None

    pilots = (
        SolvedMap(context=context, units=PILOT_UNITS, memory=memory, gain=gain)
        for memory, gain in product(MEMORIES, GAINS)
    )
    models, seconds = _fit_in_time(pilots, problem, reserve=8)
    to_beat = typical_error(problem, max(context, rival.window_.context))(rival)
    fitted = list(models)
    for count, share, size, lead in ROUNDS:
        if models[0].error_ * lead > to_beat:
            return None
        # A fit costs between the square and the cube of its units.
        affordable = (max(share * problem.options.time_left, 0) / seconds) ** 0.45
        units = int(min(size * most, affordable * models[0].units))
        if units > 1.3 * models[0].units:
            larger = (clone(model).set_params(units=units) for model in models[:count])
            models, seconds = _fit_in_time(larger, problem, reserve=4)
            fitted += models
    return min(fitted, key=attrgetter("error_"))


def choose_tolerance(solved: SolvedMap, error_of_both: Callable[[], float], alone: float) -> float:
    """Set the map's tolerance, and return the squared error that it has with the network.

    That is infinite unless it is clearly below the network's error `alone`.
    """
    errors = {}
    for tolerance in TOLERANCES:
        solved.tolerance_ = tolerance
        errors[tolerance] = error_of_both()
        if errors[tolerance] > 4 * min(errors.values()):
            break
    least = min(errors.values())
    strictest = min(tolerance for tolerance, error in errors.items() if error <= 1.2 * least)
    # New data holds rarer states. The further the map leads, the more it is trusted on those.
    solved.tolerance_ = strictest * min(5.0, (alone / max(least, 1e-20)) ** 0.25)
    return least if least < WORTHWHILE * alone else np.inf


def smooth(solved: SolvedMap, network: Answer, context: int, x: Array) -> Array:
    """Smooth by the map, and the stretches that it doubts by a `network` that reads `context`."""
    y, n_times = solved.smooth(x), x.shape[1]
    records, times = np.nonzero(np.isnan(y[:, :, 0]))
    if len(records):
        tile, span = 6 * context, min(8 * context, n_times)
        starts = (times - times % tile - context).clip(0, n_times - span)
        firsts, which = np.unique(records * n_times + starts, return_inverse=True)
        stretches = x.reshape(-1, x.shape[2])[firsts[:, None] + np.arange(span)]
        y[records, times] = network(stretches)[which, times - starts]
    return y


def forecast(solved: SolvedMap, network: Answer, past: Array, future: Array) -> Array:
    """Forecast by the map until it is in doubt, and no further than it was validated."""
    reach = min(solved.task_.horizon, JUDGED_STEPS)
    y = solved.forecast(past, future[:, :reach])
    if (doubted := np.isnan(y).any(axis=(1, 2))).any():
        others = network(past[doubted], future[doubted, :reach])
        y[doubted] = np.where(np.isnan(y[doubted]), others, y[doubted])
    if future.shape[1] > reach:
        rows = np.concatenate([past, np.concatenate([y, future[:, :reach]], axis=2)], axis=1)
        y = np.concatenate([y, network(rows, future[:, reach:])], axis=1)
    return y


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
