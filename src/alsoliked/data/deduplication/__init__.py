"""Counting an implicit event once, although it arrives in several exports, or in an export and as a post.

Two rows can be the same event if they have the same user, item and kind, and are both returns or both not.
They are the same if they have the same order. Where one lacks an order, their times decide.
Rows that name different variants of one product are different events.

- `exports` settles the rows that several exports share. The newer export has the last word.
- `posts` drops the posted events that an export has. The export has the last word.
- `revenues` keeps the money of a line that only a dropped row knew.
- `bare_rows` deals with exports that have neither times nor orders, and so can only be compared as a whole.

A cancelled row stays, with the value 0, so that it also overrules a post or an export that comes later.
"""

from dataclasses import replace

from alsoliked.data.deduplication.exports import without_repeats_among_exports
from alsoliked.data.deduplication.posts import with_guests_named, without_exported_posts
from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.event_table import EventTable


def deduplicated(table: EventTable, event_kinds: EventKinds) -> EventTable:
    """`table` with one row for each event that has a time or an order."""
    kinds = event_kinds.meanings(table.kinds.spellings())
    rows = without_repeats_among_exports(with_guests_named(table.rows), kinds)
    return replace(table, rows=without_exported_posts(rows, kinds))
