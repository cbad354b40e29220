"""Following a store by polling: which of its changes count, and which are an outage."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..inference.model import Model
from ..schemas.manifest import PassingFault
from ..store.catalogue import Catalogue
from .reading import Stamps, StoreReader

_EMPTY = "It holds no <name>/<version>/ folder."
_NO_VERSIONS = "Its folder holds no version."


@dataclass
class Watched:
    catalogue: Catalogue[Model]
    seen: Stamps = field(default_factory=dict)  # In the last poll.
    applied: Stamps = field(default_factory=dict)
    outage: str | None = None


class Watcher:
    """Keeps a catalogue for each model. What cannot be read stays as it was last seen."""

    def __init__(self, reader: StoreReader, new_catalogue: Callable[[str], Catalogue]) -> None:
        self._reader, self._new_catalogue = reader, new_catalogue
        self._last_names: list[str] | None = None
        self.models: dict[str, Watched] = {}
        self.outage: str | None = None

    def poll(self, at_once: bool) -> set[str]:
        """The names of the models that changed or went.

        Unless `at_once`, a change counts only when it is the same in two polls: a copy or a swap
        may be under way.
        """
        try:
            names = self._reader.model_names()
        except PassingFault as fault:
            self.outage, self._last_names = str(fault), None
            return set()
        changed = {name for name in names if self._poll_model(name, at_once)}
        has_versions = any(len(self.models[name].seen) > 1 for name in names)
        self.outage = None if has_versions else _EMPTY
        # An unmounted volume looks empty, so the last model is never taken as removed.
        if has_versions and names == self._last_names:
            for name in self.models.keys() - set(names):
                self.models.pop(name).catalogue.forget_model()
                changed.add(name)
        self._last_names = names
        return changed

    def _poll_model(self, name: str, at_once: bool) -> bool:
        if name not in self.models:
            self.models[name] = Watched(self._new_catalogue(name))
        model = self.models[name]
        before = model.outage, dict(model.applied)
        try:
            stamps = self._reader.stamps(name)
            previous, model.seen = stamps if at_once else model.seen, stamps
            if stamps.keys() == {None}:
                model.outage = _NO_VERSIONS if model.catalogue.versions else None
            else:
                self._apply(model, previous)
        except PassingFault as fault:
            model.outage = str(fault)
        return before != (model.outage, model.applied)

    def _apply(self, model: Watched, previous: Stamps) -> None:
        catalogue, seen, applied = model.catalogue, model.seen, model.applied
        # The history first: it says what each version's number stands for.
        if seen[None] != applied.get(None):
            if seen[None] != previous.get(None):
                return
            catalogue.follow(self._reader.history(catalogue.name, seen[None]))
            applied[None] = seen[None]
        model.outage = None
        for version in seen.keys() | applied.keys():
            stamp = seen.get(version)
            if version is None or stamp != previous.get(version) or stamp == applied.get(version):
                continue
            if version in seen:
                catalogue.inspect(version)
                applied[version] = stamp
            else:
                catalogue.forget(version)
                del applied[version]
