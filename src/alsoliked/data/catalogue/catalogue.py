"""What is known about items besides their interactions: titles, and columns to filter by."""

from alsoliked.data.catalogue.attribute_table import AttributeTable


class Catalogue(AttributeTable):
    """One row per item: `item` (its id), then text columns, of which `title` is the one shown.

    A cell with several values holds them as `A|B`, and one with a vector as `[0.1, 0.2]`.
    """

    key = "item"

    @property
    def has_titles(self) -> bool:
        return "title" in self.table.columns
