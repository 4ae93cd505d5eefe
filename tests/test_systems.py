import math
import pickle

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from sklearn.base import clone

from nosmooth.systems import (
    ODE,
    PDE,
    DivergenceError,
    KuramotoSivashinsky,
    Lorenz63,
    Lorenz96,
    OpaqueSystemError,
    simulate,
)
from nosmooth.systems.exponential import Exponential


def lorenz63(t, u):
    return [10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]]


def lorenz96(t, u):
    i = np.arange(40)
    return (u[(i + 1) % 40] - u[i - 2]) * u[i - 1] - u + 8


def kuramoto_sivashinsky(t, u):
    k = np.arange(65) / 16
    return np.fft.irfft((k**2 - k**4) * np.fft.rfft(u) - 0.5j * k * np.fft.rfft(u**2))


ORACLES = [
    (Lorenz63(), lorenz63),
    (Lorenz96(), lorenz96),
    (KuramotoSivashinsky(), kuramoto_sivashinsky),
]


class Advection(PDE):
    """Two directions, a complex linear part and a forcing that varies in space."""

    shape, domain_extent, dt = (6, 8), 2 * np.pi, 0.1

    def linear_part(self, k, m):
        return -(k**2 + m**2) + 1j * np.sin(np.pi * k / 3)

    def nonlinear_part(self, u):
        return np.cos(np.arange(8) * np.pi / 4) - np.tanh(u) * self.derivative(u, axis=1)


def assigned(u):
    slope = np.zeros_like(u)
    slope[..., 0] = u[..., 1]
    slope[1:] += u[:2] ** 3
    slope *= -1
    return slope


def in_place(u):
    total = first = u[0]
    total += u[1]
    return total, first, 1


STYLES = [
    assigned,
    in_place,
    lambda u: np.arange(9.0).reshape(3, 3) @ np.tanh(u) - np.dot(u, u) + u.mean(),
    lambda u: np.stack([np.sin(u[..., 1]), 2 ** u[..., 0], np.linalg.norm(u)], axis=-1),
    lambda u: np.where(u > 0, np.exp(u), -u) + np.clip(u, -0.5, 0.5) + np.min(u),
    lambda u: np.abs(u) ** 1.5 + np.heaviside(u, 0.5) + u % 0.7 + (u <= 0.1) + u**-2,
    lambda u: np.tan(u) + np.sinh(u) * np.cosh(u) + np.arccos(u / 9) + np.log(np.hypot(u, 1)),
    lambda u: np.concatenate([np.arctan2(u[:2], u[1:]), [np.prod(u)]]),
    lambda u: np.cos(np.array([u[1], u[2], u[0]])) * [1, 2, 3],
]


@pytest.mark.parametrize(("system", "oracle"), ORACLES)
def test_a_whole_window_matches_solve_ivp(system, oracle):
    n_samples = 401 if isinstance(system, PDE) else 251
    path = simulate(system, 2, n_samples, random_state=0)[1]
    times = system.dt * np.arange(n_samples)
    exact = solve_ivp(oracle, times[[0, -1]], path[0], "DOP853", times, rtol=1e-12, atol=1e-11).y.T
    assert np.linalg.norm(path - exact) < 1e-6 * np.linalg.norm(exact)


def test_etdrk4_is_of_fourth_order():
    system = KuramotoSivashinsky(domain_extent=22, n_points=16)
    modes = system.to_modes(simulate(system, 1, 1, burn_in=20, random_state=0)[:, 0])
    coarse, fine, exact = (Exponential(system).etdrk4(modes, 1, n) for n in (64, 128, 1024))
    order = np.log2(np.linalg.norm(coarse - exact) / np.linalg.norm(fine - exact))
    assert order == pytest.approx(4, abs=0.3)


def test_runge_kutta_is_of_eighth_order():
    circle = ODE(lambda u: (-u[1], u[0]), 2)
    # So loose a tolerance accepts one step for each sample.
    ends = [
        simulate(circle, 1, n + 1, dt=4 / n, initial_states=[1, 0], tolerance=0.1)[0, -1]
        for n in (8, 16)
    ]
    errors = np.linalg.norm(np.subtract(ends, [np.cos(4), np.sin(4)]), axis=1)
    assert np.log2(errors[0] / errors[1]) == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize(("system", "oracle"), ORACLES)
def test_the_vector_field_in_numpy_and_torch(system, oracle):
    states = np.random.default_rng(0).normal(size=(2, 3, system.dimension))
    expected = np.apply_along_axis(lambda u: oracle(0, u), -1, states)
    np.testing.assert_allclose(system.vector_field(states), expected, atol=1e-9)
    np.testing.assert_allclose(system.vector_field(states[0, 0]), expected[0, 0], atol=1e-9)
    np.testing.assert_allclose(system.vector_field(torch.tensor(states)), expected, atol=1e-9)
    assert system.vector_field(torch.tensor(states).float()).dtype == torch.float32
    state = torch.tensor(states[0, 0], requires_grad=True)
    assert torch.autograd.gradcheck(system.vector_field, state, fast_mode=True)


@pytest.mark.parametrize("function", STYLES)
def test_any_style_of_numpy_is_traced(function):
    system = ODE(function, 3)
    states = np.random.default_rng(0).normal(size=(20, 3))
    expected = [function(state) for state in states]
    np.testing.assert_allclose(system.vector_field(torch.tensor(states)), expected, atol=1e-12)
    np.testing.assert_allclose(system.vector_field(states), expected, atol=1e-12)


