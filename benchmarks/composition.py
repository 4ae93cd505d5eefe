"""Whether long rollouts stay on the attractor and keep its statistics."""

from functools import partial

import numpy as np

from benchmarks.simulated import Data
from benchmarks.store import Values
from nosmooth import metrics
from nosmooth.data import Array

ROLLOUTS = 100
HORIZONS = {"lorenz63-forecasting": 500, "lorenz96-forecasting": 500, "ks-forecasting": 1000}
LAST_STEPS = 2000
TOLERANCE = 0.25
MOST_CHANNELS = 32  # every fourth point of the low-pass KS field still holds all its 16 modes

DISTANCES = {
    "wasserstein": partial(metrics.wasserstein_distance, pooled=True),
    "wasserstein_by_channel": metrics.wasserstein_distance,
    "kl": metrics.state_space_kl,
    "hellinger": metrics.spectral_hellinger,
    "delay": metrics.delay_distance,
}


def judge_rollouts(true: Array, pred: Array, data: Data) -> Values:
    """Return the rollouts' distances from the truth, beside two yardsticks.

    ``floor`` is one half of the true runs against the other half. ``surrogate`` is that other half
    with its phases randomised, which only the delay distance should tell from the floor.
    """
    every = -(-true.shape[2] // MOST_CHANNELS)
    true, pred = (np.ascontiguousarray(y[..., ::every]) for y in (true, pred))
    first, second = np.array_split(true, 2)
    true_deviations, deviations = _late_deviations(true), _late_deviations(pred)
    typical = np.sqrt(np.mean(true_deviations**2))
    exponent = data.definition.system.lyapunov_exponent
    valid_times = metrics.valid_prediction_time(true, pred, dt=data.definition.dt)
    return {
        "bounded": int((np.abs(deviations / typical - 1) <= TOLERANCE).sum()),
        **_distances(true, pred),
        "valid_time": np.median(valid_times),
        "valid_lyapunov_times": exponent and np.median(valid_times) * exponent,
        "floor": _distances(first, second)
        | {"bounded": int((np.abs(true_deviations / typical - 1) <= TOLERANCE).sum())},
        "surrogate": _distances(first, metrics.phase_randomize(second, data.seed)),
    }


def _distances(true: Array, pred: Array) -> Values:
    return {name: distance(true, pred) for name, distance in DISTANCES.items()}


def _late_deviations(y: Array) -> Array:
    """Deviation in time, so that a frozen pattern fails: one value a rollout."""
    return np.sqrt(y[:, -LAST_STEPS:].var(axis=1, dtype=float).mean(axis=1))
