"""One model's folder in a store: which versions it holds, which are sound, which is the default."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..schemas.manifest import BundleError, Manifest, PassingFault
from .bundle import Bundle, DamagedWeights, read_bundle
from .contract import Contract
from .history import History
from .memory import Memory
from .versioning import Decision, Facts, Serving, decide

_RETRY_SECONDS = 30
_NEW_NUMBER = "Publish new weights as a new version."
_STILL_SERVES = (
    f"Its files were overwritten in place, and what was loaded still serves. {_NEW_NUMBER}"
)
_ANOTHER_BUNDLE = (
    f"Its files were overwritten in place: this number stands for another bundle. {_NEW_NUMBER}"
)
_HISTORY_LOST = (
    "Part of its history is gone from the store. This service still follows what it read, but "
    "a restart would not. Restore the history, or run acsrisk promote."
)
STATES = ("DEFAULT", "AVAILABLE", "HELD", "INVALID")


@dataclass
class Version:
    contract: Contract | None = None
    hold: str | None = None
    digest: str | None = None
    weight_files: frozenset[str] = frozenset()
    fault: str | None = None
    has_run: bool = False
    retry_at: float | None = None
    warning: str | None = None  # What is wrong with the files of one that is loaded.

    @classmethod
    def described_by(cls, manifest: Manifest) -> Version:
        return cls(Contract.of(manifest.spec), manifest.why_held)

    @classmethod
    def of(cls, bundle: Bundle) -> Version:
        version = cls.described_by(bundle.manifest)
        version.digest = bundle.digest
        version.weight_files = frozenset(bundle.weights)
        return version

    def has_the_files_of(self, other: Version) -> bool:
        return (self.digest, self.weight_files) == (other.digest, other.weight_files)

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
    may_pass: bool = False  # Whether its fault is the store's or the device's, not its own.


class Catalogue[Model]:
    """Belongs to one thread, apart from `load_aside`. The service publishes snapshots of it.

    A `Model` is whatever `load` makes of a bundle.
    """

    def __init__(
        self,
        folder: Path,
        load: Callable[[Bundle, str, int], Model],
        on_fault: Callable[[int, str], object] = lambda *_: None,
        read: Callable[[Path], Bundle] = read_bundle,
        memory: Memory | None = None,
    ) -> None:
        self.folder, self.name = folder, folder.name
        self._load, self._on_fault, self._read = load, on_fault, read
        self._memory = memory or Memory()
        self.versions: dict[int, Version] = {}
        self.loaded: dict[int, Model] = {}
        self.decision = Decision()
        self.history = self._memory.history(self.name)  # None until it has been read.
        self.history_fault: str | None = None
        self._serving = self._memory.serving(self.name)

    @property
    def default(self) -> int | None:
        return self.decision.default

    @property
    def fault(self) -> str | None:
        """Of the model as a whole."""
        return self.history_fault or self.decision.doubt

    def inspect(self, version: int) -> None:
        """Reads a version that is new or whose files changed."""
        known, found = self.versions.get(version, Version()), self._examine(version)
        if version in self.loaded and found.digest != known.digest and self._is_bound(version):
            warning = found.fault if found.retry_at else _STILL_SERVES
            if warning and warning != known.warning:
                self._on_fault(version, warning)
            known.warning, known.retry_at = warning, found.retry_at
        elif not (known.fault or found.fault) and found.has_the_files_of(known):
            known.warning = known.retry_at = None
        else:
            self.loaded.pop(version, None)
            self.versions[version] = found
            if found.fault and found.fault != known.fault:
                self._on_fault(version, found.fault)

    def _is_bound(self, version: int) -> bool:
        """False once another worker has seen it deleted, which frees its number."""
        return self._memory.digest(self.name, version) == self.versions[version].digest

    def _examine(self, version: int) -> Version:
        try:
            return Version.of(self._read_version(version))
        except BundleError as error:
            damaged = isinstance(error, DamagedWeights)
            found = Version.described_by(error.manifest) if damaged else Version()
            found.fail(error)
            return found

    def _read_version(self, version: int) -> Bundle:
        bundle = self._read(self.folder / str(version))
        recorded = self.history.digests.get(version) if self.history else None
        if (self._memory.digest(self.name, version) or recorded) not in (None, bundle.digest):
            raise BundleError(_ANOTHER_BUNDLE)
        return bundle

    def _load_version(self, version: int, bundle: Bundle) -> Model:
        model = self._load(bundle, self.name, version)
        if not self._memory.claim(self.name, version, bundle.digest):
            raise BundleError(_ANOTHER_BUNDLE)
        return model

    def load_aside(self, version: int) -> Model:
        """A version for its caller to keep. Any thread may ask. Raises BundleError."""
        return self._load_version(version, self._read_version(version))

    def forget(self, version: int) -> None:
        self.versions.pop(version, None)
        self.loaded.pop(version, None)
        self._memory.release(self.name, version)

    def forget_model(self) -> None:
        self._memory.forget(self.name)

    def follow(self, stored: History) -> None:
        """Takes the history as it now is in the store."""
        self.history = (self.history or History()).followed_by(stored)
        lost = _HISTORY_LOST if self.history != stored else None
        self.history_fault = stored.fault or lost
        if not self.history.fault:
            self._memory.keep_history(self.name, self.history)

    def open(self, version: int) -> Model | None:
        """The version, loaded; None if it has a fault."""
        if self.versions[version].is_due:
            self.inspect(version)
        known = self.versions[version]
        if version in self.loaded or known.fault:
            return self.loaded.get(version)
        try:
            bundle = self._read_version(version)
            if not Version.of(bundle).has_the_files_of(known):  # Changed since it was inspected.
                known = self.versions[version] = Version.of(bundle)
            self.loaded[version] = self._load_version(version, bundle)
            known.has_run = True
        except BundleError as error:
            known.fail(error)
            self._on_fault(version, str(error))
        return self.loaded.get(version)

    def runs(self, version: int) -> bool:
        known = self.versions[version]
        return (known.has_run and not known.fault) or self.open(version) is not None

    def untried(self) -> int | None:
        """The newest version of which it is not known whether it runs."""
        open_questions = (
            number
            for number, version in self.versions.items()
            if version.is_due or not (version.has_run or version.fault)
        )
        return max(open_questions, default=None)

    def _facts(self) -> dict[int, Facts]:
        return {
            number: Facts(version.contract, version.hold, is_whole=not version.fault)
            for number, version in self.versions.items()
            if version.contract
        }

    def choose_default(self) -> Model | None:
        if self.history is None:
            return None
        facts = None
        # Loading can show a fault, or other files, and the choice is then made again.
        while facts != self._facts():
            facts = self._facts()
            self.decision = decide(facts, self.history, self.runs, self._serving)
            if self.default is not None:
                self.open(self.default)
        if self.default is None:
            return None
        serving = Serving(self.default, self._facts()[self.default].contract.meaning)
        if serving != self._serving:
            self._serving = serving
            self._memory.keep_serving(self.name, serving)
        return self.loaded[self.default]

    def suppose(self, version: int, bundle: Bundle) -> None:
        """Goes on as if a service had started with this bundle copied in."""
        self.loaded[version] = self._load(bundle, self.name, version)
        self.versions[version] = Version.of(bundle)
        self._serving = None
        self.choose_default()

    def verdict(self, version: int) -> str:
        (status,) = (status for status in self.statuses() if status.version == version)
        subject = f"Version {version} of {self.name}"
        if status.state == "DEFAULT":
            return f"{subject} is the default."
        if status.state == "HELD":
            return f"{subject} is held: pin it, or run acsrisk promote. {status.reason}"
        if status.state == "INVALID":
            return f"{subject} is invalid. {status.reason}"
        instead = self.fault or f"The default is {self.default}."
        return f"{subject} answers when pinned. {instead}"

    def statuses(self) -> list[Status]:
        return [self._status(number, self.versions[number]) for number in sorted(self.versions)]

    def _status(self, number: int, version: Version) -> Status:
        if version.fault:
            return Status(number, "INVALID", version.fault, may_pass=version.retry_at is not None)
        if number == self.default:
            return Status(number, "DEFAULT", version.warning)
        is_older = self.default is not None and number < self.default
        if number in self.decision.held and not is_older:
            return Status(number, "HELD", self.decision.held[number])
        return Status(number, "AVAILABLE", None)
