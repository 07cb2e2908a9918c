"""What a page needs to know of the lists that were served before it, kept in memory."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence

from alsoliked.data.updates.merged_users import Merges
from alsoliked.events.served import Entrant, ServedList

_MOST_BEGINNINGS = 50_000  # of about 300 bytes each


class PastPages:
    """When users last opened each placement, and the first arms of people who have several ids.

    Anybody else's arm follows from their id. One thread may add while any number ask.
    """

    def __init__(self) -> None:
        self._beginnings: OrderedDict[tuple[str, str], float] = OrderedDict()  # by user and placement
        self._entrants: dict[tuple[str, str], Entrant] = {}  # by experiment and user

    def add_lists(self, lists: Iterable[ServedList], merges: Merges) -> None:
        """Take in served lists. Adding one again changes nothing."""
        for each in lists:
            if (user := each.user) is None:
                continue
            if each.first_rank == 1:
                key = user, each.placement
                self._beginnings[key] = max(each.time, self._beginnings.get(key, 0))
                self._beginnings.move_to_end(key)
            if each.experiment and merges.aliases(merges.person(user)):
                self.add_entrants([Entrant(each.time, each.arm, each.experiment, user)])
        while len(self._beginnings) > _MOST_BEGINNINGS:
            self._beginnings.popitem(last=False)

    def add_entrants(self, entrants: Iterable[Entrant]) -> None:
        """Take in the entries of ids into experiments. The earliest of each counts."""
        for entrant in entrants:
            key = entrant.experiment, entrant.user
            self._entrants[key] = min(entrant, self._entrants.get(key, entrant))

    def latest_beginning(self, ids: Sequence[str], placements: Sequence[str]) -> float:
        """When any of `ids` last had one of `placements` from its first rank on, or else 0."""
        return max((self._beginnings.get((id, name), 0) for id in ids for name in placements), default=0)

    def first_arm(self, experiment: str, ids: Sequence[str]) -> str | None:
        """The arm of the earliest list that any of one person's several `ids` has had in the experiment."""
        entrants = [entrant for id in ids if (entrant := self._entrants.get((experiment, id)))]
        return min(entrants).arm if entrants else None
