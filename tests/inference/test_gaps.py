"""Risks for partly filled forms: in one pass (format 2), and by draws (format 1)."""

import itertools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers.answers import by_name, refused, risks, without
from helpers.cohorts import TOY_PATIENT

import acsrisk

STORED = Path(__file__).parents[1] / "stored"
PARTIAL = without(TOY_PATIENT, "creatinine", "troponin", "killip", "diabetes")
AT_THE_DOOR = {"age": 71, "killipClass": "II", "systolicBp": 105, "heartRate": 96}


@pytest.fixture(scope="module", params=["format-1", "format-2"])
def stored(request):
    return acsrisk.load(STORED / request.param / "toy")


@pytest.fixture(scope="module")
def stemi():
    return acsrisk.load(acsrisk.DEMO_MODELS / "stemi-30d")


def test_a_gap_gives_the_mean_of_the_risks_that_it_could_have_had(stored):
    """In the toy cohort these two depend on nothing else, and their shares are known."""
    shares = {"1": 0.7, "2": 0.2, "3": 0.1}
    expected = sum(
        share / 2 * risks(stored.predict(TOY_PATIENT | {"killip": killip, "smoker": smoker}))
        for (killip, share), smoker in itertools.product(shares.items(), ("no", "yes"))
    )
    found = risks(stored.predict(without(TOY_PATIENT, "killip", "smoker")))
    np.testing.assert_allclose(found, expected, rtol=0.06)


def test_hiding_half_of_each_form_keeps_the_mean_risk(demo):
    rng = np.random.default_rng(0)
    rows = demo.predictor.encoder.imputer.synthesise(4000, rng)
    halves = np.where(rng.random(rows.shape) < 0.5, np.nan, rows)
    whole, half = (demo.predictor.risks(own).mean(axis=0) for own in (rows, halves))
    np.testing.assert_allclose(half, whole, rtol=0.1)


def test_the_onnx_file_alone_takes_gaps(stemi):
    card, file = stemi.card(), acsrisk.DEMO_MODELS / "stemi-30d" / "1" / "model.onnx"
    row = [
        f["categories"].index(value) if isinstance(value, str) else value
        for f in card["features"]
        for value in [AT_THE_DOOR.get(f["name"], np.nan)]
    ]
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    (found,) = session.run(None, {"features": np.array([row], np.float32)})
    assert card["takesGaps"]
    np.testing.assert_allclose(found[0], risks(stemi.predict(AT_THE_DOOR)), atol=1e-5)


def test_the_facts_known_at_the_door_get_a_risk_and_a_warning(stemi):
    answer = stemi.predict(AT_THE_DOOR)
    assert [(w["field"], w["code"]) for w in answer["warnings"]] == [("features", "THIN_FORM")]
    assert len(answer["imputed"]) == 12 and 0.1 < risks(answer)[0] < 0.4


def test_a_risk_with_gaps_repeats_whatever_else_is_in_the_batch(stored):
    others = [without(TOY_PATIENT, name) for name in ("sex", "pressure", "bmi")] + [TOY_PATIENT]
    patients = [{"features": own} for own in [*others, PARTIAL] * 40]
    results = stored.predict_batch(patients)["results"]
    for patient, result in zip(patients[-5:], results[-5:], strict=True):
        np.testing.assert_allclose(risks(result), risks(stored.predict(**patient)), atol=1e-6)


def test_only_a_model_that_draws_is_scheduled_as_slower_for_gaps(stored):
    model = acsrisk.load(STORED / f"format-{1 + stored.card()['takesGaps']}" / "toy")
    before = model.patient_seconds
    model.predict(PARTIAL)
    assert (model.patient_seconds > 4 * before) != model.card()["takesGaps"]


def test_every_route_gives_the_same_risk(stored):
    expected = risks(stored.predict(PARTIAL))
    curves = stored.dependence(PARTIAL, axes=[{"feature": "age", "values": [50, 70]}])
    for answer in (stored.scenarios(PARTIAL), stored.uncertainty(PARTIAL), curves):
        np.testing.assert_allclose(risks(answer), expected, atol=1e-6)
    np.testing.assert_allclose([c["risks"][1] for c in curves["curves"]], expected, atol=1e-6)
    assert stored.attributions(PARTIAL)["risk"] == pytest.approx(expected[0], abs=1e-6)


@pytest.mark.parametrize(
    "members",
    [{}, {"reference": "COHORT"}, {"referenceFeatures": without(TOY_PATIENT, "killip", "smoker")}],
    ids=["typical", "cohort", "with gaps too"],
)
def test_attributions_with_gaps_add_up(stored, members):
    answer = stored.attributions(PARTIAL, **members)
    total = sum(line["contribution"] for line in answer["attributions"])
    assert total == pytest.approx(answer["risk"] - answer["baseRisk"], abs=1e-6)
    assert not answer["exact"] and by_name(answer["attributions"], "feature")["killip"]["imputed"]
    if reference := members.get("referenceFeatures"):
        assert answer["baseRisk"] == pytest.approx(risks(stored.predict(reference))[0], abs=1e-6)


