"""The process, its workers and its connections, against a real gunicorn."""

import http.client
import json
import shutil
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from helpers.harness import Server, exchange, make_certificate, wait_for

import acsrisk
from acsrisk.inference.runtime import onnx_runtime, selection
from acsrisk.inference.runtime.devices import DeviceError, GpuMemory, cpu_quota, gpu_memory
from acsrisk.service.api.contract import EXAMPLES
from acsrisk.service.app import Shared, create_app
from acsrisk.service.server.siblings import Siblings
from acsrisk.service.settings import Settings

STEMI, BODY = "/api/v1/models/stemi-30d", EXAMPLES["predict"]
PREDICT, ROUTE = f"{STEMI}/predictions", "/api/v1/models/{name}/predictions"
HALF_SENT = f"POST {PREDICT} HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\n{{".encode()
without_a_gpu = pytest.mark.skipif(bool(gpu_memory()), reason="needs a machine with no GPU")


def stalled(server, stack, sent):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=10))
    client.sendall(sent)
    return client


def test_every_worker_gives_the_same_answers_and_all_are_counted(demo_server):
    def counts():
        return [
            demo_server.metric("acsrisk_requests_total", route=ROUTE, status="200"),
            demo_server.metric("acsrisk_request_duration_seconds_count", route=ROUTE, status="200"),
            demo_server.metric("acsrisk_batch_size_count", model="stemi-30d"),
        ]

    before = counts()
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: demo_server.call(PREDICT, BODY).body, range(150)))
        for _ in range(3):
            assert counts() == [count + 150 for count in before]
        path, body = f"{STEMI}/attributions", BODY | {"reference": "COHORT"}
        explained = set(pool.map(lambda _: demo_server.call(path, body).body, range(12)))
    assert len(explained) == 1
    # A row alone takes another kernel than rows that run together, which rounds differently.
    answers = list(map(json.loads, answers))
    risks = [answer["outcomes"][0].pop("risk") for answer in answers]
    assert max(risks) - min(risks) < 1e-6 and all(answer == answers[0] for answer in answers)
    assert len({entry["pid"] for entry in demo_server.entries if entry.get("route") == ROUTE}) > 1


def test_the_master_loads_no_runtime_and_workers_are_small_and_idle(demo_server):
    def libraries(process):
        return " ".join(mapping.path for mapping in process.memory_maps())

    master = psutil.Process(demo_server.process.pid)
    assert not any(name in libraries(master) for name in ("onnxruntime", "libtorch", "libcuda."))
    assert [c.laddr.ip for c in master.net_connections("inet")] == ["127.0.0.1"]
    for worker in demo_server.workers:
        assert "onnxruntime" in libraries(worker) and "libtorch" not in libraries(worker)
        assert gpu_memory() or worker.memory_info().rss < 250e6
    assert demo_server.workers[0].cpu_percent(0.5) < 20


def test_logs_are_json_with_ids_and_no_patients_value(demo_server):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {"X-Request-Id": "call-77", "traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    secret = {"features": BODY["features"] | {"age": 987.654321, "sex": "Zzyzx"}}
    assert demo_server.call(PREDICT, secret, headers).headers["X-Request-Id"] == "call-77"
    assert (
        demo_server.call("/Zzyzx?name=Zzyzx", None, {"X-Request-Id": 'a"b'}).json["requestId"]
        != 'a"b'
    )
    with ExitStack() as stack:
        reply = stalled(demo_server, stack, json.dumps(secret).encode() + b"\r\n\r\n").recv(9999)
    assert reply.startswith(b"HTTP/1.1 400") and b"application/problem+json" in reply
    wait_for(lambda: "MALFORMED_REQUEST" in demo_server.log and "call-77" in demo_server.log)
    entries = [json.loads(line) for line in demo_server.log.splitlines()]
    (entry,) = (entry for entry in entries if entry.get("requestId") == "call-77")
    assert (entry["traceId"], entry["status"], entry["model"]) == (trace, 422, "stemi-30d")
    for text in (demo_server.log, demo_server.call("/metrics").body.decode()):
        assert "Zzyzx" not in text and "987.654321" not in text


def test_javas_chunked_h2c_requests_work_twice_on_a_socket_left_idle(demo_server):
    upgrade = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAEAAEAA",
    }
    connection, content, ports = demo_server.connect(), json.dumps(BODY).encode(), set()
    for pause in (2.5, 0):  # gunicorn's own default would close it after 2 s.
        assert (
            exchange(connection, PREDICT, iter([content[:9], content[9:]]), upgrade).status == 200
        )
        ports.add(connection.sock.getsockname())
        time.sleep(pause)
    assert len(ports) == 1 and Settings().keep_alive_seconds > 60


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("path", "size"), [(PREDICT, 1 << 20), (f"{PREDICT}/batch", 16 << 20)])
def test_an_oversized_body_gets_413_and_the_connection_lives(demo_server, chunked, path, size):
    connection, content = demo_server.connect(), b" " * (size + 1)
    assert exchange(connection, path, iter([content]) if chunked else content).json["status"] == 413
    assert exchange(connection, PREDICT, BODY).status == 200


