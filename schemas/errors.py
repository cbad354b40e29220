"""Errors whose message is meant for the user."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, TypedDict

MAX_FIELD_ERRORS = 100


class AcsriskError(Exception):
    """A mistake that the user can mend; the message says how."""


class FieldIssue(TypedDict):
    field: str
    code: str
    message: str


def issue(field: str, code: str, message: str) -> FieldIssue:
    return {"field": field, "code": code, "message": message}


class Refusal(AcsriskError):
    """A request that gets no risk. It may quote patients' values, so it is never logged."""

    def __init__(self, errors: Sequence[FieldIssue]) -> None:
        self.errors = list(errors[:MAX_FIELD_ERRORS])
        super().__init__("; ".join(f"{e['field']}: {e['message']}" for e in self.errors[:5]))

    @classmethod
    def of(cls, field: str, code: str, message: str) -> Refusal:
        return cls([issue(field, code, message)])


class BadValue(Exception):
    """One value is unusable. Whoever catches it knows which field or cell held it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def shorten(text: str, limit: int = 64) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def quote(value: object) -> str:
    """A user's value, short enough to echo in a message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return shorten(repr(value))


@lru_cache(1024)
def _letter_pairs(name: str) -> frozenset[str]:
    padded = f" {name.casefold()} "
    return frozenset(padded[start : start + 2] for start in range(len(padded) - 1))


def nearest(name: str, known: Sequence[str]) -> str:
    """By shared pairs of letters, since difflib over a hundred names would stall the service."""
    own = _letter_pairs.__wrapped__(name[:64])  # A wrong name is not kept: it could be anything.

    def likeness(candidate: str) -> float:
        pairs = _letter_pairs(candidate)
        return len(own & pairs) / (len(own) + len(pairs))

    return max(known, key=likeness)


def gist(error: Exception) -> str:
    """A library's error in one line. TorchScript puts the cause after a traceback."""
    return shorten((str(error).strip().splitlines() or [type(error).__name__])[-1], 300)


def leaves(messages: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple, str]]:
    """Marshmallow's nested error messages as (path, message) pairs."""
    if isinstance(messages, dict):
        for key, inner in messages.items():
            yield from leaves(inner, path if key in ("_schema", "value") else (*path, key))
    elif isinstance(messages, list):
        for inner in messages:
            yield from leaves(inner, path)
    else:
        yield path, str(messages)


def dotted(path: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{shorten(step)}" for step in path)
    return "".join(steps).removeprefix(".")