def test_an_unmeasured_risk_factor_counts_for_what_it_could_be(stored):
    answer = stored.attributions(without(TOY_PATIENT, "killip", "sex"))
    sizes = {line["feature"]: line["contribution"] for line in answer["attributions"]}
    assert sizes["killip"] > 0.02 > abs(sizes["sex"])


def test_attributions_take_no_more_rows_for_gaps(demo, monkeypatch):
    engine, counts, rng = demo.predictor.engine, [], np.random.default_rng(0)
    run = engine.risks
    monkeypatch.setattr(engine, "risks", lambda rows: counts.append(len(rows)) or run(rows))
    features, spent = demo.predictor.spec.features, []
    rows = demo.predictor.encoder.imputer.synthesise(20, rng)
    for hidden in (0, 0.4):
        for row in rows:
            pairs = zip(features, row, strict=True)
            demo.attributions(
                {f.name: f.decode(v) for f, v in pairs if f.required or rng.random() >= hidden}
            )
        spent.append(sum(counts))
        counts.clear()
    assert spent[1] <= spent[0]


def test_the_range_is_that_of_the_risks_a_gap_could_give(stored):
    by_class = [risks(stored.predict(TOY_PATIENT | {"killip": killip})) for killip in "123"]
    patient = without(TOY_PATIENT, "killip")
    answer = stored.uncertainty(patient)
    for index, outcome in enumerate(answer["outcomes"]):
        assert outcome["low"] == pytest.approx(by_class[0][index], abs=1e-6)
        assert by_class[1][index] - 1e-6 <= outcome["high"] <= by_class[2][index] + 1e-6
    assert answer["measureNext"] == [{"feature": "killip", "share": 1}]
    assert answer == stored.uncertainty(patient)


def test_the_chance_of_high_risk_is_that_of_the_values_that_cross_the_threshold(stored):
    def flags(patient):
        return [
            stored.predict(patient | {"smoker": s})["outcomes"][0]["highRisk"]
            for s in ("no", "yes")
        ]

    usual = without(TOY_PATIENT, "smoker") | {
        "pressure": 135,
        "creatinine": 1,
        "troponin": 1,
        "killip": "1",
    }
    patients = (usual | {"age": age} for age in range(75, 40, -1))
    borderline = next(patient for patient in patients if flags(patient) == [False, True])
    chance = stored.uncertainty(borderline)["outcomes"][0]["chanceHighRisk"]
    assert chance == pytest.approx(0.5, abs=0.06)


def test_what_moves_the_risk_most_is_to_be_measured_first(stored):
    advice = stored.uncertainty(without(TOY_PATIENT, "sex", "vessels", "killip"))["measureNext"]
    shares = [line["share"] for line in advice]
    assert advice[0]["feature"] == "killip" and shares[0] > 0.7
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)


def test_a_complete_patient_has_no_range_and_nothing_to_measure(stored):
    answer = stored.uncertainty(TOY_PATIENT)
    assert answer["measureNext"] == []
    for outcome in answer["outcomes"]:
        assert outcome["low"] == outcome["risk"] == outcome["high"]
        assert outcome["chanceHighRisk"] == outcome["highRisk"]
    assert refused(stored.uncertainty, PARTIAL, outcome="deth") == [("outcome", "UNKNOWN_OUTCOME")]


def test_primary_pci_has_one_risk_whichever_drug_was_not_given(stemi):
    arms = [{}, *({"thrombolytic": arm} for arm in ("streptokinase", "streptokinase+tPA", "tPA"))]
    answers = [stemi.scenarios(AT_THE_DOOR | arm) for arm in arms]
    with_tpa = risks(answers[-1])[0]
    widths = []
    for answer in answers:
        pci = by_name(answer["scenarios"])["primaryPci"]
        (death,) = pci["outcomes"]
        assert death["risk"] / (1 - death["risk"]) == pytest.approx(
            0.63 * with_tpa / (1 - with_tpa), rel=1e-4
        )
        assert death["riskDifference"] == pytest.approx(death["risk"] - risks(answer)[0])
        assert pci["startsFrom"] == [{"feature": "thrombolytic", "category": "tPA"}]
        widths.append(np.ptp(list(death["riskDifferenceInterval"].values())))
    assert min(widths[:3]) > widths[3]
    assert risks(answers[3]) < risks(answers[0]) < risks(answers[1])


def test_ldl_lowering_needs_cholesterol_to_lower():
    model = acsrisk.load(acsrisk.DEMO_MODELS / "chd-horizon")
    patient = model.card()["example"] | {"totalCholesterol": 110, "hdlCholesterol": 40}
    skipped = by_name(model.scenarios(patient)["notApplicable"])
    assert skipped["ldlLowering"]["code"] == "NOT_APPLICABLE"
