"""The service under swaps, failures, overload and bad clients. Loopback only; about four minutes.

PYTHONPATH=tests python bench/soak.py [swaps failures overload neighbours limits]

The failures part needs nginx. The exit status is 1 if any line says MISS.
"""

import asyncio
import gc
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import uvloop
from helpers.harness import Server, free_port, variant_files, wait_for, write_files
from helpers.load import Tally, closed_loop, open_loop, request

import acsrisk

NAME, WORKERS, SWAPS = "acs-mace", 2, 200
PATH, SOURCE = f"/api/v1/models/{NAME}", acsrisk.DEMO_MODELS / NAME / "1"
MODEL = acsrisk.load(SOURCE)
PATIENTS = [
    {f.name: f.decode(value) for f, value in zip(MODEL.predictor.spec.features, row, strict=True)}
    for row in MODEL.predictor.encoder.imputer.synthesise(2000, np.random.default_rng(1))
]
PREDICTIONS = [request(f"{PATH}/predictions", {"features": patient}) for patient in PATIENTS]
ATTRIBUTIONS = [request(f"{PATH}/attributions", {"features": patient}) for patient in PATIENTS]
LIVE = request("/health/live")
MEMORY_HEADROOM = 400 << 20
OVER_TLS = "--tls" in sys.argv
serving = partial(Server, tls=OVER_TLS)
missed = []


def report(met: bool, line: str) -> None:
    print(f"{'ok  ' if met else 'MISS'} {line}", flush=True)
    missed.append(not met)


def megabytes(server: Server) -> float:
    return max(worker.memory_info().rss for worker in server.workers) / 1e6


async def liveness(server: Server, seconds: float) -> Tally:
    return await open_loop(server.port, [LIVE], 5, seconds, reuse=False)


