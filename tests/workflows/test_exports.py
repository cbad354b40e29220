"""What each library exports by default, drafted with `init --weights` and packed."""

import json
import os
import pickle
import subprocess
import tomllib
import zipfile
from unittest.mock import patch

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import rtdl_revisiting_models as rtdl
import tabm
import tomli_w
import torch
import xgboost
from click.testing import CliRunner
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from torch import nn

import acsrisk
from acsrisk import AcsriskError
from acsrisk.cli import acsrisk as command_line
from acsrisk.export.foreign.knots import Curves
from acsrisk.schemas.foreign import Knots

pytestmark = pytest.mark.filterwarnings("ignore")
COLUMNS = {"age": "age", "heart rate": "heart_rate", "site": "site", "killip": "killip"}
NUMBERS = ["age", "heart rate", "killip"]


def cohort(gaps=False, count=500):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.normal(60, 10, count).round(),
            "heart rate": rng.normal(80, 15, count).round(1),
            "site": rng.choice(["front", "Side", "back"], count),
            "killip": rng.integers(1, 5, count),
        }
    )
    unmeasured = rng.random(count) < 0.3 * gaps
    score = (rows.age - 60) / 10 + (rows.site == "front") + rows.killip / 2 - 2 * unmeasured - 2
    rows.loc[unmeasured, "heart rate"] = np.nan
    return rows.assign(died=(rng.random(count) < 1 / (1 + np.exp(-score))).astype(int))


def site_codes(rows):
    return rows.site.astype("category").cat.codes


def as_numbers(rows):
    return rows[list(COLUMNS)].assign(site=site_codes(rows))


def tensors(rows):
    numbers = torch.tensor(rows[NUMBERS].to_numpy()).float()
    return numbers, torch.tensor(site_codes(rows).to_numpy(int))[:, None]


@pytest.fixture
def owner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    return Owner(tmp_path)


class Owner:
    def __init__(self, folder):
        self.folder = folder

    def draft(self, rows, own, weights):
        self.rows = rows.assign(p=own)
        self.rows.to_csv("rows.csv", index=False)
        line = ["init", "rows.csv", "--outcome", "died", "--weights", weights]
        done = CliRunner().invoke(command_line, line, catch_exceptions=False)
        self.spec = tomllib.loads(done.stdout)

    def state(self, rows, own, **layout):
        """For a live module, which has no file to draft from."""
        self.rows = rows.assign(p=own)
        self.rows.to_csv("rows.csv", index=False)
        done = CliRunner().invoke(
            command_line, ["init", "rows.csv", "--outcome", "died", "--without", "p"]
        )
        killip = {"killip": {str(level): level for level in range(1, 5)}}
        self.spec = tomllib.loads(done.stdout)
        self.spec["weights"] = {"predictions": "p", "output": "logit", "values": killip} | layout

    def pack(self, weights, transformer=None, **layout):
        spec = self.spec | {"weights": self.spec["weights"] | layout}
        (self.folder / "spec.toml").write_text(tomli_w.dumps(spec))
        self.bundle = acsrisk.pack(
            weights, "spec.toml", "rows.csv", "store", transformer=transformer
        )
        return acsrisk.load(self.bundle)

    def patients(self):
        named = self.rows[list(COLUMNS)].rename(columns=COLUMNS).astype(object)
        return named.where(named.notna(), None).to_dict("records")

    def served(self, model):
        results = model.predict_batch([{"features": p} for p in self.patients()])["results"]
        return np.array([result["outcomes"][0]["risk"] for result in results])

    def check(self, model):
        """The owner's own risks, on every route."""
        assert model.engine == "onnxruntime", model.card()["notes"]
        np.testing.assert_allclose(self.served(model), self.rows.p, atol=2e-5)
        position = int(self.rows["heart rate"].isna().to_numpy().argmax())
        patient, risk = self.patients()[position], pytest.approx(self.rows.p[position], abs=2e-5)
        explained = model.attributions(patient)
        total = sum(line["contribution"] for line in explained["attributions"])
        assert explained["risk"] == risk == explained["baseRisk"] + total
        curve = model.dependence(patient, axes=[{"feature": "age", "values": [50, patient["age"]]}])
        assert curve["curves"][0]["risks"][1] == risk
        assert model.uncertainty(patient)["outcomes"][0]["risk"] == risk
        assert model.scenarios(patient)["outcomes"][0]["risk"] == risk


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """It takes seconds, and test_pack.py checks it."""
    monkeypatch.setattr("acsrisk.workflows.pack._study", lambda *_: None)


