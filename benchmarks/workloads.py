"""The calls that the speed benchmark times: each public function, command and container.

A workload takes a scale, which is 1 for a usual input, and returns a call that is ready to time.
"""

import io
import subprocess
import sys
from collections.abc import Callable
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import xarray as xr
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import nosmooth
from benchmarks.experiments import DEFAULT
from benchmarks.store import cache_folder
from nosmooth import Forecaster, SmoothingRegressor, cli, metrics, observability, plot, registry
from nosmooth.datasets import make_experiment, make_forecasting, make_smoothing
from nosmooth.systems import simulate

Call = Callable[[], Any]
Workload = Callable[[float], Call]

TRAJECTORIES, ROWS = 100, 10_000  # a usual data set, and a usual single record
STEPS = 3  # of a timed fit, so that it shows the cost of all but the training
FIT_SECONDS = 20.0  # of the default whose other methods are timed
DT = 0.02
SEED = 7  # that nothing was tuned on


@cache
def trajectories(scale: float) -> tuple[Any, Any]:
    return make_experiment("lorenz63-smoothing", round(TRAJECTORIES * scale), random_state=SEED)


@cache
def record(scale: float) -> pd.DataFrame:
    states = simulate("lorenz63", 1, round(ROWS * scale), dt=DT, random_state=SEED)[0]
    return pd.DataFrame(states, pd.Index(DT * np.arange(len(states)), name="time"), [*"xyz"])


def estimator(task: str, name: str, **changes: Any) -> Any:
    settings = {"max_steps": STEPS, "batch_size": 4, "dt": DT, "device": "cpu"}
    settings |= {"random_state": SEED, **changes}
    if task == "smoothing":
        return SmoothingRegressor(name, **settings)
    return Forecaster(name, horizon=20, **settings)


def arguments(task: str, scale: float) -> tuple[Any, ...]:
    return trajectories(scale)[: 2 if task == "smoothing" else 1]


@cache
def fitted(task: str, name: str, dt: Any = DT) -> Any:
    if name != DEFAULT:
        return estimator(task, name, dt=dt).fit(*arguments(task, 1))
    # After a few steps the default would answer by ridge regression, which is far quicker.
    training = {"max_steps": None, "batch_size": None, "max_time": FIT_SECONDS}
    return estimator(task, name, dt=dt, **training).fit(*arguments(task, 10))


def default(task: str) -> Any:
    return fitted(task, DEFAULT)


def architectures() -> dict[str, Workload]:
    """Fit and predict with each built-in architecture, on each task that it offers."""

    def fit(task: str, name: str, scale: float) -> Call:
        return partial(estimator(task, name).fit, *arguments(task, scale))

    def predict(task: str, name: str, scale: float) -> Call:
        return partial(fitted(task, name).predict, trajectories(scale)[0])

    names = [p.name for p in registry.architectures.plugins() if p.package == "nosmooth"]
    return {
        f"{method.__name__}, {task}, {name}": partial(method, task, name)
        for name in names
        for task in registry.architectures.resolve(name).tasks
        for method in (fit, predict)
    }


def containers() -> dict[str, Workload]:
    """Smooth each kind of container with the default architecture."""

    def memmap(X: Any) -> Any:
        np.save(path := cache_folder() / f"speed-{len(X)}.npy", X)
        return np.load(path, mmap_mode="r")

    def labelled(X: Any) -> xr.DataArray:
        times = {"time": DT * np.arange(X.shape[1])}
        return xr.DataArray(X, times, ("trajectory", "time", "channel"))

    def dated(x: pd.DataFrame) -> pd.DataFrame:
        return x.set_axis(pd.date_range("2020", periods=len(x), freq=pd.Timedelta(DT, "s")))

    def random(x: pd.DataFrame) -> Any:
        return np.random.default_rng(SEED).random(x.shape)

    many: dict[str, Callable[[Any], Any]] = {
        "memmap": memmap,
        "tensor": torch.tensor,
        "DataArray": labelled,
        "chunked DataArray": lambda X: labelled(X).chunk(trajectory=64),
        "ragged list": lambda X: [x[: 150 + row % 100] for row, x in enumerate(X)],
    }
    single: dict[str, Callable[[Any], Any]] = {
        "one long array": np.asarray,
        "Series": lambda x: x["x"],
        "DataFrame with dates": dated,
        "DataFrame with 10% missing": lambda x: x.mask(random(x) < 0.1),
        "DataFrame on a jittered grid": lambda x: x.set_axis(x.index + 0.6 * DT * random(x)[:, 0]),
    }

    def predict(kind: str, scale: float) -> Call:
        X = (
            many[kind](trajectories(scale)[0])
            if kind in many
            else single[kind](record(scale)[["x"]])
        )
        dated = {"dt": pd.Timedelta(DT, "s")} if "dates" in kind else {}
        return partial(fitted("smoothing", DEFAULT, **dated).predict, X)

    return {f"predict, {kind}": partial(predict, kind) for kind in many | single}


def methods() -> dict[str, Workload]:
    """The estimators' other methods, with the default architecture."""

    def method(task: str, name: str, n_arguments: int, scale: float) -> Call:
        return partial(getattr(copy(default(task)), name), *trajectories(scale)[:n_arguments])

    def rollout(scale: float) -> Call:
        horizon = round(500 * scale)
        return partial(default("forecasting").predict, trajectories(1)[0][:10], horizon=horizon)

    def fit_record(scale: float) -> Call:
        frame = record(scale)
        return partial(estimator("smoothing", DEFAULT).fit, frame["x"], frame[["y", "z"]])

    def save_and_load(scale: float) -> Call:
        model = estimator("smoothing", "analog").fit(*trajectories(scale))  # grows with its data
        path = cache_folder() / "speed.nosmooth"
        return lambda: (model.save(path), nosmooth.load(path))

    calls = [("smoothing", name, 2) for name in ("score", "evaluate", "calibrate")]
    calls += [("smoothing", "predict_interval", 1)]
    calls += [("forecasting", name, 1) for name in ("score", "backtest", "predict_interval")]
    return {f"{call[1]}, {call[0]}": partial(method, *call) for call in calls} | {
        "predict, by horizon": rollout,
        "fit, one long record": fit_record,
        "save and load, analog": save_and_load,
    }


