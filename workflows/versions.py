"""The steps that write a model's history: recording a release, promoting and pruning."""

import getpass
import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from ..inference.loading import load_model, read_catalogue
from ..inference.runtime.devices import Runtime
from ..schemas.errors import AcsriskError
from ..store.catalogue import Catalogue
from ..store.contract import Contract
from ..store.history import Entry
from ..store.layout import next_version
from ..store.publish import append_history, locked, remove_version

_COPIED_IN = "It was found in the store."


@dataclass(frozen=True)
class Signature:
    """Who changes the store, and why."""

    by: str | None = None
    why: str | None = None

    @property
    def name(self) -> str:
        try:
            return self.by or getpass.getuser()
        except KeyError, OSError:  # A container's user often has no name.
            return f"user {os.getuid()}"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _standing(catalogue: Catalogue, number: int) -> Entry:
    """How a version stands now, unsigned."""
    version, decision = catalogue.versions[number], catalogue.decision
    is_released = number in decision.accepted and not catalogue.fault
    return Entry(
        number,
        "released" if is_released else "held",
        at=_now(),
        why=None if is_released else decision.held.get(number) or catalogue.fault,
        digest=version.digest,
        meaning=version.contract.meaning if version.contract else None,
    )


def _copied_in(catalogue: Catalogue) -> list[Entry]:
    """Once these are recorded, no version's standing depends on which others are still there."""
    if catalogue.fault or catalogue.history is None:
        return []
    decided = catalogue.decision.accepted | catalogue.decision.held.keys()
    unrecorded = decided - {entry.version for entry in catalogue.history.entries}
    entries = [
        _standing(catalogue, number)
        for number, version in sorted(catalogue.versions.items())
        if number in unrecorded and not version.fault
    ]
    return [replace(entry, why=_sentences(_COPIED_IN, entry.why)) for entry in entries]


def _sentences(*parts: str | None) -> str | None:
    return " ".join(filter(None, parts)) or None


def record_release(bundle: Path, signature: Signature) -> str:
    """For a bundle that was just published. Says what became of it."""
    model, version = bundle.parent, int(bundle.name)
    with locked(model):
        catalogue = read_catalogue(model, Runtime("cpu"))
        others = [entry for entry in _copied_in(catalogue) if entry.version != version]
        own = _standing(catalogue, version)
        own = replace(own, by=signature.name, why=_sentences(own.why, signature.why))
        append_history(model, [*others, own])
    return catalogue.verdict(version)


def promote(bundle: Path, signature: Signature) -> None:
    model, loaded = bundle.parent, load_model(bundle, Runtime("cpu"))
    with locked(model):
        catalogue = read_catalogue(model, Runtime("cpu"))
        is_rollback = loaded.version < max(catalogue.decision.accepted, default=-1)
        entry = Entry(
            loaded.version,
            "rolled back" if is_rollback else "promoted",
            newest=next_version(model) - 1,
            at=_now(),
            by=signature.name,
            why=signature.why,
            digest=loaded.digest,
            meaning=Contract.of(loaded.predictor.spec).meaning,
        )
        append_history(model, [*_copied_in(catalogue), entry])


def prunable(catalogue: Catalogue, keep: int) -> list[int]:
    """The versions older than the default, but for the `keep` best ones to roll back to."""
    default, accepted = catalogue.default, catalogue.decision.accepted
    if default is None or catalogue.fault:
        cause = catalogue.fault or "It has no default."
        raise AcsriskError(f"Nothing of {catalogue.name} is safe to remove. {cause}")
    older = sorted(version for version in catalogue.versions if version < default)
    kept: list[int] = []
    for version in sorted(older, key=lambda own: (own in accepted, own), reverse=True):
        if len(kept) < keep and catalogue.runs(version):
            kept.append(version)
    return [version for version in older if version not in kept]


def prune(model: Path, keep: int, signature: Signature) -> list[int]:
    """Returns the versions that it removed."""
    with locked(model):
        catalogue = read_catalogue(model, Runtime("cpu"))
        versions = prunable(catalogue, keep)
        append_history(model, _copied_in(catalogue))
        for version in versions:
            remove_version(model / str(version))
            entry = Entry(version, "pruned", at=_now(), by=signature.name, why=signature.why)
            append_history(model, [entry])
    return versions
