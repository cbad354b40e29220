"""The files through which workers share their metrics."""

import logging
import os
from contextlib import suppress

from prometheus_client import values
from prometheus_client.mmap_dict import MmapedDict

logger = logging.getLogger("acsrisk")

# Room for about 5,000 series of one kind.
_RESERVED_BYTES = 1 << 20


class _UnsharedValues:
    """In place of a file that there is no room for. A metric remembers its own value anyway."""

    def read_value(self, key: str) -> tuple[float, float]:
        return 0.0, 0.0

    def write_value(self, key: str, value: float, timestamp: float) -> None:
        pass

    def close(self) -> None:
        pass


def _open_reserved(filename: str) -> MmapedDict | _UnsharedValues:
    """Writing to a mapped page that a full disk cannot hold kills the process, so reserve first."""
    is_new = not os.path.exists(filename)
    try:
        with open(filename, "ab") as file:
            os.posix_fallocate(file.fileno(), 0, _RESERVED_BYTES)
    except OSError as error:
        logger.error("Some of this worker's metrics are not published: %s.", error.strerror)
        if is_new:
            with suppress(OSError):
                os.unlink(filename)
        return _UnsharedValues()
    return MmapedDict(filename)


def write_metrics_as(name: str) -> None:
    """Before any metric is made. A successor with the same name goes on with the same counters."""
    values.ValueClass = values.MultiProcessValue(lambda: name)  # pyright: ignore
    if hasattr(os, "posix_fallocate"):
        values.MmapedDict = _open_reserved  # pyright: ignore