def test_a_killed_worker_is_replaced_and_counters_do_not_fall(tmp_path):
    with Server(tmp_path, "--workers", 2) as server:
        for _ in range(20):
            server.call(PREDICT, BODY)
        for worker in server.workers:
            worker.kill()
            wait_for(lambda worker=worker: not worker.is_running())
        wait_for(lambda: server.log.count("Worker ready") == 4)
        assert server.metric("acsrisk_requests_total", route=ROUTE) == 20
        assert server.metric("acsrisk_model_loaded", model="stemi-30d") == 2
        assert server.call(PREDICT, BODY).status == 200


def test_sigterm_finishes_accepted_requests_and_leaves_nothing(tmp_path):
    (tmp_path / "temp").mkdir()
    with Server(tmp_path, "--workers", 2, env={"TMPDIR": str(tmp_path / "temp")}) as server:
        content = json.dumps(BODY).encode()

        def slowly():
            yield content[:9]
            wait_for(lambda: server.metric("acsrisk_requests_in_flight") == 2)
            server.process.terminate()
            time.sleep(0.5)
            yield content[9:]

        assert server.call(PREDICT, slowly()).status == 200
        assert server.process.wait(10) == 0
    assert not list((tmp_path / "temp").iterdir())


def test_overload_is_shed_while_probes_and_predictions_go_on(tmp_path):
    with Server(tmp_path, "--workers", 2, "--max-wait-seconds", 0.05) as server:
        chd = "/api/v1/models/chd-horizon"
        body = {"features": server.call(chd).json["example"], "reference": "COHORT"}
        with ThreadPoolExecutor(30) as pool:
            one_screen = pool.map(lambda _: server.call(f"{chd}/attributions", body), range(4))
            assert {reply.status for reply in one_screen} == {200}
            flood = pool.map(lambda _: server.call(f"{chd}/attributions", body), range(60))
            assert server.call("/health/live").status == server.call(PREDICT, BODY).status == 200
            replies = list(flood)
        shed = [reply for reply in replies if reply.status != 200]
        assert 0 < len(shed) < 60
        assert {(r.status, r.json["code"], r.headers["Retry-After"]) for r in shed} == {
            (503, "OVERLOADED", "1")
        }
        assert server.metric("acsrisk_requests_shed_total") == len(shed)


def test_stalled_clients_are_cut_off_and_cannot_use_up_the_connections(tmp_path):
    options = (
        "--workers",
        2,
        "--max-connections",
        20,
        "--header-seconds",
        0.5,
        "--request-seconds",
        1,
    )
    with Server(tmp_path, *options) as server, ExitStack() as stack:
        slow = [stalled(server, stack, sent) for sent in (HALF_SENT, HALF_SENT[:30]) * 4]
        for sent in (b"", b"GET /health/live HTTP/1.1\r\nHost: x\r\n\r\n") * 40:
            stalled(server, stack, sent)
        assert server.call(PREDICT, BODY).status == 200
        assert all(client.recv(9999) == b"" for client in slow)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")
def test_tls_with_client_certificates(tmp_path):
    for name in ("server", "client"):
        make_certificate(tmp_path, name)
    options = (
        "--tls-cert",
        "server.pem",
        "--tls-key",
        "server.key",
        "--tls-client-ca",
        "client.pem",
    )
    with Server(tmp_path, "--workers", 2, *options) as server:
        context = ssl.create_default_context(cafile=tmp_path / "server.pem")
        with pytest.raises((OSError, http.client.HTTPException)):
            exchange(
                http.client.HTTPSConnection("127.0.0.1", server.port, context=context),
                PREDICT,
                BODY,
            )
        context.load_cert_chain(tmp_path / "client.pem", tmp_path / "client.key")
        connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
        assert [exchange(connection, PREDICT, BODY).status for _ in range(2)] == [200, 200]
        connection.close()


