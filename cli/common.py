"""What the commands share."""

from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output is only ever the result."""
    for line in lines:
        click.echo(line, err=True)
