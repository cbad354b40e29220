"""Keeping a GPU busy with small requests: one thread owns it, and replays recorded CUDA graphs.

One patient is a hundred kernel launches with next to no work in them. A recording launches them all
at once, but only for the batch size it was made with, so rows are padded to the next of a few.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

BUCKETS = (1, 4, 16, 64, 256)

Recording = Callable[[np.ndarray], np.ndarray]


@cache
def _owner() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "device")


def on_device_thread[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """A recording belongs to the thread that made it, and nothing may run while one is made."""
    return _owner().submit(work, *arguments).result()


def release_on_device_thread(holder: object, resources: list) -> None:
    """Freeing GPU memory from another thread would spoil a recording that is being made."""
    weakref.finalize(holder, _owner().submit, resources.clear).atexit = False


class Replayer:
    """`record` takes an example batch, and gives what runs any other of its size."""

    def __init__(self, record: Callable[[np.ndarray], Recording], examples: np.ndarray) -> None:
        self._recordings: list[Recording] = []
        release_on_device_thread(self, self._recordings)
        for size in BUCKETS:
            example = np.resize(examples, (size, examples.shape[1]))
            self._recordings.append(on_device_thread(record, example))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        bucket = next(index for index, size in enumerate(BUCKETS) if size >= len(rows))
        # Padded with its own rows: zeros may be no valid patient, and another's must not linger.
        padded = np.resize(rows, (BUCKETS[bucket], rows.shape[1]))
        return on_device_thread(self._recordings[bucket], padded)[: len(rows)]
