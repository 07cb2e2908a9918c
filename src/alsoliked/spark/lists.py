"""The model on the executors, and the requests that they answer with it.

However the scores were found, the lists are made here, by `ranking.pipeline` as on one machine.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.data.ids import no_ids
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.model.engine import Engine
from alsoliked.model.file.saving import Contents
from alsoliked.model.model import Model
from alsoliked.model.results.entries import neighbour_frame, recommendation_frame
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.pipeline import Selection, rank, similar_items
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.runtime.cluster import Cluster
from alsoliked.spark.runtime.dataframes import Columns, columns_of

_ROWS_AT_ONCE = 500_000  # rows of output that a task makes at a time
_NEIGHBOURS_FOR_RULES = 500  # how many of an item's nearest are found for the rules to choose among


@dataclass(frozen=True)
class BroadcastModel:
    """A model as it is sent to the executors. Each Python worker builds its engine once."""

    contents: Contents

    @property
    def data(self) -> Interactions:
        return self.contents.data

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.contents)

    def engine_for(self, block: Block) -> Engine:
        """An engine that also has the vectors of the users of `block`, if there are any."""
        if block.vectors is None:
            return self.engine
        (key,) = self.contents.algorithm.user_state_keys()
        return Engine(replace(self.contents, state=self.contents.state | {key: block.vectors}))

    def ratings(self, block: Block, rows: Array, items: Array, scorer: Scorer | None = None) -> pl.DataFrame:
        """The columns prediction and source, for pairs of a user and an item.

        Args:
            block: The users' histories.
            rows: Each pair's row in `block`, or -1 for a user that it does not have.
            items: Each pair's item, or -1 for an unknown one.
            scorer: It predicts in place of the model's own scorer.
        """
        histories = block.histories
        # An empty history is added at the end, and stands for every unknown user.
        table = histories.table._replace(indptr=starts(np.append(histories.table.lengths, 0)))
        histories = replace(histories, table=table, users=np.append(histories.users, -1), make_events=None)
        engine = self.engine_for(block) if scorer is None else Engine(self.contents, scorer=scorer)
        return engine.ratings(histories, np.where(rows < 0, block.table.n_rows, rows), items)


@dataclass(frozen=True)
class ListRequest:
    """A request for lists of `n` items under `filters`. The driver makes it, and the executors answer it."""

    model: Broadcast[BroadcastModel]
    n: int
    filters: Filters
    likeness: Broadcast[Sparse] | None
    """The items' similarities, for `variety`. They come from the driver, whose model may have more rows."""

    @classmethod
    def of(
        cls, cluster: Cluster, model: Model, broadcast: Broadcast[BroadcastModel], n: int, filters: Filters
    ) -> "ListRequest":
        """A request to the `broadcast` copy of `model`. A mistake in `filters` is raised on the driver."""
        rules = model.engine.selection_under(filters).rules
        likeness = cluster.broadcast(rules.likeness) if rules and rules.variety else None
        return cls(broadcast, n, filters, likeness)

    @property
    def data(self) -> Interactions:
        """The model's data. Ask for it on the executors, which already have the broadcast."""
        return self.model.value.data

    @property
    def depth(self) -> int:
        """How many neighbours of each item have to be found."""
        n = self.filters.offset + self.n
        return max(n, _NEIGHBOURS_FOR_RULES) if self.filters.has_rules else n

    def lists(self, block: Block, scorer: Scorer | None = None) -> Iterator[pl.DataFrame]:
        """The lists of the users of `block`, as frames of bounded size.

        Args:
            block: The users' histories.
            scorer: It scores in place of the model's own, and knows each user by their row in `block`.
        """
        engine, histories = self.model.value.engine_for(block), block.histories_among(self.data)
        if scorer is None and not histories.stored:
            # A method that compares users must not take somebody for their own nearest neighbour.
            known = self.data.users if self.model.value.contents.algorithm.needs_all_histories else no_ids()
            histories = replace(histories, users=known.positions(block.users))
        selection = self._selection(engine)
        for start, stop in self._batches(len(histories)):
            lists = rank(scorer or engine.scorer, histories.part(start, stop), self.n, selection)
            yield recommendation_frame(block.users[start:stop], lists, engine.names, selection)

    def neighbours(self, items: Array, scorer: Scorer | None = None) -> Iterator[pl.DataFrame]:
        """The neighbours of `items`, from `scorer` if one is given and otherwise from the model's own."""
        engine = self.model.value.engine
        rules, offset = self._selection(engine).rules, self.filters.offset
        selection = Selection(self.allowed(engine), False, engine.stats, rules=rules, offset=offset)
        for start, stop in self._batches(len(items)):
            lists = similar_items(scorer or engine.scorer, items[start:stop], self.n, selection)
            yield neighbour_frame(
                engine.names.warm.take(items[start:stop]).rename("item"),
                lists,
                engine.names,
                engine.data.n_items,
            )

    def allowed(self, engine: Engine) -> Array:
        """Whether each warm item of the model of `engine` passes the filters."""
        return engine.allowed(self.filters)[: engine.data.n_items]

    def _selection(self, engine: Engine) -> Selection:
        return engine.selection_under(self.filters, self.likeness.value if self.likeness else None)

    def _batches(self, rows: int) -> list[tuple[int, int]]:
        return even_ranges(rows, max(1, _ROWS_AT_ONCE // min(self.n, self.data.n_items)))


def list_columns(user_type: Any, model: Model, filters: Mapping[str, Any]) -> Columns:
    """The columns that `model` gives on one machine under `filters`, with users of type `user_type`."""
    return columns_of(next(model.recommend_batches(1, users=[], **filters))) | {"user": user_type}


def neighbour_columns(model: Model, filters: Filters) -> Columns:
    """The columns of the neighbours of `model`'s items under `filters`."""
    names = model.engine.names
    item_type = names.warm.values.dtype.base_type()
    columns = {"item": item_type, "rank": pl.Int64, "neighbor": item_type, "score": pl.Float64}
    columns |= {"title": pl.String} if names.has_titles else {}
    return columns | ({"boost": pl.Float64} if filters.boost else {})
