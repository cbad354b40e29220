"""Scenarios and dependence curves, under rules 6 and 7."""

import numpy as np
import pytest
from helpers.answers import by_name, refused, risks, without
from helpers.cohorts import TOY_PATIENT


def scenario(model, features=TOY_PATIENT, units=None, **members):
    return model.scenarios(features, scenarios=[members], units=units)["scenarios"][0]


def odds(risk):
    return risk / (1 - risk)


def test_without_scenarios_every_intervention_that_applies_is_tried(toy):
    everything = by_name(toy.scenarios(TOY_PATIENT)["scenarios"])
    assert list(everything) == ["drug", "placebo", "quit", "lowerPressure", "surgery", "statin"]
    answer = toy.scenarios(without(TOY_PATIENT, "diabetes") | {"arm": "drug", "pressure": 120})
    assert list(by_name(answer["scenarios"])) == ["placebo", "quit", "surgery"]
    assert {skipped["name"]: skipped["code"] for skipped in answer["notApplicable"]} == {
        "drug": "NOT_APPLICABLE",
        "lowerPressure": "NOT_APPLICABLE",
        "statin": "IMPUTED_FEATURE",
    }


def test_a_change_is_the_prediction_for_the_changed_patient_and_only_an_association(toy):
    changed = scenario(toy, set={"smoker": False}, add={"pressure": -15})
    before, after = risks(toy.predict(TOY_PATIENT)), risks(changed)
    expected = toy.predict(TOY_PATIENT | {"smoker": "no", "pressure": 145})
    np.testing.assert_allclose(after, risks(expected), atol=1e-6)
    first = changed["outcomes"][0]
    assert first["riskDifference"] == pytest.approx(after[0] - before[0], abs=1e-6)
    assert first["riskRatio"] == pytest.approx(after[0] / before[0], rel=1e-5)
    assert changed["evidence"] == "ASSOCIATION"
    assert not first.keys() & {"numberNeededToTreat", "riskDifferenceInterval"}


def test_a_randomised_arm_has_one_odds_ratio_for_everyone(toy):
    ratios = []
    for age in (40, 60, 80):
        answer = toy.scenarios(TOY_PATIENT | {"age": age}, scenarios=[{"interventions": ["drug"]}])
        (treated,) = answer["scenarios"]
        ratios.append(odds(risks(treated)[2]) / odds(risks(answer)[2]))
    assert np.ptp(ratios) < 1e-3 and 0.25 < ratios[0] < 0.6
    death = treated["outcomes"][2]
    interval = death["riskDifferenceInterval"]
    assert treated["evidence"] == "RANDOMISED"
    assert interval["lower"] < death["riskDifference"] < interval["upper"] < 0
    assert death["numberNeededToTreat"] == pytest.approx(-1 / death["riskDifference"])


def test_no_number_needed_to_treat_without_a_clear_benefit(toy):
    placebo = scenario(toy, interventions=["placebo"])["outcomes"][2]
    assert (
        placebo["riskDifferenceInterval"]["lower"] < 0 < placebo["riskDifferenceInterval"]["upper"]
    )
    harm = scenario(toy, TOY_PATIENT | {"arm": "drug"}, set={"arm": "control"})["outcomes"][2]
    uncertain = scenario(toy, interventions=["statin"])["outcomes"][0]
    assert not any("numberNeededToTreat" in outcome for outcome in (placebo, harm, uncertain))


def test_published_ratios_act_on_odds_or_rates_and_only_on_their_outcomes(toy):
    before = risks(toy.predict(TOY_PATIENT))
    surgery, statin = (scenario(toy, interventions=[name]) for name in ("surgery", "statin"))
    assert list(by_name(surgery["outcomes"])) == ["death6", "death24"]
    np.testing.assert_allclose(odds(risks(surgery)), 0.6 * odds(before[1:3]), rtol=1e-5)
    np.testing.assert_allclose(risks(statin), 1 - (1 - before[2]) ** 0.9, rtol=1e-5)
    assert (surgery["evidence"], surgery["sources"]) == ("TRIAL_EFFECT", ["Trial A"])
    upper = before[2] + surgery["outcomes"][1]["riskDifferenceInterval"]["upper"]
    assert odds(upper) == pytest.approx(0.9 * odds(before[2]), rel=1e-4)


@pytest.mark.parametrize(
    ("names", "evidence"),
    [
        (["drug", "statin"], "TRIAL_EFFECT"),
        (["surgery", "statin"], "TRIAL_EFFECT"),
        (["drug", "quit"], "ASSOCIATION"),
        (["statin", "quit"], "ASSOCIATION"),
    ],
)
def test_a_mix_has_its_weakest_parts_evidence_in_any_order(toy, names, evidence):
    mix = scenario(toy, interventions=names)
    assert mix["evidence"] == evidence
    assert mix["outcomes"] == scenario(toy, interventions=names[::-1])["outcomes"]
    assert not any("numberNeededToTreat" in outcome for outcome in mix["outcomes"])


