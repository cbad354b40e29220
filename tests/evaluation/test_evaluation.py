"""evaluate, validate, their reports, and the papers' templates."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.answers import by_name, risks
from helpers.cohorts import TOY_PATIENT, mixed_frame, plain_spec, toy_frame

import acsrisk
from acsrisk.evaluation import contenders, protocol
from acsrisk.evaluation.baselines import BASELINES
from acsrisk.schemas.spec import read_spec
from acsrisk.workflows.train import train

HOSTILE = '<script>alert("$x^$")</script>'


def is_self_contained(page):
    return (
        "<svg" in page and "<script" not in page and not re.search(r'(src|href)="(?!#|data:)', page)
    )


def test_every_family_is_compared_on_the_same_folds(cohort_of, tmp_path):
    frame = mixed_frame(500)
    brief = {"folds": 2, "epochs": 6, "gap_steps": 30}
    spec = plain_spec(frame, training=brief, data={"subgroups": ["c0"]})
    spec = replace(
        spec, title=HOSTILE, features=(replace(spec.features[0], label=HOSTILE), *spec.features[1:])
    )
    score = frame.n0.where(frame.index >= 50).to_numpy()
    plan = protocol.Plan(
        checks=["loss", "imputation", "permutation"], retrainings=3, scores={"GRACE": score}
    )
    frame.loc[::7, "n2"] = None
    protocol.evaluate(spec, cohort_of(frame, spec), plan, [], tmp_path / "report")
    assert sorted(file.name for file in (tmp_path / "report").iterdir()) == [
        "report.html",
        "report.json",
    ]
    document = json.loads((tmp_path / "report" / "report.json").read_text())
    (outcome,) = document["outcomes"]
    models = by_name(outcome["models"])
    families = {*contenders.ARCHITECTURES, *BASELINES, "GRACE"}
    assert families < models.keys() and len(models) == len(families) + 2
    own = models["gated-tabtransformer"]["foldAuc"]["value"]
    for name in models.keys() - {"GRACE", "tabnet"}:
        assert (
            models[name]["foldAuc"]["value"] > 0.7
            and sum(models[name]["confusion"].values()) == 500
        )
        assert models[name]["aucDifference"]["value"] == pytest.approx(
            models[name]["foldAuc"]["value"] - own, abs=1e-3
        )
    assert models["GRACE"]["rows"] == 450 and models["GRACE"]["aucDifference"]["upper"] < 0
    shuffled, retrained = outcome["permutation"]
    assert shuffled["median"] == pytest.approx(0.5, abs=0.02) and shuffled["p"] < 0.001
    assert retrained["permutations"] == 3 and retrained["upper"] < retrained["observedAuc"]
    assert [group["group"] for group in outcome["subgroups"]] == ["a", "b", "c"]
    assert {line["feature"] for line in outcome["shap"][:4]} == {"n0", "n1", "c0", "c1"}
    assert np.diag(document["graph"]["edges"]).all() and len(document["trainingCurves"]) == 8
    assert is_self_contained((tmp_path / "report" / "report.html").read_text())


def test_an_interrupted_evaluation_resumes_with_the_same_result(cohort_of, tmp_path, monkeypatch):
    frame = mixed_frame(300)
    spec = plain_spec(frame, training={"folds": 2, "epochs": 2, "gap_steps": 5})
    cohort, plan = cohort_of(frame, spec), protocol.Plan(seeds=2, families=["logistic-regression"])
    calls = []

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return contenders.play_fold(*arguments)

    monkeypatch.setattr(protocol, "play_fold", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        protocol.evaluate(spec, cohort, plan, [], tmp_path / "resumed")
    protocol.evaluate(spec, cohort, plan, [], tmp_path / "resumed")
    assert len(calls) == 8 + 1
    protocol.evaluate(spec, cohort, plan, [], tmp_path / "whole")
    assert (tmp_path / "resumed" / "report.json").read_text() == (
        tmp_path / "whole" / "report.json"
    ).read_text()


def test_the_evaluate_command_prints_where_its_report_is(command, tmp_path):
    mixed_frame(300).assign(timi=lambda rows: rows.n0.round()).to_csv(
        tmp_path / "rows.csv", index=False
    )
    draft = command("init", "rows.csv", "--outcome", "event", "--without", "timi").stdout
    (tmp_path / "spec.toml").write_text(
        draft + "[training]\nfolds = 2\nepochs = 2\ngap_steps = 20\n"
    )
    done = command(
        "evaluate",
        "spec.toml",
        "rows.csv",
        "--report",
        "out",
        "--family",
        "svm",
        "--against",
        "timi",
    )
    assert "Evaluating" in done.stderr and "timi" in done.stderr and "timi" not in draft
    assert is_self_contained((tmp_path / done.stdout.strip()).read_text())


def test_training_leaves_a_report_that_agrees_with_the_card(toy, toy_bundle):
    document, card = json.loads((toy_bundle / "report.json").read_text()), toy.card()
    page = (toy_bundle / "report.html").read_text()
    assert (document["version"], document["digest"]) == (toy.version, toy.digest)
    assert document["date"] == card["release"]["date"] and toy.digest in page
    for outcome, stated, measured in zip(
        document["outcomes"], card["outcomes"], card["metrics"], strict=True
    ):
        (own,) = outcome["models"]
        assert own["metrics"]["auc"] == measured["auc"] and own["threshold"] == stated["threshold"]
        assert own["flaggedShare"] == pytest.approx(stated["flaggedShare"], abs=1e-3)
        assert outcome["partialForms"] == measured["partialForms"]
        assert own["overFolds"]["auc"]["folds"] == 3 and outcome["shap"]
    assert is_self_contained(page)


def test_validation_shows_a_shift_and_recalibration_corrects_it(command, toy, toy_bundle, tmp_path):
    shutil.copytree(toy_bundle.parent, tmp_path / "store" / "toy")
    elsewhere = toy_frame(4000, seed=3)
    elsewhere["months"] *= 2  # Half the hazard.
    elsewhere.to_csv(tmp_path / "new.csv", index=False)
    done = command("validate", "toy", "new.csv", "--models", "store", "--recalibrate")
    page, bundle = (tmp_path / line for line in done.stdout.splitlines())
    before = by_name(json.loads(page.with_suffix(".json").read_text())["outcomes"])["death24"]
    assert toy.digest in page.read_text() and "Risks are too high overall" in page.read_text()
    assert before["models"][0]["meanRisk"] > 1.4 * before["eventRate"]
    assert "is held" in done.stderr and "shifts the mean risk" in done.stderr
    corrected = acsrisk.load(bundle)
    after = by_name(corrected.card()["metrics"], "outcome")["death24"]
    assert corrected.version == 2 and after["meanRisk"] == pytest.approx(
        after["eventRate"], rel=0.05
    )
    assert corrected.digest in (bundle / "report.html").read_text()
    assert {file.name for file in bundle.iterdir()} == {file.name for file in toy_bundle.iterdir()}

    def odds_ratio(model):
        treated, control = (
            risks(model.predict(TOY_PATIENT | {"arm": arm}))[2] for arm in ("drug", "control")
        )
        return treated / (1 - treated) / (control / (1 - control))

    assert odds_ratio(corrected) == pytest.approx(odds_ratio(toy), rel=1e-3)
    assert risks(corrected.predict(TOY_PATIENT))[2] < 0.8 * risks(toy.predict(TOY_PATIENT))[2]


@pytest.mark.parametrize(("name", "features"), [("acs-mace", 108), ("chd-progression", 34)])
def test_a_papers_template_trains_on_a_cohort_of_its_shape(root, cohort_of, name, features):
    spec, rng, count = (
        read_spec(root / "examples" / f"{name}-template.toml"),
        np.random.default_rng(0),
        500,
    )
    spec = replace(
        spec,
        rules=(),  # Its values are drawn with no regard for them.
        network=replace(spec.network, blocks=1, heads=1),
        training=replace(
            spec.training,
            folds=2,
            epochs=8,
            learning_rate=0.01,
            pretrain_epochs=1,
            teachers=1,
            gap_steps=30,
        ),
    )
    frame = pd.DataFrame(
        {
            f.name: rng.choice(f.categories, count)
            if f.categories
            else rng.uniform(f.minimum, f.maximum, count).round(0 if f.integer else 1)
            for f in spec.features
        }
    )
    vitals = frame[["heartRate", "systolicBp", "diastolicBp"]]
    severe = (vitals / vitals.max()).sum(axis=1).to_numpy() > 1.75
    events = {
        outcome.column: (rng.random(count) < np.where(severe, 0.9, 0.03)) * 1
        for outcome in spec.outcomes
    }
    visits = {
        "patient": np.arange(count) // 2,
        "date": np.tile(["2022-01-05", "2022-03-01"], count // 2),
    }
    frame = frame.assign(
        **events, **visits, months=rng.uniform(0, np.where(severe, 14, 60)).round()
    )
    frame.loc[1::6, "ldlCholesterol"] = None
    manifest = train(spec, cohort_of(frame, spec), []).manifest
    assert len(manifest.spec.features) == features
    assert manifest.metrics[-1].auc.lower > 0.5
