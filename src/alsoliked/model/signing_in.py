"""Joining the histories of merged ids in a fitted model, without fitting it again."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from alsoliked.data.building import rebuilt
from alsoliked.data.deduplication import deduplicated
from alsoliked.data.ids import Ids, normalise
from alsoliked.data.interactions import Interactions
from alsoliked.data.updates.erasure import without_erased
from alsoliked.data.updates.merged_users import Merges
from alsoliked.data.updates.merging import with_all_rows
from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import merged_pairs
from alsoliked.events.stores import Location, distinct, exists, open_for_reading, remembered
from alsoliked.model.file.saving import Contents
from alsoliked.model.forgetting import state_of_users, with_erasures
from alsoliked.model.loading import erasures_in
from alsoliked.model.updating import with_data
from alsoliked.progress import log


def merges_in(databases: Iterable[Location]) -> Merges:
    """The merges of those event databases that exist."""
    merges = Merges()
    for database in databases:
        try:
            if exists(database):
                with open_for_reading(database) as reader:
                    merges.add(merged_pairs(reader.changes("merge")))
        except AlsoLikedError as error:
            log.warning(f"Visitors who have signed in may not be joined to their users: {error.template}")
    return merges


def under_the_same_ids(contents: Contents, new: Interactions) -> tuple[Contents, Interactions]:
    """A model and `new` rows for it, both with the merges of the event databases that either has read."""
    names = (*new.provenance.event_databases, *contents.data.provenance.event_databases)
    databases = sorted(distinct(map(remembered, names)), key=str)
    if not (merges := merges_in(databases)):
        return contents, new
    erasures = erasures_in(databases)  # first, or an erased visitor's rows would live on as a customer's
    new, _ = without_erased(new, new.provenance.ledger.unrecorded(erasures))
    if merges.aliases_among((table := new.event_table()).users):
        new = rebuilt(new, merges.applied_to(table))
    return with_merges(with_erasures(contents, erasures), merges), new


def with_merges(contents: Contents, merges: Merges) -> Contents:
    """The model with the rows of each merged id under the id of its person, or `contents` if it has none."""
    old, table = contents.data, contents.data.event_table()
    if not (aliases := merges.aliases_among(table.users)):
        return contents
    is_kept = ~np.isin(np.arange(old.n_users), aliases)
    users = Ids(normalise(old.users.take(np.flatnonzero(is_kept))), gives_integers=old.users.gives_integers)
    others = table.where(~np.isin(table.rows.users, aliases)).without_unused_ids()
    without = replace(old, users=users).with_rows(others.renumbered(users, old.items))
    joined = merges.applied_to(table).renumbered(users, old.items)
    if old.feedback == "implicit":  # a visitor's posted order may have been exported as the customer's
        joined = deduplicated(joined, old.event_kinds)
    return with_data(
        replace(contents, data=without, state=state_of_users(contents, is_kept)),
        with_all_rows(without, joined, old.provenance.exports),
    )
