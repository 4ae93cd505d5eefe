import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

from nosmooth.datasets import LowPass, make_experiment, make_smoothing
from nosmooth.observability import diagnose, rank_condition, rank_sensors
from nosmooth.systems import ODE, KuramotoSivashinsky, Lorenz96, OpaqueSystemError, simulate


@pytest.fixture(scope="module")
def lorenz():
    return simulate("lorenz63", 40, 251, random_state=0)


def test_equation_15_and_its_jacobian():
    (x, y, z), sigma, rho = (1.5, -2.0, 20.0), 10, 28
    result = rank_condition("lorenz63", "x", [x, y, z], order=2)
    values = [x, sigma * (y - x), sigma * (x * (rho - z) - y - sigma * (y - x))]
    last_row = [sigma * (rho + sigma - z), -sigma * (sigma + 1), -sigma * x]
    np.testing.assert_allclose(result.values, values)
    np.testing.assert_allclose(result.jacobian, [[1, 0, 0], [-sigma, sigma, 0], last_row])
    assert np.linalg.det(result.jacobian) == pytest.approx(-(sigma**2) * x)
    assert result.singular_values.prod() == pytest.approx(sigma**2 * x)
    assert (result.rank, result.satisfied) == (3, True)


def test_the_condition_fails_exactly_at_zero():
    states = [[1, 2, 20], [1e-30, 2, 20], [0, 2, 20], [0, 0, 20]]
    fixed = rank_condition("lorenz63", "x", states, order=2)
    assert fixed.verdict.tolist() == 2 * ["satisfied"] + 2 * ["not satisfied"]
    assert fixed.rank.tolist() == [3, 3, 2, 2]
    searched = rank_condition("lorenz63", "x", states)
    assert searched.verdict.tolist() == 3 * ["satisfied"] + ["not satisfied"]
    assert searched.order[:3].tolist() == [2, 2, 3]


def curly(u):
    x, y, z = u
    return (
        np.sin(y) * np.exp(-x) + 1 / (2 + z**2),
        np.tanh(z) - np.log(2 + np.cos(x)) + np.abs(y) ** 1.5,
        np.arctan(x * y) / np.sqrt(1 + z**2) - x / 3,
    )


@pytest.mark.parametrize(
    ("system", "observed", "sensor"),
    [
        (ODE(curly, 3), lambda u: u[..., 0] * u[..., 1], lambda u: u[:1] * u[1]),
        (
            KuramotoSivashinsky(domain_extent=22, n_points=8),
            LowPass(2),
            lambda u: torch.fft.irfft(torch.fft.rfft(u)[:2], 8),
        ),
    ],
)
def test_lie_derivatives_match_nested_autograd(system, observed, sensor):
    state = torch.tensor(np.random.default_rng(0).normal(size=system.dimension), requires_grad=True)
    values, rows = [sensor(state)], []
    for _ in range(4):
        gradients = [torch.autograd.grad(v, state, create_graph=True)[0] for v in values[-1]]
        rows.append(torch.stack(gradients))
        values.append(rows[-1] @ system.vector_field(state))
    result = rank_condition(system, observed, state.detach().numpy(), order=3)
    np.testing.assert_allclose(result.values, torch.cat(values[:4]).detach(), 1e-9, 1e-12)
    np.testing.assert_allclose(result.jacobian, torch.cat(rows).detach(), 1e-9, 1e-12)


def test_order_39_matches_exact_arithmetic():
    state = simulate("lorenz96", 1, 1, random_state=0)[0, 0].round()
    result = rank_condition("lorenz96", 0, state)
    assert (result.order, result.verdict) == (39, "satisfied")

    def last_derivative(u):  # by Leibniz's rule, in whole numbers
        path = [u]
        for n in range(39):
            products = (
                math.comb(n, j) * (np.roll(a, -1) - np.roll(a, 2)) * np.roll(b, 1)
                for j, (a, b) in enumerate(zip(path, path[::-1], strict=True))
            )
            path.append(sum(products) - path[-1] + 8 * (n == 0))
        return path[-1][0]

    # It is a polynomial with whole coefficients, so modulo a huge step only the slope is left.
    exact, step = state.astype(int).astype(object), 2**300
    moved = exact + step * (np.arange(40) == 20).astype(object)
    quotient = (last_derivative(moved) - last_derivative(exact)) // step
    slope = (quotient + step // 2) % step - step // 2
    assert result.jacobian[-1, 20] == pytest.approx(float(slope), rel=1e-9)


def test_what_float64_cannot_tell_is_undetermined():
    # Distinct rates make this observable, by way of a hopeless Vandermonde matrix.
    decay = ODE(lambda u: -np.linspace(1, 2, 30) * u, 30)
    for order in (None, 29):
        result = rank_condition(decay, lambda u: u.sum(axis=-1), np.ones(30), order)
        assert (result.verdict, result.satisfied) == ("undetermined", False)
    beyond_the_search = rank_condition(Lorenz96(dimension=52), 0, np.sin(np.arange(52)) * 4)
    assert (beyond_the_search.verdict, beyond_the_search.order) == ("undetermined", 48)


def test_rounding_errors_do_not_count_as_rank():
    states = np.random.default_rng(0).normal(size=(4, 50, 2))
    pendulum = ODE(lambda u: (u[1], -0.3 * np.sin(u[0])), 2)
    result = rank_condition(
        pendulum, lambda u: u[..., 1] ** 2 / 2 - 0.3 * np.cos(u[..., 0]), states
    )
    assert result.rank.shape == (4, 50)
    assert (result.rank == 1).all()  # the energy is conserved
    assert (result.verdict == "not satisfied").all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("lorenz63", "x", [1, 2]), ValueError, r"shape \(3,\)"),
        (("lorenz63", "x", [1, 2, np.nan]), ValueError, r"not finite at \[2\]"),
        (("lorenz63", "x", [1, 2, 3], 10**6), ValueError, "order must be"),
        ((Lorenz96(dimension=5000), 0, np.ones(5000)), ValueError, "limit is"),
        ((ODE(lambda u: [math.sin(u[0])], 1), 0, [1]), OpaqueSystemError, "only be simulated"),
        (("lorenz63", np.sort, [1, 2, 3]), OpaqueSystemError, "observation cannot"),
    ],
)
def test_bad_requests(arguments, error, message):
    with pytest.raises(error, match=message):
        rank_condition(*arguments)


