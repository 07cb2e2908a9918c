"""Which ids are one person, and which are one product."""

from dataclasses import dataclass

import polars as pl

from alsoliked.data.updates.merged_users import Merges
from alsoliked.events.log import EventLog, merged_pairs
from alsoliked.model.recommender import Recommender


@dataclass(frozen=True)
class Naming:
    merges: Merges
    model: Recommender | None
    """It has the exports' rows, the meaning of each kind of event, and the catalogue's variants."""

    @classmethod
    def of(cls, log: EventLog, model: Recommender | None) -> "Naming":
        return cls(Merges(merged_pairs(log.changes("merge"))), model)

    def people(self, users: pl.Series) -> pl.Series:
        """The id that the owner of each of these ids goes by."""
        return users.replace(self.merges.person_by_alias) if self.merges else users

    def ids_of(self, people: pl.Series) -> pl.Series:
        """All the ids of these people, once each."""
        aliases = pl.Series(list(self.merges.person_by_alias), dtype=pl.String)
        return pl.concat([people, aliases.filter(self.people(aliases).is_in(people.implode()))]).unique()

    def products(self, items: pl.Series) -> pl.Series:
        """The id of each item or, for a variant, that of its product."""
        products = self.model.names.products if self.model else None
        return items.replace(products.product_of) if products else items
