"""What every system must do."""

import numpy as np
from scipy.integrate import solve_ivp

from nosmooth import registry
from nosmooth.data import Array
from nosmooth.systems import System, simulate
from nosmooth.testing.common import Check, parameters, require, require_finite


def system_checks(system: str | System) -> list[Check]:
    """Return the conformance checks for a system.

    Parameters
    ----------
    system : str or System
        A registered name or an object. One that is `opaque` is spared the check of gradients.
    """
    plugin = registry.systems.resolve(system)
    rules = [parameters, declarations, initial_states, equations, simulation]
    return [Check(rule, plugin, plugin) for rule in rules + [gradients] * (not plugin.opaque)]


def declarations(system: System) -> None:
    """A system has a positive step, a burn-in of zero or more, and a name for each variable."""
    require(system.dt > 0 and system.burn_in >= 0, f"dt={system.dt}, burn_in={system.burn_in}")
    names = system.channel_names
    require(len(set(names)) == len(names) == system.dimension, f"channel_names={names}")


def initial_states(system: System) -> None:
    """Initial states differ from one another, and come from the given generator alone."""
    states = _states(system)
    require_finite(states, (3, system.dimension), "initial_states")
    require(len(np.unique(states, axis=0)) == 3, "some initial states are equal")
    np.testing.assert_array_equal(_states(system), states)


def equations(system: System) -> None:
    """The equations give one derivative for each variable, from the state alone, leaving it be."""
    states = _states(system)
    slopes = np.array([np.asarray(system.equations(state), float) for state in states])
    require_finite(slopes, states.shape, "equations")
    require((states == _states(system)).all(), "the equations changed their argument")
    np.testing.assert_allclose(system.vector_field(states), slopes, atol=1e-9 * abs(slopes).max())


def simulation(system: System) -> None:
    """Trajectories stay finite past the burn-in, and follow SciPy's solution of the equations."""
    (states,) = simulate(system, 1, 20, random_state=0)
    size = np.abs(states).max()
    solution = solve_ivp(
        lambda _, state: system.equations(state.copy()),
        (0, system.dt),
        states[0],
        method="LSODA",
        rtol=1e-9,
        atol=1e-10 * size,
    )
    np.testing.assert_allclose(states[1], solution.y[:, -1], rtol=0, atol=1e-5 * size)


def gradients(system: System) -> None:
    """Unless a system declares itself opaque, its equations can be differentiated exactly."""
    import torch

    states = torch.tensor(_states(system), requires_grad=True)
    expected = system.vector_field(_states(system))
    slopes = system.vector_field(states).detach()
    np.testing.assert_allclose(slopes, expected, atol=1e-9 * abs(expected).max())
    torch.autograd.gradcheck(system.vector_field, states, fast_mode=True)


def _states(system: System) -> Array:
    return np.array(system.initial_states(3, np.random.default_rng(0)), float)
