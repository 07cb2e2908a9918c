"""Removing erased users from a fitted model, without fitting it again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from alsoliked.algorithms.scorers.base import State
from alsoliked.data.ids import spell
from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.updates.erasure import without_erased, without_erased_attributes
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.file.saving import Contents
from alsoliked.ranking.filters import one_or_many


def user_ids(users: object) -> list[str]:
    """The ids of the users to forget, as text and without repeats. `users` is one id or several."""
    ids = [spell(user) for user in one_or_many(users) if user is not None]
    if not (ids and all(ids)):
        raise AlsoLikedError("give the id of each user to forget; one is missing or blank")
    return list(dict.fromkeys(ids))


def with_erasures(contents: Contents, erasures: Mapping[int, float]) -> Contents:
    """The model without the ids, histories and vectors of these users, and with a record of the erasures.

    Each item's people are counted again, but what was learnt about items from all users together stays. With
    nothing new, this returns `contents`.

    Args:
        contents: The model.
        erasures: As in `EventLedger.erasures`. Those that the model has recorded are not applied again.
    """
    old = contents.data
    if not (new := old.provenance.ledger.unrecorded(erasures)):
        return contents
    data, is_kept = without_erased(old, new)
    data = without_erased_attributes(
        data.with_provenance(ledger=old.provenance.ledger.merged(EventLedger(erasures=new)))
    )
    state = state_of_users(contents, is_kept)
    # Somebody who came back after the erasure keeps their later rows, and gets a vector from those alone.
    shortened = np.flatnonzero(np.diff(old.indptr)[is_kept] != np.diff(data.indptr))
    state |= contents.algorithm.scorer(state, data).update_users(shortened)
    return replace(contents, state=state, data=data, stats=None)


def state_of_users(contents: Contents, is_kept: Array) -> State:
    """The algorithm's state, with the vectors of only the users that `is_kept` marks."""
    state = dict(contents.state)
    for key in contents.algorithm.user_state_keys():
        if key in state:
            state[key] = state[key][is_kept[: len(state[key])]]
    return state
