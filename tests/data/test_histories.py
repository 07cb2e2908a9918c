"""A history is the same whether it is stored, sent with a request, or made for a training example."""

import numpy as np
import polars as pl
import pytest

from alsoliked.data.building import build
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.histories import Histories
from alsoliked.data.splits.choosing import SPLITS, TRAINING_KINDS
from alsoliked.model import queries
from alsoliked.model.history_entries import HistoryEntry


def made_up(feedback, ordered):
    """Rows with repeats, equal times, and baskets."""
    users, items, values, days = np.random.default_rng(0).integers([30, 25, 5, 20], size=(500, 4)).T
    frame = pl.DataFrame({"user": users, "item": items, "value": values + 1.0, "time": days * 86_400.0})
    basket = pl.when(pl.col("item") % 2 == 0).then(pl.col("user") * 100 + days)
    return build(frame.with_columns(basket=basket), feedback, ordered=ordered)


def contents(history):
    """All that a scorer can read of one history. The events of a step have no order among them."""
    table, events = history.table, history.events
    repeats = np.ones(len(table.values)) if history.repeats is None else history.repeats
    pairs = table.indices, table.values, history.times, repeats
    in_order = events.steps, events.items, events.values, events.times
    return [
        sorted(map(str, zip(*(each.tolist() for each in form), strict=True))) for form in (pairs, in_order)
    ]


def requested(data, events, *, as_picks):
    """The history of a request that names these events: in full, or as a plain list of picks."""
    entries = []
    for item, value, time, basket in zip(
        events.items, events.values, events.times, events.baskets, strict=True
    ):
        if as_picks:
            entries.append(HistoryEntry(data.items[item], value if data.scale else None))
        else:
            entries.append(HistoryEntry(data.items[item], value, time, None, basket if basket >= 0 else None))
    return queries.of_question(data, ItemNames(data), -1, entries)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("feedback", ["implicit", "ratings"])
@pytest.mark.parametrize("kind", TRAINING_KINDS)
def test_a_training_example_has_the_history_that_serving_would_build(kind, feedback, ordered):
    data = made_up(feedback, ordered)
    newcomers = 0
    for each in SPLITS[kind](period="5d").slices(data, 150):
        train, cases = data.with_events(each.in_training), each.cases
        histories = cases.histories(train)
        for row, is_newcomer in enumerate(cases.is_newcomer):
            found = contents(histories.part(row, row + 1))
            events = cases.events.ranges(cases.starts[row : row + 1], cases.cuts[row : row + 1])
            assert found == contents(requested(train, events, as_picks=is_newcomer))
            if not (cases.are_steps or is_newcomer):  # then it is all that the training side has of the user
                assert found == contents(Histories.of(train, cases.users[row : row + 1]))
            newcomers += is_newcomer
    assert newcomers


def test_some_histories_of_a_batch_keep_their_order_and_repeats():
    data, users = made_up("implicit", ordered=True), np.array([7, 2])
    some = Histories.of(data).take(users)
    assert contents(some) == contents(Histories.of(data, users))
