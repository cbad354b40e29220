"""What `init` makes of columns that would mislead a model."""

import numpy as np
import pandas as pd
import pytest
from helpers.cohorts import spec_from

from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.draft import draft_spec
from acsrisk.tables.reader import read_table

COUNT = 240
RNG = np.random.default_rng(0)
EVENTS = RNG.integers(0, 2, COUNT)
BELL = RNG.normal(200, 30, COUNT).round()
SKEWED = RNG.lognormal(2, 1, COUNT).round(1)


def among(*choices):
    return np.resize(np.array(choices, object), COUNT)


def with_some(values, *codes):
    mixed = values.astype(object)
    for start, code in enumerate(codes):
        mixed[start::12] = code
    return mixed


@pytest.fixture
def draft(tmp_path):
    def drafted(**columns):
        frame = pd.DataFrame({"age": (BELL[::-1] / 3).round(1), "died": EVENTS} | columns)
        frame.to_csv(tmp_path / "f.csv", index=False)
        table = read_table(tmp_path / "f.csv")
        text, notes = draft_spec(table, ["died"], "m")
        spec = spec_from(text)
        assert len(read_cohort(table, spec)[0]) == COUNT
        return spec, " ".join(notes), text

    return drafted


@pytest.mark.parametrize(
    ("values", "expected", "note"),
    [
        (with_some(BELL, -9, 999), {"missing": (-9, 999), "minimum": 0}, "-9 and 999"),
        (with_some(BELL, 0), {"missing": (0,)}, "has 0 far"),
        (among(1, 2, 9), {"categories": ("1", "2"), "missing": (9,)}, "has 9 far"),
        (with_some(SKEWED, 0), {"missing": ()}, ""),
        (with_some((BELL / 3).round(), 99), {"missing": ()}, ""),
        (with_some(BELL - 200, -9), {"missing": ()}, ""),
        (among(0, 20, 40, 50, 60, 80), {"missing": ()}, ""),
        (with_some(SKEWED, "<5"), {"limits": "as-stated", "missing": ()}, "detection limits"),
        ([f"{value / 4}%" for value in BELL], {"unit": "%"}, "55% is 55"),
        (among("-", "+", "++"), {"categories": ("+", "++", "-")}, ""),
        (among("a", "b", "-"), {"categories": ("a", "b")}, '"-" is taken as missing in "x"'),
        (among("EU", "NA", "APAC"), {"categories": ("APAC", "EU")}, '"NA" is taken as missing'),
        (among("AA", "Aa", "aa"), {"categories": ("AA", "Aa", "aa")}, "letter case"),
        (among("Male", "Male", "male", "F"), {"categories": ("F", "Male")}, "letter case"),
        (among("1", "1,2", "2,3", "3"), {"categories": ("1", "1,2", "2,3", "3")}, "ticked boxes"),
        (among("1,0", "1,2", "0,9", "2"), {"categories": ()}, ""),
        (among("是", "否"), {"categories": ("否", "是")}, ""),
    ],
)
def test_a_columns_values_are_drafted_as_they_are_meant(draft, values, expected, note):
    spec, notes, _ = draft(x=values)
    assert {key: getattr(spec.features[1], key) for key in expected} == expected
    assert note in notes if note else not notes


def test_a_follow_up_time_is_left_out_and_suggested_for_the_outcome(draft):
    days = (RNG.exponential(100, COUNT) * (4 - 3 * EVENTS)).round()
    spec, notes, text = draft(time=days, prothrombin_time=SKEWED)
    assert [feature.name for feature in spec.features] == ["age", "prothrombin_time"]
    assert "follow-up time" in notes and '# time_column = "time"' in text


def test_sites_and_codes_are_not_measurements(draft):
    spec, notes, _ = draft(site_no=among(*range(1, 13)), postcode=BELL, hospital_days=SKEWED)
    assert [len(feature.categories) for feature in spec.features] == [0, 12, 0]
    assert notes.count("a site or a code") == 2


@pytest.mark.parametrize("name", ["patient_id", "PatientNr", "MRN", "chart"])
def test_the_patients_number_beats_other_ids_and_is_no_feature(draft, name):
    ids = {"row_id": range(COUNT), "site_id": among(1, 2), name: 5000 + np.arange(COUNT) // 3 * 7}
    spec, _, _ = draft(**ids)
    assert spec.data.patient_id == name
    assert [feature.name for feature in spec.features] == ["age", "site_id"]


def test_the_options_that_read_the_file_go_into_the_draft(command, tmp_path):
    frame = pd.DataFrame({"Věk": BELL, "died": np.where(EVENTS, "ja", "nein")})
    frame.to_csv(tmp_path / "f.csv", index=False, encoding="cp1250")
    line = ["init", "f.csv", "--outcome", "died", "--decimal", "point", "--encoding"]
    spec = spec_from(command(*line, "cp1250").stdout)
    assert (spec.features[0].name, spec.data.encoding, spec.data.decimal) == ("Věk", "cp1250", ".")
    assert "No encoding is named" in command(*line, "czech", succeeds=False).stderr
