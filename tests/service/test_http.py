"""The contract. `client` asks a real server; `app_with` is for what must be set up inside."""

import json
import logging
import re

import numpy as np
import pytest
import yaml
from helpers.answers import without
from helpers.cohorts import TOY_PATIENT
from helpers.harness import client_of
from helpers.strategies import JSON_VALUES
from hypothesis import given
from hypothesis import strategies as st
from openapi_schema_validator import OAS30Validator
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from acsrisk import AcsriskError
from acsrisk.service.api.contract import EXAMPLES, openapi_yaml
from acsrisk.service.api.v1 import OPERATIONS
from acsrisk.service.app import create_app
from acsrisk.service.monitoring.logs import JsonFormatter
from acsrisk.service.settings import Settings

TOY = "/api/v1/models/toy"
CONTRACT = yaml.safe_load(openapi_yaml())
PATIENT = without(TOY_PATIENT, "sex", "vessels") | {"troponin": 999}
BODIES = {
    "predictions": {
        "features": PATIENT,
        "history": [{"daysBefore": 1, "features": {}}],
        "units": {},
    },
    "predictions/batch": {"patients": [{"id": "a", "features": PATIENT}, {"features": {}}]},
    "scenarios": {
        "features": PATIENT,
        "scenarios": [{"interventions": ["drug"], "set": {}, "add": {}}],
    },
    "attributions": {
        "features": PATIENT,
        "referenceFeatures": PATIENT,
        "outcome": "death24",
        "scenario": {"interventions": ["statin"]},
    },
    "dependence": {
        "features": PATIENT,
        "axes": [{"feature": "sex"}, {"feature": "age", "values": [50]}],
    },
    "uncertainty": {"features": PATIENT, "outcome": "death24"},
}


def conforms(response, schema):
    """Exactly: the published contract allows new members, but each must be in it."""
    closed = json.loads(json.dumps(CONTRACT["components"]))
    for shape in closed["schemas"].values():
        shape["additionalProperties"] = False
    document = json.loads(response.data, parse_constant=pytest.fail)
    OAS30Validator({"$ref": f"#/components/schemas/{schema}", "components": closed}).validate(
        document
    )
    return document


def problem(response, status):
    assert (response.status_code, response.content_type) == (status, "application/problem+json")
    document = conforms(response, "Problem")
    assert (document["status"], document["requestId"]) == (status, response.headers["X-Request-Id"])
    return document


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


@pytest.fixture
def app_with(toy_bundle):
    return lambda **settings: create_app(
        Settings(models=toy_bundle.parents[1], **settings), watch=False
    )


def test_the_committed_contract_is_current_and_valid(client, root):
    assert (root / "openapi.yaml").read_text() == client.get("/openapi.yaml").text, "make openapi"
    validate(CONTRACT)
    assert CONTRACT["openapi"] == "3.0.3"
    assert not any(word in openapi_yaml() for word in ("oneOf", "anyOf", "allOf", "enum:", "&id"))


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.path)
def test_every_answer_follows_the_contract(client, toy, operation):
    response = client.post(f"{TOY}/{operation.path}?version=1", json=BODIES[operation.path])
    answer = conforms(response, operation.answer.__name__)
    assert answer["model"] == {"name": "toy", "version": 1, "digest": toy.digest}
    assert answer == toy.answer(operation.path, BODIES[operation.path])


def test_the_contract_explains_every_code_in_the_source(root):
    schemas = CONTRACT["components"]["schemas"]
    listed = {
        own["code"]
        for name in ("Problem", "FieldMessage")
        for own in schemas[name]["properties"]["code"]["x-codes"]
    }
    raising = re.compile(
        r'(?:issue|BadValue|Refusal\.of|Problem|unavailable)\(\s*(?:[^,]+,\s*)?"([A-Z_]{6,})"'
    )
    folders = ("schemas", "patients", "inference", "service")
    sources = [path.read_text() for folder in folders for path in (root / folder).rglob("*.py")]
    raised = {code for source in sources for code in raising.findall(source)}
    # These are looked up, or made of an HTTP status's name.
    assert listed - raised == {"UNKNOWN_FIELD", "NOT_FOUND", "METHOD_NOT_ALLOWED"}
    assert raised <= listed


def test_listings_cards_and_the_contracts_examples_follow_it(demo_server):
    demos = client_of(demo_server)
    for model in conforms(demos.get("/api/v1/models"), "ModelList")["models"]:
        conforms(demos.get(f"/api/v1/models/{model['name']}"), "ModelCard")
    for operation in OPERATIONS:
        path, body = f"/api/v1/models/stemi-30d/{operation.path}", EXAMPLES[operation.operation_id]
        assert "errors" not in str(conforms(demos.post(path, json=body), operation.answer.__name__))


