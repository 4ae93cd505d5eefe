"""Simulate batches of trajectories."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from nosmooth import registry
from nosmooth.data import Array
from nosmooth.data.limits import check_memory
from nosmooth.systems.base import System
from nosmooth.systems.exponential import Exponential
from nosmooth.systems.pde import PDE

# Seeds and work are dealt out by the chunk, so that no result depends on the number of workers.
CHUNK = 64
TOLERANCE = 1e-8


class DivergenceError(ArithmeticError):
    """A simulated trajectory blew up, or is too stiff to follow."""


def simulate(
    system: str | System,
    n_trajectories: int | None = None,
    n_samples: int = 1000,
    *,
    dt: float | None = None,
    burn_in: float | None = None,
    initial_states: Any = None,
    tolerance: float = TOLERANCE,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Array:
    """Simulate the whole state of a system.

    Parameters
    ----------
    system : str or System
    n_trajectories : int, optional
        By default one, or one for each of `initial_states`.
    n_samples : int
        The length of each trajectory, its first state included.
    dt : float, optional
        The time between samples; by default the system's own.
    burn_in : float, optional
        The time to discard first; by default the system's own, or none from `initial_states`.
    initial_states : array of shape (dimension,) or (n_trajectories, dimension), optional
        By default they are drawn from the system's initial measure.
    tolerance : float
        The relative error allowed in one step of an ODE, or in one default `dt` of a PDE.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Workers, through joblib. The result is the same for any number.

    Returns
    -------
    float64 array of shape (n_trajectories, n_samples, dimension)

    Examples
    --------
    >>> simulate("lorenz63", 10, 100, random_state=0).shape
    (10, 100, 3)
    """
    simulation = Simulation.plan(
        system, n_trajectories, n_samples, dt, burn_in, initial_states, tolerance, random_state
    )
    shape = (simulation.n_trajectories, n_samples, simulation.system.dimension)
    check_memory(
        8 * int(np.prod(shape, dtype=object)),
        f"A simulation of shape {shape}",
        "Simulate less, or write to disk with the `path` of nosmooth.datasets.make_smoothing.",
    )
    states = np.empty(shape)
    for chunk, part in simulation.map(simulation.run, range(simulation.n_chunks), n_jobs):
        states[simulation.rows(chunk)] = part
    return states


@dataclass(frozen=True, eq=False)
class Simulation:
    """A checked request for trajectories, any chunk of which can be made on its own."""

    system: System
    n_trajectories: int
    n_samples: int
    dt: float
    burn_in: float
    initial_states: Array | None
    tolerance: float
    seed: int

    @classmethod
    def plan(
        cls,
        system: Any,
        n_trajectories: int | None,
        n_samples: int,
        dt: float | None = None,
        burn_in: float | None = None,
        initial_states: Any = None,
        tolerance: float = TOLERANCE,
        random_state: Any = None,
    ) -> "Simulation":
        """Check the arguments of `simulate` and fill in their defaults."""
        system = as_system(system)
        if initial_states is not None:
            initial_states = np.atleast_2d(np.array(initial_states, dtype=float))
        if n_trajectories is None:
            n_trajectories = 1 if initial_states is None else len(initial_states)
        if burn_in is None:
            burn_in = system.burn_in if initial_states is None else 0.0
        dt = system.dt if dt is None else dt
        check_counts(n_trajectories=n_trajectories, n_samples=n_samples, dimension=system.dimension)
        for name, value, least in (("dt", dt, 1e-300), ("burn_in", burn_in, 0)):
            if not isinstance(value, Real) or not least <= float(value) < np.inf:
                raise ValueError(f"{name} must be a positive, finite time, not {value!r}.")
        if not 1e-13 <= tolerance <= 0.1:
            raise ValueError(f"tolerance must lie between 1e-13 and 0.1, not {tolerance!r}.")
        if initial_states is not None:
            _check_states(initial_states, (n_trajectories, system.dimension), "initial_states")
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        seed = int(np.random.default_rng(random_state).integers(2**63))
        return cls(system, n_trajectories, n_samples, dt, burn_in, initial_states, tolerance, seed)

    @property
    def n_chunks(self) -> int:
        return ceil(self.n_trajectories / CHUNK)

    def rows(self, chunk: int) -> slice:
        """Return the trajectories of a chunk."""
        return slice(chunk * CHUNK, min((chunk + 1) * CHUNK, self.n_trajectories))

    def generator(self, chunk: int, stream: int = 0) -> np.random.Generator:
        """Return one of a chunk's independent sources of randomness."""
        return np.random.default_rng([self.seed, chunk, stream])

    def map(
        self, work: Callable[[int], Any], chunks: Sequence[int], n_jobs: int | None
    ) -> Iterator[tuple[int, Any]]:
        """Yield each chunk's number with the result of `work` on it."""
        with Parallel(n_jobs, prefer="threads", return_as="generator") as parallel:
            results = parallel(delayed(work)(chunk) for chunk in chunks)
            yield from zip(chunks, results, strict=True)

    def run(self, chunk: int) -> Array:
        """Return the states of one chunk: (trajectory, sample, variable)."""
        rows = self.rows(chunk)
        if self.initial_states is None:
            states = np.asarray(self.system.initial_states(CHUNK, self.generator(chunk)), float)
            source = f"{type(self.system).__module__}.{type(self.system).__name__}.initial_states"
            _check_states(states, (CHUNK, self.system.dimension), source)
            states = states[: rows.stop - rows.start]
        else:
            states = self.initial_states[rows]
        with np.errstate(all="ignore"):
            self.system._checked_equations(states[0])
            integrator = _integrator(self.system)
            bound = 1e15 * max(1.0, np.abs(states).max())
            for start, dt, n_samples, tolerance in self._legs():
                samples = integrator.solve(states, dt, n_samples, tolerance)
                if not -bound < samples.min() <= samples.max() < bound:
                    sample, row = np.argwhere(~(np.abs(samples) < bound).all(axis=2).T)[0]
                    raise DivergenceError(
                        f"Trajectory {rows.start + row} of {self.system!r} diverged, or became "
                        f"too stiff to follow, by time {start + sample * dt:.4g} (the burn-in ends "
                        "at 0). Check the equations, their parameters and the initial states."
                    )
                states = samples[:, -1]
        return samples

    def _legs(self) -> Iterator[tuple[float, float, int, float]]:
        """Yield the start, step, number of samples and tolerance of each stretch of time."""
        if self.burn_in:
            # Only the statistics of a burn-in matter. Its last part is finer all the same, so that
            # what the rough part leaves off the attractor has died away.
            dt, rough = self.burn_in / 50, self.system.burn_in_tolerance
            yield -self.burn_in, dt, 50, rough
            yield -dt, dt / 8, 9, min(rough, 1e-5)
        yield 0.0, self.dt, self.n_samples, self.tolerance


def as_system(system: Any) -> System:
    """Return the system of a name, or check that an object is one."""
    if isinstance(system, str):
        return registry.systems.resolve(system)
    if not isinstance(system, System):
        raise TypeError(
            f"Expected a system's name or a System instance, not {system!r}. For a vector-field "
            "function, pass nosmooth.systems.ODE(function, dimension)."
        )
    return system


def check_counts(**counts: Any) -> None:
    """Refuse any of the named values that is not a whole number above zero."""
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")


def _check_states(states: Array, shape: tuple[int, int], source: str) -> None:
    if states.shape != shape:
        raise ValueError(
            f"{source} must give (trajectory, variable) = {shape}, not {states.shape}."
        )
    if not np.isfinite(states).all():
        row, variable = np.argwhere(~np.isfinite(states))[0]
        raise ValueError(f"{source} is not finite in variable {variable} of state {row}.")


def _integrator(system: System) -> Any:
    if isinstance(system, PDE):
        return Exponential(system)
    from nosmooth.systems.runge_kutta import RungeKutta  # numba is slow to import

    return RungeKutta(system)
