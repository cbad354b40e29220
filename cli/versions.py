"""The commands that check and choose versions."""

from pathlib import Path

import click

from ..inference.runtime.devices import Device, Runtime
from .common import FOLDER, device_option, say


@click.command()
@click.argument("bundle", type=FOLDER)
@click.option(
    "--models", "store", type=FOLDER, envvar="ACSRISK_MODELS", help="The store it would join."
)
@device_option
def verify(bundle: Path, store: Path | None, device: Device) -> None:
    """Say what the service would make of a bundle: whether it loads, and becomes the default."""
    from ..inference.loading import load_model, read_catalogue
    from ..store.bundle import read_bundle
    from ..store.layout import is_version, next_version

    runtime = Runtime(device)
    model = load_model(bundle, runtime)
    click.echo(f"{bundle} loads with {model.engine} on {model.device}, and answers correctly.")
    if store or is_version(bundle.absolute().name):
        store = store or bundle.absolute().parents[1]
        name = model.name if (store / model.name).is_dir() else model.predictor.spec.name
        catalogue = read_catalogue(store / name, runtime)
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
    from ..inference.loading import load_model
    from ..store.layout import locate
    from ..store.publish import write_promotion

    load_model(locate(store, name, version), Runtime("cpu"))
    write_promotion(store / name, version)
    say(f"Version {version} is now the default of {name}.")
