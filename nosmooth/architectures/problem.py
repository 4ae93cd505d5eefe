"""What an architecture is asked to learn."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from nosmooth.architectures.window import Window
from nosmooth.data import Array, Examples
from nosmooth.training.options import TrainingOptions


@dataclass(frozen=True)
class Task:
    """The shape of the map to learn.

    Parameters
    ----------
    kind : {"smoothing", "forecasting"}
    n_observed : int
        Channels of `Examples.x`. In forecasting the outputs come first, then the exogenous ones.
    n_outputs : int
        Channels to predict.
    horizon : int
        Steps that a forecast is judged on; 0 in smoothing.
    lookahead : int or None
        Later samples that a smoother may read; None is all.
    """

    kind: Literal["smoothing", "forecasting"]
    n_observed: int
    n_outputs: int
    horizon: int = 0
    lookahead: int | None = None

    @property
    def n_exogenous(self) -> int:
        """Known inputs of a forecast."""
        return self.n_observed - self.n_outputs if self.kind == "forecasting" else 0

    @property
    def n_inputs(self) -> int:
        """Channels of a window: the observed ones, then the exogenous ones a block later."""
        return self.n_observed + self.n_exogenous


@dataclass(frozen=True, eq=False)
class Units:
    """How to undo standardisation: a value is ``mean + scale * standardised``."""

    x_mean: Array
    x_scale: Array
    y_mean: Array
    y_scale: Array
    dt: float | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that `Architecture.fit` is given.

    Parameters
    ----------
    task : Task
    train, validation : Examples
        No target is in both. `validation` is empty when the data is too small to spare any.
    context : int or None
        The samples that a prediction may use, if the user set that.
    seed : int
        The source of all randomness in the fit.
    options : TrainingOptions
    units : Units or None
        For an architecture that works with physical equations.
    reload : callable or None
        When the data does not fit in memory, `train` is a random share of it, and this draws
        another from a generator.
    max_context : int or None
        The length of the pasts that forecasts will start from, if that is known.
    """

    task: Task
    train: Examples
    validation: Examples
    context: int | None = None
    seed: int = 0
    options: TrainingOptions = field(default_factory=TrainingOptions)
    units: Units | None = None
    reload: Callable[[np.random.Generator], Examples] | None = None
    max_context: int | None = None

    @property
    def longest(self) -> int:
        """The longest window that fits in the records that hold half of the training rows."""
        lengths = np.sort(self.train.lengths)
        longest = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
        return int(min(longest, self.validation.lengths.max()) if self.validation else longest)

    def hurried(self, share: float) -> Self:
        """Return the problem with only a `share` of the time that is left, if there is a limit."""
        if self.options.deadline is None:
            return self
        deadline = time.monotonic() + share * self.options.time_left
        return replace(self, options=replace(self.options, deadline=deadline))

    def window(self, context: int, block: int = 1) -> Window:
        """Return the window nearest to an architecture's wish that the task and data allow.

        A `context` set by the user overrides the wish. `block` counts in forecasting alone.
        """
        context = max(1, min(self.context or context, self.longest))
        if self.task.kind == "forecasting":
            context = min(context, self.longest - 1, self.max_context or context)
            block = max(1, min(block, context, self.longest // 2))
            if self.context:
                block = min(block, self.longest - context)
            context = min(context, self.longest - block)
            return Window(context, block, offset=context)
        if self.task.lookahead is None:
            return Window(context, block=context, offset=0)
        return Window(context, block=1, offset=context - 1 - min(self.task.lookahead, context // 2))
