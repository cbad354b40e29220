"""The commands that make models."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .common import FILE, say

if TYPE_CHECKING:
    from ..schemas.manifest import Manifest

_into = click.option(
    "--into", "store", required=True, type=click.Path(path_type=Path), help="The model store."
)


@click.command()
@click.argument("data", type=FILE)
@click.option("--outcome", "outcomes", required=True, multiple=True, help="Its column. Repeatable.")
@click.option("--name", help="The model's name. Default: the file's.")
def init(data: Path, outcomes: tuple[str, ...], name: str | None) -> None:
    """Draft a spec for a CSV, TSV, xlsx or Parquet file, on standard output."""
    from ..tables.draft import draft_spec
    from ..tables.reader import read_table

    spec, notes = draft_spec(read_table(data), outcomes, name or data.stem)
    say(*notes)
    click.echo(spec.encode(), nl=False)


@click.command()
@click.argument("spec_file", metavar="SPEC", type=FILE)
@click.argument("data", type=FILE)
@_into
def train(spec_file: Path, data: Path, store: Path) -> None:
    """Train, export, verify and publish the next version of a model."""
    from ..export.publish import check_writable, publish
    from ..schemas.spec import read_spec
    from ..tables.cohort import read_cohort
    from ..tables.reader import read_table

    spec = read_spec(spec_file)
    check_writable(store, spec.name)
    cohort, notes = read_cohort(read_table(data), spec)

    from ..export import train as training

    candidate = training.train(spec, cohort, notes)
    say(*candidate.manifest.notes, *_metrics_table(candidate.manifest))
    click.echo(publish(candidate.manifest, candidate.weights, store))


def _metrics_table(manifest: "Manifest") -> list[str]:
    width = max(len(outcome.name) for outcome in manifest.spec.outcomes) + 2
    lines = [
        f"{m.outcome:<{width}}AUC {m.auc.value:.3f} ({m.auc.lower:.3f}-{m.auc.upper:.3f}), "
        f"mean risk {m.mean_risk:.1%} against {m.event_rate:.1%} observed, "
        f"calibration slope {m.calibration_slope.value:.2f}, {m.events} events"
        + (" (low evidence)" if m.low_evidence else "")
        for m in manifest.metrics
    ]
    return [manifest.metrics_method, *lines]
