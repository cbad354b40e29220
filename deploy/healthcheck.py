"""The container's health check: exits with 0 if the service beside it is ready."""

import http.client
import os
import ssl
import sys

HOST, TIMEOUT_SECONDS = "127.0.0.1", 3


def check() -> str | None:
    """What is wrong, if anything."""
    port = int(os.environ.get("ACSRISK_PORT", "8000"))
    connection = http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)
    if os.environ.get("ACSRISK_TLS_CLIENT_CA"):
        # With no client certificate to show, an open port is all that can be checked.
        connection.connect()
        return None
    if os.environ.get("ACSRISK_TLS_CERT"):
        # The certificate names the public host, not loopback, and no secret is sent.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(
            HOST, port, timeout=TIMEOUT_SECONDS, context=context
        )
    connection.request("GET", "/health/ready")
    status = connection.getresponse().status
    return None if status == 200 else f"Not ready: HTTP {status}."


if __name__ == "__main__":
    try:
        sys.exit(check())
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"No answer: {error}")
