"""Call a model as a benchmark must: timed, with its warnings and its failures kept as results."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def prediction(model: Any, X: Any, shape: tuple[int, ...], **options: Any) -> Any:
    """Return the model's answer, or all NaN if it overflows: that too is a result to store."""
    try:
        return model.predict(X, **options)
    except FloatingPointError as error:
        warnings.warn(str(error), stacklevel=2)
        return np.full(shape, np.nan, np.float32)


def shorten_context(model: Any, X_train: Any, samples: int) -> float:
    """Fit again if the model chose to read more `samples` than the protocol gives a forecast."""
    if model.architecture_.window_.context <= samples:
        return 0.0
    print(f"  It reads {model.architecture_.window_.context} samples: fitting with {samples}.")
    return timed(model.set_params(context=samples).fit, X_train)[0]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the wall seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


@contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Collect the warnings meant for a user, which are part of a result."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield messages
    messages.extend(dict.fromkeys(str(w.message) for w in caught))
