"""From a model owner's files to a published version, for the command line and Python alike."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..evaluation.comparison import compare
from ..inference.loading import load_model, read_catalogue
from ..inference.model import Model
from ..inference.runtime.devices import Runtime
from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.foreign import ForeignWeights
from ..schemas.manifest import Manifest
from ..schemas.spec import Spec, read_spec
from ..store.bundle import Bundle, read_bundle
from ..store.layout import locate, next_version
from ..store.publish import check_writable, publish
from ..tables.cohort import read_cohort
from ..tables.columns import read_numbers, read_yes_no
from ..tables.leaks import screen
from ..tables.reader import read_table

if TYPE_CHECKING:
    from torch import nn

    from .candidate import Candidate

Say = Callable[[str], object]


def choose_spec(file: Path | None, like: str | None, store: Path) -> Spec:
    """A file's spec, or that of a published model's default version."""
    if file and not like:
        return read_spec(file)
    if file or not like:
        raise AcsriskError("Give either a spec or the name of a published model (--like).")
    return dataclasses.replace(
        load_model(locate(store, like), Runtime("cpu")).predictor.spec, name=like
    )


def train_into(store: Path, spec: Spec, data: Path, hold: bool, say: Say) -> Path:
    check_writable(store, spec.name)
    spec = dataclasses.replace(spec, weights=None)
    cohort, notes = read_cohort(read_table(data), spec)
    notes += screen(spec, cohort)

    from .train import train

    return release(train(spec, cohort, notes), store, spec, cohort, hold, say)


def pack_into(
    store: Path,
    weights: "Path | nn.Module",
    spec: Spec,
    data: Path,
    predictions: Sequence[str],
    held_out: str | None,
    hold: bool,
    say: Say,
) -> Path:
    check_writable(store, spec.name)
    layout = spec.weights or ForeignWeights()
    layout = dataclasses.replace(
        layout,
        predictions=tuple(predictions) or layout.predictions,
        held_out=held_out or layout.held_out,
    )
    if len(layout.predictions) != len(spec.outcomes):
        raise AcsriskError(
            "Name the column with your own predicted probability for each outcome, in order "
            f"({', '.join(outcome.name for outcome in spec.outcomes)}): --predictions, or "
            "predictions under [weights]. The weights are checked against them."
        )
    spec, table = dataclasses.replace(spec, weights=layout), read_table(data)
    cohort, notes = read_cohort(table, spec, keep_unlabelled=True)
    table = table.at(cohort.lines)
    own = np.column_stack([read_numbers(table, column, 0, 1) for column in layout.predictions])
    marked = (
        read_yes_no(table, layout.held_out) == 1 if layout.held_out else np.zeros(len(table), bool)
    )

    from .pack import pack

    return release(pack(weights, spec, cohort, own, marked, notes), store, spec, cohort, hold, say)


def recalibrate_into(store: Path, model: Model, cohort: Cohort, hold: bool, say: Say) -> Path:
    from .recalibrate import recalibrate

    check_writable(store, model.name)
    bundle = read_bundle(locate(store, model.name, model.version))
    spec = dataclasses.replace(bundle.manifest.spec, name=model.name)
    bundle = dataclasses.replace(bundle, manifest=dataclasses.replace(bundle.manifest, spec=spec))
    return release(recalibrate(bundle, cohort), store, spec, cohort, hold, say)


def release(
    candidate: "Candidate", store: Path, spec: Spec, cohort: Cohort, hold: bool, say: Say
) -> Path:
    """Publishes, and says what that changes. Publishing is the last step that can fail."""
    from ..evaluation.findings import findings
    from ..evaluation.report import report_files
    from .candidate import with_reduced_precision

    candidate = with_reduced_precision(candidate, spec, cohort)
    manifest, runtime = dataclasses.replace(candidate.manifest, held=hold), Runtime("cpu")
    for line in [*manifest.notes, *_metrics_table(manifest)]:
        say(line)
    catalogue = read_catalogue(store / spec.name, runtime)
    old = None if catalogue.default is None else catalogue.loaded[catalogue.default]
    version = next_version(store / spec.name)
    new = catalogue.suppose(version, Bundle(manifest, "", candidate.weights))
    for line in compare(old, new, spec, cohort) if old else []:
        say(line)
    reports = report_files(findings(candidate.study)) if candidate.study else {}
    folder = publish(manifest, candidate.weights, store, reports)
    say(catalogue.verdict(version))
    return folder


def _metrics_table(manifest: Manifest) -> list[str]:
    width = max(len(outcome.name) for outcome in manifest.spec.outcomes) + 2
    lines = [
        f"{m.outcome:<{width}}AUC {m.auc.value:.3f} ({m.auc.lower:.3f}-{m.auc.upper:.3f}), "
        f"mean risk {m.mean_risk:.1%} against {m.event_rate:.1%} observed, "
        f"calibration slope {m.calibration_slope.value:.2f}, {m.events} events"
        + (" (low evidence)" if m.low_evidence else "")
        for m in manifest.metrics
    ]
    if (precision := manifest.spec.precision) and (check := manifest.precision_check):
        lines.append(
            f"{precision.type} changes risks by at most {check.largest_risk_change:.2g} in "
            f"{check.rows} patients; the limit is {precision.limit:g}."
        )
    return [manifest.metrics_method, *lines]
