"""Settings and data that many tests share."""

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def waves():
    """A system with a closed form: x is two tones, and y holds each one's quadrature."""

    def waves(times, n=None, seed=0):
        phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (n or 1, 1, 2))
        angles = phases + np.asarray(times, float)[:, None] * [0.21, 0.47]
        x, y = np.sin(angles).sum(axis=2, keepdims=True), np.cos(angles) * [1, 30] + [0, 5]
        return (x, y) if n else (x[0], y[0])

    return waves
