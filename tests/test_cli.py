"""The commands give what the library gives, and fail with a message and an exit code."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import nosmooth
from nosmooth.cli import main
from nosmooth.data.files import read, write
from nosmooth.systems import Lorenz63, simulate

PHASE = np.arange(1000) / 5
WAVES = pd.DataFrame(
    {"x": np.sin(PHASE), "y": 3 * np.cos(PHASE) + 10},
    pd.date_range("2024-01-01", periods=1000, freq="min", name="stamp"),
)
FIT = "fit data.csv --observed x --hidden y --context 16 -a linear -o model"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WAVES.to_csv("data.csv")


def run(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def table(result):
    rows = [re.split(r"\s{2,}", line) for line in result.stdout.splitlines()[1:]]
    return {name: cells for name, *cells in rows}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nosmooth", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: nosmooth" in result.stdout
    assert not re.search(r"\| +(numpy|pandas|sklearn|torch|matplotlib)$", result.stderr, re.M)


@pytest.mark.parametrize("name", main.commands)
def test_the_examples_in_help_use_real_options(name):
    examples = re.findall(rf"^ +nosmooth {name}(.*)", run(f"{name} --help").stdout, re.M)
    known = {flag for parameter in main.commands[name].params for flag in parameter.opts}
    assert examples
    assert {word for line in examples for word in line.split() if word[0] == "-"} <= known


def test_fit_reports_errors_on_rows_that_it_never_saw():
    errors = {name: float(cells[0]) for name, cells in table(run(FIT)).items()}
    train, test = WAVES["y"][:800], WAVES["y"][800:]
    of_the_mean = np.sqrt(np.mean((test - train.mean()) ** 2)) / train.std()
    assert errors["constant"] == pytest.approx(of_the_mean, rel=0.02)
    assert (errors["linear"] < 0.05, set(errors)) == (True, {"constant", "linear", "analog"})

    before = nosmooth.load("model").predict(WAVES)
    WAVES.assign(y=np.append(train, test + 3)).to_csv("data.csv")
    assert float(table(run(FIT))["linear"][0]) == pytest.approx(3 / train.std(), rel=0.05)
    pd.testing.assert_frame_equal(nosmooth.load("model").predict(WAVES), before)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".nc"])
def test_predict_writes_what_the_library_predicts(suffix):
    run(f"{FIT} --test-size 0 --lookahead 0")
    write(WAVES[["x"]].rename(columns=str.upper), f"new{suffix}")
    run(f"predict model new{suffix} --interval -o out{suffix}")
    model, found = nosmooth.load("model"), read(f"out{suffix}")
    expected = pd.concat([model.predict(WAVES), *model.predict_interval(WAVES, 0.9)], axis=1)
    assert (model.lookahead, list(found)) == (0, ["y", "y_lower", "y_upper"])
    assert found.index.equals(WAVES.index)
    np.testing.assert_array_equal(found, expected)


def test_a_forecast_continues_the_dates():
    run("fit data.csv --horizon 10 -a linear -o model")
    WAVES.head(900).to_csv("past.csv")
    run("predict model past.csv --horizon 30 -o out.csv")
    forecast, truth = read("out.csv"), WAVES[900:930]
    assert list(forecast.index) == list(truth.index)
    pd.testing.assert_frame_equal(forecast.set_axis(truth.index), truth, atol=0.05)


def test_known_inputs_are_matched_to_their_trajectory_by_label():
    u = np.random.default_rng(0).normal(size=(6, 200))
    frames = {f"run {i}": pd.DataFrame({"u": u[i], "v": 2 * np.roll(u[i], 1)}) for i in range(6)}
    data = pd.concat(frames, names=["id", "step"]).reset_index()
    data.query("step < 195").drop(columns="step").to_csv("data.csv", index=False)
    future = data.query("step >= 195").sort_values("id", ascending=False, kind="stable")
    future[["id", "u"]].to_csv("future.csv", index=False)
    run(
        "fit data.csv --trajectory id --observed v --exogenous u --horizon 5 --dt 2ms -a linear -om"
    )
    assert "--future" in run("predict m data.csv -o out.csv", 2).stderr
    run("predict m data.csv --future future.csv -o out.csv")
    found, expected = pd.read_csv("out.csv"), data.query("step >= 195")
    assert (list(found["id"]), nosmooth.load("m").dt_) == (list(expected["id"]), 0.002)
    np.testing.assert_allclose(found["v"], expected["v"], atol=0.05)


def test_arrays_of_trajectories():
    np.save("data.npy", WAVES.to_numpy().reshape(10, 100, 2))
    assert (
        "last 2 trajectories" in run("fit data.npy --observed 0 --hidden 1 -a linear -o m").stderr
    )
    run("predict m data.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy").ravel(), WAVES["y"], atol=0.5)


def test_a_model_fitted_on_arrays_predicts_from_a_file():
    model = nosmooth.Forecaster("linear", horizon=3).fit(WAVES.to_numpy())
    model.save("model")
    run("predict model data.csv --time '' -o out.csv")
    np.testing.assert_array_equal(read("out.csv"), model.predict(WAVES.to_numpy()))


def test_settings_and_checkpoints_reach_a_network():
    settings = "--set width=8 --set depth=1 --set batch_size=4 --max-steps 2 --context 8 --seed 5"
    run(f"{FIT} -a transformer {settings} --checkpoint progress --test-size 0")
    model = nosmooth.load("model")
    assert (model.architecture_.width, model.batch_size, model.random_state) == (8, 4, 5)
    assert model.checkpoint == Path("progress")


def test_warnings_give_the_rows_of_the_file():
    faulty = WAVES.copy()
    faulty.iloc[100:103, 0] = -9999
    Path("data.csv").write_text("A title\n\n" + faulty.to_csv())
    assert "channel 'x', rows 104 to 106 of the file" in run(FIT).stderr


def test_compare_goes_on_past_an_architecture_that_cannot():
    result = run("compare data.csv --horizon 10 -a constant,variational,linear", 1)
    assert list(table(result)) == ["linear", "constant"]
    assert "Left out variational" in result.stderr


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit data.csv --observed x -o model", 2, "--hidden.*--horizon"),
        ("fit data.csv --observed x,y --hidden Y -o model", 2, "both observed and hidden"),
        ("fit absent.csv --horizon 5 -o model", 2, "does not exist"),
        ("fit data.csv --horizon 5 -o ./data.csv", 2, "would overwrite data.csv"),
        ("fit data.csv --horizon 5 -o link", 2, "would overwrite data.csv"),
        ("fit data.csv --horizon 5 --checkpoint data.csv -o model", 2, "would overwrite"),
        ("fit data.csv --horizon 5 -o other.csv", 2, "names a data file"),
        ("fit data.csv --horizon 5 --dt soon -o model", 2, "--dt"),
        ("predict model data.csv -o data.csv", 2, "would overwrite data.csv"),
        ("fit data.csv --horizon 5 -o absent/model", 1, "make the folder"),
        ("fit data.csv --observed x --hidden z -o model", 1, "no column 'z'"),
        ("fit data.csv --horizon 5 -a lineal -o model", 1, "Did you mean 'linear'"),
        ("fit data.csv --horizon 5 --set wdth=3 -o model", 1, "wdth"),
        ("fit data.csv --horizon 300 -o model", 1, "--test-size"),
        ("predict model data.csv -o out.csv", 1, "model"),
        ("predict data.csv model -o out.csv", 1, "not a model file"),
        ("simulate lorenz63 -o out.xlsx", 1, "does not say its format"),
        ("simulate lorenz63 --samples 1000000000000 -o out.csv", 1, "memory"),
    ],
)
def test_a_mistake_is_explained_and_changes_no_file(line, code, message):
    Path("model").write_text("old")
    Path("link").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(f"Error: .*{message}", run(line, code).stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_fit_exits_with_130(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(nosmooth.SmoothingRegressor, "fit", interrupt)
    run(FIT, 130)
    assert not Path("model").exists()


def test_simulate_writes_the_system_with_its_parameters():
    run("simulate lorenz63 --set rho=35 --samples 50 --dt 0.02 --seed 3 -o out.csv")
    found = read("out.csv")
    assert (list(found), found.index[1]) == (["x", "y", "z"], 0.02)
    np.testing.assert_array_equal(
        found, simulate(Lorenz63(rho=35), 1, 50, dt=0.02, random_state=3)[0]
    )


def test_observability_tells_z_from_x():
    run("simulate lorenz63 --samples 400 --dt 0.02 --trajectories 25 -o data.nc")
    verdicts = table(run("observability data.nc --observed z --hidden x,y"))
    assert [cells[-1] for cells in verdicts.values()] == ["not determined"] * 2
    ranking = table(run("observability lorenz63 --observed z --observed x --plot sensors.png"))
    assert list(ranking) == ["x", "z"]
    assert matplotlib.image.imread("sensors.png").std() > 0


def test_plugins_lists_both_kinds():
    listing = run("plugins").stdout
    assert re.search(r"architecture +patch-attention +nosmooth", listing)
    assert re.search(r"system +lorenz63 +nosmooth", listing)


def test_demo_prints_its_table_and_saves_its_picture():
    errors = table(run("demo --max-time 0.5 --trajectories 20"))
    assert errors["the paper, as published"] == ["0.0124", "0.05"]
    assert float(errors["analog"][0]) < 0.5 * float(errors["constant"][0])
    assert np.isfinite(np.array(errors["patch-attention (default)"], float)).all()
    assert matplotlib.image.imread("demo.png").std() > 0
