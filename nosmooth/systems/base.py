"""What a dynamical system is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from nosmooth.data import Array
from nosmooth.systems.tracing import OpaqueSystemError, Program, trace


class System(BaseEstimator):
    """An autonomous differential equation, and the measure that its trajectories start from.

    Write `dimension` and `equations`, and override whichever other attribute does not suit.
    Compiled simulation, torch's gradients and the Lie derivatives of observability are all
    derived from `equations`. For a periodic field, subclass `PDE`.

    Attributes
    ----------
    dimension : int
        The number of state variables.
    dt : float
        The default time between samples. The integrator picks its own steps.
    burn_in : float
        The default time to discard, so that trajectories start on the attractor.
    burn_in_tolerance : float
        The error allowed in a step of the burn-in. Raise it to 1e-3, for speed, if every state
        falls quickly onto one attractor.
    lyapunov_exponent : float or None
        The largest one, where it is known.
    opaque : bool
        True if `equations` wraps code that takes nothing but numbers. Such a system can only
        be simulated.
    """

    dimension: Any
    dt: Any = 0.01
    burn_in: Any = 20.0
    burn_in_tolerance: float = 1e-8
    lyapunov_exponent: Any = None
    opaque: bool = False

    def equations(self, state: Array) -> Any:
        """Return the time derivative of one state, of shape (dimension,), in NumPy arithmetic."""
        raise NotImplementedError(f"{type(self).__name__} must define equations(self, state).")

    def initial_states(self, n_states: int, generator: np.random.Generator) -> Array:
        """Draw states to start from, of shape (n_states, dimension); by default standard normal."""
        return generator.standard_normal((n_states, self.dimension))

    def readout(self, states: Array) -> Array:
        """Return what sensors read, channel for variable, at states of shape (..., dimension).

        By default the state itself. Override it where a variable grows without bound, as the
        phase of a forcing does.
        """
        return states

    @property
    def channel_names(self) -> list[str]:
        """The name of each state variable."""
        return [f"u{number}" for number in range(1, self.dimension + 1)]

    def vector_field(self, state: Any) -> Any:
        """Return the whole right-hand side at states of shape (..., dimension).

        A NumPy array gives an array, and a torch tensor gives a tensor that carries gradients.
        """
        is_tensor = hasattr(state, "requires_grad")
        state = state if is_tensor else np.asarray(state, dtype=float)
        if tuple(state.shape[-1:]) != (self.dimension,):
            raise ValueError(
                f"States of {type(self).__name__} have shape (..., {self.dimension}), not "
                f"{tuple(state.shape)}. Put the variables on the last axis."
            )
        return self._tensor_field(state * 1.0) if is_tensor else self._array_field(state)

    def program(self) -> Program:
        """Return the operations that `equations` does, or raise `OpaqueSystemError`."""
        name = type(self).__name__
        if self.opaque:
            raise OpaqueSystemError(f"{name} declares that it can only be simulated.")
        try:
            program = self._trace()
        except Exception as error:
            raise OpaqueSystemError(
                f"{name} can only be simulated, because its equations cannot be traced ({error}). "
                "To differentiate them, write them in NumPy's operators and functions."
            ) from error
        if len(program.outputs) != program.n_inputs:
            self._check_shape((len(program.outputs),))
        return program

    def _trace(self) -> Program:
        return trace(self.equations, self.dimension)

    def _array_field(self, states: Array) -> Array:
        if states.ndim == 1:
            return self._checked_equations(states)
        try:
            program = self.program()
        except OpaqueSystemError:
            return np.apply_along_axis(self._checked_equations, -1, states)
        slopes = np.empty_like(states)
        for variable, slope in enumerate(program.run(list(np.moveaxis(states, -1, 0)), in_numpy)):
            slopes[..., variable] = slope
        return slopes

    def _tensor_field(self, states: Any) -> Any:
        import torch

        variables = states.movedim(-1, 0).contiguous().unbind()
        slopes = [
            slope if torch.is_tensor(slope) else torch.full_like(variables[0], slope)
            for slope in self.program().run(variables, in_torch)
        ]
        return torch.stack(slopes).movedim(0, -1)

    def _checked_equations(self, state: Array) -> Array:
        slope = np.asarray(self.equations(state.copy()), dtype=float)
        self._check_shape(slope.shape)
        return slope

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (self.dimension,):
            raise ValueError(
                f"The equations of {type(self).__module__}.{type(self).__name__} returned shape "
                f"{shape} for {self.dimension} variables. Return one derivative for each."
            )


class ODE(System):
    """A system made from a plain vector-field function.

    Parameters
    ----------
    function : callable
        From one state to its time derivative. If it is written in NumPy arithmetic, it is
        compiled for simulation and can be differentiated; any other function is only simulated.
    dimension : int
        The number of state variables.
    dt, burn_in, lyapunov_exponent
        See `System`.
    initial_mean, initial_scale : float or array of shape (dimension,)
        The Gaussian that trajectories start from.
    names : sequence of str, optional
        The name of each variable.

    Examples
    --------
    >>> def van_der_pol(state):
    ...     x, v = state
    ...     return v, (1 - x**2) * v - x
    >>> ODE(van_der_pol, 2, dt=0.1).vector_field([2.0, 1.0])
    array([ 1., -5.])
    """

    def __init__(
        self,
        function: Callable[[Array], Any],
        dimension: int,
        *,
        dt: float = System.dt,
        burn_in: float = System.burn_in,
        lyapunov_exponent: float | None = None,
        initial_mean: Any = 0.0,
        initial_scale: Any = 1.0,
        names: Sequence[str] | None = None,
    ) -> None:
        self.function = function
        self.dimension = dimension
        self.dt = dt
        self.burn_in = burn_in
        self.lyapunov_exponent = lyapunov_exponent
        self.initial_mean = initial_mean
        self.initial_scale = initial_scale
        self.names = names

    def equations(self, state: Array) -> Any:
        return self.function(state)

    def initial_states(self, n_states: int, generator: np.random.Generator) -> Array:
        return generator.normal(self.initial_mean, self.initial_scale, (n_states, self.dimension))

    @property
    def channel_names(self) -> list[str]:
        if self.names is None:
            return super().channel_names
        if len(set(self.names)) != self.dimension or len(self.names) != self.dimension:
            raise ValueError(f"Give {self.dimension} different names, not {self.names!r}.")
        return list(self.names)


def in_numpy(name: str, *operands: Any) -> Array:
    """Do one step of a program on arrays."""
    return getattr(np, name)(*operands)


def in_torch(name: str, *operands: Any) -> Any:
    """Do one step of a program on tensors."""
    import torch

    like = next(each for each in operands if torch.is_tensor(each))
    tensors = [each if torch.is_tensor(each) else like.new_tensor(each) for each in operands]
    return getattr(torch, "pow" if name == "power" else name)(*tensors)
