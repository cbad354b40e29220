"""The commands that check and choose versions."""

from pathlib import Path
from typing import get_args

import click

from ..inference.devices import Device, Runtime
from ..schemas.errors import AcsriskError
from .common import FOLDER, say


@click.command()
@click.argument("bundle", type=FOLDER)
@click.option(
    "--models", "store", type=FOLDER, envvar="ACSRISK_MODELS", help="The store it would join."
)
@click.option(
    "--device", type=click.Choice(get_args(Device)), default="auto", envvar="ACSRISK_DEVICE"
)
def verify(bundle: Path, store: Path | None, device: Device) -> None:
    """Say what the service would make of a bundle: whether it loads, and becomes the default."""
    from ..inference.bundle import read_bundle
    from ..inference.catalogue import load_model, read_catalogue
    from ..inference.store import is_version, next_version

    runtime = Runtime(device)
    model = load_model(bundle, runtime)
    click.echo(f"{bundle} loads with {model.engine} on {model.device}, and answers correctly.")
    if store or is_version(bundle.absolute().name):
        catalogue = read_catalogue((store or bundle.absolute().parents[1]) / model.name, runtime)
        known = catalogue.versions.get(version := model.version)
        if known is None or known.content[:1] != (model.digest,):
            if known or not is_version(bundle.absolute().name):
                version = next_version(catalogue.folder)
            click.echo(f"Copy it to {catalogue.folder / str(version)}.")
            folder = bundle / str(model.version)
            catalogue.suppose(version, read_bundle(folder if folder.is_dir() else bundle))
        click.echo(catalogue.verdict(version))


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
