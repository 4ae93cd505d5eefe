"""What a user may set about a fit, whatever the architecture."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any


@dataclass(frozen=True)
class TrainingOptions:
    """The estimators' training parameters. None leaves the choice to the architecture.

    `deadline` is the reading of `time.monotonic` by which the architecture's `fit` should return.
    """

    max_steps: int | None = None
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