def ft_transformer(cardinalities):
    shape = {"n_blocks": 1, "d_block": 8, "attention_n_heads": 2, "ffn_d_hidden_multiplier": 1}
    dropouts = {"attention_dropout": 0.1, "ffn_dropout": 0.1, "residual_dropout": 0}
    width = 4 - len(cardinalities)
    network = rtdl.FTTransformer(
        n_cont_features=width, cat_cardinalities=cardinalities, d_out=1, **shape, **dropouts
    )
    network.cont_embeddings.weight.data /= 50
    return network.eval()


@pytest.mark.parametrize("file", ["model.onnx", "model.pt2", "model.pt"])
def test_a_network_that_fixes_its_batch_size_serves_any(owner, file):
    rows, network = cohort(), ft_transformer([3])
    example = tuple(tensor[:5].clone() for tensor in tensors(cohort()))
    if file == "model.onnx":
        torch.onnx.export(network, example, file)
    elif file == "model.pt2":
        torch.export.save(torch.export.export(network, example), file)
    else:
        torch.jit.trace(network, example).save(file)
    owner.draft(rows, network(*tensors(rows)).sigmoid().detach()[:, 0], file)
    if file == "model.pt":  # TorchScript does not say how wide its inputs are.
        numbers, categories = owner.spec["weights"]["inputs"]
        numbers["features"].append(categories["features"].pop())
        owner.spec["weights"]["values"] = {"killip": {str(n): n for n in range(1, 5)}}
    owner.check(owner.pack(file))
    assert b"site-packages" not in (owner.bundle / "model.onnx").read_bytes()


@pytest.mark.parametrize("form", ["module", "program", "program's module"])
def test_a_live_network_may_take_none_for_its_categories(owner, form):
    rows, network = cohort(), ft_transformer([])
    numbers = torch.tensor(as_numbers(rows).to_numpy()).float()
    owner.state(rows, network(numbers, None).sigmoid().detach()[:, 0])
    if form != "module":
        network = torch.export.export(network, (numbers[:3].clone(), None))
    owner.check(owner.pack(network.module() if form == "program's module" else network))


class WithDiagonal(nn.Module):
    """Scores the relations between features as the first T2G-Former's code does."""

    def __init__(self):
        super().__init__()
        self.tokens, self.relation = nn.Parameter(torch.randn(4, 6)), nn.Parameter(torch.randn(6))

    def forward(self, x):
        tokens = x[..., None] / 60 * self.tokens
        scores = tokens @ torch.diag_embed(self.relation) @ tokens.transpose(1, 2)
        return scores.reshape(len(x), -1).mean(1)


def test_tabm_from_a_file(owner):
    rows = cohort()
    network = tabm.TabM.make(
        n_num_features=3, cat_cardinalities=[3], d_out=1, d_block=8, k=4
    ).eval()
    torch.onnx.export(network, tuple(tensor[:2].clone() for tensor in tensors(rows)), "model.onnx")
    owner.draft(rows, network(*tensors(rows)).sigmoid().mean(1).detach()[:, 0], "model.onnx")
    owner.check(owner.pack("model.onnx"))


def test_operators_that_only_the_current_exporter_knows_become_onnx(owner, capfd):
    rows, network = cohort(), WithDiagonal()
    owner.state(rows, network(torch.tensor(as_numbers(rows).to_numpy()).float()).sigmoid().detach())
    owner.check(owner.pack(network))
    assert "aten::" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_ensemble_behind_a_quantile_transformer(owner, dtype):
    rows = cohort()
    numbers = rows[NUMBERS].astype(dtype)
    fitted = QuantileTransformer(n_quantiles=100, output_distribution="normal").fit(numbers[:300])
    network = tabm.TabM.make(
        n_num_features=3, cat_cardinalities=[3], d_out=1, d_block=8, k=4
    ).eval()
    members = network(torch.tensor(fitted.transform(numbers)).float(), tensors(rows)[1])
    inputs = [{"features": ["age", "heart_rate", "killip"]}, {"features": "site", "type": "int64"}]
    owner.state(rows, members.sigmoid().mean(1).detach()[:, 0], inputs=inputs)
    owner.check(owner.pack(network, transformer=fitted))


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_knots_give_what_scikit_learn_does_at_ties_ends_and_gaps(distribution):
    rng = np.random.default_rng(0)
    columns = np.column_stack([rng.poisson(2, 400), rng.lognormal(size=400).round(1), np.ones(400)])
    fitted = QuantileTransformer(n_quantiles=64, output_distribution=distribution).fit(columns)
    values = np.vstack([columns, columns + 0.05, [[-5] * 3, [99] * 3, [np.nan] * 3]])
    curves = Curves(
        [Knots(tuple(at), normal=distribution == "normal") for at in fitted.quantiles_.T]
    )
    np.testing.assert_allclose(
        curves(torch.tensor(values))[:, :2], fitted.transform(values)[:, :2], atol=1e-5
    )


