import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import nosmooth
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.architectures import Linear, Problem, Task, TrainingOptions, Variational
from nosmooth.architectures.variational.assimilation import assimilate, defects, noise_variance
from nosmooth.architectures.variational.fields import LearnedField, SystemField, learn_field
from nosmooth.architectures.variational.tridiagonal import solve_tridiagonal
from nosmooth.data import Examples
from nosmooth.systems import ODE, Lorenz63, simulate

DT = 0.02
MEAN, SCALE = np.array([0, 0, 24.0]), np.array([8.0, 9.0, 8.5])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def states():
    return simulate("lorenz63", 70, 101, dt=DT, random_state=0)


@pytest.fixture(scope="module")
def data(states):
    """x and z observed, y hidden: sixty trajectories to train on and ten to test on."""
    X, y = states[..., [0, 2]], states[..., [1]]
    return X[:60], y[:60], X[60:], y[60:]


@pytest.fixture(scope="module")
def fitted(data):
    return smoother().fit(*data[:2])


def smoother(first_guess="constant", dt=None, **parameters):
    return SmoothingRegressor(
        Variational(first_guess, **{"width": 0} | parameters), dt=dt, random_state=0
    )


def error(y_true, y_pred):
    return np.sqrt(np.mean((y_pred - y_true) ** 2)) / y_true.std()


def lorenz_field(dt=DT):
    return SystemField(Lorenz63(), torch.arange(3), *map(torch.tensor, (MEAN, SCALE, np.array(dt))))


def as_field(arrays):
    return LearnedField(**{name: torch.tensor(value) for name, value in arrays.items()})


@pytest.mark.parametrize("n", [1, 2, 3, 6, 8, 13])
def test_cyclic_reduction_is_the_dense_solve(n, rng):
    blocks = np.abs(np.subtract.outer(np.arange(n), np.arange(n))) <= 1
    matrix = rng.standard_normal((3 * n, 3 * n)) * np.kron(blocks, np.ones((3, 3)))
    matrix, right = matrix + matrix.T + 20 * np.eye(3 * n), rng.standard_normal(3 * n)
    tiles, rows = torch.tensor(matrix).view(n, 3, n, 3).transpose(1, 2)[None], torch.arange(n)
    solution = solve_tridiagonal(
        tiles[:, rows, rows], tiles[:, rows[:-1], rows[1:]], torch.tensor(right).view(1, n, 3, 1)
    )
    np.testing.assert_allclose(solution.flatten(), np.linalg.solve(matrix, right), atol=1e-12)


def test_an_indefinite_system_spoils_only_itself():
    diagonal = torch.tensor([1.0, -1.0]).view(2, 1, 1, 1).repeat(1, 3, 1, 1)
    solution = solve_tridiagonal(diagonal, torch.zeros(2, 2, 1, 1), torch.ones(2, 3, 1, 1))
    assert (solution[0] == 1).all()
    assert solution[1].isnan().all()


def test_the_defect_of_a_true_step_is_of_fifth_order():
    def defect(dt):
        solved = solve_ivp(
            lambda _, u: Lorenz63().equations(u), (0, dt), [3, 5, 20], rtol=1e-13, atol=1e-13
        )
        ends = torch.tensor((solved.y.T[None, [0, -1]] - MEAN) / SCALE)
        return defects(lorenz_field(dt), ends, slice(None))[0].norm().item()

    assert np.log2(defect(0.01) / defect(0.005)) == pytest.approx(5, abs=0.2)


def test_gauss_newton_finds_scipys_minimum(states, rng):
    start = (states[:1, :12] - MEAN) / SCALE + 0.1 * rng.standard_normal((1, 12, 3))
    deviation, model_deviation = np.array([0.1, 1, 1]), np.array([0.01, 0.02, 0.03])

    def residuals(values):
        z = values.reshape(start.shape)
        defect = defects(lorenz_field(), torch.tensor(z), slice(0))[0].numpy()
        return np.append((z - start) / deviation, defect / model_deviation)

    expected = least_squares(residuals, start.ravel(), method="lm", xtol=1e-12, ftol=1e-12)
    found, misfit = assimilate(
        lorenz_field(),
        torch.tensor(start),
        variance=torch.tensor(deviation[None] ** 2),
        model_variance=torch.tensor(model_deviation[None] ** 2),
        free=slice(None),
        tolerance=1e-6,
    )
    np.testing.assert_allclose(found.flatten(), expected.x, atol=1e-4)
    assert misfit.item() == pytest.approx(2 * expected.cost / start.size, rel=1e-4)


