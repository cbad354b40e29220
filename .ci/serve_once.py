"""Starts the service that is installed beside this interpreter, and uses each of its parts."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

ACSRISK = Path(sys.executable).with_name("acsrisk")
MODEL = "/api/v1/models/stemi-30d"


def call(port: int, path: str, body: dict | None = None) -> bytes:
    content = None if body is None else json.dumps(body).encode()
    request = Request(
        f"http://127.0.0.1:{port}{path}", content, {"Content-Type": "application/json"}
    )
    return build_opener(ProxyHandler({})).open(request, timeout=10).read()


def wait_until_ready(port: int) -> None:
    for _ in range(300):
        with suppress(OSError):
            call(port, "/health/ready")
            return
        time.sleep(0.1)
    sys.exit("The service did not start.")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([ACSRISK, "serve", "--port", str(port), "--workers", "1"]) as service:
        try:
            wait_until_ready(port)
            patient = json.loads(call(port, MODEL))["example"]
            answer = json.loads(call(port, f"{MODEL}/predictions", {"features": patient}))
            assert b"acsrisk_requests_total" in call(port, "/metrics")
            assert b"ModelCard" in call(port, "/openapi.yaml")
        finally:
            service.terminate()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "patient.csv")
        file.write_text(f"{','.join(patient)}\n{','.join(map(str, patient.values()))}\n")
        scored = subprocess.check_output([ACSRISK, "score", "stemi-30d", file], text=True)
    risk = float(scored.splitlines()[1].split(",")[0])
    assert abs(risk - answer["outcomes"][0]["risk"]) < 1e-6


if __name__ == "__main__":
    main()
