"""Counts and timings, in Prometheus's text format. Routes are named by their pattern, never by an id."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate

from alsoliked.server.responses import Card

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_TOTALS = {
    "events_stored": "Events stored since the server started.",
    "model_swaps": "Times that a new model took over.",
    "model_swap_failures": "Times that a replaced model file could not be served.",
}


class Metrics:
    def __init__(self) -> None:
        self.totals = dict.fromkeys(_TOTALS, 0)
        self._requests: Counter[tuple[str, int]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status] += 1
        self._buckets[route][bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def text(self, card: Card) -> str:
        requests = {f'{{route="{r}",status="{status}"}}': n for (r, status), n in self._requests.items()}
        durations: dict[str, float] = {}
        for route, buckets in self._buckets.items():
            for bound, count in zip((*_BOUNDS, "+Inf"), accumulate(buckets), strict=True):
                durations[f'_bucket{{route="{route}",le="{bound}"}}'] = count
            durations[f'_sum{{route="{route}"}}'] = self._seconds[route]
            durations[f'_count{{route="{route}"}}'] = sum(buckets)
        families = [
            _family("requests_total", "counter", "Requests answered.", dict(requests)),
            _family("request_duration_seconds", "histogram", "Time taken to answer.", durations),
            *(_family(f"{name}_total", "counter", _TOTALS[name], {"": n}) for name, n in self.totals.items()),
            _family("model_users", "gauge", "Users in the model.", {"": card["users"]}),
            _family("model_items", "gauge", "Items in the model.", {"": card["items"]}),
            _family(
                "model_loaded_timestamp_seconds", "gauge", "When it was loaded.", {"": card["loaded_at"]}
            ),
        ]
        return "".join(families)


def _family(name: str, kind: str, meaning: str, samples: dict[str, float]) -> str:
    head = f"# HELP alsoliked_{name} {meaning}\n# TYPE alsoliked_{name} {kind}\n"
    return head + "".join(f"alsoliked_{name}{rest} {value}\n" for rest, value in samples.items())
