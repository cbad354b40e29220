"""API keys."""

import hashlib
import hmac
import ipaddress
import socket
from collections.abc import Mapping
from typing import Any

from ...schemas.errors import AcsriskError
from ...schemas.text import read_text
from ..settings import Settings, comma_separated
from .errors import Problem


def _fingerprint(key: str) -> bytes:
    # Equal lengths, so that comparing takes the same time whatever is sent.
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _is_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host.strip("[]"), None)
    except OSError as error:
        raise AcsriskError(f"Cannot listen on {host}: {error.strerror}.") from error
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


class ApiKeys:
    def __init__(self, settings: Settings) -> None:
        keys = comma_separated(settings.api_keys)
        if settings.api_key_file:
            # Keys are ASCII, so a comment in another encoding does no harm.
            lines = read_text(settings.api_key_file, errors="replace").splitlines()
            keys += [line.strip() for line in lines if line.strip()[:1] not in ("", "#")]
            if not keys:
                raise AcsriskError(f"{settings.api_key_file} holds no API key.")
        if not keys and not settings.allow_open and not _is_loopback(settings.host):
            raise AcsriskError(
                f"{settings.host} is not loopback, and there are no API keys. Set ACSRISK_API_KEYS "
                "or --api-key-file, or pass --allow-open to serve anyone who can reach it."
            )
        self._fingerprints = [_fingerprint(key) for key in keys]

    def check(self, environ: Mapping[str, Any]) -> None:
        if not self._fingerprints:
            return
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        bearer = token.strip() if scheme.casefold() == "bearer" else ""
        sent = _fingerprint(environ.get("HTTP_X_API_KEY") or bearer)
        if not sum(hmac.compare_digest(sent, known) for known in self._fingerprints):
            detail = "Send a valid API key in X-API-Key or as a bearer token."
            raise Problem(401, "UNAUTHORIZED", detail, headers={"WWW-Authenticate": "Bearer"})
