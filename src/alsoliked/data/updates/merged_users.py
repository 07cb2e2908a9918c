"""Ids that are one person's, as a visitor's and a customer's are once the visitor has signed in."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids, encode


class Merges:
    """Which ids have been merged into which. A person goes by their one id that was merged into no other.

    Args:
        pairs: Each is an id and the id that it was merged into, oldest first.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self.person_by_alias: dict[str, str] = {}
        self._aliases: dict[str, list[str]] = {}
        self.add(pairs)

    def __bool__(self) -> bool:
        return bool(self.person_by_alias)

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Take in more merges. One that contradicts an earlier one, as another log's might, is left out."""
        for alias, user in pairs:
            if alias not in self.person_by_alias and (person := self.person(user)) != alias:
                moved = [alias, *self._aliases.pop(alias, ())]
                self._aliases.setdefault(person, []).extend(moved)
                self.person_by_alias.update(dict.fromkeys(moved, person))

    def person(self, id: str) -> str:
        """The id that the owner of `id` goes by."""
        return self.person_by_alias.get(id, id)

    def aliases(self, person: str) -> list[str]:
        """The other ids of a person."""
        return self._aliases.get(person, [])

    def aliases_among(self, users: Ids) -> list[int]:
        """The positions of those `users` that have been merged into others."""
        return [at for at in users.each_position(list(self.person_by_alias)) if at >= 0] if self else []

    def applied_to(self, table: EventTable) -> EventTable:
        """`table` with each row under the id that its person goes by. It is `table` if nothing changes."""
        if not self.aliases_among(table.users):
            return table
        people, positions = encode(pl.Series(list(map(self.person, table.users.spellings()))))
        users = np.append(positions, np.int32(-1))[table.rows.users]  # a guest's -1 stays
        return replace(table, users=people, rows=replace(table.rows, users=users))