def test_settings_come_from_the_environment_too(tmp_path):
    env = {"ACSRISK_API_KEYS": "key", "ACSRISK_MAX_PATIENTS": "1", "ACSRISK_WORKERS": "1"}
    with Server(tmp_path, env=env) as server:
        assert server.call(PREDICT, BODY).status == 401
        reply = server.call(f"{PREDICT}/batch", {"patients": [BODY] * 2}, {"X-API-Key": "key"})
        assert reply.json["errors"][0]["code"] == "LIMIT_EXCEEDED"


def test_a_mistake_at_start_up_gets_one_message(command, demo_server):
    assert "already in use" in command("serve", "--port", demo_server.port, succeeds=False).stderr
    assert "does not exist" in command("serve", "--models", "nowhere", succeeds=False).stderr


@without_a_gpu
def test_cuda_fails_loudly_when_it_is_not_really_in_use(command):
    assert (
        "no NVIDIA GPU" in command("serve", "--device", "cuda", "--port", 0, succeeds=False).stderr
    )
    with pytest.raises(DeviceError, match="CUDA"):
        acsrisk.load(acsrisk.DEMO_MODELS / "stemi-30d", "cuda")


@without_a_gpu
def test_auto_says_so_when_a_gpu_cannot_be_used(monkeypatch, caplog):
    monkeypatch.setattr(selection, "gpu_memory", lambda: GpuMemory(0, 8 << 30))
    assert acsrisk.load(acsrisk.DEMO_MODELS / "stemi-30d").device == "cpu"
    assert "runs on the CPU" in caplog.text


def test_models_are_served_from_the_gpu(gpu, tmp_path):
    with Server(tmp_path, "--device", "cuda") as server:
        assert {model["device"] for model in server.call("/api/v1/models").json["models"]} == {
            "cuda"
        }
        assert server.call(PREDICT, BODY).status == 200
        assert server.metric("acsrisk_gpu_memory_bytes", kind="used") > 0


def test_two_onnx_runtime_wheels_get_the_repair_command(monkeypatch):
    both = [type("Wheel", (), {"name": name}) for name in ("onnxruntime", "onnxruntime-gpu")]
    monkeypatch.setattr(onnx_runtime.metadata, "distributions", lambda: both)
    with pytest.raises(DeviceError, match="pip uninstall"):
        onnx_runtime._prepare_cuda.__wrapped__()


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "350000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({}, 64),
    ],
)
def test_threads_fit_the_containers_quota(tmp_path, monkeypatch, files, cpus):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        Path(tmp_path, name).write_text(content)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("acsrisk.service.settings.cpu_quota", lambda: cpu_quota(tmp_path))
    settings = Settings(device="cpu")
    assert settings.worker_count() * settings.threads_per_worker() == cpus


def test_a_pools_connections_are_spread_over_the_workers(demo_server):
    def held():
        return sorted(
            sum(bool(c.raddr) for c in worker.net_connections("tcp"))
            for worker in demo_server.workers
        )

    with ExitStack() as stack:
        for _ in range(60):
            stalled(demo_server, stack, b"")
        wait_for(lambda: sum(held()) >= 60)
        assert held()[0] > 0


def test_busy_workers_threads_fit_the_quota_and_idle_ones_lend_theirs(toy_bundle, monkeypatch):
    monkeypatch.setattr("acsrisk.service.registry.cpu_quota", lambda: 4)
    siblings = Siblings(4)
    app = create_app(Settings(models=toy_bundle.parents[1]), False, Shared(siblings))
    threads_now, found = app.registry.model("toy", None).predictor.engine.threads_now, []
    for _ in range(4):
        seat = siblings.reserve()
        siblings.report_jobs(3)
        found.append(threads_now())
    siblings.vacate(seat - 1)
    siblings.vacate(seat - 2)
    assert [*found, threads_now()] == [4, 2, 1, 1, 2]
