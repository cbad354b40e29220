"""No report counts under ten patients, or lets a reader do so by subtraction."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from helpers.answers import by_name
from helpers.studies import (
    awkward_study,
    published,
    tables_of,
)

from acsrisk.evaluation.curves import curves
from acsrisk.evaluation.findings import findings
from acsrisk.schemas.cohort import Cohort


def confusion_behind(line, figures):
    """As a reader would work it out, or None if the figures do not allow it."""
    if "sensitivity" not in figures:
        assert not figures.keys() & {"specificity", "precision", "f1", "accuracy"}
        return None
    sizes = np.array([line["events"], line.get("rows", line.get("patients")) - line["events"]])
    right = sizes * [figures["sensitivity"]["value"], figures["specificity"]["value"]]
    return np.round([*right, *(sizes - right)])


def counts_from_curves(outcome):
    """Events and others between any two points of the curves, or a point and the threshold."""
    (model,), events = outcome["models"], outcome["events"]
    others, drawn = outcome["patients"] - events, model["curves"]
    roc = zip(drawn["roc"]["x"], drawn["roc"]["y"], strict=True)
    points = {(round(y * events), round(x * others)) for x, y in roc}
    if confusion := model.get("confusion"):
        points.add((confusion["truePositives"], confusion["falsePositives"]))
    assert set(drawn["decision"]["x"]) <= set(drawn["cuts"]["threshold"])
    shares = {*drawn["cuts"]["flaggedShare"], model.get("flaggedShare", 1)}
    flagged = sorted(round(share * outcome["patients"]) for share in shares)
    return [*np.diff(sorted(points), axis=0).ravel(), *np.diff(flagged)]


def flagged_and_not(line, rows):
    return np.round(rows * np.array([line["flaggedShare"], 1 - line["flaggedShare"]]))


def counts_from_subgroups(outcome):
    """Every cell of every table, and what is left of the totals without them."""
    whole, counts = confusion_behind(outcome, outcome["models"][0]["metrics"]), []
    for lines in tables_of(outcome).values():
        assert sum(line["rows"] for line in lines) == outcome["patients"]
        assert sum(line["events"] for line in lines) == outcome["events"]
        counts += [n for line in lines for n in (line["events"], line["rows"] - line["events"])]
        matrices = [confusion_behind(line, line["metrics"]) for line in lines]
        shown = [matrix for matrix in matrices if matrix is not None]
        counts += np.ravel(shown).tolist()
        if shown and len(shown) < len(lines):
            counts += (whole - sum(shown)).tolist()
        sides = [flagged_and_not(line, line["rows"]) for line in lines if "flaggedShare" in line]
        counts += np.ravel(sides).tolist()
        if sides and len(sides) < len(lines):
            overall = flagged_and_not(outcome["models"][0], outcome["patients"])
            counts += (overall - sum(sides)).tolist()
    return counts + ([] if whole is None else whole.tolist())


def counts_across_outcomes(early, late):
    """A group at one horizon, less the same group or a like one at the other."""
    counts, earlier = [], tables_of(early)
    for title, lines in tables_of(late).items():
        for one, other in combinations([*lines, *earlier.get(title, ())], 2):
            if one["group"] == other["group"] and one["rows"] == other["rows"]:
                counts.append(one["events"] - other["events"])
            elif set(one["group"].split()) < set(other["group"].split()):
                counts.append(abs(one["rows"] - other["rows"]))
    return counts


@pytest.mark.parametrize(("count", "seed"), [(250, 1), (400, 2), (700, 3), (1100, 4), (2000, 5)])
def test_no_count_under_ten_is_shown_or_left_by_subtraction(count, seed):
    own = awkward_study(count, seed)
    document = findings(own)
    early, late = document["outcomes"]
    counts = counts_across_outcomes(early, late)
    for outcome in (early, late):
        counts += [*counts_from_curves(outcome), *counts_from_subgroups(outcome)]
    had = own.cohort.labels[:, 1].sum()
    described = by_name(document["characteristics"]["features"], "feature")
    for level in described["killip"]["levels"]:
        counts.append((level["withEvent"] + 0.005) * had)
    assert len(counts) > 30 and min(counts) >= 10
    assert "test" not in described["rare"] and "test" not in described["leads"]
    missing = {line["name"]: line["missingShare"] for line in document["predictors"]}
    # Five patients have a gap in age or sex, and the forms' totals less glucose's would tell.
    assert missing["age"] is missing["sex"] is missing["glucose"] is None
    names, values = (document["correlations"][key] for key in ("features", "values"))
    assert "leads" not in names
    assert "rare" not in names or values[names.index("rare")][names.index("sex: male")] is None


def test_no_point_of_a_curve_is_a_few_patients_from_the_threshold():
    """Five events are missed, so the threshold is no point itself, but its share is shown."""
    risks = np.append(np.repeat([0.05, 0.1, 0.2], 100), [0.095] * 6)
    labels = np.concatenate([np.arange(100) < 5, np.arange(200) % 2, [1] * 6])[:, None] * 1.0
    everyone = np.arange(len(risks))
    cohort = Cohort(risks[:, None], labels, np.ones_like(labels), everyone, everyone)
    assert curves(risks, 0.09, cohort, 0)["cuts"]["threshold"].tolist() == [0.2, 0]


def test_a_few_patients_with_many_visits_are_still_a_few():
    once, often = (findings(awkward_study(300, visits=visits)) for visits in (1, 12))
    assert once["characteristics"] == often["characteristics"]
    for one, other in zip(once["outcomes"], often["outcomes"], strict=True):
        assert one["explainedPatients"] == other["explainedPatients"] == 300
        assert one["models"][0].get("smallCell") == other["models"][0].get("smallCell")
        for table in ("subgroups", "sites"):
            assert [g["events"] for g in one[table]] == [g["events"] for g in other[table]]
    assert once["outcomes"][0]["models"][0]["smallCell"] == "falseNegatives"


def test_an_outcome_with_too_few_events_is_named_and_not_measured():
    small = awkward_study(300)
    labels = small.cohort.labels.copy()
    labels[:, 0] = np.arange(300) < 4
    document, page = published(replace(small, cohort=replace(small.cohort, labels=labels)))
    assert [outcome["name"] for outcome in document["outcomes"]] == ["late"]
    assert "Too few patients to measure it on “early”" in page
