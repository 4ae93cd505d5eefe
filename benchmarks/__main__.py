"""The command line: ``python -m benchmarks COMMAND``."""

import itertools
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from benchmarks import breadth, measured, paper, peers, report, robustness
from benchmarks.cluster import run_each
from benchmarks.experiments import DEFAULT, PAPER_RECIPE, Run, fit_and_check
from benchmarks.simulated import TEST_TRAJECTORIES, TRAINING_TRAJECTORIES, Data
from benchmarks.store import ROOT
from nosmooth.datasets import EXPERIMENTS

QUICK_BUDGET, QUICK_TRAJECTORIES, QUICK_TEST = 1.0, 24, 8
FOLDER = click.Path(file_okay=False, path_type=Path)
SECONDS = click.FloatRange(0, min_open=True)

names_argument = click.argument("names", nargs=-1, type=click.Choice(list(TRAINING_TRAJECTORIES)))
seed_option = click.option("-s", "--seed", type=click.IntRange(0), default=0)
dask_option = click.option("--dask", "scheduler", metavar="ADDRESS", help="Run on this cluster.")
test_option = click.option("--test", default=TEST_TRAJECTORIES, help="Fresh test trajectories.")


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure nosmooth. Results go to benchmarks/results/, and a repeated command resumes."""


def benchmark(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Register a command that measures, with the options that all such commands share."""

    def register(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def command(quick: bool, again: bool, **options: Any) -> None:
            if again:
                os.environ["NOSMOOTH_AGAIN"] = "1"
            with tempfile.TemporaryDirectory() as scratch:
                for variable in ("NOSMOOTH_RESULTS", "NOSMOOTH_CACHE") if quick else ():
                    os.environ.setdefault(variable, scratch)
                function(quick=quick, **options)

        click.option("--quick", is_flag=True, help="Rehearse, tiny; keep nothing.")(command)
        click.option("--again", is_flag=True, help="Measure afresh what is stored.")(command)
        return main.command(name)(command)

    return register


@benchmark("experiment")
@names_argument
@click.option("-a", "--architecture", "architectures", multiple=True, default=[DEFAULT])
@click.option(
    "-b",
    "--budget",
    "budgets",
    type=SECONDS,
    multiple=True,
    default=[600],
    help="max_time, or inf for none.",
)
@click.option("-s", "--seed", "seeds", type=click.IntRange(0), multiple=True, default=[0])
@click.option("-n", "--trajectories", "sizes", type=int, multiple=True, help="Training set size.")
@click.option("--noise", "noises", multiple=True, default=[0.0], help="Deviation of noise on X.")
@click.option("--parameters", type=json.loads, default="{}", help="Estimator parameters, as JSON.")
@test_option
@click.option("--checks/--no-checks", default=True, help="Also test composition and 1% noise.")
@click.option("--keep/--no-keep", default=True, help="Keep each model for later checks.")
@dask_option
def run_experiments(
    names: tuple[str, ...],
    architectures: tuple[str, ...],
    budgets: tuple[float, ...],
    seeds: tuple[int, ...],
    sizes: tuple[int, ...],
    noises: tuple[float, ...],
    parameters: dict[str, Any],
    test: int,
    checks: bool,
    keep: bool,
    scheduler: str | None,
    quick: bool,
) -> None:
    """Fit and test on the six experiments, or on NAMES. Repeat an option to run each value."""
    runs = (
        Run(data, architecture, _budget(budget, quick), parameters, keep)
        for seed, size, noise in itertools.product(seeds, sizes or [None], noises)
        for data in _data(names, quick, size, test, seed=seed, noise=noise)
        for architecture, budget in itertools.product(architectures, budgets)
    )
    run_each((partial(fit_and_check, run, checks, quick) for run in runs), scheduler)


@benchmark("peers")
@names_argument
@click.option("-p", "--peer", "chosen", type=click.Choice(peers.PEERS), multiple=True)
@click.option("-b", "--budget", type=SECONDS, default=peers.BUDGET)
@seed_option
@test_option
@dask_option
def run_peers(
    names: tuple[str, ...],
    chosen: tuple[str, ...],
    budget: float,
    seed: int,
    test: int,
    scheduler: str | None,
    quick: bool,
) -> None:
    """Run other people's methods on the six experiments, or on NAMES."""
    calls = (
        partial(peers.run_peer, peer, data, QUICK_BUDGET if quick else budget)
        for data in _data(names, quick, None, test, seed=seed)
        for peer in chosen or peers.PEERS
    )
    run_each(calls, scheduler)


@benchmark("measured")
@click.argument("tasks", nargs=-1, type=click.Choice(measured.TASKS))
@click.option("--data", "folder", type=FOLDER, required=True, help="The folder of the recordings.")
@click.option("-a", "--architecture", "architectures", multiple=True, default=[DEFAULT])
@click.option(
    "-b", "--budget", type=SECONDS, help="max_time; by default 120, and 600 on Silverbox."
)
@click.option("--peers", "with_peers", is_flag=True, help="Run the peers in our place.")
@seed_option
def run_measured(
    tasks: tuple[str, ...],
    folder: Path,
    architectures: tuple[str, ...],
    budget: float | None,
    with_peers: bool,
    seed: int,
    quick: bool,
) -> None:
    """Fit and test on the pendulum, laser and Silverbox recordings."""
    for task in tasks or measured.TASKS:
        others = measured.PEERS if task in measured.recordings.TASKS else []
        for model in others if with_peers else architectures:
            measured.run_task(task, folder, model, QUICK_BUDGET if quick else budget, seed)


@benchmark("robustness")
@click.option("-a", "--architecture", default=DEFAULT)
@click.option("-b", "--budget", type=SECONDS, default=600, help="max_time of each of four fits.")
@seed_option
def run_robustness(architecture: str, budget: float, seed: int, quick: bool) -> None:
    """Test other grids, gaps, noise, warnings, intervals and small data.

    Fits that `experiment` kept at the same budget and seed are used again.
    """

    def run_for(name: str, **changes: Any) -> Run:
        (data,) = _data([name], quick, None, TEST_TRAJECTORIES, seed=seed, **changes)
        return Run(data, architecture, _budget(budget, quick))

    robustness.run_all(run_for)


@benchmark("paper")
@names_argument
@click.option("-a", "--architecture", default=DEFAULT, help=f"Or {PAPER_RECIPE}, for the presets.")
@click.option("-b", "--budget", type=SECONDS, default=600)
@click.option("-n", "--trajectories", "size", type=int, help="Training set size.")
@click.option("-o", "--output", type=FOLDER, default="build/paper")
@seed_option
def run_paper(
    names: tuple[str, ...],
    architecture: str,
    budget: float,
    size: int | None,
    output: Path,
    seed: int,
    quick: bool,
) -> None:
    """Draw the paper's tables and figures, from kept fits where there are any."""
    output.mkdir(parents=True, exist_ok=True)
    runs = []
    for data in _data(names or paper.FIGURES, quick, size, TEST_TRAJECTORIES, seed=seed):
        runs.append(Run(data, architecture, _budget(budget, quick)))
        paper.draw_figures(runs[-1], output, quick)
    paper.write_tables(runs, output / "tables.md")


@benchmark("breadth")
@click.argument("systems", nargs=-1)
@click.option("-a", "--architecture", "architectures", multiple=True, default=breadth.ARCHITECTURES)
@click.option("-b", "--budget", type=SECONDS, default=30)
@click.option("--count", default=20, help="How many dysts systems to draw, if none is named.")
@seed_option
@dask_option
def run_breadth(
    systems: tuple[str, ...],
    architectures: tuple[str, ...],
    budget: float,
    count: int,
    seed: int,
    scheduler: str | None,
    quick: bool,
) -> None:
    """Compare architectures on dysts systems, observed through one coordinate."""
    settings = architectures, QUICK_BUDGET if quick else budget, seed, quick
    names = systems or breadth.draw_systems(1 if quick else count)
    run_each((partial(breadth.run_system, name, *settings) for name in names), scheduler)


@main.command("report")
@click.option("-o", "--output", type=FOLDER, default=ROOT / "docs" / "results", show_default=False)
def run_report(output: Path) -> None:
    """Write the tables and figures of the docs, into docs/results/, from the stored results."""
    report.write_report(output)


def _data(names: Any, quick: bool, size: int | None, test: int, **changes: Any) -> Iterator[Data]:
    for name in names or EXPERIMENTS:
        usual = QUICK_TRAJECTORIES if quick else TRAINING_TRAJECTORIES[name]
        data = Data(name, size or usual, QUICK_TEST if quick else test, **changes)
        if data.trajectories > (most := data.definition.paper_trajectories):
            raise click.BadParameter(f"the protocol allows {name} at most {most} trajectories.")
        yield data


def _budget(seconds: float, quick: bool) -> float | None:
    return QUICK_BUDGET if quick else None if math.isinf(seconds) else seconds


if __name__ == "__main__":
    main()
