"""`acsrisk compare`: two published versions on the rows of one file."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..evaluation.comparison import MEASURES, Paired, describe_accuracy, pair_up
from ..inference.model import Model
from ..schemas.cohort import MIN_EVENTS
from ..schemas.errors import AcsriskError
from ..store.contract import Contract, why_it_breaks
from .unseen import Labelled


def compare(old: Model, new: Model, file: Labelled, changes_file: Path | None) -> list[str]:
    """The lines to print."""
    pairs = pair_up(old.predictor, new.predictor, file.spec, file.cohort)
    if not pairs:
        raise AcsriskError("The two versions answer no row and outcome alike.")
    if changes_file:
        _write_changes(pairs, changes_file)
    lines = [
        f"From version {old.version} to {new.version} of {new.name}, on the "
        f"{len(pairs[0].cohort)} of {len(file.cohort)} rows that both answer. "
        "Intervals are 95%, and paired."
    ]
    contracts = Contract.of(old.predictor.spec), Contract.of(new.predictor.spec)
    if breaks := why_it_breaks(old.version, *contracts):
        lines.append(breaks)
    seen_by = [own.version for own in (old, new) if file.trained(own) or file.recalibrated(own)]
    lines += [
        f"Version {version} learned from these very rows, so its accuracy here is flattered."
        for version in dict.fromkeys(seen_by)
    ]
    return lines + [line for pair in pairs for line in _outcome_lines(pair)]


def _outcome_lines(pair: Paired) -> Iterator[str]:
    yield pair.describe_change()
    had_event = pair.cohort.labels[:, pair.column] > 0
    for side, moved in (("high", pair.to_high), ("low", pair.to_low)):
        yield f"  To {side} risk: {moved.sum()} rows, {(moved & had_event).sum()} with the event"
    if accuracy := pair.accuracy():
        yield from (f"  {describe_accuracy(accuracy, measure)}" for measure in MEASURES)
    else:
        yield f"  Accuracy needs {MIN_EVENTS} patients with the event, and as many without."


def _write_changes(pairs: Sequence[Paired], file: Path) -> None:
    with file.open("x", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["line", "outcome", "oldRisk", "newRisk", "highRisk"])
        for pair in pairs:
            flagged = pair.new.flagged
            for row in np.flatnonzero(pair.to_high | pair.to_low):
                risks = (f"{answers.risks[row]:.7f}" for answers in (pair.old, pair.new))
                flag = "true" if flagged[row] else "false"
                writer.writerow([pair.cohort.lines[row], pair.name, *risks, flag])