def import_skl2onnx():
    """Its 1.20 imports two classes that scikit-learn 1.10 has dropped, and that no test uses."""
    names = "PassiveAggressiveClassifier", "PassiveAggressiveRegressor"
    placeholders = {name: type(name, (), {}) for name in names}
    with patch.multiple("sklearn.linear_model", create=True, **placeholders):
        import skl2onnx
    return skl2onnx


def exported_pipeline(owner, classifier):
    rows = cohort(gaps=True).assign(ward=lambda frame: frame.index % 7 * 1.5)
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["age", "heart rate"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["site", "killip"]),
    )
    inputs = rows[list(COLUMNS)]
    pipeline = make_pipeline(steps, classifier).fit(inputs, rows.died)
    onnx.save(import_skl2onnx().to_onnx(pipeline, inputs[:1]), "model.onnx")
    owner.draft(rows, pipeline.predict_proba(inputs)[:, 1], "model.onnx")


def test_a_scikit_learn_pipeline_with_named_inputs_strings_and_zipmap(owner):
    exported_pipeline(owner, LogisticRegression())
    owner.check(owner.pack("model.onnx"))


def test_numbers_on_a_trees_split_are_noted_if_few_and_named_if_many(owner):
    exported_pipeline(owner, RandomForestClassifier(10, max_depth=4, random_state=0))
    model = owner.pack("model.onnx")
    tipped = (np.abs(owner.served(model) - owner.rows.p) > 1e-4).sum()
    assert any(note.startswith(f"{tipped} rows have a number on") for note in model.card()["notes"])
    exported_pipeline(owner, RandomForestClassifier(60, random_state=0))
    with pytest.raises(AcsriskError, match="no scaler before the trees"):
        owner.pack("model.onnx")


def boosted(owner, rows, inputs):
    trees = lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(inputs, rows.died)
    taken = [("x", FloatTensorType([None, inputs.shape[1]]))]
    onnx.save(onnxmltools.convert_lightgbm(trees, initial_types=taken), "model.onnx")
    owner.draft(rows, trees.predict_proba(inputs)[:, 1], "model.onnx")
    return trees


def test_trees_that_take_gaps_get_those_that_they_were_shown_to_take(owner):
    rows = cohort(gaps=True)
    trees = boosted(owner, rows, as_numbers(rows))
    model = owner.pack("model.onnx")
    owner.check(model)
    assert any(
        "heart_rate" in n and "Missingness is then a predictor" in n for n in model.card()["notes"]
    )

    # No row lacked age, so LightGBM would read NaN there as a newborn's 0.
    patient = {"site": "front", "killip": 3}
    ages = pd.DataFrame({"age": rows.age, "heart rate": np.nan, "site": 2, "killip": 3})
    expected = trees.predict_proba(ages)[:, 1].mean()
    assert model.predict(patient)["outcomes"][0]["risk"] == pytest.approx(expected, abs=0.03)
    assert abs(trees.predict_proba(ages.assign(age=np.nan))[0, 1] - expected) > 0.1


@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_the_other_boosters_keep_their_gaps_too(owner, library):
    rows = cohort(gaps=True)
    inputs = as_numbers(rows).to_numpy()
    if library == "xgboost":
        trees = xgboost.XGBClassifier(n_estimators=10, n_jobs=1).fit(inputs, rows.died)
        taken = [("x", FloatTensorType([None, 4]))]
        onnx.save(onnxmltools.convert_xgboost(trees, initial_types=taken), "model.onnx")
    else:
        trees = catboost.CatBoostClassifier(10, verbose=0, thread_count=1).fit(inputs, rows.died)
        trees.save_model("model.onnx", format="onnx")
    owner.draft(rows, trees.predict_proba(inputs)[:, 1], "model.onnx")
    owner.check(owner.pack("model.onnx"))


