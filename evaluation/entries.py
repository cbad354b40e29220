"""A report's entries, from a model's out-of-fold logits or from a score that is in the file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..models.calibration import cross_calibrated
from ..schemas.cohort import Cohort
from ..schemas.spec import Spec
from .cross_validation import FoldResult
from .metrics import Ranking, thresholds_for
from .study import Entry


def calibrated_entry(
    name: str,
    spec: Spec,
    cohort: Cohort,
    folds: np.ndarray,
    logits: np.ndarray,
    alone: bool,
    fits: Sequence[FoldResult] = (),
) -> Entry:
    """With `alone`, outcomes are calibrated one by one, as a model for just one would be."""

    def risks(own: np.ndarray, own_folds: np.ndarray) -> np.ndarray:
        if not alone:
            return cross_calibrated(own, cohort, own_folds, spec.features, spec.outcomes)
        return np.hstack(
            [
                cross_calibrated(
                    own[:, [index]],
                    replace(
                        cohort, labels=cohort.labels[:, [index]], weights=cohort.weights[:, [index]]
                    ),
                    own_folds,
                    spec.features,
                    [replace(outcome, column=outcome.name, any_of=())],
                )
                for index, outcome in enumerate(spec.outcomes)
            ]
        )

    by_seed = np.array(list(map(risks, logits, folds, strict=True)))
    thresholds = np.array([thresholds_for(own, cohort, spec) for own in by_seed])
    return Entry(name, by_seed, thresholds, fits)


def score_entry(
    name: str, spec: Spec, cohort: Cohort, folds: np.ndarray, values: np.ndarray
) -> Entry:
    """Measured, and compared, on the rows that have it."""
    present = ~np.isnan(values)
    cohort = replace(
        cohort, weights=cohort.weights * present[:, None], labels=cohort.labels * present[:, None]
    )
    cohort.check_enough_events(spec, f"the rows with {name}")
    standard = np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
    events, others = cohort.weights * cohort.labels, cohort.weights * (1 - cohort.labels)
    if np.mean(list(map(Ranking(standard).auc, events.T, others.T, strict=True))) < 0.5:
        name, standard = f"{name} (reversed: a lower score is riskier)", -standard
    logits = np.broadcast_to(standard[:, None], (len(folds), *cohort.labels.shape))
    return replace(calibrated_entry(name, spec, cohort, folds, logits, alone=True), present=present)
