"""What the commands share."""

from pathlib import Path
from typing import get_args

import click

from ..inference.runtime.devices import Device

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

device_option = click.option(
    "--device", type=click.Choice(get_args(Device)), default="auto", envvar="ACSRISK_DEVICE"
)


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output is only ever the result."""
    for line in lines:
        click.echo(line, err=True)
