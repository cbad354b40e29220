"""What workers know of each other, so that they share connections evenly and lend idle cores."""

import mmap

_ABSENT = -1


class Siblings:
    """Made before the fork. Each worker writes only to its own seat; readings may be a bit old."""

    def __init__(self, workers: int) -> None:
        # Old and new workers overlap during a reload. Any beyond that share the last seat.
        seats = 4 * workers + 1
        cells = memoryview(mmap.mmap(-1, 2 * 4 * seats)).cast("i")
        self._connections, self._jobs = cells[:seats], cells[seats:]
        self._taken: set[int] = set()
        self._own = 0
        for seat in range(seats):
            self.vacate(seat)

    def reserve(self) -> int:
        """In the master, for the worker that it forks next."""
        last = len(self._jobs) - 1
        self._own = min(set(range(last)) - self._taken, default=last)
        self._taken.add(self._own)
        return self._own

    def vacate(self, seat: int) -> None:
        self._taken.discard(seat)
        self._connections[seat], self._jobs[seat] = _ABSENT, 0

    def report_connections(self, count: int | None) -> None:
        """None from a worker that accepts no more."""
        self._connections[self._own] = _ABSENT if count is None else count

    def report_jobs(self, count: int) -> None:
        self._jobs[self._own] = count

    def fewest_connections(self) -> int:
        return min((count for count in self._connections if count != _ABSENT), default=0)

    def others_busy(self) -> int:
        return sum(jobs > 0 for seat, jobs in enumerate(self._jobs) if seat != self._own)
