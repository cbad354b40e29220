"""Preparation, calibration and what a trained model may and may not have learnt."""

import numpy as np
import pandas as pd
import pytest
from helpers.answers import by_name, risks
from helpers.cohorts import TOY_PATIENT, TOY_SPEC, mixed_frame, plain_spec, spec_from, toy_frame
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from acsrisk import AcsriskError
from acsrisk.evaluation.metrics import Scorer
from acsrisk.inference.runtime.engine import Engine
from acsrisk.models.calibration import calibrate
from acsrisk.models.fitting import fit
from acsrisk.models.preparation import prepare
from acsrisk.models.splits import assign_folds
from acsrisk.models.training import run
from acsrisk.patients.likeliest import Likeliest
from acsrisk.schemas.cohort import Cohort
from acsrisk.tables.cohort import by_horizon
from acsrisk.workflows.train import train


def cohort_from(labels, patients=None):
    labels, numbers = np.array(labels, float).reshape(len(labels), -1), np.arange(len(labels))
    patients = numbers if patients is None else np.array(patients)
    return Cohort(np.zeros((len(labels), 1)), labels, np.ones_like(labels), patients, numbers)


def served(candidate):
    return Engine(candidate.manifest, "model.onnx", candidate.weights["model.onnx"], "cpu", 1)


@pytest.mark.parametrize(("numeric", "categorical"), [(4, 0), (0, 4)])
@pytest.mark.parametrize(
    "network",
    [{}, {"architecture": "t2g-former"}, {"architecture": "t2g-former", "graph": "learned"}],
    ids=["gated", "correlation", "learned"],
)
def test_cohorts_of_one_kind_of_feature_train_and_export(cohort_of, network, numeric, categorical):
    frame = mixed_frame(500, numeric, categorical)
    brief = {"folds": 2, "gap_steps": 40}
    spec = plain_spec(frame, network=network | {"linear_skip": False}, training=brief)
    candidate = train(spec, cohort_of(frame, spec), [])
    assert candidate.manifest.metrics[0].auc.value > 0.68
    assert {"model.onnx", "model.pt"} <= candidate.weights.keys()


@pytest.mark.parametrize("architecture", ["gated-tabtransformer", "t2g-former"])
def test_paper_presets_train_and_export(cohort_of, architecture):
    frame = mixed_frame(150)
    network = {"architecture": architecture, "preset": "paper"}
    spec = plain_spec(
        frame,
        network=network,
        training={"folds": 2, "epochs": 1, "learning_rate": 1e-4, "gap_steps": 3},
    )
    candidate = train(spec, cohort_of(frame, spec), [])
    assert len(candidate.weights["model.onnx"]) > 500_000


def test_a_weighted_loss_still_gives_calibrated_risks(cohort_of):
    frame = mixed_frame(8000)
    frame = frame[(frame.event == 0) | (frame.index % 6 == 0)]
    spec = plain_spec(frame[:3000], training={"loss": "weighted", "folds": 2})
    fresh = cohort_of(frame[3000:], spec)
    risk = served(train(spec, cohort_of(frame[:3000], spec), [])).risks(fresh.rows)
    assert frame.event.mean() < 0.1
    assert risk.mean() == pytest.approx(fresh.labels.mean(), rel=0.2)


def test_risks_are_calibrated_on_new_censored_patients(toy, cohort_of):
    fresh = cohort_of(toy_frame(20_000, seed=1), spec_from(TOY_SPEC))
    risk = toy.predictor.risks(fresh.rows)
    observed = np.average(fresh.labels, axis=0, weights=fresh.weights)
    np.testing.assert_allclose(risk.mean(axis=0), observed, rtol=0.2)
    scores = Scorer(risk[:, 0], fresh.labels[:, 0], toy.predictor.thresholds[0])(
        fresh.weights[:, 0]
    )
    assert scores["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert scores["sensitivity"] == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("imputation", ["mice", "median"])
def test_missingness_alone_predicts_nothing(cohort_of, imputation):
    frame, rng = mixed_frame(2000, 4, 2), np.random.default_rng(1)
    frame["event"] = (rng.random(len(frame)) < 0.3).astype(int)
    frame.loc[frame.event == 1, ["n0", "c0"]] = None
    spec = plain_spec(frame, training={"imputation": imputation, "folds": 2})
    cohort = cohort_of(frame, spec)
    candidate = train(spec, cohort, [])
    risk = served(candidate).risks(cohort.rows)[:, 0]
    assert candidate.manifest.metrics[0].auc.value == pytest.approx(0.5, abs=0.05)
    assert abs(risk[frame.event == 1].mean() - risk[frame.event == 0].mean()) < 0.02


def test_the_same_seed_gives_the_same_network(cohort_of):
    frame = mixed_frame(200)
    spec = plain_spec(frame, training={"gap_steps": 10})
    cohort = cohort_of(frame, spec)
    first, again, other = (run(fit(spec, cohort, seed).network, cohort.rows) for seed in (1, 1, 2))
    np.testing.assert_allclose(first, again, atol=1e-6)
    assert np.abs(first - other).max() > 1e-3


def test_training_stops_when_validation_loss_does_not_fall(cohort_of):
    frame = mixed_frame(300)
    spec = plain_spec(frame, training={"epochs": 200})
    fitted = fit(spec, cohort_of(frame, spec), 0)
    assert np.argmin(fitted.losses, axis=0)[1] + 1 == fitted.epochs
    assert len(fitted.losses) == fitted.epochs + spec.training.patience < 200


def test_preparation_reports_each_drop_and_keeps_outliers(cohort_of):
    frame = mixed_frame(2000, 4, 1)
    frame = frame.assign(twin=frame.n0 * 2, sparse=frame.n1.where(frame.index < 900) ** 2, flat=1.0)
    frame.loc[0, "n2"] = 1e5
    frame.loc[1:3, ["n0", "n1", "n2", "twin"]] = None
    spec = plain_spec(frame)
    rows = cohort_of(frame, spec).rows
    prepared = prepare(spec, rows, np.random.default_rng(0))
    assert prepared.notes == [
        "Dropped twin: its correlation with n0 is 1.00.",
        "Dropped sparse: 55% of its values are missing.",
        "Dropped flat: it never varies.",
        "Dropped 3 rows with over 50% of the features missing.",
    ]
    assert prepared.usable(rows)[0]
    assert prepared.imputer.distributions[2].high < 5


def test_chained_equations_beat_the_median_and_give_real_values(cohort_of):
    rng = np.random.default_rng(0)
    level = rng.normal(size=2000)
    frame = pd.DataFrame(
        {
            "level": level,
            "dose": 50.0 * np.digitize(level + rng.normal(0, 0.5, 2000), [-0.5, 0.5]),
            "sign": np.where(level + rng.normal(0, 0.3, 2000) > 0, "up", "down"),
            "event": rng.integers(0, 2, 2000),
        }
    )
    wrong = {}
    for method in ("mice", "median"):
        spec = plain_spec(frame, training={"imputation": method})
        rows = cohort_of(frame, spec).rows
        shown = rows * [1, np.nan, np.nan]
        filled = Likeliest(prepare(spec, rows, rng).imputer).values(shown, np.isnan(shown))
        assert set(filled[:, 1]) <= {0, 50, 100}
        wrong[method] = (filled != rows)[:, 1:].mean(axis=0)
    assert (wrong["mice"] < 0.6 * wrong["median"]).all()


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1), st.integers(2, 6))
def test_a_patients_visits_share_a_fold(visits, folds):
    patients, labels = zip(*visits, strict=True)
    assigned = assign_folds(cohort_from(labels, patients), folds, np.random.default_rng(0))
    assert len(set(zip(patients, assigned, strict=True))) == len(set(patients))


