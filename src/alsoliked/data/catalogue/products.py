"""Which product each row of a catalogue is a variant of, such as one size or colour of a shirt.

All of this is plain Python and NumPy, since forked workers use it too, and they lack Polars' threads.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from alsoliked.data.blanks import BLANKS
from alsoliked.data.ids import Ids, no_ids, normalise, spell
from alsoliked.errors import AlsoLikedError


class Grouping(NamedTuple):
    """What a catalogue needs besides its cells to group its rows into products."""

    column: str
    """The column that names each row's product."""
    best_sellers: Ids = no_ids()
    """Variants, from the one with the most customers. The first of each product stands for it."""


class Products:
    """The products of a catalogue that has a row for each variant.

    Args:
        variants: The id of each row.
        cells: Each row's product. A row with a blank cell is its own product. So is one with 0, which is how
            WooCommerce writes that a row has no parent, unless 0 is a row's id.
        grouping: The name of that column, and the best sellers.
    """

    def __init__(self, variants: Ids, cells: Sequence[str | None], grouping: Grouping) -> None:
        self._variants, self._best_sellers, self.column = variants, grouping.best_sellers, grouping.column
        own = variants.spellings()
        self._as_written = self._filled(dict(zip(own, cells, strict=True)))
        named = set(self._as_written.values())
        self.product_of = {key: value for key, value in self._as_written.items() if key not in named}
        """The product of each variant whose id is not also that of a product."""
        self.of_rows = [self.product_of.get(variant, variant) for variant in own]
        """Each row's product."""

    def check(self, changes: Mapping[str, str | None] | None = None) -> None:
        """Raise if an id is that of a product and of another product's variant, so could mean either.

        `changes` are new cells for some variants, to be checked as if they had been made.
        """
        cells = self._filled({**self._as_written, **changes}) if changes else self._as_written
        if clashes := sorted(id for id in set(cells.values()) if cells.get(id, id) != id):
            raise AlsoLikedError(
                f"{clashes[0]!r} is both a product in the column {self.column!r} and a variant of "
                f"the product {cells[clashes[0]]!r}; give products ids that no other product's "
                f"variant has, such as 'p{clashes[0]}'"
            )

    def require_rows(self, ids: Iterable[str]) -> None:
        """Raise if one of `ids` is only a product's. Cells for it would stand beside its variants' own."""
        for id in ids:
            if self._variants.position(id) < 0 and (variants := self._variants_of.get(id)):
                raise AlsoLikedError(
                    f"{id!r} is a product and has no cells; name its variants, such as {variants[0]!r}"
                )

    @cached_property
    def ids(self) -> Ids:
        """Each product once."""
        return Ids(pl.Series(list(self._leading_row), dtype=pl.String))

    def leading_rows(self, items: Ids) -> NDArray[np.int64]:
        """The row of each product's best-selling variant, or else of its first. -1 for any other item."""
        return np.fromiter(map(self._leading_row.get, items.spellings(), repeat(-1)), np.int64, len(items))

    @cached_property
    def best_first(self) -> NDArray[np.int64]:
        """Every row: those of the best sellers in their order, and then the others by id."""
        places = self._best_sellers.each_position(self._variants.spellings())
        return np.argsort(np.array(places, np.int64) % (len(self._best_sellers) + 1), kind="stable")

    def best_first_without(self, variants: Collection[str]) -> NDArray[np.int64]:
        """`best_first`, less the rows of these variants."""
        return self.best_first[~np.isin(self.best_first, self._variants.each_position(list(variants)))]

    def withdrawn_with(self, ids: Collection[str]) -> list[str]:
        """The items that go when `ids` do: those that are named, and products that have no variant left."""
        touched = {self.product_of[id] for id in ids if id in self.product_of}
        emptied = (product for product in touched if all(id in ids for id in self._variants_of[product]))
        return [*(id for id in ids if id not in self.product_of), *emptied]

    @cached_property
    def _variants_of(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for variant, product in self._as_written.items():
            found[product].append(variant)
        return found

    @cached_property
    def _leading_row(self) -> dict[str, int]:
        return {self.of_rows[row]: row for row in self.best_first[::-1].tolist()}

    def ids_of(self, items: pl.Series) -> pl.Series:
        """A column of ids, with each variant's product in its place."""
        return normalise(normalise(items).cast(pl.String).replace(self.product_of))

    def _filled(self, cells: Mapping[str, str | None]) -> dict[str, str]:
        """The cells that name a product, each spelt as an id."""
        blanks = {*BLANKS, "0"} if self._variants.position(0) < 0 else set(BLANKS)
        ids = {cell: id for cell in set(cells.values()) if cell and (id := spell(cell)).lower() not in blanks}
        return {variant: ids[cell] for variant, cell in cells.items() if cell in ids}


class ProductIds(Ids):
    """The ids of a model's items, where looking up a variant gives the position of its product."""

    def __init__(self, ids: Ids, products: Products) -> None:
        super().__init__(ids.values, gives_integers=ids.gives_integers)
        self.own: Ids = ids.own if isinstance(ids, ProductIds) else ids
        """The same ids, each of which finds only itself."""
        self._products = products
        self.listed, self._position_of = self.own.listed, self.own._position_of

    def position(self, key: object) -> int:
        text = spell(key)
        return self._position_of.get(self._products.product_of.get(text, text), -1)

    def each_position(self, keys: Sequence[object]) -> list[int]:
        return list(map(self.position, keys))

    def positions(self, keys: pl.Series) -> NDArray[np.int32]:
        return super().positions(self._products.ids_of(keys))

    def variant_positions(self) -> list[int]:
        """The positions of those among the ids that are themselves variants of another."""
        return [self._position_of[id] for id in self._products.product_of if id in self._position_of]

    def followed_by(self, new: list[str]) -> Ids:
        return ProductIds(self.own.followed_by(new), self._products)
