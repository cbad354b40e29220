"""A real service on loopback, and bundles to feed it."""

import dataclasses
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from werkzeug import Client, Request, Response

from acsrisk.schemas.manifest import MANIFEST_FILE, ONNX_FILE, dump_manifest, sha256
from acsrisk.store.bundle import read_bundle

from .load import TLS_PORTS

ACSRISK = str(Path(sys.executable).with_name("acsrisk"))
JSON = {"Content-Type": "application/json"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition: Callable[[], Any], seconds: float = 10) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Not so after {seconds} s.")
        time.sleep(0.03)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


def exchange(
    connection: http.client.HTTPConnection, path: str, body: Any = None, headers: dict | None = None
) -> Reply:
    """A GET, or a POST of `body`: a dictionary as JSON, bytes as they are, an iterator chunked."""
    payload = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, payload, JSON | (headers or {}))
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


class Server:
    """`acsrisk serve`, logging to a file in `folder`."""

    def __init__(
        self,
        folder: Path,
        *options: object,
        env: dict[str, str] | None = None,
        tls: bool = False,
        **popen: Any,
    ) -> None:
        self.port = free_port()
        TLS_PORTS.pop(self.port, None)
        if tls:
            name = f"tls-{self.port}"
            TLS_PORTS[self.port] = ssl.create_default_context(cadata=make_certificate(folder, name))
            options += "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"
        self._log = folder / f"service-{self.port}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [ACSRISK, "serve", "--port", str(self.port), *map(str, options)],
                stdout=log,
                stderr=log,
                cwd=folder,
                env=os.environ | (env or {}),
                **popen,
            )

    def __enter__(self) -> Self:
        """Waits until every worker is up."""
        try:
            wait_for(lambda: self.process.poll() is not None or self._workers_are_up(), 60)
            if self.process.poll() is not None:
                raise RuntimeError(self.log)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _workers_are_up(self) -> bool:
        started = [entry for entry in self.entries if entry["message"] == "Worker ready"]
        return bool(started) and len(started) >= started[0]["workers"]

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait(40)

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def entries(self) -> list[dict]:
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    @property
    def workers(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children()

    def connect(self, timeout: float = 30) -> http.client.HTTPConnection:
        if context := TLS_PORTS.get(self.port):
            return http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=timeout, context=context
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)

    def call(self, path: str, body: Any = None, headers: dict | None = None) -> Reply:
        connection = self.connect()
        try:
            return exchange(connection, path, body, headers)
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series with these labels."""
        families = text_string_to_metric_families(self.call("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


def make_certificate(folder: Path, name: str) -> str:
    """Writes `name`.pem and `name`.key for loopback, and returns the first."""
    line = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -addext subjectAltName=IP:127.0.0.1"
    line += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
    subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    return (folder / f"{name}.pem").read_text()


def client_of(server: Server) -> Client:
    """Werkzeug's test client, whose requests go to the real server."""

    @Request.application
    def forward(sent: Request) -> Response:
        connection = server.connect()
        path = sent.path + (f"?{sent.query_string.decode()}" if sent.query_string else "")
        connection.request(sent.method, path, sent.get_data(), dict(sent.headers))
        answer = connection.getresponse()
        response = Response(answer.read(), answer.status, answer.getheaders())
        connection.close()
        return response

    return Client(forward)


def variant_files(source: Path, factor: float = 1.0, **changes: Any) -> dict[str, bytes]:
    """An ONNX-only bundle with every risk `factor` times the source's, so answers tell which."""
    bundle = read_bundle(source)
    model = onnx.load_from_string(bundle.weights[ONNX_FILE])
    model.graph.node[-1].output[0] = "unscaled"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(factor), "factor"))
    model.graph.node.append(onnx.helper.make_node("Mul", ["unscaled", "factor"], ["risk"]))
    weights = model.SerializeToString()
    honest = {
        "check_risks": bundle.manifest.check_risks * factor,
        "files": {ONNX_FILE: sha256(weights)},
    }
    manifest = dataclasses.replace(bundle.manifest, **honest | changes)
    return {MANIFEST_FILE: dump_manifest(manifest), ONNX_FILE: weights}


def write_files(folder: Path, files: dict[str, bytes]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
