"""What a running service has seen of its store, kept outside the store and shared by its workers.

With it, a worker that starts later agrees with the others on what each version number stands for,
and on a history that has since been lost.
"""

import json
import os
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from ..schemas.manifest import PassingFault
from .history import History
from .versioning import Serving


class Memory:
    """Without a file, it is this process's alone. Safe for many threads."""

    def __init__(self, file: Path | None = None) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(
            file or ":memory:", isolation_level=None, check_same_thread=False
        )
        self._run("PRAGMA synchronous = OFF")  # It need not outlive the service.
        self._run("CREATE TABLE IF NOT EXISTS seen (model, key, value, PRIMARY KEY (model, key))")

    def _run(self, statement: str, model: str | None = None, *values: object) -> list[tuple]:
        # As bytes, since a folder's name need not be UTF-8.
        arguments = () if model is None else (os.fsencode(model), *values)
        try:
            with self._lock:
                return self._database.execute(statement, arguments).fetchall()
        except sqlite3.OperationalError as error:
            raise PassingFault(f"Cannot use the temporary folder: {error}.") from error

    def _get(self, model: str, key: str | int) -> str | None:
        found = self._run("SELECT value FROM seen WHERE model = ? AND key = ?", model, key)
        return found[0][0] if found else None

    def _put(self, model: str, key: str, value: str) -> None:
        with suppress(PassingFault):  # This worker knows it anyway, and must go on serving.
            self._run("REPLACE INTO seen VALUES (?, ?, ?)", model, key, value)

    def digest(self, model: str, version: int) -> str | None:
        """Of the bundle that any worker first loaded under this number."""
        return self._get(model, version)

    def claim(self, model: str, version: int, digest: str) -> bool:
        """Binds the number to this bundle. False if it stands for another."""
        if self.digest(model, version) is None:
            self._run("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", model, version, digest)
        return self.digest(model, version) == digest

    def release(self, model: str, version: int) -> None:
        with suppress(PassingFault):
            self._run("DELETE FROM seen WHERE model = ? AND key = ?", model, version)

    def forget(self, model: str) -> None:
        with suppress(PassingFault):
            self._run("DELETE FROM seen WHERE model = ?", model)

    def history(self, model: str) -> History | None:
        stored = self._get(model, "history")
        return None if stored is None else History.parsed(stored.encode())

    def keep_history(self, model: str, history: History) -> None:
        self._put(model, "history", history.dumped().decode())

    def serving(self, model: str) -> Serving | None:
        stored = self._get(model, "serving")
        return Serving(*json.loads(stored)) if stored else None

    def keep_serving(self, model: str, serving: Serving) -> None:
        self._put(model, "serving", json.dumps(serving))
