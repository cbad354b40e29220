"""One JSON object a line, on standard error, and never a patient's value."""

import atexit
import json
import logging
import os
import select
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson

_MOST_WAITING_LINES = 10_000
_WRITE_SECONDS = 0.02
_LAST_WRITE_SECONDS = 1


def details(**fields: Any) -> dict[str, Any]:
    """For a logging call's `extra`."""
    return {"details": fields}


@lru_cache(1)
def _timestamp(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


def _line(created: float, level: str, message: str, facts: dict[str, Any]) -> bytes:
    entry = {
        "time": _timestamp(int(created * 1000)),
        "level": level,
        "pid": writer.pid,
        "message": message,
    }
    for name, value in facts.items():
        if value is not None:
            entry[name] = value
    try:
        return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:  # A file's name in the store need not be UTF-8.
        return json.dumps(entry).encode() + b"\n"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = dict(getattr(record, "details", {}))
        if record.exc_info and record.exc_info[0]:
            # Where it happened, but not the exception's message, which may quote a value.
            frames = traceback.extract_tb(record.exc_info[2])
            facts["exception"] = record.exc_info[0].__name__
            facts["traceback"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        return _line(record.created, record.levelname, record.getMessage(), facts).decode()


class _Writer:
    """Standard error, from a thread of its own: when nothing reads it, only lines are lost."""

    def __init__(self) -> None:
        self.is_in_use = False
        self._reset()

    def _reset(self) -> None:
        self.pid, self._dropped = os.getpid(), 0
        self._waiting: deque[bytes] = deque()
        self._is_writing = False
        if self.is_in_use:
            threading.Thread(target=self._run, name="log", daemon=True).start()

    def start(self) -> None:
        if not self.is_in_use:
            self.is_in_use = True
            self._reset()
            os.register_at_fork(after_in_child=self._reset)
            atexit.register(self._finish)

    def put(self, line: bytes) -> None:
        if len(self._waiting) < _MOST_WAITING_LINES:
            self._waiting.append(line)
        else:
            self._dropped += 1

    def take_dropped(self) -> int:
        dropped, self._dropped = self._dropped, 0
        return dropped

    def _run(self) -> None:
        waiting = self._waiting
        while True:
            self._is_writing = True
            while waiting:
                # No more than a pipe takes in one piece, or two workers' lines could mix.
                piece = waiting.popleft()
                while waiting and len(piece) + len(waiting[0]) <= select.PIPE_BUF:
                    piece += waiting.popleft()
                try:
                    os.write(2, piece)
                except OSError:
                    self._dropped += piece.count(b"\n")
            self._is_writing = False
            time.sleep(_WRITE_SECONDS)

    def _finish(self) -> None:
        deadline = time.monotonic() + _LAST_WRITE_SECONDS
        while (self._waiting or self._is_writing) and time.monotonic() < deadline:
            time.sleep(_WRITE_SECONDS / 4)


writer = _Writer()


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):  # Reporting that would write to standard error, and could block.
            writer.put(self.format(record).encode())


def log_request(facts: dict[str, Any]) -> None:
    if writer.is_in_use:  # The logging module's record would cost a third of a small prediction.
        writer.put(_line(time.time(), "INFO", "Request", facts))
    else:
        logging.getLogger("acsrisk").info("Request", extra=details(**facts))


LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"()": _Handler, "formatter": "json"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
    "loggers": {
        "acsrisk": {"level": "INFO"},
        "gunicorn.error": {"level": "INFO", "handlers": [], "propagate": True},
    },
}
