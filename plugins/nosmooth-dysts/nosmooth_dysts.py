"""The chaotic attractors of dysts as nosmooth systems, named like ``dysts:Rossler``."""

from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np
from dysts import flows
from dysts.systems import get_attractor_list

from nosmooth.registry import Family
from nosmooth.systems import System, simulate

__all__ = ["Attractor", "Attractors"]

# Its equations read the clock, which is not part of its state.
NOT_AUTONOMOUS = ["Torus"]


class Attractors(Family):
    """Every flow of dysts that is an autonomous ODE. Delay equations are left out."""

    def names(self) -> list[str]:
        delayed = get_attractor_list("delay")
        return get_attractor_list("continuous_no_delay", exclude=delayed + NOT_AUTONOMOUS)

    def create(self, name: str) -> "Attractor":
        return Attractor(name)

    def name_of(self, member: Any) -> str | None:
        return member.name if type(member) is Attractor else None


class Attractor(System):
    """One flow of dysts, with the parameters that dysts gives it.

    Trajectories start near random points of one long orbit through dysts's initial condition.
    There are 50 samples to the dominant period, or more where a variable moves faster than that.

    Parameters
    ----------
    name : str
        The name of a class in `dysts.flows`.
    """

    def __init__(self, name: str = "Lorenz") -> None:
        self.name = name

    @property
    def dimension(self) -> int:
        return len(_flow(self.name).ic)

    @property
    def lyapunov_exponent(self) -> float | None:
        exponent = _flow(self.name).maximum_lyapunov_estimated
        return float(exponent) if exponent > 0 else None

    @property
    def burn_in(self) -> float:
        """Twenty Lyapunov times, in which neighbours part, within 50 to 300 periods."""
        lyapunov_times = 20 / self.lyapunov_exponent if self.lyapunov_exponent else 0
        return float(np.clip(lyapunov_times, *(n * _flow(self.name).period for n in (50, 300))))

    @property
    def dt(self) -> float:
        """A step in which no channel moves, on average, by over a fifth of its deviation."""
        orbit, instant = _orbit(self.name), 1e-6 * _flow(self.name).period
        now, later = self.readout(orbit), self.readout(orbit + instant * self.vector_field(orbit))
        rate = np.max((later - now).std(axis=0) / instant / (now.std(axis=0) + 1e-300))
        return float(f"{min(_flow(self.name).period / 50, 0.2 / rate):.2g}")

    def equations(self, state: np.ndarray) -> Any:
        return _flow(self.name).rhs(state, 0.0)

    def readout(self, states: np.ndarray) -> np.ndarray:
        """Map angles and phases, which grow without bound, as dysts does."""
        bound = getattr(_flow(self.name), "_postprocessing", None)
        return np.stack(bound(*np.moveaxis(states, -1, 0)), axis=-1) if bound else states

    def initial_states(self, n_states: int, generator: np.random.Generator) -> np.ndarray:
        orbit = _orbit(self.name)
        states = generator.choice(orbit, n_states)
        # Slight, since some attractors all but touch the edge of their basin, and no variable
        # changes sign, since some are concentrations.
        spread = 1e-5 * np.minimum(np.abs(states), self.readout(orbit).std(axis=0))
        return generator.normal(states, spread)


@lru_cache(maxsize=256)
def _flow(name: str) -> Any:
    """Return dysts's object with its functions as plain Python, which nosmooth can trace."""
    if name not in Attractors().names():
        raise ValueError(f"{name!r} is not an autonomous ODE of dysts. See Attractors().names().")
    flow = getattr(flows, name)()
    for attribute in dir(flow):
        if function := getattr(getattr(flow, attribute), "py_func", None):
            # The built-in `max` branches on the state, which cannot be traced.
            scope = function.__globals__ | {"max": np.maximum}
            setattr(
                flow,
                attribute,
                FunctionType(function.__code__, scope, argdefs=function.__defaults__),
            )
    return flow


@lru_cache(maxsize=256)
def _orbit(name: str) -> np.ndarray:
    """Return states along about 100 periods, at a step that is no simple share of the period."""
    flow = _flow(name)
    step = flow.period / np.sqrt(1700)
    return simulate(Attractor(name), n_samples=4096, dt=step, initial_states=flow.ic)[0]
