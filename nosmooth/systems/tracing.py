"""Record what a function written in NumPy computes, so that it can be redone in other arithmetic.

The function is called once on symbols. Indexing, stacking, rolling, sums and matrix products
need no support here: NumPy does them on arrays of objects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nosmooth.data import Array

# Each of these has one name and meaning in NumPy, numba and torch.
PRIMITIVES = frozenset(
    ("add", "subtract", "multiply", "divide", "exp", "log", "sin", "cos", "tanh", "arctan", "sqrt")
) | {"power", "sign", "floor"}


class OpaqueSystemError(TypeError):
    """The system can be simulated, but its equations cannot be differentiated."""


@dataclass(frozen=True)
class Program:
    """A straight-line computation.

    Values are numbered: first the inputs, then the result of each step. A step is the name of
    an operation and its operands; an operand is a value's number (int) or a constant.
    """

    n_inputs: int
    steps: list[tuple[str, tuple[Any, ...]]]
    outputs: list[Any]

    def run(self, inputs: Sequence[Any], apply: Callable[..., Any]) -> list[Any]:
        """Return the outputs, doing each step with ``apply(name, *operands)``."""
        values = list(inputs)

        def look_up(operands: Sequence[Any]) -> list[Any]:
            return [values[each] if isinstance(each, int) else each for each in operands]

        for name, operands in self.steps:
            values.append(apply(name, *look_up(operands)))
        return look_up(self.outputs)


class Symbol(NDArrayOperatorsMixin):
    """A value in a program under construction: one variable of an ODE, or a PDE's whole field."""

    def __init__(self, program: Program, number: int) -> None:
        self.program, self.number = program, number

    def record(self, name: str, *operands: Any) -> "Symbol":
        """Append a step to the program and return its result."""
        self.program.steps.append((name, tuple(map(_operand, operands))))
        return type(self)(self.program, self.program.n_inputs + len(self.program.steps) - 1)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if options.get("out", [None])[0] is self:  # `a += b` must leave other uses of `a` alone
            del options["out"]
        if method == "__call__" and not options and self._is_one_step(inputs):
            return _apply(ufunc, *inputs)
        return _broadcast(ufunc, method, inputs, options)

    def _is_one_step(self, inputs: tuple[Any, ...]) -> bool:
        return not any(isinstance(each, np.ndarray | list | tuple) for each in inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _array_function(function, inputs, options)

    def __getattr__(self, name: str) -> Any:
        # For a plain array of objects, ``np.sin(array)`` calls ``element.sin()``.
        if name not in PRIMITIVES and name not in _COMPOSITES:
            raise AttributeError(name)
        return lambda *others: getattr(np, name)(self, *others)

    def __bool__(self) -> bool:
        raise TypeError("a branch depends on the state; np.where can be traced, `if` cannot")


class FieldSymbol(Symbol):
    """A whole field, which an array of constants multiplies or shifts point by point."""

    def _is_one_step(self, inputs: tuple[Any, ...]) -> bool:
        return True

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function not in _SELECTIONS:
            raise TypeError(f"np.{function.__name__} does not act point by point")
        return _SELECTIONS[function](*inputs, **options)


class _Symbols(np.ndarray):
    """An array of symbols on which comparisons, too, give symbols."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _broadcast(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _array_function(function, inputs, options)


def trace(function: Callable[[Any], Any], dimension: int) -> Program:
    """Record a function from a vector to a vector, one step for each scalar operation."""
    program = Program(dimension, [], [])
    state = np.array([Symbol(program, number) for number in range(dimension)], dtype=object)
    program.outputs.extend(map(_operand, function(state.view(_Symbols))))
    return program


def trace_field(function: Callable[[Any], Any]) -> Program:
    """Record a function from a field to a field, one step for each operation on a whole field."""
    program = Program(1, [], [])
    program.outputs.append(_operand(function(FieldSymbol(program, 0))))
    return program


def _operand(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.ndim and value.dtype != object:
            return value
        value = value.item()
    return value.number if isinstance(value, Symbol) else float(value)


def _apply(ufunc: Any, *operands: Any) -> Any:
    symbol = next((each for each in operands if isinstance(each, Symbol)), None)
    name = ufunc.__name__
    if symbol is None:
        return ufunc(*operands)
    if name == "power":
        return _power(*operands)
    if name in PRIMITIVES:
        return symbol.record(name, *operands)
    if name in _COMPOSITES:
        return _COMPOSITES[name](*operands)
    raise TypeError(f"np.{name} cannot be traced")


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Symbol):
        return np.exp(exponent * np.log(base))
    if exponent < 0 or exponent % 1:
        return base.record("power", base, exponent)
    if exponent < 2:
        return base if exponent else 1.0
    # Products are faster than a general power, and have Taylor series at zero.
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _broadcast(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if "out" in options:
        options["out"] = tuple(map(np.asarray, options["out"]))
    if ufunc.signature is None and (method == "__call__" or ufunc.__name__ not in PRIMITIVES):
        plain, ufunc = ufunc, np.frompyfunc(lambda *each: _apply(plain, *each), ufunc.nin, 1)
    arrays = [np.asarray(each, dtype=object) for each in inputs]
    return _wrap(getattr(ufunc, method)(*arrays, **options))


def _array_function(function: Any, inputs: Any, options: Any) -> Any:
    if function in _SELECTIONS:
        return _SELECTIONS[function](*inputs, **options)
    return _wrap(np.empty(0).__array_function__(function, (np.ndarray,), inputs, options))


def _wrap(result: Any) -> Any:
    is_symbolic = isinstance(result, np.ndarray) and result.dtype == object
    return result.view(_Symbols) if is_symbolic else result


def _greater(a: Any, b: Any) -> Any:
    return np.floor((np.sign(a - b) + 1) / 2)


def _where(condition: Any, a: Any, b: Any) -> Array:
    return condition * a + (1 - condition) * b


_SELECTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}

_COMPOSITES: dict[str, Callable[..., Any]] = {
    "absolute": lambda x: x * np.sign(x),
    "arcsin": lambda x: np.arctan(x / np.sqrt(1 - x * x)),
    "arccos": lambda x: np.pi / 2 - np.arcsin(x),
    "arctan2": lambda y, x: np.arctan(y / x) + np.pi * (x < 0) * (1 - 2 * (y < 0)),
    "conjugate": lambda x: x,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "greater": _greater,
    "greater_equal": lambda a, b: 1 - _greater(b, a),
    "heaviside": lambda x, at_zero: _greater(x, 0) + at_zero * (1 - np.sign(x) ** 2),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "less": lambda a, b: _greater(b, a),
    "less_equal": lambda a, b: 1 - _greater(a, b),
    "maximum": lambda a, b: _where(_greater(a, b), a, b),
    "minimum": lambda a, b: _where(_greater(a, b), b, a),
    "negative": lambda x: -1.0 * x,
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "square": lambda x: x * x,
    "tan": lambda x: np.sin(x) / np.cos(x),
}
