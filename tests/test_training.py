"""The training loop, through the smallest neural architecture."""

import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from nosmooth import SmoothingRegressor
from nosmooth.architectures import NeuralArchitecture, Problem, Recipe, Task, TrainingOptions
from nosmooth.data import Examples
from nosmooth.training.losses import LOSSES, Criterion
from nosmooth.training.soap import SOAP

pytestmark = pytest.mark.filterwarnings("ignore::nosmooth.SkillWarning")


class Pointwise(torch.nn.Sequential):
    def forward(self, x, times):
        return super().forward(x)


class Tiny(NeuralArchitecture):
    recipe = Recipe(optimizer="soap", learning_rate=0.02, batch_size=16, steps=60)

    def choose_window(self, problem):
        return problem.window(2)

    def build_module(self):
        layers = torch.nn.Linear(self.task_.n_inputs, 32), torch.nn.Tanh(), torch.nn.Dropout(0.01)
        return Pointwise(*layers, torch.nn.Linear(32, self.task_.n_outputs))


class Watch(Callback):
    """Calls a function after each step. Being deep-copied, it keeps nothing itself."""

    def __init__(self, function):
        self.function = function

    def on_batch_end(self, net, **_):
        self.function(net)


def problem_of(rows=400, channels=2, noise=0.0, **options):
    def examples(seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((1, rows, channels))
        return Examples.from_arrays(x, np.sin(x[..., :1]) + noise * rng.normal(size=(1, rows, 1)))

    task = Task("smoothing", channels, 1)
    return Problem(task, examples(0), examples(1), options=TrainingOptions(**options))


def weights(architecture):
    return np.concatenate([w.ravel() for w in architecture.get_state()["module_"].values()])


def ctrl_c_at(step):
    return Watch(lambda net: net.budget.step == step and signal.raise_signal(signal.SIGINT))


@pytest.mark.parametrize("name", LOSSES)
def test_losses_follow_their_formulas_and_skip_missing_targets(name):
    prediction, target = np.random.default_rng(0).standard_normal((2, 5, 4, 3))
    error = prediction - target
    expected = {
        "mse": np.mean(error**2),
        "l2": np.sqrt(np.mean(error**2, axis=(1, 2))).mean(),
        "relative-l2": np.mean(
            np.linalg.norm(error, axis=(1, 2)) / np.linalg.norm(target, axis=(1, 2))
        ),
    }
    criterion, prediction = Criterion(LOSSES[name]), torch.tensor(prediction, requires_grad=True)
    assert criterion(prediction, torch.tensor(target)).item() == pytest.approx(expected[name])
    target[0], target[1, 2] = np.nan, np.nan
    criterion(prediction, torch.tensor(target)).backward()
    assert_array_equal(prediction.grad == 0, np.isnan(target))


def test_soap_is_adam_on_a_vector():
    ends = []
    for kind in (SOAP, torch.optim.Adam):
        point = torch.tensor([1.0, -2.0, 3.0], requires_grad=True)
        optimizer = kind([point], lr=0.05, betas=(0.9, 0.95))
        for _ in range(30):
            optimizer.zero_grad()
            point.pow(4).sum().backward()
            optimizer.step()
        ends.append(point.detach())
    assert_allclose(*ends, rtol=1e-4)


@pytest.mark.parametrize("shape", [(3, 12), (40, 12), (200, 12)])
def test_soap_solves_an_ill_conditioned_regression_that_adam_cannot(shape):
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(12, 12, generator=generator)).Q
    x = torch.randn(256, 12, generator=generator) * torch.logspace(0, -3, 12) @ rotation
    truth = torch.randn(shape, generator=generator)
    losses = []
    for kind in (SOAP, torch.optim.Adam):
        weight = torch.zeros(shape, requires_grad=True)
        optimizer = kind([weight], lr=0.1)
        for step in range(200):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimizer.zero_grad()
            (loss := (x @ (weight - truth).T).square().mean()).backward()
            optimizer.step()
        losses.append(loss.item())
    assert losses[0] < losses[1] / 30


