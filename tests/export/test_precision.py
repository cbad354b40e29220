"""Reduced precision: chosen in the spec, measured, limited, and on the card."""

import dataclasses

import numpy as np
import onnx
import pytest
from helpers.cohorts import mixed_frame, plain_spec

import acsrisk
from acsrisk.inference.contributions import split_of
from acsrisk.inference.shapley.coalitions import Game
from acsrisk.inference.shapley.estimator import solve
from acsrisk.inference.shapley.split import solve_split
from acsrisk.schemas.settings import Precision
from acsrisk.store.bundle import read_bundle
from acsrisk.store.publish import publish
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.reader import read_table
from acsrisk.workflows.building import recalibrate_into, train_into
from acsrisk.workflows.candidate import with_reduced_precision
from acsrisk.workflows.release import Terms
from acsrisk.workflows.train import train


@pytest.fixture(scope="module", params=["gated-tabtransformer", "t2g-former"])
def trained(request, tmp_path_factory):
    file, frame = tmp_path_factory.mktemp("wide") / "cohort.csv", mixed_frame(300)
    frame["n2"] = (frame.n0 + frame.n2).round(3)
    frame.to_csv(file, index=False)
    network = {"architecture": request.param, "width": 64, "blocks": 1}
    spec = plain_spec(frame, network=network, training={"epochs": 2, "folds": 2, "gap_steps": 20})
    cohort = read_cohort(read_table(file), spec)[0]
    return train(spec, cohort, []), spec, cohort


@pytest.fixture
def publish_in(trained, tmp_path):
    def published(*precision):
        candidate, spec, cohort = trained
        stated = dataclasses.replace(candidate.manifest.spec, precision=Precision(*precision))
        manifest = dataclasses.replace(candidate.manifest, spec=stated)
        done = with_reduced_precision(
            dataclasses.replace(candidate, manifest=manifest), spec, cohort
        )
        return publish(done.manifest, done.weights, tmp_path)

    return published


def full_precision_risks(folder, rows):
    (folder / "reduced.onnx").unlink()
    model = acsrisk.load(folder, "cpu")
    assert model.card()["precision"]["inUse"] == "fp32"
    return model.predictor.risks(rows)


def test_it_is_never_the_default(toy, toy_bundle):
    assert toy.card()["precision"] == {"inUse": "fp32"}
    assert "reduced.onnx" not in read_bundle(toy_bundle).weights


def test_int8_serves_and_the_card_states_its_largest_change(publish_in, trained):
    folder, rows = publish_in("int8", 0.03), trained[2].rows
    model = acsrisk.load(folder, "cpu")
    stated, risks = model.card()["precision"], model.predictor.risks(rows)
    change = np.abs(risks - full_precision_risks(folder, rows)).max()
    assert (stated["inUse"], stated["limit"], stated["rows"]) == ("int8", 0.03, len(rows))
    assert 1e-5 < change == pytest.approx(stated["largestRiskChange"], rel=0.2)


def test_int8_ignores_batch_neighbours(publish_in, trained):
    folder, rows = publish_in("int8", 0.03), trained[2].rows[:40]
    kinds = {node.op_type for node in onnx.load(folder / "reduced.onnx").graph.node}
    assert "QuantizeLinear" in kinds and "DynamicQuantizeLinear" not in kinds
    risks = acsrisk.load(folder, "cpu").predictor.risks
    extreme = np.array([[1e6, -1e6, 1e6, 0, 1, 2]])
    alone = np.vstack([risks(row[None]) for row in rows])
    np.testing.assert_allclose(risks(np.vstack([extreme, rows]))[1:], alone, atol=1e-4)


def test_half_precision_is_measured_but_a_cpu_serves_fp32(publish_in):
    changes = {}
    for kind in ("fp16", "bf16"):
        folder = publish_in(kind, 0.03)
        onnx.checker.check_model(folder / "reduced.onnx", full_check=True)
        stated = acsrisk.load(folder, "cpu").card()["precision"]
        assert (stated["inUse"], stated["reduced"]) == ("fp32", kind)
        changes[kind] = stated["largestRiskChange"]
    assert 1e-6 < changes["fp16"] < changes["bf16"] / 2


@pytest.mark.parametrize("kind", ["fp16", "bf16"])
def test_half_precision_on_cuda_stays_within_its_limit(gpu, publish_in, trained, kind):
    folder, rows = publish_in(kind, 0.03), trained[2].rows
    model = acsrisk.load(folder, "cuda")
    assert model.card()["precision"]["inUse"] == kind
    assert np.abs(model.predictor.risks(rows) - full_precision_risks(folder, rows)).max() < 0.03


def test_past_its_limit_the_model_is_published_at_full_precision(publish_in):
    card = acsrisk.load(publish_in("int8", 1e-6), "cpu").card()
    assert card["precision"] == {"inUse": "fp32"}
    assert card["notes"][-1].startswith("Published at full precision, not in int8.")


def test_a_narrow_network_is_told_that_it_would_gain_nothing(tmp_path):
    frame, said = mixed_frame(300), []
    frame.to_csv(tmp_path / "cohort.csv", index=False)
    brief = {"folds": 2, "epochs": 1, "gap_steps": 5}
    spec = plain_spec(frame, training=brief, precision={"type": "int8"})
    train_into(tmp_path / "store", spec, tmp_path / "cohort.csv", Terms(), said.append)
    assert any("gain nothing" in line for line in said)


def test_recalibration_measures_it_again(publish_in, trained, tmp_path):
    first, said = acsrisk.load(publish_in("int8", 0.03), "cpu"), []
    cohort = trained[2]
    sicker = cohort[np.append(np.arange(len(cohort)), np.flatnonzero(cohort.labels[:, 0]))]
    second = acsrisk.load(recalibrate_into(tmp_path, first, sicker, Terms(), said.append), "cpu")
    before, after = (model.card()["precision"] for model in (first, second))
    assert after["inUse"] == "int8" and after["largestRiskChange"] != before["largestRiskChange"]
    assert any(line.startswith("int8 changes risks by at most") for line in said)


@pytest.mark.parametrize("precision", [None, "int8"])
def test_a_wide_network_is_explained_through_its_head(publish_in, trained, precision, tmp_path):
    candidate, spec, cohort = trained
    folder = (
        publish_in(precision, 0.03)
        if precision
        else publish(candidate.manifest, candidate.weights, tmp_path)
    )
    model = acsrisk.load(folder, "cpu")
    predictor, typical = model.predictor, model.predictor.encoder.imputer.typical
    row = cohort.rows[(cohort.rows != typical).sum(axis=1).argmax()]
    game = Game(lambda r: predictor.risks(r)[:, 0], row, typical[None], np.zeros(len(row), bool))
    found, true = solve_split(game, split_of(predictor, 0)), solve(game)
    assert true.exact and len(game.players) == len(spec.features) and found.rows < true.rows
    assert found.contributions.sum() == pytest.approx(true.risk - true.base_risk, abs=1e-6)
    missed = np.linalg.norm(found.contributions - true.contributions)
    assert missed < 0.08 * np.linalg.norm(true.contributions)
