"""A saved model comes back unchanged, or fails with a message that says why."""

import datetime
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nosmooth
from nosmooth import Forecaster, SmoothingRegressor, registry
from nosmooth.architectures import Linear, Transformer
from nosmooth.estimators.saving import describe
from nosmooth.estimators.serialization import Decoder, Encoder

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
BUILT_IN = [
    plugin.name for plugin in registry.architectures.plugins() if plugin.package == "nosmooth"
]
PHASE = np.arange(400) / 5
WAVES = pd.DataFrame(
    {"sine": np.sin(PHASE), "cosine": np.cos(PHASE)},
    pd.date_range("2024-03-30", periods=400, freq="10min", tz="Europe/Paris"),
)
X, y = WAVES[["sine"]], WAVES[["cosine"]]

pytestmark = pytest.mark.filterwarnings("ignore:The held-out error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture(scope="module")
def network():
    architecture = Transformer(width=8, depth=1, heads=2)
    return SmoothingRegressor(architecture, context=8, max_steps=2, random_state=0).fit(X, y)


def edit(path, old, new):
    """Replace text in a model file's JSON."""
    text = json.dumps(describe(path))
    assert old in text
    arrays = safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(arrays, {"nosmooth": text.replace(old, new)}))


@pytest.mark.parametrize("name", [*BUILT_IN, "exact-readout"])
def test_files_of_format_1_still_predict_what_they_did(name, path):
    architecture = "patch-attention" if name == "exact-readout" else name
    for task in registry.architectures.resolve(architecture).tasks:
        fixture = FIXTURES / f"{name}-{task}.safetensors"
        model, notes = nosmooth.load(fixture), describe(fixture)["notes"]
        past = np.array(notes["X"], np.float32)
        found = [model.predict(past), *model.predict_interval(past, 0.5)]
        np.testing.assert_allclose(found, notes["expected"], rtol=1e-3, atol=1e-2)
        model.save(path)
        np.testing.assert_array_equal(nosmooth.load(path).predict(past), found[0])


def test_a_new_process_predicts_identically(network, path):
    network.save(path)
    X.to_parquet(path.with_name("X.parquet"))
    script = (
        "import nosmooth, pandas as pd\n"
        "nosmooth.load('model.safetensors').predict(pd.read_parquet('X.parquet')).to_parquet('y')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=path.parent, check=True)
    found = pd.read_parquet(path.with_name("y"))
    pd.testing.assert_frame_equal(found, network.predict(X), check_exact=True, check_freq=False)


@pytest.mark.parametrize("name", ["constant", "linear", "analog"])
def test_a_forecaster_keeps_its_names_times_and_parameters(name, path):
    parameters = {"horizon": np.int64(5), "exogenous": ["cosine"], "max_gap": datetime.timedelta(1)}
    model = Forecaster(name, random_state=np.random.RandomState(3), **parameters).fit(WAVES)
    model.save(path)
    loaded = nosmooth.load(path)
    for ours, theirs in zip(
        *(m.predict_interval(WAVES.head(300), future=y.tail(100)) for m in (model, loaded)),
        strict=True,
    ):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert loaded.get_params().items() >= {"architecture": name, "horizon": 5}.items()
    assert (loaded.max_gap, loaded.exogenous) == (model.max_gap, ["cosine"])
    assert loaded.validation_error_ == model.validation_error_
    assert loaded.random_state.rand() == model.random_state.rand()


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(10)[::3],
        np.arange(3, dtype=">f4"),
        np.empty((0, 2)),
        np.array(2.5),
        np.array([1 + 2j]),
        np.array(["a", "bc"]),
        np.array(["2024-01-31"], "M8[D]"),
        np.float64("nan"),
        np.bool_(True),
        np.timedelta64(5, "ms"),
        {"type": "array", 3: (float("inf"), [None]), "a.b": np.ones(1), "a": {"b": np.zeros(1)}},
    ],
    ids=str,
)
def test_state_keeps_its_values_and_types(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value, "state"), allow_nan=False)
    arrays = safetensors.numpy.load(safetensors.numpy.save(encoder.arrays))
    found = Decoder(arrays).decode(json.loads(text))
    np.testing.assert_equal(found, value)
    assert (type(found), np.shape(found)) == (type(value), np.shape(value))


def test_training_code_is_left_out_aloud_and_never_replaced(network, path):
    model = pickle.loads(pickle.dumps(network)).set_params(
        loss=lambda *pair: 0, callbacks=[object()]
    )
    with pytest.warns(UserWarning, match="holds no code"):
        model.save(path)
    loaded = nosmooth.load(path)
    np.testing.assert_array_equal(loaded.predict(X), network.predict(X))
    with pytest.raises(ValueError, match=r"set_params\(callbacks"):
        clone(loaded).set_params(loss=None).fit(X, y)
    with pytest.raises(ValueError, match=r"set_params\(loss"):
        clone(loaded).set_params(callbacks=None).fit(X, y)


def test_what_could_not_come_back_is_refused_and_the_old_file_stays(path):
    class Mine(Linear):
        pass

    class Smoother(SmoothingRegressor):
        pass

    path.write_text("old")
    for model in SmoothingRegressor(Mine()), Smoother("linear"):
        with pytest.raises(TypeError, match=r"(Mine|Smoother).*joblib"):
            model.fit(X, y).save(path)
    with pytest.raises(NotFittedError):
        SmoothingRegressor().save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_model_of_an_absent_device_loads_here(network, path):
    network.save(path)
    edit(path, '"device": "auto"', '"device": "cuda:63"')
    np.testing.assert_allclose(nosmooth.load(path).predict(X), network.predict(X), atol=1e-4)
    assert nosmooth.load(path, device="cpu").device == "cpu"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: pickle.dumps({"a model": 1}), "not a model file"),
        (lambda content: safetensors.numpy.save({"w": np.ones(1)}), "no nosmooth model"),
    ],
)
def test_a_damaged_file_is_explained(network, path, damage, message):
    network.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        nosmooth.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "format 2.*upgrade"),
        ('"transformer", "package": "nosmooth"', '"gru", "package": "extra"', "'gru'.*'extra'"),
        ('"name": "transformer"', '"name": "collections:Counter"', "not installed"),
        ('"SmoothingRegressor"', '"load"', "not an estimator"),
        ('["width", 8]', '["width", 4096]', "size mismatch"),
        ('["depth", 1]', '["depth", 4096]', "far more layers"),
        ('["context", 8]', '["context", 1000000000000]', "memory"),
        ('["horizon", 0]', '["horizon", 1000000000000]', "memory"),
        ('["block", 8]', '["block", -8]', "impossible"),
    ],
)
def test_a_file_that_declares_the_impossible_is_refused(network, path, old, new, message):
    network.save(path)
    edit(path, old, new)
    with pytest.raises(ValueError, match=message):
        nosmooth.load(path)


def test_a_declared_tensor_is_held_to_the_memory_limit(network, path, monkeypatch):
    network.save(path)
    edit(path, '["width", 8]', '["width", 4096]')
    monkeypatch.setenv("NOSMOOTH_MEMORY_GIB", "0.01")
    with pytest.raises(MemoryError, match="declared tensor"):
        nosmooth.load(path)
