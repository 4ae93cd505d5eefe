"""Partial differential equations on a periodic domain, discretised pseudospectrally."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.systems.base import System, in_numpy, in_torch
from nosmooth.systems.tracing import OpaqueSystemError, Program, Symbol, trace_field


class PDE(System):
    """A scalar field that obeys ``u_t = L u + N(u)``, where L is diagonal in Fourier space.

    Write `shape`, `domain_extent`, `linear_part` for L and `nonlinear_part` for N. L may be
    stiff: simulation solves it exactly. A state is the field on the grid, flattened.

    Attributes
    ----------
    shape : tuple of int
        Grid points along each direction of space.
    domain_extent : float
        The period, in every direction.
    """

    shape: Any
    domain_extent: Any

    def linear_part(self, *wavenumbers: Array) -> Array:
        """Return what L multiplies each mode by, given its wavenumber in each direction."""
        raise NotImplementedError(f"{type(self).__name__} must define linear_part(self, k).")

    def nonlinear_part(self, u: Any) -> Any:
        """Return N(u), from pointwise NumPy arithmetic and `derivative`."""
        raise NotImplementedError(f"{type(self).__name__} must define nonlinear_part(self, u).")

    def derivative(self, u: Any, order: int = 1, axis: int = 0) -> Any:
        """Differentiate a field along a direction of space."""
        k = self.wavenumbers[axis]
        # The grid cannot hold an odd derivative of its highest mode.
        is_lost = order % 2 * np.isclose(abs(k) * self.domain_extent, np.pi * self.shape[axis])
        return self.multiply_modes(u, np.where(is_lost, 0, (1j * k) ** order))

    def multiply_modes(self, u: Any, multiplier: Array) -> Any:
        """Multiply each Fourier mode of a field by a number, laid out like `wavenumbers`."""
        if isinstance(u, Symbol):
            return u.record("multiply_modes", u, multiplier)
        return self.to_grid(self.to_modes(u) * multiplier)

    @property
    def dimension(self) -> int:
        return prod(self.shape)

    @property
    def wavenumbers(self) -> list[Array]:
        """The wavenumbers in each direction, laid out like the result of `numpy.fft.rfftn`."""
        modes = [np.fft.fftfreq(n, 1 / n) for n in self.shape[:-1]]
        modes.append(np.arange(self.shape[-1] // 2 + 1))
        return [2 * np.pi / self.domain_extent * k for k in np.meshgrid(*modes, indexing="ij")]

    def to_modes(self, u: Array) -> Array:
        """Transform fields of shape (..., *shape) to Fourier space."""
        modes = np.fft.rfft(u)
        for axis in range(-len(self.shape), -1):
            modes = np.fft.fft(modes, axis=axis)
        return modes

    def to_grid(self, modes: Array) -> Array:
        """Undo `to_modes`."""
        for axis in range(-len(self.shape), -1):
            modes = np.fft.ifft(modes, axis=axis)
        return np.fft.irfft(modes, self.shape[-1])

    def equations(self, state: Any) -> Any:
        return self._whole_field(state.reshape(self.shape)).ravel()

    def nonlinear_modes(self) -> Callable[[Array], Array]:
        """Return N as a function from a batch of Fourier coefficients to another."""
        try:
            self.program()
        except OpaqueSystemError:
            return lambda modes: self.to_modes(
                np.stack([self.nonlinear_part(u) for u in self.to_grid(modes)])
            )
        program, multiplier = trace_field(self.nonlinear_part), 1.0
        is_last = isinstance(program.outputs[0], int) and program.outputs[0] == len(program.steps)
        if is_last and program.steps and program.steps[-1][0] == "multiply_modes":
            # A last derivative, as in a conservation law, can stay in Fourier space.
            flux, multiplier = program.steps[-1][1]
            program = Program(1, program.steps[:-1], [flux])

        def nonlinear(modes: Array) -> Array:
            u = self.to_grid(modes)
            u[:] = program.run([u], self._in_numpy)[0]
            result = self.to_modes(u)
            result *= multiplier
            return result

        return nonlinear

    def _whole_field(self, u: Any) -> Any:
        return self.multiply_modes(u, self.linear_part(*self.wavenumbers)) + self.nonlinear_part(u)

    def _trace(self) -> Program:
        return trace_field(self._whole_field)

    def _array_field(self, states: Array) -> Array:
        modes = self.to_modes(states.reshape(-1, *self.shape))
        slopes = self.linear_part(*self.wavenumbers) * modes + self.nonlinear_modes()(modes)
        return self.to_grid(slopes).reshape(states.shape)

    def _tensor_field(self, states: Any) -> Any:
        u = states.unflatten(-1, tuple(self.shape))
        return self.program().run([u], self._in_torch)[0].reshape(states.shape)

    def _in_numpy(self, name: str, *operands: Any) -> Array:
        if name == "multiply_modes":
            return self.multiply_modes(*operands)
        return in_numpy(name, *operands)

    def _in_torch(self, name: str, *operands: Any) -> Any:
        import torch

        if name != "multiply_modes":
            return in_torch(name, *operands)
        u, multiplier = operands
        modes = torch.fft.rfftn(u, self.shape)
        return torch.fft.irfftn(modes * modes.new_tensor(multiplier), self.shape)
