"""Adding interactions to a fitted model without fitting it again."""

from dataclasses import replace

import numpy as np
import polars as pl

from alsoliked.data.building import build
from alsoliked.data.histories import Histories
from alsoliked.data.ids import spell
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_names import ItemNames
from alsoliked.data.merging import merge
from alsoliked.kernels.jit import Array
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.model.saving import Contents


def updated(contents: Contents, new: Interactions) -> Contents:
    old, algorithm = contents.data, contents.algorithm
    data = merge(old, new)
    data = replace(data, ledger=old.ledger.merged(new.ledger), now=_present(old, data))
    with single_threaded_blas():
        state = contents.state | algorithm.scorer(contents.state, data).update_users(
            _changed_users(old, data)
        )
    stats = None
    if contents.stats and not old.complete:
        stats = contents.stats.moved(old, data, algorithm.fallback_half_life)
    return replace(contents, state=state, data=data, stats=stats)


def with_ids(new: Interactions, old: Interactions, names: ItemNames) -> Interactions:
    """`new`, with the items that it names by title under their ids. An event database holds ids only."""
    if len(new.ledger.keys) or new.items.are_integers or not names.has_titles or old.catalogue is None:
        return new
    given = new.items.values
    strange = given.filter((old.items.positions(given) < 0) & (old.catalogue.ids.positions(given) < 0))
    ids = {title: spell(old.items[at]) for title in strange if (at := names.find(title)) >= 0}
    if not ids:
        return new
    rows = new.to_event_frame().with_columns(pl.col("item").replace(ids))
    return build(rows, new.feedback, ordered=new.ordered, scale=new.scale, catalogue=new.catalogue)


def _present(old: Interactions, data: Interactions) -> float | None:
    """The time from which ages count.

    It moves on once a thousandth of the pairs have, so that one click today, or a mistyped year, does not
    age everything else in a model of older data.
    """
    if old.latest is None or data.times is None:
        return old.latest
    later, enough = np.sort(data.times[data.times > old.latest]), 1 + len(data) // 1000
    return float(later[-enough]) if len(later) >= enough else old.latest


def _changed_users(old: Interactions, data: Interactions) -> Array:
    """Only these are folded in again, so that rows which the model already holds change nothing."""
    changed = np.ones(data.n_users, np.bool_)
    same_length = np.flatnonzero(np.diff(old.indptr) == np.diff(data.indptr[: old.n_users + 1]))
    for users in np.array_split(same_length, 1 + len(old) // 2_000_000):
        before, after = Histories.of(old, users), Histories.of(data, users)
        differs = before.table.indices != after.table.indices
        for a, b in ((before.table.values, after.table.values), (before.times, after.times)):
            if a is not None and b is not None:
                differs |= (a != b) & ~(np.isnan(a) & np.isnan(b))
        changed[users] = before.table.row_sums(differs) > 0
    return np.flatnonzero(changed)
