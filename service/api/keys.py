"""API keys, and what each may do."""

import hashlib
import hmac
import ipaddress
import logging
import re
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...schemas.errors import AcsriskError
from ...schemas.text import read_text
from ..settings import Settings, comma_separated
from .errors import Problem

logger = logging.getLogger("acsrisk")

SCOPES = frozenset({"predict", "metrics"})
_NAMED = re.compile(r"name=([\w.-]{1,64})\s+(?:scopes=(\S+)\s+)?key=(\S+)")


class _Key(NamedTuple):
    fingerprint: bytes
    name: str | None = None
    scopes: frozenset[str] = SCOPES


def _fingerprint(key: str) -> bytes:
    # Equal lengths, so that comparing takes the same time whatever is sent.
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _is_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host.strip("[]"), None)
    except OSError as error:
        raise AcsriskError(f"Cannot listen on {host}: {error.strerror}.") from error
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def _parse(entry: str) -> _Key:
    """A key alone, or `name=N scopes=S key=K`. No message quotes the key."""
    if not re.search(r"(^|\s)(name|scopes?|key)=.*\s(name|scopes?|key)=", entry):
        return _Key(_fingerprint(entry))
    if not (named := _NAMED.fullmatch(entry)):
        raise AcsriskError("Write a named API key as: name=NAME scopes=predict+metrics key=KEY.")
    name, stated, key = named.groups()
    scopes = frozenset(stated.split("+")) if stated else SCOPES
    if scopes - SCOPES:
        raise AcsriskError(f"The scopes of key {name} may be predict, metrics or predict+metrics.")
    return _Key(_fingerprint(key), name, scopes)


class ApiKeys:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._keys = settings, _read(settings)
        self._fault: str | None = None
        if not self._keys and not settings.allow_open and not _is_loopback(settings.host):
            raise AcsriskError(
                f"{settings.host} is not loopback, and there are no API keys. Set ACSRISK_API_KEYS "
                "or --api-key-file, or pass --allow-open to serve anyone who can reach it."
            )

    def refresh(self) -> None:
        """Reads the key file again. If that is unusable, the keys stay as they are."""
        try:
            self._keys, self._fault = _read(self._settings), None
        except AcsriskError as error:
            if str(error) != self._fault:
                logger.error("The API keys in use stay in use. %s", error)
            self._fault = str(error)

    def identify(self, environ: Mapping[str, Any]) -> tuple[str | None, frozenset[str]]:
        """The name and scopes of the request's key."""
        if not self._keys:
            return None, SCOPES
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        bearer = token.strip() if scheme.casefold() == "bearer" else ""
        sent = _fingerprint(environ.get("HTTP_X_API_KEY") or bearer)
        found = [key for key in self._keys if hmac.compare_digest(sent, key.fingerprint)]
        if not found:
            detail = "Send a valid API key in X-API-Key or as a bearer token."
            raise Problem(401, "UNAUTHORIZED", detail, headers={"WWW-Authenticate": "Bearer"})
        return found[0].name, found[0].scopes


def _read(settings: Settings) -> list[_Key]:
    entries, file = comma_separated(settings.api_keys), settings.api_key_file
    if file:
        try:
            # Keys are ASCII, so a comment in another encoding does no harm.
            lines = read_text(file, errors="replace").splitlines()
        except OSError as error:
            raise AcsriskError(f"Cannot read {file}: {error.strerror}.") from error
        entries += [line.strip() for line in lines if line.strip()[:1] not in ("", "#")]
        if not entries:
            raise AcsriskError(f"{file} holds no API key.")
    return list(map(_parse, entries))
