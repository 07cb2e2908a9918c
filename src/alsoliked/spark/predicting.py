"""Ratings for a table of pairs: each goes to its user's block, and comes back in the order asked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.knn import Neighbourhood
from alsoliked.data.ids import Ids
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.model import Model
from alsoliked.spark.input.blocks import block_of, by_address
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.input.ingesting import IngestedInput, RowBatch
from alsoliked.spark.input.raw_blocks import first_places_of
from alsoliked.spark.knn_prediction import KnnPredictor, PrecomputedRatings, QueryBatch
from alsoliked.spark.lists import BroadcastModel
from alsoliked.spark.runtime.dataframes import Columns
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.training.similarity import rounds_for

_PAIRS_PER_TASK = 2_000_000
_NUMBERS_PER_PAIR = 12.0  # roughly what a task holds for each pair, besides any neighbours


def predictions(
    model: Model, broadcast: Broadcast[BroadcastModel], dataset: Dataset, read: IngestedInput
) -> tuple[LazyRDD[pl.DataFrame], Columns]:
    """The predicted ratings, and their columns.

    Args:
        model: The item side, on the driver.
        broadcast: The same with its baseline, on the executors.
        dataset: The users that it was fitted to.
        read: The pairs to predict.
    """
    algorithm, total, blocks = model.algorithm, read.stats.n_kept, len(dataset.block_sizes)
    kinds = {"user": (read.stats.id_type("user"), dataset.user_type)}
    kinds["item"] = (read.stats.id_type("item"), model.data.items.values.dtype)
    id_types = {role: pl.String if known == pl.String else asked for role, (asked, known) in kinds.items()}
    predictor, cost = None, _NUMBERS_PER_PAIR
    if isinstance(algorithm, Neighbourhood):
        predictor = KnnPredictor.of(algorithm, dataset)
        cost += predictor.neighbours_per_pair
    rounds = rounds_for(
        total / blocks * cost, f"predicting {total:,} ratings at once", "ask for them in parts"
    )
    batches = _query_batches(broadcast, dataset, read, id_types, rounds)

    def from_neighbours(answered: tuple[QueryBatch, Array]) -> pl.DataFrame:
        assert isinstance(algorithm, Neighbourhood)
        batch, ratings = answered
        scorer = PrecomputedRatings(broadcast.value.data, algorithm, batch.pair_keys(), ratings)
        return _rated(broadcast.value, batch, scorer)

    if predictor is None:
        answers = batches.map(lambda batch: _rated(broadcast.value, batch))
    else:
        answers = predictor.answer(batches, rounds).map(from_neighbours)
    sent = answers.flat_map(lambda rows: by_address((rows["asked"] // _PAIRS_PER_TASK).to_numpy(), rows))
    in_order = shuffle(total // _PAIRS_PER_TASK + 1, sent).map(lambda got: pl.concat(got[1]).sort("asked"))
    return in_order, id_types | {"prediction": pl.Float64, "source": pl.String}


def _query_batches(
    broadcast: Broadcast[BroadcastModel],
    dataset: Dataset,
    read: IngestedInput,
    id_types: Columns,
    rounds: int,
) -> LazyRDD[QueryBatch]:
    """Send each pair to its user's block, with its place in the input as the column `asked`."""
    before, bounds = first_places_of(read.stats.kept), dataset.bounds

    def pairs_sent(batch: RowBatch) -> Iterator[tuple[int, pl.DataFrame]]:
        asked = before.get(batch.order, 0) + np.arange(len(batch.rows))
        rows = batch.rows.cast(id_types).with_columns(asked=asked)  # type: ignore[arg-type]
        return by_address(block_of(rows["user"], bounds) * rounds + asked % rounds, rows)

    def query_batch(received: tuple[Any, ...]) -> Iterator[QueryBatch]:
        address, (block,), parts = received
        if parts:
            pairs = pl.concat(parts).sort("asked")
            rows, items = (
                Ids(block.users).positions(pairs["user"]),
                broadcast.value.data.items.positions(pairs["item"]),
            )
            keys = np.unique((rows.astype(np.int64) * block.table.n_cols + items)[(rows >= 0) & (items >= 0)])
            yield QueryBatch(address, block, keys, pairs.with_columns(row=rows, position=items))

    blocks = dataset.blocks.flat_map(
        lambda block: ((block.number * rounds + at, block) for at in range(rounds))
    )
    received = shuffle(len(dataset.block_sizes) * rounds, blocks, read.batches.flat_map(pairs_sent))
    return received.flat_map(query_batch)


def _rated(model: BroadcastModel, batch: QueryBatch, scorer: Scorer | None = None) -> pl.DataFrame:
    """The pairs of `batch` with their predictions, which come from `scorer` if one is given."""
    pairs = batch.asked
    assert pairs is not None
    answers = model.ratings(batch.block, pairs["row"].to_numpy(), pairs["position"].to_numpy(), scorer)
    return pairs.select("asked", "user", "item").hstack(answers)
