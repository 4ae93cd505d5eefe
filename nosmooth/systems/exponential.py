"""Integrate PDEs by exponential time differencing, which solves the stiff linear part exactly.

ETDRK4 does the burn-in. Chaos multiplies its error by up to a million over a window, so accurate
stretches continue from its first few steps by an exponential Adams method of ninth order.
"""

from collections.abc import Iterator
from itertools import count, islice
from math import ceil

import numpy as np
from scipy.linalg import expm
from scipy.special import factorial

from nosmooth.data import Array
from nosmooth.systems.pde import PDE

ROUGH = 1e-6  # above this tolerance, ETDRK4 alone is the cheaper
CHECK_EVERY = 32
MEMORY = 8  # past slopes in an Adams step
MAX_SUBSTEPS = 1000  # in one of the system's own sampling steps


class Exponential:
    """Advance a batch of a PDE's states, with one step size for them all."""

    def __init__(self, system: PDE) -> None:
        self.system = system
        self.linear = system.linear_part(*system.wavenumbers)
        self.nonlinear = system.nonlinear_modes()
        self._etdrk4_weights: dict[float, tuple[Array, ...]] = {}

    def solve(self, states: Array, dt: float, n_samples: int, tolerance: float) -> Array:
        """Return (trajectory, sample, variable) from `states` on; NaN once a trajectory fails."""
        samples = np.full((len(states), n_samples, states.shape[1]), np.nan)
        samples[:, 0] = states
        pieces = ceil(dt / self.system.dt)  # so that errors are measured before chaos grows them
        method = self._by_etdrk4 if tolerance > ROUGH else self._by_adams
        start = self.system.to_modes(states.reshape(-1, *self.system.shape))
        march = islice(method(start, dt / pieces, tolerance), pieces * (n_samples - 1))
        for number, modes in enumerate(march, start=1):
            has_failed = not np.isfinite(modes).all()
            if has_failed or number % pieces == 0:
                samples[:, ceil(number / pieces)] = self.system.to_grid(modes).reshape(states.shape)
            if has_failed:
                break
        return samples

    def etdrk4(self, modes: Array, duration: float, substeps: int) -> Array:
        """Take equal steps of Cox and Matthews's scheme from a batch of Fourier coefficients."""
        step = duration / substeps
        if step not in self._etdrk4_weights:
            self._etdrk4_weights[step] = _etdrk4_weights(self.linear, step)
        whole, half, midway, first, middle, last = self._etdrk4_weights[step]
        for _ in range(substeps):
            decayed = half * modes
            slope = self.nonlinear(modes)
            a = decayed + midway * slope
            slope_a = self.nonlinear(a)
            slope_b = self.nonlinear(decayed + midway * slope_a)
            slope_c = self.nonlinear(half * a + midway * (2 * slope_b - slope))
            modes = whole * modes + first * slope + middle * (slope_a + slope_b) + last * slope_c
        return modes

    def _by_etdrk4(self, modes: Array, dt: float, tolerance: float) -> Iterator[Array]:
        """Yield the following samples. Now and then, halving the step measures the error."""
        substeps = 1
        for sample in count():
            after = self.etdrk4(modes, dt, substeps)
            is_checked = bool(sample % CHECK_EVERY and np.isfinite(after).all())
            while not is_checked:
                coarse, after = after, self.etdrk4(modes, dt, 2 * substeps)
                excess = _relative(after - coarse, after) / tolerance
                is_checked = excess.max() <= 8 or substeps > MAX_SUBSTEPS
                after[is_checked & ~(excess <= 8)] = np.nan
                growth = excess.max() ** 0.25 if excess.max() <= 8 else 2
                substeps = max(1, ceil(growth * substeps))
            modes = after
            yield modes

    def _by_adams(self, modes: Array, dt: float, tolerance: float) -> Iterator[Array]:
        """Yield the following samples, starting again with shorter steps if the error grows."""
        substeps = ceil(6 * dt / self.system.dt)
        while True:
            steps = self._adams_steps(modes, dt / substeps, tolerance / substeps)
            for number, (after, error) in enumerate(steps, start=1):
                if number % substeps == 0 or not np.isfinite(error).all():
                    if not np.all(error * substeps <= max(tolerance, 1e-13 * substeps)):
                        break
                    modes = after
                    yield modes
            if substeps > MAX_SUBSTEPS:
                after[~(error * substeps <= tolerance)] = np.nan
                yield after
            substeps = ceil(1.3 * substeps)

    def _adams_steps(
        self, modes: Array, step: float, tolerance: float
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each step's result with its error: the distance from predictor to corrector."""
        slopes = np.empty((MEMORY, *modes.shape), complex)  # a ring: step n is at n % MEMORY
        start = self._by_etdrk4(modes, step, max(tolerance / 30, 1e-14))
        for number in range(MEMORY - 1):
            slopes[number] = self.nonlinear(modes)
            modes = next(start)
            yield modes, _relative(0 * modes, modes)
        decay, predictor, extrapolator, corrector = _adams_weights(self.linear, step)
        for number in count(MEMORY - 1):
            slopes[number % MEMORY] = self.nonlinear(modes)
            ages = (number - np.arange(MEMORY)) % MEMORY
            modes = decay * modes + np.einsum("s...,sb...->b...", predictor[ages], slopes)
            expected = extrapolator[ages] @ slopes.reshape(MEMORY, -1).view(float)
            correction = self.nonlinear(modes) - expected.view(complex).reshape(modes.shape)
            correction *= corrector
            modes += correction
            yield modes, _relative(correction, modes)


def _relative(change: Array, modes: Array) -> Array:
    """Return the ratio of norms in each trajectory."""
    a, b = (each.reshape(len(each), -1).view(float) for each in (change, modes))
    return np.sqrt(np.vecdot(a, a) / (np.vecdot(b, b) + 1e-290))


def _phi(z: Array, order: int) -> Array:
    """Return φ₀(z) to φ_order(z), where φ₀ = exp and z φₖ₊₁ = φₖ − 1/k!, free of cancellation."""
    values, positions = np.unique(z, return_inverse=True)
    matrices = np.tile(np.eye(order + 1, k=1, dtype=values.dtype), (len(values), 1, 1))
    matrices[:, 0, 0] = values
    return expm(matrices)[:, 0].T[:, positions.reshape(z.shape)].astype(complex)


def _etdrk4_weights(linear: Array, step: float) -> tuple[Array, ...]:
    whole, phi1, phi2, phi3 = _phi(step * linear, 3)
    half, midway = _phi(step * linear / 2, 1)
    slopes = (midway / 2, phi1 - 3 * phi2 + 4 * phi3, 2 * phi2 - 4 * phi3, 4 * phi3 - phi2)
    return whole, half, *(step * each for each in slopes)


def _adams_weights(linear: Array, step: float) -> tuple[Array, ...]:
    """Integrate exactly the polynomial through the past slopes, and through the next one too."""
    phi = _phi(step * linear, MEMORY + 1)

    def derivatives(times: Array) -> Array:  # (time, order): from values to derivatives at 0
        orders = np.arange(len(times))
        return np.linalg.inv(times[:, None] ** orders / factorial(orders)).T

    past = derivatives(-np.arange(float(MEMORY)))
    with_next = derivatives(1 - np.arange(MEMORY + 1.0))
    predictor = step * np.tensordot(past, phi[1:-1], 1)
    extrapolator = np.round(past @ (1 / factorial(np.arange(MEMORY))))  # binomial coefficients
    return phi[0], predictor, extrapolator, step * np.tensordot(with_next[0], phi[1:], 1)