def test_every_operation_compiles():
    system = ODE(lambda u: (STYLES[5](u + 2) + STYLES[6](u) + STYLES[4](u)) / 100, 3)
    path = simulate(system, 1, 2, dt=1e-7, initial_states=[0.3, -0.4, 0.8])[0]
    np.testing.assert_allclose((path[1] - path[0]) / 1e-7, system.equations(path[0]), rtol=1e-5)


def test_a_field_in_two_directions():
    system = Advection()
    path = simulate(system, 1, 11, burn_in=0, random_state=0)[0]
    exact = solve_ivp(lambda t, u: system.equations(u), (0, 1), path[0], rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(path[-1], exact.y[:, -1], atol=1e-7)
    slopes = system.vector_field(torch.tensor(path))
    np.testing.assert_allclose(slopes, [system.equations(u) for u in path], atol=1e-12)


def test_opaque_code_is_simulated_and_not_differentiated():
    opaque = ODE(lambda u: (u[1], -math.sin(u[0])), 2, dt=0.1, burn_in=0)
    traced = ODE(lambda u: (u[1], -np.sin(u[0])), 2, dt=0.1, burn_in=0)
    paths = [simulate(system, 2, 20, random_state=0) for system in (opaque, traced)]
    np.testing.assert_allclose(*paths, atol=1e-12)
    np.testing.assert_allclose(opaque.vector_field(paths[0]), traced.vector_field(paths[0]))
    traced.opaque = True
    for system in (opaque, traced):
        with pytest.raises(OpaqueSystemError, match="only be simulated"):
            system.vector_field(torch.zeros(2))


def test_a_large_system_is_simulated_uncompiled():
    start = np.random.default_rng(0).normal(size=40)
    small, large = (
        simulate(Lorenz96(dimension=40 * n), 1, 5, initial_states=np.tile(start, n))
        for n in (1, 25)
    )
    np.testing.assert_allclose(large[..., :40], small, atol=1e-9)


def test_an_error_in_opaque_code_reaches_the_caller():
    with pytest.raises(ValueError, match="math domain"):
        simulate(ODE(lambda u: [-1 - math.sqrt(u[0])], 1), initial_states=[1.0])


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_accuracy_does_not_depend_on_units(scale):
    path = simulate(ODE(lambda u: (-u[1], u[0]), 2), 1, 5, dt=3, initial_states=[scale, 0])
    np.testing.assert_allclose(path[0, :, 0] / scale, np.cos(3 * np.arange(5)), atol=1e-8)


def test_the_same_data_for_any_number_of_workers_or_trajectories():
    alone = simulate("lorenz63", 150, 20, random_state=0)
    np.testing.assert_array_equal(simulate("lorenz63", 150, 20, random_state=0, n_jobs=2), alone)
    np.testing.assert_array_equal(simulate("lorenz63", 70, 10, random_state=0), alone[:70, :10])
    assert len(np.unique(alone[:, 0, 0])) == 150
    assert not np.isin(simulate("lorenz63", 9, 1, random_state=1), alone).any()


class Explosive(PDE):
    shape, domain_extent, dt = (4,), 1.0, 0.5

    def linear_part(self, k):
        return -(k**2)

    def nonlinear_part(self, u):
        return u**2


@pytest.mark.parametrize("system", [ODE(lambda u: u**2, 4), Explosive()])
def test_a_blow_up_names_its_trajectory_and_time(system):
    with pytest.raises(DivergenceError, match=r"Trajectory 1 of .* by time 1\.5"):
        simulate(system, n_samples=9, dt=0.5, initial_states=[[-1] * 4, [0.8] * 4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dt": 0}, "dt must be"),
        ({"burn_in": np.nan}, "burn_in must be"),
        ({"n_samples": 2.5}, "n_samples must be"),
        ({"n_trajectories": 10**12}, "limit is"),
        ({"initial_states": [1, 2]}, r"\(1, 3\), not \(1, 2\)"),
        ({"initial_states": [1, np.inf, 2]}, "variable 1 of state 0"),
        ({"system": ODE(lambda u: u[:2], 3)}, r"returned shape \(2,\)"),
        ({"system": lorenz63}, r"ODE\(function, dimension\)"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        simulate(**{"system": "lorenz63", **arguments})


def test_a_wrong_shape_is_refused_in_every_arithmetic():
    for states in (np.ones(3), np.ones((2, 3)), torch.ones(2, 3)):
        with pytest.raises(ValueError, match=r"returned shape \(2,\)"):
            ODE(lambda u: u[:2], 3).vector_field(states)


def test_parameters_can_be_changed_and_copied():
    system = Lorenz63()
    assert system.lyapunov_exponent == pytest.approx(0.9, abs=0.01)
    copy = pickle.loads(pickle.dumps(clone(system.set_params(rho=0.5))))
    assert copy.lyapunov_exponent is None
    assert np.abs(simulate(copy, 2, 1, random_state=0)).max() < 0.01


@pytest.mark.parametrize("system", [Lorenz63(), Lorenz96(), KuramotoSivashinsky()])
def test_the_lyapunov_exponent(system):
    states = simulate(system, 8, 1, random_state=0)[:, 0]
    offsets = np.random.default_rng(0).normal(size=states.shape)
    span, rates = 5 / system.lyapunov_exponent, []
    for _ in range(7):
        offsets *= 1e-6 / np.linalg.norm(offsets, axis=1, keepdims=True)
        pairs = np.vstack([states, states + offsets])
        ends = simulate(system, None, 2, dt=span, initial_states=pairs)
        states, offsets = ends[:8, 1], ends[8:, 1] - ends[:8, 1]
        rates.append(np.log(np.linalg.norm(offsets, axis=1) / 1e-6) / span)
    assert np.mean(rates[2:]) == pytest.approx(system.lyapunov_exponent, rel=0.15)
