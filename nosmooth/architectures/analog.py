"""Lorenz's method of analogs, in delay coordinates."""

from copy import copy
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.utils import check_scalar
from sklearn.utils.extmath import randomized_svd

from nosmooth.architectures.base import Architecture
from nosmooth.architectures.problem import Problem
from nosmooth.architectures.selection import best_fit, candidate_windows, thinned
from nosmooth.architectures.targets import measured_mean, squared_error
from nosmooth.architectures.window import Window
from nosmooth.data import Array, Examples

NEIGHBOR_COUNTS = (1, 2, 4, 8, 16, 32, 64)
WEIGHTS = ("kernel", "uniform")
MAX_FEATURES = 1024
MAX_DIMENSIONS = 16
EXACT_DIMENSIONS = 8  # in more, an exact search would visit most of the tree
VALUES_PER_ANALOG = 16  # of x and y: data with more channels than this gets fewer analogs
CHUNK = 2**20  # values gathered at once


class Analog(Architecture):
    """Answer with what went with the most similar windows of the training data.

    Windows are compared by their leading principal components, through a k-d tree. What is left
    at None is chosen on validation data, as is the window's length. Lorenz's original method is
    ``n_neighbors=1``.

    Parameters
    ----------
    n_neighbors : int or None, default=None
        The analogs that an answer averages.
    weights : {"uniform", "kernel"} or None, default=None
        "kernel" weighs an analog at distance d by exp(-d²/d₁²), where d₁ is the nearest one's.
    max_analogs : int, default=131072
        The most training rows to keep; fewer where x and y have over 16 channels together.

    Attributes
    ----------
    n_neighbors_ : int
    weights_ : str
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        weights: str | None = None,
        max_analogs: int = 2**17,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.max_analogs = max_analogs

    def fit(self, problem: Problem) -> Self:
        check_scalar(self.max_analogs, "max_analogs", Integral, min_val=1)
        if self.n_neighbors is not None:
            check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1, max_val=4096)
        if self.weights not in (None, *WEIGHTS):
            raise ValueError(f"weights must be 'kernel', 'uniform' or None; got {self.weights!r}.")
        self.task_ = task = problem.task
        rng = np.random.default_rng(problem.seed)
        longest = MAX_FEATURES // task.n_inputs
        if not problem.context:  # far beyond the data's memory, nothing has a close analog
            longest = min(longest, int(np.clip(16 * problem.train.timescale, 16, 256)))
        windows = candidate_windows(problem, max(longest, 1))

        share = min(1, VALUES_PER_ANALOG / (task.n_observed + task.n_outputs))
        problem = thinned(problem, int(share * self.max_analogs), windows[-1])
        self.targets_, self.mean_ = problem.train.y.copy(), measured_mean(problem.train.y)

        def index(window: Window) -> Architecture:
            return copy(self)._index(problem.train, window, rng)._choose_weighting(problem, rng)

        return self.set_state(best_fit(problem, windows, index, rows=4096).get_state())

    def predict(self, x: Array) -> Array:
        values = self.n_neighbors_ * self.window_.block * self.task_.n_outputs
        parts = np.array_split(x, min(len(x), len(x) * values // CHUNK + 1))
        analogs = (self._analogs(part, self.n_neighbors_) for part in parts)
        return np.concatenate([self._average(*found, self.weights_) for found in analogs])

    def set_state(self, state: dict[str, Any]) -> Self:
        super().set_state(state)
        self._tree = KDTree(self.coordinates_, balanced_tree=False, compact_nodes=False)
        return self

    def _index(self, catalogue: Examples, window: Window, rng: np.random.Generator) -> Self:
        self.window_ = window
        sample = window.draw(catalogue, 1024, rng)[0]
        sample = (sample - sample.mean(axis=0)).reshape(len(sample), -1).astype(float)
        _, sizes, directions = randomized_svd(sample, MAX_DIMENSIONS, n_iter=2, random_state=0)
        self.projection_ = directions[sizes >= 3e-3 * sizes[0]].T

        length, starts = window.span(), window.starts(catalogue)
        parts = np.array_split(starts, len(starts) * sample.shape[1] // CHUNK + 1)
        spans = (catalogue.windows(part, length)[0] for part in parts)
        inputs = (window.inputs(x, x[:, :, self.task_.n_outputs :]) for x in spans)
        coordinates = np.concatenate([self._coordinates(x) for x in inputs])
        return self.set_state({"coordinates_": coordinates, "rows_": starts + window.offset})

    def _choose_weighting(self, problem: Problem, rng: np.random.Generator) -> Self:
        counts = [self.n_neighbors] if self.n_neighbors else NEIGHBOR_COUNTS
        options = list(product(counts, [self.weights] if self.weights else WEIGHTS))
        self.n_neighbors_, self.weights_ = self.n_neighbors or 4, self.weights or "kernel"
        if problem.validation and len(options) > 1:
            values = counts[-1] * self.window_.block * self.task_.n_outputs
            count = int(np.clip(2 * CHUNK // values, 32, 512))
            x, y = self.window_.draw(problem.validation, count, rng)
            if len(x):
                distances, answers = self._analogs(x, counts[-1])
                errors = [
                    squared_error(self._average(distances[:, :k], answers[:, :k], weights), y)
                    for k, weights in options
                ]
                self.n_neighbors_, self.weights_ = options[np.argmin(errors)]
        return self

    def _coordinates(self, x: Array) -> Array:
        return (x.reshape(len(x), -1) @ self.projection_).astype(np.float32)

    def _analogs(self, x: Array, count: int) -> tuple[Array, Array]:
        """Return distances (batch, analog), rising, and answers (batch, analog, block, outputs)."""
        ranks = np.arange(1, min(count, self._tree.n) + 1)
        slack = 0 if self._tree.m <= EXACT_DIMENSIONS else 1
        distances, nearest = self._tree.query(self._coordinates(x), k=ranks, eps=slack)
        rows = self.rows_[nearest][:, :, None] + np.arange(self.window_.block)
        return distances, self.targets_[rows]

    def _average(self, distances: Array, answers: Array, weights: str) -> Array:
        share = np.ones(distances.shape, np.float32)
        if weights == "kernel":  # capped, so that a far analog fills in where near ones have NaN
            share *= np.exp(-np.square(distances / (distances[:, :1] + 1e-9)).clip(max=50))
        measured = ~np.isnan(answers)
        total = np.einsum("bk,bktc->btc", share, np.where(measured, answers, 0))
        mass = np.einsum("bk,bktc->btc", share, measured.astype(np.float32))
        fallback = np.broadcast_to(self.mean_, total.shape).copy()
        return np.divide(total, mass, out=fallback, where=mass > 0)
