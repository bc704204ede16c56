"""The ``polyamp`` command: argument parsing and printing, nothing else.

Each subcommand is the ``command`` of a file here. It imports heavy libraries inside its function,
and leaves errors and warnings to `polyamp.cli.messages`.
"""

from importlib import import_module

import click

from polyamp.cli.messages import PlainGroup

_COMMANDS: list[str] = ["fit", "predict", "validate", "compare", "lesson", "reproduce"]


@click.group(cls=PlainGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="polyamp", message="polyamp %(version)s")
def main() -> None:
    """Sparse Bayesian polynomial regression, checked against MCMC."""


for _name in _COMMANDS:
    main.add_command(import_module(f"polyamp.cli.{_name}").command, _name)
