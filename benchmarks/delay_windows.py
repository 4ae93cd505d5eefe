"""Peers in plain scikit-learn: a regressor on delay windows, tuned on held-out training data."""

import itertools
import time
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nosmooth.data import Array, as_arrays

# (samples in a window, steps between them), the likeliest first in case the budget runs out
WINDOWS = [(8, 1), (16, 4), (3, 1), (32, 3), (16, 1), (96, 1), (1, 1), (256, 1), (8, 3), (32, 1)]
SETTINGS = {"ridge": [1e-13, 1e-9, 1e-6, 1e-3], "neighbours": [2, 5], "mlp": [(128, 128)]}
SHORTEST_PAST = 100  # that a forecast from a measured record is given
MOST_FEATURES = 1024
MOST_WINDOWS = 200_000
MOST_VALUES = 2**24  # in the training windows
TREE_DIMENSIONS = 16  # past this a neighbour search is brute force, and its library must be small


@dataclass
class DelayRegressor:
    """Map a centred window to the hidden channels, or a trailing one to the whole horizon.

    Parameters
    ----------
    kind : {"ridge", "neighbours", "mlp"}
    horizon : int or None
        None smooths.
    max_time : float
        No further window is tried once half of it is spent.
    random_state : int
    """

    kind: str
    horizon: int | None
    max_time: float
    random_state: int = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the window and setting on every fifth stretch of rows, then fit on all rows."""
        started = time.monotonic()
        records = [as_arrays(a) for a in (X, X if y is None else y)]
        history = SHORTEST_PAST if y is None else len(records[0][0])
        if self.horizon and y is not None:
            records = [np.concatenate(records, axis=1)] * 2
        x, targets = (np.concatenate(part) for part in records)
        sample = slice(None, None, len(x) // 20_000 + 1)
        # Low-pass fields have few live modes; the others hold only rounding error.
        self.inputs_ = make_pipeline(StandardScaler(), PCA(1 - 1e-10, svd_solver="full"))
        self.inputs_.fit(x[sample].astype(float))
        self.outputs_ = StandardScaler().fit(targets[sample])
        x, targets = self.inputs_.transform(x), self.outputs_.transform(targets)
        sizes, rows = np.array([len(record) for record in records[0]]), np.arange(len(x))
        first, last = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes.cumsum() - 1, sizes)
        ahead = np.arange(1, self.horizon + 1) if self.horizon else np.zeros(1, int)
        held_out = 25 * rows // len(x) % 5 == 2
        rng = np.random.default_rng(self.random_state)

        def windows(offsets: Array, allowed: Array, most: int = MOST_WINDOWS) -> list[Array]:
            if self.horizon:
                allowed = allowed & (rows + offsets[0] >= first) & (rows + ahead[-1] <= last)
            width = len(offsets) * x.shape[1] + len(ahead) * targets.shape[1] // 4
            count = min(most, MOST_VALUES // width, allowed.sum())
            at = rng.choice(rows[allowed], count, replace=False)[:, None]
            parts = x[np.clip(at + offsets, first[at], last[at])], targets[at + ahead]
            return [part.reshape(count, -1) for part in parts]

        tried = []
        for count, spacing in WINDOWS:
            offsets = spacing * (np.arange(count) - (count - 1 if self.horizon else count // 2))
            if count * x.shape[1] > MOST_FEATURES or -offsets[0] >= history:
                continue
            train = windows(offsets, ~held_out & ~np.roll(held_out, -ahead[-1]))
            questions, answers = windows(offsets, held_out, 2000)
            for setting in SETTINGS[self.kind]:
                guesses = self._fitted(setting, *train).predict(questions)
                tried.append((np.mean((guesses.ravel() - answers.ravel()) ** 2), setting, offsets))
            if time.monotonic() - started > self.max_time / 2:
                break
        _, setting, self.offsets_ = min(tried, key=lambda trial: trial[0])
        self.model_ = self._fitted(setting, *windows(self.offsets_, rows >= 0))
        return self

    def predict(self, X: Any) -> list[Array]:
        """Return one (time, channel) array for each record of X."""
        answers = []
        for _, group in itertools.groupby(as_arrays(X), len):
            records = list(group)
            count = max(1, 2**14 // len(records[0]))
            for start in range(0, len(records), count):
                answers.extend(self._predict(np.stack(records[start : start + count])))
        return answers

    def _predict(self, x: Array) -> Array:
        n_records, n_times, n_channels = x.shape
        x = self.inputs_.transform(x.reshape(-1, n_channels)).reshape(n_records, n_times, -1)
        at = np.arange(n_times - 1 if self.horizon else 0, n_times)[:, None]
        windows = x[:, np.clip(at + self.offsets_, 0, n_times - 1)]
        y = self.model_.predict(windows.reshape(n_records * len(at), -1))
        y = self.outputs_.inverse_transform(y.reshape(-1, self.outputs_.n_features_in_))
        return y.reshape(n_records, -1, y.shape[1]).astype(np.float32)

    def _fitted(self, setting: Any, x: Array, y: Array) -> Any:
        if self.kind == "ridge":
            return Ridge(setting * len(x)).fit(x, y)
        if self.kind == "neighbours":
            most = None if x.shape[1] <= TREE_DIMENSIONS else 10_000
            search = KNeighborsRegressor(setting, weights="distance")
            reduction = PCA(min(64, *x.shape), random_state=self.random_state)
            return make_pipeline(reduction, search).fit(x[:most], y[:most])
        network = MLPRegressor(
            hidden_layer_sizes=setting,
            max_iter=max(5, 1_000_000 // len(x)),
            early_stopping=True,
            random_state=self.random_state,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return network.fit(x, y.squeeze())
