"""Two versions of a model on the same rows."""

from dataclasses import dataclass

import numpy as np

from ..inference.predictor import Predictor
from ..patients.translation import translated
from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.manifest import Estimate
from ..schemas.spec import Spec
from .metrics import Ranking, estimates


@dataclass(frozen=True)
class Answers:
    """One version's, for one outcome."""

    risks: np.ndarray
    threshold: float

    @property
    def flagged(self) -> np.ndarray:
        return self.risks >= self.threshold


@dataclass(frozen=True)
class Paired:
    """One outcome, on the rows that both versions answer."""

    name: str
    old: Answers
    new: Answers
    cohort: Cohort
    column: int  # The outcome's, in `cohort`.

    @property
    def risk_shift(self) -> float:
        """The change in mean risk, as a share of the old one."""
        return float(self.new.risks.mean() / self.old.risks.mean() - 1)

    @property
    def to_high(self) -> np.ndarray:
        return self.new.flagged & ~self.old.flagged

    @property
    def to_low(self) -> np.ndarray:
        return self.old.flagged & ~self.new.flagged

    @property
    def flips(self) -> float:
        return float(np.mean(self.to_high | self.to_low))

    def describe_change(self) -> str:
        return (
            f"{self.name}: mean risk {self.old.risks.mean():.1%} to {self.new.risks.mean():.1%}; "
            f"highRisk flips for {self.flips:.1%} of {len(self.cohort)} rows "
            f"({self.to_high.mean():.1%} to high, {self.to_low.mean():.1%} to low)."
        )

    def accuracy(self) -> dict[str, Estimate] | None:
        """Each measure for `old`, for `new`, and its `change`. None with too few events."""
        if self.cohort.evidence[self.column] < MIN_EVENTS:
            return None
        labels = self.cohort.labels[:, self.column]
        sides = {"old": self.old, "new": self.new}
        rankings = {side: Ranking(answers.risks) for side, answers in sides.items()}
        # What a needless flag costs, in found events: one value for both, so that they compare.
        harm = self.old.threshold / max(1 - self.old.threshold, 1e-9)

        def score(weights: np.ndarray) -> dict[str, float]:
            events, others, total = weights * labels, weights * (1 - labels), weights.sum()
            found = {}
            for side, own in sides.items():
                found[f"{side} AUC"] = rankings[side].auc(events, others)
                found[f"{side} Brier score"] = weights @ (own.risks - labels) ** 2 / total
                found[f"{side} net benefit"] = (events - harm * others) @ own.flagged / total
            for measure in MEASURES:
                found[f"change {measure}"] = found[f"new {measure}"] - found[f"old {measure}"]
            return found

        return estimates(score, self.cohort, self.column)


MEASURES = ("AUC", "Brier score", "net benefit")


def describe_accuracy(accuracy: dict[str, Estimate], measure: str) -> str:
    old, new, change = (accuracy[f"{side} {measure}"] for side in ("old", "new", "change"))
    return (
        f"{measure} {old.value:.4f} to {new.value:.4f}, a change of {change.value:+.4f} "
        f"({change.lower:+.4f} to {change.upper:+.4f})"
    )


def pair_up(old: Predictor, new: Predictor, spec: Spec, cohort: Cohort) -> list[Paired]:
    """For each outcome that they share. `cohort` was read by `spec`, which has all of `new`'s."""
    old_rows, old_refuses = translated(cohort.rows, spec.features, old.encoder)
    new_rows, new_refuses = translated(cohort.rows, spec.features, new.encoder)
    both = ~(old_refuses | new_refuses)
    if not both.any():
        return []
    old_risks, new_risks = old.risks(old_rows[both]), new.risks(new_rows[both])
    answered = cohort[both]
    columns = dict(new.spec.shared_outcomes(spec))
    return [
        Paired(
            new.spec.outcomes[in_new].name,
            Answers(old_risks[:, in_old], old.thresholds[in_old]),
            Answers(new_risks[:, in_new], new.thresholds[in_new]),
            answered,
            columns[in_new],
        )
        for in_old, in_new in old.spec.shared_outcomes(new.spec)
    ]