def test_nulls_from_jackson_are_absent_members(client):
    body = {
        "features": TOY_PATIENT,
        "history": None,
        "units": None,
        "outcome": None,
        "scenario": None,
    }
    plain = client.post(f"{TOY}/attributions", json={"features": TOY_PATIENT})
    assert client.post(f"{TOY}/attributions", json=body).json == plain.json


@given(data=st.data())
def test_no_damage_to_a_body_causes_a_500(client, data):
    path = data.draw(st.sampled_from(list(BODIES)))
    for _ in range(10):
        node = holder = [json.loads(json.dumps(BODIES[path]))]
        key = 0
        while isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3)):
            node = node[key]
            key = data.draw(
                st.sampled_from(list(node if isinstance(node, dict) else range(len(node))))
            )
        node[key] = data.draw(JSON_VALUES)
        response = client.post(
            f"{TOY}/{path}", data=json.dumps(holder[0]), mimetype="application/json"
        )
        assert response.status_code == 200 or problem(response, 422)["errors"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "line 1"),
        (b'{"features": {', 400, "column 15"),
        (b'{"features": {"sex": "\xe9"}}', 400, "UTF-8"),
        (b'{"features": {"\\ud800": 1}}', 400, "UTF-8"),
        (b'{"features": {"age": ' + b"[" * 20_000 + b"]" * 20_000 + b"}}", 422, "features.age"),
        (b'{"features": {"age": ' + b"9" * 5000 + b"}}", 400, "too many digits"),
        (b"[]", 422, "body: Must be a JSON object"),
        (b"{}", 422, "features: Missing"),
        (b'{"features": {"age": NaN}}', 422, "features.age: Must be a finite number"),
        (b'{"features": {"age": 1e999}}', 422, "features.age: Must be a finite number"),
        (b'{"features": {"age": 60, "age": 90}}', 422, "'age' is given more than once"),
        (rb'{"features": {"age": 60, "age": 90, "\u003a": 1}}', 422, "more than once"),
        (b" " * (1 << 20) + b"{}", 413, "--max-body-bytes"),
        (b"[" + b"{}," * 300_000 + b"{}]", 413, "objects and arrays"),
    ],
    ids=range(14),
)
def test_a_bad_body_is_told_the_cause(client, body, status, cause):
    response = client.post(f"{TOY}/predictions", data=body, mimetype="application/json")
    assert cause in problem(response, status)["detail"]


def test_a_body_nested_past_the_stack_is_told_so(client):
    body = b"[" * 300_000
    response = client.post(f"{TOY}/predictions/batch", data=body, mimetype="application/json")
    assert "nested too deeply" in problem(response, 400)["detail"]


@pytest.mark.parametrize(
    ("path", "body", "option"),
    [
        ("predictions/batch", {"patients": [{}] * 2001}, "--max-patients"),
        ("scenarios", {"features": PATIENT, "scenarios": [{}] * 65}, "--max-scenarios"),
        ("predictions", {"features": PATIENT, "history": [{}] * 51}, "--max-visits"),
        (
            "dependence",
            {"features": PATIENT, "axes": [{"feature": "age", "values": [50] * 2501}]},
            "--max-grid-points",
        ),
    ],
    ids=range(4),
)
def test_a_limit_is_named(client, path, body, option):
    (error,) = problem(client.post(f"{TOY}/{path}", json=body), 422)["errors"]
    assert error["code"] == "LIMIT_EXCEEDED" and option in error["message"]


def test_an_id_beyond_64_bits_is_echoed_whole(client):
    body = {"patients": [{"id": 2**70 + 1, "features": PATIENT}]}
    (result,) = client.post(f"{TOY}/predictions/batch", json=body).json["results"]
    assert result["id"] == str(2**70 + 1)


def test_every_other_error_is_a_problem_too(client):
    assert problem(client.get("/nothing"), 404)["code"] == "NOT_FOUND"
    assert problem(client.get("/api/v1/models/other"), 404)["code"] == "MODEL_NOT_FOUND"
    assert problem(client.get(f"{TOY}?version=2"), 404)["code"] == "VERSION_NOT_FOUND"
    for query in ("version=x", "verison=1", "version=1&version=2", "version=", "version=-1"):
        assert problem(client.get(f"{TOY}?{query}"), 400)["code"] == "INVALID_QUERY"
    wrong_method = client.get(f"{TOY}/predictions")
    assert problem(wrong_method, 405) and "POST" in wrong_method.headers["Allow"]
    assert problem(client.post(f"{TOY}/predictions", data="a=1", mimetype="text/plain"), 415)