def test_gaps_that_the_owner_filled_are_served_so_once_stated(owner, capsys):
    rows = cohort(gaps=True)
    boosted(owner, rows, pd.get_dummies(rows[list(COLUMNS)].fillna(150)))
    averaged = owner.served(owner.pack("model.onnx"))
    large = (np.abs(averaged - owner.rows.p) > 0.05).sum()
    said = capsys.readouterr().err
    assert f"for {rows['heart rate'].isna().sum()} incomplete rows" in said
    assert (
        int(said.split("by over 0.05 in ")[1].split()[0]) == pytest.approx(large, abs=5)
        and large > 50
    )
    with pytest.raises(AcsriskError, match="Check fill"):
        owner.pack("model.onnx", fill={"heart_rate": 60})
    owner.check(owner.pack("model.onnx", fill={"heart_rate": 150}))


def test_a_mismatch_names_the_feature_that_explains_it(owner):
    rows = cohort()
    boosted(owner, rows, as_numbers(rows))
    values = owner.spec["weights"]["values"] | {"site": {"Side": 0, "back": 2, "front": 1}}
    with pytest.raises(AcsriskError, match="follow site: only rows where it is back or front"):
        owner.pack("model.onnx", values=values)
    with pytest.raises(AcsriskError, match="follow age"):
        owner.pack("model.onnx", centre={"age": 60})
    with pytest.raises(AcsriskError, match="event_class"):
        owner.pack("model.onnx", event_class=0)


def test_pytorch_tabular_exported_in_an_environment_of_its_own(owner, root):
    if not (python := os.environ.get("PYTORCH_TABULAR_PYTHON")):
        pytest.skip("needs pytorch_tabular: set PYTORCH_TABULAR_PYTHON")
    cohort().to_csv("rows.csv", index=False)
    subprocess.run([python, "-P", root / "tests/helpers/pytorch_tabular_export.py"], check=True)
    rows, learned = (
        pd.read_csv("rows.csv"),
        json.loads((owner.folder / "preparation.json").read_text()),
    )
    owner.draft(rows, rows.p, "model.pt2")
    scaling = {
        part: dict(zip(["age", "heart_rate", "killip"], learned[part], strict=True))
        for part in ("centre", "scale")
    }
    values = owner.spec["weights"]["values"] | {"site": learned["site"]}
    owner.check(owner.pack("model.pt2", values=values, **scaling))


class TakesADict(nn.Module):
    def forward(self, batch):
        logits = batch["continuous"].sum(1) / 50 + batch["categorical"][:, 0] - 4
        return {"features": batch["continuous"], "logits": logits}


def test_a_live_network_may_take_and_give_dicts(owner):
    rows, network = cohort(), TakesADict()
    batch = dict(zip(["continuous", "categorical"], tensors(rows), strict=True))
    inputs = [
        {"name": "categorical", "features": "site", "type": "int64"},
        {"name": "continuous", "features": ["age", "heart_rate", "killip"]},
    ]
    owner.state(rows, network(batch)["logits"].sigmoid(), inputs=inputs)
    owner.check(owner.pack(network))


class LeavesAMark:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_file_without_its_graph_or_parameters_says_what_to_export(owner):
    rows, network = cohort(), nn.Sequential(nn.Linear(4, 300), nn.Linear(300, 1)).eval()
    numbers = torch.tensor(as_numbers(rows).to_numpy()).float()
    owner.state(rows, network(numbers).sigmoid().detach()[:, 0])
    torch.onnx.export(network, (numbers[:2],), "model.onnx")
    os.remove("model.onnx.data")
    torch.save({"state_dict": network.state_dict(), "hook": LeavesAMark()}, "last.ckpt")
    (owner.folder / "model.pkl").write_bytes(pickle.dumps(LeavesAMark()))
    for file, message in {
        "model.onnx": r"in model\.onnx\.data, which is missing.*external_data=False",
        "last.ckpt": r"not the network's code.*torch\.onnx\.export",
        "model.pkl": r"never loaded.*skl2onnx\.to_onnx",
    }.items():
        with pytest.raises(AcsriskError, match=message):
            owner.pack(file)

    torch.export.save(torch.export.export(network, (numbers[:2],)), "plain.pt2")
    with zipfile.ZipFile("plain.pt2") as plain, zipfile.ZipFile("model.pt2", "w") as marked:
        for name in plain.namelist():
            source = (owner.folder / "last.ckpt").read_bytes()
            marked.writestr(name, source if "sample_inputs" in name else plain.read(name))
    owner.check(owner.pack("model.pt2"))
    assert not (owner.folder / "unpickled").exists()
