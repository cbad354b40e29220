"""What the commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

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


_DECIMAL_MARKS = {"point": ".", "comma": ","}


def reads_a_file(command: Callable) -> Callable:
    """Adds the options for reading DATA, and passes them on as `reading`."""

    @click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1250 or gbk.")
    @click.option("--sheet", metavar="NAME", help="The workbook's sheet to read.")
    @click.option(
        "--decimal", type=click.Choice(_DECIMAL_MARKS), help="The mark in a number such as 1,234."
    )
    @wraps(command)
    def with_reading(
        encoding: str | None, sheet: str | None, decimal: str | None, **others: Any
    ) -> None:
        from ..schemas.spec import check_encoding
        from ..tables.reading import Reading

        try:
            check_encoding(encoding or "utf-8")
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--encoding") from error
        reading = Reading(encoding, sheet, _DECIMAL_MARKS.get(decimal or ""), say=say)
        command(reading=reading, **others)

    return with_reading


def signed(command: Callable) -> Callable:
    return _by(_why(command))


def releasing(command: Callable) -> Callable:
    """Adds the options that `terms_of` takes."""
    return _hold(_validation(signed(command)))


def terms_of(hold: bool, validation: Path | None, by: str | None, why: str | None) -> Terms:
    from ..workflows.release import Terms
    from ..workflows.versions import Signature

    return Terms(hold, validation, Signature(by, why))


def load(store: Path | None, name: str, version: int | None, runtime: Runtime) -> Model:
    from ..inference.loading import load_model
    from ..store.layout import locate

    return load_model(locate(store or DEMO_MODELS, name, version), runtime)


def say(*lines: str) -> None:
    """Messages go to standard error, so that standard output is only ever the result."""
    for line in lines:
        click.echo(line, err=True)
