"""From a candidate to a published version: the release checks, the bundle and its record."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ..inference.loading import read_catalogue
from ..inference.model import Model
from ..inference.runtime.devices import Runtime
from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.errors import AcsriskError
from ..schemas.manifest import HELD_ON_REQUEST, Manifest, Parent, Release
from ..schemas.requests import Limits
from ..schemas.spec import Spec
from ..store.bundle import Bundle
from ..store.publish import Reports, publish
from ..tables.reading import Reading
from .unseen import Labelled, read_labelled
from .versions import Signature, record_release

if TYPE_CHECKING:
    from ..evaluation.study import Study
    from .candidate import Candidate

Say = Callable[[str], object]


@dataclass(frozen=True)
class Terms:
    """What the owner asks of a release."""

    hold: bool = False
    validation: Path | None = None  # A file that neither it nor the default was trained on.
    signature: Signature = field(default_factory=Signature)


class Releaser:
    """Made before the long work, so that a wrong validation file is refused at once."""

    def __init__(self, store: Path, spec: Spec, cohort: Cohort, terms: Terms, say: Say) -> None:
        self._store, self._spec, self._cohort = store, spec, cohort
        self._terms, self._say = terms, say
        self._unseen = self._read_validation(terms.validation) if terms.validation else None

    def _default(self) -> Model | None:
        return read_catalogue(self._store / self._spec.name, Runtime("cpu")).choose_default()

    def _read_validation(self, path: Path) -> Labelled:
        spec, old = self._spec, self._default()
        file = read_labelled(
            path, [spec, old.predictor.spec] if old else [spec], reading=Reading(say=self._say)
        )
        for line in filter(None, [*file.notes, file.first_problem]):
            self._say(f"Validation file: {line}")
        if file.cohort.fingerprint(file.spec, spec) == self._cohort.fingerprint(spec, spec):
            raise AcsriskError(f"{path} has the rows that the new version is being built on.")
        if old and (file.trained(old) or file.recalibrated(old)):
            raise AcsriskError(f"{path} has the rows that version {old.version} learned from.")
        if file.cohort.evidence.max() < MIN_EVENTS:
            raise AcsriskError(f"{path} needs {MIN_EVENTS} patients with an event, and without.")
        return file

    def release(self, candidate: Candidate) -> Path:
        from .candidate import with_reduced_precision

        candidate = with_reduced_precision(candidate, self._spec, self._cohort)
        verdict = self._verdict(candidate)
        manifest = replace(candidate.manifest, held=bool(verdict.reasons), release=verdict)
        for line in [*manifest.notes, *_metrics_table(manifest), *verdict.findings]:
            self._say(line)
        reports = _reports(candidate.study, verdict) if candidate.study else None
        folder = publish(manifest, candidate.weights, self._store, reports)
        self._say(record_release(folder, self._terms.signature))
        return folder

    def _verdict(self, candidate: Candidate) -> Release:
        from ..evaluation.release_checks import Checks

        manifest, unseen, old = candidate.manifest, self._unseen, self._default()
        new = Model(Bundle(manifest, "", candidate.weights), "", 0, Runtime("cpu"), Limits())
        checks = Checks(new.predictor, list(candidate.doubts))
        if unseen:
            checks.beats_chance(unseen.spec, unseen.cohort, "the validation file")
        else:
            checks.beats_chance(self._spec, self._cohort, "rows that it may have been trained on")
        if old is None:
            checks.findings.append("There was no default to compare it with.")
        else:
            checks.breaks_no_caller(old)
            checks.stays_near(old, self._spec, self._cohort)
            if unseen:
                checks.is_no_worse(old, unseen.spec, unseen.cohort)
        if manifest.spec.release.approval:
            checks.reasons.append("Its spec asks that every version be approved.")
        if self._terms.hold:
            checks.reasons.append(HELD_ON_REQUEST)
        return Release(
            date=f"{datetime.now(UTC):%Y-%m-%d}",
            reasons=tuple(checks.reasons),
            findings=tuple(checks.findings),
            parent=Parent(old.version, old.digest) if old else None,
            cohort=candidate.cohort,
            recalibration_cohorts=candidate.recalibration_cohorts,
        )


def _reports(study: Study, verdict: Release) -> Reports:
    from ..evaluation.findings import findings
    from ..evaluation.report import report_files
    from ..evaluation.wording import for_readers

    reasons = [for_readers(reason, study.spec) for reason in verdict.reasons]
    document = findings(study) | {"date": verdict.date, "heldBecause": reasons}
    return lambda version, digest: report_files(document | {"version": version, "digest": digest})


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
