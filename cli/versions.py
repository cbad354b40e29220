"""The commands that check, choose and clear away versions."""

from pathlib import Path

import click

from ..inference.runtime.devices import Device, Runtime
from .common import FOLDER, device_option, load, models_option, say, signed, version_option

_store = click.option("--models", "store", required=True, type=FOLDER, envvar="ACSRISK_MODELS")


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
    is_numbered = is_version(bundle.absolute().name)
    if not (store or is_numbered):
        return
    store = store or bundle.absolute().parents[1]
    name = model.name if (store / model.name).is_dir() else model.predictor.spec.name
    catalogue, version = read_catalogue(store / name, runtime), model.version
    known = catalogue.versions.get(version)
    if known is None or known.digest != model.digest:
        first_free = next_version(catalogue.folder)
        version = max(version, first_free) if is_numbered else first_free
        click.echo(f"Copy it to {catalogue.folder / str(version)}.")
        folder = bundle / str(model.version)
        catalogue.suppose(version, read_bundle(folder if folder.is_dir() else bundle))
    click.echo(catalogue.verdict(version))


@click.command()
@click.argument("name")
@click.argument("version", type=int)
@_store
@signed
def promote(name: str, version: int, store: Path, by: str | None, why: str | None) -> None:
    """Make a version the default, or roll back to it."""
    from ..store.layout import locate
    from ..workflows import versions

    versions.promote(locate(store, name, version), versions.Signature(by, why))
    say(f"Version {version} is now the default of {name}.")


@click.command()
@click.argument("name")
@models_option
def history(name: str, store: Path | None) -> None:
    """List a model's releases, promotions and rollbacks, oldest first: when, what, who and why."""
    from .. import DEMO_MODELS
    from ..store.history import read_history
    from ..store.layout import locate

    found = read_history(locate(store or DEMO_MODELS, name))
    for entry in found.entries:
        version = None if entry.action == "unreadable" else entry.version
        cells = entry.at, entry.action, version, entry.by, entry.why
        click.echo("\t".join("-" if cell is None else _one_cell(str(cell)) for cell in cells))
    if not found.entries:
        say(f"Nothing is recorded of {name}: its versions were copied in.")


def _one_cell(text: str) -> str:
    """So that a reason cannot pass for another entry, or steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


@click.command()
@click.argument("name")
@models_option
@version_option
def spec(name: str, store: Path | None, version: int | None) -> None:
    """Print a published model's spec. NAME may also be a bundle's folder."""
    from ..inference.loading import load_model
    from ..schemas.manifest import MANIFEST_FILE
    from ..schemas.toml_files import to_toml

    if version is None and Path(name, MANIFEST_FILE).is_file():
        model = load_model(Path(name), Runtime("cpu"))
    else:
        model = load(store, name, version, Runtime("cpu"))
    click.echo(to_toml(model.predictor.spec).encode(), nl=False)


@click.command()
@click.argument("name")
@_store
@click.option(
    "--keep",
    type=click.IntRange(min=0),
    default=2,
    show_default=True,
    help="How many older versions stay, to roll back to.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@signed
def prune(
    name: str, store: Path, keep: int, dry_run: bool, by: str | None, why: str | None
) -> None:
    """Remove versions older than the default, without changing which one answers."""
    from ..inference.loading import read_catalogue
    from ..store.layout import locate
    from ..workflows import versions

    model = locate(store, name)
    if dry_run:
        removed = versions.prunable(read_catalogue(model, Runtime("cpu")), keep)
    else:
        removed = versions.prune(model, keep, versions.Signature(by, why))
    for version in removed:
        click.echo(model / str(version))
    say(f"{'Would remove' if dry_run else 'Removed'} {len(removed)} of {name}'s versions.")
