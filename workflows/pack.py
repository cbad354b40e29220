"""`acsrisk pack`: from a model made elsewhere to verified weights and their manifest."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ..evaluation.explanations import Explainer
from ..evaluation.metrics import RESAMPLES, measure, thresholds_for
from ..evaluation.study import Entry, Study
from ..export.directions import verify_directions
from ..export.foreign.adapters import Outputs
from ..export.foreign.opening import Weights, bundle_files, open_weights
from ..export.graphs import Risks, extreme_patients, verify_weights
from ..inference.averaging import MOST_DRAWS, averaged
from ..models.calibration import (
    Calibration,
    Calibrator,
    calibrate,
    calibrated,
    cross_calibrated,
    logit,
)
from ..models.preparation import keep_everything
from ..models.splits import assign_folds
from ..patients.imputer import Imputer
from ..patients.rules import without_contradictions
from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.errors import AcsriskError
from ..schemas.foreign import ForeignWeights
from ..schemas.manifest import RISK_TOLERANCE
from ..schemas.spec import Spec
from .candidate import Candidate
from .manifest import build_manifest
from .reproduction import Check, Mismatch, Reproduction

_INTERVALS = f"95% intervals from {RESAMPLES} resamples of patients."


@dataclass(frozen=True)
class _Assessment:
    """The calibration, and the rows and risks that thresholds and figures come from."""

    calibration: Calibration
    cohort: Cohort
    risks: np.ndarray
    method: str
    is_fair: bool = True  # Whether the weights never saw those rows.


def pack_first_that_fits(
    weights: Weights | None, specs: Sequence[Spec], *evidence: Any
) -> Candidate:
    """`evidence` is the rest of `pack`'s arguments."""
    for spec in specs[:-1]:
        with suppress(Mismatch):
            return pack(weights, spec, *evidence)
    return pack(weights, specs[-1], *evidence)


def pack(
    weights: Weights | None,
    spec: Spec,
    cohort: Cohort,
    own_predictions: np.ndarray | None,
    held_out: np.ndarray,
    notes: list[str],
) -> Candidate:
    """With no `weights`, the spec's logistic score, which alone may lack `own_predictions`."""
    layout, rng = spec.weights or ForeignWeights(), np.random.default_rng(spec.training.seed)
    spec, notes = _without_tangled_arms(spec, layout, notes)
    cohort, contradictions = without_contradictions(spec, cohort)
    preparation = keep_everything(spec, (cohort if held_out.all() else cohort[~held_out]).rows, rng)
    imputer = preparation.imputer
    invented = imputer.synthesise(64, rng)
    foreign = open_weights(weights, spec, layout, invented[:3])
    outputs_with = partial(Outputs, foreign.raw(invented[:3]).shape[1:], spec, layout)

    def through(outputs: Outputs) -> Risks:
        return lambda rows: calibrated(outputs, foreign.raw(rows), rows)

    logits = through(outputs_with())

    def probabilities(rows: np.ndarray) -> np.ndarray:
        return expit(logits(rows))

    expected_risks = partial(_expected_risks, probabilities, imputer)
    shown = Reproduction((), [])
    if own_predictions is not None:
        shown = Check(probabilities, spec, layout, cohort, own_predictions).run(expected_risks)
    _check_batch_independence(logits, invented, extreme_patients(spec.features, invented, 64, rng))

    usable = preparation.usable(cohort.rows)
    cohort, held_out = cohort[usable], held_out[usable]
    assessment = _assess(
        spec,
        layout,
        lambda rows: logit(expected_risks(rows, shown.own_gaps)),
        cohort,
        held_out,
        rng,
    )
    thresholds = thresholds_for(assessment.risks, assessment.cohort, spec)
    metrics, method = (), f"Not measured or calibrated. {assessment.method}"
    if assessment.is_fair:
        metrics = measure(assessment.risks, assessment.cohort, spec.outcomes, thresholds)
        method = assessment.method
    outputs = outputs_with(Calibrator(assessment.calibration, spec.features, spec.outcomes))
    risks, filled = through(outputs), preparation.draw(cohort.rows, rng)
    manifest = build_manifest(
        spec,
        spec.features,
        imputer,
        risks,
        filled,
        [*notes, *contradictions, *shown.notes],
        {"architecture": "logistic score" if layout.is_score else "trained elsewhere"},
        own_gaps=shown.own_gaps,
        thresholds=thresholds,
        metrics=metrics,
        metrics_method=method,
        arm_effects=assessment.calibration.arm_effects,
        clips=False,
    )
    files, unconverted = bundle_files(
        foreign, outputs, partial(verify_weights, manifest, trained=risks, rows=filled)
    )
    verify_directions(spec.features, imputer.distributions, risks, filled)
    manifest = dataclasses.replace(manifest, notes=(*manifest.notes, *unconverted))
    explainer = Explainer(risks, spec.features, imputer, filled, cohort.patients)
    return Candidate(
        manifest, files, _study(spec, assessment, thresholds, explainer, manifest.notes)
    )


