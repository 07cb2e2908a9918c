"""The fitted first stage: everything that leads from a history to its candidates and their features."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm, check_state
from alsoliked.algorithms.composite import child_state, joined
from alsoliked.algorithms.scorers.base import State
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.splits.split import Split
from alsoliked.kernels.dense import padded
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.candidates import Workspace
from alsoliked.ranking.segments import Segments
from alsoliked.ranking.two_stage.candidates import proposal_sizes, propose
from alsoliked.ranking.two_stage.features import Batch, FeatureSources
from alsoliked.ranking.two_stage.item_traits import item_traits
from alsoliked.ranking.two_stage.views import Viewer

_MOST_COLUMNS = 4  # of the catalogue. Any further ones still count, in one set with all the others.
_SPARSE_PARTS = ("indptr", "indices", "values")


def as_array(value: Any) -> Array:
    """Plain JSON as an array, which a state can hold."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_array(array: Array) -> Any:
    """The reverse of `as_array`."""
    return json.loads(array.tobytes())


def learn_first_stage(
    children: Sequence[Algorithm], data: Interactions, split: Split, use_catalogue: bool, use_attributes: bool
) -> State:
    """Fit each child algorithm, and work out the items' traits and their rows in the catalogue's columns."""
    traits = item_traits(data, split)
    columns = _catalogue_columns(data) if use_catalogue else []
    state = joined(child.learn(data) for child in children)
    state["traits"] = np.stack(list(traits.values()), axis=1)
    for number, column in enumerate(columns):
        state |= {f"column {number}/{part}": getattr(column, part) for part in _SPARSE_PARTS}
    widths = [column.n_cols for column in columns]
    attributes = list(Segments(data).lift_tables) if use_attributes else []
    about = {"traits": list(traits), "columns": widths, "kinds": data.kind_names, "attributes": attributes}
    state["sources"] = as_array(about)
    return state


class FirstStage:
    """The fitted child algorithms, which turn a batch of histories into candidates ready for scoring.

    Args:
        children: The algorithms that propose candidates, and then those that only score them.
        proposers: How many of them propose.
        size: How many items the first one proposes.
        state: What `learn_first_stage` returned.
        data: The model's data.
        split: What the model is trained for.
    """

    def __init__(
        self,
        children: Sequence[Algorithm],
        proposers: int,
        size: int,
        state: State,
        data: Interactions,
        split: Split,
    ) -> None:
        self.data, self.split, self.children = data, split, children
        self.scorers = [child.scorer(child_state(state, n), data) for n, child in enumerate(children)]
        self.proposers, self._sizes = self.scorers[:proposers], proposal_sizes(proposers, size)
        about, traits = from_array(state["sources"]), state["traits"]
        self.n_items = len(traits)
        check_state(traits.shape == (self.n_items, len(about["traits"])) and 0 < self.n_items <= data.n_items)
        columns = [
            Sparse.of(**child_state(state, f"column {number}"), n_cols=width)
            for number, width in enumerate(about["columns"])
        ]
        check_state(all(column.is_sound() and column.n_rows == self.n_items for column in columns))
        self.sources = FeatureSources(
            Viewer(data, split, traits[:, 0]),
            proposers,
            {n: scorer for n, scorer in enumerate(self.scorers) if not children[n].is_baseline},
            about["traits"],
            padded(np.column_stack([traits, np.ones(self.n_items, np.float32)])),
            columns,
            about["kinds"],
            Segments(data) if about["attributes"] else None,
            about["attributes"],
        )
        self._known = np.arange(data.n_items) < self.n_items

    def batch(self, histories: Histories, *, seen: bool) -> Batch:
        """The candidates of each history. `seen` lets the history's own items be among them."""
        # What a child has learnt about a stored user is passed over, so equal histories get equal lists.
        views = self.sources.viewer.view(histories.as_new())
        work = Workspace.sized(self.data.n_items, len(self.sources.viewer.names), sum(self._sizes))
        candidates = propose(self.proposers, self._sizes, views, self._known, work.slots, seen=seen)
        return Batch(self.sources, views, candidates, work)


def _catalogue_columns(data: Interactions) -> list[Sparse]:
    from alsoliked.data.catalogue.item_features import had_item_features

    if (features := had_item_features(data)) is None:
        return []
    tables = [column.table for column in features.by_column]
    return [*tables[: _MOST_COLUMNS - 1], features.combined] if len(tables) > _MOST_COLUMNS else tables
