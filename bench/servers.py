"""This service and its peers: installing, starting and stopping each, and speaking its protocol."""

import ipaddress
import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import psutil
from helpers.harness import ACSRISK, free_port, wait_for
from helpers.load import request
from subjects import Subject

PEER_CODE = Path(__file__).with_name("peers")
_PEERS_PYTHON = "3.12"  # The newest that Triton's wheel and MLServer support.
_NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "BENTOML_DO_NOT_TRACK": "True",
    "DO_NOT_TRACK": "1",
    "LIGHTNING_DISABLE_VERSION_CHECK": "1",
}


def _tensor(rows: np.ndarray, screen: bool, **members: Any) -> dict[str, Any]:
    tensor = {"name": "features", "shape": rows.shape, "datatype": "FP32"} | members
    return {"inputs": [tensor]} | ({"id": "screen"} if screen else {})


def _binary_request(model: str, rows: np.ndarray, screen: bool = False) -> bytes:
    return _with_bytes(model, _tensor(rows, screen), rows.astype("<f4").tobytes())


def _with_bytes(model: str, described: dict[str, Any], raw: bytes) -> bytes:
    described["inputs"][0]["parameters"] = {"binary_data_size": len(raw)}
    head = json.dumps(described | {"parameters": {"binary_data_output": True}}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    return request(f"/v2/models/{model}/infer", head + raw, headers)


def _binary_risks(body: bytes) -> np.ndarray:
    head, end = json.JSONDecoder().raw_decode(body.decode("latin-1"))
    shape = head["outputs"][0]["shape"]
    return np.frombuffer(body, "<f4", np.prod(shape), end).reshape(shape)


class Contender:
    """A server for one model, on these `cores`."""

    label: str
    ready_path: str
    _running: ClassVar[set[Contender]] = set()

    def __init__(self, subject: Subject, folder: Path, device: str, cores: set[int]) -> None:
        self.subject, self.device, self.cores, self.port = subject, device, cores, free_port()
        self.folder, self.variables = Path(tempfile.mkdtemp(dir=folder)), {}

    def command(self) -> list:
        raise NotImplementedError

    def ask(self, rows: np.ndarray) -> bytes:
        """The HTTP request for these patients' risks."""
        raise NotImplementedError

    def risks(self, body: bytes, count: int) -> np.ndarray:
        raise NotImplementedError

    def as_scored(self, rows: np.ndarray) -> np.ndarray:
        """What its network is given for these rows."""
        return rows

    def __enter__(self) -> Self:
        line, start = list(map(str, self.command())), time.perf_counter()
        with (self.folder / "log").open("w") as log:
            self._process = psutil.Popen(
                line,
                cwd=self.folder,
                env=os.environ | _NO_TELEMETRY | self.variables,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: os.sched_setaffinity(0, self.cores),
            )
        try:
            wait_for(self._is_ready, 180)
            self.start_seconds = time.perf_counter() - start
            self._check_loopback()
        except BaseException:
            self.__exit__()
            raise
        self._running.add(self)
        return self

    @contextmanager
    def alone(self) -> Iterator[None]:
        """With the others suspended: LitServe's batching takes a tenth of a core while idle."""
        others = [process for other in self._running - {self} for process in other.processes]
        try:
            for process in others:
                process.suspend()
            yield
        finally:
            for process in others:
                process.resume()

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"{self.label} ended:\n{(self.folder / 'log').read_text()}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://127.0.0.1:{self.port}{self.ready_path}"):
            return True
        return False

    def _check_loopback(self) -> None:
        for process in self.processes:
            for found in process.net_connections("inet"):
                if not ipaddress.ip_address(found.laddr.ip.removeprefix("::ffff:")).is_loopback:
                    raise RuntimeError(f"{self.label} is bound to {found.laddr.ip}.")

    @property
    def processes(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def megabytes(self) -> float:
        """Resident, in all its processes, with the pages that they share counted once."""
        private, shared = 0, {}
        for mapping in (m for process in self.processes for m in process.memory_maps()):
            own = mapping.private_clean + mapping.private_dirty
            private += own
            shared[mapping.path] = max(shared.get(mapping.path, 0), mapping.rss - own)
        return (private + sum(shared.values())) / 1e6

    def __exit__(self, *_: object) -> None:
        self._running.discard(self)
        # Some peers' workers outlive their parent, so each is ended by its own id.
        started = self.processes if self._process.poll() is None else []
        for process in started[:1]:
            process.terminate()
        for process in psutil.wait_procs(started, 3)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Ours(Contender):
    """On its defaults: checks, metrics and the access log are on."""

    label, ready_path = "acsrisk", "/health/ready"

    def __init__(self, *place: Any, options: tuple = (), only: str | None = None) -> None:
        super().__init__(*place)
        self._options, self._only = options, only
        self.path = f"/api/v1/models/{self.subject.name}"

    def command(self) -> list:
        bundle = self.folder / "store" / self.subject.name / "1"
        shutil.copytree(self.subject.bundle, bundle)
        for file in bundle.iterdir() if self._only else ():
            if file.suffix not in (".json", self._only):
                file.unlink()
        where = ["--models", bundle.parents[1], "--port", self.port, "--device", self.device]
        return [ACSRISK, "serve", *where, *self._options]

    def ask(self, rows: np.ndarray) -> bytes:
        patients = [{"features": self.subject.named(row)} for row in rows]
        if len(rows) == 1:
            return request(f"{self.path}/predictions", patients[0])
        return request(f"{self.path}/predictions/batch", {"patients": patients})

    def risks(self, body: bytes, count: int) -> np.ndarray:
        answer = json.loads(body)
        results = answer.get("results", [answer])
        return np.array([[outcome["risk"] for outcome in r["outcomes"]] for r in results])


class OursOnV2(Ours):
    """Sent the very requests that Triton is."""

    label = "acsrisk /v2"

    def ask(self, rows: np.ndarray) -> bytes:
        return _binary_request(self.subject.name, rows)

    def risks(self, body: bytes, count: int) -> np.ndarray:
        return _binary_risks(body)


class Peer(Contender):
    """With its metrics and access log off."""

    name: ClassVar[str]
    requirements: ClassVar[tuple[str, ...]]
    batching: ClassVar[tuple[bool, ...]] = (False, True)  # Both are tried.

    def __init__(
        self, *place: Any, environments: Path, graph: Path, batched: bool, piece: int = 0
    ) -> None:
        """With a `piece`, it runs a request so many rows at a time."""
        super().__init__(*place)
        self.label = self.name + (f" by {piece}" if piece else " (batching)" * batched)
        self.batched = batched
        self.environment = self.install(environments, self.device)
        reference = self.subject.model.predictor.encoder.imputer.typical.tolist()
        settings = {"graph": str(graph), "device": self.device, "batched": batched}
        settings |= {"port": self.port, "reference": reference, "piece": piece}
        self.variables = {"PEER_SETTINGS": json.dumps(settings), "PYTHONPATH": str(PEER_CODE)}

    @classmethod
    def install(cls, environments: Path, device: str) -> Path:
        folder = environments / f"{cls.name.lower()}-{device}"
        if not (folder / "installed").exists():
            runtime = "onnxruntime-gpu[cuda,cudnn]" if device == "cuda" else "onnxruntime"
            subprocess.run([f"python{_PEERS_PYTHON}", "-m", "venv", folder], check=True)
            wanted = [*cls.requirements, runtime, "shap"]
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", *wanted], check=True)
            (folder / "installed").touch()
        return folder

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        raise NotImplementedError

    def risks(self, body: bytes, count: int) -> np.ndarray:
        return np.array(json.loads(body))


class Triton(Peer):
    """Binary tensors both ways."""

    name, ready_path = "Triton", "/v2/models/model/ready"
    requirements, batching = ("nvidia-pytriton==0.7.0", "orjson"), (True,)

    @property
    def _input(self) -> str:
        return f"data_type: TYPE_FP32 dims: [{len(self.subject.features)}]"

    def command(self) -> list:
        packages = self.environment / "lib" / f"python{_PEERS_PYTHON}" / "site-packages"
        server, model = packages / "pytriton" / "tritonserver", self.folder / "models" / "model"
        stub = server / "backends" / "python" / "triton_python_backend_stub"
        if not stub.exists():
            shutil.copy(server / "python_backend_stubs" / _PEERS_PYTHON / stub.name, stub)
            stub.chmod(0o755)
        (model / "1").mkdir(parents=True)
        shutil.copy(PEER_CODE / "on_triton.py", model / "1" / "model.py")
        for file in ("stock.py", "named.py"):
            shutil.copy(PEER_CODE / file, model / "1")
        (model / "config.pbtxt").write_text(
            f"""backend: "python" max_batch_size: 2048 dynamic_batching {{}}
            instance_group [{{kind: KIND_CPU}}]
            input [{{name: "features" {self._input}}}]
            output [{{name: "risk" data_type: TYPE_FP32 dims: [-1]}}]"""
        )
        interpreter = (self.environment / "bin" / "python").resolve()
        libraries = [packages / "nvidia_pytriton.libs", interpreter.parents[1] / "lib"]
        self.variables["LD_LIBRARY_PATH"] = ":".join(map(str, libraries))
        self.variables["PATH"] = f"{self.environment / 'bin'}:{os.environ['PATH']}"
        return [
            server / "bin" / "tritonserver",
            f"--model-repository={model.parent}",
            f"--backend-directory={server / 'backends'}",
            f"--http-port={self.port}",
            "--http-address=127.0.0.1",
            f"--http-thread-count={min(8, len(self.cores))}",
            "--allow-grpc=false",
            "--allow-metrics=false",
        ]

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        return _binary_request("model", rows, screen)

    def risks(self, body: bytes, count: int) -> np.ndarray:
        return _binary_risks(body)


class TritonOnNames(Triton):
    """Sent the patients' JSON as one string. It checks them and fills their gaps."""

    @property
    def _input(self) -> str:
        return "data_type: TYPE_STRING dims: [1]"

    def command(self) -> list:
        features = {f.name: f.categories or (f.minimum, f.maximum) for f in self.subject.features}
        settings = json.loads(self.variables["PEER_SETTINGS"]) | {"features": features}
        self.variables["PEER_SETTINGS"] = json.dumps(settings)
        return super().command()

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        text = json.dumps(
            {"patients": [{"features": self.subject.named(r)} for r in rows]}
        ).encode()
        described = _tensor(np.empty((1, 1)), screen, datatype="BYTES")
        return _with_bytes("model", described, len(text).to_bytes(4, "little") + text)

    def risks(self, body: bytes, count: int) -> np.ndarray:
        return _binary_risks(body).reshape(count, -1)

    def as_scored(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rows), self.subject.model.predictor.encoder.imputer.typical, rows)


