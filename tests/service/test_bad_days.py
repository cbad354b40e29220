"""The real service when its clients, its files or its host let it down."""

import asyncio
import gzip
import http.client
import http.server
import json
import os
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest
import uvloop
from helpers.harness import ACSRISK, Server, free_port, make_certificate, wait_for
from helpers.load import closed_loop, request
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import Counter, values

from acsrisk.service.api.contract import EXAMPLES
from acsrisk.service.app import create_app
from acsrisk.service.monitoring import metric_files
from acsrisk.service.server.asgi import Edge
from acsrisk.service.server.queues import Lanes
from acsrisk.service.server.siblings import Siblings

STEMI, BODY = "/api/v1/models/stemi-30d", EXAMPLES["predict"]
PREDICT = f"{STEMI}/predictions"


def statuses(stream, count):
    found = []
    for _ in range(count):
        found.append(int(stream.readline().split()[1]))
        stream.read(int(http.client.parse_headers(stream)["Content-Length"]))
    return found


def connect(server, stack):
    return stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))


def replace_workers(server):
    ready, workers = server.log.count("Worker ready"), server.workers
    for worker in workers:
        worker.kill()
    wait_for(lambda: server.log.count("Worker ready") == ready + len(workers), 30)


def test_800_connections_that_pipeline_lose_no_request(tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with (
        Server(tmp_path, "--workers", 1, "--max-wait-seconds", 0.05) as server,
        ExitStack() as stack,
    ):
        (worker,), clients = server.workers, [connect(server, stack) for _ in range(800)]
        for client in clients:
            client.sendall(request(f"{STEMI}/attributions", BODY) * 3)
        found = [status for client in clients for status in statuses(client.makefile("rb"), 3)]
        assert set(found) == {200, 503} and worker.is_running() and '"ERROR"' not in server.log


def test_pipelining_over_tls_and_a_certificate_that_goes_bad(tmp_path):
    first, second = (make_certificate(tmp_path, name) for name in ("server", "next"))

    def answers(trusted):
        context = ssl.create_default_context(cadata=trusted)
        with ExitStack() as stack:
            wire = context.wrap_socket(connect(server, stack), server_hostname="127.0.0.1")
            stack.enter_context(wire).sendall(request(PREDICT, BODY) * 4)
            return statuses(wire.makefile("rb"), 4)

    def reload():
        (old,) = server.workers
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not old.is_running())

    options = "--workers", 1, "--tls-cert", "server.pem", "--tls-key", "server.key"
    with Server(tmp_path, *options) as server:
        assert answers(first) == [200] * 4
        shutil.copy(tmp_path / "next.pem", tmp_path / "server.pem")
        reload()
        assert answers(first) == [200] * 4 and "certificate in use stays" in server.log
        shutil.copy(tmp_path / "next.key", tmp_path / "server.key")
        reload()
        assert answers(second) == [200] * 4


def test_a_gzip_body_needs_its_trailer(demo_server):
    card = demo_server.call(STEMI).json
    row = [
        feature["categories"].index(value) if "categories" in feature else value
        for feature, value in zip(card["features"], card["example"].values(), strict=True)
    ]
    tensor = {"name": "features", "datatype": "FP32", "shape": [1, len(row)], "data": row}
    body, path = (
        gzip.compress(json.dumps({"inputs": [tensor]}).encode()),
        "/v2/models/stemi-30d/infer",
    )
    sent = [demo_server.call(path, own, {"Content-Encoding": "gzip"}) for own in (body, body[:-8])]
    assert [reply.status for reply in sent] == [200, 400]


def test_log_lines_that_nothing_reads_are_dropped_and_counted(tmp_path):
    server = Server.__new__(Server)
    server.port = free_port()
    line = [ACSRISK, "serve", "--port", str(server.port), "--workers", "1"]
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: b"Worker ready" in process.stderr.readline())
            requests = [request(STEMI + "x")]

            def drops():
                assert set(uvloop.run(closed_loop(server.port, requests, 4, 1)).statuses) == {404}
                return server.metric("acsrisk_log_lines_dropped_total")

            wait_for(drops, 60)
            assert server.call(PREDICT, BODY).status == server.call("/health/live").status == 200
        finally:
            process.terminate()
            assert process.wait(10) == 0


