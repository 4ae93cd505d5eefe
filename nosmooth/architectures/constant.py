"""The baseline that knows no dynamics."""

from dataclasses import replace
from typing import Self

import numpy as np

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.targets import measured_mean
from nosmooth.data import Array


class Constant(Architecture):
    """Forecast the last value; in smoothing, answer with the training mean.

    Attributes
    ----------
    mean_ : array of shape (outputs,)
    """

    def fit(self, problem: Problem) -> Self:
        self.task_ = problem.task
        self.window_ = replace(problem, context=None).window(1)
        self.mean_ = measured_mean(problem.train.y)
        return self

    def predict(self, x: Array) -> Array:
        if self.window_.forecasts:
            return x[:, -1:, : self.task_.n_outputs].copy()
        return self.smooth(x)

    def smooth(self, x: Array) -> Array:
        return np.tile(self.mean_, (*x.shape[:2], 1))

    def forecast(self, past: Array, future: Array) -> Array:
        return np.repeat(self.predict(past), future.shape[1], axis=1)
