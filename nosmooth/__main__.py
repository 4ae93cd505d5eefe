"""Run the command line as ``python -m nosmooth``."""

from nosmooth.cli import main

main(prog_name="nosmooth")
