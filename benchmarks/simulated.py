"""The experiments' data, simulated once and cached outside git."""

from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from benchmarks.store import cache_folder
from nosmooth.data import Array
from nosmooth.datasets import EXPERIMENTS, make_experiment

UNOBSERVABLE = "lorenz63-from-z"  # the paper's negative result: z → x, y
TEST_TRAJECTORIES = 2000
TRAINING_TRAJECTORIES = {  # cheap to simulate, and no more than the paper's
    "lorenz63-smoothing": 2000,
    "lorenz96-smoothing": 10_000,
    "ks-smoothing": 1000,
    "lorenz63-forecasting": 10_000,
    "lorenz96-forecasting": 4000,
    "ks-forecasting": 1000,
    UNOBSERVABLE: 2000,
}
PURPOSES = ("train", "test", "rollout", "calibration", "grids")


@dataclass(frozen=True)
class Data:
    """What defines one experiment's training and test sets.

    `noise` is the deviation, in physical units, of Gaussian noise on all that is observed.
    `missing` is the share of X that is lost at random.
    """

    experiment: str
    trajectories: int
    test: int = TEST_TRAJECTORIES
    seed: int = 0
    noise: float = 0.0
    missing: float = 0.0

    @property
    def definition(self) -> Any:
        """The entry of `nosmooth.datasets.EXPERIMENTS` that is simulated."""
        return EXPERIMENTS[self.source]

    @property
    def forecasts(self) -> bool:
        return self.definition.task == "forecasting"

    def training_set(self) -> tuple[Array, Array]:
        X, y = self.draw("train", self.trajectories)
        return X, self._observe(y, self.random_state("train") + 2) if self.forecasts else y

    def test_set(self) -> tuple[Array, Array]:
        return self.draw("test", self.test)

    def draw(self, purpose: str, count: int, **options: Any) -> tuple[Array, Array]:
        """Return X, with its noise, and the true y of trajectories that serve no other purpose."""
        simulate = joblib.Memory(cache_folder(), verbose=0).cache(_simulate)
        seed = self.random_state(purpose)
        # One fresh trajectory in the key makes a change to the simulator miss the cache.
        probe = make_experiment(self.source, n_trajectories=1, random_state=0)
        X, y = simulate(self.source, count, seed, options, probe)
        if self.experiment == UNOBSERVABLE:
            X, y = y[..., 1:], np.concatenate([X, y[..., :1]], axis=2)
        X = self._observe(X, seed + 1)
        return lose(X, self.missing, seed + 3) if self.missing else X, y

    def random_state(self, purpose: str) -> int:
        """Return a seed that no other purpose or `seed` shares, nor the next nine after it."""
        return 10 * (len(PURPOSES) * self.seed + PURPOSES.index(purpose))

    @property
    def source(self) -> str:
        """The name of the experiment whose trajectories these are."""
        return "lorenz63-smoothing" if self.experiment == UNOBSERVABLE else self.experiment

    def _observe(self, values: Array, seed: int) -> Array:
        return add_noise(values, self.noise, seed) if self.noise else values


def add_noise(values: Array, deviation: float | Array, seed: int) -> Array:
    """Return a copy with Gaussian noise of one `deviation`, or of one for each channel."""
    noisy = np.random.default_rng(seed).standard_normal(values.shape, values.dtype)
    noisy *= deviation
    noisy += values
    return noisy


def lose(values: Array, share: float, seed: int) -> Array:
    """Return a copy with a random `share` of its values missing."""
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def _simulate(name: str, count: int, seed: int, options: dict[str, Any], _probe: Any) -> Any:
    return make_experiment(name, n_trajectories=count, random_state=seed, n_jobs=-1, **options)
