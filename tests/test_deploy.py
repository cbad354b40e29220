"""The deployment files, checked against the real service and a real Prometheus."""

import dataclasses
import http.client
import json
import math
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from helpers.harness import variant_files, write_files

from acsrisk.service.api.keys import ApiKeys
from acsrisk.service.settings import Settings

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
MODEL = "/api/v1/models/stemi-30d"
KEY = secrets.token_hex(16)

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="prometheus and promtool are not on PATH (Debian: apt-get install prometheus)",
)


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = read_yaml("compose.yaml")
DEPLOYMENT = read_yaml("kubernetes/base/deployment.yaml")
POD = DEPLOYMENT["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
POD_ENV = {variable["name"]: variable["value"] for variable in CONTAINER["env"]}
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/acsrisk.json").read_text())
PANELS = {
    panel["title"]: [target["expr"] for target in panel["targets"]]
    for panel in DASHBOARD["panels"]
    if panel["type"] != "row"
}
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in read_yaml("prometheus/alerts.yaml")["groups"]
    for rule in group["rules"]
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def call(port, path, body=None, key=None):
    headers = {"Content-Type": "application/json"} | ({"X-API-Key": key} if key else {})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def wait_for(condition, what):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    pytest.fail(f"Timed out waiting for {what}.")


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ACSRISK_")}
    return inherited | {f"ACSRISK_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def running(command, port, ready_path, **options):
    process = subprocess.Popen(command, **options)

    def is_ready():
        assert process.poll() is None, f"{command[0]} exited."
        return call(port, ready_path)[0] == 200

    try:
        wait_for(is_ready, ready_path)
        yield
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def serving(port, ready_path, folder, **settings):
    env = environment(port=port, workers=1, device="cpu", access_log=False, **settings)
    return running(
        [sys.executable, "-m", "acsrisk", "serve"], port, ready_path, env=env, cwd=folder
    )


def promtool(*arguments):
    done = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "key"
    path.write_text(KEY)
    return path


@pytest.fixture(scope="module")
def service(key_file):
    port = free_port()
    # With no wait allowed, two batches at once are enough to have one shed.
    settings = {"api_key_file": key_file, "max_batch_wait_seconds": 0}
    store = shutil.copytree(ROOT / "demo" / "models", key_file.parent / "store")
    name = MODEL.rpartition("/")[2]
    write_files(store / name / "2", variant_files(store / name / "1", 0.9, held=True))
    settings |= {"models": store, "shadow": f"{name}:2"}
    with serving(port, "/health/ready", key_file.parent, **settings):
        yield port


@pytest.fixture(scope="module")
def prometheus_config(tmp_path_factory, key_file, service):
    """The shipped file, with only its target, its key file and its pace changed."""
    config = read_yaml("prometheus/prometheus.yaml")
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "1s"}
    (job,) = config["scrape_configs"]
    job["authorization"]["credentials_file"] = str(key_file)
    job["static_configs"][0]["targets"] = [f"127.0.0.1:{service}"]
    folder = shutil.copytree(DEPLOY / "prometheus", tmp_path_factory.mktemp("prometheus") / "etc")
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    return folder / "prometheus.yaml"


def send_traffic(port):
    patient = {"features": json.loads(call(port, MODEL, key=KEY)[1])["example"]}
    assert call(port, f"{MODEL}/predictions", patient, KEY)[0] == 200
    assert call(port, f"{MODEL}/predictions", patient)[0] == 401

    def send_batch(_):
        return call(port, f"{MODEL}/predictions/batch", {"patients": [patient] * 200}, KEY)[0]

    with ThreadPoolExecutor(3) as pool:
        wait_for(lambda: set(pool.map(send_batch, range(3))) == {200, 503}, "a shed batch")
    wait_for(lambda: b"shadow_risk_ratio{" in call(port, "/metrics", key=KEY)[1], "a shadow")


@pytest.fixture(scope="module")
def query(service, prometheus_config):
    """Asks a Prometheus that has watched the service under traffic."""
    port = free_port()

    def ask(expression):
        status, body = call(port, "/api/v1/query?" + urlencode({"query": expression}))
        assert status == 200, body
        return [float(series["value"][1]) for series in json.loads(body)["data"]["result"]]

    command = [
        "prometheus",
        f"--config.file={prometheus_config}",
        f"--storage.tsdb.path={prometheus_config.parent.parent / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with running(command, port, "/-/ready"):
        # A rate needs a series to be scraped, then to grow.
        for _ in range(2):
            send_traffic(service)
            scraped = f"timestamp(acsrisk_requests_in_flight) > {time.time()}"
            wait_for(lambda scraped=scraped: ask(scraped), "a scrape with the bearer key")
        yield ask


@needs_prometheus
def test_promtool_accepts_the_configuration(prometheus_config):
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yaml")
    promtool("check", "config", prometheus_config)
    promtool("check", "rules", "--lint-fatal", DEPLOY / "prometheus/alerts.yaml")


@needs_prometheus
def test_alert_unit_tests_pass():
    promtool("test", "rules", DEPLOY / "prometheus/alerts.test.yaml")


def test_every_alert_is_tested_firing_and_documented():
    fired = {
        case["alertname"]
        for test in read_yaml("prometheus/alerts.test.yaml")["tests"]
        for case in test["alert_rule_test"]
        if case.get("exp_alerts")
    }
    documented = re.findall(r"`(Acsrisk\w+)`", (ROOT / "docs/deployment.md").read_text())
    assert fired == set(documented) == set(ALERTS)


@needs_prometheus
@pytest.mark.parametrize("title", PANELS)
def test_panel_has_data(query, title):
    variables = {"$__rate_interval": "1m", "$instance": ".*", "$model": ".*"}
    for expression in PANELS[title]:
        values = query(re.sub(r"\$\w+", lambda name: variables[name[0]], expression))
        if title == "GPU memory":
            assert values == []
        else:
            assert any(map(math.isfinite, values)), expression


@needs_prometheus
def test_dashboard_variables_have_values(query):
    variables = [v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"]
    assert {variable["name"] for variable in variables} == {"instance", "model"}
    for variable in variables:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert query(f'{metric}{{{label}!=""}}')


@needs_prometheus
def test_alert_conditions_follow_the_traffic(query):
    # One patient repeated is as far from training as traffic can be.
    expected = {"AcsriskShedding", "AcsriskFeatureDrift", "AcsriskRiskDrift"}
    met = {name for name, expression in ALERTS.items() if query(expression)}
    assert met - {"AcsriskSlowPredictions"} == expected  # That one depends on the machine.


@needs_prometheus
def test_every_queried_metric_exists(query):
    expressions = [*ALERTS.values(), *(e for panel in PANELS.values() for e in panel)]
    names = set(re.findall(r"acsrisk_\w+", " ".join(expressions)))
    assert {name for name in names if not query(name)} == {"acsrisk_gpu_memory_bytes"}
    assert '"gpu_memory_bytes"' in (ROOT / "service/monitoring/metrics.py").read_text()


def health_check(port):
    command = [sys.executable, "-I", "-S", DEPLOY / "healthcheck.py"]
    return subprocess.run(command, env=environment(port=port), capture_output=True, text=True)


def test_health_check_passes_only_when_ready(service, tmp_path):
    assert health_check(service).returncode == 0
    port = free_port()
    with serving(port, "/health/live", tmp_path, models=tmp_path):
        unready = health_check(port)
    assert (unready.returncode, unready.stderr) == (1, "Not ready: HTTP 503.\n")
    assert health_check(port).returncode == 1


@pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe", "readinessProbe"])
def test_probe_needs_no_key(service, probe):
    assert call(service, CONTAINER[probe]["httpGet"]["path"])[0] == 200


def test_every_variable_is_a_setting():
    files = [ROOT / "docs/deployment.md", *DEPLOY.rglob("*.yaml"), DEPLOY / "healthcheck.py"]
    text = DOCKERFILE + "".join(file.read_text() for file in files)
    used = set(re.findall(r"ACSRISK_[A-Z_]+", text))
    assert set(POD_ENV) <= used
    assert used <= {f"ACSRISK_{field.name.upper()}" for field in dataclasses.fields(Settings)}
    assert "ACSRISK_ALLOW_OPEN" not in used
    assert "--allow-open" not in DOCKERFILE


def test_image_defaults_to_the_cpu_and_the_pods_user():
    assert re.findall(r"^FROM .* AS (\S+)", DOCKERFILE, re.MULTILINE)[-1] == "cpu"
    (user,) = re.findall(r"^USER (\d+):", DOCKERFILE, re.MULTILINE)
    assert int(user) == POD["securityContext"]["runAsUser"] != 0


def test_build_context_holds_all_that_is_packaged():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    matches = [path for line in lines if line[:1] == "!" for path in ROOT.glob(line[1:])]
    context = {*matches, *(file for path in matches for file in path.rglob("*"))}
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    for package in setuptools["packages"]:
        folder = ROOT.joinpath(*package.split(".")[1:])
        for pattern in ["*.py", *setuptools["package-data"].get(package, [])]:
            assert set(folder.glob(pattern)) <= context
    assert not any(path.is_relative_to(DEPLOY / "secrets") for path in context)


def test_stopping_leaves_time_to_drain():
    _, pause = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    assert POD["terminationGracePeriodSeconds"] > int(pause) + int(POD_ENV["ACSRISK_DRAIN_SECONDS"])
    service = COMPOSE["services"]["acsrisk"]
    grace = int(service["stop_grace_period"].removesuffix("s"))
    assert grace > int(service["environment"]["ACSRISK_DRAIN_SECONDS"])


def test_pod_is_restricted_and_its_paths_are_mounted():
    assert POD["enableServiceLinks"] is False
    assert CONTAINER["securityContext"] == {
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    assert CONTAINER["ports"][0]["containerPort"] == Settings.port
    mounts = CONTAINER["volumeMounts"]
    assert {mount["name"] for mount in mounts} == {volume["name"] for volume in POD["volumes"]}
    assert {mount["mountPath"]: mount.get("readOnly", False) for mount in mounts} == {
        POD_ENV["ACSRISK_MODELS"]: True,
        str(Path(POD_ENV["ACSRISK_API_KEY_FILE"]).parent): True,
        "/tmp": False,
    }


def test_compose_publishes_on_loopback_and_mounts_what_it_reads():
    for name, service in COMPOSE["services"].items():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert service["read_only"]
        config = read_yaml("prometheus/prometheus.yaml") if name == "prometheus" else service
        assert re.findall(r"/run/secrets/(\w+)", json.dumps(config)) == service["secrets"]


def test_make_secrets_creates_what_compose_needs_and_keeps_it(tmp_path):
    script = shutil.copy(DEPLOY / "make-secrets", tmp_path)

    def make():
        subprocess.run([script], check=True, capture_output=True)
        return {name: (tmp_path / s["file"]).read_text() for name, s in COMPOSE["secrets"].items()}

    made = make()
    client_key = (tmp_path / "secrets/client_key").read_text()
    keys = ApiKeys(Settings(api_key_file=tmp_path / "secrets/api_keys"))
    scopes = [keys.identify({"HTTP_X_API_KEY": key})[1] for key in (client_key, made["scrape_key"])]
    assert scopes == [{"predict"}, {"metrics"}]
    assert len({client_key, made["scrape_key"], made["grafana_password"]}) == 3
    assert (tmp_path / "secrets").stat().st_mode & 0o777 == 0o700
    assert make() == made
