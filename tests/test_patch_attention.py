"""The default architecture: sharp, gentle on noise, bounded, and no worse than ridge."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.architectures import PatchAttention, Problem, Task, TrainingOptions, Window
from nosmooth.architectures.patch_attention.caution import choose_caution
from nosmooth.architectures.patch_attention.layout import Branch, lay_out
from nosmooth.architectures.patch_attention.network import Block, PatchOperator
from nosmooth.architectures.patch_attention.whitening import Patches, Whitening
from nosmooth.data import Examples
from nosmooth.datasets import make_experiment
from nosmooth.metrics import normalized_rmse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def lorenz():
    X, y = make_experiment("lorenz63-smoothing", 130, random_state=0)
    return X[:110], y[:110], X[110:], y[110:]


@pytest.fixture(scope="module")
def smoother(lorenz):
    return SmoothingRegressor(max_steps=400, random_state=0).fit(*lorenz[:2])


@pytest.fixture(scope="module")
def forecaster(lorenz):
    return Forecaster(horizon=8, max_steps=300, random_state=0).fit(lorenz[0])


def test_it_beats_the_paper_in_a_few_hundred_steps(smoother, lorenz):
    *_, X, y = lorenz
    assert normalized_rmse(y, smoother.predict(X)) < 0.0124


@pytest.mark.parametrize("level", [0.001, 0.01, 0.1])
def test_noise_that_it_never_saw_costs_little(smoother, lorenz, level):
    *_, X, y = lorenz
    noisy = X + level * X.std() * np.random.default_rng(0).standard_normal(X.shape)
    assert normalized_rmse(y, smoother.predict(noisy)) < 0.015 + 3 * level


@pytest.mark.parametrize("scale", [0, 1, 1e3, 1e12, 1e200])
def test_any_input_gets_a_bounded_answer(smoother, forecaster, lorenz, scale):
    X, y = lorenz[:2]
    rng = np.random.default_rng(0)
    wild = scale * np.concatenate([rng.standard_cauchy((3, 251, 1)), X[:3]])
    for answer, seen in ((smoother.predict(wild), y), (forecaster.predict(wild, horizon=300), X)):
        low, high = seen.min(axis=(0, 1)), seen.max(axis=(0, 1))
        assert np.all(np.abs(answer - (low + high) / 2) <= 2.501 * (high - low))


def test_a_record_shorter_than_the_context_is_read_without_padding(smoother, lorenz):
    *_, X, y = lorenz
    length = smoother.architecture_.window_.context // 2
    assert normalized_rmse(y[:, :length], smoother.predict(X[:, :length])) < 0.05


def test_a_short_horizon_is_sharp_and_its_rollout_stays_on_the_attractor(forecaster, lorenz):
    X = lorenz[2]
    assert len(forecaster.architecture_.branches_) == 2
    rollout = forecaster.predict(X[:, :200], horizon=1500)
    assert normalized_rmse(X[:, 200:208], rollout[:, :8]) < 0.01
    assert_array_equal(rollout[:, :8], forecaster.predict(X[:, :200]))
    assert rollout[:, 500:].std() == pytest.approx(X.std(), rel=0.15)


def test_a_rollout_is_spared_a_correction_larger_than_any_in_training(forecaster, lorenz):
    architecture = forecaster.architecture_
    operator, sizes = architecture.module_[1], architecture.sizes_
    x = torch.tensor((lorenz[2] - forecaster.y_mean_) / forecaster.y_scale_, dtype=torch.float32)
    assert torch.equal(operator(x, 2, sizes), operator(x, 2))

    def rollout(gain):
        with operator.head.register_forward_hook(lambda _, __, correction: gain * correction):
            return forecaster.predict(lorenz[2], horizon=16)

    assert_allclose(rollout(1e6), rollout(1e4), atol=1e-2)
    assert np.abs(rollout(1e6)).max() < 1.5 * np.abs(lorenz[0]).max()


def test_features_reach_the_network_undistorted_up_to_the_cut_off():
    operator = PatchOperator(Branch(4, 1, 1, True, 4, 1e-3, 4, 4, 8, 1, 4), 1, 1)
    x = torch.randn(200, 4, 1, generator=torch.Generator().manual_seed(0))
    operator.whitening.fit(x, x**2)
    seen = []
    operator.embed.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][..., :-1]))
    operator(x)
    assert torch.equal(seen[0], operator.whitening.encode(x).features)


def test_with_no_limit_a_fit_takes_the_steps_of_its_recipe(lorenz):
    class Brief(PatchAttention):
        def choose_recipe(self, problem):
            assert problem.options.deadline is None  # or the fit would go on until it stalls
            return replace(super().choose_recipe(problem), steps=30)

    model = SmoothingRegressor(Brief(), random_state=0).fit(lorenz[0][:10], lorenz[1][:10])
    assert model.architecture_.history_["step"][-1] == 30


@pytest.mark.parametrize(("true_at", "chosen"), [(3.0, 3.0), (1.0, 1.0), (2.0, 2.0), (None, 2.0)])
def test_the_caution_is_the_one_whose_rollouts_have_the_datas_size(true_at, chosen):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 200, 2))
    examples = Examples.from_arrays(x, x)

    def forecast(caution, past, future):
        size = 1.0 if caution == true_at else 1.3
        return size * rng.standard_normal((*future.shape[:2], 2))

    problem = Problem(Task("forecasting", 2, 2, 4), examples, examples)
    assert choose_caution(problem, 8, forecast) == chosen


def test_a_drift_of_the_values_counts_although_no_caution_has_true_increments():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 200, 2))
    examples = Examples.from_arrays(x, x)

    def forecast(caution, past, future):
        white = rng.standard_normal((len(past), future.shape[1] + 1, 2))
        smoother_than_truth = 0.96 * white[:, 1:] + 0.28 * white[:, :-1]
        return smoother_than_truth * (0.97 if caution == 3 else 1) + (0 if caution == 3 else 0.09)

    problem = Problem(Task("forecasting", 2, 2, 4), examples, examples)
    assert choose_caution(problem, 8, forecast) == 3


def test_only_a_short_fit_on_a_cpu_gets_a_smaller_network():
    rng = np.random.default_rng(0)
    examples = Examples.from_arrays(*rng.standard_normal((2, 8, 200, 24)))

    def size(**options):
        task, options = Task("smoothing", 24, 8), TrainingOptions(**options)
        _, (branch,) = lay_out(Problem(task, examples, examples, options=options), 1, None)
        return branch.depth * branch.width**2

    assert size(max_time=0.1) == size(max_time=5) < size(max_time=40) < size(max_time=600)
    assert size(max_time=600) == size(max_time=5, device="cuda") == size()


def test_on_noise_it_answers_as_ridge_does():
    X, y = np.random.default_rng(0).standard_normal((2, 600, 1))
    y += 0.3 * X
    settings = {"max_steps": 60, "random_state": 0}
    ours, ridge = (
        SmoothingRegressor(name, **settings).fit(X, y) for name in ("patch-attention", "linear")
    )
    assert_allclose(ours.predict(X), ridge.predict(X), atol=1e-6)


def test_the_linear_path_is_ridge_regression_at_every_noise_level():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 6, 1)).cumsum(axis=1).cumsum(axis=1)
    y = np.tanh(x[:, -2:] / 5) + x[:, :2]
    whitening = Whitening(Branch(6, 1, 1, False, 2, 1e-3, 6, 2, 8, 1, 2), 1, 1)
    whitening.fit(torch.tensor(x).float(), torch.tensor(y).float())
    centred, targets = x[..., 0] - x[..., 0].mean(axis=0), y[..., 0]
    for level in (0.0, 3.0):
        noisy = x[:1] + level * rng.standard_normal((1, 6, 1))
        features, noise = whitening.encode(torch.tensor(noisy).float())
        answer = whitening.decode(Patches(features, noise), torch.zeros(1, 1, 2))
        covariance = centred.T @ centred / 500 + noise.item() * np.eye(6)
        weights = np.linalg.solve(covariance, centred.T @ targets / 500)
        expected = (noisy - x.mean(axis=0)).ravel() @ weights + targets.mean(axis=0)
        assert (noise.item() > 0.1) == (level > 0)
        assert_allclose(answer.ravel(), expected, atol=1e-3)


@pytest.mark.parametrize("index", range(1, 7))
def test_a_deep_networks_later_blocks_cannot_amplify_a_large_token(index):
    torch.manual_seed(0)
    block = Block(Branch(4, 3, 1, True, 4, 1e-3, 4, 4, 16, 7, 12), index).double()
    hidden = torch.randn(2, 3, 16, dtype=torch.float64)
    usual, large = (block(scale * hidden, None) - scale * hidden for scale in (1, 1e4))
    torch.testing.assert_close(large, usual, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("sizes", "message"), [({"width": 30}, "of 4"), ({"depth": 0}, "depth")])
def test_impossible_sizes_are_refused(lorenz, sizes, message):
    with pytest.raises(ValueError, match=message):
        SmoothingRegressor(PatchAttention(**sizes)).fit(*lorenz[:2])


@pytest.mark.parametrize("n_times", [1, 5, 16, 17, 100])
def test_sliding_the_identity_returns_the_record(n_times):
    x = np.random.default_rng(0).standard_normal((3, n_times, 2)).astype(np.float32)
    for taper in (None, np.linspace(0.01, 1, 16) ** 8):
        assert_allclose(Window(16, 16, 0).slide(lambda window: window, x, 2, taper), x, atol=1e-5)


@pytest.mark.parametrize(("offsets", "noise"), [(0, 0), (0, 0.5), (20, 0)])
def test_the_timescale_of_a_tone_ignores_noise_and_offsets(offsets, noise):
    rng = np.random.default_rng(0)
    x = np.sin(np.arange(1000)[:, None] / 10 + rng.uniform(0, 7, (200, 1, 1)))
    x += offsets * rng.standard_normal((200, 1, 1)) + noise * rng.standard_normal(x.shape)
    assert 10 <= Examples.from_arrays(x, x).timescale <= 16  # cos(lag / 10) is 1/2 at lag 10.5


def test_gaps_do_not_amplify_noise_that_it_never_saw(smoother, lorenz):
    *_, X, y = lorenz
    rng = np.random.default_rng(0)
    noisy = X + 0.01 * X.std() * rng.standard_normal(X.shape)
    noisy[rng.random(X.shape) < 0.1] = np.nan
    assert normalized_rmse(y, smoother.predict(noisy)) < 0.04
