"""The console and the contract's browser: static files that use only the public API."""

from pathlib import Path

from flask import Flask, Response, send_from_directory

ENDPOINTS = frozenset({"console", "docs", "asset"})
_FOLDER = Path(__file__).parents[1] / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def register(app: Flask) -> None:
    app.add_url_rule("/", "console", lambda: _file("console.html"))
    app.add_url_rule("/docs", "docs", lambda: _file("docs.html"))
    app.add_url_rule("/static/<name>", "asset", _file)


def _file(name: str) -> Response:
    response = send_from_directory(_FOLDER, name, conditional=False)
    response.headers.update({"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"})
    del response.headers["Cache-Control"]  # The application sets no-store on everything.
    return response
