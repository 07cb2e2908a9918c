"""Whether new data, and the model that is fitted to it, look like the result of a broken export.

Each check gives the problem in words, or None.
"""

import re
import time
from collections.abc import Sequence

import numpy as np

from alsoliked.data.catalogue.attribute_table import AttributeTable
from alsoliked.data.deduplication.posts import REACH
from alsoliked.data.interactions import Interactions
from alsoliked.data.rows import Rows
from alsoliked.data.updates.relisting import LEAST_SIZE, n_listed_by_source, source_ids
from alsoliked.events.stores import Location, open_for_reading
from alsoliked.io.table import shown
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.model import Model
from alsoliked.progress import notices

_LATEST = 0.1  # the share of the model's interactions that count as its latest
_FEWEST_USERS = 3  # if fewer users have lost their latest rows, those may just be cancelled orders
_FEWEST_ROWS = 20  # the values of fewer rows than this are not judged
_MOST_GROWTH = 4  # an amount that changes by more than this factor is suspect
_MUST_NOT_VANISH = re.compile(r"(?i)stock|inventory|quantity|qty|availab|^price$")
_USERS_ASKED, _N = 200, 10


def problem_with_data(old: Interactions, new: Interactions, *, compare_values: bool) -> str | None:
    """Describe any sign that `new` comes from a cut-off, mixed-up or stale export, compared with `old`."""
    if new.feedback != old.feedback:
        return f"the new data holds {new.feedback} feedback, and the model {old.feedback}"
    places = _places_in(new, old, old.pairs())
    return (
        _shrinkage(old, new)
        or _missing_latest(old, places >= 0)
        or _step_back_in_time(old, new)
        or (_changed_values(old, new, places) if compare_values else None)
        or (_odd_new_amounts(old, new, places) if compare_values else None)
        or _lost_catalogue(old, new)
        or _lost_attributes("table of users", old.user_attributes, new.user_attributes)
    )


def lost_events(old: Interactions, new: Interactions, databases: Sequence[Location]) -> str | None:
    """Whether `old` has learnt posted events that neither the `databases` nor the files of `new` have."""
    missing = old.provenance.ledger.keys[~new.provenance.ledger.holds(old.provenance.ledger.keys)]
    for database in databases if len(missing) else ():
        with open_for_reading(database) as reader:
            missing = np.setdiff1d(missing, reader.deleted_keys())
    if not len(missing) or not _lacks_posted_rows(old, new):
        return None
    where = " and ".join(old.provenance.event_databases) or "the event database"
    return f"{len(missing):,} of the events that it has learnt are no longer in {where}"