def test_a_learned_fields_jacobian_is_autograds(states, rng):
    field = as_field(learn_field(torch.tensor((states[:, :16] - MEAN) / SCALE), 8, rng))
    field = replace(field, readout=torch.tensor(rng.standard_normal((3, 8))))
    state = torch.tensor([0.3, -1, 0.5], dtype=torch.float64)
    expected = torch.autograd.functional.jacobian(lambda z: field(z)[0], state)
    np.testing.assert_allclose(field(state)[1], expected, atol=1e-12)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-4), (0.1, 0.05)])
def test_the_true_field_is_learned_without_bias_from_noise(noise, tolerance, rng):
    z = (simulate("lorenz63", 500, 640, dt=DT, random_state=1) - MEAN) / SCALE
    noisy = z + [noise, 0, 0] * rng.standard_normal(z.shape)
    field = as_field(learn_field(torch.tensor(noisy.reshape(-1, 16, 3)), 0, rng))
    learned, true = (f(torch.tensor(z[:5]))[0] for f in (field, lorenz_field()))
    assert (learned - true).norm() / true.norm() < tolerance


def test_noise_is_measured_beside_a_signal(states, rng):
    noisy = states + [0, 0.05, 2] * rng.standard_normal(states.shape)
    measured = noise_variance(torch.tensor(noisy)).mean(0).sqrt()
    np.testing.assert_allclose(measured, [0, 0.05, 2], rtol=0.05, atol=1e-3)


def test_learned_dynamics_make_a_poor_guess_exact(fitted, data):
    assert fitted.architecture_.held_out_errors_["first_guess"] > 0.5
    assert error(data[3], fitted.predict(data[2])) < 1e-4


def test_a_given_system_is_matched_to_the_channels_by_variables(data):
    model = smoother(system="lorenz63", variables=[0, 2, 1], dt=DT).fit(*data[:2])
    assert error(data[3], model.predict(data[2])) < 1e-4


def test_a_field_that_is_not_quadratic():
    pendulum = ODE(lambda u: (-np.sin(u[1]), u[0]), 2, dt=0.2)  # its speed, then its angle
    starts = np.random.default_rng(0).uniform(-1, 1, (110, 2))
    X, y = np.split(simulate(pendulum, n_samples=60, initial_states=starts), 2, axis=2)
    quadratic, richer = (
        error(y[100:], model.fit(X[:100], y[:100]).predict(X[100:]))
        for model in (smoother(), smoother(width=256))
    )
    assert richer < 1e-3 < quadratic / 3


@pytest.mark.parametrize("system", [None, "lorenz63"])
def test_noisy_observations(system, data, rng):
    X, X_test = (x + 0.5 * rng.standard_normal(x.shape) for x in data[::2])
    model = smoother("linear", system=system, variables=[0, 2, 1], dt=DT).fit(X, data[1])
    guess = SmoothingRegressor("linear", random_state=0).fit(X, data[1]).predict(X_test)
    assert error(data[3], model.predict(X_test)) < 0.7 * error(data[3], guess)


def test_noise_that_training_never_saw_is_filtered_out(fitted, data, rng):
    noisy = data[2] + 0.08 * rng.standard_normal(data[2].shape)
    assert error(data[3], fitted.predict(noisy)) < 0.01