def test_folds_share_out_the_rarest_events():
    labels = np.random.default_rng(0).random((1000, 2)) < [0.3, 0.02]
    folds = assign_folds(cohort_from(labels), 5, np.random.default_rng(0))
    assert np.ptp(np.bincount(folds, labels[:, 1])) <= 1


def test_a_censored_patient_is_not_a_negative():
    rng = np.random.default_rng(0)
    death, left = rng.exponential(30, 50_000), rng.exponential(15, 50_000)
    labels, weights = by_horizon((death < left) * 1.0, np.minimum(death, left), 12)
    assert not weights[(left < death) & (left < 12)].any()
    assert np.average(labels, weights=weights) == pytest.approx(1 - np.exp(-12 / 30), abs=0.01)


def test_an_outcome_with_few_events_shares_its_slope_and_is_marked(toy):
    rng = np.random.default_rng(0)
    logits = rng.normal([-1, -5, -5], 1, (4000, 3))
    truth = (logits - logits.mean(axis=0)) * [2, 0.2, 1] + logits.mean(axis=0)
    cohort = cohort_from(rng.random(logits.shape) < 1 / (1 + np.exp(-truth)))
    slopes = calibrate(logits, cohort, []).slopes
    assert slopes[0] == pytest.approx(2, abs=0.2)
    assert slopes[1] == slopes[2] > 1.4
    for measured in toy.card()["metrics"]:
        assert measured["lowEvidence"] == (measured["events"] < 100)
    assert by_name(toy.card()["outcomes"])["stroke"]["lowEvidence"]


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    risk, weights = rng.uniform(0.05, 0.95, 500).round(1).clip(0.05, 0.95), rng.uniform(0.5, 2, 500)
    labels = (rng.random(500) < risk) * 1.0
    scores = Scorer(risk, labels, 0.4)(weights)
    for name, reference, predicted in (
        ("auc", sklearn_metrics.roc_auc_score, risk),
        ("average_precision", sklearn_metrics.average_precision_score, risk),
        ("brier_score", sklearn_metrics.brier_score_loss, risk),
        ("sensitivity", sklearn_metrics.recall_score, risk >= 0.4),
        ("precision", sklearn_metrics.precision_score, risk >= 0.4),
    ):
        assert scores[name] == pytest.approx(reference(labels, predicted, sample_weight=weights))


def test_too_few_events_stop_training(cohort_of):
    frame = mixed_frame(100).assign(event=[1] * 4 + [0] * 96)
    with pytest.raises(AcsriskError, match="event has 4 patients with the event"):
        train(plain_spec(frame), cohort_of(frame, plain_spec(frame)), [])


def test_a_feature_that_responds_the_wrong_way_is_not_offered(toy):
    card = toy.card()
    assert not by_name(card["features"])["bmi"]["modifiable"]
    assert by_name(card["features"])["pressure"]["modifiable"]
    assert "diet" not in by_name(card["interventions"])
    assert any(note.startswith("bmi is not offered") for note in card["notes"])


def test_a_category_never_seen_gets_a_warning_and_no_random_embedding(toy):
    unseen, commonest = (toy.predict(TOY_PATIENT | {"killip": killip}) for killip in (4, 1))
    assert unseen["warnings"][0]["field"] == "features.killip"
    np.testing.assert_array_equal(risks(unseen), risks(commonest))