async def swaps(folder: Path) -> None:
    store, risk = folder / "store" / NAME, MODEL.predict(PATIENTS[0])["outcomes"][0]["risk"]
    write_files(store / "0", variant_files(SOURCE))
    seen, memory = set(), []

    def right_for_its_version(body: bytes) -> bool:
        answer = json.loads(body)
        seen.add(version := answer["model"]["version"])
        return abs(answer["outcomes"][0]["risk"] - risk * (1 - version / 1000)) < 1e-5

    def keep_swapping(server: Server) -> None:
        for version in range(1, SWAPS * 5 // 4 + 1):
            files = variant_files(SOURCE, 1 - version / 1000)
            if version % 10 == 0:
                files["model.onnx"] = files["model.onnx"][:-100]
            elif version % 10 == 5:
                files = variant_files(SOURCE, 0.5, check_risks=MODEL.predictor.manifest.check_risks)
            write_files(store / str(version), files)
            if version % 5:
                wait_for(lambda version=version: version in seen)
                memory.append(megabytes(server))

    with serving(
        folder, "--models", store.parent, "--workers", WORKERS, "--poll-seconds", 0.05
    ) as server:
        swapping = asyncio.create_task(asyncio.to_thread(keep_swapping, server))
        tally = await closed_loop(
            server.port, PREDICTIONS[:1], 4, 600, right_for_its_version, swapping.done
        )
        await swapping
    broken_served = [version for version in seen if version and not version % 5]
    report(
        tally.all_ok and not broken_served,
        f"{len(memory)} swaps and {SWAPS // 4} broken bundles: {dict(tally.statuses)}",
    )
    early, late = np.median(memory[20:40]), np.median(memory[-20:])
    report(
        late < 1.1 * early, f"worker memory: {early:.0f} MB at swap 30, {late:.0f} MB at swap 190"
    )


@contextmanager
def nginx(folder: Path, replicas: list[Server]) -> Iterator[int]:
    port = free_port()
    scheme = "https" if OVER_TLS else "http"
    upstreams = "".join(f"server 127.0.0.1:{replica.port} max_fails=0;" for replica in replicas)
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; error_log nginx.log; events {{}}
        http {{ access_log off; {temporary} upstream replicas {{ {upstreams} keepalive 16; }}
          server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {scheme}://replicas;
            proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_next_upstream error timeout non_idempotent; }} }} }}"""
    )
    with subprocess.Popen(
        ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]
    ) as process:
        try:
            time.sleep(0.5)
            yield port
        finally:
            process.terminate()


async def failures(folder: Path) -> None:
    if not shutil.which("nginx"):
        return report(False, "failures: nginx is not installed")
    counts = []

    def disrupt(first: Server, second: Server) -> None:
        for step in range(40):
            time.sleep(0.2)
            counts.append(first.metric("acsrisk_requests_total"))
            if step == 10:
                first.workers[0].kill()
                time.sleep(0.1)
            elif step == 25:
                second.process.terminate()

    with (
        serving(folder, "--workers", WORKERS) as first,
        serving(folder, "--workers", WORKERS) as second,
        nginx(folder, [first, second]) as port,
    ):
        disrupting = asyncio.create_task(asyncio.to_thread(disrupt, first, second))
        tally = await closed_loop(port, PREDICTIONS, 8, 60, until=disrupting.done)
        await disrupting
    report(
        tally.all_ok,
        f"a worker killed, then a replica stopped, behind nginx: {dict(tally.statuses)}",
    )
    report(counts == sorted(counts), f"the request counter never fell in {len(counts)} scrapes")


async def overload(folder: Path) -> None:
    with serving(folder, "--workers", WORKERS) as server:
        for label, requests in (("predictions", PREDICTIONS), ("attributions", ATTRIBUTIONS)):
            peak = max([(await closed_loop(server.port, requests, n, 3)).rate for n in (4, 16)])
            if label == "predictions":
                label, flood = (
                    "500 connections of predictions",
                    closed_loop(server.port, requests, 500, 10),
                )
            else:
                label, flood = (
                    f"{10 * peak:.0f} attributions a second",
                    open_loop(server.port, requests, 10 * peak, 10),
                )
            tally, live = await asyncio.gather(flood, liveness(server, 10))
            report(
                set(tally.statuses) <= {200, 503}
                and live.all_ok
                and max(tally.milliseconds(0.99), live.milliseconds(1)) < 1000
                and tally.rate > peak / 3,
                f"{label}: {dict(tally.statuses)}, accepted p99 {tally.milliseconds(0.99):.0f} ms, "
                f"slowest liveness {live.milliseconds(1):.0f} ms, {tally.rate:.0f} answers a "
                f"second against a peak of {peak:.0f}",
            )


async def neighbours(folder: Path) -> None:
    batch = request(f"{PATH}/predictions/batch", {"patients": [{"features": p} for p in PATIENTS]})
    # One worker, so that every prediction really is beside the batch.
    with serving(folder, "--workers", 1) as server, ExitStack() as stack:
        batches, singles = await asyncio.gather(
            closed_loop(server.port, [batch], 1, 10), open_loop(server.port, PREDICTIONS, 50, 10)
        )
        report(
            batches.all_ok and singles.all_ok and singles.milliseconds(0.99) < 50,
            f"beside batches of 2,000 ({batches.milliseconds(0.5):.0f} ms each): "
            f"predictions' p99 {singles.milliseconds(0.99):.0f} ms",
        )
        never_closing = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        for sent in (b"", PREDICTIONS[0][:40], PREDICTIONS[0][:-40], never_closing) * 100:
            connection = stack.enter_context(closing(server.connect()))
            connection.connect()
            connection.sock.sendall(sent)
        live = await liveness(server, 5)
        report(
            live.all_ok and live.milliseconds(1) < 1000,
            "beside 100 each of silent, half-sent (headers, and body) and never-closing clients: "
            f"slowest liveness {live.milliseconds(1):.0f} ms",
        )


async def limits(folder: Path) -> None:
    patient, visit = {"features": PATIENTS[0]}, {"daysBefore": 1, "features": {}}
    unknown = {"features": {f"name{number}": 1 for number in range(1_000_000)}}
    cases = {
        "1 MiB": ("predictions", b" " * (1 << 20) + b"{}"),
        "16 MiB": ("predictions/batch", b" " * (16 << 20) + b"{}"),
        "2,001 patients": ("predictions/batch", {"patients": [patient] * 2001}),
        "65 scenarios": ("scenarios", patient | {"scenarios": [{}] * 65}),
        "2,501 points": (
            "dependence",
            patient | {"axes": [{"feature": "age", "values": [50] * 2501}]},
        ),
        "51 visits": ("predictions", patient | {"history": [visit] * 51}),
        "nested 100,000 deep": ("predictions/batch", b"[" * 100_000 + b"]" * 100_000),
        "16 MiB of empty objects": (
            "predictions/batch",
            b'{"patients":[' + b"{}," * 5_592_000 + b"{}]}",
        ),
        "a million unknown names": ("predictions/batch", unknown),
    }
    with serving(folder, "--workers", 1) as server:
        (worker,) = server.workers
        # A hard cap on what the worker may allocate from here on.
        cap = worker.memory_info().data + MEMORY_HEADROOM
        worker.rlimit(resource.RLIMIT_DATA, (cap, cap))
        for label, (path, body) in cases.items():
            content = (
                body
                if isinstance(body, bytes)
                else json.dumps(body, separators=(",", ":")).encode()
            )
            pieces = (content[start : start + 8192] for start in range(0, len(content), 8192))
            statuses, slowest = [], 0.0
            for payload in (content, pieces):
                start = time.perf_counter()
                statuses.append(server.call(f"{PATH}/{path}", payload).status)
                slowest = max(slowest, time.perf_counter() - start)
            met = statuses[0] == statuses[1] and 400 <= statuses[0] < 500 and slowest < 2
            report(
                met,
                f"{label}: {statuses} sized and chunked, within {slowest * 1000:.0f} ms",
            )
        peak = Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        alive = server.call(f"{PATH}/predictions", patient).status == 200 and worker.is_running()
        report(
            alive, f"the same worker still answers; its peak memory was {int(peak) / 1000:.0f} MB"
        )


async def shadow(folder: Path) -> None:
    store = folder / "store"
    write_files(store / NAME / "1", variant_files(SOURCE))
    write_files(store / NAME / "2", variant_files(SOURCE, 0.9, held=True))
    options = "--models", store, "--workers", 1
    with (
        serving(folder, *options) as plain,
        serving(folder, *options, "--shadow", f"{NAME}:2") as own,
    ):
        rates, tails = [], []
        for server in [plain, own] * 5:
            tally = await open_loop(server.port, PREDICTIONS, 500, 3)
            tails.append(tally.milliseconds(0.99))
            if len(tails) == 2:
                dropped = own.metric("acsrisk_shadow_patients_total", result="dropped")
            rates.append((await closed_loop(server.port, PREDICTIONS, 32, 2)).rate)
            await asyncio.sleep(2)  # The shadow catches up, and not in the other's turn.
    rates, tails = (np.median(np.reshape(x, (-1, 2)), axis=0) for x in (rates, tails))
    report(
        rates[1] > 0.95 * rates[0] and not dropped,
        f"with a shadow, {rates[1] / rates[0]:.2f} of the capacity; at 500 a second it drops "
        f"{dropped:.0f}, and p99 goes from {tails[0]:.1f} to {tails[1]:.1f} ms",
    )


PARTS = {part.__name__: part for part in (swaps, failures, overload, neighbours, limits, shadow)}

if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in [word for word in sys.argv[1:] if word != "--tls"] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            # A client that pauses to collect garbage sends in bursts, and times its own delay.
            gc.disable()
            uvloop.run(PARTS[name](Path(scratch)))
            gc.collect()
    sys.exit(any(missed))
