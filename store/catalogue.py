"""One model's folder in a store: which versions it holds, which are sound, which is the default."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ..schemas.errors import AcsriskError
from ..schemas.manifest import BundleError, PassingFault
from .bundle import Bundle, read_bundle
from .layout import Promotion, read_promotion
from .versioning import Contract, default_version, why_not_default

_RETRY_SECONDS = 30
_OVERWRITTEN = (
    "Its files were overwritten in place, and what was loaded still serves. "
    "Publish new weights as a new version."
)
STATES = ("DEFAULT", "AVAILABLE", "HELD", "INVALID")
Model = TypeVar("Model")  # Whatever its caller makes of a bundle.


@dataclass
class Version:
    contract: Contract | None = None
    content: tuple[str, ...] = ()  # Its digest, and which weight files it has.
    fault: str | None = None
    has_run: bool = False
    retry_at: float | None = None
    overwritten: bool = False

    def fail(self, error: BundleError) -> None:
        self.fault = str(error)
        if isinstance(error, PassingFault):
            self.retry_at = time.monotonic() + _RETRY_SECONDS

    @property
    def is_due(self) -> bool:
        return self.retry_at is not None and time.monotonic() > self.retry_at


@dataclass(frozen=True)
class Status:
    version: int
    state: str
    reason: str | None


class Catalogue(Generic[Model]):
    """Not thread-safe: the service guards it, and publishes snapshots of it."""

    def __init__(
        self,
        folder: Path,
        load: Callable[[Bundle, str, int], Model],
        on_fault: Callable[[int | None, str], object] = lambda *_: None,
    ) -> None:
        self.folder, self._load, self._on_fault = folder, load, on_fault
        self.versions: dict[int, Version] = {}
        self.loaded: dict[int, Model] = {}
        self.default: int | None = None
        self.fault: str | None = None
        self._promotion: Promotion | None = None
        self._knows_promotion = False

    def inspect(self, version: int) -> None:
        """Reads a version that is new or whose files changed."""
        known = self.versions.get(version, Version())
        try:
            bundle = read_bundle(self.folder / str(version))
            found = Version(Contract.of(bundle.manifest), _content(bundle))
        except BundleError as error:
            found = Version()
            found.fail(error)
        if version in self.loaded and found.content[:1] != known.content[:1]:
            if not known.overwritten:
                self._on_fault(version, _OVERWRITTEN)
            known.overwritten = True
        elif found.content and found.content == known.content:
            known.overwritten = False
        else:
            self.loaded.pop(version, None)
            self.versions[version] = found
            if found.fault and found.fault != known.fault:
                self._on_fault(version, found.fault)

    def forget(self, version: int) -> None:
        self.versions.pop(version, None)
        self.loaded.pop(version, None)

    def read_promotion(self) -> None:
        """An unreadable file leaves the last promotion in force; with none known, no default."""
        try:
            self._promotion = read_promotion(self.folder)
            self._knows_promotion, self.fault = True, None
        except AcsriskError as error:
            self.fault = str(error)
            self._on_fault(None, self.fault)

    def open(self, version: int) -> Model | None:
        """The version, loaded; None if it has a fault."""
        if self.versions[version].is_due:
            self.inspect(version)
        known = self.versions[version]
        if version in self.loaded or known.fault:
            return self.loaded.get(version)
        try:
            bundle = read_bundle(self.folder / str(version))
            if _content(bundle) != known.content:  # Changed since it was inspected.
                self.inspect(version)
                return self.open(version)
            self.loaded[version] = self._load(bundle, self.folder.name, version)
            known.has_run = True
        except BundleError as error:
            known.fail(error)
            known.content = ()  # So that any change to its files earns it another try.
            self._on_fault(version, str(error))
        return self.loaded.get(version)

    def runs(self, version: int) -> bool:
        known = self.versions[version]
        return (known.has_run and not known.fault) or self.open(version) is not None

    def untried(self) -> int | None:
        """The newest version of which it is not known whether it runs."""
        open_questions = (
            n for n, v in self.versions.items() if v.is_due or not (v.has_run or v.fault)
        )
        return max(open_questions, default=None)

    def _contracts(self) -> dict[int, Contract]:
        return {number: v.contract for number, v in self.versions.items() if v.contract}

    def choose_default(self) -> Model | None:
        while self._knows_promotion:
            self.default = default_version(self._contracts(), self._promotion, self.runs)
            if self.default is None or self.open(self.default):
                break
        return None if self.default is None else self.loaded[self.default]

    def suppose(self, version: int, bundle: Bundle) -> Model:
        """Goes on as if this bundle had been copied in."""
        self.loaded[version] = model = self._load(bundle, self.folder.name, version)
        self.versions[version] = Version(
            Contract.of(bundle.manifest), _content(bundle), has_run=True
        )
        self.choose_default()
        return model

    def verdict(self, version: int) -> str:
        (status,) = (status for status in self.statuses() if status.version == version)
        subject = f"Version {version} of {self.folder.name}"
        if status.state == "HELD":
            return f"{subject} is held: pin it, or run acsrisk promote. {status.reason}"
        if status.state == "AVAILABLE":
            return (
                f"{subject} answers when pinned. {self.fault or f'The default is {self.default}.'}"
            )
        return f"{subject} is {'the default.' if status.state == 'DEFAULT' else status.reason}"

    def statuses(self) -> list[Status]:
        contracts, found = self._contracts(), []
        for number, version in sorted(self.versions.items()):
            if version.fault:
                state, reason = "INVALID", version.fault
            elif reason := why_not_default(number, self.default, contracts, self._promotion):
                state = "HELD"
            else:
                state = "DEFAULT" if number == self.default else "AVAILABLE"
            found.append(Status(number, state, _OVERWRITTEN if version.overwritten else reason))
        return found


def _content(bundle: Bundle) -> tuple[str, ...]:
    return (bundle.digest, *sorted(bundle.weights))
