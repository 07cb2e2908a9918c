"""Adding new rows to Interactions, so that what both hold counts once."""

from dataclasses import replace

import numpy as np

from alsoliked.data.attribute_table import combined
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids, normalise
from alsoliked.data.interactions import Interactions
from alsoliked.data.matching import Mask, matches, without_exported_events
from alsoliked.data.ordering import counted
from alsoliked.data.rows import FROM_FILE, Rows
from alsoliked.errors import AlsoLikedError


def merge(old: Interactions, new: Interactions) -> Interactions:
    """`old` with the rows of `new` added. Known users and items keep their numbers."""
    _check_alike(old, new)
    held = old.event_table()
    table = held.followed_by(new.event_table())
    if old.feedback == "implicit":
        rows = _without_held_rows(table.rows, np.arange(len(table)) >= len(held))
        table = replace(table, rows=without_exported_events(rows))
    users, items = _with_newcomers(old, table)
    grown = replace(
        old,
        users=users,
        items=items,
        catalogue=combined(old.catalogue, new.catalogue),
        user_attributes=combined(old.user_attributes, new.user_attributes),
        guest_attributes=combined(old.guest_attributes, new.guest_attributes),
    )
    return grown.with_rows(table.renumbered(users, items))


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


def _without_held_rows(rows: Rows, is_new: Mask) -> Rows:
    """`rows`, less the new rows of files that an earlier file had."""
    if rows.times is None:
        return rows
    origins = np.full(len(rows), FROM_FILE, np.uint8) if rows.origins is None else rows.origins.copy()
    is_free = (origins & FROM_FILE > 0) & ~np.isnan(rows.times)
    is_unlabelled = np.zeros(len(rows), np.bool_)
    for labels in (rows.kinds, rows.baskets):
        is_unlabelled |= False if labels is None else labels < 0
    # Equal rows of different baskets are different purchases, but one export may lack the other's column.
    passes = [(~is_new, is_new), (~is_new & is_unlabelled, is_new), (~is_new, is_new & is_unlabelled)]
    for number, (old_side, new_side) in enumerate(passes):
        held, again = matches(rows, old_side & is_free, new_side & is_free, by_labels=number == 0)
        is_free[held] = is_free[again] = False
        origins[again] ^= FROM_FILE  # if it was posted too, the event remains
    return replace(rows, origins=None if rows.origins is None else origins).take(origins > 0)


def _with_newcomers(old: Interactions, table: EventTable) -> tuple[Ids, Ids]:
    """The users and items of `old`, followed by those that now have a pair in `table`."""
    rows = table.rows
    rows = rows.take((rows.users >= old.n_users) | ((rows.items >= old.n_items) & (rows.users >= 0)))
    if old.feedback == "implicit":
        rows = rows.take(counted(rows))

    def extended(known: Ids, everything: Ids, positions: np.ndarray) -> Ids:
        return known.extended(Ids(normalise(everything.take(np.unique(positions[positions >= len(known)])))))

    return extended(old.users, table.users, rows.users), extended(old.items, table.items, rows.items)
