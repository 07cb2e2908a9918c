"""Routes about one user, besides their list."""

from functools import partial
from typing import cast

import numpy as np

from alsoliked.errors import NotFoundError
from alsoliked.model import queries
from alsoliked.model.rows import neighbor_rows
from alsoliked.server.dispatcher import Cost
from alsoliked.server.requests import Options, UserFilters, UserInPath
from alsoliked.server.responses import Interaction, SimilarUser, UserHistory
from alsoliked.server.routing import Context, route


@route("GET", "/v1/users/{id}/similar", Cost.NORMAL)
def similar_users(context: Context, id: UserInPath, options: UserFilters) -> list[SimilarUser]:
    """The users most like this one, by what the model has learnt."""
    loaded = context.loaded
    # The model's own error would name other users.
    if not 0 <= loaded.live_user(id, events=[]).position < context.model.data.n_users:
        raise NotFoundError(f"unknown user {id!r}; users have neighbours once a model has learnt them")
    nearest = partial(context.model.similar_users, id, min_ratings=options.min_ratings)
    found = loaded.without_erased(nearest, lambda row: row.neighbor, options.n)
    return cast(list[SimilarUser], neighbor_rows(context.model, loaded.user_id(id), found, of_users=True))


@route("GET", "/v1/users/{id}/history", Cost.NORMAL)
def history(context: Context, id: UserInPath, options: Options) -> UserHistory:
    """What a user's list is made from, the latest first."""
    model, user = context.model, context.loaded.live_user(id)
    merged = queries.of_question(model.data, model.engine.names, user.position, user.events).with_new_items()
    positions, values = merged.table.indices, merged.table.values
    times = np.full(len(values), np.nan) if merged.times is None else merged.times
    is_live = np.isin(positions, [model.data.all_items.position(event.item) for event in user.events])
    latest = []
    for at in np.lexsort((-values, -times, ~is_live))[: options.n]:
        entry = Interaction(
            item=model.data.all_items[positions[at]],
            value=None if np.isnan(values[at]) else float(str(values[at])),  # 0.1, not 0.10000000149
            time=None if np.isnan(times[at]) else float(times[at]),
            live=bool(is_live[at]),
        )
        if model.engine.names.has_titles:
            entry["title"] = model.engine.names.titles[positions[at]]
        latest.append(entry)
    return UserHistory(user=context.loaded.user_id(id), total=len(values), items=latest)
