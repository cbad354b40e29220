"""From a model owner's files to a release, for the command line and Python alike."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inference.loading import load_model
from ..inference.model import Model
from ..inference.runtime.devices import Runtime
from ..schemas.cohort import Cohort
from ..schemas.errors import AcsriskError
from ..schemas.foreign import ForeignWeights
from ..schemas.spec import Spec, read_spec
from ..store.bundle import read_bundle
from ..store.layout import locate
from ..store.publish import check_writable
from ..tables.cohort import read_cohort
from ..tables.columns import read_numbers, read_yes_no
from ..tables.leaks import screen
from ..tables.reader import read_table
from ..tables.reading import Reading
from ..tables.table import Table
from .release import Releaser, Say, Terms

if TYPE_CHECKING:
    from ..export.foreign.opening import Weights


def choose_spec(file: Path | None, like: str | None, store: Path) -> Spec:
    """A file's spec, or that of a published model's default version."""
    if file and not like:
        return read_spec(file)
    if file or not like:
        raise AcsriskError("Give either a spec or the name of a published model (--like).")
    return dataclasses.replace(
        load_model(locate(store, like), Runtime("cpu")).predictor.spec, name=like
    )


def _read(data: Path, spec: Spec, reading: Reading | None, say: Say) -> Table:
    return read_table(data, dataclasses.replace(reading or Reading(), say=say).for_spec(spec))


def train_into(
    store: Path, spec: Spec, data: Path, terms: Terms, say: Say, reading: Reading | None = None
) -> Path:
    check_writable(store, spec.name)
    spec = dataclasses.replace(spec, weights=None)
    cohort, notes = read_cohort(_read(data, spec, reading, say), spec)
    notes += screen(spec, cohort)
    releaser = Releaser(store, spec, cohort, terms, say)

    from .train import train

    candidate = train(spec, cohort, notes)
    fingerprint = cohort.fingerprint(spec, candidate.manifest.spec)
    return releaser.release(dataclasses.replace(candidate, cohort=fingerprint))


def pack_into(
    store: Path,
    weights: Weights | None,
    spec: Spec,
    data: Path,
    predictions: Sequence[str],
    held_out: str | None,
    terms: Terms,
    say: Say,
    reading: Reading | None = None,
    transformer: Any = None,
) -> Path:
    check_writable(store, spec.name)
    layout = spec.weights or ForeignWeights()
    layout = dataclasses.replace(
        layout,
        predictions=tuple(predictions) or layout.predictions,
        held_out=held_out or layout.held_out,
    )
    _check_packable(weights, spec, layout)
    layouts = [layout]
    if transformer is not None:
        from ..export.foreign.transformers import with_transformer

        layouts = with_transformer(layout, spec, transformer)
    table = _read(data, spec, reading, say)
    cohort, notes = read_cohort(table, spec, keep_unlabelled=True)
    table = table.at(cohort.lines)
    columns = [read_numbers(table, column, 0, 1) for column in layout.predictions]
    own = np.column_stack(columns) if columns else None
    # A published score was fitted on other patients.
    marked = np.full(len(table), layout.is_score)
    if layout.held_out:
        marked = read_yes_no(table, layout.held_out) == 1
    releaser = Releaser(store, spec, cohort, terms, say)

    from .pack import pack_first_that_fits

    specs = [dataclasses.replace(spec, weights=each) for each in layouts]
    candidate = pack_first_that_fits(weights, specs, cohort, own, marked, notes)
    # Unless every row is marked as held out, the weights may have been trained on this file.
    fingerprint = None if marked.all() else cohort.fingerprint(spec, candidate.manifest.spec)
    return releaser.release(dataclasses.replace(candidate, cohort=fingerprint))


def _check_packable(weights: Weights | None, spec: Spec, layout: ForeignWeights) -> None:
    if layout.is_score and weights is not None:
        raise AcsriskError("The spec states a logistic score's coefficients, so give no weights.")
    if weights is None and not layout.is_score:
        raise AcsriskError(
            "Give the weights before the spec, or a logistic score's intercept and coefficients "
            "under [weights]."
        )
    may_be_unchecked = layout.is_score and not layout.predictions
    if len(layout.predictions) != len(spec.outcomes) and not may_be_unchecked:
        raise AcsriskError(
            "Name the column with your own predicted probability for each outcome, in order "
            f"({', '.join(outcome.name for outcome in spec.outcomes)}): --predictions, or "
            "predictions under [weights]. The weights are checked against them."
        )


def recalibrate_into(
    store: Path, model: Model, cohort: Cohort, terms: Terms, say: Say
) -> Path | None:
    """None where the rows justify no correction, so that nothing is published."""
    from .recalibrate import recalibrate

    check_writable(store, model.name)
    bundle = read_bundle(locate(store, model.name, model.version))
    spec = dataclasses.replace(bundle.manifest.spec, name=model.name)
    bundle = dataclasses.replace(bundle, manifest=dataclasses.replace(bundle.manifest, spec=spec))
    releaser = Releaser(store, spec, cohort, terms, say)
    if candidate := recalibrate(bundle, cohort, say):
        return releaser.release(candidate)
    say("Nothing is corrected, so no version is published.")
    return None
