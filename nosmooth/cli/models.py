"""The commands that fit models to a file, and use them."""

from pathlib import Path
from typing import Any

import click

from nosmooth.cli import options
from nosmooth.cli.options import COUNT, INPUT, OUTPUT, POSITIVE, names

DEFAULT = "patch-attention"
BASELINES = ("constant", "linear", "analog")
REMEMBERED = ("time", "trajectory")  # reading options that a model passes on to predict

device = click.option("--device", metavar="NAME", help="cpu, cuda or cuda:N.  [default: auto]")
task = options.together(
    click.argument("data", type=INPUT),
    click.option(
        "--observed",
        type=names,
        metavar="A,B",
        help="The columns to read. In forecasting, by default every column of numbers.",
    ),
    click.option("--hidden", type=names, metavar="C,D", help="Estimate these columns."),
    click.option("--horizon", type=COUNT, metavar="STEPS", help="Or forecast this far."),
    click.option(
        "--lookahead",
        type=click.IntRange(min=0),
        metavar="STEPS",
        help="Later samples that an estimate may use; 0 for live use.  [default: all]",
    ),
    click.option(
        "--exogenous", type=names, metavar="U,V", help="Inputs whose future a forecast is given."
    ),
    click.option("--context", type=COUNT, metavar="STEPS", help="Samples that one answer reads."),
    click.option(
        "--dt", type=options.step, metavar="STEP", help="For a file with no times: 0.01 or 10ms."
    ),
    click.option(
        "--max-gap", type=options.step, metavar="SPAN", help="A longer gap splits a record."
    ),
    click.option("--max-time", type=POSITIVE, metavar="SECONDS", help="For each fit."),
    click.option("--max-steps", type=COUNT, metavar="STEPS", help="Of a network's training."),
    click.option(
        "--test-size",
        type=click.FloatRange(0, 1, max_open=True),
        default=0.2,
        metavar="SHARE",
        help="The share at the end to hold out and report on.",
    ),
    device,
    options.seed,
)


@click.command()
@task
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model file to write.")
@click.option("-a", "--architecture", default=DEFAULT, help="See nosmooth plugins.")
@click.option(
    "--set",
    "settings",
    type=options.setting,
    multiple=True,
    metavar="NAME=VALUE",
    help="Any other parameter of the estimator or architecture.",
)
@click.option("--checkpoint", type=OUTPUT, help="Keep progress here; the same command resumes.")
@options.reading
def fit(
    data: Path,
    output: Path,
    architecture: str,
    settings: tuple[tuple[str, Any], ...],
    checkpoint: Path | None,
    **given: Any,
) -> None:
    """Fit a model to DATA, save it, and report its error beside the baselines'.

    \b
    Examples:
      nosmooth fit data.csv --observed x --hidden y,z -o smoother.safetensors
      nosmooth fit data.csv --observed x --horizon 50 --max-time 60 -o forecaster.safetensors
      nosmooth fit rig.csv --observed v --exogenous u --horizon 50 --dt 2ms -o rig.safetensors
    """
    _check_task(given)
    options.check_output(output, data, checkpoint)
    if checkpoint:
        options.check_output(checkpoint, data)
    from nosmooth import registry
    from nosmooth.cli.trial import Trial
    from nosmooth.data.files.formats import FORMATS
    from nosmooth.estimators.saving import save

    if output.suffix.lower() in FORMATS:
        raise click.UsageError(f"{output} names a data file. Name the model *.safetensors.")
    registry.architectures.resolve(architecture)
    reading = options.take_reading(given)
    trial = Trial(data, reading, **given)
    model = trial.estimator(architecture, [("checkpoint", checkpoint), *settings])
    simplest, *others = [name for name in BASELINES if name != architecture]
    if trial.held_out:  # first, to learn before a long fit whether a test is possible
        trial.enter(simplest, trial.estimator(simplest))
    trial.fit(architecture, model)
    save(model, output, {"reading": {name: reading[name] for name in REMEMBERED}})
    options.report(f"Saved {output}.")
    if not trial.held_out:
        click.echo(f"Normalised RMSE on the fit's own held-out rows: {model.validation_error_:.3g}")
        return
    trial.judge(architecture, model)
    for name in others:
        with trial.tolerating(name):
            trial.enter(name, trial.estimator(name))
    trial.print_table()


