"""Errors as RFC 9457 problem details."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from ...schemas.errors import FieldIssue

MEDIA_TYPE = "application/problem+json"
# Fixed here: Python renames some of these from version to version.
_TITLES = {413: "Content Too Large", 414: "URI Too Long", 422: "Unprocessable Content"}


class Problem(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        errors: Sequence[FieldIssue] = (),
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(code)
        self.status, self.code, self.detail = status, code, detail
        self.title = _TITLES.get(status) or HTTPStatus(status).phrase
        self.errors, self.headers = errors, headers or {}

    def document(self, request_id: str) -> dict[str, Any]:
        return {
            "type": f"urn:acsrisk:problem:{self.code.lower().replace('_', '-')}",
            "title": self.title,
            "status": self.status,
            "detail": self.detail,
            "code": self.code,
            "requestId": request_id,
        } | ({"errors": self.errors} if self.errors else {})


def unavailable(code: str, detail: str) -> Problem:
    return Problem(503, code, detail, headers={"Retry-After": "1"})


def malformed(status: int, reason: str) -> Problem:
    return Problem(status, "MALFORMED_REQUEST", f"Not valid HTTP: {reason}.")
