"""The half-lives that `auto` and `evaluate` choose from."""

import math

import numpy as np

from alsoliked.data import durations
from alsoliked.data.interactions import Interactions

HALF_LIVES = {
    span: durations.seconds(span, "half_life")
    for span in ("10min", "1h", "3h", "8h", "1d", "3d", "7d", "14d", "30d", "60d", "120d", "1y", "3y", "10y")
}
"""Each half-life, and its length in seconds."""


def nearest_half_life(seconds: float) -> str:
    """The half-life whose ratio to `seconds` is closest to 1."""
    return min(HALF_LIVES, key=lambda span: abs(math.log(HALF_LIVES[span] / max(seconds, 1))))


def half_lives_for(data: Interactions) -> tuple[str, ...]:
    """The half-lives that suit the period which `data` covers, shortest first. Empty without times."""
    if data.times is None or data.latest is None or not data.is_timed:
        return ()
    covered = data.latest - float(np.nanmin(data.times))
    return tuple(span for span, seconds in HALF_LIVES.items() if covered / 200 <= seconds <= covered / 2)


def half_lives_at(pace: str) -> tuple[str, ...]:
    """The half-lives from a fiftieth of the data's `pace` up to the pace itself, longest first."""
    longest = durations.seconds(pace, "pace")
    return tuple(span for span, seconds in reversed(HALF_LIVES.items()) if longest / 50 <= seconds <= longest)
