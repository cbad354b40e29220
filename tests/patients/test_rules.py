"""Values that contradict one another."""

import dataclasses

import numpy as np
import pytest
from helpers.answers import by_name, refusal, refused, without
from helpers.cohorts import TOY_SPEC, spec_from, toy_frame
from marshmallow import ValidationError

import acsrisk
from acsrisk.patients.rules import without_contradictions
from acsrisk.store.contract import Contract, breaking_changes


@pytest.fixture(scope="module")
def chd():
    return acsrisk.load(acsrisk.DEMO_MODELS / "chd-horizon")


@pytest.fixture(scope="module")
def acs():
    return acsrisk.load(acsrisk.DEMO_MODELS / "acs-mace")


@pytest.mark.parametrize(
    "values",
    [
        {"systolicBp": 80, "diastolicBp": 140},
        {"systolicBp": 90, "diastolicBp": 90},
        {"totalCholesterol": 100, "hdlCholesterol": 120},
        {"currentSmoker": "yes", "everSmoked": "no"},
    ],
    ids=str,
)
def test_a_contradiction_is_refused_on_both_fields_and_either_value_alone_is_not(chd, values):
    patient = chd.card()["example"] | values
    assert refused(chd.predict, patient) == [(f"features.{n}", "CONTRADICTORY") for n in values]
    for name in values:
        assert chd.predict(without(patient, name))["outcomes"]


def test_an_answer_can_exclude_another(acs):
    patient = acs.card()["example"] | {"hypertension": "stage 2", "hypertensionDuration": "none"}
    assert "hypertensionDuration cannot be none" in refusal(acs.predict, patient)[0]["message"]
    assert acs.predict(patient | {"hypertension": "none"})["outcomes"]


def test_numbers_are_compared_after_conversion(chd):
    patient = chd.card()["example"] | {"totalCholesterol": 5, "hdlCholesterol": 50}
    assert chd.predict(patient, units={"totalCholesterol": "mmol/L"})["outcomes"]


def test_every_way_in_checks_the_rules(chd):
    good = chd.card()["example"]
    bad = good | {"systolicBp": 80, "diastolicBp": 140}
    results = chd.predict_batch([{"features": {"x": 1}}, {"features": good}, {"features": bad}])
    assert ["errors" in result for result in results["results"]] == [True, False, True]
    assert refused(chd.attributions, good, referenceFeatures=bad)[0][0] == (
        "referenceFeatures.systolicBp"
    )
    assert refused(chd.predict, good, history=[{"daysBefore": 3, "features": bad}])[0][0] == (
        "history[0].features.systolicBp"
    )
    rows = [[f.encode(own[f.name]) for f in chd.predictor.spec.features] for own in (good, bad)]
    assert refused(chd.predictor.predict_rows, np.array(rows)) == [("Row 1", "CONTRADICTORY")]


def test_an_earlier_value_that_contradicts_todays_is_not_carried(chd):
    patient = without(chd.card()["example"], "everSmoked", "bmi") | {"currentSmoker": "yes"}
    history = [{"daysBefore": 60, "features": {"everSmoked": "no", "bmi": 30}}]
    imputed = by_name(chd.predict(patient, history=history)["imputed"], "feature")
    assert (imputed["everSmoked"]["source"], imputed["everSmoked"]["category"]) == ("MODEL", "yes")
    assert imputed["bmi"]["source"] == "HISTORY"


def test_a_scenario_cannot_break_a_rule(acs):
    patient = acs.card()["example"] | {"systolicBp": 130, "diastolicBp": 90}
    assert refused(acs.scenarios, patient, scenarios=[{"set": {"systolicBp": 85}}]) == [
        ("scenarios[0].set.systolicBp", "CONTRADICTORY")
    ]


def test_a_curve_leaves_out_impossible_points_and_warns_of_stated_ones(acs):
    patient = acs.card()["example"] | {"systolicBp": 160, "diastolicBp": 110}
    default = acs.dependence(patient, axes=[{"feature": "systolicBp"}])
    assert min(default["axes"][0]["numericValues"]) > 110 and not default["warnings"]
    stated = acs.dependence(patient, axes=[{"feature": "systolicBp", "values": [100, 150]}])
    assert [warning["code"] for warning in stated["warnings"]] == ["CONTRADICTORY"]


def test_every_invented_patient_obeys_the_rules(demo):
    manifest, imputer = demo.predictor.manifest, demo.predictor.encoder.imputer
    rng = np.random.default_rng(0)
    invented = imputer.synthesise(500, rng)
    gaps = rng.random(invented.shape) < 0.5
    halves = np.where(gaps, np.nan, invented)
    rows = [
        manifest.example,
        imputer.typical,
        manifest.reference_patients,
        invented,
        demo.predictor.likeliest.values(halves, gaps),
        *imputer.completions(halves[:50], 16),
    ]
    assert imputer.rules.breaking(np.vstack(rows)) == []


def test_training_counts_contradictions_and_takes_both_values_as_not_measured(cohort_of):
    spec = spec_from('rules = [{ feature = "troponin", above = "vessels" }]\n' + TOY_SPEC)
    frame = toy_frame(300)
    cohort, notes = without_contradictions(spec, cohort_of(frame, spec))
    broken = (frame.troponin <= frame.vessels).to_numpy()[cohort.lines - 2]
    assert np.isnan(cohort.rows[broken, 4:6]).all() and not np.isnan(cohort.rows[~broken, 5]).any()
    assert notes == [
        f"Rows that break a rule have both values taken as not measured. {broken.sum()} broke: "
        "troponin must be above vessels."
    ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('feature = "age"', "either"),
        ('when = { sex = "male" }', "either"),
        ('feature = "age", above = "age"', "two different"),
        ('feature = "age", above = "height"', "height is not a feature"),
        ('feature = "age", above = "pressure"', "same unit"),
        ('when = { sex = "man" }, requires = { smoker = "no" }', "not one of: female, male"),
        ('when = { sex = "male" }, excludes = { age = 50 }', "categories of age"),
    ],
)
def test_a_rule_that_makes_no_sense_is_an_error_in_the_spec(rule, message):
    with pytest.raises(ValidationError, match=message):
        spec_from(f"rules = [{{ {rule} }}]\n{TOY_SPEC}")


def test_a_new_rule_breaks_callers_and_a_dropped_one_does_not(chd):
    manifest = chd.predictor.manifest
    lenient = dataclasses.replace(manifest, spec=dataclasses.replace(manifest.spec, rules=()))
    assert not breaking_changes(Contract.of(manifest.spec), Contract.of(lenient.spec))
    assert (
        "a rule is new"
        in breaking_changes(Contract.of(lenient.spec), Contract.of(manifest.spec))[0]
    )
