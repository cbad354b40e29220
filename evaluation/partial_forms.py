"""How a model does on patients that it never saw when parts of their forms are hidden."""

from collections.abc import Callable, Sequence

import numpy as np

from ..schemas.cohort import Cohort
from ..schemas.features import Feature
from ..schemas.manifest import PartialForm
from .metrics import Ranking

HALF_HIDDEN = "Half hidden"
_MOST_IMPORTANT_KEPT = 10


def hidden_parts(
    features: Sequence[Feature], importances: np.ndarray, count: int
) -> dict[str, np.ndarray]:
    """A form's description -> boolean [count, features]. Required features are never hidden."""
    chances = np.random.default_rng(0).random((count, len(features)))
    groups = np.array([feature.group for feature in features])
    forms = {"A quarter hidden": chances < 0.25, HALF_HIDDEN: chances < 0.5}
    for group in dict.fromkeys(groups.tolist()):
        if (groups != group).any():
            forms[f"Without {group}"] = groups == group
    ranks = np.argsort(-importances, kind="stable").argsort()
    forms["The ten most important kept"] = ranks >= _MOST_IMPORTANT_KEPT
    optional = np.tile([not feature.required for feature in features], (count, 1))
    return {form: own & optional for form, own in forms.items() if (own & optional).any()}


def measure_form(
    form: str, risks: np.ndarray, full_risks: np.ndarray, cohort: Cohort
) -> list[PartialForm]:
    """One for each outcome."""
    events = cohort.weights * cohort.labels
    others, ratios = cohort.weights - events, risks.mean(axis=0) / full_risks.mean(axis=0)
    return [
        PartialForm(
            form,
            round(ratios.item(outcome), 3),
            round(float(Ranking(own).auc(events[:, outcome], others[:, outcome])), 4),
        )
        for outcome, own in enumerate(risks.T)
    ]


def measure_forms(
    risks: Callable[[np.ndarray], np.ndarray], cohort: Cohort, hidden: dict[str, np.ndarray]
) -> list[tuple[PartialForm, ...]]:
    """For each outcome, its figures on every form."""
    full_risks = risks(cohort.rows)
    by_form = [
        measure_form(form, risks(np.where(own, np.nan, cohort.rows)), full_risks, cohort)
        for form, own in hidden.items()
    ]
    return [tuple(own[outcome] for own in by_form) for outcome in range(full_risks.shape[1])]
