"""When the default has a solved map, and when that hands over to the network."""

import time
from collections.abc import Callable, Iterable
from itertools import product
from operator import attrgetter

import numpy as np
from sklearn.base import clone

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.patch_attention.solved import SolvedMap
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import JUDGED_STEPS, WORTHWHILE, held_out_error
from nosmooth.architectures.window import Window
from nosmooth.data import Array

MAX_CHANNELS = 8  # in or out: the units that a system needs grow exponentially with its order
PILOT_UNITS, MAX_UNITS = 300, 1500
FEWEST_WINDOWS = 20  # for each unit
MEMORIES, GAINS = (0.2, 0.1), (0.5, 1.0)
TOLERANCES = 0.05, 0.01, 2e-3, 4e-4, 8e-5

Answer = Callable[..., Array]


def solve(problem: Problem, window: Window, rival: Architecture) -> SolvedMap | None:
    """Fit a map that reads no more than `window`, if a small one clearly beats `rival`."""
    is_small = max(problem.task.n_inputs, problem.task.n_outputs) <= MAX_CHANNELS
    if not (is_small and problem.validation) or np.isnan(problem.train.y).any():
        return None
    context = min(window.context, int(np.clip(5 * problem.train.timescale, 64, 256)))
    n_windows = len(SolvedMap(context=context).choose_window(problem).starts(problem.train))
    most = min(MAX_UNITS, n_windows // FEWEST_WINDOWS, problem.options.max_steps or MAX_UNITS)
    if most < PILOT_UNITS:
        return None

    pilots = (
        SolvedMap(context=context, units=PILOT_UNITS, memory=memory, gain=gain)
        for memory, gain in product(MEMORIES, GAINS)
    )
    models, seconds = _fit_in_time(pilots, problem, reserve=8)
    error_of = held_out_error(problem, max(context, rival.window_.context), rows=8192)
    if models[0].error_ > error_of(rival) / 2:
        return None
    # A fit costs between the square and the cube of its units.
    units = int(min(most, PILOT_UNITS * (max(problem.options.time_left, 0) / seconds) ** 0.45))
    if units > PILOT_UNITS:
        finalists = (clone(model).set_params(units=units) for model in models[:2])
        models += _fit_in_time(finalists, problem, reserve=1)[0]
    return min(models, key=attrgetter("error_"))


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


def smooth(solved: SolvedMap, network: Answer, x: Array) -> Array:
    """Smooth by the map, and by the `network` where the map is in doubt."""
    return _complete(solved.smooth(x), network, x)


def forecast(solved: SolvedMap, network: Answer, past: Array, future: Array) -> Array:
    """Forecast by the map until it is in doubt, and no further than it was validated."""
    reach = min(solved.task_.horizon, JUDGED_STEPS)
    y = solved.forecast(past, future[:, :reach])
    if future.shape[1] > reach:
        rows = np.concatenate([past, np.concatenate([y, future[:, :reach]], axis=2)], axis=1)
        y = np.concatenate([y, network(rows, future[:, reach:])], axis=1)
    return _complete(y, network, past, future)


def _complete(y: Array, network: Answer, *inputs: Array) -> Array:
    """Replace each NaN of `y` by the network's answer to its record's inputs."""
    doubted = np.isnan(y).any(axis=(1, 2))
    if doubted.any():
        others = network(*(part[doubted] for part in inputs))
        y[doubted] = np.where(np.isnan(y[doubted]), others, y[doubted])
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
