"""What a user may set about a fit, whatever the architecture."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, Self


@dataclass(frozen=True)
class TrainingOptions:
    """The estimators' training parameters. None leaves the choice to the architecture.

    `deadline` is the reading of `time.monotonic` by which the architecture's `fit` should return.
    `max_time` is the whole fit's, as the user set it: unlike the time that is left, it is the same
    in every process and after a restart, so sizes may depend on it.
    """

    max_steps: int | None = None
    max_time: float | None = None
    deadline: float | None = None
    loss: str | Callable[..., Any] | None = None
    optimizer: str | Callable[..., Any] | None = None
    learning_rate: float | None = None
    schedule: str | None = None
    batch_size: int | None = None
    callbacks: Sequence[Any] | None = None
    checkpoint: str | PathLike[str] | None = None
    device: str = "cpu"
    verbose: bool | None = None

    @property
    def time_left(self) -> float:
        """Seconds until the deadline; infinite without one."""
        return float("inf") if self.deadline is None else self.deadline - time.monotonic()


@dataclass(frozen=True)
class Recipe:
    """How a neural architecture is trained wherever `TrainingOptions` says nothing.

    Parameters
    ----------
    loss : {"l2", "relative-l2", "mse"} or callable
        A callable takes a prediction and a target, and returns a scalar tensor.
    optimizer : {"soap", "adam", "adamw", "sgd"} or callable
        A callable takes the parameters and ``lr``, as torch's optimiser classes do.
    learning_rate : float
    schedule : {"linear", "plateau", "constant"}
        After a short warm-up the rate falls linearly to zero, halves whenever the validation loss
        stalls, or stays as it is.
    batch_size : int
        Windows in a step.
    steps : int
        The length of a fit that has neither `max_steps` nor `max_time`.
    threads : int or None
        The most CPU threads to train on. A small network gains nothing from a second one, and on
        a busy machine loses most of its time waiting for it.
    """

    loss: str | Callable[..., Any] = "l2"
    optimizer: str | Callable[..., Any] = "adam"
    learning_rate: float = 2e-3
    schedule: str = "linear"
    batch_size: int = 32
    steps: int = 2000
    threads: int | None = None

    def overridden_by(self, options: TrainingOptions) -> Self:
        """Return this recipe with whatever the user set in its place."""
        chosen = {field.name: getattr(options, field.name, None) for field in fields(self)}
        return replace(self, **{name: v for name, v in chosen.items() if v is not None})
