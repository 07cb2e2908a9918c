"""Counts and timings for Prometheus. A route is named by its pattern, so no id appears."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where it is set, prometheus-client keeps each process's counts in a file of that folder."""
MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    """The metrics of one worker, which are reported added up with those of the others."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.events_stored = self._counter("events_stored", "Events stored since the server started.")
        self.users_erased = self._counter("users_erased", "Requests to erase a user that were carried out.")
        self.model_swaps = self._counter("model_swaps", "Times that a new model took over.")
        self.model_swap_failures = self._counter(
            "model_swap_failures", "New models that could not be served."
        )
        requests = self._counter("requests", "Requests answered.", "route", "status")
        durations = Histogram(
            "alsoliked_request_duration_seconds",
            "Time taken to answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._requests, self._durations = cache(requests.labels), cache(durations.labels)

    def observe(self, route: str, status: int, seconds: float) -> None:
        """Count a request to `route` that was answered with `status` after `seconds`."""
        self._requests(route, status).inc()
        self._durations(route).observe(seconds)

    def text(self, gauges: dict[str, tuple[str, float]]) -> bytes:
        """All metrics in the text format, followed by `gauges`: a description and a value for each name."""
        counts = self._registry
        if SHARED_FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(counts := CollectorRegistry())  # type: ignore[no-untyped-call]
        families = list(counts.collect())
        for family in families:  # only a single process has these, and Prometheus stores each as a series
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
        families += [GaugeMetricFamily(f"alsoliked_{name}", *gauge) for name, gauge in gauges.items()]
        return generate_latest(_Collected(families))

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"alsoliked_{name}", description, labels, registry=self._registry)


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
