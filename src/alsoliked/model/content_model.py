"""The content model that comes with a model of any algorithm, for the items that its fit did not see."""

from typing import NamedTuple

from alsoliked.algorithms.methods.content import Content
from alsoliked.algorithms.scorers.base import State
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.ranking.by_content import rare_items


class ContentModel(NamedTuple):
    """The `content` algorithm, and what it has learnt from the catalogue."""

    algorithm: Content
    state: State


def learn_content(data: Interactions, n_fitted: int) -> ContentModel | None:
    """Learn a content model for the cold and rare items that the catalogue describes. None if there are none.

    Args:
        data: The model's data.
        n_fitted: How many of its items the fit saw.
    """
    if (algorithm := _needed(data, n_fitted)) is None:
        return None
    with single_threaded_blas():
        return ContentModel(algorithm, algorithm.learn(data))


def features_only(data: Interactions) -> ContentModel:
    """A content model that compares what the catalogue says, and learns nothing from what people did."""
    algorithm = Content(factors=0).resolved(data)
    return ContentModel(algorithm, algorithm.learn(data))


def updated_content(
    content: ContentModel | None, old: Interactions, new: Interactions, n_fitted: int
) -> ContentModel | None:
    """`content`, with the items that an update added or changed. None where it has to be learnt again."""
    if content is None or old.catalogue is None or new.catalogue is None:
        return None
    if new.catalogue is old.catalogue:
        return content
    needed = _needed(new, n_fitted)
    if old.catalogue.columns != new.catalogue.columns or (
        needed and needed.factors and not content.algorithm.factors
    ):
        return None
    return content._replace(state=content.algorithm.with_catalogue(content.state, old, new))


def _needed(data: Interactions, n_fitted: int) -> Content | None:
    """Choose the content algorithm that the data's cold or rare items need, or None if they need none."""
    if data.catalogue is None:
        return None
    is_described = data.catalogue.rows_of(data.all_items) >= 0
    if is_described[n_fitted:].any():
        return Content().resolved(data)
    if (is_described[: data.n_items] & rare_items(data)).any():
        return Content(factors=0).resolved(data)  # the neighbours of rare items need the features alone
    return None
