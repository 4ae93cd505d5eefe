"""The report's figures. Each function saves one, and returns the Markdown that shows it."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.experiments import DEFAULT
from benchmarks.markdown import budget_of
from benchmarks.store import Values
from nosmooth.datasets import EXPERIMENTS


def error_against_time(rows: list[Values], folder: Path) -> str:
    """One line for each architecture or peer, through its fits on the most trajectories."""
    most: dict[tuple[str, str], int] = defaultdict(int)
    for row in rows:
        pair = row["experiment"], row["architecture"]
        most[pair] = max(most[pair], row["trajectories"])
    rows = [r for r in rows if r["trajectories"] == most[r["experiment"], r["architecture"]]]

    def label(row: Values) -> str:
        return f"{row['architecture']}, {row['cores']} core{'s' * (row['cores'] > 1)}"

    return _draw(rows, label, "budget", "fit_seconds", "fit time (s)", folder / "time.png")


def error_against_size(rows: list[Values], folder: Path) -> str:
    """One line for each budget at which an experiment was run on several sizes."""

    def label(row: Values) -> str:
        return f"{DEFAULT}, {budget_of(row['budget'], [row['cores']])}"

    sizes = defaultdict(set)
    for row in rows:
        sizes[row["experiment"], label(row)].add(row["trajectories"])
    rows = [row for row in rows if len(sizes[row["experiment"], label(row)]) > 1]
    varied = "trajectories"
    return _draw(rows, label, varied, varied, "training trajectories", folder / "size.png")


def _draw(
    rows: list[Values], label: Callable[[Values], str], varied: str, x: str, unit: str, path: Path
) -> str:
    """Plot the mean error against `x`, with one point for each value of the setting `varied`."""
    names = [name for name in EXPERIMENTS if any(row["experiment"] == name for row in rows)]
    if not names:
        path.unlink(missing_ok=True)
        return "Not run.\n"
    labels = sorted({label(row) for row in rows}, key=lambda name: (DEFAULT not in name, name))
    shape = -(-len(names) // 3), min(3, len(names))
    figure = Figure((2.8 + 3.3 * shape[1], 0.2 + 3 * shape[0]), layout="constrained")
    legend = {}
    for position, name in enumerate(names, start=1):
        panel = figure.add_subplot(*shape, position, xscale="log", yscale="log")
        for i, line in enumerate(labels):
            points = defaultdict(list)
            for row in rows:
                if (row["experiment"], label(row)) == (name, line):
                    points[row[varied]].append([row[x], row["mean"]])
            if points:
                means = np.array(sorted(np.mean(p, axis=0).tolist() for p in points.values()))
                (legend[line],) = panel.plot(*means.T, marker="osD^vPX"[i % 7], color=f"C{i}")
        legend["paper (GPU-hours)"] = panel.axhline(EXPERIMENTS[name].paper_error, c="0.4", ls=":")
        panel.set(title=name, xlabel=unit, ylabel="mean relative L2 error")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3), numticks=20))
            axis.set(major_formatter="{x:g}", minor_formatter="")
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)
    return f"![Error against {unit}]({path.parent.name}/{path.name})\n"
