"""What reading a catalogue does to the listing: it adds items, brings them back, and withdraws them."""

import time
from dataclasses import replace

import polars as pl

from alsoliked.data.catalogue.listing import Listing
from alsoliked.data.ids import Ids, no_ids
from alsoliked.data.interactions import Interactions
from alsoliked.progress import log

LEAST_SIZE = 0.7
"""A source that has shrunk below this share of its size is taken to be cut off."""


def source_ids(data: Interactions) -> Ids:
    """The items that the catalogue's own source had when it was last read.

    Files of formats 1 and 2 do not tell them from those that `update` brought, so none is known to be one.
    """
    return no_ids() if data.listing.of_source is None else data.listing.of_source


def after_update(old: Interactions, new: Interactions) -> Listing:
    """The listing of `old` once the catalogue of `new`, if it has one, has been added to it."""
    if new.catalogue is None or (read := new.listing.of_source) is None:
        return old.listing
    source = new.provenance.training.catalogue_source
    is_own = bool(new.catalogue.written_at and source) and source == old.provenance.training.catalogue_source
    if is_own and len(read) < LEAST_SIZE * (before := n_listed_by_source(old)):
        log.warning(
            f"The catalogue's source has {len(read):,} rows, and had {before:,}. It may be cut off, so "
            "nothing is withdrawn; if it is whole, run `alsoliked retrain --force=True`."
        )
        is_own = False
    return _relisted(old, read, new.catalogue.written_at or time.time(), is_own=is_own)


def after_rereading(old: Interactions, fresh: Interactions) -> Listing:
    """The listing of `old` once its sources have been read again as `fresh`."""
    if fresh.catalogue is None or (read := fresh.listing.of_source) is None:
        return old.listing
    return _relisted(old, read, fresh.catalogue.written_at or time.time(), is_own=True)


def after_rollback(restored: Interactions, present: Interactions) -> Listing:
    """The listing of `restored`, with what has been withdrawn and added since the last retraining."""
    listing, read_at = restored.listing, present.catalogue.written_at if present.catalogue else 0
    withdrawn = {item: when for item, when in present.listing.withdrawn.items() if when > read_at}
    return replace(
        listing,
        withdrawn={**listing.withdrawn, **withdrawn},
        added={**present.listing.added, **listing.added},
    )


def n_listed_by_source(data: Interactions) -> int:
    """How many of the items of the catalogue's own source have not been withdrawn since."""
    ids = source_ids(data)
    return len(ids) - sum(at >= 0 for at in ids.each_position(list(data.listing.withdrawn)))


def _relisted(old: Interactions, read: Ids, written_at: float, *, is_own: bool) -> Listing:
    """Withdrawals that were posted after `written_at` are lifted too, so apply the posts afterwards."""
    listing, table = old.listing, old.catalogue
    present = read if table is None else table.with_their_products(read)
    withdrawn = {item: when for item, when in listing.withdrawn.items() if present.position(item) < 0}
    new = [] if table is None else _lacking(table.ids, read)
    if is_own:
        lost = set(_lacking(present, source_ids(old)))
        if table is not None and table.edits is not None:  # an update that was written later has them
            lost -= set(table.edits.filter(pl.col("written_at") > written_at)["id"])
        withdrawn |= dict.fromkeys(sorted(lost), written_at)
    added = {**listing.added, **dict.fromkeys(new, written_at)}
    return replace(listing, withdrawn=withdrawn, added=added, of_source=read if is_own else listing.of_source)


def _lacking(ids: Ids, others: Ids) -> list[str]:
    """Those of `others` that are not among `ids`."""
    return others.values.filter(ids.positions(others.values) < 0).cast(pl.String).to_list()
