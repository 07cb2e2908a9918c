"""Ranking by content while posts change the catalogue."""

from copy import copy
from functools import cached_property

import polars as pl

from alsoliked.algorithms.scorers.content import ContentScorer
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.catalogue.listing import ROW
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.model.content_model import ContentModel, features_only
from alsoliked.model.engine import Engine
from alsoliked.ranking.by_content import ContentRanker

_QUICK_TO_LEARN = 10_000  # rows of a catalogue


def set_descriptions(posts: pl.DataFrame) -> bool:
    """Whether any of `posts` sets words or a vector. A stock figure or a date is neither."""
    cell = pl.col("cell").struct
    is_figure = cell.field("number").is_not_null() | cell.field("date").is_not_null()
    return not posts.filter(pl.col("column") != ROW, ~is_figure).is_empty()


def content_ranker(engine: Engine, names: ItemNames) -> ContentRanker:
    """Ranks by content as `engine` does, but by the items and the catalogue of the later `names`.

    It costs nothing until it is first asked, and then encodes only the rows that have changed.
    """
    assert names.catalogue is not None
    data = copy(engine.data)  # which keeps what the data has cached, unlike `replace`
    # The live state numbers new items as they come, and not in order of id.
    vars(data).update(catalogue=names.catalogue.with_only(names.shown_columns), all_items=names.ids)
    return engine.content_ranker_for(data, _LaterContent(engine, data).find_scorer)


class _LaterContent:
    """The content model of `engine`, extended to `data`, which has a later catalogue."""

    def __init__(self, engine: Engine, data: Interactions) -> None:
        self._engine, self._data = engine, data

    def find_scorer(self) -> ContentScorer:
        return self._scorer

    @cached_property
    def _scorer(self) -> ContentScorer:
        with single_threaded_blas():
            algorithm, state = (fitted := self._fitted_model()) or features_only(self._data)
            if fitted:
                state = algorithm.with_catalogue(state, self._engine.data, self._data)
            return algorithm.scorer(state, self._data)

    def _fitted_model(self) -> ContentModel | None:
        """The model to extend, or None if the features have to be made afresh, as for a new column."""
        before, now = self._engine.data.catalogue, self._data.catalogue
        assert now is not None
        if before is None or (before.columns != now.columns and len(now.ids) <= _QUICK_TO_LEARN):
            return None
        fitted = self._engine.any_content_model
        return fitted if len(fitted.state["keys"]) else None
