"""The commands that simulate a system, and ask which sensors can observe it."""

from pathlib import Path
from typing import Any

import click

from nosmooth.cli import options
from nosmooth.cli.options import COUNT, OUTPUT, POSITIVE, names

parameters = click.option(
    "--set",
    "settings",
    type=options.setting,
    multiple=True,
    metavar="NAME=VALUE",
    help="A parameter of the system.",
)


@click.command()
@click.argument("name", metavar="SYSTEM")
@click.option("-o", "--output", type=OUTPUT, required=True, help="Its ending gives the format.")
@click.option("--samples", type=COUNT, default=1000, help="In each trajectory.")
@click.option("--trajectories", type=COUNT, default=1, help="Each from its own start.")
@click.option("--dt", type=POSITIVE, help="The time between samples.  [default: the system's]")
@click.option("--burn-in", type=click.FloatRange(min=0), help="The time to discard first.")
@click.option(
    "--noise",
    type=click.FloatRange(min=0),
    default=0.0,
    help="The deviation of Gaussian noise on each value.",
)
@parameters
@options.seed
def simulate(
    name: str,
    output: Path,
    samples: int,
    trajectories: int,
    dt: float | None,
    burn_in: float | None,
    noise: float,
    settings: tuple[tuple[str, Any], ...],
    seed: int,
) -> None:
    """Write trajectories of a SYSTEM that nosmooth plugins lists.

    \b
    Examples:
      nosmooth simulate lorenz63 --samples 5000 --dt 0.02 -o data.csv
      nosmooth simulate lorenz63 --set rho=35 --trajectories 100 --noise 0.1 -o data.nc
    """
    options.check_output(output)
    from nosmooth import registry
    from nosmooth.data import files
    from nosmooth.datasets import make_smoothing

    files.format_of(output)
    system = registry.systems.resolve(name).set_params(**dict(settings))
    states, _ = make_smoothing(
        system,
        observed=slice(None),
        hidden=0,
        n_trajectories=trajectories,
        n_samples=samples,
        dt=dt,
        burn_in=burn_in,
        noise=noise,
        dtype=float,
        as_xarray=True,
        random_state=seed,
    )
    files.write(states if trajectories > 1 else states[0].to_pandas(), output)
    options.report(f"Saved {output}.")


@click.command()
@click.argument("source", metavar="SYSTEM_OR_DATA")
@click.option(
    "--observed",
    type=names,
    multiple=True,
    metavar="A,B",
    help="A set of sensors; repeat it to compare several.  [default: every set]",
)
@click.option("--sensors", type=COUNT, default=1, help="The size of every set.")
@click.option("--hidden", type=names, metavar="C,D", help="To recover.  [default: all others]")
@click.option("--plot", type=OUTPUT, help="Save the ranking as a picture.")
@parameters
@options.seed
@options.reading
def observability(
    source: str,
    observed: tuple[list[str], ...],
    sensors: int,
    hidden: list[str] | None,
    plot: Path | None,
    settings: tuple[tuple[str, Any], ...],
    seed: int,
    **reading: Any,
) -> None:
    """Rank sets of sensors by how well they determine the other channels.

    With one --observed and --hidden, on a data file, give a verdict for each hidden channel.

    \b
    Examples:
      nosmooth observability lorenz63 --plot sensors.png
      nosmooth observability data.csv --observed x --observed y,z
      nosmooth observability data.csv --observed z --hidden x,y
    """
    path = Path(source)
    is_file = path.is_file() or bool(path.suffix)
    if plot:
        options.check_output(plot, path)
    if is_file and settings:
        raise click.UsageError("--set is for a system, and not for a data file.")
    from nosmooth import registry
    from nosmooth.cli import records
    from nosmooth.observability import diagnose, rank_sensors

    if is_file:
        named = [name for group in (*observed, hidden or ()) for name in group]
        columns = list(dict.fromkeys(named)) if observed and hidden else None
        data = records.read(path, columns, reading)
        if len(observed) == 1 and hidden and not plot:
            with records.in_file_rows(data):
                X, y = (records.select(data, group) for group in (observed[0], hidden))
                _print_frame(diagnose(X, y, random_state=seed).to_frame().reset_index())
            return
        subject = records.select(data, records.channels(data))
    else:
        data, subject = [], registry.systems.resolve(source).set_params(**dict(settings))
    with records.in_file_rows(data):
        ranking = rank_sensors(
            subject, observed or None, n_sensors=sensors, hidden=hidden, random_state=seed
        )
    _print_frame(ranking.assign(sensors=[",".join(group) for group in ranking["sensors"]]))
    if plot:
        from nosmooth.data.files import replacing
        from nosmooth.plot import SensorRankingDisplay

        with replacing(plot) as draft, draft.open("wb") as file:
            figure = SensorRankingDisplay.from_ranking(ranking).ax_.get_figure(root=True)
            figure.savefig(file, format=plot.suffix[1:] or "png")
        options.report(f"Saved {plot}.")


def _print_frame(frame: Any) -> None:
    options.print_table(list(frame.columns), list(frame.itertuples(index=False)))
