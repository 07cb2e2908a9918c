"""A rating scale, and what counts as a like or a dislike on it."""

from typing import NamedTuple


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def covering(cls, lowest: float, highest: float) -> "Scale":
        """The scale that these extremes suggest: a file of only 3s and 4s is still on 1 to 5."""
        if lowest == highest and not 0 <= lowest <= 10:  # a scale needs two ends
            return cls(min(lowest, 0.0), max(highest, 0.0))
        if lowest < 0 or highest > 10:
            return cls(lowest, highest)
        if highest <= 1:
            return cls(0.0, 1.0)
        return cls(min(lowest, 1.0), 5.0 if 3 < highest < 5 else highest)

    @property
    def liked_at(self) -> float:
        """Ratings from here up are likes: 4 of 5, 8 of 10."""
        return self._share(0.8)

    @property
    def disliked_at(self) -> float:
        """Ratings from here down are dislikes: 2 of 5, 4 of 10, and 0 on a scale that spans it."""
        return min(0.0, self._share(0.5)) if self.low < 0 < self.high else max(self.low, self._share(0.4))

    def _share(self, share: float) -> float:
        # "4 of 5" counts from 0 whether the lowest rating is 0, 0.5 or 1.
        origin = 0.0 if 0 <= self.low <= 1 else self.low
        return round(origin + share * (self.high - origin), 9)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"
