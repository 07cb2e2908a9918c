"""Taking posted changes into a catalogue. The newest word on a cell wins, whether by post or by file.

The server, `train`, `update` and `retrain` all go through `PostedItems.apply`, so they agree.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import polars as pl

from alsoliked.data.catalogue.attribute_table import BESIDE_ROWS
from alsoliked.data.catalogue.catalogue import Catalogue
from alsoliked.data.catalogue.column import Column
from alsoliked.data.catalogue.listing import PATCHED_IN_SOURCE, ROW, Patch, newest
from alsoliked.data.interactions import Interactions
from alsoliked.data.updates.relisting import source_ids

_CELL = ["id", "column"]


class PostedItems:
    """The catalogue and the listing of `data`, as posts change them. Each `apply` puts new ones here."""

    def __init__(self, data: Interactions) -> None:
        self._data, self.catalogue, self.listing = data, data.catalogue, data.listing

    def unseen(self, posts: pl.DataFrame) -> pl.DataFrame:
        """Those of `posts` that are newer than any that the data holds for the same cell."""
        held = self._data.listing.posts
        if _are_all_after(posts, held["time"].to_numpy().max(initial=-math.inf)):
            return posts
        both = posts.join(held.drop("cell"), _CELL, "left", maintain_order="left")
        return both.filter(pl.col("time") > pl.col("time_right").fill_null(-math.inf)).select(posts.columns)

    def apply(self, posts: pl.DataFrame) -> pl.DataFrame:
        """Take in those of `posts` that no file has overruled, and return them. Each cell may have one."""
        posts = self._newer_than_files(posts)
        withdrawn, added, new_rows = dict(self.listing.withdrawn), self.listing.added, {}
        for item, cell, time in posts.filter(column=ROW).select("id", "cell", "time").iter_rows():
            if cell is None:
                withdrawn[item] = max(time, withdrawn.get(item, time))
                continue
            if cell["text"] == PATCHED_IN_SOURCE["text"] and time < self._source_written_at:
                # A later source that still had the item would have overruled this post, so it has lost it.
                withdrawn.setdefault(item, self._source_written_at)
                continue
            if withdrawn.get(item, math.inf) < time:
                del withdrawn[item]
            if not self._has_row(item):
                new_rows[item] = time
        cells = posts.filter(pl.col("column") != ROW)
        # A withdrawal may have replaced the post that brought a row, whose cells are still wanted.
        new_rows |= {item: time for item, time in cells["id", "time"].iter_rows() if not self._has_row(item)}
        if new_rows or len(cells):
            catalogue = self.catalogue or Catalogue(pl.DataFrame(schema={ROW: pl.Int64}), BESIDE_ROWS)
            self.catalogue = catalogue.with_rows(list(new_rows))
        for (name,), own in cells.partition_by("column", as_dict=True).items():
            assert self.catalogue is not None
            self.catalogue = self.catalogue.with_cells(
                own["id"].to_list(), Column.of(own["cell"].alias(name))
            )
        self.listing = replace(
            self.listing, withdrawn=withdrawn, added={**new_rows, **added} if new_rows else added
        )
        return posts

    @property
    def _source_written_at(self) -> float:
        return 0.0 if self._data.catalogue is None else self._data.catalogue.written_at

    def _has_row(self, item: str) -> bool:
        return self.catalogue is not None and self.catalogue.ids.position(item) >= 0

    def _newer_than_files(self, posts: pl.DataFrame) -> pl.DataFrame:
        """A file has a word on each cell that it has a row and a column for, and on each of its rows."""
        if (table := self._data.catalogue) is None or _are_all_after(posts, self._newest_file):
            return posts
        is_in_source = pl.Series(
            table.with_their_products(source_ids(self._data)).positions(posts["id"]) >= 0
        )
        is_in_source &= posts["column"].is_in([ROW, *table.columns])
        dated = posts.with_columns(written_at=pl.when(is_in_source).then(table.written_at))
        if table.edits is not None:
            of_rows = table.edits.group_by("id").agg(pl.max("written_at")).with_columns(column=pl.lit(ROW))
            edits = pl.concat([table.edits.filter(pl.col("column") != ROW), of_rows], how="diagonal")
            dated = dated.join(edits, _CELL, "left", maintain_order="left")
        file_time = pl.max_horizontal("^written_at.*$").fill_null(-math.inf)
        return dated.filter(pl.col("time") > file_time).select(posts.columns)

    @cached_property
    def _newest_file(self) -> float:
        table = self._data.catalogue
        assert table is not None
        edits = () if table.edits is None else table.edits["written_at"].top_k(1)
        return max([table.written_at, *edits])


def marked_by_source(patches: Mapping[str, Patch], data: Interactions) -> dict[str, Patch]:
    """`patches` as the event log keeps them, with a mark on each item that the source of `data` has.

    The mark tells a model that is trained later whether an item which its source lacks is new, or gone.
    """
    places = source_ids(data).each_position(list(patches))
    return {
        item: patch if place < 0 else {**patch, ROW: PATCHED_IN_SOURCE}
        for (item, patch), place in zip(patches.items(), places, strict=True)
    }


def with_posts(
    data: Interactions, more: pl.DataFrame | None = None, *, only_more: bool = False
) -> Interactions:
    """`data`, whose files have been read, with its own posts and any `more` applied.

    With `only_more`, its own are taken to be in its catalogue already.
    """
    items, held = PostedItems(data), data.listing.posts
    more = held.clear() if more is None else items.unseen(more)
    if not len(more) and (only_more or not len(held)):
        return data
    posts = newest(held, more)
    items.apply(more if only_more else posts)
    return replace(data, catalogue=items.catalogue, listing=replace(items.listing, posts=posts))


def _are_all_after(posts: pl.DataFrame, time: float) -> bool:
    return bool((posts["time"] > time).all())