@pytest.mark.parametrize("noise", [0, 0.4])
def test_diagnose_sees_the_mirror_symmetry_that_the_rank_condition_misses(lorenz, noise):
    assert rank_condition("lorenz63", "z", lorenz[:, 0]).satisfied.all()
    noisy = np.random.default_rng(0).normal(lorenz, noise)
    x, y = lorenz[..., :1], lorenz[..., 1:2]
    from_z = diagnose(noisy[..., 2:], np.dstack([x, y, x**2]))
    assert from_z.verdict.tolist() == ["not determined", "not determined", "determined"]
    assert from_z.variance_explained[:2].max() < 0.1
    assert diagnose(noisy[..., :1], lorenz[..., 1:]).observable.tolist() == [True, True]


def test_correlation_is_not_enough(lorenz):
    x, stranger = lorenz[..., :1], lorenz[::-1, :, :1]
    white = np.random.default_rng(0).normal(0, x.std(), x.shape)
    result = diagnose(x, np.dstack([x + 0.1 * stranger, x + 0.5 * stranger, x + 0.1 * white]))
    assert result.variance_explained[0] > 0.98
    assert not result.observable.any()


def test_a_long_memory_is_not_taken_for_ambiguity():
    x, _ = make_smoothing("lorenz63", n_trajectories=1, n_samples=20_000, random_state=0)
    slow = lfilter([0.002], [1, -0.998], x, axis=1)
    assert diagnose(x, slow).verdict[0] != "not determined"


@pytest.mark.parametrize("n_trajectories", [1, 30])
def test_lorenz96_is_never_called_not_determined(n_trajectories):
    result = diagnose(*make_experiment("lorenz96-smoothing", n_trajectories, random_state=0))
    assert "not determined" not in result.verdict


@pytest.mark.parametrize("n_samples", [1, 5, 100])
def test_little_data_is_too_little_evidence(lorenz, n_samples):
    record = lorenz[0, :n_samples]
    assert set(diagnose(record[:, 0], record[:, 1:]).verdict) == {"too little evidence"}


def test_a_measured_table_with_gaps_and_odd_channels():
    states = simulate("lorenz63", 1, 8000, random_state=0)[0]
    table = pd.DataFrame(states, pd.date_range("2024", periods=8000, freq="min"), list("xyz"))
    table = table.assign(x=table.x + 1e9, still=3.0)
    table.iloc[::2, 1] = table.iloc[1::2, 2] = table.iloc[::37, 0] = np.nan
    result = diagnose(table[["x"]], table[["y", "z", "still"]])
    assert result.to_frame().verdict.to_dict() == dict.fromkeys(["y", "z", "still"], "determined")


def test_sensors_ranked_from_a_system():
    ranking = rank_sensors("lorenz63")
    assert ranking.sensors.iloc[-1] == ("z",)
    assert ranking.determined.tolist() == [2, 2, 0]
    assert ranking.rank_condition.tolist() == [1, 1, 1]


def test_sensors_ranked_from_data(lorenz):
    records = [pd.DataFrame(each, columns=list("xyz")) for each in lorenz]
    ranking = rank_sensors(records, hidden="y")
    assert ranking.sensors.tolist() == [("x",), ("z",)]
    assert ranking.score.round().tolist() == [1, 0]
    assert rank_sensors(lorenz, [2, (0, 2)]).sensors.tolist() == [(0, 2), (2,)]
    with pytest.raises(ValueError, match="847,660,528 candidate sets"):
        rank_sensors(np.random.default_rng(0).normal(size=(9, 40)), n_sensors=10)
