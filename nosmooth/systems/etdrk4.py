"""Integrate PDEs by fourth-order exponential time differencing."""

from math import ceil

import numpy as np

from nosmooth.data import Array
from nosmooth.systems.pde import PDE

CHECK_EVERY = 32
MAX_SUBSTEPS = 100_000


class ETDRK4:
    """Advance the states of a PDE, solving its linear part exactly."""

    def __init__(self, system: PDE) -> None:
        self.system = system
        self.linear = system.linear_part(*system.wavenumbers)
        self.nonlinear = system.nonlinear_modes()
        self._weights: dict[float, tuple[Array, ...]] = {}

    def solve(self, states: Array, dt: float, n_samples: int, tolerance: float) -> Array:
        """Return (trajectory, sample, variable) from `states` on; NaN once a trajectory fails."""
        samples = np.full((len(states), n_samples, states.shape[1]), np.nan)
        samples[:, 0] = states
        modes = self.system.to_modes(states.reshape(-1, *self.system.shape))
        substeps = 1
        for sample in range(1, n_samples):
            after = self.advance(modes, dt, substeps)
            if sample % CHECK_EVERY == 1 or not np.isfinite(after).all():
                after, substeps = self._refine(modes, after, dt, substeps, tolerance)
            modes = after
            samples[:, sample] = self.system.to_grid(modes).reshape(states.shape)
            if not np.isfinite(modes).all():
                break
        return samples

    def advance(self, modes: Array, duration: float, substeps: int) -> Array:
        """Take equal steps from a batch of Fourier coefficients."""
        step = duration / substeps
        if step not in self._weights:
            self._weights[step] = _weights(self.linear, step)
        whole, half, midway, first, middle, last = self._weights[step]
        for _ in range(substeps):
            decayed = half * modes
            slope = self.nonlinear(modes)
            a = decayed + midway * slope
            slope_a = self.nonlinear(a)
            slope_b = self.nonlinear(decayed + midway * slope_a)
            slope_c = self.nonlinear(half * a + midway * (2 * slope_b - slope))
            modes = whole * modes + first * slope + middle * (slope_a + slope_b) + last * slope_c
        return modes

    def _refine(
        self, modes: Array, coarse: Array, dt: float, substeps: int, tolerance: float
    ) -> tuple[Array, int]:
        """Halve the step until that changes little. Return the result, and the substeps to use."""
        while True:
            fine = self.advance(modes, dt, 2 * substeps)
            excess = _norm(fine - coarse) / (tolerance * _norm(fine) + 1e-290)
            if excess.max() <= 8:
                return fine, max(1, ceil(substeps * excess.max() ** 0.25))
            if substeps > MAX_SUBSTEPS:
                fine[~(excess <= 8)] = np.nan
                return fine, substeps
            coarse, substeps = fine, 2 * substeps


def _norm(modes: Array) -> Array:
    return np.linalg.norm(modes.reshape(len(modes), -1), axis=1)


def _weights(linear: Array, step: float) -> tuple[Array, ...]:
    """Return the scheme's weights, as means over circles to avoid cancellation near zero."""
    z = step * linear[..., None] + np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
    integrands = (
        (np.exp(z / 2) - 1) / z,
        (-4 - z + np.exp(z) * (4 - 3 * z + z**2)) / z**3,
        2 * (2 + z + np.exp(z) * (z - 2)) / z**3,
        (-4 - 3 * z - z**2 + np.exp(z) * (4 - z)) / z**3,
    )
    means = (step * each.mean(axis=-1) for each in integrands)
    return np.exp(step * linear + 0j), np.exp(step * linear / 2 + 0j), *means