def _expected_risks(
    risks: Risks, imputer: Imputer, rows: np.ndarray, own_gaps: tuple[int, ...]
) -> np.ndarray:
    needs_draws = np.delete(np.isnan(rows), own_gaps, axis=1).any(axis=1)
    return averaged(risks, imputer, rows, np.where(needs_draws, MOST_DRAWS, 1), own_gaps)


def _without_tangled_arms(
    spec: Spec, layout: ForeignWeights, notes: list[str]
) -> tuple[Spec, list[str]]:
    """An arm that the weights take as input interacts freely, so its effect is not the trial's."""
    taken = layout.taken(spec.features)
    tangled = [f.name for f in spec.features if f.randomised and f.name in taken]
    if not tangled:
        return spec, notes
    fixed = dict.fromkeys(("randomised", "modifiable"), False)
    features = tuple(
        dataclasses.replace(f, **fixed) if f.name in tangled else f for f in spec.features
    )
    offers = tuple(offer for offer in spec.interventions if not set(offer.changed) & set(tangled))
    note = (
        f"{', '.join(tangled)} is not offered for scenarios: the weights take it as an input. "
        "Leave it out of them, and its effect is estimated from the held-out rows."
    )
    return spec.offering(features, offers), [*notes, note]


def _check_batch_independence(logits: Risks, invented: np.ndarray, extremes: np.ndarray) -> None:
    patients = invented[:16]
    alone = np.vstack([logits(patient[None]) for patient in patients])
    for neighbours in (invented, extremes):
        together = logits(np.vstack([neighbours, patients]))[-len(patients) :]
        gap = np.abs(np.tanh(together / 2) - np.tanh(alone / 2)).max() / 2
        if not gap <= RISK_TOLERANCE:
            raise AcsriskError(
                f"A patient's risk changes by {gap:.2g} with the others in the batch. Batch "
                "statistics, dropout and dynamic int8 quantisation all cause that."
            )


def _assess(
    spec: Spec,
    layout: ForeignWeights,
    logits: Risks,
    cohort: Cohort,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> _Assessment:
    """Held-out rows measure the weights, and correct them unless the spec says not to."""
    is_fair = bool(held_out.any())
    if np.intersect1d(cohort.patients[held_out], cohort.patients[~held_out]).size:
        raise AcsriskError("Some patients have both held-out rows and other rows.")
    if is_fair:
        cohort = cohort[held_out]
        cohort.check_enough_events(spec, "the held-out rows")
    elif any(outcome.threshold is None for outcome in spec.outcomes):
        cohort.check_enough_events(spec, "the file")
    scores, which = logits(cohort.rows), "The rows marked as held out"
    if not layout.held_out:
        which = "Every row of the file, taken to be new to the score"
    if is_fair and layout.calibrates:
        folds = assign_folds(cohort, spec.training.folds, rng)
        risks = cross_calibrated(scores, cohort, folds, spec.features, spec.outcomes)
        method = f"{which}, in {spec.training.folds} folds, each calibrated on the others."
        calibration = calibrate(scores, cohort, spec.features)
        return _Assessment(calibration, cohort, risks, f"{method} {_INTERVALS}")

    if any(feature.randomised for feature in spec.features):
        raise AcsriskError("A randomised feature's effect needs held-out rows, and calibration.")
    unchanged = Calibration.identity(len(spec.outcomes), {})
    risks = calibrated(Calibrator(unchanged, spec.features, spec.outcomes), scores, cohort.rows)
    method = f"{which}, with the owner's probabilities unchanged. {_INTERVALS}"
    if not is_fair:
        method = (
            "No rows were marked as held out, so the report, and a threshold that the spec does "
            "not state, come from rows that the weights may have been trained on. That flatters "
            "them."
        )
    return _Assessment(unchanged, cohort, risks, method, is_fair)


def _study(
    spec: Spec,
    assessment: _Assessment,
    thresholds: np.ndarray,
    explainer: Explainer,
    notes: tuple[str, ...],
) -> Study | None:
    if assessment.cohort.evidence.min() < MIN_EVENTS:
        return None
    kind = "Report on held-out rows" if assessment.is_fair else "Report on rows it may have seen"
    entry = Entry(spec.name, assessment.risks[None], thresholds[None])
    every = range(len(spec.outcomes))
    return Study(kind, assessment.method, spec, assessment.cohort, [entry], explainer, every, notes)
