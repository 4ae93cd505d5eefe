"""Accuracy against cost on Lorenz-63 smoothing: learned, variational and ensemble smoothers.

    python -m benchmarks.variational [--budget 30] [--quick]

The ensemble Kalman smoother is DAPPER's. Its pins clash with other packages', so install it apart:

    pip install --target .benchmark_cache/dapper dapper==1.7.1
"""

import importlib.util
import itertools
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import click
import numpy as np

from benchmarks.__main__ import benchmark
from benchmarks.experiments import Run
from benchmarks.markdown import table
from benchmarks.measuring import publish
from benchmarks.simulated import Data
from benchmarks.store import ROOT, Store, Values
from nosmooth.data import Array

EXPERIMENT = "lorenz63-smoothing"
DAPPER = ROOT / ".benchmark_cache" / "dapper"
NOISES = (0.0, 0.1, 1.0)
LEARNED, ENSEMBLE = "patch-attention", "DAPPER EnKS"
METHODS = (LEARNED, "variational, learned dynamics", "variational, given system", ENSEMBLE)


@dataclass
class EnsembleSmoother:
    """DAPPER's square-root EnKS with the true equations, started from states of the training set.

    `fit` tunes the inflation and the assumed noise on `n_tuning` training trajectories.
    """

    data: Data
    n_tuning: int
    members: int = 30
    lag: int = 50

    def fit(self, X: Array, y: Array) -> Self:
        self.climate_ = np.concatenate([X, y], axis=2, dtype=float).reshape(-1, 3)
        deviations = max(self.data.noise, 0.03) * np.array([0.3, 1, 3])

        def error(setting: tuple[float, float]) -> float:
            y_pred = np.stack([self._smooth(x, *setting) for x in X[: self.n_tuning]])
            return self.data.definition.error(y[: self.n_tuning], y_pred, y).mean()

        self.setting_ = min(itertools.product((1.0, 1.03, 1.1), deviations), key=error)
        return self

    def predict(self, X: Array) -> Array:
        return np.stack([self._smooth(x, *self.setting_) for x in X])

    def _smooth(self, x: Array, inflation: float, deviation: float) -> Array:
        import dapper
        from dapper import mods
        from dapper.da_methods import EnKS
        from dapper.mods.Lorenz63 import step
        from dapper.tools import progressbar

        progressbar.disable_progbar = progressbar.disable_user_interaction = True
        rng = dapper.set_seed(self.data.seed + 1)
        # Two RK4 steps a sample. DAPPER starts one sample before its first observation.
        times = mods.Chronology(self.data.definition.dt / 2, dko=2, Ko=len(x) - 1, BurnIn=-1)
        model = mods.HiddenMarkovModel(
            {"M": 3, "model": step, "noise": 0},
            mods.partial_Id_Obs(3, np.arange(1)) | {"noise": deviation**2},
            times,
            mods.RV(M=3, func=lambda count: rng.choice(self.climate_, count)),
        )
        smoother = EnKS("Sqrt", N=self.members, Lag=self.lag, infl=inflation, rot=True)
        # The truth that it asks for serves its own statistics alone.
        smoother.assimilate(model, np.zeros((times.K + 1, 3)), x.astype(float))
        return smoother.stats.mu.s[:, 1:]


def measure(method: str, data: Data, budget: float) -> Values:
    """Fit one method, and return its errors and times."""
    run = Run(data, LEARNED if method == LEARNED else "variational", budget)
    model: Any = run.estimator()
    if method == ENSEMBLE:
        model = EnsembleSmoother(data, n_tuning=max(1, data.test // 20))
    elif method.endswith("system"):
        model.set_params(architecture__system="lorenz63", dt=data.definition.dt)
    values = run.fit_and_test(model)
    if method == ENSEMBLE:
        return values | dict(zip(("inflation", "deviation"), model.setting_, strict=True))
    return values | {"refines": getattr(model.architecture_, "refines_", None)}


@benchmark("variational")
@click.option("-b", "--budget", default=30.0, help="max_time of each of nine fits.")
def main(budget: float, quick: bool) -> None:
    """Compare the four smoothers at three levels of noise."""
    sys.path.append(str(DAPPER))  # last, so that it replaces no package of ours
    trajectories, test, budget = (40, 2, 3.0) if quick else (2000, 100, budget)
    rows = []
    for noise, method in itertools.product(NOISES[-1:] if quick else NOISES, METHODS):
        row: list[Any] = [noise, method]
        rows.append(row)
        if method == ENSEMBLE and not importlib.util.find_spec("dapper"):
            click.echo(f"DAPPER is missing: pip install --target {DAPPER} dapper==1.7.1")
            continue
        data = Data(EXPERIMENT, trajectories, test, noise=noise)
        key = {"method": method, "noise": noise, "budget": budget, "test": test}
        values = Store("variational").run(key, partial(measure, method, data, budget))
        row += [values["mean"], values["median"], values["fit_seconds"]]
        row.append(1000 * values["predict_seconds"] / test)
    header = ["σ", "method", "mean error", "median", "fit (s)", "predict (ms a trajectory)"]
    publish("variational", table(header, rows), quick)


if __name__ == "__main__":
    main()
