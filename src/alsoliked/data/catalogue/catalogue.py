"""What is known about items besides their interactions: titles, and columns to filter by."""

from alsoliked.data.catalogue.attribute_table import AttributeTable


class Catalogue(AttributeTable):
    """One row per item: `item` (its id), then any columns, of which `title` is the one shown.

    Filters and rules go by its cells, and so does the content model that ranks items which nobody has had.
    """

    key = "item"

    @property
    def has_titles(self) -> bool:
        return "title" in self.columns
