"""Filling a page: several placements at once, each full, with no item twice and none from the cart."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic cannot read the standard one before Python 3.12

from alsoliked.errors import AlsoLikedError, with_keywords
from alsoliked.model.recommender import Recommender
from alsoliked.placements.placement import Placement
from alsoliked.placements.rows import Entry, rows_of
from alsoliked.placements.shelves import ShelfSources, Visit
from alsoliked.ranking.filters import Filters

_SHORTEST_ROUND = 8  # entries, to which the shelves grow first when a page has an offset

FilledShelf = TypedDict(  # noqa: UP013 (in a class, the key `list` would hide the type of that name)
    "FilledShelf",
    {
        "list": str,
        "arm": str | None,
        "title": NotRequired[str],
        "items": list[dict[str, Any]],
        "error": NotRequired[str],
    },
)
"""One placement on one page. `list` is a fresh id, and `error` says why a broken placement has no items."""


def empty_shelf() -> FilledShelf:
    """The answer for a placement that has nothing to show."""
    return {"list": secrets.token_urlsafe(12), "arm": None, "items": []}


class Page:
    """One visit's page. Make a new one for each request.

    Args:
        model: The model as the caller may see it. The placements' own rules may use any of its columns.
        visit: Who is looking, and at what.
        now: The time by the machine's clock, which the dates of placements and pins go by.
        offset: How many entries of each shelf to skip.
        is_public: Whether to hide scores and errors, which may tell of private columns and rules.
    """

    def __init__(
        self, model: Recommender, visit: Visit, now: float, offset: int = 0, *, is_public: bool = False
    ) -> None:
        self._model, self._now, self._offset, self._is_public = model, now, offset, is_public
        self._sources = ShelfSources(model, visit)

    def fill(self, placements: Mapping[str, Placement]) -> dict[str, FilledShelf]:
        """Fill the shelves. An item goes to the first that pins it, or else to the first that lists it."""
        shelves = {name: empty_shelf() for name in placements}
        pins: dict[str, dict[int, int]] = {}
        for name, placement in placements.items():
            if placement.title is not None:
                shelves[name]["title"] = placement.title
            if placement.shelf != "none" and placement.dates.include(self._now):
                with self._failing_alone(shelves[name]):
                    pins[name] = self._reserve_pins(placement)
        entries: dict[str, list[Entry]] = {}
        for name, pinned in pins.items():
            with self._failing_alone(shelves[name]):
                entries[name] = self._first_entries(placements[name], pinned)
        for length in self._later_lengths(max((each.n for each in placements.values()), default=0)):
            for name, listed in entries.items():
                with self._failing_alone(shelves[name]):
                    listed += self._later_entries(placements[name], listed, length)
        for name, listed in entries.items():
            shelves[name]["items"] = self._rows(placements[name], listed)
        return shelves

    def _later_lengths(self, longest_n: int) -> list[int]:
        """The lengths to which all shelves grow in turn, until they reach past the offset.

        These are the same for every offset, so an item has one place among the shelves however far a visitor
        goes, and "show more" repeats nothing. They double, so that there are few of them.
        """
        lengths = [_SHORTEST_ROUND]
        while lengths[-1] < self._offset + longest_n:
            lengths.append(2 * lengths[-1])
        return lengths if self._offset else []

    @contextmanager
    def _failing_alone(self, shelf: FilledShelf) -> Iterator[None]:
        """Leave `shelf` empty if a later model or catalogue has broken its placement."""
        try:
            yield
        except AlsoLikedError as error:
            if not self._is_public:
                shelf["error"] = with_keywords(error.template)

    def _reserve_pins(self, placement: Placement) -> dict[int, int]:
        """The item at each pinned rank. A pin gives way to every filter, and to the rest of the page."""
        pins = [pin for pin in placement.pins if pin.dates.include(self._now)]
        positions = self._model.names.find_each([pin.item for pin in pins], "not pinned").tolist()
        allowed, pinned = self._model.engine.allowed(self._filters(placement)), {}
        for pin, item in zip(pins, positions, strict=True):
            if item >= 0 and allowed[item] and item not in self._sources.taken:
                pinned[pin.rank] = item
                self._sources.taken.add(item)
        return pinned

    def _first_entries(self, placement: Placement, pinned: dict[int, int]) -> list[Entry]:
        """The shelf as it is with no offset: `n` entries, the pins among them."""
        entries = self._sources.take(
            placement.shelf, placement.n - len(pinned), self._filters(placement), [*pinned.values()]
        )
        for rank in sorted(pinned):
            entries.insert(rank - 1, Entry(pinned[rank], "pin"))
        return entries

    def _later_entries(self, placement: Placement, listed: list[Entry], length: int) -> list[Entry]:
        """What follows `listed` on a shelf of this `length`. `explore` has had its places already."""
        filters = replace(self._filters(placement), explore=0)
        positions = [entry.position for entry in listed]
        return self._sources.take(placement.shelf, length - len(listed), filters, positions)

    def _rows(self, placement: Placement, entries: list[Entry]) -> list[dict[str, Any]]:
        shown = entries[self._offset : self._offset + placement.n]
        names = self._model.engine.names_under(self._filters(placement))
        return rows_of(shown, names, placement.fields, self._offset + 1, with_scores=not self._is_public)

    def _filters(self, placement: Placement) -> Filters:
        return self._model.filters.changed(placement.filters)
