"""What the processes of one server keep in common: the rate limit, metrics, progress and heartbeats."""

import mmap
import os
from itertools import accumulate, pairwise
from typing import IO

from alsoliked.server import metrics, routes  # noqa: F401 - importing the routes declares them
from alsoliked.server.event_log.log_link import HostProgress
from alsoliked.server.metrics import Metrics
from alsoliked.server.routing import ROUTES
from alsoliked.server.settings import Settings
from alsoliked.server.transport import rate_limit
from alsoliked.server.transport.rate_limit import RateLimit


class SharedMemory:
    """One process's view of the memory that the supervisor and all the workers share.

    Args:
        settings: Those of the server.
        file: The file that holds the memory, which is filled with zeros if it is empty. Without one, nothing
            is shared.
        place: The number of this worker, from 0. The supervisor comes after the workers.
    """

    def __init__(self, settings: Settings, file: IO[bytes] | None = None, place: int = 0) -> None:
        paths, n_processes = sorted({route.path for route in ROUTES}), settings.workers + 1
        sizes = [
            rate_limit.TABLE_BYTES,
            n_processes * metrics.row_bytes(paths),
            n_processes * HostProgress.BYTES,
            settings.workers,
        ]
        if file and not file.seek(0, os.SEEK_END):
            file.write(bytes(sum(sizes)))  # so that a full disk is an error now, and not a crash later
            file.flush()
        memory = memoryview(mmap.mmap(file.fileno() if file else -1, sum(sizes)))
        rates, counts, progress, beats = (
            memory[start:end] for start, end in pairwise([0, *accumulate(sizes)])
        )
        self.rate_limit = RateLimit(settings.public_rate, rates)
        self.metrics = Metrics(paths, counts, place)
        self.progress = HostProgress(progress, place)
        self._beats, self._place = beats, place
        self.is_first = place == 0
        """Whether this is the worker that logs what all of them would otherwise repeat."""

    def beat(self) -> None:
        """Show the supervisor that this worker is not hung."""
        self._beats[self._place] = 1

    def has_beaten(self, place: int) -> bool:
        """Whether the worker at `place` has called `beat` since the last time. Asking clears the mark."""
        if has_beaten := bool(self._beats[place]):
            self._beats[place] = 0
        return has_beaten
