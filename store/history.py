"""A model's append-only history: which versions were released, held, promoted or pruned."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from marshmallow import ValidationError

from ..schemas.manifest import PassingFault
from ..schemas.records import Count, dump_record, load_record

HISTORY_FILE = "history.jsonl"
# The latest promotion again, so that a rollback outlives the loss of either file.
PROMOTION_FILE = "promoted.json"
PROMOTE_ADVICE = "Run acsrisk promote to say which version is the default."

Action = Literal["released", "held", "promoted", "rolled back", "pruned", "unreadable"]


@dataclass(frozen=True)
class Entry:
    """One line of the history. A promotion by acsrisk 0.1 has only `version` and `newest`."""

    version: Count
    action: Action = "promoted"
    # Of a promotion: the newest version at the time. Those up to it were passed over.
    newest: Count | None = None
    at: str | None = None
    by: str | None = None
    why: str | None = None
    digest: str | None = None
    meaning: str | None = None  # See `Contract.meaning`.

    def __post_init__(self) -> None:
        if self.is_promotion and self.newest is None:
            raise ValueError("A promotion needs `newest`.")

    @property
    def is_promotion(self) -> bool:
        return self.action in ("promoted", "rolled back")

    def line(self) -> bytes:
        return json.dumps(dump_record(self)).encode() + b"\n"


@dataclass
class Standings:
    # Version -> its meaning, where that is recorded. These have earned unpinned requests.
    accepted: dict[int, str | None] = field(default_factory=dict)
    held: dict[int, str] = field(default_factory=dict)  # Version -> why.


@dataclass(frozen=True)
class History:
    entries: tuple[Entry, ...] = ()

    @cached_property
    def fault(self) -> str | None:
        """An unreadable entry could have been a rollback, so only a later promotion settles it."""
        for entry in reversed(self.entries):
            if entry.is_promotion:
                return None
            if entry.action == "unreadable":
                return f"{entry.why} {PROMOTE_ADVICE}"
        return None

    @property
    def highest_version(self) -> int:
        return max((max(entry.version, entry.newest or 0) for entry in self.entries), default=0)

    @cached_property
    def digests(self) -> dict[int, str]:
        """A version's number stands for the first bundle that was recorded under it."""
        return {entry.version: entry.digest for entry in reversed(self.entries) if entry.digest}

    def standings(self, present: Iterable[int]) -> Standings:
        standings = Standings()
        accepted, held = standings.accepted, standings.held
        versions = {*present, *(entry.version for entry in self.entries)}
        for entry in self.entries:
            version = entry.version
            is_undecided = version not in accepted and version not in held
            if entry.is_promotion:
                accepted[version] = entry.meaning
                held.pop(version, None)
                for other in versions:
                    if version < other <= (entry.newest or 0):
                        accepted.pop(other, None)
                        held[other] = f"Version {version} was promoted over it."
            elif entry.action == "released" and is_undecided:
                accepted[version] = entry.meaning
            elif entry.action == "held" and is_undecided:
                held[version] = entry.why or "It was held."
            elif entry.action == "unreadable":
                accepted.clear()
        return standings

    def followed_by(self, stored: History) -> History:
        """What a service that knew this history believes on finding `stored` in the store.

        Entries that have gone stay in force, until someone promotes a version anew.
        """
        if stored.fault:
            return self if self.entries and not self.fault else stored
        known = set(self.entries)
        fresh = tuple(entry for entry in stored.entries if entry not in known)
        if self.fault or known <= set(stored.entries) or any(e.is_promotion for e in fresh):
            return stored
        return History(self.entries + fresh)

    def dumped(self) -> bytes:
        return b"".join(entry.line() for entry in self.entries)

    @classmethod
    def parsed(cls, content: bytes) -> History:
        lines = enumerate(content.splitlines(), start=1)
        return cls(
            tuple(
                _parse(line, f"Line {number} of {HISTORY_FILE}")
                for number, line in lines
                if line.strip()
            )
        )


def _parse(content: bytes, place: str) -> Entry:
    try:
        return load_record(Entry, json.loads(content))
    except ValueError, ValidationError:
        return Entry(0, "unreadable", why=f"{place} is unreadable.")


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise PassingFault(f"Cannot read {file.name}: {error.strerror}.") from error


def read_log(model: Path) -> History:
    """The history file alone."""
    return History.parsed(_read(model / HISTORY_FILE) or b"")


def read_history(model: Path) -> History:
    """The history file, then the promotion file if that says something more."""
    # In the reverse of the order of writing, so that the promotion is never the newer by accident.
    promoted = _read(model / PROMOTION_FILE)
    log = read_log(model)
    if promoted is None:
        return log
    promotion = _parse(promoted, PROMOTION_FILE)
    return log if promotion in log.entries else History((*log.entries, promotion))
