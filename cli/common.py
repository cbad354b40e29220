"""What the commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from .. import DEMO_MODELS
from ..inference.runtime.devices import Device, Runtime

if TYPE_CHECKING:
    from ..inference.model import Model
    from ..workflows.release import Terms

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

device_option = click.option(
    "--device", type=click.Choice(get_args(Device)), default="auto", envvar="ACSRISK_DEVICE"
)
models_option = click.option(
    "--models",
    "store",
    type=FOLDER,
    envvar="ACSRISK_MODELS",
    help="The model store. Default: the demo models.",
)
version_option = click.option("--version", type=int, help="In place of the default version.")
_by = click.option("--by", metavar="NAME", help="For the history. Default: your login name.")
_why = click.option("--why", metavar="TEXT", help="For the history.")
_hold = click.option("--hold", is_flag=True, help="Answer only when pinned, until promoted.")
_validation = click.option(
    "--validation",
    type=FILE,
    help="Rows that neither it nor the default was trained on. If it is worse there, it is held.",
)


def signed(command: Callable) -> Callable:
    return _by(_why(command))


def releasing(command: Callable) -> Callable:
    """Adds the options that `terms_of` takes."""
    return _hold(_validation(signed(command)))


def terms_of(hold: bool, validation: Path | None, by: str | None, why: str | None) -> "Terms":
    from ..workflows.release import Terms
    from ..workflows.versions import Signature

    return Terms(hold, validation, Signature(by, why))


def load(store: Path | None, name: str, version: int | None, runtime: Runtime) -> "Model":
    from ..inference.loading import load_model
    from ..store.layout import locate

    return load_model(locate(store or DEMO_MODELS, name, version), runtime)


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output is only ever the result."""
    for line in lines:
        click.echo(line, err=True)
