"""The commands that show what is installed and what it can do."""

from pathlib import Path

import click

from nosmooth.cli import options


@click.command()
@click.option("--check", is_flag=True, help="Import each one, and exit with 1 if any is broken.")
@click.option("--members", metavar="FAMILY", help="List the systems of a family, such as dysts.")
def plugins(check: bool, members: str | None) -> None:
    """List the installed architectures and systems.

    \b
    Examples:
      nosmooth plugins
      nosmooth plugins --check
      nosmooth plugins --members dysts
    """
    from nosmooth import registry

    registries = {"architecture": registry.architectures, "system": registry.systems}
    if members:
        kind = "architecture" if members in registry.architectures.names() else "system"
        click.echo("\n".join(registries[kind].members(members)))
        return
    rows = [(kind, *plugin) for kind, known in registries.items() for plugin in known.plugins()]
    options.print_table(["kind", "name", "package", "version"], rows)
    faults = set()
    for kind, name, *_ in rows if check else ():
        try:
            for member in registries[kind].members(name)[:1]:
                registries[kind].resolve(member)
        except registry.PluginError as error:
            faults.add(str(error))
    if faults:
        raise click.ClickException("\n".join(sorted(faults)))


@click.command()
@click.option("-o", "--output", type=options.OUTPUT, default="demo.png", help="The picture.")
@click.option("--max-time", type=options.POSITIVE, default=30, help="Seconds for each fit.")
@click.option(
    "--trajectories", type=click.IntRange(min=10), default=2000, help="To train on, in each task."
)
@options.seed
def demo(output: Path, max_time: float, trajectories: int, seed: int) -> None:
    """Smooth and forecast Lorenz-63, beside the baselines and the paper.

    \b
    Examples:
      nosmooth demo
      nosmooth demo --max-time 5 -o quick.png
    """
    from nosmooth.demo import HEADER, run

    options.check_output(output)
    options.print_table(HEADER, run(output, max_time, trajectories, seed, options.report))
    click.echo(f"Saved a picture of prediction against truth as {output}.")
