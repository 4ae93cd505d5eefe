"""The Lorenz-96 system."""

import numpy as np

from nosmooth.data import Array
from nosmooth.systems.base import System


class Lorenz96(System):
    """Lorenz's model of weather around a circle of latitude.

    ``u_i' = (u_{i+1} − u_{i−2}) u_{i−1} − u_i + F``, with periodic indices. With the default
    parameters it is chaotic, and errors double in about 0.4 units of time.

    Parameters
    ----------
    dimension : int
        The number of variables.
    forcing : float
        F.
    """

    dt = 0.02
    burn_in = 200.0
    burn_in_tolerance = 1e-3

    def __init__(self, *, dimension: int = 40, forcing: float = 8.0) -> None:
        self.dimension = dimension
        self.forcing = forcing

    def equations(self, state: Array) -> Array:
        advection = (np.roll(state, -1) - np.roll(state, 2)) * np.roll(state, 1)
        return advection - state + self.forcing

    def initial_states(self, n_states: int, generator: np.random.Generator) -> Array:
        return self.forcing + generator.uniform(-1, 1, (n_states, self.dimension))

    @property
    def lyapunov_exponent(self) -> float | None:
        return 1.69 if (self.dimension, self.forcing) == (40, 8) else None