def test_a_fit_learns_repeats_and_leaves_global_state_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, second = (Tiny().fit(problem_of(max_steps=150)) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
    assert_array_equal(weights(first), weights(second))
    assert first.history_["step"][-1] == 150
    x = np.random.default_rng(2).uniform(-1, 1, (50, 2, 2))
    assert_allclose(first.predict(x), np.sin(x[..., :1]), atol=0.08)


def test_the_rate_warms_up_falls_to_zero_and_keeps_a_users_scheduler():
    def rates(*callbacks):
        seen = []
        watch = Watch(lambda net: seen.append(net.optimizer_.param_groups[0]["lr"]))
        Tiny().fit(problem_of(max_steps=50, callbacks=[watch, *callbacks]))
        return np.array(seen)

    progress = np.arange(50) / 50
    assert_allclose(rates()[1:], (0.02 * np.minimum(1, 10 * progress) * (1 - progress))[1:])
    halving = LRScheduler("ExponentialLR", gamma=0.5)
    assert_allclose(rates(halving) / rates(), np.repeat([1, 0.5], 25))


def test_an_overfitted_fit_stops_and_returns_its_best_weights():
    problem = problem_of(rows=30, channels=10, noise=1.0, max_steps=5000)
    fitted = Tiny().fit(problem)
    losses = fitted.history_["validation_loss"]
    assert fitted.history_["step"][-1] < 2000
    assert losses[-1] > 1.1 * min(losses)
    x, y = fitted.window_.draw(problem.validation, 1000, np.random.default_rng(0))
    returned = np.sqrt(np.mean((fitted.predict(x) - y) ** 2, axis=(1, 2))).mean()
    assert abs(returned - min(losses)) < abs(returned - losses[-1])


def test_a_resumed_fit_equals_an_unbroken_one(tmp_path):
    path = tmp_path / "fit.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        Tiny().fit(problem_of(max_steps=100, checkpoint=path, callbacks=[ctrl_c_at(60)]))
    steps = []
    count = Watch(lambda net: steps.append(net.budget.step))
    resumed = Tiny().fit(problem_of(max_steps=100, checkpoint=path, callbacks=[count]))
    unbroken = Tiny().fit(problem_of(max_steps=100))
    assert steps == list(range(50, 100))
    assert_array_equal(weights(resumed), weights(unbroken))
    assert resumed.history_["validation_loss"] == unbroken.history_["validation_loss"]
    assert not list(tmp_path.iterdir())


def test_another_fits_checkpoint_or_file_is_refused_and_kept(tmp_path):
    path = tmp_path / "fit.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        Tiny().fit(problem_of(checkpoint=path, callbacks=[ctrl_c_at(30)]))
    before = path.read_bytes()
    with pytest.raises(ValueError, match="other data, settings or random_state"):
        Tiny().fit(problem_of(noise=0.1, checkpoint=path))
    assert path.read_bytes() == before
    path.write_text("time,x\n0,1\n")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        Tiny().fit(problem_of(checkpoint=path))
    assert path.read_text() == "time,x\n0,1\n"


def test_ctrl_c_stops_a_search(waves):
    model = SmoothingRegressor(Tiny(), callbacks=[ctrl_c_at(3)])
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(model, {"learning_rate": [0.1, 0.01]}, cv=2).fit(*waves(np.arange(20), 8))


def test_skorchs_early_stopping_ends_a_fit_normally():
    stop = EarlyStopping(patience=1, threshold=10, threshold_mode="abs")
    assert Tiny().fit(problem_of(max_steps=500, callbacks=[stop])).history_["step"] == [25, 50]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"optimizer": "sgd", "loss": "mse", "learning_rate": 1e9}, FloatingPointError, "at step"),
        ({"optimizer": "adma"}, ValueError, "Unknown optimizer 'adma'. Choose from: soap, adam"),
        ({"schedule": "cosine"}, ValueError, "Unknown schedule"),
    ],
)
def test_bad_settings_say_what_to_do(options, error, message):
    with pytest.raises(error, match=message):
        Tiny().fit(problem_of(**options))


def test_data_without_a_target_is_refused():
    problem = problem_of()
    empty = replace(problem.train, y=np.full_like(problem.train.y, np.nan))
    with pytest.raises(ValueError, match="No window of the training data has a measured target"):
        Tiny().fit(replace(problem, train=empty))


@pytest.mark.parametrize("verbose", [None, True])
def test_progress_is_silent_off_a_terminal_unless_asked_for(capsys, verbose):
    Tiny().fit(problem_of(verbose=verbose))
    out, err = capsys.readouterr()
    assert (out, "Training" in err, bool(err)) == ("", bool(verbose), bool(verbose))
