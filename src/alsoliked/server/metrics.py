"""Counts and timings for Prometheus. A route is named by its pattern, so no id appears.

They are kept in a table in shared memory, with a row for each process. A process writes only to its own row,
and a worker's successor goes on in the same row, so no count ever falls. prometheus-client's own way to share
counts needs named files, which the system deletes when it cleans the temporary folder.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
NO_ROUTE = "none"
"""The name under which a request is counted if it matches no route."""

_COUNTERS = {
    "events_stored": "Events stored since the server started.",
    "users_erased": "Requests to erase a user that were carried out.",
    "model_swaps": "Times that a new model took over.",
    "model_swap_failures": "New models that could not be served.",
    "workers_replaced": "Workers that were replaced because they had ended or hung.",
}
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, np.inf)
_ALWAYS_SHOWN = (500, 503)  # an alert sees no rise in a series that begins with its first failure

# A row has a cell for each counter, and then these for each route: a count for each status, a count for
# each bucket, and the sum of the seconds.
_FIRST_BUCKET = 600
_SECONDS = _FIRST_BUCKET + len(_BUCKETS)
_CELLS_OF_A_ROUTE = _SECONDS + 1


def row_bytes(routes: Sequence[str]) -> int:
    """The memory that one process needs for the metrics of a server with these `routes`."""
    return 8 * (len(_COUNTERS) + _CELLS_OF_A_ROUTE * len([*routes, NO_ROUTE]))


class Counter:
    """A counter that is stored in one cell of this process's row. Only one thread may increase it."""

    def __init__(self, row: "memoryview[float]", name: str) -> None:
        self._row, self._cell = row, list(_COUNTERS).index(name)

    def inc(self, amount: float = 1) -> None:
        self._row[self._cell] += amount


class Metrics:
    """The server's metrics. This process counts in row `place` of `table`, and reports all rows' sum."""

    def __init__(self, routes: Sequence[str], table: memoryview, place: int) -> None:
        size = row_bytes(routes)
        self._table = np.frombuffer(table, np.float64).reshape(-1, size // 8)
        self._row = table[place * size : (place + 1) * size].cast("d")
        self._first_cell = {
            route: len(_COUNTERS) + number * _CELLS_OF_A_ROUTE
            for number, route in enumerate([*routes, NO_ROUTE])
        }
        self.events_stored = Counter(self._row, "events_stored")
        self.users_erased = Counter(self._row, "users_erased")
        self.model_swaps = Counter(self._row, "model_swaps")
        self.model_swap_failures = Counter(self._row, "model_swap_failures")
        self.workers_replaced = Counter(self._row, "workers_replaced")

    def observe(self, route: str, status: int, seconds: float) -> None:
        """Count a request to `route` that was answered with `status` after `seconds`."""
        row, first = self._row, self._first_cell[route]
        row[first + status] += 1
        row[first + _FIRST_BUCKET + bisect_left(_BUCKETS, seconds)] += 1
        row[first + _SECONDS] += seconds

    def text(self, gauges: dict[str, tuple[str, float]]) -> bytes:
        """All metrics in the text format, followed by `gauges`: a description and a value for each name."""
        families = list(self._families())
        families += [GaugeMetricFamily(f"alsoliked_{name}", *gauge) for name, gauge in gauges.items()]
        return generate_latest(SimpleNamespace(collect=lambda: families))

    def _families(self) -> Iterator[Metric]:
        """Yield each metric, summed over all processes, in the form that prometheus-client prints."""
        totals = self._table.sum(axis=0)
        for cell, (name, description) in enumerate(_COUNTERS.items()):
            yield CounterMetricFamily(f"alsoliked_{name}", description, totals[cell])
        requests = CounterMetricFamily("alsoliked_requests", "Requests answered.", labels=["route", "status"])
        durations = HistogramMetricFamily(
            "alsoliked_request_duration_seconds", "Time taken to answer.", labels=["route"]
        )
        for route, first in self._first_cell.items():
            cells = totals[first : first + _CELLS_OF_A_ROUTE]
            for status in sorted({*np.flatnonzero(cells[:_FIRST_BUCKET]).tolist(), *_ALWAYS_SHOWN}):
                requests.add_metric([route, str(status)], cells[status])
            if (at_most := cells[_FIRST_BUCKET:_SECONDS].cumsum()).any():
                buckets = zip(map(floatToGoString, _BUCKETS), at_most, strict=True)
                durations.add_metric([route], list(buckets), cells[_SECONDS])
        yield requests
        yield durations
