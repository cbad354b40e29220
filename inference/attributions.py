"""Which features account for the gap between a patient's risk and a reference's."""

import numpy as np

from ..patients.encoder import Patient
from ..schemas.errors import FieldIssue, Refusal, issue, nearest, quote
from ..schemas.features import Feature
from .changes import Change, Changer, apply_ratio
from .predictor import Json, Predictor
from .scenarios import describe
from .shapley.coalitions import Game, Solution
from .shapley.estimator import solve


def contributions(
    predictor: Predictor, row: np.ndarray, references: np.ndarray, outcome: int
) -> tuple[Solution, np.ndarray, np.ndarray]:
    """The solution, and its contributions and standard errors over all the features."""

    def value(rows: np.ndarray) -> np.ndarray:
        return predictor.risks(rows)[:, outcome]

    # By the manifest, not the engine, so that every device draws the same coalitions.
    shares_passes = bool(predictor.manifest.shared_pass_features)
    game = Game(value, row, references, predictor.encoder.is_categorical, shares_passes)
    solution, (sizes, errors) = solve(game), np.zeros((2, len(row)))
    sizes[game.players], errors[game.players] = solution.contributions, solution.standard_errors
    return solution, sizes, errors


def attributions(predictor: Predictor, request: Json) -> Json:
    spec, patient = predictor.spec, predictor.patient(request)
    change = Change("", patient.row, outcomes=list(range(len(spec.outcomes))))
    answer = predictor.caveats([patient])[0]
    if "scenario" in request:
        changer = Changer(spec, predictor.encoder, patient, request.get("units", {}))
        change = changer.change(request["scenario"], "scenario")
        answer["scenario"] = describe(predictor, change)
    outcome = _outcome(predictor, request, change)
    kind, references = _references(predictor, request, answer)
    solution, sizes, errors = contributions(predictor, change.row, references, outcome)
    lines: list[Json] = [
        _line(feature.name, "FEATURE", sizes.item(index), errors.item(index))
        | {"imputed": index in patient.imputed}
        | feature.typed(change.row[index])
        | _reference_value(feature, references[:, index])
        for index, feature in enumerate(spec.features)
    ]
    risk = float(solution.risk)
    for name, effect in change.effects.items():
        before, risk = risk, apply_ratio(effect.measure, effect.ratio, risk)
        lines.append(_line(name, "PUBLISHED_EFFECT", risk - before, 0.0) | {"imputed": False})
    return {
        "outcome": spec.outcomes[outcome].name,
        "risk": risk,
        "baseRisk": float(solution.base_risk),
        "reference": kind,
        "exact": solution.exact,
        "converged": solution.converged,
        "attributions": sorted(lines, key=lambda line: -abs(line["contribution"])),
    } | answer


def _line(name: str, kind: str, contribution: float, error: float) -> Json:
    return {"feature": name, "kind": kind, "contribution": contribution, "standardError": error}


def _reference_value(feature: Feature, values: np.ndarray) -> Json:
    """Of several references, the commonest category or the median."""
    if feature.is_categorical:
        return {"referenceCategory": feature.decode(int(np.bincount(values.astype(int)).argmax()))}
    return {"referenceNumericValue": sorted(values.tolist())[len(values) // 2]}


def _outcome(predictor: Predictor, request: Json, change: Change) -> int:
    if "outcome" not in request:
        return change.outcomes[0]
    name, names = request["outcome"], [outcome.name for outcome in predictor.spec.outcomes]
    if name not in names:
        message = f"This model has no outcome {quote(name)}. The nearest is {nearest(name, names)}."
        raise Refusal.of("outcome", "UNKNOWN_OUTCOME", message)
    if names.index(name) not in change.outcomes:
        message = f"The scenario's source says nothing about {name}."
        raise Refusal.of("outcome", "NOT_APPLICABLE", message)
    return names.index(name)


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
    caveats = predictor.caveats([reference])[0]
    answer["referenceImputed"] = caveats["imputed"]
    answer["warnings"] += _of_reference(caveats["warnings"])
    return "CUSTOM", reference.row[None]


def _of_reference(issues: list[FieldIssue]) -> list[FieldIssue]:
    return [
        issue(i["field"].replace("features", "referenceFeatures", 1), i["code"], i["message"])
        for i in issues
    ]