@click.command()
@task
@click.option(
    "-a",
    "--architectures",
    "--architecture",
    type=names,
    default=",".join([*BASELINES, DEFAULT]),
    metavar="A,B",
    help="See nosmooth plugins.",
)
@options.reading
def compare(data: Path, architectures: list[str], **given: Any) -> None:
    """Fit several architectures to DATA, and test them on the same rows.

    \b
    Examples:
      nosmooth compare data.csv --observed x --hidden y,z --max-time 30
      nosmooth compare data.csv --horizon 50 -a linear,transformer,patch-attention
    """
    _check_task(given)
    if not given["test_size"]:
        raise click.UsageError("A comparison needs rows to test on: raise --test-size.")
    from nosmooth import registry
    from nosmooth.cli.trial import Trial

    for name in architectures:
        registry.architectures.resolve(name)
    trial = Trial(data, options.take_reading(given), **given)
    for name in architectures:
        with trial.tolerating(name):
            estimator = trial.estimator(name)
            trial.fit(name, estimator)
            trial.judge(name, estimator)
    if trial.rows:
        trial.print_table()
    if failed := len(architectures) - len(trial.rows):
        raise click.ClickException(f"{failed} of {len(architectures)} architectures failed.")


@click.command()
@click.argument("model_file", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="Its ending gives the format.")
@click.option(
    "--interval",
    "--coverage",
    type=options.SHARE,
    is_flag=False,
    flag_value=0.9,
    metavar="[SHARE]",
    help="Add NAME_lower and NAME_upper, which hold this share of the truth; alone, 0.9.",
)
@click.option("--horizon", type=COUNT, metavar="STEPS", help="By default, that of the fit.")
@click.option("--future", type=INPUT, help="The exogenous columns over the forecast.")
@device
@options.reading
def predict(
    model_file: Path,
    data: Path,
    output: Path,
    interval: float | None,
    horizon: int | None,
    future: Path | None,
    device: str | None,
    **reading: Any,
) -> None:
    """Estimate the hidden columns of DATA, or forecast what follows it.

    \b
    Examples:
      nosmooth predict smoother.safetensors new.csv --interval 0.9 -o estimates.csv
      nosmooth predict forecaster.safetensors past.csv --horizon 500 -o forecast.parquet
      nosmooth predict rig.safetensors past.csv --future inputs.csv -o forecast.csv
    """
    options.check_output(output, model_file, data, future)
    from nosmooth import Forecaster
    from nosmooth.cli import records
    from nosmooth.data import files
    from nosmooth.estimators.saving import describe, load

    files.format_of(output)
    model = load(model_file, device=device)
    remembered = describe(model_file)["notes"].get("reading", {})
    reading |= {name: remembered.get(name) for name in REMEMBERED if reading[name] is None}
    inputs = model.model_.x.names
    past = records.read(data, inputs, reading)
    keywords: dict[str, Any] = {}
    if isinstance(model, Forecaster):
        keywords = {"horizon": horizon, "future": _read_future(model, future, past, reading)}
    elif horizon or future:
        raise click.UsageError("--horizon and --future are for forecasters; this model smooths.")

    X = records.select(past, records.channels(past), renamed=inputs)
    with records.in_file_rows(past):
        results = {"": model.predict(X, **keywords)}
        if interval:
            results["_lower"], results["_upper"] = model.predict_interval(X, interval, **keywords)
    files.write(records.side_by_side(results, like=past), output)
    options.report(f"Saved {output}.")


def _read_future(model: Any, path: Path | None, past: Any, reading: dict[str, Any]) -> Any:
    from nosmooth.cli import records

    schema = model.model_.x
    known = schema.order[len(model.y_mean_) :]
    if bool(known) != bool(path):
        need = "has exogenous inputs: give their" if known else "has no exogenous inputs: give no"
        raise click.UsageError(f"This model {need} --future.")
    if path is None:
        return None
    inputs = schema.names and [schema.names[position] for position in known]
    future = records.read(path, inputs, reading)
    return records.select(records.following(future, past), records.channels(future), inputs)


def _check_task(given: dict[str, Any]) -> None:
    hidden, observed = given["hidden"], given["observed"]
    if bool(hidden) == bool(given["horizon"]):
        raise click.UsageError("Give either --hidden, to smooth, or --horizon, to forecast.")
    if hidden and not observed:
        raise click.UsageError("Give --observed: the columns that will be measured later, too.")
    if hidden and (both := {h.casefold() for h in hidden} & {o.casefold() for o in observed}):
        raise click.UsageError(f"{', '.join(sorted(both))} cannot be both observed and hidden.")
    if hidden and given["exogenous"]:
        raise click.UsageError("--exogenous is for forecasting. Add those columns to --observed.")
    if not hidden and given["lookahead"] is not None:
        raise click.UsageError("--lookahead is for smoothing, with --hidden.")
