"""Admission: each kind of work takes turns in a lane of its own, and is shed if it would wait."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from .problems import unavailable

_SMOOTHING = 0.05


class Lane:
    """First come, first served, one at a time: more would only contend for the interpreter."""

    def __init__(self, max_wait: float) -> None:
        self._max_wait = max_wait
        self._lock = threading.Lock()
        self._busy = False
        self._waiting: deque[threading.Lock] = deque()
        self._turn_seconds = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._enter():
            raise unavailable("OVERLOADED", "The service is at capacity. Retry shortly.")
        start = perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._turn_seconds += _SMOOTHING * (perf_counter() - start - self._turn_seconds)
                if self._waiting:
                    self._waiting.popleft().release()
                else:
                    self._busy = False

    def _enter(self) -> bool:
        with self._lock:
            if not self._busy:
                self._busy = True
                return True
            if len(self._waiting) * self._turn_seconds > self._max_wait:
                return False
            ticket = threading.Lock()
            ticket.acquire()
            self._waiting.append(ticket)
        if ticket.acquire(timeout=self._max_wait):
            return True
        with self._lock:
            if ticket not in self._waiting:  # Its turn came just as the wait ran out.
                return True
            self._waiting.remove(ticket)
            return False
