"""Ratings for a table of pairs: each goes to its user's block, and comes back in the order asked."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast

from alsoliked.algorithms.knn import Neighbourhood
from alsoliked.data.ids import Ids
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import starts
from alsoliked.model.model import Model
from alsoliked.spark.blocks import Block, block_of, by_address
from alsoliked.spark.dataframes import Columns
from alsoliked.spark.dataset import Dataset
from alsoliked.spark.ingesting import IngestedInput, RowBatch
from alsoliked.spark.knn_prediction import KnnPredictor, PrecomputedRatings, QueryBatch
from alsoliked.spark.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.lists import BroadcastModel
from alsoliked.spark.similarity import rounds_for

_PAIRS_PER_TASK = 2_000_000


def predictions(
    model: Model, side: Broadcast[BroadcastModel], dataset: Dataset, read: IngestedInput
) -> tuple[LazyRDD[pl.DataFrame], Columns]:
    """`side` must hold the baseline."""
    algorithm, total, blocks = model.algorithm, read.stats.n_kept, len(dataset.block_sizes)
    kinds = {"user": (read.stats.id_type("user"), dataset.user_type)}
    kinds["item"] = (read.stats.id_type("item"), model.data.items.values.dtype)
    id_types = {role: pl.String if known == pl.String else asked for role, (asked, known) in kinds.items()}
    predictor, cost = None, 12.0
    if isinstance(algorithm, Neighbourhood):
        predictor = KnnPredictor.of(algorithm, dataset, model.engine.stats.counts)
        cost += predictor.neighbours_per_pair
    rounds = rounds_for(
        total / blocks * cost, f"predicting {total:,} ratings at once", "ask for them in parts"
    )
    batches = _query_batches(side, dataset, read, id_types, rounds)

    def by_votes(answered: tuple[QueryBatch, Array]) -> pl.DataFrame:
        assert isinstance(algorithm, Neighbourhood)
        batch, ratings = answered
        voted = copy.copy(side.value.model)
        voted.engine.scorer = PrecomputedRatings(voted.data, algorithm, batch.pair_keys(), ratings)
        return _rated(voted, batch)

    if predictor is None:
        answers = batches.map(lambda batch: _rated(side.value.model_for(batch.block), batch))
    else:
        answers = predictor.answer(batches, rounds).map(by_votes)
    sent = answers.flat_map(lambda rows: by_address((rows["asked"] // _PAIRS_PER_TASK).to_numpy(), rows))
    in_order = shuffle(total // _PAIRS_PER_TASK + 1, sent).map(lambda got: pl.concat(got[1]).sort("asked"))
    return in_order, id_types | {"prediction": pl.Float64, "source": pl.String}


def _query_batches(
    side: Broadcast[BroadcastModel], dataset: Dataset, read: IngestedInput, id_types: Columns, rounds: int
) -> LazyRDD[QueryBatch]:
    orders, bounds = sorted(read.stats.kept), dataset.bounds
    before = dict(
        zip(orders, accumulate((read.stats.kept[each] for each in orders), initial=0), strict=False)
    )

    def pairs_sent(batch: RowBatch) -> Iterator[tuple[int, pl.DataFrame]]:
        asked = before.get(batch.order, 0) + np.arange(len(batch.rows))
        rows = batch.rows.cast(id_types).with_columns(asked=asked)  # type: ignore[arg-type]
        return by_address(block_of(rows["user"], bounds) * rounds + asked % rounds, rows)

    def batch(received: tuple[Any, ...]) -> Iterator[QueryBatch]:
        address, (block,), parts = received
        if parts:
            pairs = pl.concat(parts).sort("asked")
            rows, items = (
                Ids(block.users).positions(pairs["user"]),
                side.value.model.data.items.positions(pairs["item"]),
            )
            keys = np.unique((rows.astype(np.int64) * block.table.n_cols + items)[(rows >= 0) & (items >= 0)])
            yield QueryBatch(address, block, keys, pairs.with_columns(row=rows, position=items))

    blocks = dataset.blocks.flat_map(
        lambda block: ((block.number * rounds + at, block) for at in range(rounds))
    )
    return shuffle(len(dataset.block_sizes) * rounds, blocks, read.batches.flat_map(pairs_sent)).flat_map(
        batch
    )


def _rated(model: Model, batch: QueryBatch) -> pl.DataFrame:
    pairs: pl.DataFrame = batch.extra
    rows = pairs["row"].replace(-1, batch.block.table.n_rows).to_numpy()
    answers = model.engine.ratings(_with_unknown_user(batch.block), rows, pairs["position"].to_numpy())
    return pairs.select("asked", "user", "item").hstack(answers)


def _with_unknown_user(block: Block) -> Any:
    """The block's histories and, last, an empty one for any user that it does not know."""
    histories = block.histories
    table = histories.table._replace(indptr=starts(np.append(histories.table.lengths, 0)))
    return replace(histories, table=table, users=np.append(histories.users, -1))
