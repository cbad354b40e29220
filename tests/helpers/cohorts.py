"""Generated cohorts whose true risks are known."""

import tomllib

import numpy as np
import pandas as pd

from acsrisk.schemas.records import load_record
from acsrisk.schemas.spec import Spec

QUICK = """
[training]
folds = 3
epochs = 12
patience = 3
learning_rate = 0.01
pretrain_epochs = 1
teachers = 1
gap_steps = 100
batch_size = 128
"""

TOY_SPEC = (
    """
name = "toy"
features = [
  { name = "age", unit = "a", minimum = 18, maximum = 110, required = true },
  { name = "sex", categories = { female = "F", male = "M" } },
  { name = "pressure", unit = "mm[Hg]", minimum = 40, maximum = 300, modifiable = true, better = "lower" },
  { name = "creatinine", unit = "mg/dL", minimum = 0.1, maximum = 25, conversions = { "umol/L" = 0.0113 }, carry_forward_days = 30, modifiable = true, better = "lower" },
  { name = "troponin", minimum = 0, maximum = 1000 },
  { name = "vessels", minimum = 0, maximum = 3, integer = true },
  { name = "bmi", minimum = 10, maximum = 80, modifiable = true, better = "lower" },
  { name = "smoker", categories = { no = 0, yes = 1 }, modifiable = true, better = "no" },
  { name = "diabetes", categories = { no = 1, yes = 2 }, missing = [9], carry_forward_days = 365 },
  { name = "killip", categories = ["1", "2", "3", "4"] },
  { name = "arm", categories = ["control", "drug", "placebo"], randomised = true },
]
outcomes = [
  { name = "mace", any_of = ["death24", "stroke"] },
  { name = "death6", column = "died", time_column = "months", horizon = 6, horizon_unit = "mo" },
  { name = "death24", column = "died", time_column = "months", horizon = 24, horizon_unit = "mo" },
  { name = "stroke", column = "stroke" },
]
interventions = [
  { name = "drug", set = { arm = "drug" } },
  { name = "placebo", set = { arm = "placebo" } },
  { name = "quit", set = { smoker = "no" } },
  { name = "lowerPressure", add = { pressure = -20 }, when = { pressure = { minimum = 140 } } },
  { name = "diet", add = { bmi = -2 } },
  { name = "surgery", excludes = ["arm", "quit"], effect = { measure = "odds-ratio", ratio = 0.6, interval = [0.4, 0.9], source = "Trial A", comparator = "None", outcomes = ["death6", "death24"] } },
  { name = "statin", when = { diabetes = { one_of = "yes" } }, effect = { measure = "rate-ratio", ratio = 0.9, interval = [0.8, 1.05], source = "Trial B", comparator = "None", outcomes = ["death24"] } },
]
"""  # noqa: E501
    + QUICK
)

TOY_PATIENT = {
    "age": 70,
    "sex": "male",
    "pressure": 160,
    "creatinine": 1.2,
    "troponin": 2.0,
    "vessels": 2,
    "bmi": 27,
    "smoker": "yes",
    "diabetes": "yes",
    "killip": "2",
    "arm": "control",
}


def spec_from(text, **sections):
    raw = tomllib.loads(text)
    for section, settings in sections.items():
        raw[section] = raw.get(section, {}) | settings
    return load_record(Spec, raw)


def toy_frame(count=3000, seed=0):
    """Risk falls with BMI, against the spec's direction; nobody has Killip class 4."""
    rng = np.random.default_rng(seed)
    age = rng.normal(62, 11, count).clip(25, 95)
    frame = pd.DataFrame(
        {
            "age": age.round(2),
            "sex": rng.choice(["F", "M"], count),
            "pressure": (100 + 0.6 * age + rng.normal(0, 18, count)).round(),
            "creatinine": np.exp(0.02 * (age - 62) + rng.normal(0, 0.2, count)).round(3),
            "troponin": rng.lognormal(0, 1, count).round(4),
            "vessels": rng.integers(0, 4, count),
            "bmi": rng.normal(27, 4, count).clip(14).round(2),
            "smoker": rng.integers(0, 2, count),
            "diabetes": rng.integers(1, 3, count),
            "killip": rng.choice([1, 2, 3], count, p=[0.7, 0.2, 0.1]),
            "arm": rng.choice(["control", "drug", "placebo"], count),
        }
    )
    score = (
        0.06 * (age - 62)
        + 0.015 * (frame.pressure - 137)
        + 0.8 * np.log(frame.creatinine)
        + 0.3 * np.log(frame.troponin)
        - 0.08 * (frame.bmi - 27)
        + 0.5 * (frame.smoker + frame.killip - 2)
        - 0.8 * (frame.arm == "drug")
    )
    death, left = rng.exponential(150 / np.exp(score)), rng.uniform(3, 90, count)
    frame["died"], frame["months"] = (death < left).astype(int), np.minimum(death, left).round(2)
    frame["stroke"] = (rng.random(count) < 1 / (1 + np.exp(4.2 - score))).astype(int)
    for column in ("creatinine", "troponin", "bmi"):
        frame.loc[rng.random(count) < 0.1, column] = np.nan
    return frame


def plain_spec(frame, outcome="event", **sections):
    """Text columns as categories and the others as numbers."""
    features = [
        {"name": name, "minimum": -1e6, "maximum": 1e6}
        if pd.api.types.is_numeric_dtype(frame[name])
        else {"name": name, "categories": sorted(frame[name].dropna().unique())}
        for name in frame
        if name not in (outcome, "id", "date")
    ]
    raw = {
        "name": "plain",
        "features": features,
        "outcomes": [{"name": outcome, "column": outcome}],
    }
    raw["training"] = tomllib.loads(QUICK)["training"] | sections.pop("training", {})
    return load_record(Spec, raw | sections)


def mixed_frame(count=600, numeric=3, categorical=3, seed=0):
    rng = np.random.default_rng(seed)
    numbers, letters = (
        rng.normal(size=(count, numeric)),
        rng.choice(["a", "b", "c"], (count, categorical)),
    )
    frame = pd.DataFrame(numbers.round(3), columns=[f"n{i}" for i in range(numeric)])
    frame[[f"c{i}" for i in range(categorical)]] = letters
    score = numbers[:, :2].sum(axis=1) + 2 * ((letters[:, :2] == "a") - 1 / 3).sum(axis=1) - 1
    return frame.assign(event=(rng.random(count) < 1 / (1 + np.exp(-score))).astype(int))
