"""One JSON object a line, on standard error, and never a patient's value."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson


def details(**fields: Any) -> dict[str, Any]:
    """For a logging call's `extra`."""
    return {"details": fields}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "pid": record.process,
            "message": record.getMessage(),
        } | getattr(record, "details", {})
        if record.exc_info and record.exc_info[0]:
            # Where it happened, but not the exception's message, which may quote a value.
            frames = traceback.extract_tb(record.exc_info[2])
            entry["exception"] = record.exc_info[0].__name__
            entry["traceback"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        stated = {name: value for name, value in entry.items() if value is not None}
        try:
            return orjson.dumps(stated).decode()
        except orjson.JSONEncodeError:  # A file's name in the store need not be UTF-8.
            return json.dumps(stated)


LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
    "loggers": {
        "acsrisk": {"level": "INFO"},
        "gunicorn.error": {"level": "INFO", "handlers": [], "propagate": True},
        # Its lines hold raw paths and query strings.
        "gunicorn.access": {"level": "CRITICAL", "handlers": [], "propagate": False},
    },
}
