"""The ``nosmooth`` command.

Commands import the library inside their bodies, so that ``--help`` answers at once.
"""

import warnings
from typing import Any

import click

from nosmooth.cli.models import compare, fit, predict
from nosmooth.cli.options import EXPLAINED
from nosmooth.cli.systems import observability, simulate
from nosmooth.cli.tour import demo, plugins

INTERRUPTED = 130  # as a shell reports Ctrl-C


class Commands(click.Group):
    """Show the library's errors and warnings as messages, without their tracebacks."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                ctx.exit(INTERRUPTED)
            except (click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except EXPLAINED as error:
                if ctx.params["debug"]:
                    raise
                raise click.ClickException(str(error) or type(error).__name__) from error


@click.group(
    cls=Commands,
    commands=[fit, predict, compare, observability, simulate, plugins, demo],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="nosmooth")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Smooth and forecast partly observed dynamical systems.

    \b
    Examples:
      nosmooth simulate lorenz63 --samples 5000 -o data.csv
      nosmooth fit data.csv --observed x --hidden y,z -o model.safetensors
      nosmooth predict model.safetensors data.csv -o estimates.csv

    The exit code is 0 on success, 1 for an error in the data, a model or a file, 2 for a wrong
    command line and 130 after Ctrl-C.
    """
