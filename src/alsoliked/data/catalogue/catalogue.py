"""What is known about items besides their interactions: titles, and columns to filter by."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.catalogue.attribute_table import AttributeTable
from alsoliked.data.catalogue.column import Column
from alsoliked.data.catalogue.products import Grouping, ProductIds, Products
from alsoliked.data.ids import Ids


class Catalogue(AttributeTable):
    """One row per item: `item` (its id), then any columns, of which `title` is the one shown.

    Filters and rules go by its cells, and so does the content model that ranks items which nobody has had.

    With a `grouping`, each row is a variant, and a model's items are the rows' products.
    """

    key = "item"
    grouping: Grouping | None = None

    @property
    def has_titles(self) -> bool:
        return "title" in self.columns

    @cached_property
    def products(self) -> Products | None:
        """The product of each row, or None if the rows are not grouped."""
        if self.grouping is None:
            return None
        name = self.grouping.column
        cells = self.column(name).text.to_list() if name in self.columns else [None] * len(self.ids)
        return Products(self.ids, cells, self.grouping)

    def following(self, items: Ids, others: Ids) -> Ids:
        """`items`, and then the rest of this catalogue's items and of `others`, in order of id."""
        if self.products is None:
            return items.with_others(self.ids.with_others(others))
        return ProductIds(items.with_others(self.products.ids.with_others(others)), self.products)

    def rows_of_items(self, items: Ids) -> NDArray[np.int64]:
        """The row that describes each of a model's items, or -1. A product has that of its best seller."""
        return self.products.leading_rows(items) if self.products else self.rows_of(items)

    def items_lacking_in(self, items: Ids, ids: Iterable[str]) -> list[str]:
        """The items that the rows with these `ids` describe, each once, where a model's `items` lack them."""
        described = [id for id in ids if self.ids.position(id) >= 0]
        if self.products:
            items = ProductIds(items, self.products)
            described = [self.products.product_of.get(id, id) for id in described]
        return [id for id in dict.fromkeys(described) if items.position(id) < 0]

    def with_their_products(self, ids: Ids) -> Ids:
        """`ids`, followed by the products of those that are variants."""
        return ids.extended(Ids(self.products.ids_of(ids.values))) if self.products else ids

    def grouped(self, grouping: Grouping | None) -> Self:
        """The same rows, as the variants of products."""
        table = copy(self)
        table.grouping = grouping
        vars(table).pop("products", None)
        return table

    def updated(self, newer: Self) -> Self:
        return super().updated(newer).grouped(self.grouping or newer.grouping)

    def without(self, ids: Iterable[object]) -> Self:
        return super().without(ids).grouped(self.grouping)

    def with_only(self, columns: Iterable[str]) -> Self:
        """The same rows and products, although the column that names the products may be left out."""
        table = super().with_only(columns)
        table.products = self.products
        return table

    def with_rows(self, ids: list[str]) -> Self:
        return super().with_rows(ids).grouped(self.grouping) if ids else self

    def with_cells(self, ids: list[str], cells: Column) -> Self:
        table = super().with_cells(ids, cells)
        names_products = self.grouping is not None and cells.name == self.grouping.column
        return table.grouped(self.grouping) if names_products else table