def problem_with_lists(old: Model, new: Model) -> str | None:
    """Whether the lists that `new` really gives, under its filters, are far shorter than those of `old`."""
    step = max(1, old.data.n_users // _USERS_ASKED)
    users = old.data.users.values.gather_every(step).to_list() or ["somebody new"]
    with notices(shown=False):
        before, after = (_entries_listed(model, users) / len(users) for model in (old, new))
    if after >= LEAST_SIZE * before:
        return None
    return f"the new model's lists have {after:.3g} of {_N} items on average, and the old one's {before:.3g}"


def _entries_listed(model: Model, users: list[object]) -> int:
    """Count the entries of the users' lists. Seen items count, since running out of unseen ones is fine."""
    return len(model.recommend_all(_N, users=users, include_seen=True))


def _places_in(data: Interactions, other: Interactions, rows: Rows) -> Array:
    """Look up the pairs of `rows`, which belong to `other`, in the matrix of `data`. -1 means absent."""
    table = other if other.log is None else other.log
    users, items = data.users.positions(table.users.values), data.items.positions(table.items.values)
    return data.pair_positions(users[rows.users], items[rows.items])


def _shrinkage(old: Interactions, new: Interactions) -> str | None:
    for name, before, after in zip(("interactions", "users", "items"), _sizes(old), _sizes(new), strict=True):
        if after < LEAST_SIZE * before:
            return f"the new data has {after:,} {name}, and the model {before:,}"
    return None


def _sizes(data: Interactions) -> tuple[int, int, int]:
    return len(data), int(np.count_nonzero(np.diff(data.indptr))), int(np.count_nonzero(data.item_counts))


def _missing_latest(old: Interactions, is_found: Array) -> str | None:
    if old.is_timed and old.times is not None:  # old rows may age out of an export, but not the newest
        is_found = is_found[old.times >= np.nanquantile(old.times, 1 - _LATEST)]
    if 2 * is_found.sum() >= len(is_found):
        return None
    return (
        f"the new data lacks {1 - is_found.mean():.0%} of the model's {'latest ' * old.is_timed}interactions"
    )


def _step_back_in_time(old: Interactions, new: Interactions) -> str | None:
    """Report if the new sources end before the old. Posts and updates would hide that, so are ignored."""
    before, now = _timed_source_rows(old), _timed_source_rows(new)
    if before is None or now is None or before.times is None or now.times is None:
        return None
    end = now.times.max()
    # An export may have changed its time zone, or have dropped the time of day.
    is_missing = before.times > end + (REACH if len(now) >= len(before) else 0)
    if len(np.unique(before.users[is_missing])) < min(_FEWEST_USERS, len(np.unique(before.users))):
        return None
    dates = (str(np.datetime64(int(moment), "s")).replace("T", " ") for moment in (end, before.times.max()))
    return "the new data ends at {}, and the model's at {}".format(*dates)


def _timed_source_rows(data: Interactions) -> Rows | None:
    """The rows of the training sources that have a time, and not one in the future; or None."""
    rows = data.event_table().rows
    if rows.times is None:
        return None
    is_kept = rows.from_file() & ~data.provenance.are_added(rows) & (rows.times <= time.time())
    return Rows(rows.users, rows.items, rows.values, rows.times).take(is_kept) if is_kept.any() else None


def _changed_values(old: Interactions, new: Interactions, places: Array) -> str | None:
    """Whether the same interactions have other values now, as when prices are in the column of quantities."""
    repeats = [np.ones(len(data)) if data.repeats is None else data.repeats for data in (old, new)]
    is_same = places >= 0
    is_same[is_same] = repeats[1][places[is_same]] == repeats[0][is_same]
    if old.times is not None and new.times is not None:
        is_same[is_same] = ~(new.times[places[is_same]] > old.times[is_same])
    before, now = old.values[is_same], new.values[places[is_same]]
    is_changed = ~np.isclose(before, now, equal_nan=True)
    if old.feedback == "implicit":  # totals, such as play counts, may drift
        is_far = (now < before / _MOST_GROWTH) | (now > before * _MOST_GROWTH)
        is_changed &= is_far | (_are_whole(before) & ~_are_whole(now))
    if 2 * is_changed.sum() <= len(before):
        return None
    example = f"such as {now[is_changed][0]:g} in place of {before[is_changed][0]:g}"
    return f"{is_changed.mean():.0%} of the model's interactions have another value now, {example}"


def _odd_new_amounts(old: Interactions, new: Interactions, places: Array) -> str | None:
    """Report if the new rows' amounts are far larger than usual, or newly fractional, as prices would be."""
    if old.feedback == "ratings" or old.event_weights:
        return None
    before, rows = old.rows(), new.rows()
    if old.is_timed and before.times is not None and rows.times is not None:
        held = before.times[before.from_file()]
        added = rows.values[rows.from_file() & (rows.times > np.fmax.reduce(held, initial=-np.inf))]
    else:
        added = np.delete(new.values, places[places >= 0])
    usual, added = before.values[before.from_file() & (before.values > 0)], added[added > 0]
    if min(len(added), len(usual)) < _FEWEST_ROWS:
        return None
    is_odd = added > _MOST_GROWTH * np.quantile(usual, 0.9)
    if _are_whole(usual).mean() > 0.99:
        is_odd |= ~_are_whole(added)
    if 2 * is_odd.sum() <= len(added):
        return None
    return (
        f"most of the new interactions have amounts such as {added[is_odd][0]:g}, where the model's are "
        f"typically {np.quantile(usual, 0.5, method='lower'):g}"
    )


def _are_whole(values: Array) -> Array:
    return np.asarray(values == np.round(values))


def _lost_catalogue(old: Interactions, new: Interactions) -> str | None:
    """The sources are compared if they are known, since posted or withdrawn items blur the count."""
    if old.listing.of_source is None:
        return _lost_attributes("catalogue", old.catalogue, new.catalogue)
    fewer_rows = _fewer_rows("catalogue", n_listed_by_source(old), len(source_ids(new)))
    return fewer_rows or _lost_columns("catalogue", old.catalogue, new.catalogue)


def _fewer_rows(name: str, before: int, after: int) -> str | None:
    if after >= LEAST_SIZE * before:
        return None
    return f"the new {name} has {after:,} rows, and the model's {before:,}"


def _lost_attributes(name: str, old: AttributeTable | None, new: AttributeTable | None) -> str | None:
    if old is None or new is None:
        return None
    return _fewer_rows(name, len(old.ids), len(new.ids)) or _lost_columns(name, old, new)


def _lost_columns(name: str, old: AttributeTable | None, new: AttributeTable | None) -> str | None:
    if old is None or new is None:
        return None
    if "title" in old.columns and "title" not in new.columns:
        return f"the new {name} has no titles"
    for column in filter(_MUST_NOT_VANISH.search, old.columns) if len(new.ids) >= _FEWEST_ROWS else ():
        if _share_filled(old, column) > 0.5 and not _share_filled(new, column):
            return f"the column {shown(column)} of the new {name} is 0, blank or missing in every row"
    return None


def _share_filled(attributes: AttributeTable, column: str) -> float:
    """The share of the rows whose cell in `column` is neither blank nor 0."""
    if column not in attributes.columns:
        return 0.0
    cells = attributes.column(column)
    return (cells.n_values - int((cells.numbers == 0).sum())) / len(attributes.ids)


def _lacks_posted_rows(old: Interactions, new: Interactions) -> bool:
    """Whether `old` has a posted event for whose pair `new` has no row that is about as recent."""
    rows = old.rows()
    if rows.origins is not None:
        rows = rows.take(~rows.from_file() & (rows.values > 0) & (_places_in(old, old, rows) >= 0))
    elif old.feedback == "implicit":
        return False
    elif rows.times is not None and new.is_timed and new.times is not None:
        # Ratings do not record which of them were posted, and the oldest may have aged out of the export.
        rows = rows.take(rows.times >= np.nanmin(new.times))
    places = _places_in(new, old, rows)
    if (places < 0).any():
        return True
    return (
        rows.times is not None
        and new.times is not None
        and bool((new.times[places] < rows.times - REACH).any())
    )
