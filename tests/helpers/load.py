"""Bounded HTTP load on loopback: many keep-alive connections on one event loop."""

import asyncio
import json
import ssl
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import numpy as np

_GIVE_UP_SECONDS = 120
# Port -> what trusts the server there, for those that speak TLS.
TLS_PORTS: dict[int, ssl.SSLContext] = {}


def request(path: str, body: dict | bytes | None = None, headers: dict | None = None) -> bytes:
    content = json.dumps(body).encode() if isinstance(body, dict) else body or b""
    stated = headers or {"Content-Type": "application/json"}
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1", "Host: localhost"]
    lines += [f"{name}: {value}" for name, value in stated.items()]
    return "\r\n".join([*lines, f"Content-Length: {len(content)}", "", ""]).encode() + content


@dataclass
class Tally:
    seconds: float
    statuses: Counter = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)  # Of the 200s.
    answers: list[tuple[int, bytes]] = field(default_factory=list)  # With their request's number.

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def milliseconds(self, quantile: float) -> float:
        return 1000 * float(np.quantile(self.latencies or [np.inf], quantile))

    @property
    def all_ok(self) -> bool:
        return set(self.statuses) == {200}


class Client:
    """Opens a connection whenever none is idle."""

    def __init__(self, port: int, check: Callable[[bytes], bool] | None) -> None:
        self._port, self._check = port, check
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, requests: list[bytes], number: int, tally: Tally, since: float) -> None:
        number, body = number % len(requests), b""
        try:
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                status, body = await self._exchange(requests[number])
        except (OSError, EOFError) as error:
            status = type(error).__name__
        tally.statuses[status] += 1
        if status == 200:
            tally.latencies.append(time.perf_counter() - since)
            tally.answers.append((number, body))

    async def _exchange(self, content: bytes) -> tuple[int | str, bytes]:
        reader, writer = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection(
                "127.0.0.1", self._port, ssl=TLS_PORTS.get(self._port)
            )
        )
        writer.write(content)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.split(b"\ncontent-length:")[1].split(b"\r")[0]))
        if b"connection: close" in head:
            writer.close()
        else:
            self._idle.append((reader, writer))
        status = int(head[9:12])
        wrong = status == 200 and self._check and not self._check(body)
        return "wrong answer" if wrong else status, body

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()


async def closed_loop(
    port: int,
    requests: list[bytes],
    connections: int,
    seconds: float,
    check: Callable[[bytes], bool] | None = None,
    until: Callable[[], bool] = lambda: False,
) -> Tally:
    """Each connection sends its next request as soon as it has an answer."""
    tally, numbers, start = Tally(seconds), count(), time.perf_counter()

    async def keep_asking() -> None:
        client = Client(port, check)
        while (now := time.perf_counter()) < start + seconds and not until():
            await client.send(requests, next(numbers), tally, now)
        client.close()

    await asyncio.gather(*(keep_asking() for _ in range(connections)))
    tally.seconds = time.perf_counter() - start
    return tally


async def open_loop(
    port: int, requests: list[bytes], rate: float, seconds: float, reuse: bool = True
) -> Tally:
    """Requests leave on schedule whatever became of earlier ones, and are timed from then."""
    tally, client, start = Tally(seconds), Client(port, None), time.perf_counter()
    # Gathering thousands of finished tasks at the end would hold up the last answers.
    async with asyncio.TaskGroup() as pending:
        for number in range(int(rate * seconds)):
            due = start + number / rate
            await asyncio.sleep(max(0, due - time.perf_counter()))
            if not reuse:
                client.close()
            pending.create_task(client.send(requests, number, tally, due))
    client.close()
    tally.seconds = time.perf_counter() - start
    return tally


async def in_turn(port: int, requests: list[bytes]) -> Tally:
    """Each request once, one after another."""
    tally, client, start = Tally(0), Client(port, None), time.perf_counter()
    for number in range(len(requests)):
        await client.send(requests, number, tally, time.perf_counter())
    client.close()
    tally.seconds = time.perf_counter() - start
    return tally
