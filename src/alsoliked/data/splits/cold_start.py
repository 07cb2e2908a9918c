"""Holding out whole items or whole users, to measure how cold items and newcomers fare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.folds import Fold, has_pairs, of_users, pairs_with_ids, training_side
from alsoliked.data.splits.id_hashes import id_draws
from alsoliked.data.splits.split import TEST_SHARE, Split
from alsoliked.kernels.runtime.jit import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class NewItemsFold(Fold):
    """A fold whose test side has all the pairs of some items."""

    new_items: Ids
    """The held-out items, which the catalogue has and no training row does. They alone are ranked."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NewUsersFold(Fold):
    """A fold whose test side has all the pairs of some users."""

    newcomers: Interactions
    """The held-out users, with the rows that a model may be told. It is fitted on none of them."""
    given: int | None = None
    """How many events of each user `newcomers` has. It is None, for all, until `with_given` is called."""

    def with_given(self, given: int, seed: int) -> "NewUsersFold":
        """A copy in which each user's first `given` events are known. `seed` settles ties in their order."""
        events = self.newcomers.events
        owners = events.owners()
        order = np.lexsort((np.random.default_rng(seed).random(len(events)), events.steps, owners))
        is_given = np.zeros(len(events), np.bool_)
        is_given[order] = np.arange(len(events)) - events.indptr[owners] < given
        known = self.newcomers.with_events(is_given)
        test = self.test.filter(~has_pairs(known, self.test))
        return replace(self, test=test, label=f"given {given}", newcomers=known, given=given)


class ColdItems(Split):
    """Holds out every interaction of a random share of the items that the catalogue describes."""

    kind = "items"

    def __str__(self) -> str:
        return f"all the interactions of a random {TEST_SHARE:.0%} of the items"

    def unmet_need(self, data: Interactions) -> str | None:
        if len(_described_items(data)):
            return None
        return "needs a catalogue, as nothing else is known of a new item; give one with --items"

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        yield self._fold(data, seed)

    def _fold(self, data: Interactions, seed: int) -> Fold:
        described, table = _described_items(data), data.event_table()
        held = described[_drawn(Ids(data.items.take(described)), seed)]
        train = training_side(data, table.where(~np.isin(table.rows.items, held)))
        test = pairs_with_ids(data, np.isin(data.indices, held))
        return NewItemsFold(train, test, "new items", new_items=Ids(data.items.take(held)))


class ColdUsers(Split):
    """Holds out every interaction of a random share of the users."""

    kind = "users"

    def __str__(self) -> str:
        return f"all the interactions of a random {TEST_SHARE:.0%} of the users"

    def _folds(self, data: Interactions, seed: int) -> Iterator[Fold]:
        yield self._fold(data, seed)

    def _fold(self, data: Interactions, seed: int) -> Fold:
        held, table = _drawn(data.users, seed), data.event_table()
        train = training_side(data, table.where(~np.isin(table.rows.users, held)))
        newcomers = of_users(data, held)
        return NewUsersFold(train, pairs_with_ids(newcomers, slice(None)), "newcomers", newcomers=newcomers)


def _described_items(data: Interactions) -> Array:
    """The positions of the items that the catalogue has."""
    if not data.catalogue:
        return np.empty(0, np.intp)
    return np.flatnonzero(data.catalogue.rows_of_items(data.items) >= 0)


def _drawn(ids: Ids, seed: int) -> Array:
    """The ascending positions of a random share of `ids`, which does not depend on their order."""
    draws = id_draws(ids, np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    return np.sort(np.argsort(draws)[: max(1, round(TEST_SHARE * len(ids)))])
