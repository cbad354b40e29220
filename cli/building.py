"""The commands that make models."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .common import FILE, reads_a_file, releasing, say, terms_of

if TYPE_CHECKING:
    from ..schemas.spec import Spec
    from ..tables.reading import Reading


_predictions = click.option(
    "--predictions",
    multiple=True,
    metavar="COLUMN",
    help="Your own probabilities; once for each outcome.",
)
_held_out = click.option(
    "--held-out", metavar="COLUMN", help="Marks the rows that the weights never saw."
)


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
    ):
        command = decorate(command)
    return command


def _spec_and_data(files: tuple[Path, ...], like: str | None, store: Path) -> tuple[Spec, Path]:
    from ..workflows.building import choose_spec

    if len(files) != (1 if like else 2):
        raise click.UsageError("Give SPEC and DATA, or --like NAME and DATA.")
    return choose_spec(None if like else files[0], like, store), files[-1]


@click.command()
@click.argument("data", type=FILE)
@click.option("--outcome", "outcomes", required=True, multiple=True, help="Its column. Repeatable.")
@click.option("--name", help="The model's name. Default: the file's.")
@click.option("--without", multiple=True, metavar="COLUMN", help="Leave this one out. Repeatable.")
@click.option("--weights", type=FILE, help="Draft [weights] too, for packing this file.")
@_predictions
@_held_out
@reads_a_file
def init(
    data: Path,
    outcomes: tuple[str, ...],
    name: str | None,
    without: tuple[str, ...],
    weights: Path | None,
    predictions: tuple[str, ...],
    held_out: str | None,
    reading: Reading,
) -> None:
    """Draft a spec for a cohort file, on standard output."""
    from ..tables.draft import draft_spec
    from ..tables.reader import read_table

    if (predictions or held_out) and not weights:
        raise click.UsageError("--predictions and --held-out need --weights.")
    table, name = read_table(data, reading.seeking(outcomes)), name or data.stem
    if weights:
        from ..workflows.init_weights import draft_for_weights

        spec, notes = draft_for_weights(
            weights, table, outcomes, name, without, predictions, held_out
        )
    else:
        spec, notes = draft_spec(table, outcomes, name, without)
    say(*notes)
    click.echo(spec.encode(), nl=False)


@click.command()
@click.argument("files", metavar="SPEC DATA", nargs=-1, type=FILE)
@_publishing
@reads_a_file
def train(
    files: tuple[Path, ...], store: Path, like: str | None, reading: Reading, **terms: Any
) -> None:
    """Train, export, verify and publish the next version of a model."""
    from ..workflows.building import train_into

    click.echo(
        train_into(store, *_spec_and_data(files, like, store), terms_of(**terms), say, reading)
    )


@click.command()
@click.argument("files", metavar="[WEIGHTS] SPEC DATA", nargs=-1, type=FILE)
@_publishing
@_predictions
@_held_out
@reads_a_file
def pack(
    files: tuple[Path, ...],
    store: Path,
    like: str | None,
    predictions: tuple[str, ...],
    held_out: str | None,
    reading: Reading,
    **terms: Any,
) -> None:
    """Publish weights that were trained elsewhere, or a spec's logistic score.

    WEIGHTS is an ONNX, torch.export (.pt2) or TorchScript file.
    """
    from ..workflows.building import pack_into

    weights = None
    if len(files) > (1 if like else 2):
        weights, files = files[0], files[1:]
    spec, data = _spec_and_data(files, like, store)
    click.echo(
        pack_into(
            store, weights, spec, data, predictions, held_out, terms_of(**terms), say, reading
        )
    )