def test_keys_change_with_no_new_worker_and_a_bad_key_file_changes_nothing(tmp_path):
    def status(key):
        return server.call(PREDICT, BODY, {"X-API-Key": key}).status

    keys = tmp_path / "keys"
    keys.write_text("old")
    with Server(tmp_path, "--workers", 1, "--api-key-file", keys, "--poll-seconds", 0.05) as server:
        workers = server.workers
        keys.write_text("new")
        wait_for(lambda: (status("old"), status("new")) == (401, 200))
        assert server.workers == workers
        time.sleep(1.2)  # The master reads them every second.
        keys.write_text("")
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not workers[0].is_running())
        keys.unlink()
        replace_workers(server)
        assert (status("old"), status("new"), status("")) == (401, 200, 401)
        assert "holds no API key" in server.log and "Cannot read" in server.log


def test_sighup_stops_no_worker_before_its_successor_and_loses_no_request(tmp_path):
    with Server(tmp_path, "--workers", 2) as server:
        old = server.workers
        threading.Timer(0.3, server.process.send_signal, [signal.SIGHUP]).start()
        tally = uvloop.run(
            closed_loop(
                server.port,
                [request(PREDICT, BODY)],
                4,
                30,
                until=lambda: not any(worker.is_running() for worker in old),
            )
        )
        assert tally.all_ok and tally.seconds < 30 and len(server.workers) == 2
        ready = exits = 0
        for entry in sorted(server.entries, key=lambda own: own["time"]):
            ready += entry["message"] == "Worker ready"
            exits += entry["message"].startswith("Worker exiting")
            assert not exits or ready - exits >= 2


def test_after_sigterm_new_clients_are_refused_at_once(tmp_path):
    with Server(tmp_path, "--workers", 2) as server, ExitStack() as stack:
        slow, content = connect(server, stack), request(PREDICT, BODY)
        slow.sendall(content[:-1])
        wait_for(lambda: server.metric("acsrisk_requests_in_flight") == 2)
        server.process.terminate()
        time.sleep(0.6)
        with pytest.raises(ConnectionRefusedError):
            connect(server, stack)
        slow.sendall(content[-1:])
        assert statuses(slow.makefile("rb"), 1) == [200]


def test_metric_files_do_not_pile_up_and_their_folder_may_go(tmp_path):
    (tmp_path / "temp").mkdir()
    with Server(tmp_path, "--workers", 1, env={"TMPDIR": str(tmp_path / "temp")}) as server:
        (folder,), counts = (tmp_path / "temp").iterdir(), set()
        for _ in range(3):
            server.call(PREDICT, BODY)
            counts.add(len(list(folder.iterdir())))
            replace_workers(server)
        assert len(counts) == 1 and server.metric("acsrisk_batch_size_count") == 3
        shutil.rmtree(folder)
        replace_workers(server)
        assert server.call(PREDICT, BODY).status == 200
        assert server.metric("acsrisk_batch_size_count") == 1


