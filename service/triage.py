"""Which waiting request starts next, and refusing cheaply those that waited too long.

A refusal through gunicorn and Flask costs half as much as a prediction, so a flood would leave time
for nothing else. Here a plain-HTTP request waits as unread bytes, without a thread. What this
cannot recognise at a glance, TLS included, goes on to the application, whose lanes shed it.
"""

import re
import socket
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import problems
from .lanes import SHORT_QUEUE, Lane, overloaded
from .metrics import Metrics
from .routes import MODELS

_GLANCE_BYTES = 1 << 16
_REQUEST_LINE = re.compile(rb"POST " + MODELS.encode() + rb"/[^/ ]+/([a-z]+)[? ]")
_FRAMING = re.compile(rb"\r\n(content-length|transfer-encoding|connection) *: *([^\r]*)")


@dataclass(frozen=True)
class Waiting:
    conn: Any
    since: float
    operation: str = ""


def _glance(conn: Any, size: int) -> bytes:
    if conn.cfg.is_ssl or (conn.parser and conn.parser.unreader.buf.getvalue()):
        return b""
    try:
        return conn.sock.recv(size, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError:
        return b""


class Triage:
    """Used by the worker's main loop alone."""

    def __init__(self, lanes: dict[str, Lane], metrics: Metrics) -> None:
        self._lanes, self._metrics = lanes, metrics  # By operation.
        self._queues: dict[Lane, deque[Waiting]] = {lane: deque() for lane in lanes.values()}
        self._others: deque[Waiting] = deque()

    def __bool__(self) -> bool:
        return bool(self._others) or any(self._queues.values())

    def add(self, conn: Any, now: float) -> None:
        line = _REQUEST_LINE.match(_glance(conn, 256))
        if line and (operation := line[1].decode()) in self._lanes:
            self._queues[self._lanes[operation]].append(Waiting(conn, now, operation))
        else:
            self._others.append(Waiting(conn, now))

    def next(self, now: float) -> tuple[Any, float] | None:
        """A connection to start, and how much of its allowed wait it has used."""
        heads = [q for lane, q in self._queues.items() if q and not lane.has_queue]
        if queue := min([*heads, self._others], key=lambda q: q[0].since if q else now + 1):
            waiting = queue.popleft()
            return waiting.conn, 0 if waiting.operation else now - waiting.since
        return None

    def shed(self, now: float) -> Iterator[tuple[Any, bool]]:
        """Refuses the overdue. Yields each one's connection, and whether it can be used again."""
        for lane, queue in self._queues.items():
            while len(queue) > SHORT_QUEUE and now - queue[0].since > lane.max_wait:
                waiting = queue.popleft()
                reusable = _refuse(waiting.conn)
                if reusable is None:
                    self._others.append(Waiting(waiting.conn, waiting.since))
                    continue
                route = f"{MODELS}/{{name}}/{waiting.operation}"
                self._metrics.answered(route, "POST", 503, now - waiting.since, shed=True)
                yield waiting.conn, reusable


def _refuse(conn: Any) -> bool | None:
    """None, and nothing done, unless one whole request has arrived."""
    arrived = _glance(conn, _GLANCE_BYTES)
    head, _, body = arrived.partition(b"\r\n\r\n")
    framing = sorted(_FRAMING.findall(head.lower()))
    sized = (b"content-length", b"%d" % len(body))
    if sized not in framing and not body.endswith(b"\r\n0\r\n\r\n"):
        return None
    reusable = (
        framing in ([sized], [(b"connection", b"keep-alive"), sized]) and b" HTTP/1.1\r" in head
    )
    response = problems.raw_response(overloaded(), keep_alive=reusable)
    try:
        conn.sock.recv(len(arrived))
        return conn.sock.send(response, socket.MSG_DONTWAIT) == len(response) and reusable
    except OSError:
        return False
