"""Pieces of work shared among threads, of which the number allowed may change meanwhile."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_PAUSE_SECONDS = 0.005


def share_out[Piece](
    work: Callable[[Piece], None], pieces: Iterable[Piece], threads: int, allowed: Callable[[], int]
) -> None:
    """The calling thread is one of `threads`, and never pauses."""
    left, finished = deque(pieces), threading.Event()

    def take_pieces(rank: int) -> None:
        try:
            while not finished.is_set():
                if rank and rank >= allowed():
                    finished.wait(_PAUSE_SECONDS)
                    continue
                try:
                    piece = left.popleft()
                except IndexError:
                    return
                work(piece)
        finally:
            finished.set()

    # Not a lasting pool, which would not survive a caller's fork.
    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(take_pieces, rank) for rank in range(1, min(threads, len(left)))]
        take_pieces(0)
        for helper in helpers:
            helper.result()
