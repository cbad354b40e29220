"""Admission: each kind of work takes turns in a lane of its own, or is shed after waiting."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .problems import Problem, unavailable

# What the worker adds to a request's WSGI environment: how long it queued there, and a function
# that lets the next request start.
QUEUED_SECONDS, STEP_ASIDE = "acsrisk.queued_seconds", "acsrisk.step_aside"
# One screen sends a few requests at once. However slow the model, that is not overload.
SHORT_QUEUE, _SHORT_QUEUE_SECONDS = 4, 10


def overloaded() -> Problem:
    return unavailable("OVERLOADED", "The service is at capacity. Retry shortly.")


class Lane:
    """First come, first served, one at a time: more would only contend for the interpreter.

    A request waits out its time even when it has no chance. Refused at once, clients that retry at
    once would leave no time for anything but refusals.
    """

    def __init__(self, max_wait: float) -> None:
        self.max_wait = max_wait
        self._lock = threading.Lock()
        self._busy = False
        self._waiting: deque[threading.Lock] = deque()

    @property
    def has_queue(self) -> bool:
        return bool(self._waiting)

    @contextmanager
    def turn(self, environ: Mapping[str, Any]) -> Iterator[None]:
        environ.get(STEP_ASIDE, bool)()
        if not self._enter(max(0, self.max_wait - environ.get(QUEUED_SECONDS, 0))):
            raise overloaded()
        try:
            yield
        finally:
            with self._lock:
                if self._waiting:
                    self._waiting.popleft().release()
                else:
                    self._busy = False

    def _enter(self, patience: float) -> bool:
        with self._lock:
            if not self._busy:
                self._busy = True
                return True
            ticket = threading.Lock()
            ticket.acquire()
            self._waiting.append(ticket)
            if self.max_wait and len(self._waiting) <= SHORT_QUEUE:
                patience = max(patience, _SHORT_QUEUE_SECONDS)
        if ticket.acquire(timeout=patience):
            return True
        with self._lock:
            if ticket not in self._waiting:  # Its turn came just as the wait ran out.
                return True
            self._waiting.remove(ticket)
            return False
