"""The command line, publishing, and the README."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from helpers.cohorts import QUICK, mixed_frame, plain_spec
from helpers.harness import ACSRISK, wait_for

import acsrisk
from acsrisk.export import graphs
from acsrisk.schemas.manifest import BundleError
from acsrisk.store import publish
from acsrisk.store.bundle import read_bundle
from acsrisk.workflows.building import train_into
from acsrisk.workflows.release import Terms


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def readme_blocks(root, language):
    return re.findall(rf"```{language}\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)


def test_the_readmes_request_gets_the_readmes_answer(root, demo_server):
    (request,) = (block for block in readme_blocks(root, "sh") if block.startswith("curl"))
    line = request.replace(":8000", f":{demo_server.port}")
    answer = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    shown = json.loads(readme_blocks(root, "json")[0])
    assert answer["outcomes"][0] == pytest.approx(shown["outcomes"][0], abs=1e-3)
    assert answer["imputed"] == shown["imputed"] and answer.keys() == shown.keys()


def test_the_readmes_python_runs_without_torch(root, tmp_path):
    check = "import sys; assert not {'torch', 'sklearn', 'pandas'} & sys.modules.keys()"
    script = f"{readme_blocks(root, 'python')[0]}\n{check}"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_the_readmes_commands_go_from_a_file_to_a_bundle(root, tmp_path, command):
    mixed_frame(400).rename(columns={"event": "mace"}).to_csv(tmp_path / "cohort.csv", index=False)
    (block,) = (block for block in readme_blocks(root, "sh") if "acsrisk init" in block)
    lines = [
        line.replace(".venv/bin/acsrisk", ACSRISK)
        for line in block.splitlines()
        if " serve" not in line
    ]
    # The owner's review of the draft, which here only shortens the training.
    brief = r"\n[training]\nfolds = 2\nteachers = 1\ngap_steps = 100\n"
    lines.insert(1, f"printf '{brief}' >> cohort.toml")
    done = subprocess.run(
        ["sh", "-ec", "\n".join(lines)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    bundle = tmp_path / done.stdout.strip()
    assert "Training on" in done.stderr and "AUC" in done.stderr
    assert (
        bundle.stat().st_mode & 0o055
        and acsrisk.load(bundle).card()["metrics"][0]["auc"]["value"] > 0.7
    )
    shutil.copytree(bundle, tmp_path / "candidate")
    verdict = command("verify", "candidate", "--models", bundle.parents[1]).stdout
    assert f"Version 2 of {bundle.parent.name} is the default" in verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("init rows.csv --outcome evnt", "The nearest name is event"),
        ("init rows.csv --outcome n0", "cannot be an outcome"),
        ("init broken.xlsx --outcome event", "Cannot read broken.xlsx"),
        ("train rows.csv rows.csv --into store", "is not TOML"),
        ("train rows.csv --into store", "Give SPEC and DATA"),
        ("train rows.csv --like nothing --into store", "no model named nothing"),
        ("verify .", "no manifest.json"),
        ("promote nothing 1 --models .", "no model named nothing"),
    ],
)
def test_a_mistake_gets_one_clear_message(command, tmp_path, arguments, message):
    mixed_frame(100).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "broken.xlsx").write_text("not a workbook")
    done = command(*arguments.split(), succeeds=False)
    assert message in done.stderr and not done.stdout


def test_a_broken_version_cannot_be_promoted(command, toy_bundle, tmp_path):
    shutil.copytree(toy_bundle, tmp_path / "toy" / "1")
    (tmp_path / "toy" / "1" / "model.onnx").write_bytes(b"partial")
    assert "checksum" in command("promote", "toy", 1, "--models", ".", succeeds=False).stderr
    assert not (tmp_path / "toy" / "promoted.json").exists()


def test_an_export_that_differs_from_the_network_is_not_published(tmp_path, monkeypatch):
    frame, traced = mixed_frame(200), graphs.to_torchscript
    frame.to_csv(tmp_path / "rows.csv", index=False)

    def drifted(model, example):
        model.calibrator.intercepts += 0.001
        content = traced(model, example)
        model.calibrator.intercepts -= 0.001
        return content

    monkeypatch.setattr(graphs, "to_torchscript", drifted)
    with pytest.raises(BundleError, match=r"model\.pt"):
        train_into(
            tmp_path / "store",
            plain_spec(frame, training={"epochs": 1}),
            tmp_path / "rows.csv",
            Terms(),
            print,
        )
    assert not (tmp_path / "store").exists()


def test_an_interrupted_publish_leaves_the_store_as_it_was(toy_bundle, tmp_path, monkeypatch):
    bundle = read_bundle(toy_bundle)
    assert [publish.publish(bundle.manifest, bundle.weights, tmp_path).name for _ in "12"] == [
        "1",
        "2",
    ]
    before = contents(tmp_path)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        publish.publish(bundle.manifest, bundle.weights, tmp_path)
    assert contents(tmp_path) == before


def test_a_terminated_training_run_leaves_no_store(command, tmp_path):
    mixed_frame(3000).to_csv(tmp_path / "rows.csv", index=False)
    spec = command("init", "rows.csv", "--outcome", "event").stdout + QUICK.replace(
        "folds = 3", "folds = 50"
    )
    (tmp_path / "spec.toml").write_text(spec)
    with (tmp_path / "log").open("w") as log:
        training = subprocess.Popen(
            [ACSRISK, "train", "spec.toml", "rows.csv", "--into", "store"], cwd=tmp_path, stderr=log
        )
    wait_for(lambda: "Training on" in (tmp_path / "log").read_text(), 60)
    training.terminate()
    assert training.wait(30) != 0 and not (tmp_path / "store").exists()
