"""What workers know of each other, to share connections, lend idle cores and agree on models."""

import mmap

_ABSENT = -1


class Siblings:
    """Made before the fork. Each worker writes only to its own seat; readings may be a bit old."""

    def __init__(self, workers: int) -> None:
        # Old and new workers overlap during a reload. Any beyond that share the last seat.
        seats = 4 * workers + 1
        cells = memoryview(mmap.mmap(-1, 4 * (3 * seats + 1))).cast("i")
        self._connections = cells[:seats]
        self._jobs = cells[seats : 2 * seats]
        self._signatures = cells[2 * seats : 3 * seats]
        self._has_loaded = cells[3 * seats :]
        self._taken: set[int] = set()
        self.own_seat = 0
        for seat in range(seats):
            self.vacate(seat)

    def reserve(self) -> int:
        """In the master, for the worker that it forks next."""
        last = len(self._jobs) - 1
        self.own_seat = min(set(range(last)) - self._taken, default=last)
        self._taken.add(self.own_seat)
        return self.own_seat

    def vacate(self, seat: int) -> None:
        self._taken.discard(seat)
        self._connections[seat], self._jobs[seat] = _ABSENT, 0
        self._signatures[seat] = _ABSENT

    def name_of(self, seat: int, pid: int) -> str:
        """For its metrics' files. A seat's outlive its workers, so dead ones' do not pile up."""
        is_shared = seat == len(self._jobs) - 1
        return str(pid) if is_shared else f"seat{seat}"

    def report_loaded(self) -> None:
        self._has_loaded[0] = 1

    @property
    def any_has_loaded(self) -> bool:
        """Ever, since the service started."""
        return bool(self._has_loaded[0])

    def takes_traffic(self, seat: int) -> bool:
        return self._signatures[seat] != _ABSENT

    def report_connections(self, count: int | None) -> None:
        """None from a worker that accepts no more."""
        self._connections[self.own_seat] = _ABSENT if count is None else count

    def report_jobs(self, count: int) -> None:
        self._jobs[self.own_seat] = count

    def report_signature(self, signature: int | None) -> None:
        """Of what this worker serves. None from one that takes no new traffic."""
        self._signatures[self.own_seat] = _ABSENT if signature is None else signature

    def would_agree(self, signature: int) -> bool:
        """Whether some worker that takes traffic serves the same, or there is none."""
        others = {own for seat, own in enumerate(self._signatures) if seat != self.own_seat}
        return signature in others or others == {_ABSENT}

    def fewest_connections(self) -> int:
        return min((count for count in self._connections if count != _ABSENT), default=0)

    def others_busy(self) -> int:
        return sum(jobs > 0 for seat, jobs in enumerate(self._jobs) if seat != self.own_seat)
