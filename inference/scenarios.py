"""A patient's risks after interventions or free changes."""

import math

import numpy as np

from ..patients.encoder import Patient
from ..schemas.errors import Refusal
from .changes import Change, Changer, apply_ratio
from .predictor import Json, Predictor

_Z_95 = 1.959964


def scenarios(predictor: Predictor, request: Json) -> Json:
    patient = predictor.patient(request)
    changer = Changer(predictor.spec, predictor.encoder, patient, request.get("units", {}))
    changes, skipped = [], []
    # A generated Java client sends an empty list for one that was never set.
    if request.get("scenarios"):
        changes = _asked_for(changer, request["scenarios"])
    else:
        for offer in predictor.spec.interventions:
            try:
                place = f"scenarios[{len(changes)}]"
                changes.append(changer.change({"interventions": [offer.name]}, place))
            except Refusal as refusal:
                first = refusal.errors[0]
                skipped.append(
                    {"name": offer.name, "code": first["code"], "message": first["message"]}
                )
    risks = predictor.risks(np.array([patient.row, *(change.row for change in changes)]))
    return predictor.answers.of_patient(patient, risks[0]) | {
        "scenarios": [
            _scenario(predictor, patient, change, risks[0], after)
            for change, after in zip(changes, risks[1:], strict=True)
        ],
        "notApplicable": skipped,
    }


def _asked_for(changer: Changer, scenarios: list[Json]) -> list[Change]:
    results = changer.changes({f"scenarios[{n}]": own for n, own in enumerate(scenarios)})
    errors = [error for own in results if isinstance(own, Refusal) for error in own.errors]
    if errors:
        raise Refusal(errors)
    return [own for own in results if isinstance(own, Change)]


def describe(predictor: Predictor, change: Change) -> Json:
    features = predictor.spec.features

    def values(indices: list[int]) -> list[Json]:
        return [{"feature": features[i].name} | features[i].typed(change.row[i]) for i in indices]

    sources = [effect.source for effect in change.effects.values()]
    if any(features[index].randomised for index in change.changed):
        sources.insert(0, f"Randomised in the training cohort. {predictor.spec.data_credit}")
    return {
        "name": change.name,
        "evidence": change.evidence,
        "sources": sources,
        "changes": values(change.changed),
        "startsFrom": values(change.comparators),
        "warnings": change.warnings,
    }


def _scenario(
    predictor: Predictor, patient: Patient, change: Change, before: np.ndarray, after: np.ndarray
) -> Json:
    if np.array_equal(change.row, patient.row, equal_nan=True):
        after = before  # To the last digit.
    outcomes = []
    for index in change.outcomes:
        baseline, risk = before.item(index), after.item(index)
        for effect in change.effects.values():
            risk = apply_ratio(effect.measure, effect.ratio, risk)
        outcome = {
            "name": predictor.spec.outcomes[index].name,
            "risk": risk,
            "highRisk": risk >= predictor.thresholds[index],
            "riskDifference": risk - baseline,
            "riskRatio": risk / baseline,
        }
        if bounds := _causal_bounds(predictor, patient, change, index, baseline, after.item(index)):
            # The order between outcomes can move a risk past its own arm's interval.
            lower, upper = min(bounds[0], risk) - baseline, max(bounds[1], risk) - baseline
            outcome["riskDifferenceInterval"] = {"lower": lower, "upper": upper}
            if upper < 0:
                outcome["numberNeededToTreat"] = 1 / (baseline - risk)
        outcomes.append(outcome)
    return describe(predictor, change) | {"outcomes": outcomes}


def _causal_bounds(
    predictor: Predictor,
    patient: Patient,
    change: Change,
    outcome: int,
    baseline: float,
    changed_risk: float,
) -> list[float] | None:
    """The risk at each end of the effect's interval, if the change is one causal effect.

    `changed_risk` is that of the change's row, before any published effect.
    """
    if change.evidence == "ASSOCIATION" or len(change.effects) + len(change.changed) != 1:
        return None
    arms = [
        _arm_change(predictor, patient, change, i, outcome)
        for i in change.changed + change.comparators
    ]
    margin = _Z_95 * math.sqrt(sum(variance for _, variance in arms))
    if not change.effects:
        log_odds = arms[0][0]
        return [
            apply_ratio("odds-ratio", math.exp(log_odds + m), baseline) for m in (-margin, margin)
        ]
    # The step to the comparator is uncertain too, and comes from another trial.
    (effect,) = change.effects.values()
    lower, upper = (math.hypot(math.log(end / effect.ratio), margin) for end in effect.interval)
    ratios = effect.ratio * math.exp(-lower), effect.ratio * math.exp(upper)
    return [apply_ratio(effect.measure, ratio, changed_risk) for ratio in ratios]


def _arm_change(
    predictor: Predictor, patient: Patient, change: Change, index: int, outcome: int
) -> tuple[float, float]:
    """The log odds ratio of the change's arm to the patient's, and its variance."""
    feature = predictor.spec.features[index]
    effects, arms = predictor.manifest.arm_effects[feature.name], np.eye(len(feature.categories))
    own = effects.shares if math.isnan(patient.row[index]) else arms[int(patient.row[index])]
    assert own is not None, "Only format 1 has no shares, and there the arm is required."
    contrast = arms[int(change.row[index])] - own
    return contrast @ effects.log_odds[outcome], contrast @ effects.covariance[outcome] @ contrast
