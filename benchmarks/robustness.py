"""What a user's own data asks of a model: other grids, gaps, noise, faults and little data."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.calls import caught_warnings
from benchmarks.experiments import Run, predict_noise
from benchmarks.simulated import add_noise, lose
from benchmarks.store import Store, Values
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.data import Array
from nosmooth.datasets import make_experiment
from nosmooth.metrics import normalized_rmse

SMOOTHING, FORECASTING = "lorenz63-smoothing", "lorenz63-forecasting"
MISSING = 0.1
REFINEMENT = 20  # other grids are picked from one that is this many times finer
JITTER = 6  # of those finer steps: 30% of a step
CALIBRATION = 1000
SMALL_BUDGET = 10
# The samples in one training record, and the deviation of noise on all of it, in deviations.
SMALL_DATA = {"100 samples": (100, 0.0), "300 noisy samples": (300, 0.5), "mostly noise": (2000, 3)}

_GRIDS, _GAPS, _FAULTS = ({"check": name} for name in ("grids", "gaps", "faults"))
_NOISE = {"check": "predict-noise", "missing": 0}
_COVERAGE = {"check": "coverage", "experiment": FORECASTING}
# The rows of the report: a label, which stored result, which of its values, and the target.
FIGURES: list[tuple[str, Values, str, str]] = [
    ("Lorenz-63 smoothing at the training step", _GRIDS, "same", "–"),
    ("– at half the step, as a multiple of that", _GRIDS, "finer", "≤ 2"),
    ("– jittered by ±30% of a step, likewise", _GRIDS, "jittered", "≤ 2"),
    ("– on records 100 times longer, likewise", _GRIDS, "longer", "≤ 2"),
    ("– at twice the step, likewise", _GRIDS, "coarser", "–"),
    ("– with 10% of x missing", _GAPS, "mean", "≤ 0.0124"),
    ("– the same, also trained with gaps", {"missing": MISSING}, "mean", "≤ 0.0124"),
    ("– predictions with gaps that are not finite", _GAPS, "not_finite", "0"),
    ("– interval width inside a gap of 5, over outside", _GAPS, "widening", "> 1"),
    ("– with 1% noise", _NOISE | {"experiment": SMOOTHING}, "mean", "≤ 0.03"),
    ("– warnings on clean input", _FAULTS, "clean_warnings", "0"),
    ("– warnings that name x, given in other units", _FAULTS, "unit_warnings", "1"),
    ("– warnings that give a stuck sensor's rows", _FAULTS, "stuck_warnings", "1"),
    ("– relative change in the learned scale from a wild run", _FAULTS, "scale_change", "near 0"),
    ("– 90% interval covers", _COVERAGE | {"experiment": SMOOTHING}, "coverage", "0.87–0.93"),
    ("Lorenz-63 forecasting, 90% interval covers", _COVERAGE, "coverage", "0.87–0.93"),
    ("– share of lead times that cover 87–93%", _COVERAGE, "leads_in_range", "≥ 0.9"),
    ("– error between steps, over that on them", {"check": "times"}, "ratio", "–"),
    ("KS forecasting with 1% noise", _NOISE | {"experiment": "ks-forecasting"}, "mean", "≤ 0.06"),
    *(
        (f"Error over `linear`'s: {task}, {case}", {"check": case, "task": task}, "ratio", "≤ 1.1")
        for task in ("smoothing", "forecasting")
        for case in SMALL_DATA
    ),
]


def run_all(run_for: Callable[..., Run]) -> None:
    """Store every figure, from four full fits and twelve small ones."""
    smoother = run_for(SMOOTHING)
    checks = {"grids": grids, "gaps": gaps, "faults": faults, "coverage": coverage}
    for name, check in (checks | {"predict-noise": predict_noise}).items():
        smoother.check(name, check)
    _ = run_for(SMOOTHING, missing=MISSING).result
    forecaster = run_for(FORECASTING)
    forecaster.check("coverage", coverage)
    forecaster.check("times", requested_times)
    run_for("ks-forecasting").check("predict-noise", predict_noise)

    budget = min(SMALL_BUDGET, smoother.budget or SMALL_BUDGET)
    settings = {"architecture": smoother.architecture, "budget": budget, "seed": smoother.data.seed}
    for task in ("smoothing", "forecasting"):
        for case, sizes in SMALL_DATA.items():
            measure = partial(against_linear, task, *sizes, **settings)
            Store("small-data").run({"check": case, "task": task} | settings, measure)


def grids(run: Run) -> Values:
    """Return the error at the training step, and that on each other grid as a multiple of it."""
    definition, count = run.data.definition, min(200, run.data.test)
    step, n_fine = definition.dt / REFINEMENT, (definition.n_samples - 1) * REFINEMENT + 1
    X, y = run.data.draw("grids", count, dt=step, n_samples=n_fine)
    rng = np.random.default_rng(run.data.seed)

    def error(stride: int, jitter: int = 0) -> float:
        regular = np.arange(0, n_fine, stride)
        picks = (regular + rng.integers(-jitter, jitter + 1, (count, len(regular)))).clip(
            0, n_fine - 1
        )
        records = [pd.DataFrame(x[rows], step * rows) for x, rows in zip(X, picks, strict=True)]
        truth = np.take_along_axis(y, picks[..., None], axis=1)
        return run.errors(truth, run.model.predict(records)).mean()

    X_long, y_long = run.data.draw("grids", count // 10 + 1, n_samples=100 * definition.n_samples)
    same = error(REFINEMENT)
    return {
        "same": same,
        "finer": error(REFINEMENT // 2) / same,
        "coarser": error(REFINEMENT * 2) / same,
        "jittered": error(REFINEMENT, JITTER) / same,
        "longer": run.errors(y_long, run.model.predict(X_long)).mean() / same,
    }


def gaps(run: Run) -> Values:
    """Lose a tenth of the input at random; then, apart from that, five samples in a row."""
    X, y = run.test_set
    y_pred = run.model.predict(lose(X, MISSING, run.data.random_state("test") + 3))
    holed = X[:100].copy()
    holed[:, 100:105] = np.nan
    lower, upper = run.model.predict_interval(holed)
    width = (upper - lower) / run.model.y_scale_
    return {
        "mean": run.errors(y, y_pred).mean(),
        "not_finite": int(np.count_nonzero(~np.isfinite(y_pred))),
        "widening": width[:, 100:105].mean() / width[:, 20:80].mean(),
    }


def faults(run: Run) -> Values:
    """Count the warnings about unlike input and false runs, and see what they do to the scaling."""
    X, y = (values[:100] for values in run.training_set)
    records = [pd.DataFrame(x, columns=["x"]) for x in run.test_set[0][:100]]
    stuck, wild = X.copy(), y.copy()
    stuck[1, 100:160], wild[2, 100:160] = 3.0, -9999.0
    with caught_warnings() as clean:
        run.model.predict(records)
    with caught_warnings() as units:
        run.model.predict([1000 * record for record in records])
    with caught_warnings() as false_runs:  # scaling is the same for every architecture
        scale = SmoothingRegressor("linear", random_state=0).fit(stuck, wild).y_scale_
    sound_scale = SmoothingRegressor("linear", random_state=0).fit(X, y).y_scale_
    return {
        "clean_warnings": len(clean),
        "unit_warnings": sum("'x'" in message for message in units),
        "stuck_warnings": sum("trajectory 1, rows 100 to 159" in m for m in false_runs),
        "scale_change": np.abs(scale / sound_scale - 1).max(),
        "warnings": clean + units + false_runs,
    }


def coverage(run: Run) -> Values:
    """Calibrate on trajectories that took no part in the fit, and count on the test set."""
    X, y = run.test_set
    calibration = run.data.draw("calibration", min(CALIBRATION, 4 * run.data.test))
    lower, upper = copy(run.model).calibrate(*calibration).predict_interval(X, 0.9)
    by_lead = ((lower <= y) & (y <= upper)).mean(axis=0)
    return {
        "coverage": by_lead.mean(),
        "leads_in_range": np.mean((by_lead >= 0.87) & (by_lead <= 0.93)),
    }


def requested_times(run: Run) -> Values:
    """Forecast halfway between the steps that the model was fitted on."""
    definition = run.data.definition
    step, n_past = definition.dt / 2, 2 * definition.n_samples - 1
    sizes = {"n_samples": n_past, "horizon": 2 * definition.horizon}
    past, future = run.data.draw("grids", min(200, run.data.test), dt=step, **sizes)
    times = step * (n_past + np.arange(future.shape[1]))
    y_pred = run.model.predict(past[:, ::2], times=times)
    between, on = (run.errors(future[:, first::2], y_pred[:, first::2]).mean() for first in (0, 1))
    return {"mean": between, "ratio": between / on}


def against_linear(
    task: str, samples: int, noise: float, architecture: str, budget: float, seed: int
) -> Values:
    """Fit one short or noisy Lorenz-63 record, and test on twenty others with as much noise."""
    X, y = make_experiment(SMOOTHING, 21, n_samples=max(samples, 1000), random_state=[seed, 1])
    states = np.concatenate([X, y], axis=2)
    X, y = np.split(add_noise(states, noise * states.std(axis=(0, 1)), seed), [1], axis=2)

    def error(name: str) -> float:
        model: Any = (
            SmoothingRegressor(name) if task == "smoothing" else Forecaster(name, horizon=10)
        )
        train, test = (
            _task_data(X[part], y[part], task) for part in (np.s_[0, :samples], np.s_[1:])
        )
        model.set_params(max_time=budget, random_state=seed).fit(*train)
        return normalized_rmse(*model.evaluate(*test))

    with caught_warnings() as messages:
        ours, linear = error(architecture), error("linear")
    return {"error": ours, "linear": linear, "ratio": ours / linear, "warnings": messages}


def _task_data(X: Array, y: Array, task: str) -> tuple[Array, ...]:
    return (X, y) if task == "smoothing" else (X,)