def test_without_dynamics_the_answer_is_the_first_guess(rng):
    X = rng.standard_normal((30, 40, 2))
    y = X[..., :1] + 0.1 * rng.standard_normal((30, 40, 1))
    model = smoother("linear").fit(X, y)
    assert not model.architecture_.refines_
    expected = SmoothingRegressor("linear", random_state=0).fit(X, y).predict(X)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_wrong_equations_are_reported_and_do_no_harm(data):
    with pytest.warns(UserWarning, match="keeps its first guess. Check .* `variables`"):
        model = smoother("linear", system="lorenz63", dt=DT).fit(*data[:2])
    assert not model.architecture_.refines_


def test_a_record_that_breaks_the_dynamics_keeps_its_guess_and_touches_no_other(fitted, data):
    X = data[2].copy()
    X[0] = X[0, ::-1]
    together = fitted.predict(X)
    assert np.ptp(together[0]) < 1e-4  # the constant first guess
    for row in (1, 9):
        np.testing.assert_allclose(together[row], fitted.predict(X[row]), atol=1e-5)


@pytest.mark.parametrize("length", [12, 100, 3000])
def test_records_of_other_lengths(length, fitted):
    z = simulate("lorenz63", 1, length, dt=DT, random_state=2)[0]
    np.testing.assert_allclose(fitted.predict(z[:, [0, 2]]), z[:, [1]], atol=2e-3)


def test_one_record_with_gaps_in_y(rng):
    z = simulate("lorenz63", 1, 3000, dt=DT, random_state=3)[0]
    y = np.where(rng.random((3000, 1)) < 0.1, np.nan, z[:, [1]])
    assert error(z[:, [1]], smoother().fit(z[:, [0, 2]], y).predict(z[:, [0, 2]])) < 1e-4


@pytest.mark.parametrize("system", [None, "lorenz63"])
def test_a_saved_model_gives_the_same_answer(system, data, tmp_path):
    model = smoother("linear", system=system, variables=[0, 2, 1], dt=DT).fit(*data[:2])
    model.save(tmp_path / "model")
    loaded = nosmooth.load(tmp_path / "model")
    assert loaded.architecture_.refines_
    np.testing.assert_array_equal(loaded.predict(data[2]), model.predict(data[2]))


def test_the_first_guess_and_the_system_are_searchable_by_name(data):
    grid = {"architecture__first_guess__alpha": [1e-3], "architecture__system__sigma": [9, 10]}
    model = smoother("linear", system="lorenz63", variables=[0, 2, 1], dt=DT)
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(*data[:2])
    assert search.best_estimator_.architecture_.system_.sigma == 10
    assert search.best_estimator_.architecture_.first_guess_.alpha == 1e-3
    assert clone(model).architecture.first_guess == "linear"


def test_the_first_guess_leaves_time_for_refining(states):
    class Timed(Linear):
        def fit(self, problem):
            self.deadline_ = problem.options.deadline
            return super().fit(problem)

    z = (states - MEAN) / SCALE
    train, validation = (Examples.from_arrays(p[..., :2], p[..., 2:]) for p in (z[5:], z[:5]))
    options = TrainingOptions(deadline=time.monotonic() + 1000)
    problem = Problem(Task("smoothing", 2, 1), train, validation, options=options)
    spare = options.deadline - Variational(Timed(), width=0).fit(problem).first_guess_.deadline_
    assert 50 < spare < 300


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SmoothingRegressor("variational", lookahead=3), "(?i)variational.*lookahead"),
        (Forecaster("variational", horizon=5), "(?i)variational.*forecast"),
        (smoother(system="lorenz63"), "needs the time step.*dt"),
        (smoother(system="lorenz96", dt=DT), "each of the 40 variables"),
        (smoother(system="lorenz63", variables=[0, 0, 1], dt=DT), r"map to \[0, 0, 1\]"),
        (smoother(width=-1), "width"),
        (smoother(width=10**6), "width"),
    ],
)
def test_refusals(model, message, data):
    with pytest.raises(ValueError, match=message):
        model.fit(data[0], None if isinstance(model, Forecaster) else data[1])


def test_too_many_channels_keep_the_first_guess(rng):
    X = rng.standard_normal((20, 30, 64))
    with pytest.warns(UserWarning, match="at most 64 channels"):
        model = smoother("linear").fit(X, X[..., :1])
    assert not model.architecture_.refines_