@pytest.mark.parametrize("fault", ["nan", "exception"])
def test_a_failing_engine_is_a_500_that_logs_no_value(app_with, caplog, fault):
    def graph(rows, *_):
        if fault == "exception":
            raise ValueError(f"bad input {rows.tolist()}")
        return np.full((len(rows), 4), np.nan)

    app = app_with()
    app.registry.model("toy", None).predictor.engine._graph = graph
    with caplog.at_level(logging.INFO):
        response = app.test_client().post(
            f"{TOY}/predictions", json={"features": TOY_PATIENT | {"age": 87.625}}
        )
    log = "\n".join(map(JsonFormatter().format, caplog.records))
    assert problem(response, 500)["requestId"] in log
    assert "traceback" in log and "87.625" not in log


def test_a_fatal_cuda_error_ends_the_worker(app_with, monkeypatch):
    app, signals = app_with(), []
    engine = app.registry.model("toy", None).predictor.engine
    engine.device, engine._graph = "cuda", None
    monkeypatch.setattr("os.kill", lambda _, number: signals.append(number.name))
    problem(app.test_client().post(f"{TOY}/predictions", json={"features": TOY_PATIENT}), 500)
    assert signals == ["SIGTERM"]


def test_keys_guard_everything_but_probes_and_the_contract(app_with, tmp_path):
    (tmp_path / "keys").write_text("# backend\r\nfrom-file\r\n\r\n")
    guarded = app_with(api_keys="first, second", api_key_file=tmp_path / "keys").test_client()
    for path in (TOY, "/metrics", "/nothing"):
        for key in ("", "wrong", "# backend", "sécond"):
            assert problem(guarded.get(path, headers={"X-API-Key": key}), 401)
    for headers in ({"X-API-Key": "second"}, {"Authorization": "Bearer from-file"}):
        assert guarded.get(TOY, headers=headers).status_code == 200
    for path in ("/health/live", "/health/ready", "/openapi.yaml"):
        assert guarded.get(path).status_code == 200


def test_beyond_loopback_it_needs_keys_or_to_be_told(app_with, tmp_path):
    with pytest.raises(AcsriskError, match="--allow-open"):
        app_with(host="0.0.0.0")
    (tmp_path / "keys").write_text("\n")
    with pytest.raises(AcsriskError, match="holds no API key"):
        app_with(api_key_file=tmp_path / "keys")
    assert app_with(host="0.0.0.0", allow_open=True).test_client().get(TOY).status_code == 200


def test_an_empty_store_or_a_missing_required_model_is_not_ready(app_with, tmp_path):
    for app in (
        create_app(Settings(models=tmp_path), watch=False),
        app_with(required_models="toy,other"),
    ):
        response = app.test_client().get("/health/ready")
        assert (response.status_code, response.json) == (503, {"status": "DOWN"})
        assert app.test_client().get("/health/live").json == {"status": "UP"}
    assert app_with(required_models="toy").test_client().get("/health/ready").status_code == 200


def test_unknown_paths_names_and_methods_add_no_series(app_with):
    fresh, counts = app_with().test_client(), []
    for numbers in (range(1), range(1), range(1, 300)):
        for number in numbers:
            fresh.get(f"/path{number}")
            fresh.get(f"/api/v1/models/name{number}?version={number}")
            fresh.open(TOY, method=f"M{number}")
        counts.append(len(samples(fresh)))
    assert counts[1] == counts[2]


def test_drift_is_published_only_for_whole_blocks(app_with, toy):
    fresh, spec = app_with().test_client(), toy.predictor.spec
    rows = toy.predictor.encoder.imputer.synthesise(300, np.random.default_rng(5))
    patients = [
        {f.name: f.decode(v) for f, v in zip(spec.features, row, strict=True)} for row in rows
    ]

    def after(sent):
        fresh.post(f"{TOY}/predictions/batch", json={"patients": [{"features": f} for f in sent]})
        derived = [s for s in samples(fresh) if "_psi" in s.name or "imputed" in s.name]
        return {(s.name, s.labels.get("feature") or s.labels["outcome"]): s.value for s in derived}

    assert after(patients[:99]) == {}
    steady = after(patients[99:100])
    assert max(steady.values()) < 0.25
    older = [
        p | {"age": 90, "troponin": 1 if n == 0 else None} for n, p in enumerate(patients[100:200])
    ]
    assert after(older[:99]) == steady
    drifted = after(older[99:])
    assert (
        drifted["acsrisk_feature_drift_psi", "age"] > 1
        and drifted["acsrisk_risk_drift_psi", "mace"] > 1
    )
    assert drifted["acsrisk_feature_imputed_ratio", "troponin"] == 0.99
    assert np.isnan(drifted["acsrisk_feature_drift_psi", "troponin"])  # One patient had it.
    assert any(sample.name == "acsrisk_drift_block_age_seconds" for sample in samples(fresh))
