"""The commands that check and choose versions."""

from pathlib import Path

import click

from ..inference.devices import Device, Runtime
from ..schemas.errors import AcsriskError
from .common import FOLDER, say

_device = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", envvar="ACSRISK_DEVICE"
)


@click.command()
@click.argument("bundle", type=FOLDER)
@_device
def verify(bundle: Path, device: Device) -> None:
    """Check that a bundle would load and answer correctly."""
    from ..inference.catalogue import load_model

    model = load_model(bundle, Runtime(device))
    click.echo(f"{bundle} loads with {model.engine} on {model.device}, and answers correctly.")


@click.command()
@click.argument("name")
@click.argument("version", type=int)
@click.option("--models", "store", required=True, type=FOLDER, envvar="ACSRISK_MODELS")
def promote(name: str, version: int, store: Path) -> None:
    """Make a version the default, or roll back to it."""
    from ..export.publish import write_promotion
    from ..inference.catalogue import load_model
    from ..inference.store import model_folders, version_folders

    model = model_folders(store).get(name)
    if model is None:
        raise AcsriskError(f"{store} has no model named {name}.")
    if version not in (versions := version_folders(model)):
        known = ", ".join(map(str, versions)) or "none"
        raise AcsriskError(f"{name} has no version {version}; its versions: {known}.")
    load_model(versions[version], Runtime("cpu"))
    write_promotion(model, version)
    say(f"Version {version} is now the default of {name}.")
