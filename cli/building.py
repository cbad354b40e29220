"""The commands that make models."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .common import FILE, reads_a_file, releasing, say, terms_of

if TYPE_CHECKING:
    from ..schemas.spec import Spec
    from ..tables.reading import Reading


def _publishing(command: Callable) -> Callable:
    for decorate in (
        releasing,
        click.option("--like", metavar="NAME", help="In place of SPEC: this published model's."),
        click.option(
            "--into",
            "store",
            required=True,
            type=click.Path(path_type=Path),
            help="The model store.",
        ),
        click.argument("files", metavar="SPEC DATA", nargs=-1, type=FILE),
    ):
        command = decorate(command)
    return command


def _spec_and_data(files: tuple[Path, ...], like: str | None, store: Path) -> tuple["Spec", Path]:
    from ..workflows.building import choose_spec

    if len(files) != (1 if like else 2):
        raise click.UsageError("Give SPEC and DATA, or --like NAME and DATA.")
    return choose_spec(None if like else files[0], like, store), files[-1]


@click.command()
@click.argument("data", type=FILE)
@click.option("--outcome", "outcomes", required=True, multiple=True, help="Its column. Repeatable.")
@click.option("--name", help="The model's name. Default: the file's.")
@click.option("--without", multiple=True, metavar="COLUMN", help="Leave this one out. Repeatable.")
@reads_a_file
def init(
    data: Path,
    outcomes: tuple[str, ...],
    name: str | None,
    without: tuple[str, ...],
    reading: "Reading",
) -> None:
    """Draft a spec for a cohort file, on standard output."""
    from ..tables.draft import draft_spec
    from ..tables.reader import read_table

    spec, notes = draft_spec(
        read_table(data, reading.seeking(outcomes)), outcomes, name or data.stem, without
    )
    say(*notes)
    click.echo(spec.encode(), nl=False)


@click.command()
@_publishing
@reads_a_file
def train(
    files: tuple[Path, ...], store: Path, like: str | None, reading: "Reading", **terms: Any
) -> None:
    """Train, export, verify and publish the next version of a model."""
    from ..workflows.building import train_into

    click.echo(
        train_into(store, *_spec_and_data(files, like, store), terms_of(**terms), say, reading)
    )


@click.command()
@click.argument("weights", type=FILE)
@_publishing
@click.option(
    "--predictions",
    multiple=True,
    metavar="COLUMN",
    help="Your own probabilities; once for each outcome.",
)
@click.option("--held-out", metavar="COLUMN", help="Marks the rows that the weights never saw.")
@reads_a_file
def pack(
    weights: Path,
    files: tuple[Path, ...],
    store: Path,
    like: str | None,
    predictions: tuple[str, ...],
    held_out: str | None,
    reading: "Reading",
    **terms: Any,
) -> None:
    """Publish ONNX or TorchScript weights that were trained elsewhere."""
    from ..workflows.building import pack_into

    spec, data = _spec_and_data(files, like, store)
    click.echo(
        pack_into(
            store, weights, spec, data, predictions, held_out, terms_of(**terms), say, reading
        )
    )
