"""The files through which workers share their metrics."""

import logging
import os
from contextlib import suppress

from prometheus_client import values
from prometheus_client.mmap_dict import MmapedDict

logger = logging.getLogger("acsrisk")

# Room for about 5,000 series of one kind.
_RESERVED_BYTES = 1 << 20


class _ReservedFile(MmapedDict):
    """Writing to a mapped page that a full disk cannot hold kills the process, so reserve first."""

    def __init__(self, filename: str) -> None:
        is_new = not os.path.exists(filename)
        try:
            with open(filename, "ab") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVED_BYTES)
        except OSError as error:
            logger.error("Some of this worker's metrics are not published: %s.", error.strerror)
            if is_new:
                with suppress(OSError):
                    os.unlink(filename)
            filename = f"/proc/self/fd/{os.memfd_create('metrics')}"
        super().__init__(filename)


def write_metrics_as(name: str) -> None:
    """Before any metric is made. A successor with the same name goes on with the same counters."""
    values.ValueClass = values.MultiProcessValue(lambda: name)  # pyright: ignore
    if hasattr(os, "memfd_create"):
        values.MmapedDict = _ReservedFile  # pyright: ignore
