"""Integrate ODEs by Dormand and Prince's eighth-order method, compiled.

Trajectories advance side by side in lanes, which the processor's vector units serve at once.
Each lane picks its own steps, so a trajectory does not depend on its neighbours.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from scipy.integrate import DOP853

from nosmooth.data import Array
from nosmooth.systems.base import System
from nosmooth.systems.tracing import OpaqueSystemError, Program

LANES = 16
MAX_STEPS = 1_000_000  # between two samples
MAX_OPERATIONS = 2000  # a longer program takes too long to compile, and suits NumPy's arrays
STAGES = DOP853.n_stages
# A row for each stage, then one for the solution and one for its error.
_WEIGHTS = np.vstack([DOP853.A, DOP853.B, DOP853.E5[:STAGES]])
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class RungeKutta:
    """Advance the states of any system, with compiled equations if they can be traced."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.program: Program | None = None
        with suppress(OpaqueSystemError):
            program = system.program()
            self.program = program if len(program.steps) <= MAX_OPERATIONS else None

    def solve(self, states: Array, dt: float, n_samples: int, tolerance: float) -> Array:
        """Return (trajectory, sample, variable) from `states` on; NaN once a trajectory fails."""
        lanes = 1 if len(states) == 1 or self.program is None else LANES
        errors: list[BaseException] = []
        if self.program is None:
            field = _call_back(self.system.vector_field, self.system.dimension, errors)
        else:
            field = _compile(_source(self.program, lanes)).ctypes
        padded = np.pad(states, [(0, -len(states) % lanes), (0, 0)], mode="edge")
        samples = np.empty((len(padded), n_samples, states.shape[1]))
        samples[:, 0] = padded
        for start in range(0, len(padded), lanes):
            _integrate(field, samples[start : start + lanes], float(dt), float(tolerance))
            if errors:
                raise errors[0]
        return samples[: len(states)]


def _source(program: Program, lanes: int) -> str:
    """Write a program as a loop over lanes. Only numbers and NumPy's own names enter the text."""
    lines: list[str] = []

    def assign(expression: str) -> str:
        lines.append(f"v{len(lines)} = {expression}")
        return f"v{len(lines) - 1}"

    inputs = [assign(f"state[{index * lanes} + lane]") for index in range(program.n_inputs)]
    outputs = program.run(
        inputs, lambda name, *operands: assign(f"np.{name}({', '.join(map(str, operands))})")
    )
    lines += [f"slope[{index * lanes} + lane] = {value}" for index, value in enumerate(outputs)]
    size = program.n_inputs * lanes
    return "\n".join(
        [
            "def field(source, target):",
            f"  state = carray(source, {size}, np.float64)",
            f"  slope = carray(target, {size}, np.float64)",
            f"  for lane in range({lanes}):",
            *(f"    {line}" for line in lines),
        ]
    )


@lru_cache(maxsize=256)
def _compile(source: str) -> Any:
    scope: dict[str, Any] = {"np": np, "carray": numba.carray, "inf": np.inf, "nan": np.nan}
    exec(source, scope)
    return numba.cfunc("void(voidptr, voidptr)", error_model="numpy")(scope["field"])


def _call_back(function: Callable[[Array], Array], size: int, errors: list[BaseException]) -> Any:
    """Let compiled code call Python. An exception cannot cross it, and waits in `errors`."""

    def field(source: int, target: int) -> None:
        state, slope = (
            np.frombuffer(memoryview((ctypes.c_double * size).from_address(each)))
            for each in (source, target)
        )
        try:
            slope[:] = np.nan if errors or not np.isfinite(state).all() else function(state)
        except OverflowError:
            slope[:] = np.nan
        except BaseException as error:
            errors.append(error)
            slope[:] = np.nan

    return _Callback(field)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _integrate(field: Any, samples: Array, dt: float, tolerance: float) -> None:
    """Fill `samples`, of shape (lane, sample, variable), from the first sample of each lane."""
    lanes, n_samples, dimension = samples.shape
    state = samples[:, 0].T.copy()  # (variable, lane)
    trial, change = np.empty_like(state), np.empty_like(state)
    slopes = np.empty((STAGES, state.size))
    steps = np.empty_like(state)
    wish, left, error, size = np.full(lanes, dt), np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for sample in range(1, n_samples):
        left[:] = dt
        for _ in range(MAX_STEPS):
            for lane in range(lanes):
                if np.isnan(state[0, lane]):
                    left[lane] = 0.0
                # Equal steps up to the next sample, and none once it is reached.
                steps[:, lane] = left[lane] / max(1.0, np.ceil(left[lane] / wish[lane]))
            if not left.any():
                break
            for stage in range(STAGES):
                _combine(trial.ravel(), state.ravel(), steps.ravel(), slopes, stage, 1.0)
                field(trial.ctypes.data, slopes[stage].ctypes.data)
            _combine(trial.ravel(), state.ravel(), steps.ravel(), slopes, STAGES, 1.0)
            _combine(change.ravel(), state.ravel(), steps.ravel(), slopes, STAGES + 1, 0.0)
            _relative_error(state, trial, change, size, error)
            for lane in range(lanes):
                if left[lane] == 0:
                    continue
                excess = error[lane] / tolerance
                if excess <= 1:
                    left[lane] -= steps[0, lane]
                    for variable in range(dimension):
                        state[variable, lane] = trial[variable, lane]
                growth = 0.85 * excess ** (-1 / 6) if excess < 1e4 else 0.2
                wish[lane] = steps[0, lane] * min(growth, 4.0)
                if wish[lane] < 1e-13 * dt:
                    state[:, lane] = np.nan
        for lane in range(lanes):
            if left[lane] > 0:
                state[:, lane] = np.nan
            for variable in range(dimension):
                samples[lane, sample, variable] = state[variable, lane]


@numba.njit(cache=True, inline="always", error_model="numpy")
def _combine(out: Array, state: Array, steps: Array, slopes: Array, row: int, keep: float) -> None:
    """Set `out` to ``keep * state + steps * (_WEIGHTS[row] @ slopes)``."""
    out[:] = 0.0
    for stage in range(min(row, STAGES)):
        weight = _WEIGHTS[row, stage]
        if weight != 0:
            for index in range(len(out)):
                out[index] += weight * slopes[stage, index]
    for index in range(len(out)):
        out[index] = keep * state[index] + steps[index] * out[index]


@numba.njit(cache=True, inline="always", error_model="numpy")
def _relative_error(state: Array, trial: Array, change: Array, size: Array, error: Array) -> None:
    """Set `error` to each lane's root mean square of `change`, relative to each variable."""
    dimension, lanes = state.shape
    size[:], error[:] = 1e-290, 0.0
    for variable in range(dimension):
        for lane in range(lanes):
            # A variable that passes through zero is judged against a share of the others' size.
            size[lane] += 1e-5 / dimension * abs(state[variable, lane])
    for variable in range(dimension):
        for lane in range(lanes):
            scale = size[lane] + 0.5 * (abs(state[variable, lane]) + abs(trial[variable, lane]))
            error[lane] += (change[variable, lane] / scale) ** 2 + 0 * scale
    for lane in range(lanes):
        error[lane] = np.sqrt(error[lane] / dimension)
