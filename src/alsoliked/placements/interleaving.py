"""Team-draft interleaving (Radlinski, Kurup and Joachims, 2008): two lists compete within one."""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def team_draft(
    first: Sequence[Item], second: Sequence[Item], n: int, toss: Callable[[Item, Item], bool]
) -> list[tuple[Item, int | None]]:
    """Up to `n` items from two lists, each with the list that picked it: 0, 1, or None for neither.

    In each round, both lists pick their best item that is left. An item that both pick counts for neither,
    since a click on it tells nothing of which is better. Nor do those that follow once one list has run out,
    or the longer list would win by its length alone.

    Args:
        first: One list, best first.
        second: The other.
        n: The length of the result.
        toss: A fair coin, which says whether the pick of `first` goes before that of `second`.
    """
    drafted: dict[Item, int | None] = {}
    left = [(item for item in each if item not in drafted) for each in (first, second)]
    while len(drafted) < n and (picks := [item for each in left for item in islice(each, 1)]):
        if len(set(picks)) == 1:
            drafted[picks[0]] = None
        else:
            teams = (0, 1) if toss(*picks) else (1, 0)
            drafted.update((picks[team], team) for team in teams)
    return list(drafted.items())[:n]
