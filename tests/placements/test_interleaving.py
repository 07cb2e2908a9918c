"""Team-draft interleaving."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from alsoliked.placements.interleaving import team_draft

LISTS = st.lists(st.integers(0, 12), unique=True, max_size=10)


def test_lists_take_turns_and_a_shared_pick_counts_for_neither():
    drafted = team_draft("abcd", "axby", 9, lambda first, _: first == "b")
    assert drafted == [("a", None), ("b", 0), ("x", 1), ("y", 1), ("c", 0), ("d", None)]


@given(LISTS, LISTS, st.integers(0, 20))
def test_a_draft_is_full_even_and_a_prefix_of_a_longer_one(first, second, n):
    def toss(one, other):
        return (one + other) % 3 == 0

    drafted, whole = team_draft(first, second, n, toss), team_draft(first, second, 99, toss)
    assert drafted == whole[:n] and sorted(item for item, _ in whole) == sorted({*first, *second})
    picks = Counter(team for _, team in whole)
    assert picks[0] == picks[1] and all(team is None or item in (first, second)[team] for item, team in whole)
