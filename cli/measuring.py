"""The commands that measure models and score files."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..inference.runtime.devices import Device, Runtime
from ..schemas.errors import AcsriskError
from .common import (
    FILE,
    device_option,
    load,
    models_option,
    reads_a_file,
    releasing,
    say,
    terms_of,
    version_option,
)

if TYPE_CHECKING:
    from ..inference.model import Model
    from ..tables.reading import Reading
    from ..workflows.unseen import Labelled

_REPORT = click.Path(file_okay=False, path_type=Path)
_against = click.option(
    "--against",
    multiple=True,
    metavar="COLUMN",
    help="A score in the file, higher for riskier. Repeatable.",
)
_mapping = click.option(
    "--mapping", type=FILE, help="A TOML file with this hospital's columns, codes and units."
)


@click.command()
@click.argument("spec_file", metavar="SPEC", type=FILE)
@click.argument("data", type=FILE)
@click.option(
    "--report",
    "folder",
    required=True,
    type=_REPORT,
    help="Where the report goes. A run resumes from here.",
)
@click.option(
    "--seeds", type=click.IntRange(min=1), default=1, help="Repeats of the cross-validation."
)
@click.option("--family", "families", multiple=True, help="Compare with this one only. Repeatable.")
@click.option("--outcome", "outcomes", multiple=True, help="Report this one only. Repeatable.")
@_against
@click.option(
    "--check",
    "checks",
    multiple=True,
    type=click.Choice(["loss", "imputation", "permutation", "down-sampling"]),
    help="A sensitivity check. Repeatable.",
)
@click.option(
    "--retrainings",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="On shuffled labels, for --check permutation.",
)
@click.option(
    "--tune",
    is_flag=True,
    help="Also search the settings of the spec's network, and of any that --family names.",
)
@reads_a_file
def evaluate(
    spec_file: Path,
    data: Path,
    folder: Path,
    seeds: int,
    families: tuple[str, ...],
    outcomes: tuple[str, ...],
    against: tuple[str, ...],
    checks: tuple[str, ...],
    retrainings: int,
    tune: bool,
    reading: Reading,
) -> None:
    """Cross-validate a spec's network beside other model families."""
    from ..patients.rules import without_contradictions
    from ..schemas.spec import read_spec
    from ..tables.cohort import read_cohort
    from ..tables.columns import read_numbers
    from ..tables.leaks import screen
    from ..tables.reader import read_table

    spec = read_spec(spec_file)
    table = read_table(data, reading.for_spec(spec))
    names = [outcome.name for outcome in spec.outcomes]
    if unknown := set(outcomes) - set(names):
        raise AcsriskError(f"The spec has no outcome {min(unknown)}; it has {', '.join(names)}.")
    cohort, notes = read_cohort(table, spec)
    notes += screen(spec, cohort)
    cohort, contradictions = without_contradictions(spec, cohort)
    notes += contradictions
    scores = {column: read_numbers(table.at(cohort.lines), column) for column in against}

    from ..evaluation import protocol, report

    plan = protocol.Plan(
        seeds, families, list(map(names.index, outcomes)), checks, retrainings, scores, tune
    )
    document = protocol.evaluate(spec, cohort, plan, notes, folder)
    say(*document["notes"], *report.summary(document))
    click.echo(folder / report.REPORT_PAGE)


@click.command()
@click.argument("name")
@click.argument("data", type=FILE)
@models_option
@version_option
@click.option("--report", "folder", type=_REPORT, help="Default: NAME-VERSION-validation.")
@click.option(
    "--recalibrate", is_flag=True, help="Publish it, corrected for these rows, as a new version."
)
@click.option("--site", metavar="COLUMN", help="Also give results for each of its values.")
@_against
@_mapping
@releasing
@reads_a_file
def validate(
    name: str,
    data: Path,
    store: Path | None,
    version: int | None,
    folder: Path | None,
    recalibrate: bool,
    site: str | None,
    against: tuple[str, ...],
    mapping: Path | None,
    reading: Reading,
    **terms: Any,
) -> None:
    """Measure a published model on new labelled rows."""
    if recalibrate and not store:
        raise click.UsageError("--recalibrate needs --models: the demo models are not changed.")
    if terms["validation"] and not recalibrate:
        raise click.UsageError("--validation is for the version that --recalibrate publishes.")

    from ..evaluation import report
    from ..workflows import validate as workflow
    from ..workflows.building import recalibrate_into

    model = load(store, name, version, Runtime("cpu"))
    file = _read_labelled(data, [model], mapping, reading)
    document = workflow.validate(model, file, site, against)
    folder = folder or Path(f"{name}-{model.version}-validation")
    report.write_report(document, folder)
    say(*document["notes"], *report.summary(document))
    click.echo(folder / report.REPORT_PAGE)
    if recalibrate and store:
        bundle = recalibrate_into(store, model, file.cohort, terms_of(**terms), say)
        if bundle:
            click.echo(bundle)


def _read_labelled(
    data: Path, models: list[Model], mapping: Path | None, reading: Reading
) -> Labelled:
    from ..workflows.unseen import read_labelled

    file = read_labelled(data, [model.predictor.spec for model in models], mapping, reading)
    if file.first_problem:
        say(f"The first bad row: {file.first_problem}")
    return file


@click.command()
@click.argument("name")
@click.argument("old", type=int)
@click.argument("new", type=int)
@click.argument("data", type=FILE)
@models_option
@_mapping
@click.option(
    "--changes",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the rows that change side to this new CSV file.",
)
@reads_a_file
def compare(
    name: str,
    old: int,
    new: int,
    data: Path,
    store: Path | None,
    mapping: Path | None,
    changes: Path | None,
    reading: Reading,
) -> None:
    """Set two versions side by side on the same labelled rows."""
    from ..workflows import compare as workflow

    before, after = (load(store, name, version, Runtime("cpu")) for version in (old, new))
    file = _read_labelled(data, [after, before], mapping, reading)
    say(*file.notes)
    click.echo("\n".join(workflow.compare(before, after, file, changes)))


@click.command()
@click.argument("name")
@click.argument("data", type=FILE)
@models_option
@version_option
@device_option
@click.option(
    "--id",
    "id_column",
    metavar="COLUMN",
    help="Copied out. Default: the spec's, or one named like an id.",
)
@click.option(
    "--attributions",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add the N largest factors behind the first outcome.",
)
@reads_a_file
def score(
    name: str,
    data: Path,
    store: Path | None,
    version: int | None,
    device: Device,
    id_column: str | None,
    attributions: int,
    reading: Reading,
) -> None:
    """Write the risks of a file's patients as CSV, on standard output."""
    from ..workflows.score import score_file

    model = load(store, name, version, Runtime(device))
    say(f"Version {model.version} of {name}, on {model.device}.")
    gc.freeze()  # Reading a workbook sets off many collections, which need not walk the libraries.
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        score_file(model.predictor, data, output, id_column, attributions, reading)
