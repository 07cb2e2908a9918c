"""Adding new rows to Interactions, so that what both hold counts once."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alsoliked.data.catalogue.edits import edited
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.deduplication.bare_rows import without_outdated_rows
from alsoliked.data.effects import with_effects
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids, normalise
from alsoliked.data.interactions import ATTRIBUTE_TABLES, Interactions
from alsoliked.data.item_side import ItemSide
from alsoliked.data.ordering import counted
from alsoliked.data.origin.provenance import Export
from alsoliked.data.rows import FROM_FILE, POSTED, Rows
from alsoliked.data.slices import occurs
from alsoliked.data.updates.posted_items import with_posts
from alsoliked.data.updates.relisting import after_update
from alsoliked.data.variants import rows_by_product
from alsoliked.errors import AlsoLikedError


class Stacked(NamedTuple):
    """The rows of existing data with new rows appended, before duplicates between them are removed."""

    table: EventTable
    is_new: NDArray[np.bool_]
    exports: tuple[Export, ...]
    """The exports of both the old and the new rows, oldest first. `table.rows.exports` indexes this."""

    @classmethod
    def of(cls, old: Interactions, new: EventTable, new_exports: tuple[Export, ...]) -> "Stacked":
        """The rows of `old`, and then `new`, which came from `new_exports`, by the products of `old`."""
        held, exports = old.event_table(), old.provenance.exports + new_exports
        table = held.followed_by(with_effects(new, old.event_kinds) if old.feedback == "implicit" else new)
        table = rows_by_product(table, old.catalogue)
        is_new = np.arange(len(table)) >= len(held)
        if not new_exports:
            return cls(table, is_new, exports)
        places = np.zeros(len(table), np.int32) if table.rows.exports is None else table.rows.exports
        order = np.argsort([export.written_at for export in exports], kind="stable")
        table.rows.exports = order.argsort().astype(np.int32)[places + is_new * len(old.provenance.exports)]
        return cls(table, is_new, tuple(exports[place] for place in order))


def merge(old: Interactions, new: Interactions) -> Interactions:
    """`old` with the rows, catalogue and attributes of `new` added. Users and items keep their numbers."""
    _check_alike(old, new)
    added, now = new.event_table(), time.time()
    exports = tuple(
        export._replace(written_at=export.written_at or now, is_added=True)
        for export in new.provenance.exports
    )
    has_files = new.provenance.training.sources != [] and added.rows.from_file().any()
    # Attribute rows from the model's own sources are not kept as edits, so a later export can drop them.
    is_from_sources = new.provenance.training.is_part_of(old.provenance.training)
    attributes: dict[str, Any] = {
        name: edited(getattr(old, name), getattr(new, name), now, keep_new_rows=not is_from_sources)
        for name in ATTRIBUTE_TABLES
    }
    data = replace(old, listing=after_update(old, new), **attributes)
    # Posts come before the rows are added, since they may say which product a row's item belongs to.
    data = with_posts(data, new.listing.posts, only_more=new.catalogue is None)
    table, is_new, exports = Stacked.of(data, added, exports if has_files else ())
    if old.feedback == "implicit":
        # Only data that holds all its rows can tell that a new export includes them.
        rows = table.rows if isinstance(old, ItemSide) else without_outdated_rows(table.rows, is_new)
        table = deduplicated(replace(table, rows=rows), old.event_kinds)
    else:
        # Ratings do not record which of them were posted, so if any new ones were, all count as posted.
        if len(new.provenance.ledger.keys):
            table.rows.origins = np.where(is_new, np.uint8(POSTED), np.uint8(FROM_FILE))
        if has_files:
            table = table.where(~_are_ratings_held(old, table.rows, is_new))
    return with_all_rows(data, table, exports)


def with_all_rows(data: Interactions, table: EventTable, exports: tuple[Export, ...]) -> Interactions:
    """`data` with the rows of a `Stacked` table, which came from `exports`, in place of its own."""
    if (places := table.rows.exports) is not None and len(places):
        is_used = occurs(places, len(exports))
        exports = tuple(export for export, used in zip(exports, is_used, strict=True) if used)
        table.rows.exports = (is_used.cumsum(dtype=np.int32) - 1)[places] if len(exports) > 1 else None
    users, items = _with_newcomers(data, table)
    grown = replace(data, users=users, items=items).with_provenance(exports=exports)
    return grown.with_rows(table.renumbered(users, items))


def with_moved_variants(data: Interactions) -> Interactions:
    """As `regrouped`, but the users and items keep their numbers, so that a fitted model still applies."""
    if data.grouping is None:
        return data
    table = data.event_table()
    if (moved := rows_by_product(table, data.catalogue)) is table:
        return data
    moved = deduplicated(moved, data.event_kinds) if data.feedback == "implicit" else moved
    return with_all_rows(data, moved, data.provenance.exports)


def _check_alike(old: Interactions, new: Interactions) -> None:
    if new.feedback != old.feedback:
        raise AlsoLikedError(
            f"the model holds {old.feedback} feedback and the new data {new.feedback}; "
            f"read it with --feedback={old.feedback}"
        )
    if old.scale and (off := new.values[(new.values < old.scale.low) | (new.values > old.scale.high)]).size:
        raise AlsoLikedError(
            f"the new rating {off[0]:g} is off the model's scale of {old.scale}; correct it, or train again"
        )


def _are_ratings_held(old: Interactions, rows: Rows, is_new: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the new rows that repeat a rating which `old` already has, and so need not be stored."""
    new, is_held = rows.take(is_new), np.zeros(len(rows), np.bool_)
    pairs = old.pair_positions(new.users, new.items)
    found = pairs >= 0
    is_same = old.values[pairs[found]] == new.values[found]
    if new.times is not None:
        times = np.nan if old.times is None else old.times[pairs[found]]
        is_same &= (new.times[found] == times) | np.isnan(new.times[found])
    is_held[np.flatnonzero(is_new)[found][is_same]] = True
    return is_held


def _with_newcomers(old: Interactions, table: EventTable) -> tuple[Ids, Ids]:
    """The users and items of `old`, followed by those that now have a pair in `table`."""
    rows = table.rows
    rows = rows.take((rows.users >= old.n_users) | ((rows.items >= old.n_items) & (rows.users >= 0)))
    if old.feedback == "implicit":
        rows = rows.take(counted(rows))

    def extended(known: Ids, everything: Ids, positions: np.ndarray) -> Ids:
        return known.extended(Ids(normalise(everything.take(np.unique(positions[positions >= len(known)])))))

    return extended(old.users, table.users, rows.users), extended(old.items, table.items, rows.items)