class MlServer(Peer):
    """Inference in the server's own process, which saves a hop."""

    name, ready_path = "MLServer", "/v2/models/model/ready"
    requirements = ("mlserver==1.7.*", "httptools")

    def command(self) -> list:
        server = {"host": "127.0.0.1", "http_port": self.port, "grpc_port": free_port()}
        server |= {"parallel_workers": 0, "debug": False, "gzip_enabled": False}
        model = {"name": "model", "implementation": "on_mlserver.Runtime"}
        if self.batched:
            model |= {"max_batch_size": 16, "max_batch_time": 0.002}
        (self.folder / "settings.json").write_text(json.dumps(server | {"metrics_endpoint": None}))
        (self.folder / "model-settings.json").write_text(json.dumps(model))
        return [self.environment / "bin" / "mlserver", "start", self.folder]

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        return request("/v2/models/model/infer", _tensor(rows, screen, data=rows.ravel().tolist()))

    def risks(self, body: bytes, count: int) -> np.ndarray:
        return np.reshape(json.loads(body)["outputs"][0]["data"], (count, -1))


class BentoMl(Peer):
    name, ready_path = "BentoML", "/readyz"
    requirements = ("bentoml==1.4.*", "httptools", "uvloop")

    def command(self) -> list:
        self.variables["BENTOML_HOME"] = str(self.folder)
        shutil.copy(PEER_CODE / "on_bentoml.py", self.folder)
        address = ["--host", "127.0.0.1", "--port", self.port]
        return [self.environment / "bin" / "bentoml", "serve", "on_bentoml:Service", *address]

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        return request("/screen" if screen else "/risks", {"rows": rows.tolist()})


class LitServe(Peer):
    name, ready_path = "LitServe", "/health"
    requirements = ("litserve==0.2.*",)

    def command(self) -> list:
        return [self.environment / "bin" / "python", PEER_CODE / "on_litserve.py"]

    def ask(self, rows: np.ndarray, screen: bool = False) -> bytes:
        return request("/predict", {"rows": rows.tolist(), "screen": screen})


PEERS = (Triton, MlServer, BentoMl, LitServe)
