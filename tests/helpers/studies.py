"""Reports on a model whose risks are known, so that nothing is trained."""

import json

import numpy as np

from acsrisk.evaluation.explanations import Explainer
from acsrisk.evaluation.findings import findings
from acsrisk.evaluation.report import report_files
from acsrisk.evaluation.study import Entry, Sites, Study
from acsrisk.models.imputation import fit_imputer
from acsrisk.schemas.cohort import Cohort
from helpers.cohorts import spec_from

HOSTILE = '<script>alert("x")</script>'
SPEC = spec_from(
    f"""
name = "known"
features = [
  {{ name = "age", label = "Age", unit = "a", minimum = 18, maximum = 110 }},
  {{ name = "albumin", label = '{HOSTILE}', unit = "g/dL", minimum = 0, maximum = 123456 }},
  {{ name = "glucose", column = "LBXGLU", label = "Glucose", minimum = -9, maximum = 9 }},
  {{ name = "killip", categories = ["I", "II", "III", "IV"] }},
  {{ name = "sex", categories = ["female", "male"] }},
  {{ name = "rare", categories = ["no", "yes"] }},
  {{ name = "leads", unit = "{{leads}}", minimum = 0, maximum = 12, integer = true }},
]
outcomes = [
  {{ name = "early", column = "LET_IS", time_column = "t", horizon = 6, horizon_unit = "mo" }},
  {{ name = "late", column = "LET_IS", time_column = "t", horizon = 24, horizon_unit = "mo" }},
]
data.subgroups = ["age", "killip", "sex"]
transparency.developer = "A cardiology department"
"""
)
THRESHOLDS = np.array([[0.0712345, 0.2]])


def true_risks(rows):
    age, albumin, glucose, killip = np.where(np.isnan(rows), [62, 4, 0, 0, 0, 0, 0], rows).T[:4]
    score = 0.06 * (age - 62) - 1.2 * (albumin - 4) + 0.3 * glucose**2 + 0.5 * killip
    return 1 / (1 + np.exp(-(score[:, None] + [-3.2, -2.0])))


def awkward_study(count, seed=0, visits=1):
    """With rare categories, a few gaps and tiny sites."""
    rng = np.random.default_rng(seed)
    age = rng.normal(62, 11, count)
    rows = np.column_stack(
        [
            age,
            4 - 0.02 * (age - 62) + rng.normal(0, 0.4, count),
            rng.normal(0, 1, count),
            rng.choice(4, count, p=[0.6, 0.34, 0.05, 0.01]),
            rng.integers(2, size=count),
            rng.random(count) < 12 / count,
            np.arange(count) < 4,
        ]
    )
    rows[:3, 0] = rows[3:5, 4] = np.nan
    rows[rng.random(count) < 0.3, 2] = np.nan
    risks = true_risks(rows)
    labels = (rng.random((count, 1)) < risks) * 1.0
    sites = rng.choice(5, count, p=[0.5, 0.3, 0.14, 0.05, 0.01])
    everyone = np.arange(count)
    cohort = Cohort(rows, labels, np.ones_like(labels), everyone, everyone)
    again = everyone.repeat(visits)
    imputer = fit_imputer(SPEC.features, rows, SPEC, rng)
    return Study(
        "Validation",
        "By hand.",
        SPEC,
        cohort[again],
        [Entry("truth", risks[again][None], THRESHOLDS)],
        Explainer(true_risks, SPEC.features, imputer, imputer.draw(rows, rng)[again], again),
        [0, 1],
        ["Left out 3 rows with a bad value: 2 in LBXGLU, 1 in age."],
        sites=Sites("site", {f"site {site}": sites[again] == site for site in range(4)}),
    )


def published(study):
    files = report_files(findings(study))
    return json.loads(files["report.json"]), files["report.html"].decode()


def tables_of(outcome):
    lines = [*outcome["subgroups"], *outcome["sites"], *outcome["formFilled"]]
    titles = {line["feature"] for line in lines}
    return {title: [line for line in lines if line["feature"] == title] for title in titles}
