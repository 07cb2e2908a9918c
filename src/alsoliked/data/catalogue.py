"""What is known about items besides their interactions: titles, and columns to filter by."""

from functools import cached_property

import polars as pl

from alsoliked.data.ids import Ids, normalise, same_type


class Catalogue:
    """One row per item: `item` (its id), then text columns, of which `title` is the one shown."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = (
            table.with_columns(pl.exclude("item").cast(pl.String), normalise(table["item"]))
            .drop_nulls("item")
            .unique("item", keep="last")
            .sort("item")
        )

    @cached_property
    def ids(self) -> Ids:
        return Ids(self.table["item"])

    @property
    def has_titles(self) -> bool:
        return "title" in self.table.columns

    def aligned(self, items: Ids) -> pl.DataFrame:
        """A row for each of `items`, in their order; null where the catalogue lacks one."""
        # Column by column, with no join: this runs in forked children too.
        row_of = {name: row for row, name in enumerate(self.ids.spellings())}
        rows = pl.Series(list(map(row_of.get, items.spellings())), dtype=pl.UInt32)
        columns = self.table.get_columns()
        return pl.DataFrame(
            [items.values.rename("item") if c.name == "item" else c.gather(rows) for c in columns]
        )

    def updated(self, newer: "Catalogue") -> "Catalogue":
        """Both catalogues in one; where both fill a cell, `newer` wins."""
        old_ids, new_ids = same_type(self.table["item"], newer.table["item"])
        both = [self.table.with_columns(old_ids), newer.table.with_columns(new_ids)]
        return Catalogue(pl.concat(both, how="diagonal").group_by("item").agg(pl.all().drop_nulls().last()))
