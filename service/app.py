"""The Flask application factory."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flask import Flask, Response, request_finished, request_started

from .api import pages
from .api.contract import openapi_document, openapi_yaml
from .api.keys import ApiKeys
from .api.v1 import Routes
from .api.v2 import OpenInference
from .monitoring.metrics import Metrics
from .registry import Registry
from .server.context import json_reply
from .server.middleware import Reception
from .server.siblings import Siblings
from .settings import Settings


@dataclass(frozen=True)
class Shared:
    """What the workers of one `acsrisk serve` have from their master."""

    siblings: Siblings | None = None
    keys: ApiKeys | None = None
    memory_file: Path | None = None


class Service(Flask):
    def __init__(self, settings: Settings, shared: Shared) -> None:
        super().__init__("acsrisk", static_folder=None)
        self.url_map.merge_slashes = False
        self.settings, self.keys = settings, shared.keys or ApiKeys(settings)
        self.metrics = metrics = Metrics()
        self.registry = Registry(settings, metrics, shared.siblings, shared.memory_file)
        self.routes = Routes(settings, self.registry, metrics)
        self.routes.register(self)
        self.open_inference = OpenInference(settings, self.registry)
        self.open_inference.register(self)
        pages.register(self)
        self.add_url_rule(
            "/openapi.yaml",
            "contract",
            lambda: Response(openapi_yaml(), mimetype="application/yaml"),
        )
        self.add_url_rule("/openapi.json", "contract_json", lambda: json_reply(openapi_document()))
        self.reception = Reception(self, self.keys, metrics, settings.access_log)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return self.reception(environ, start_response)

    @property
    def has_hooks(self) -> bool:
        """Whether anything was added around the views. If so, no request may go past Flask."""
        return bool(
            self.before_request_funcs
            or self.after_request_funcs
            or self.teardown_request_funcs
            or self.teardown_appcontext_funcs
            or self.url_value_preprocessors
            or request_started.receivers
            or request_finished.receivers
            or "wsgi_app" in vars(self)
        )

    def watch_keys(self) -> None:
        while self.settings.api_key_file:
            time.sleep(self.settings.poll_seconds)
            self.keys.refresh()


def create_app(
    settings: Settings | None = None, watch: bool = True, shared: Shared | None = None
) -> Service:
    """Loads and warms every model. Call it after any fork: CUDA and threads do not survive one."""
    service = Service(settings or Settings(), shared or Shared())
    if watch:
        for work in (service.registry.watch, service.registry.shadows.run, service.watch_keys):
            threading.Thread(target=work, name=work.__qualname__, daemon=True).start()
    return service
