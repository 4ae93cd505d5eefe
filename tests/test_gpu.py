import numpy as np
import pytest
import torch

import nosmooth
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.architectures import Variational
from nosmooth.datasets import make_experiment
from nosmooth.metrics import relative_l2

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

GPU = "cuda"
NEURAL = ["patch-attention", "transformer", "cross-attention"]


@pytest.fixture(scope="module")
def smoothing():
    return make_experiment("lorenz63-smoothing", 40, random_state=0)


def on_the_cpu(model, path):
    model.save(path)
    return nosmooth.load(path).set_params(device="cpu")


def test_auto_takes_the_gpu_and_learns(smoothing):
    model = SmoothingRegressor(max_steps=300, random_state=0).fit(*smoothing)
    assert next(model.architecture_.module_.parameters()).device.type == GPU
    assert model.score(*smoothing) > 0.9


@pytest.mark.parametrize("name", NEURAL)
def test_a_saved_smoother_gives_the_same_answer_on_the_cpu(name, smoothing, tmp_path):
    X, y = smoothing
    model = SmoothingRegressor(name, max_steps=5, device=GPU, random_state=0).fit(X, y)
    expected = on_the_cpu(model, tmp_path / "model").predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3 * y.std())


@pytest.mark.parametrize("name", NEURAL)
def test_a_rollout_is_the_cpus(name, smoothing, tmp_path):
    X = smoothing[0]
    model = Forecaster(name, horizon=10, max_steps=5, device=GPU, random_state=0).fit(X)
    expected = on_the_cpu(model, tmp_path / "model").predict(X, horizon=30)
    np.testing.assert_allclose(model.predict(X, horizon=30), expected, atol=1e-2 * X.std())


@pytest.mark.parametrize("system", [None, "lorenz63"])
def test_variational_is_as_exact_as_on_the_cpu(system, smoothing):
    X, y = smoothing
    refiner = Variational(system=system)
    model = SmoothingRegressor(refiner, max_steps=300, dt=0.02, device=GPU, random_state=0)
    assert relative_l2(y, model.fit(X, y).predict(X), reference=y).mean() < 2e-4


def test_a_gpu_that_is_absent_is_named(smoothing):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(ValueError, match=absent):
        SmoothingRegressor(device=absent).fit(*smoothing)