def functions() -> dict[str, Workload]:
    """Simulation, metrics and observability."""

    def simulation(function: Any, system: str, count: int, scale: float, **options: Any) -> Call:
        size = {"n_trajectories": max(1, round(count * scale)), "n_samples": 100}
        return partial(function, system, **size, random_state=SEED, **options)

    def metric(name: str, n_arguments: int, scale: float) -> Call:
        y = trajectories(scale)[1]
        return partial(getattr(metrics, name), *(y, y[::-1], y)[:n_arguments])

    def rank_condition(scale: float) -> Call:
        states = record(scale).to_numpy()[::10]
        return partial(observability.rank_condition, "lorenz63", [0], states)

    counts = {"lorenz63": 640, "lorenz96": 64, "kuramoto-sivashinsky": 6}
    arities = dict.fromkeys(["relative_l2", "normalized_rmse", "r2", "valid_prediction_time"], 2)
    arities |= dict.fromkeys(["wasserstein_distance", "state_space_kl", "spectral_hellinger"], 2)
    arities |= {"delay_distance": 2, "improvement_over_constant": 3}
    arities |= {"summarize": 1, "power_spectrum": 1, "phase_randomize": 1}
    small = partial(simulation, observed=[0])
    return {
        **{f"simulate, {s}": partial(simulation, simulate, s, n) for s, n in counts.items()},
        "make_smoothing": partial(small, make_smoothing, "lorenz63", 640),
        "make_forecasting": partial(small, make_forecasting, "lorenz63", 640, horizon=100),
        "make_experiment": partial(simulation, make_experiment, "lorenz63-smoothing", 640),
        **{name: partial(metric, name, n) for name, n in arities.items()},
        "rank_condition": rank_condition,
        "diagnose": lambda scale: partial(observability.diagnose, *trajectories(scale)),
        "rank_sensors": lambda scale: partial(observability.rank_sensors, record(scale)),
    }


def plots() -> dict[str, Workload]:
    """Draw and render each display. The last two are the same at every scale."""

    def render(draw: Any, *given: Any) -> None:
        figure = draw(*given).figure_
        figure.savefig(io.BytesIO(), dpi=72)
        plt.close(figure)

    def predictions(display: Any, scale: float) -> Call:
        y = trajectories(scale)[1]
        return partial(render, display.from_predictions, y, y[::-1])

    def search(_: float) -> Call:
        grid = GridSearchCV(SmoothingRegressor(), {"architecture": ["constant", "linear"]}, cv=2)
        return partial(render, plot.SearchDisplay.from_search, grid.fit(*trajectories(0.1)))

    def curve(_: float) -> Call:
        return partial(render, plot.LearningCurveDisplay.from_estimator, default("smoothing"))

    displays = plot.TrajectoryDisplay, plot.FieldDisplay, plot.LeadTimeDisplay, plot.RolloutDisplay
    drawn: dict[str, Workload] = {d.__name__: partial(predictions, d) for d in displays}
    return drawn | {"SearchDisplay": search, "LearningCurveDisplay": curve}


def commands() -> dict[str, Workload]:
    """The command line, less the start of Python and the imports, and then that start alone."""

    def invoke(*words: Any) -> None:
        result = CliRunner().invoke(cli.main, list(map(str, words)), catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(result.output)

    def path(name: str) -> Path:
        return cache_folder() / f"speed-{name}"

    def writing(ending: str, scale: float) -> Call:
        options = "--samples", round(ROWS * scale), "--dt", DT, "--seed", SEED
        return partial(invoke, "simulate", "lorenz63", *options, "-o", path(f"{scale}.{ending}"))

    def reading(command: list[Any], options: list[Any], ending: str, scale: float) -> Call:
        writing(ending, scale)()
        return partial(invoke, *command, path(f"{scale}.{ending}"), *options)

    @cache
    def named() -> Any:
        frame = record(10)
        return clone(default("smoothing")).fit(frame[["x"]], frame[["y", "z"]])

    def predicting(ending: str, scale: float) -> Call:
        named().save(path("default"))
        return reading(["predict", path("default")], ["-o", path(f"out.{ending}")], ending, scale)

    def start(*words: str) -> Workload:
        run = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        return lambda _: run

    task = ["--observed", "x", "--hidden", "y,z", "--max-steps", STEPS, "--seed", SEED]
    fit = [*task, "-o", path("model")]
    return {
        "nosmooth simulate": partial(writing, "csv"),
        "nosmooth fit": partial(reading, ["fit"], fit, "csv"),
        **{f"nosmooth predict, .{e}": partial(predicting, e) for e in ("csv", "parquet", "nc")},
        "nosmooth compare": partial(reading, ["compare"], task, "csv"),
        "nosmooth observability": partial(reading, ["observability"], [], "csv"),
        "nosmooth plugins, with start": start("-m", "nosmooth", "plugins"),
        "nosmooth --help, with start": start("-m", "nosmooth", "--help"),
        "import nosmooth, with start": start("-c", "import nosmooth"),
    }


def all_workloads() -> dict[str, Workload]:
    return architectures() | containers() | methods() | functions() | plots() | commands()
