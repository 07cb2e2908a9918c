"""The methods of `Model` that give a shop's shelves."""

from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Unpack

import polars as pl

from alsoliked.model.engine import Engine
from alsoliked.model.history_entries import History
from alsoliked.model.records import Record, Records
from alsoliked.model.shelves.records import Companion, Prospect, Reminder, Trend
from alsoliked.model.shelves.shelves import Shelves
from alsoliked.model.shelves.table import Shelf
from alsoliked.ranking.filter_options import FilterKeywords, Items
from alsoliked.ranking.segments import Attributes


class ShelfQuestions:
    engine: Engine

    def together(self, item: Items, n: int = 10, **filters: Unpack[FilterKeywords]) -> Records[Companion]:
        """What shares a basket with an item, or with several. Guests' baskets count too.

        Args:
            item: An id or title, or a list of them, such as a cart.
            n: The most to list. A pair that fewer than three customers have bought is never listed.
            **filters: See `FilterKeywords`.
        """
        return _records(Companion, self.shelves.together(item, n, **filters))

    def together_all(self, n: int = 10, **filters: Unpack[FilterKeywords]) -> pl.DataFrame:
        """`together` for every item, as one frame with a rank and the fields of `Companion`.

        Args:
            n: The most to list for each item.
            **filters: See `FilterKeywords`.
        """
        return _frame(self.shelves.together_all(n, **filters))

    def audience(self, item: object, n: int = 10) -> Records[Prospect]:
        """The users most likely to want an item next, among those who lack it. It scores every user.

        Args:
            item: An id or title. It may be one that only the catalogue has.
            n: The most to list.
        """
        return _records(Prospect, self.shelves.audience(item, n))

    def trending(
        self, n: int = 10, *, segment: Attributes | None = None, **filters: Unpack[FilterKeywords]
    ) -> Records[Trend]:
        """The items that are growing by more than chance would explain. There may be none.

        Args:
            n: The most to list.
            segment: Only among those with these attributes, such as `{"country": "France"}`.
            **filters: See `FilterKeywords`.
        """
        return _records(Trend, self.shelves.trending(n, segment, **filters))

    def due(
        self,
        user: object = None,
        n: int = 10,
        *,
        history: History | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Records[Reminder]:
        """What a user has bought on two days or more, and is most likely to need within a week.

        Args:
            user: A user's id.
            n: The most to list.
            history: More of their purchases, as `(item, value, time)`.
            **filters: See `FilterKeywords`.
        """
        return _records(Reminder, self.shelves.due(user, n, history, **filters))

    def due_all(self, n: int = 10, **filters: Unpack[FilterKeywords]) -> pl.DataFrame:
        """`due` for every user, as one frame of user, rank and the fields of `Reminder`.

        Args:
            n: The most to list for each user.
            **filters: See `FilterKeywords`.
        """
        return _frame(self.shelves.due_all(n, **filters))

    @cached_property
    def shelves(self) -> Shelves:
        return Shelves(self.engine)


def _records(kind: type[Record], shelf: Shelf) -> Records[Record]:
    return Records(kind._make(map(row.get, kind._fields)) for row in shelf.rows())


def _frame(shelves: Iterable[Shelf]) -> pl.DataFrame:
    return reduce(pl.DataFrame.vstack, map(Shelf.frame, shelves))
