"""Adding new rows to Interactions, so that what both hold counts once."""

from dataclasses import replace

import numpy as np

from alsoliked.data.attribute_table import combined
from alsoliked.data.event_table import EventTable
from alsoliked.data.ids import Ids, normalise
from alsoliked.data.interactions import Interactions
from alsoliked.data.matching import Mask, matches, without_exported_events
from alsoliked.data.ordering import counted
from alsoliked.data.rows import FROM_FILE, POSTED, Rows
from alsoliked.errors import AlsoLikedError
from alsoliked.progress import log


def merge(old: Interactions, new: Interactions) -> Interactions:
    """`old` with the rows of `new` added. Known users and items keep their numbers."""
    _check_alike(old, new)
    held = old.event_table()
    table = held.followed_by(new.event_table())
    is_new = np.arange(len(table)) >= len(held)
    if old.feedback == "implicit":
        is_dropped = _untimed_rows_replaced(table.rows, is_new) if old.complete else np.zeros_like(is_new)
        is_dropped |= _rows_again(table.rows, is_new, ~is_dropped)
        _warn_of_possible_overlap(table.rows, is_new, ~is_dropped)
        table = replace(table, rows=without_exported_events(_without_file_rows(table.rows, is_dropped)))
    elif len(new.ledger.keys):  # ratings do not record which of them were posted, so all of these count so
        table.rows.origins = np.where(is_new, np.uint8(POSTED), np.uint8(FROM_FILE))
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


def _rows_again(rows: Rows, is_new: Mask, among: Mask) -> Mask:
    """Which new rows of files an earlier file had, `among` those that a time or a basket identifies."""
    is_again = np.zeros(len(rows), np.bool_)
    is_free, is_unlabelled = among & _from_file(rows) & _is_identified(rows), np.zeros(len(rows), np.bool_)
    if not is_free.any():
        return is_again
    for labels in (rows.kinds, rows.baskets):
        is_unlabelled |= False if labels is None else labels < 0
    # Equal rows of different baskets are different purchases, but one export may lack the other's column.
    passes = [(~is_new, is_new)]
    if rows.times is not None:
        is_unlabelled &= ~np.isnan(rows.times)
        passes += [(~is_new & is_unlabelled, is_new), (~is_new, is_new & is_unlabelled)]
    for number, (old_side, new_side) in enumerate(passes):
        held, again = matches(rows, old_side & is_free, new_side & is_free, by_labels=number == 0)
        is_free[held] = is_free[again] = False
        is_again[again] = True
    return is_again


def _is_identified(rows: Rows) -> Mask:
    """Which rows have a time or a basket, and so can be told from a repeat purchase."""
    has_time = np.zeros(len(rows), np.bool_) if rows.times is None else ~np.isnan(rows.times)
    return has_time if rows.baskets is None else has_time | (rows.baskets >= 0)


def _warn_of_possible_overlap(rows: Rows, is_new: Mask, among: Mask) -> None:
    """Say how many new rows, `among` those that stay, may be repeat purchases or may have come before."""
    is_bare = among & _from_file(rows) & ~_is_identified(rows)
    if (is_bare & is_new).any() and (count := len(matches(rows, is_bare & ~is_new, is_bare & is_new)[1])):
        log.warning(
            f"The model already has {count:,} of the {np.count_nonzero(is_new):,} new rows. With no time or "
            "order id to tell them apart, they count again, as repeats. If your exports overlap, add such a "
            "column to them."
        )


def _untimed_rows_replaced(rows: Rows, is_new: Mask) -> Mask:
    """The old untimed rows if the new ones are a later export of the same data, and otherwise none.

    Without a time, a row that came before looks like a repeat purchase, so the rows are judged as a whole. A
    later export has at least as much of every pair. Where most old rows have times, the untimed ones were no
    export of the whole, and the same few again are repeats.
    """
    is_untimed = _from_file(rows) if rows.times is None else _from_file(rows) & np.isnan(rows.times)
    is_untimed &= is_new | ~_is_identified(rows)  # old rows of a basket are matched one by one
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
