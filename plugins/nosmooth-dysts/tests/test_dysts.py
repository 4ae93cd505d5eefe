import pickle

import numpy as np
import pytest
from dysts import flows
from nosmooth_dysts import Attractor, Attractors
from scipy.integrate import solve_ivp

from nosmooth import registry
from nosmooth.datasets import make_smoothing
from nosmooth.observability import rank_condition
from nosmooth.systems import simulate


def test_the_family_is_registered():
    assert len(registry.systems.members("dysts")) > 100
    system = pickle.loads(pickle.dumps(registry.systems.resolve("dysts:Rossler")))
    assert registry.systems.name_of(system) == "dysts:Rossler"
    with pytest.raises(ValueError, match="dysts:Rossler"):
        registry.systems.resolve("dysts:Rosler")
    with pytest.raises(ValueError, match="not an autonomous ODE"):
        simulate(Attractor("MackeyGlass"))


def test_every_system_is_traced_faithfully():
    for name in Attractors().names():
        system, start = Attractor(name), getattr(flows, name)().ic
        assert system.program().steps, name
        states = start * np.random.default_rng(0).uniform(0.9, 1.1, (3, len(start)))
        expected = [system.equations(state) for state in states]
        np.testing.assert_allclose(system.vector_field(states), expected, 1e-9, 1e-12, err_msg=name)


def test_simulation_matches_dysts():
    flow, system = flows.Rossler(), Attractor("Rossler")
    (path,) = simulate(system, 1, 100, random_state=0)
    times = system.dt * np.arange(100)
    expected = solve_ivp(
        lambda t, x: flow.rhs(x, t),
        times[[0, -1]],
        path[0],
        "DOP853",
        times,
        rtol=1e-12,
        atol=1e-12,
    )
    np.testing.assert_allclose(path, expected.y.T, atol=1e-6)
    assert rank_condition(system, 1, path[:5]).satisfied.all()


def test_a_forcing_phase_is_bounded_and_spread():
    _, y = make_smoothing("dysts:Duffing", n_trajectories=32, random_state=0)
    assert np.abs(y[..., 1]).max() <= 1
    assert y[:, 0, 1].std() > 0.5
