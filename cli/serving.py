"""`acsrisk serve`, with an option and an environment variable for each setting."""

import dataclasses
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from ..service.settings import Settings


def _option(setting: dataclasses.Field) -> click.Option:
    flag, least = setting.name.replace("_", "-"), setting.metadata["least"]
    if get_origin(setting.type) is Literal:
        kind: Any = click.Choice(get_args(setting.type))
    else:
        kind = {
            Path: click.Path(exists=True, path_type=Path),
            int: click.IntRange(min=least, max=65535 if setting.name == "port" else None),
            float: click.FloatRange(min=least),
            str: str,
            bool: bool,
        }[next(iter(get_args(setting.type)), setting.type)]
    return click.Option(
        [f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"],
        type=kind,
        default=setting.default,
        show_default=not isinstance(setting.default, Path) and setting.default != "",
        envvar=f"ACSRISK_{setting.name.upper()}",
        show_envvar=True,
        help=setting.metadata["help"],
    )


@click.command(params=[_option(setting) for setting in dataclasses.fields(Settings)])
def serve(**settings: Any) -> None:
    """Serve a store's models over HTTP."""
    from ..service.server import master

    master.serve(Settings(**settings))
