"""The time from which ages count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.slices import SLICE

_MOST_STRAYS = 10_000
_DAY = 86_400


class Clock(NamedTuple):
    """Enough of some times to tell "now", in a form that adds up over the parts of a table."""

    size: int
    first: float
    newest: NDArray[np.float64]
    """Ascending."""

    @classmethod
    def of(cls, times: NDArray[np.float64] | None) -> "Clock":
        clock = cls(0, np.inf, np.empty(0))
        for part in () if times is None else np.split(times, range(SLICE, len(times), SLICE)):
            known = part[~np.isnan(part)]
            floor = clock.newest[0] if len(clock.newest) > _MOST_STRAYS else -np.inf
            clock = clock.merged(cls(len(known), known.min(initial=np.inf), known[known > floor]))
        return clock

    def merged(self, other: "Clock") -> "Clock":
        newest = np.sort(np.concatenate([self.newest, other.newest]))[-_MOST_STRAYS - 1 :].copy()
        return Clock(self.size + other.size, min(self.first, other.first), newest)

    @property
    def now(self) -> float | None:
        """The newest time, but for strays: up to a thousandth of the times, after a long silence.

        Otherwise one click today on top of last year's export, or a mistyped year, would age all the rest.
        """
        if not self.size:
            return None
        last = self.newest[-1 - self.size // 1000 :]
        silences = np.flatnonzero(np.diff(last) > max(_DAY, (last[0] - self.first) / 50))
        return float(last[silences[0] if len(silences) else -1])
