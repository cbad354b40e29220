"""Reading a store that may hang, as a lost network volume does, without hanging with it."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

from ..schemas.manifest import PassingFault
from ..store.bundle import Bundle, read_bundle
from ..store.history import HISTORY_FILE, PROMOTION_FILE, History, read_history
from ..store.layout import model_folders, version_folders

# A version, or None for the history -> what changes whenever its files do.
Stamps = dict[int | None, object]

# A read cannot be interrupted, so each one that hangs keeps a thread.
_MOST_PENDING_READS = 64
# Long enough for the retry to collect what a slow read brought.
_KEEP_LATE_RESULT_SECONDS = 120


@dataclass(frozen=True)
class _Read:
    result: Future
    deadline: float


class StoreReader:
    """Raises PassingFault after `patience` seconds, and then at once until that read returns."""

    def __init__(self, store: Path, patience: float) -> None:
        self._store, self._patience = store, patience
        self._reads: dict[Hashable, _Read] = {}
        self._lock = threading.Lock()

    def model_names(self) -> list[str]:
        return list(self._patiently(self._store, lambda: model_folders(self._store)))

    def stamps(self, name: str) -> Stamps:
        model = self._store / name
        return self._patiently(model, lambda: _model_stamps(model))

    def has_version(self, name: str, version: int) -> bool:
        return self._patiently((name, version), (self._store / name / str(version)).is_dir)

    def history(self, name: str, stamp: object) -> History:
        return self._patiently(
            (name, HISTORY_FILE, stamp), lambda: read_history(self._store / name)
        )

    def bundle(self, folder: Path) -> Bundle:
        # Files that were replaced get a read of their own, even if the last one never returns.
        stamp = self._patiently(folder, lambda: _folder_stamp(folder))
        return self._patiently((folder, stamp), lambda: read_bundle(folder))

    def _patiently[Result](self, key: Hashable, work: Callable[[], Result]) -> Result:
        with self._lock:
            read = self._reads.get(key) or self._start(key, work)
        if not wait([read.result], max(0, read.deadline - time.monotonic())).done:
            raise PassingFault(f"Reading it from the store has taken over {self._patience:g} s.")
        with self._lock:
            self._reads.pop(key, None)
        try:
            return read.result.result()
        except OSError as error:
            raise PassingFault(f"Cannot read the store: {error.strerror}.") from error

    def _start(self, key: Hashable, work: Callable[[], object]) -> _Read:
        now = time.monotonic()
        for old_key, old in list(self._reads.items()):
            if old.result.done() and now > old.deadline + _KEEP_LATE_RESULT_SECONDS:
                del self._reads[old_key]
        if len(self._reads) >= _MOST_PENDING_READS:
            raise PassingFault("Too many reads from the store have not returned.")
        read = self._reads[key] = _Read(Future(), now + self._patience)
        # Not a pool, whose threads would keep the process from ending.
        threading.Thread(target=_fulfil, args=(read.result, work), name="read", daemon=True).start()
        return read


def _fulfil(result: Future, work: Callable[[], object]) -> None:
    try:
        result.set_result(work())
    except Exception as error:
        result.set_exception(error)


def _model_stamps(model: Path) -> Stamps:
    stamps: Stamps = {None: (_stamp(model / HISTORY_FILE), _stamp(model / PROMOTION_FILE))}
    for version, folder in version_folders(model).items():
        stamps[version] = _folder_stamp(folder)
    return stamps


def _folder_stamp(folder: Path) -> Hashable:
    try:
        return frozenset((file.name, _stamp(file)) for file in folder.iterdir())
    except OSError as error:
        return error.errno


def _stamp(file: Path) -> Hashable:
    try:
        stat = file.stat()
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
