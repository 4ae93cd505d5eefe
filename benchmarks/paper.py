"""The equivalent of each of the paper's result tables and figures, for any architecture."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.composition import HORIZONS
from benchmarks.experiments import Run, roll_out
from benchmarks.markdown import budget_of, number, table
from benchmarks.simulated import UNOBSERVABLE
from nosmooth.datasets import EXPERIMENTS
from nosmooth.plot import FieldDisplay, RolloutDisplay, TrajectoryDisplay

# The figure of the median and worst test trajectory, and how the paper draws it.
FIGURES: dict[str, tuple[str, Any]] = {
    "lorenz63-smoothing": ("1", TrajectoryDisplay),
    UNOBSERVABLE: ("2", TrajectoryDisplay),
    "lorenz63-forecasting": ("3a", TrajectoryDisplay),
    "lorenz96-smoothing": ("4", TrajectoryDisplay),
    "lorenz96-forecasting": ("5", FieldDisplay),
    "ks-smoothing": ("7", FieldDisplay),
    "ks-forecasting": ("8", FieldDisplay),
}
HISTOGRAMS = {"lorenz63-forecasting": "3b", "lorenz96-forecasting": "6b", "ks-forecasting": "9b"}
COMPOSED = {"lorenz96-forecasting": ("6a", 50), "ks-forecasting": ("9a", 100)}  # with its horizons
ROLLOUTS = 10  # enough for a picture


def draw_figures(run: Run, folder: Path, quick: bool) -> None:
    """Save the paper's figures for one experiment."""
    name, (X, y) = run.data.experiment, run.test_set
    figure, display = FIGURES[name]
    drawn = display.from_predictions(y, run.model.predict(X), reference=run.training_set[1])
    _save(drawn, run, folder, figure)
    if run.data.forecasts:
        true, pred = roll_out(run, ROLLOUTS, 10 if quick else HORIZONS[name])
        dt = run.data.definition.dt
        drawn = RolloutDisplay.from_predictions(true, pred, pooled=true.shape[2] > 1, dt=dt)
        _save(drawn, run, folder, HISTOGRAMS[name])
    if name in COMPOSED:
        figure, horizons = COMPOSED[name]
        steps = horizons * y.shape[1]
        _save(FieldDisplay.from_predictions(true[:, :steps], pred[:, :steps]), run, folder, figure)


def write_tables(runs: list[Run], path: Path) -> None:
    """Write tables 2 and 3, the errors, and tables 4 to 6, the settings, as Markdown."""
    runs = [run for run in runs if run.data.experiment in EXPERIMENTS]
    smoothing, forecasting, settings = [], [], []
    for run in runs:
        name, result, definition = run.data.experiment, run.result, run.data.definition
        row = [name, budget_of(run.budget), run.data.trajectories, definition.paper_error]
        row += [result[statistic] for statistic in ("mean", "median", "std")]
        if run.data.forecasts:
            forecasting.append([*row, f"{number(100 * result['improvement'])}%"])
        else:
            smoothing.append([*row, result["min"], result["max"]])
        shapes = [" × ".join(map(str, part.shape[1:])) for part in run.data.draw("train", 1)]
        settings.append([name, f"`{definition.system!r}`", definition.dt, *shapes])
    shared = ["experiment", "budget", "trajectories", "paper's mean", "mean", "median", "std"]
    sections = {
        "Table 2: smoothing": table([*shared, "min", "max"], smoothing),
        "Table 3: forecasting": table([*shared, "improvement"], forecasting),
        "Tables 4 to 6: settings": table(["experiment", "system", "dt", "X", "y"], settings),
    }
    path.write_text("\n".join(f"## {title}\n\n{body}" for title, body in sections.items()), "utf-8")


def _save(display: Any, run: Run, folder: Path, figure: str) -> None:
    title = f"Figure {figure}: {run.data.experiment}, {run.architecture}, {budget_of(run.budget)}"
    display.figure_.suptitle(title)
    display.figure_.savefig(folder / f"figure-{figure}.png", dpi=120)
    plt.close(display.figure_)
