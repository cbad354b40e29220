"""Whether a new version has earned unpinned requests."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from ..inference.model import Model
from ..inference.predictor import Predictor
from ..patients.translation import translated
from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.manifest import Estimate
from ..schemas.spec import Spec
from ..store.contract import Contract, why_it_breaks
from .comparison import describe_accuracy, pair_up
from .metrics import auc_of

_COMPARED_ROWS = 5000
# Which way each measure of the validation file gets better.
_BETTER = {"AUC": 1, "Brier score": -1}


@dataclass
class Checks:
    """Each method adds what it finds, and any reason to hold the new version."""

    new: Predictor
    reasons: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    def beats_chance(self, spec: Spec, cohort: Cohort, rows: str) -> None:
        """By the card's metrics. An outcome that has none is measured on these `rows`."""
        aucs: dict[str, Estimate | None] = {m.outcome: m.auc for m in self.new.manifest.metrics}
        if len(aucs) < len(self.new.spec.outcomes):
            self.findings.append(f"It has no held-out metrics, so its AUC was checked on {rows}.")
            aucs = self._aucs_on(spec, cohort) | aucs
        for name, auc in aucs.items():
            if auc is None:
                self.reasons.append(f"Too few events show whether it beats chance for {name}.")
            elif auc.lower <= 0.5:
                self.reasons.append(
                    f"It is not shown to beat chance for {name}: AUC {auc.value:.3f} "
                    f"({auc.lower:.3f} to {auc.upper:.3f})."
                )

    def _aucs_on(self, spec: Spec, cohort: Cohort) -> dict[str, Estimate | None]:
        rows, refused = translated(cohort.rows, spec.features, self.new.encoder)
        risks, cohort = self.new.risks(rows[~refused]), cohort[~refused]
        return {
            spec.outcomes[column].name: auc_of(risks[:, own], cohort, column)
            if cohort.evidence[column] >= MIN_EVENTS
            else None
            for own, column in self.new.spec.shared_outcomes(spec)
        }

    def breaks_no_caller(self, old: Model) -> None:
        contracts = Contract.of(old.predictor.spec), Contract.of(self.new.spec)
        if reason := why_it_breaks(old.version, *contracts):
            self.reasons.append(reason)

    def stays_near(self, old: Model, spec: Spec, cohort: Cohort) -> None:
        """On rows that `old` may have been trained on, so this says nothing of accuracy."""
        limits = self.new.spec.release
        sample = cohort[np.random.default_rng(0).permutation(len(cohort))[:_COMPARED_ROWS]]
        pairs = pair_up(old.predictor, self.new, spec, sample)
        if not pairs:
            self.reasons.append(f"Version {old.version} and it answer no row and outcome alike.")
        for pair in pairs:
            self.findings.append(f"Against version {old.version}, {pair.describe_change()}")
            if abs(pair.risk_shift) > limits.max_risk_shift:
                self.reasons.append(
                    f"It shifts the mean risk of {pair.name} by {pair.risk_shift:+.1%}; "
                    f"max_risk_shift is {limits.max_risk_shift:.1%}."
                )
            if pair.flips > limits.max_flips:
                self.reasons.append(
                    f"It flips highRisk of {pair.name} for {pair.flips:.1%} of rows; "
                    f"max_flips is {limits.max_flips:.1%}."
                )

    def is_no_worse(self, old: Model, spec: Spec, unseen: Cohort) -> None:
        pairs = pair_up(old.predictor, self.new, spec, unseen)
        measured = {pair.name: found for pair in pairs if (found := pair.accuracy())}
        if not measured:
            self.reasons.append("The validation file has too few events that both versions answer.")
            return
        # Wider than 95%, so that the chance of a needless hold stays 2.5% over all the tests.
        normal, tests = NormalDist(), len(measured) * len(_BETTER)
        widening = normal.inv_cdf(1 - 0.025 / tests) / normal.inv_cdf(0.975)
        for name, accuracy in measured.items():
            for measure, better in _BETTER.items():
                words = f"{name}, {describe_accuracy(accuracy, measure)}"
                self.findings.append(f"On the validation file, {words}.")
                change = accuracy[f"change {measure}"]
                margin = widening * (change.upper - change.lower) / 2
                if better * change.value + margin < 0:
                    self.reasons.append(
                        f"It is worse than version {old.version} on the validation file: {words}."
                    )
