"""The Flask application factory."""

import threading
from pathlib import Path

from flask import Flask, Response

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


class Service(Flask):
    def __init__(
        self, settings: Settings, siblings: Siblings | None, memory_file: Path | None
    ) -> None:
        super().__init__("acsrisk", static_folder=None)
        self.url_map.merge_slashes = False
        keys, metrics = ApiKeys(settings), Metrics()
        self.settings, self.metrics = settings, metrics
        self.registry = Registry(settings, metrics, siblings, memory_file)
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
        self.reception = Reception(self, keys, metrics, settings.access_log)
        self.wsgi_app = self.reception  # pyright: ignore[reportAttributeAccessIssue]


def create_app(
    settings: Settings | None = None,
    watch: bool = True,
    siblings: Siblings | None = None,
    memory_file: Path | None = None,
) -> Service:
    """Loads and warms every model. Call it after any fork: CUDA and threads do not survive one."""
    service = Service(settings or Settings(), siblings, memory_file)
    if watch:
        threading.Thread(target=service.registry.watch, name="store", daemon=True).start()
        threading.Thread(target=service.registry.shadows.run, name="shadow", daemon=True).start()
    return service
