"""The cohort itself: how patients with an outcome differ, and which features go together."""

from typing import Any

import numpy as np
from scipy import stats

from ..models.imputation import MIN_CELL
from ..models.preparation import correlations
from ..schemas.features import Feature
from .small_cells import Cells, one_row_each
from .study import Study
from .subgroups import category_groups
from .wording import label_of, listed, readable_unit

Json = dict[str, Any]
_OVERLAP_RANKS = np.arange(1, 10) / 10
# More would not be legible on a page.
_MOST_CORRELATED_FEATURES = 45


def characteristics(study: Study, outcome: int) -> Json:
    """The tests take rows as independent, so a patient gives one: the first with the event."""
    known = study.cohort[study.cohort.weights[:, outcome] > 0]
    events_first = np.argsort(-known.labels[:, outcome], kind="stable")
    cohort = known[one_row_each(known.patients, events_first)]
    had, cells = cohort.labels[:, outcome] > 0, Cells.of(cohort, outcome)
    lines = []
    for index in study.used_features:
        feature, values = study.spec.features[index], cohort.rows[:, index]
        line = {"feature": feature.name, "label": label_of(feature), "group": feature.group}
        if feature.is_categorical:
            line |= _categories(feature, values, had, cells)
        else:
            line |= _numbers(feature, values, had)
        lines.append(line)
    return {"outcome": label_of(study.spec.outcomes[outcome]), "features": lines}


def _numbers(feature: Feature, values: np.ndarray, had: np.ndarray) -> Json:
    measured = ~np.isnan(values)
    events, others = values[measured & had], values[measured & ~had]
    if not (_varies_enough(events) and _varies_enough(others)):
        return {}
    edges = np.quantile(values[measured], _OVERLAP_RANKS)
    counts = [
        np.bincount(np.searchsorted(edges, own), minlength=len(edges) + 1)
        for own in (events, others)
    ]
    return {
        "unit": readable_unit(feature.unit),
        "withEvent": {"mean": events.mean(), "sd": events.std(ddof=1)},
        "withoutEvent": {"mean": others.mean(), "sd": others.std(ddof=1)},
    } | _comparison(
        "Mann-Whitney",
        stats.mannwhitneyu(events, others, method="asymptotic")[1],
        np.array(counts),
        _cohens_d(events, others),
    )


def _varies_enough(values: np.ndarray) -> bool:
    """If all but a few patients have one value, the mean tells theirs."""
    if not len(values):
        return False
    _, counts = np.unique(values, return_counts=True)
    return len(values) - int(counts.max()) >= MIN_CELL


def _categories(feature: Feature, values: np.ndarray, had: np.ndarray, cells: Cells) -> Json:
    groups = category_groups(feature, values, cells)
    if len(groups) < 2:
        return {}
    counts = np.array([[(group.rows & side).sum() for group in groups] for side in (had, ~had)])
    # In whole percent and with no counts, or the totals would tell how many were not measured.
    shares = (counts / counts.sum(axis=1, keepdims=True)).round(2)
    levels = [
        {"level": listed(group.names, "or"), "withEvent": own[0], "withoutEvent": own[1]}
        for group, own in zip(groups, shares.T, strict=True)
    ]
    effect = None
    if len(groups) == 2:
        effect = _cohens_d(*(np.repeat([0, 1], own) for own in counts))
    p = stats.chi2_contingency(counts, correction=False)[1]
    return {"levels": levels} | _comparison("chi-squared", p, counts, effect)


def _comparison(test: str, p: Any, counts: np.ndarray, effect: float | None) -> Json:
    """`counts` is [2, bins]: the patients with the event, and those without."""
    overlap = (counts / counts.sum(axis=1, keepdims=True)).min(axis=0).sum()
    return {
        "test": test,
        "p": float(f"{p:.2g}"),
        "cohensD": None if effect is None else round(effect, 2) + 0.0,
        "overlap": round(overlap, 2),
    }


def _cohens_d(events: np.ndarray, others: np.ndarray) -> float:
    squares = events.var() * len(events) + others.var() * len(others)
    pooled_sd = np.sqrt(squares / (len(events) + len(others) - 2))
    return float((events.mean() - others.mean()) / pooled_sd)


def correlation_matrix(study: Study) -> Json | None:
    """Also of features that were dropped, often for this reason. None marks too few patients."""
    cohort, features = study.cohort, study.spec.features
    rows = cohort.rows[one_row_each(cohort.patients, np.arange(len(cohort)))]
    # Pearson's correlation means nothing for three or more unordered categories.
    ordered = [
        index
        for index, feature in enumerate(features)
        if len(feature.categories) <= 2 and _varies_enough(rows[~np.isnan(rows[:, index]), index])
    ]
    if len(ordered) < 2:
        return None
    rows = rows[:, ordered]
    values, shown = correlations(rows).round(2) + 0.0, _enough_in_common(rows)
    np.fill_diagonal(shown, False)
    strongest = np.abs(values * shown).max(axis=1)
    np.fill_diagonal(shown, True)
    kept = np.sort(np.argsort(-strongest, kind="stable")[:_MOST_CORRELATED_FEATURES])
    cells = values.astype(object)
    cells[~shown] = None
    return {
        "features": [_higher_end(features[ordered[position]]) for position in kept],
        "values": cells[np.ix_(kept, kept)],
        "leftOut": len(ordered) - len(kept),
    }


def _higher_end(feature: Feature) -> str:
    """Its label, with the category that counts as higher unless that is plain."""
    if not feature.categories or feature.categories[-1] == "yes":
        return label_of(feature)
    return f"{label_of(feature)}: {feature.categories[-1]}"


def _enough_in_common(rows: np.ndarray) -> np.ndarray:
    """Boolean [features, features]. Two yes/no features' correlation gives their whole table."""
    at_lowest, at_highest = rows == np.nanmin(rows, axis=0), rows == np.nanmax(rows, axis=0)
    measured = ~np.isnan(rows)
    is_two_valued = ((at_lowest | at_highest) == measured).all(axis=0)
    sides = [np.where(is_two_valued, side, measured) * 1.0 for side in (at_lowest, at_highest)]
    cells = np.stack([one.T @ other for one in sides for other in sides])
    return cells.min(axis=0) >= MIN_CELL
