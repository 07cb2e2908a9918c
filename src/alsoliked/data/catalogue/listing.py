"""Which items are on offer and since when, and the cells of the catalogue that have been posted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from alsoliked.data.catalogue.column import CELL
from alsoliked.data.ids import Ids

POST = pl.Schema({"id": pl.String(), "column": pl.String(), "cell": CELL, "time": pl.Float64()})
"""A row for each cell that has been posted. A null `cell` blanks it."""

ROW = "item"
"""The `column` of a post about the item itself. Its cell is filled by a patch, and null for a withdrawal."""

PATCHED = {"text": "patched"}
PATCHED_IN_SOURCE = {"text": "patched in source"}
"""The `ROW` cell of a patch to an item that the catalogue's own source had. A later source may lose it."""

Patch = Mapping[str, Mapping[str, Any] | None]
"""Cells by their column, each with the fields of `CELL` that it has. None blanks a cell."""


@dataclass(frozen=True, eq=False)
class Listing:
    """What is known of a catalogue's changes. It is never modified. Times are in seconds since 1970."""

    withdrawn: Mapping[str, float] = field(default_factory=dict)
    """When each item that no list may hold was withdrawn. It keeps its cells, and its place in histories."""
    added: Mapping[str, float] = field(default_factory=dict)
    """When each item was added that came after the first catalogue."""
    of_source: Ids | None = None
    """The items that the catalogue's own source had when it was last read. None if that was not recorded."""
    posts: pl.DataFrame = field(default_factory=POST.to_frame)
    """The newest post of each cell. They are kept, since they outlast any older file that is read later."""

    def to_section(self) -> dict[str, Any]:
        """As a section of a model file."""
        return {
            "withdrawn": times_frame(self.withdrawn),
            "added": times_frame(self.added),
            "of_source": None if self.of_source is None else self.of_source.values.to_frame(),
            "posts": self.posts,
        }

    @classmethod
    def from_section(cls, section: Mapping[str, Any]) -> "Listing":
        """The reverse of `to_section`. A file need not have the section."""
        if not section:
            return cls()
        withdrawn, added = (dict(section[name].iter_rows()) for name in ("withdrawn", "added"))
        of_source = None if section["of_source"] is None else Ids(section["of_source"].to_series())
        return cls(withdrawn, added, of_source, section["posts"])


def times_frame(times: Mapping[str, float]) -> pl.DataFrame:
    """The columns id and time."""
    return pl.DataFrame(
        [list(times), list(times.values())], {"id": pl.String, "time": pl.Float64}, orient="col"
    )


def posts_of(changes: Iterable[tuple[str, Patch | None, float]]) -> pl.DataFrame:
    """The newest posts among changes, each of which is an id, a patch (None: a withdrawal) and a time."""
    rows = [
        (item, column, cell, time)
        for item, patch, time in changes
        for column, cell in ({ROW: None} if patch is None else {ROW: PATCHED, **patch}).items()
    ]
    return newest(pl.DataFrame(dict(zip(POST, zip(*rows, strict=True), strict=False)) or None, POST))


def newest(*posts: pl.DataFrame) -> pl.DataFrame:
    """The newest of the `posts` of each cell, oldest first."""
    by_time = pl.concat(posts).sort("time", maintain_order=True)
    return by_time.unique(["id", "column"], keep="last", maintain_order=True)
