"""A report's figures, as the JSON document from which its page is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..models.calibration import LOW_EVIDENCE_EVENTS
from ..schemas.cohort import MIN_EVENTS, Cohort
from ..schemas.records import camel, dump_record
from ..schemas.spec import Spec
from .cross_validation import FoldResult
from .curves import confusion, curves
from .explanations import Explainer
from .metrics import Ranking, calibration_in_the_large, estimates, score_all

Json = dict[str, Any]
_USUAL_SUBGROUPS = ("age", "sex", "gender")


@dataclass(frozen=True)
class Entry:
    """One model's predictions for patients that it was not trained on."""

    name: str
    risks: np.ndarray  # [seeds, rows, outcomes]
    thresholds: np.ndarray  # [seeds, outcomes]
    fits: Sequence[FoldResult] = ()
    present: np.ndarray | bool = True  # The rows that it has a prediction for.


class Subgroup(NamedTuple):
    feature: str
    group: str
    rows: np.ndarray  # Boolean.


@dataclass(frozen=True)
class Study:
    kind: str
    method: str
    spec: Spec
    cohort: Cohort
    entries: Sequence[Entry]  # The model in question, then those it is compared with.
    explainer: Explainer
    explained: Sequence[int]  # The outcomes to explain.
    notes: Sequence[str]
    folds: np.ndarray | None = None  # [seeds, rows], to compare models fold by fold.
    reported: Sequence[int] = ()  # The outcomes to report. Default: all.
    sites: Sequence[Subgroup] = ()


def findings(study: Study) -> Json:
    spec = study.spec
    reported = study.reported or range(len(spec.outcomes))
    graphs = [fit for entry in study.entries for fit in entry.fits[:1] if fit.edges.size]
    return {
        "kind": study.kind,
        "name": spec.name,
        "title": spec.title or spec.name,
        "method": study.method,
        "intendedUse": spec.intended_use,
        "dataCredit": spec.data_credit,
        "rows": len(study.cohort),
        "notes": list(study.notes),
        "outcomes": [_outcome(study, index) for index in reported],
        "trainingCurves": [
            {
                "name": entry.name,
                "folds": [
                    dict(zip(("training", "validation"), fit.losses.T, strict=True))
                    for fit in entry.fits
                ],
            }
            for entry in study.entries
            if entry.fits and entry.fits[0].losses.size
        ],
        "graph": {"features": graphs[0].nodes, "edges": graphs[0].edges} if graphs else None,
        "predictors": [
            dump_record(feature) | {"missingShare": np.isnan(values).mean()}
            for feature, values in zip(spec.features, study.cohort.rows.T, strict=True)
            if feature.name in {kept.name for kept in study.explainer.features}
        ],
        "network": None if spec.weights else dump_record(spec.network),
        "training": dump_record(spec.training),
    }


def _metrics(
    entry: Entry, cohort: Cohort, index: int, is_subject: bool, rows: Any = slice(None)
) -> Json:
    risks, thresholds = entry.risks[:, rows, index], entry.thresholds[:, index]
    found = score_all(risks, thresholds, cohort[rows], index)
    if is_subject:
        found |= calibration_in_the_large(risks[0], cohort[rows], index)
    return {camel(name): asdict(estimate) for name, estimate in found.items()}


def _outcome(study: Study, index: int) -> Json:
    outcome, cohort = study.spec.outcomes[index], study.cohort
    events = int(cohort.events[index])
    section = {
        "name": outcome.name,
        "label": outcome.label or outcome.name,
        "definition": dump_record(outcome),
        "patients": len(np.unique(cohort.patients[cohort.weights[:, index] > 0])),
        "events": events,
        "lowEvidence": events < LOW_EVIDENCE_EVENTS,
        "eventRate": np.average(cohort.labels[:, index], weights=cohort.weights[:, index]),
        "models": [_model(study, entry, index) for entry in study.entries],
        "subgroups": [_subgroup(study, index, *group) for group in _subgroups(study)],
        "sites": [_subgroup(study, index, *site) for site in study.sites],
    }
    return section | (study.explainer.explain(index) if index in study.explained else {})


def _model(study: Study, entry: Entry, index: int) -> Json:
    cohort = replace(
        study.cohort, weights=study.cohort.weights * np.reshape(entry.present, (-1, 1))
    )
    risks, labels, weights = (
        entry.risks[0, :, index],
        cohort.labels[:, index],
        cohort.weights[:, index],
    )
    model = {
        "name": entry.name,
        "rows": int((weights > 0).sum()),
        "meanRisk": np.average(risks, weights=weights),
        "threshold": entry.thresholds[0, index],
        "metrics": _metrics(entry, cohort, index, is_subject=entry is study.entries[0]),
        "confusion": confusion(risks >= entry.thresholds[0, index], labels, weights),
        "curves": curves(risks, labels, weights),
    }
    if study.folds is not None:
        own, first = (
            _FoldAuc(e.risks[..., index], study.folds, labels) for e in (entry, study.entries[0])
        )

        def paired(weights: np.ndarray) -> dict[str, float]:
            auc = own(weights)
            return {"foldAuc": auc, "aucDifference": auc - first(weights)}

        model |= {name: asdict(found) for name, found in estimates(paired, cohort, index).items()}
    return model


class _FoldAuc:
    """The mean of the folds' own AUCs, over all seeds."""

    def __init__(self, risks: np.ndarray, folds: np.ndarray, labels: np.ndarray) -> None:
        members = [
            (own, np.flatnonzero(of == k))
            for own, of in zip(risks, folds, strict=True)
            for k in np.unique(of)
        ]
        self._folds = [(Ranking(own[rows]), rows, labels[rows]) for own, rows in members]

    def __call__(self, weights: np.ndarray) -> float:
        parts = (
            (rank, weights[rows] * had, weights[rows] * (1 - had))
            for rank, rows, had in self._folds
        )
        return float(
            np.mean([rank.auc(e, o) for rank, e, o in parts if e.any() and o.any()] or [0.5])
        )


def _subgroups(study: Study) -> Iterator[Subgroup]:
    wanted = study.spec.data.subgroups
    for feature, values in zip(study.spec.features, study.cohort.rows.T, strict=True):
        if feature.name in wanted if wanted else feature.name.casefold() in _USUAL_SUBGROUPS:
            label = feature.label or feature.name
            for category, name in enumerate(feature.categories):
                yield Subgroup(label, name, values == category)
            if not feature.is_categorical and not np.isnan(values).all():
                middle = float(f"{np.nanmedian(values):.2g}")
                yield Subgroup(label, f"under {middle:g}", values < middle)
                yield Subgroup(label, f"{middle:g} and over", values >= middle)


def _subgroup(study: Study, index: int, feature: str, group: str, rows: np.ndarray) -> Json:
    cohort = study.cohort[rows]
    events, known = int(cohort.events[index]), int((cohort.weights[:, index] > 0).sum())
    named = {"feature": feature, "group": group}
    if min(events, known - cohort.labels[:, index].sum()) < MIN_EVENTS:
        return named
    return named | {
        "rows": known,
        "events": events,
        "metrics": _metrics(study.entries[0], study.cohort, index, is_subject=True, rows=rows),
    }
