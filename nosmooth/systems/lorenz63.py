"""The Lorenz-63 system."""

from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.systems.base import System


class Lorenz63(System):
    """Lorenz's model of convection, equation 14 of the paper.

    ``x' = σ (y − x)``, ``y' = x (ρ − z) − y``, ``z' = x y − β z``. With the default parameters
    it is chaotic, and circles one wing of its attractor in about 0.75 units of time.

    Parameters
    ----------
    sigma, rho, beta : float
    """

    dimension = 3
    dt = 0.02
    burn_in = 20.0
    burn_in_tolerance = 1e-3

    def __init__(self, *, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3) -> None:
        self.sigma = sigma
        self.rho = rho
        self.beta = beta

    def equations(self, state: Array) -> Any:
        x, y, z = state
        return self.sigma * (y - x), x * (self.rho - z) - y, x * y - self.beta * z

    def initial_states(self, n_states: int, generator: np.random.Generator) -> Array:
        return generator.uniform([-15, -15, 0], [15, 15, 40], (n_states, 3))

    @property
    def channel_names(self) -> list[str]:
        return ["x", "y", "z"]

    @property
    def lyapunov_exponent(self) -> float | None:
        return 0.906 if self.get_params() == Lorenz63().get_params() else None
