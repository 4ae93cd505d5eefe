"""Call an architecture on batches of bounded size, and check what it returns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from nosmooth import registry
from nosmooth.architectures.base import Architecture
from nosmooth.data import Array
from nosmooth.estimators.devices import explaining_exhaustion

POOL_VALUES = 2**22  # in one call, inputs and answers together
PAST_VALUES = 2**19  # in one step of a rollout: small enough to stay in cache

Tag = TypeVar("Tag")
Inputs = tuple[Array, ...]  # (x,) to smooth; (past, future) to forecast


def answer(
    architecture: Architecture,
    jobs: Iterable[tuple[Tag, Inputs]],
    device: str,
    *,
    may_diverge: bool = False,
) -> Iterator[tuple[Tag, Array]]:
    """Yield each job's tag with its answer, in any order. Jobs of one shape share a call.

    With `may_diverge`, only a forecast's first step has to be finite.
    """
    architecture.to(device)
    waiting: dict[tuple, list[tuple[Tag, Inputs]]] = defaultdict(list)

    def flush() -> Iterator[tuple[Tag, Array]]:
        while waiting:
            tags, inputs = zip(*waiting.popitem()[1], strict=True)
            joined = tuple(np.concatenate(arrays) for arrays in zip(*inputs, strict=True))
            with explaining_exhaustion(device):
                answers = _call(architecture, joined, may_diverge)
            bounds = np.cumsum([len(arrays[0]) for arrays in inputs])
            yield from zip(tags, np.split(answers, bounds[:-1]), strict=True)

    size = 0
    for tag, inputs in jobs:
        waiting[tuple(array.shape[1:] for array in inputs)].append((tag, inputs))
        size += len(inputs[0]) * _size(architecture, inputs)
        if size >= POOL_VALUES:
            yield from flush()
            size = 0
    yield from flush()


def describe(architecture: Architecture) -> str:
    """Name an architecture and its package, for a message."""
    name = registry.architectures.name_of(architecture)
    if name is None:
        return f"The architecture {type(architecture).__name__} of {type(architecture).__module__}"
    plugin = next(p for p in registry.architectures.plugins() if p.name == name.partition(":")[0])
    return f"The architecture {name!r} of the package {plugin.package}"


def _size(architecture: Architecture, inputs: Inputs) -> int:
    task = architecture.task_
    return sum(array.shape[1] for array in inputs) * (task.n_observed + task.n_outputs)


def _call(architecture: Architecture, inputs: Inputs, may_diverge: bool) -> Array:
    task, forecasts = architecture.task_, len(inputs) == 2
    method = architecture.forecast if forecasts else architecture.smooth
    count = POOL_VALUES // _size(architecture, inputs)
    if forecasts:
        count = min(4 * count, PAST_VALUES // (inputs[0].shape[1] * max(task.n_inputs, 16)))
    count = max(count, 1)

    answers = np.empty((len(inputs[0]), inputs[-1].shape[1], task.n_outputs), np.float32)
    for start in range(0, len(answers), count):
        batch = slice(start, start + count)
        with np.errstate(over="ignore", invalid="ignore"):  # reported below
            found = np.asarray(method(*(array[batch] for array in inputs)))
            _check_shape(architecture, method.__name__, found.shape, answers[batch].shape)
            answers[batch] = found
    finite = np.isfinite(answers[:, :1] if may_diverge else answers)
    if not finite.all():
        step = int(np.argmin(finite.all(axis=(0, 2))))
        advice = "Its rollout diverged: shorten the horizon, or try" if forecasts else "Try"
        raise FloatingPointError(
            f"{describe(architecture)} returned values that are not finite, from step {step + 1} "
            f"on. {advice} another architecture or other settings."
        )
    return answers


def _check_shape(architecture: Architecture, method: str, got: tuple, expected: tuple) -> None:
    if got != expected:
        raise registry.PluginError(
            f"{describe(architecture)} returned the shape {got} from {method}, where {expected}, "
            "(batch, time, output), is expected. Correct it, or report this to its authors."
        )


def check_window_map(architecture: Architecture) -> None:
    """Make sure that a fit left a window map of the right shape, which NumPy might broadcast."""
    if not hasattr(architecture, "task_") or not hasattr(architecture, "window_"):
        raise registry.PluginError(
            f"{describe(architecture)} did not set task_ and window_ in its fit. Correct it, or "
            "report this to its authors."
        )
    task, window = architecture.task_, architecture.window_
    windows = np.zeros((2, window.context, task.n_inputs), np.float32)
    shape = np.shape(architecture.predict(windows))
    _check_shape(architecture, "predict", shape, (2, window.block, task.n_outputs))
