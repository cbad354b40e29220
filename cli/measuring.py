"""The commands that measure models and score files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import DEMO_MODELS
from ..inference.runtime.devices import Device, Runtime
from ..schemas.errors import AcsriskError
from .common import FILE, FOLDER, device_option, say

if TYPE_CHECKING:
    from ..inference.model import Model

_REPORT = click.Path(file_okay=False, path_type=Path)
_models = click.option(
    "--models",
    "store",
    type=FOLDER,
    envvar="ACSRISK_MODELS",
    help="The model store. Default: the demo models.",
)
_version = click.option("--version", type=int, help="In place of the default version.")


def _load(store: Path | None, name: str, version: int | None, runtime: Runtime) -> "Model":
    from ..inference.loading import load_model
    from ..store.layout import locate

    return load_model(locate(store or DEMO_MODELS, name, version), runtime)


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
@click.option(
    "--against",
    multiple=True,
    metavar="COLUMN",
    help="A score in the file, higher for riskier. Repeatable.",
)
@click.option(
    "--check",
    "checks",
    multiple=True,
    type=click.Choice(["loss", "imputation", "permutation"]),
    help="A sensitivity check. Repeatable.",
)
@click.option(
    "--retrainings",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="On shuffled labels, for --check permutation.",
)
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
) -> None:
    """Cross-validate a spec's network beside other model families."""
    from ..patients.rules import without_contradictions
    from ..schemas.spec import read_spec
    from ..tables.cohort import read_cohort
    from ..tables.columns import read_numbers
    from ..tables.leaks import screen
    from ..tables.reader import read_table

    spec, table = read_spec(spec_file), read_table(data)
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
        seeds, families, list(map(names.index, outcomes)), checks, retrainings, scores
    )
    document = protocol.evaluate(spec, cohort, plan, notes, folder)
    say(*document["notes"], *report.summary(document))
    click.echo(folder / report.REPORT_PAGE)


@click.command()
@click.argument("name")
@click.argument("data", type=FILE)
@_models
@_version
@click.option("--report", "folder", type=_REPORT, help="Default: NAME-VERSION-validation.")
@click.option(
    "--recalibrate", is_flag=True, help="Publish it, corrected for these rows, as a new version."
)
@click.option("--hold", is_flag=True, help="That version answers only when pinned, until promoted.")
def validate(
    name: str,
    data: Path,
    store: Path | None,
    version: int | None,
    folder: Path | None,
    recalibrate: bool,
    hold: bool,
) -> None:
    """Measure a published model on new labelled rows."""
    from ..evaluation import report, validation
    from ..tables.cohort import read_cohort
    from ..tables.reader import read_table
    from ..workflows.release import recalibrate_into

    if recalibrate and not store:
        raise click.UsageError("--recalibrate needs --models: the demo models are not changed.")
    model = _load(store, name, version, Runtime("cpu"))
    cohort, notes = read_cohort(read_table(data), model.predictor.spec, published=True)
    cohort, left_out = validation.answerable(model.predictor, cohort)
    document = validation.validate(model, cohort, [*notes, *left_out])
    folder = folder or Path(f"{name}-{model.version}-validation")
    report.write_report(document, folder)
    say(*document["notes"], *report.summary(document))
    click.echo(folder / report.REPORT_PAGE)
    if recalibrate and store:
        click.echo(recalibrate_into(store, model, cohort, hold, say))


@click.command()
@click.argument("name")
@click.argument("data", type=FILE)
@_models
@_version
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
def score(
    name: str,
    data: Path,
    store: Path | None,
    version: int | None,
    device: Device,
    id_column: str | None,
    attributions: int,
) -> None:
    """Write the risks of a file's patients as CSV, on standard output."""
    from ..workflows.score import score_file

    model = _load(store, name, version, Runtime(device))
    say(f"Version {model.version} of {name}, on {model.device}.")
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        score_file(model.predictor, data, output, id_column, attributions, say)