@pytest.mark.parametrize(
    ("members", "field", "code"),
    [
        ({"interventions": ["drug", "placebo"]}, ".interventions[1]", "CONTRADICTORY"),
        ({"interventions": ["statin", "statin"]}, ".interventions[1]", "CONTRADICTORY"),
        ({"interventions": ["quit", "surgery"]}, ".interventions[1]", "CONTRADICTORY"),
        (
            {"interventions": ["surgery"], "set": {"arm": "drug"}},
            ".interventions[0]",
            "CONTRADICTORY",
        ),
        ({"set": {"pressure": 120}, "add": {"pressure": 1}}, ".add.pressure", "CONTRADICTORY"),
        ({"interventions": ["diet"]}, ".interventions[0]", "UNKNOWN_INTERVENTION"),
        ({"set": {"age": 40}}, ".set.age", "NOT_MODIFIABLE"),
        ({"set": {"bmi": 22}}, ".set.bmi", "NOT_MODIFIABLE"),
        ({"set": {"presure": 120}}, ".set.presure", "UNKNOWN_FEATURE"),
        ({"add": {"pressure": -150}}, ".add.pressure", "OUT_OF_RANGE"),
        ({"add": {"smoker": 1}}, ".add.smoker", "NOT_NUMERIC"),
        ({}, "", "EMPTY_SCENARIO"),
    ],
)
def test_an_impossible_scenario_is_refused(toy, members, field, code):
    assert refused(scenario, toy, **members) == [(f"scenarios[0]{field}", code)]


def test_an_intervention_whose_condition_fails_is_refused(toy):
    errors = refused(scenario, toy, TOY_PATIENT | {"diabetes": "no"}, interventions=["statin"])
    assert errors == [("scenarios[0].interventions[0]", "NOT_APPLICABLE")]


def test_a_gap_stays_a_gap_and_cannot_change(toy):
    patient = without(TOY_PATIENT, "creatinine")
    expected = toy.predict(patient | {"pressure": 90})
    np.testing.assert_allclose(
        risks(scenario(toy, patient, set={"pressure": 90})), risks(expected), atol=1e-6
    )
    assert refused(scenario, toy, patient, add={"creatinine": -0.1})[0][1] == "IMPUTED_FEATURE"


def test_changes_are_in_the_requests_units_and_warn_beyond_training(toy):
    patient, units = TOY_PATIENT | {"creatinine": 100}, {"creatinine": "umol/L"}
    (change,) = scenario(toy, patient, units, add={"creatinine": -20})["changes"]
    assert change["numericValue"] == pytest.approx(80 * 0.0113)
    warnings = by_name(scenario(toy, set={"pressure": 41})["warnings"], "code")
    assert warnings["OUTSIDE_TRAINING_RANGE"]["field"] == "scenarios[0].set.pressure"


def test_a_grid_holds_the_predictions_with_the_last_axis_fastest(toy):
    axes = [{"feature": "smoker"}, {"feature": "age", "values": [40, "60", 109]}]
    answer = toy.dependence(TOY_PATIENT, axes=axes)
    assert answer["axes"][0]["categories"] == ["no", "yes"]
    grid = [{"smoker": smoker, "age": age} for smoker in ("no", "yes") for age in (40, 60, 109)]
    expected = np.array([risks(toy.predict(TOY_PATIENT | point)) for point in grid])
    np.testing.assert_allclose(
        [curve["risks"] for curve in answer["curves"]], expected.T, atol=1e-6
    )
    assert answer["evidence"] == "ASSOCIATION"
    assert [warning["field"] for warning in answer["warnings"]] == ["axes[1].values"]


def test_default_axes_hold_only_values_that_a_request_could_send(demo):
    card = demo.card()
    for feature in card["features"]:
        answer = demo.dependence(card["example"], axes=[{"feature": feature["name"]}])
        values = answer["axes"][0].get("numericValues") or answer["axes"][0]["categories"]
        stated = demo.dependence(
            card["example"], axes=[{"feature": feature["name"], "values": values}]
        )
        is_bound = any(feature["name"] in rule["features"] for rule in card["rules"])
        assert (len(values) > 1 or is_bound) and stated == answer


@pytest.mark.parametrize(
    ("axes", "field"),
    [
        ([], "axes"),
        ([{"feature": "age"}] * 2, "axes[1].feature"),
        ([{"feature": "aeg"}], "axes[0].feature"),
        ([{"feature": "age", "values": [50, None]}], "axes[0].values[1]"),
        ([{"feature": name, "values": [50] * 51} for name in ("age", "pressure")], "axes"),
    ],
)
def test_a_bad_grid_is_refused(toy, axes, field):
    assert refused(toy.dependence, TOY_PATIENT, axes=axes)[0][0] == field


def test_a_numeric_curve_takes_one_pass_of_the_transformer(toy, monkeypatch):
    engine, passes = toy.predictor.engine, []
    graph = engine._graph
    monkeypatch.setattr(
        engine, "_graph", lambda *inputs: passes.append(len(inputs[1])) or graph(*inputs)
    )
    toy.dependence(TOY_PATIENT, axes=[{"feature": "age"}, {"feature": "pressure"}])
    assert passes == [1]
