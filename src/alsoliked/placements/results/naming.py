"""Which ids are one person, and which are one product."""

from dataclasses import dataclass

import polars as pl

from alsoliked.data.updates.merged_users import Merges
from alsoliked.events.log import EventLog, merged_pairs
from alsoliked.model.recommender import Recommender


@dataclass(frozen=True)
class Naming:
    merges: Merges
    merged_at: dict[str, float]
    """When each merged id came to be known as its person's."""
    model: Recommender | None
    """It has the exports' rows, the meaning of each kind of event, and the catalogue's variants."""

    @classmethod
    def of(cls, log: EventLog, model: Recommender | None) -> "Naming":
        changes, merged_at = log.changes("merge"), dict[str, float]()
        for change in reversed(changes):  # the id that it joined may itself have been merged later
            merged_at[change.subject] = max(change.received, merged_at.get(change.body, 0.0))
        return cls(Merges(merged_pairs(changes)), merged_at, model)

    def people(self, users: pl.Series) -> pl.Series:
        """The id that the owner of each of these ids goes by."""
        return users.replace(self.merges.person_by_alias) if self.merges else users

    def known_since(self, users: pl.Series) -> pl.Series:
        """When each of these ids came to be known as its person's: 0 for the id that they go by."""
        return users.replace_strict(self.merged_at, default=0.0, return_dtype=pl.Float64)

    def ids_of(self, people: pl.Series) -> pl.Series:
        """All the ids of these people, once each."""
        aliases = pl.Series(list(self.merges.person_by_alias), dtype=pl.String)
        return pl.concat([people, aliases.filter(self.people(aliases).is_in(people.implode()))]).unique()

    def products(self, items: pl.Series) -> pl.Series:
        """The id of each item or, for a variant, that of its product."""
        products = self.model.names.products if self.model else None
        return items.replace(products.product_of) if products else items
