"""Which features account for the gap between a patient's risk and a reference's."""

from collections.abc import Sequence

import numpy as np

from ..patients.encoder import Patient
from ..schemas.errors import FieldIssue, Refusal, issue
from ..schemas.features import Feature
from .changes import Change, Changer, apply_ratio
from .contributions import Contributions, contributions
from .predictor import Json, Predictor
from .scenarios import describe


def attributions(predictor: Predictor, request: Json) -> Json:
    spec, patient = predictor.spec, predictor.patient(request)
    change = Change("", patient.row, outcomes=list(range(len(spec.outcomes))))
    answer = predictor.answers.caveats(patient)
    if "scenario" in request:
        changer = Changer(spec, predictor.encoder, patient, request.get("units", {}))
        change = changer.change(request["scenario"], "scenario")
        answer["scenario"] = describe(predictor, change)
    outcome = _outcome(predictor, request, change)
    kind, references = _references(predictor, request, answer)
    found = contributions(predictor, change.row, references, outcome)
    lines = _feature_lines(predictor, patient, change, references, found)
    risk = found.risk
    for name, effect in change.effects.items():
        before, risk = risk, apply_ratio(effect.measure, effect.ratio, risk)
        lines.append(_line(name, "PUBLISHED_EFFECT", risk - before, 0.0) | {"imputed": False})
    return {
        "outcome": spec.outcomes[outcome].name,
        "risk": risk,
        "baseRisk": found.base_risk,
        "reference": kind,
        "exact": found.exact,
        "converged": found.converged,
        "attributions": sorted(lines, key=lambda line: -abs(line["contribution"])),
    } | answer


def _feature_lines(
    predictor: Predictor,
    patient: Patient,
    change: Change,
    references: np.ndarray,
    found: Contributions,
) -> list[Json]:
    features = predictor.spec.features
    (values,) = _for_display(predictor, change.row[None]).tolist()
    reference_values = _middle_reference(features, _for_display(predictor, references))
    sizes, errors = found.sizes.tolist(), found.standard_errors.tolist()
    lines = []
    for index, feature in enumerate(features):
        line = _line(feature.name, "FEATURE", sizes[index], errors[index])
        line["imputed"] = patient.lacks(index) and index not in change.comparators
        line |= feature.typed(values[index])
        key = "referenceCategory" if feature.categories else "referenceNumericValue"
        line[key] = feature.decode(reference_values[index])
        lines.append(line)
    return lines


def _for_display(predictor: Predictor, rows: np.ndarray) -> np.ndarray:
    gaps = np.isnan(rows)
    return predictor.likeliest.values(rows, gaps) if gaps.any() else rows


def _line(name: str, kind: str, contribution: float, error: float) -> Json:
    return {"feature": name, "kind": kind, "contribution": contribution, "standardError": error}


def _middle_reference(features: Sequence[Feature], references: np.ndarray) -> list[float]:
    """Of several references, each feature's commonest category or its median."""
    if len(references) == 1:
        return references[0].tolist()
    return [
        int(np.bincount(values.astype(int)).argmax())
        if feature.is_categorical
        else sorted(values.tolist())[len(values) // 2]
        for feature, values in zip(features, references.T, strict=True)
    ]


def _outcome(predictor: Predictor, request: Json, change: Change) -> int:
    if "outcome" not in request:
        return change.outcomes[0]
    outcome = predictor.outcome_index(request["outcome"])
    if outcome not in change.outcomes:
        message = f"The scenario's source says nothing about {request['outcome']}."
        raise Refusal.of("outcome", "NOT_APPLICABLE", message)
    return outcome


def _references(predictor: Predictor, request: Json, answer: Json) -> tuple[str, np.ndarray]:
    """The kind of reference and its rows. A caller's own adds its caveats to `answer`."""
    # A generated Java client sends an empty map for one that was never set.
    if not request.get("referenceFeatures"):
        if request.get("reference") == "COHORT":
            return "COHORT", predictor.manifest.reference_patients
        return "TYPICAL", predictor.encoder.imputer.typical[None]
    if "reference" in request:
        raise Refusal.of("reference", "CONTRADICTORY", "Give reference or referenceFeatures.")
    stated = {"features": request["referenceFeatures"], "units": request.get("units", {})}
    try:
        reference: Patient = predictor.patient(stated)
    except Refusal as refusal:
        raise Refusal(_of_reference(refusal.errors)) from None
    caveats = predictor.answers.caveats(reference)
    answer["referenceImputed"] = caveats["imputed"]
    answer["warnings"] += _of_reference(caveats["warnings"])
    return "CUSTOM", reference.row[None]


def _of_reference(issues: list[FieldIssue]) -> list[FieldIssue]:
    return [
        issue(i["field"].replace("features", "referenceFeatures", 1), i["code"], i["message"])
        for i in issues
    ]
