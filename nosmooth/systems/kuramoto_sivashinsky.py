"""The Kuramoto–Sivashinsky equation."""

from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.systems.pde import PDE


class KuramotoSivashinsky(PDE):
    """A model of flame fronts, equation 28 of the paper.

    ``u_t = −u_xxxx − u_xx − u u_x``, periodic in x. With the default parameters it is chaotic,
    with about a dozen cells that merge and split. The spatial mean is conserved, and is zero.

    Parameters
    ----------
    domain_extent : float
        The period. Chaos needs about 22 or more.
    n_points : int
        Grid points; at least 1.25 for each unit of `domain_extent`.
    """

    dt = 0.25
    burn_in = 200.0
    burn_in_tolerance = 1e-3

    def __init__(self, *, domain_extent: float = 32 * np.pi, n_points: int = 128) -> None:
        self.domain_extent = domain_extent
        self.n_points = n_points

    @property
    def shape(self) -> tuple[int]:
        return (self.n_points,)

    def linear_part(self, *wavenumbers: Array) -> Array:
        (k,) = wavenumbers
        return k**2 - k**4

    def nonlinear_part(self, u: Any) -> Any:
        return self.derivative(-0.5 * u * u)

    def initial_states(self, n_states: int, generator: np.random.Generator) -> Array:
        """Draw Gaussian amplitudes for modes 1 to 8, such that the field has variance one."""
        phases = 2 * np.pi * np.outer(np.arange(1, 9), np.arange(self.n_points) / self.n_points)
        waves = np.concatenate([np.cos(phases), np.sin(phases)]) / np.sqrt(8)
        return (generator.standard_normal((n_states, 16, 1)) * waves).sum(axis=1)

    @property
    def lyapunov_exponent(self) -> float | None:
        return 0.09 if np.isclose(self.domain_extent, 32 * np.pi) else None
