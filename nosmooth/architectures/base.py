"""The interface that every architecture, built in or not, implements."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from nosmooth.architectures.problem import Problem, Task
from nosmooth.architectures.window import Window
from nosmooth.data import Array


class Architecture(BaseEstimator, ABC):
    """A map from a window of standardised samples to a block of standardised answers.

    You write `fit` and `predict`, and keep what is learned in attributes that end in ``_``. You
    inherit smoothing of long records, live use, composed forecasts, known inputs and saving. The
    estimators see to containers, units, grids, gaps and intervals.

    Attributes
    ----------
    tasks : tuple of str
        What it can do: "smoothing", "forecasting" or both.
    features : tuple of str
        Which of the estimators' "lookahead" and "exogenous" it honours.
    task_ : Task
        Set by `fit`, to ``problem.task``.
    window_ : Window
        Set by `fit`, from `Problem.window`.
    """

    tasks: ClassVar[tuple[str, ...]] = ("smoothing", "forecasting")
    features: ClassVar[tuple[str, ...]] = ("lookahead", "exogenous")

    task_: Task
    window_: Window

    @abstractmethod
    def fit(self, problem: Problem) -> Self:
        """Learn from ``problem.train``; ``window_.draw`` gives windows and their targets."""

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """Map windows of shape (batch, context, inputs) to (batch, block, outputs)."""

    def smooth(self, x: Array) -> Array:
        """Map records (batch, time, observed), of any length, to (batch, time, outputs)."""
        return self.window_.slide(self.predict, x, self.task_.n_outputs)

    def forecast(self, past: Array, future: Array) -> Array:
        """Return the (batch, horizon, outputs) that follow `past`, by composing `predict`.

        `past` is (batch, context, observed). `future` is (batch, horizon, exogenous), and sets the
        horizon even when it has no channel.
        """
        return self.window_.compose(self.predict, past, future)

    def to(self, device: str) -> Self:
        """Move to a torch device. An architecture that works in NumPy stays where it is."""
        return self

    def get_state(self) -> dict[str, Any]:
        """Return what `save` writes: by default, each public attribute that ends in ``_``.

        A value is an array, a JSON value, a `Task`, `Window` or `Units`, a registered architecture
        or system, or a list, tuple or string-keyed dictionary of these.
        """
        return {k: v for k, v in vars(self).items() if k.endswith("_") and not k.startswith("_")}

    def set_state(self, state: dict[str, Any]) -> Self:
        """Restore what `get_state` returned."""
        self.__dict__.update(state)
        return self
