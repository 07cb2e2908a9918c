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
from alsoliked.progress import log


def merge(old: Interactions, new: Interactions) -> Interactions:
    """`old` with the rows of `new` added. Known users and items keep their numbers."""
    _check_alike(old, new)
    held = old.event_table()
    table = held.followed_by(new.event_table())
    if old.feedback == "implicit":
        is_new = np.arange(len(table)) >= len(held)
        is_again = _timed_rows_again(table.rows, is_new)
        if old.complete:
            is_again |= _untimed_rows_replaced(table.rows, is_new)
        table = replace(table, rows=without_exported_events(_without_file_rows(table.rows, is_again)))
    users, items = _with_newcomers(old, table)
    untimed_files = sorted({*old.inputs.untimed_files, *new.inputs.untimed_files})
    grown = replace(
        old,
        users=users,
        items=items,
        catalogue=combined(old.catalogue, new.catalogue),
        user_attributes=combined(old.user_attributes, new.user_attributes),
        guest_attributes=combined(old.guest_attributes, new.guest_attributes),
        inputs=replace(old.inputs, untimed_files=untimed_files),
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


def _timed_rows_again(rows: Rows, is_new: Mask) -> Mask:
    """Which new rows of files an earlier file had."""
    is_again = np.zeros(len(rows), np.bool_)
    if rows.times is None:
        return is_again
    is_free, is_unlabelled = _from_file(rows) & ~np.isnan(rows.times), np.zeros(len(rows), np.bool_)
    for labels in (rows.kinds, rows.baskets):
        is_unlabelled |= False if labels is None else labels < 0
    # Equal rows of different baskets are different purchases, but one export may lack the other's column.
    passes = [(~is_new, is_new), (~is_new & is_unlabelled, is_new), (~is_new, is_new & is_unlabelled)]
    for number, (old_side, new_side) in enumerate(passes):
        held, again = matches(rows, old_side & is_free, new_side & is_free, by_labels=number == 0)
        is_free[held] = is_free[again] = False
        is_again[again] = True
    return is_again


def _untimed_rows_replaced(rows: Rows, is_new: Mask) -> Mask:
    """The old untimed rows if the new ones are a later export of the same data, and otherwise none.

    Without a time, a row that came before looks like a repeat purchase, so the rows are judged as a whole. A
    later export has at least as much of every pair. Where most old rows have times, the untimed ones were no
    export of the whole, and the same few again are repeats.
    """
    is_untimed = _from_file(rows) if rows.times is None else _from_file(rows) & np.isnan(rows.times)
    is_bought = is_untimed & (rows.values > 0)
    nothing = np.zeros(len(rows), np.bool_)
    if 2 * np.count_nonzero(is_bought & ~is_new) <= np.count_nonzero(_from_file(rows) & ~is_new):
        return nothing
    # Most additions are small, and lack some user. Seeing that spares sorting all that is held.
    if not np.isin(rows.users[is_bought & ~is_new], rows.users[is_new]).all():
        return nothing
    keys = rows.users[is_bought].astype(np.int64) << 32 | rows.items[is_bought]
    pair_of = np.unique(keys, return_inverse=True)[1]
    before, now = (np.bincount(pair_of, (rows.values * side)[is_bought]) for side in (~is_new, is_new))
    if (now < before * (1 - 1e-6)).any():
        return nothing
    log.info("These rows have no times and include all that came before, so they take the place of those.")
    return is_untimed & ~is_new


def _from_file(rows: Rows) -> Mask:
    return np.ones(len(rows), np.bool_) if rows.origins is None else rows.origins & FROM_FILE > 0


def _without_file_rows(rows: Rows, which: Mask) -> Rows:
    """`rows` less `which`. One that was also posted remains, as an event."""
    if rows.origins is None:
        return rows.take(~which)
    origins = rows.origins ^ which * np.uint8(FROM_FILE)
    return replace(rows, origins=origins).take(origins > 0)


def _with_newcomers(old: Interactions, table: EventTable) -> tuple[Ids, Ids]:
    """The users and items of `old`, followed by those that now have a pair in `table`."""
    rows = table.rows
    rows = rows.take((rows.users >= old.n_users) | ((rows.items >= old.n_items) & (rows.users >= 0)))
    if old.feedback == "implicit":
        rows = rows.take(counted(rows))

    def extended(known: Ids, everything: Ids, positions: np.ndarray) -> Ids:
        return known.extended(Ids(normalise(everything.take(np.unique(positions[positions >= len(known)])))))

    return extended(old.users, table.users, rows.users), extended(old.items, table.items, rows.items)
