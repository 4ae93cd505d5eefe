"""Smooth and forecast Lorenz-63 from x alone, as in the paper's first two experiments."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import nosmooth.training.loop  # noqa: F401  (now, and not within the first fit's max_time)
from nosmooth import Forecaster, SmoothingRegressor
from nosmooth.data.files import replacing
from nosmooth.datasets import EXPERIMENTS, make_experiment
from nosmooth.plot import TrajectoryDisplay

TASKS = {
    "lorenz63-smoothing": (SmoothingRegressor, "Smoothing: the hidden y and z, from x"),
    "lorenz63-forecasting": (Forecaster, "Forecasting: the next 200 samples of x"),
}
ARCHITECTURES = ("constant", "linear", "analog", SmoothingRegressor().architecture)
HEADER = ("mean relative L2 error", *TASKS)


def run(
    picture: Path, max_time: float, n_trajectories: int, seed: int, report: Callable[[str], Any]
) -> list[tuple[Any, ...]]:
    """Fit, test on fresh trajectories, save `picture`, and return the rows under `HEADER`."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    figure.subfigures(len(TASKS), height_ratios=[1.6, 1])
    columns = []
    for (name, (kind, title)), panel in zip(TASKS.items(), figure.subfigs, strict=True):
        report(f"{title}. Simulating {n_trajectories:,} trajectories, and as many to test on.")
        X, y = make_experiment(name, 2 * n_trajectories, random_state=seed, as_xarray=True)
        train, test = slice(n_trajectories), slice(n_trajectories, None)
        errors = []
        for architecture in ARCHITECTURES:
            report(f"  fitting {architecture}, for at most {max_time:g} s")
            model = kind(architecture, max_time=max_time, random_state=seed)
            with warnings.catch_warnings():
                if architecture != ARCHITECTURES[-1]:  # that a baseline is poor is no news
                    warnings.simplefilter("ignore", UserWarning)
                prediction = model.fit(X[train], y[train]).predict(X[test])
            errors.append(float(EXPERIMENTS[name].error(y[test], prediction, y[train]).mean()))
        columns.append([*errors, EXPERIMENTS[name].paper_error])
        axes = panel.subplots(y.sizes["channel"], 2, squeeze=False)
        TrajectoryDisplay.from_predictions(y[test], prediction, reference=y[train], ax=axes)
        panel.suptitle(title, fontweight="bold")
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=120)
    labels = [*ARCHITECTURES[:-1], f"{ARCHITECTURES[-1]} (default)", "the paper, as published"]
    return list(zip(labels, *columns, strict=True))
