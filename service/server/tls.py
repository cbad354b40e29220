"""TLS, with or without client certificates."""

import ssl

from ...schemas.errors import AcsriskError
from ..settings import Settings


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        if settings.tls_key or settings.tls_client_ca:
            raise AcsriskError("--tls-key and --tls-client-ca need --tls-cert.")
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.tls_client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise AcsriskError(f"Cannot use the TLS files: {error}") from error
    if settings.tls_client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