def test_with_no_room_for_its_metrics_a_worker_goes_on_without_them(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    for name in ("ValueClass", "MmapedDict"):  # So that they are put back.
        monkeypatch.setattr(values, name, getattr(values, name))
    metric_files.write_metrics_as("seat0")
    counter = Counter("requests", "", registry=None)
    counter.inc(2)
    assert counter.collect()[0].samples[0].value == 2 and not list(tmp_path.iterdir())
    assert "No space left" in caplog.text


def test_a_low_limit_of_descriptors_leaves_room_for_probes(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with Server(tmp_path, "--workers", 1, preexec_fn=limit) as server, ExitStack() as stack:
        for _ in range(200):
            connect(server, stack)
        assert server.call("/health/live").status == server.call("/metrics").status == 200
        assert "takes 64 connections" in server.log


def test_an_answer_does_not_dwarf_its_request(client):
    wrong = {"features": {f"x{number}": 1 for number in range(55)}, "id": "i"}
    body = json.dumps({"patients": [*[wrong] * 1500, {"features": {}, "id": "i" * 99_999}]})
    reply = client.post(
        "/api/v1/models/toy/predictions/batch", data=body, mimetype="application/json"
    )
    assert len(reply.data) < len(body) / 2 and all(own["errors"] for own in reply.json["results"])
    assert "id" not in reply.json["results"][-1]


def test_unread_answers_stay_within_the_budget(tmp_path):
    options = "--workers", 1, "--max-batch-bytes", 1 << 20
    with Server(tmp_path, *options) as server:
        path, card = "/api/v1/models/acs-mace", server.call("/api/v1/models/acs-mace").json
        needed = sorted(card["features"], key=lambda own: (not own["required"], -own["importance"]))
        patient = {"features": {own["name"]: card["example"][own["name"]] for own in needed[:12]}}
        batch = {"patients": [patient] * 2000}
        assert len(server.call(f"{path}/predictions/batch", batch).body) > 5 << 20
        found = []
        with ExitStack() as deaf:
            for _ in range(4):
                client = connect(server, deaf)
                client.sendall(request(f"{path}/predictions/batch", batch))
                found.append(int(client.recv(12)[9:]))
            assert found == [200, 200, 503, 503] and server.call(PREDICT, BODY).status == 200
        wait_for(lambda: server.call(f"{path}/predictions/batch", batch).status == 200)


async def status_from(edge, method, path):
    sent = []

    async def receive():
        return {"type": "http.request", "body": json.dumps(BODY).encode(), "more_body": False}

    async def send(message):
        sent.append(message)

    scope = {"scheme": "http", "method": method, "path": path, "query_string": b""}
    await edge(scope | {"http_version": "1.1", "headers": [(b"host", b"x")]}, receive, send)
    return sent[0]["status"]


def test_a_hook_is_not_skipped_by_the_fast_path():
    app, seen = create_app(watch=False), []

    async def predict():
        return await status_from(Edge(app, Lanes(app, Siblings(1))), "POST", PREDICT)

    assert not app.has_hooks and uvloop.run(predict()) == 200
    app.before_request(lambda: seen.append("hook"))
    assert uvloop.run(predict()) == 200 and seen == ["hook"]


def test_a_scrape_key_cannot_predict_and_the_log_names_the_caller(tmp_path, command):
    keys = "name=prometheus scopes=metrics key=look,name=ward scopes=predict key=ask,plain"
    with Server(tmp_path, "--workers", 1, env={"ACSRISK_API_KEYS": keys}) as server:
        for key, expected in {"look": [403, 200], "ask": [200, 403], "plain": [200, 200]}.items():
            calls = (PREDICT, BODY), ("/metrics", None)
            assert [server.call(*own, {"X-API-Key": key}).status for own in calls] == expected
        digest = server.call(PREDICT, BODY, {"X-API-Key": "plain"}).json["model"]["digest"]
    assert ("ward", digest) in {(own.get("caller"), own.get("digest")) for own in server.entries}
    refused = command(
        "serve", "--api-keys", "name=a scope=metrics key=Zzyzx", succeeds=False
    ).stderr
    assert "named API key" in refused and "Zzyzx" not in refused


def test_traces_join_the_callers_and_hold_no_patients_value(tmp_path):
    bodies, trace = [], "4bf92f3577b34da6a3ce929d0e0e4736"

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        with Server(tmp_path, "--workers", 1, env=env | {"no_proxy": "127.0.0.1"}) as server:
            secret = {"features": BODY["features"] | {"sex": "Zzyzx"}}
            server.call(PREDICT, secret, {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
        collector.shutdown()
    (body,) = bodies
    (sent,) = ExportTraceServiceRequest.FromString(body).resource_spans
    *stages, whole = sent.scope_spans[0].spans
    assert (whole.name, whole.trace_id.hex()) == ("POST /api/v1/models/{name}/predictions", trace)
    assert [stage.name for stage in stages] == ["queue", "parsing", "answering"]
    for stage in stages:
        assert stage.parent_span_id == whole.span_id
        assert whole.start_time_unix_nano <= stage.start_time_unix_nano <= whole.end_time_unix_nano
    assert b"Zzyzx" not in body


def test_a_busy_gpu_keeps_no_probe_waiting():
    app, release = create_app(watch=False), threading.Event()
    model = app.registry.model("stemi-30d", None)
    graph, model.device = model.predictor.engine._graph, "cuda"
    model.predictor.engine._graph = lambda *inputs: release.wait(10) and graph(*inputs)

    async def ask_both():
        edge = Edge(app, Lanes(app, Siblings(1)))
        prediction = asyncio.create_task(status_from(edge, "POST", PREDICT))
        await asyncio.sleep(0.05)
        assert await status_from(edge, "GET", "/health/live") == 200 and not prediction.done()
        release.set()
        assert await prediction == 200

    uvloop.run(ask_both())
