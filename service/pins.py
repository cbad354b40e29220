"""The versions that are loaded beside a model's default, because requests pinned them."""

import threading
import time
from collections.abc import Callable, Collection

from ..inference.model import Model

_Key = tuple[str, int]


class Pins:
    """Keeps the `most` last used of each model, and those in `always`. Safe for many threads."""

    def __init__(self, most: int, always: Collection[_Key]) -> None:
        self._most, self._always = most, always
        self._lock = threading.Lock()
        self._models: dict[_Key, Model] = {}
        self._last_used: dict[_Key, float] = {}

    def get(self, name: str, version: int) -> Model | None:
        if model := self._models.get((name, version)):
            self._last_used[name, version] = time.monotonic()
        return model

    def add(self, model: Model) -> None:
        with self._lock:
            self._last_used[model.name, model.version] = time.monotonic()
            self._models[model.name, model.version] = model
            own = [key for key in self._models if key[0] == model.name and key not in self._always]
            own.sort(key=self._last_used.__getitem__, reverse=True)
            for key in own[self._most :]:
                del self._models[key]

    def keep_only(self, wanted: Callable[[Model], bool]) -> None:
        with self._lock:
            self._models = {key: model for key, model in self._models.items() if wanted(model)}

    def models(self) -> list[Model]:
        with self._lock:
            return list(self._models.values())
