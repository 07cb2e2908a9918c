"""Splits that hold out whole items or whole users, to measure how new items and newcomers fare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from alsoliked.data.ids import Ids
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits import folds as splits
from alsoliked.data.splits.folds import TEST_SHARE, Fold
from alsoliked.data.splits.id_hashes import id_draws
from alsoliked.data.splits.plans import Plan
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array

COLD_KINDS = ("items", "users")
GIVEN = (0, 1, 5)
"""Each newcomer is tested once for each of these numbers of known interactions."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NewItemsFold(Fold):
    new_items: Ids
    """In the catalogue, but in no training row. They alone are ranked."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NewUsersFold(Fold):
    newcomers: Interactions
    """The held-out users, with the rows that a model may be told. It is fitted on none of them."""
    given: int | None = None
    """How many rows of each user those are. None is all of them, before `with_given`."""

    def with_given(self, given: int, seed: int) -> "NewUsersFold":
        """With each user's first `given` events known, and their other items to find. `seed` settles ties."""
        events = self.newcomers.events
        owners = events.owners()
        order = np.lexsort((np.random.default_rng(seed).random(len(events)), events.steps, owners))
        is_given = np.zeros(len(events), np.bool_)
        is_given[order] = np.arange(len(events)) - events.indptr[owners] < given
        known = self.newcomers.with_events(is_given)
        test = self.test.filter(~splits.holds_ids(known, self.test))
        return replace(self, test=test, label=f"given {given}", newcomers=known, given=given)


@dataclass(frozen=True)
class ColdPlan(Plan):
    """A plan whose `kind` is one of COLD_KINDS."""

    def split(
        self, data: Interactions, seed: int = 0, *, include_seen: bool = False, share: float = TEST_SHARE
    ) -> Iterator[Fold]:
        return iter([(_by_items if self.kind == "items" else _by_users)(data, share, seed)])

    def __str__(self) -> str:
        return f"all the interactions of a random {TEST_SHARE:.0%} of the {self.kind}"


def _by_items(data: Interactions, share: float, seed: int) -> NewItemsFold:
    if not data.catalogue or not len(
        described := np.flatnonzero(data.catalogue.ids.positions(data.items.values) >= 0)
    ):
        raise AlsoLikedError(
            "--split=items needs a catalogue, as nothing else is known of a new item; give one with --items"
        )
    held = described[_drawn(Ids(data.items.take(described)), share, seed)]
    table = data.event_table()
    train = splits.training_side(data, table.where(~np.isin(table.rows.items, held)))
    test = data.to_frame().filter(np.isin(data.indices, held)).select("user", "item", "value")
    return NewItemsFold(train, test, "new items", new_items=Ids(data.items.take(held)))


def _by_users(data: Interactions, share: float, seed: int) -> NewUsersFold:
    held, table = _drawn(data.users, share, seed), data.event_table()
    train = splits.training_side(data, table.where(~np.isin(table.rows.users, held)))
    newcomers = splits.of_users(data, held)
    test = newcomers.to_frame().select("user", "item", "value")
    return NewUsersFold(train, test, "newcomers", newcomers=newcomers)


def _drawn(ids: Ids, share: float, seed: int) -> Array:
    """The ascending positions of a random `share` of `ids`, which does not depend on their order."""
    draws = id_draws(ids, np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    return np.sort(np.argsort(draws)[: max(1, round(share * len(ids)))])
