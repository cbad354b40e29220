"""Tuned and down-sampled networks in `evaluate`."""

import json
import os
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers.answers import by_name
from helpers.cohorts import mixed_frame, plain_spec

from acsrisk import AcsriskError
from acsrisk.evaluation import cross_validation, protocol, tuning
from acsrisk.evaluation.contenders import Contender, line_up, play_fold
from acsrisk.evaluation.down_sampling import TRAINING_SAMPLES, significance_note
from acsrisk.evaluation.study import Study
from acsrisk.models.training import split_cohort
from acsrisk.schemas.cohort import Cohort

BRIEF = {"folds": 2, "epochs": 3, "gap_steps": 10, "forest_share": 0, "pretrain_epochs": 0}
OWN = "gated-tabtransformer"


def test_the_test_fold_never_informs_the_search(cohort_of, monkeypatch):
    frame = mixed_frame(300)
    spec = plain_spec(frame, training=BRIEF)
    cohort, own = cohort_of(frame, spec), np.arange(300) % 3 == 0
    judged, train_teacher = [], tuning.train_teacher

    def watched(spec, split, seed):
        assert not own[[*split.training.patients, *split.validation.patients]].any()
        teacher = train_teacher(spec, split, seed)
        judged.append(teacher.validation_loss)
        return teacher

    monkeypatch.setattr(tuning, "train_teacher", watched)
    contender = Contender("tuned", spec, tuned=True)
    result = play_fold(contender, cohort, own, 0, [0])
    names = list(tuning.candidates(spec))
    assert len(judged) == len(names) and result.choice == names[np.argmin(judged)] != names[0]
    untuned = Contender("as chosen", tuning.candidates(spec)[str(result.choice)])
    np.testing.assert_array_equal(result.logits, play_fold(untuned, cohort, own, 0, [0]).logits)

    other_test_fold = replace(
        cohort,
        rows=np.where(own[:, None], cohort.rows[::-1], cohort.rows),
        labels=np.where(own[:, None], 1 - cohort.labels, cohort.labels),
    )
    assert play_fold(contender, other_test_fold, own, 0, [0]).choice == result.choice
    assert judged[len(names) :] == judged[: len(names)]


def test_a_candidate_that_diverges_only_loses(cohort_of, monkeypatch):
    frame = mixed_frame(200)
    spec = plain_spec(frame, training=BRIEF)
    wild = replace(spec, training=replace(spec.training, learning_rate=1e30))
    monkeypatch.setattr(tuning, "candidates", lambda _: {"wild": wild, "calm": spec})
    assert tuning.tune(spec, split_cohort(spec, cohort_of(frame, spec), 0), 0) == ("calm", spec)


def test_only_the_specs_network_and_those_named_are_tuned():
    spec = plain_spec(mixed_frame(50))

    def tuned(names):
        return [c.name for c in line_up(spec, names, [], tuned=True)[0] if c.tuned]

    assert tuned([]) == [f"{OWN}, tuned"]
    assert tuned(["t2g-former", "svm"]) == [f"{OWN}, tuned", "t2g-former, tuned"]


@pytest.mark.parametrize(
    ("name", "patients", "events"),
    [
        ("half the patients", 100, 10),
        ("a quarter of the patients", 50, 5),
        ("a balanced sample", 40, 20),
    ],
)
def test_a_sample_keeps_each_patients_visits_together(name, patients, events):
    visits = np.arange(400)
    labels = (visits % 20 == 0)[:, None] * 1.0
    cohort = Cohort(np.zeros((400, 1)), labels, np.ones((400, 1)), visits // 2, visits)
    sample = TRAINING_SAMPLES[name](cohort, np.random.default_rng(0))
    assert (np.unique(sample.patients, return_counts=True)[1] == 2).all()
    assert (len(sample), sample.events[0]) == (2 * patients, events)


def test_down_sampled_and_tuned_networks_are_calibrated_on_whole_folds(cohort_of, tmp_path):
    frame = mixed_frame(2400)
    frame = frame[(frame.event == 0) | (frame.index % 3 == 0)]
    spec = plain_spec(frame, training=BRIEF | {"epochs": 4, "batch_size": 64})
    plan = protocol.Plan(families=[OWN], checks=["down-sampling"], tune=True)
    protocol.evaluate(spec, cohort_of(frame, spec), plan, [], tmp_path / "report")
    document = json.loads((tmp_path / "report" / "report.json").read_text())
    (outcome,) = document["outcomes"]
    models = by_name(outcome["models"])
    assert models.keys() == {OWN, f"{OWN}, tuned", *(f"{OWN}, on {s}" for s in TRAINING_SAMPLES)}
    for model in models.values():
        assert model["rows"] == len(frame) and model["foldAuc"]["value"] > 0.7
        assert model["meanRisk"] == pytest.approx(frame.event.mean(), rel=0.1)
        assert model["metrics"]["calibrationSlope"]["value"] == pytest.approx(1, abs=0.2)
    assert any(f"{OWN}, tuned, the inner splits of 2 folds chose" in n for n in document["notes"])
    assert document["notes"][-1].startswith("Down-sampling, event: among all")


def test_a_small_difference_loses_its_significance_in_a_sample_but_not_its_size(cohort_of):
    # Cohen's d is 0.1 and 0.9. The first is 3.2 standard errors among all, and 1.6 in a quarter.
    noise, event = np.random.default_rng(0).normal(size=2000).repeat(2), np.arange(4000) % 2
    frame = pd.DataFrame({"weak": noise - 0.1 * event, "strong": noise + 0.9 * event})
    frame = frame.assign(none=noise, event=event)
    spec = plain_spec(frame)
    model = SimpleNamespace(features=spec.features)
    note = significance_note(Study("", "", spec, cohort_of(frame, spec), [], model, [], []), 0)
    assert "2, 2 and 1 of the same features differ" in note
    effects = re.search(r"Cohen's d is (\S+), (\S+) and (\S+),", note).groups()
    assert list(map(float, effects)) == pytest.approx([0.5] * 3, abs=0.04)


def test_a_cohort_too_small_to_down_sample_is_refused(cohort_of, tmp_path):
    frame = mixed_frame(60)
    spec, plan = plain_spec(frame), protocol.Plan(checks=["down-sampling"])
    with pytest.raises(AcsriskError, match="a quarter of the cohort"):
        protocol.evaluate(spec, cohort_of(frame, spec), plan, [], tmp_path / "report")


def test_folds_in_processes_give_what_one_process_does(cohort_of, monkeypatch):
    frame = mixed_frame(500)
    spec = plain_spec(frame, training=BRIEF)
    cohort = cohort_of(frame, spec)
    _, alone = cross_validation.fit_with_folds(spec, cohort)
    monkeypatch.setattr(cross_validation, "cpu_quota", lambda: 2)
    _, shared = cross_validation.fit_with_folds(spec, cohort)
    assert os.getpid() not in cross_validation.side_by_side([os.getpid] * 2, spec, cohort)
    np.testing.assert_allclose(shared.risks(cohort.rows), alone.risks(cohort.rows), atol=1e-4)
