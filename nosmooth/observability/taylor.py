"""Lie derivatives and their gradients, by running a system's equations on Taylor series.

The n-th Lie derivative of an observation is n! times the n-th Taylor coefficient of its course
in time, and each coefficient of the state follows from the lower ones. So order n costs O(n²),
where nested differentiation costs O(2ⁿ). Gradients ride in a tiny imaginary part (the complex
step), which subtracts nothing and is exact to rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nosmooth.data import Array
from nosmooth.datasets.observations import LowPass, as_observation
from nosmooth.systems import PDE, OpaqueSystemError, System
from nosmooth.systems.tracing import trace


class LieDerivatives:
    """The map F⁽ⁿ⁾ of the paper's equation 6, for one system and observation."""

    def __init__(self, system: System, observed: Any) -> None:
        self.system = system
        self.field = system.program()
        observation = as_observation(observed, system)
        self.function, self.n_observed = observation.function, len(observation.names)
        self.sensor = None
        try:
            if not isinstance(observed, LowPass):  # which is linear, and needs no tracing
                self.sensor = trace(observation.function, system.dimension)
        except Exception as error:
            raise OpaqueSystemError(
                f"The observation cannot be differentiated ({error}). Write it in NumPy's "
                "operators and functions, or use channels or a LowPass."
            ) from error

    def values_per_order(self) -> int:
        """Return about how many complex numbers one state needs for each order."""
        dimension = self.system.dimension
        steps = len(self.field.steps) * (dimension if isinstance(self.system, PDE) else 1)
        return dimension * (dimension + steps + (len(self.sensor.steps) if self.sensor else 0))

    def coefficients(
        self, states: Array, last: int, nudge: float = 1.0
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the observation's Taylor coefficients and their gradients, order by order.

        Their shapes are (state, channel) and (state, channel, variable). A `nudge` other than 1
        changes the rounding errors and nothing else.
        """
        n_states, dimension = states.shape
        size = np.abs(states).max(axis=1)[:, None, None]
        step = nudge * np.ldexp(1.0, np.frexp(size)[1] - 100)
        path = np.zeros((last + 1, n_states, dimension, dimension), complex)  # axis 2: direction
        path[0] = states[:, None] + 1j * step * np.eye(dimension)
        variables = list(np.moveaxis(path, -1, 0))
        tape = _Tape(self.system)
        is_field = isinstance(self.system, PDE)
        inputs = [path.reshape(*path.shape[:3], *tape.system.shape)] if is_field else variables
        slopes = self.field.run([_Series(each) for each in inputs], tape.apply)
        readings = self.sensor and self.sensor.run([_Series(v) for v in variables], tape.apply)
        for k in range(last + 1):
            with np.errstate(all="ignore"):
                tape.advance(k)
                if readings:
                    columns = np.broadcast_arrays(variables[0][k], *(_at(r, k) for r in readings))
                    seen = np.stack(columns[1:], axis=-1)
                else:
                    seen = _linear(self.function, path[k])
                if k < last:
                    for series, slope in zip(inputs, slopes, strict=True):
                        series[k + 1] = _at(slope, k) / (k + 1)
                gradients = (seen.imag / step).transpose(0, 2, 1)
            yield seen[:, 0].real, gradients


@dataclass(frozen=True, eq=False)
class _Series:
    terms: Array  # axis 0 is the order


class _Tape:
    """Series, each with the rule that gives its next term from earlier series and lower terms."""

    def __init__(self, system: Any) -> None:
        self.system = system
        self.rules: list[tuple[_Series, Callable[[int], Any]]] = []

    def advance(self, k: int) -> None:
        for series, rule in self.rules:
            series.terms[k] = rule(k)

    def apply(self, name: str, a: Any, b: Any = None) -> _Series:
        """Add one step of a program."""
        like = a if isinstance(a, _Series) else b
        y = _Series(np.empty(like.terms.shape, complex))
        rule: Callable[[int], Any] = {
            "add": lambda k: _at(a, k) + _at(b, k),
            "subtract": lambda k: _at(a, k) - _at(b, k),
            "multiply": lambda k: _product(a, b, k),
            "divide": lambda k: _quotient(a, b, y, k),
            "multiply_modes": lambda k: _linear(self.system.multiply_modes, a.terms[k], b),
            "sign": lambda k: 0 if k else np.sign(a.terms[0].real),
            "floor": lambda k: 0 if k else np.floor(a.terms[0].real),
        }.get(name) or self._chain_rule(name, a, b, y)
        self.rules.append((y, rule))
        return y

    def _chain_rule(self, name: str, x: _Series, exponent: Any, y: _Series) -> Callable[[int], Any]:
        """Return the rule for y = f(x), from y' = f'(x) x'."""
        function, arguments = getattr(np, name), [] if exponent is None else [exponent]

        # Term k of y needs the terms of f'(x) below k alone, so f'(x) may depend on y. It is
        # recorded on a tape of its own, which runs one order behind.
        later = _Tape(self.system)
        if name in ("sin", "cos"):
            derivative = _Series(np.empty_like(y.terms))
            start = np.cos if name == "sin" else lambda angle: -np.sin(angle)
            later.rules.append(
                (derivative, lambda k: -_integral(x, y, k) if k else start(x.terms[0]))
            )
        else:
            derivative = _DERIVATIVES[name](later.apply, x, y, exponent)

        def rule(k: int) -> Any:
            if not k:
                return function(x.terms[0], *arguments)
            later.advance(k - 1)
            return _integral(x, derivative, k)

        return rule


_DERIVATIVES: dict[str, Callable[..., _Series]] = {
    "exp": lambda do, x, y, _: y,
    "log": lambda do, x, y, _: do("divide", 1.0, x),
    "sqrt": lambda do, x, y, _: do("divide", 0.5, y),
    "power": lambda do, x, y, exponent: do("multiply", exponent, do("divide", y, x)),
    "tanh": lambda do, x, y, _: do("subtract", 1.0, do("multiply", y, y)),
    "arctan": lambda do, x, y, _: do("divide", 1.0, do("add", 1.0, do("multiply", x, x))),
}


def _at(value: Any, k: int) -> Any:
    """Return term k of a series or a constant."""
    if isinstance(value, _Series):
        return value.terms[k]
    return 0.0 if k else value


def _convolve(a: Array, b: Array) -> Array:
    return np.einsum("j...,j...->...", a, b[::-1])


def _product(a: Any, b: Any, k: int) -> Array:
    if isinstance(a, _Series) and isinstance(b, _Series):
        return _convolve(a.terms[: k + 1], b.terms[: k + 1])
    return a.terms[k] * b if isinstance(a, _Series) else a * b.terms[k]


def _quotient(a: Any, b: Any, y: _Series, k: int) -> Array:
    if not isinstance(b, _Series):
        return a.terms[k] / b
    return (_at(a, k) - _convolve(b.terms[1 : k + 1], y.terms[:k])) / b.terms[0]


def _integral(x: _Series, factor: _Series, k: int) -> Array:
    """Return term k of the integral of ``factor dx``."""
    orders = np.arange(1, k + 1) / k
    return np.einsum("j,j...,j...->...", orders, x.terms[1 : k + 1], factor.terms[:k][::-1])


def _linear(function: Callable[..., Array], values: Array, *arguments: Any) -> Array:
    """Apply a real linear map to each part alone: mixed, the tiny one would be rounded away."""
    return function(values.real, *arguments) + 1j * function(values.imag, *arguments)
