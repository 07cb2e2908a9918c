"""The route for predicted ratings."""

import numpy as np

from alsoliked.server.routing import Context, route
from alsoliked.server.schemas.requests import Pairs
from alsoliked.server.schemas.responses import Prediction
from alsoliked.server.transport.dispatcher import Cost


@route("POST", "/v1/predictions", Cost.NORMAL)
def predict(context: Context, body: Pairs) -> list[Prediction]:
    """The rating that each user would give each item, in the order asked."""
    loaded, model = context.loaded, context.loaded.model
    model.predictions.require_ratings()
    if not body:
        return []
    row_of = {user: row for row, user in enumerate(dict.fromkeys(pair.user for pair in body))}
    users, user_ids = context.live_users(list(row_of)), list(map(loaded.user_id, row_of))
    answers = model.predictions.after_events(
        np.array([user.position for user in users], np.int32),
        [loaded.by_known_ids(user.events) for user in users],
        np.array([row_of[pair.user] for pair in body]),
        [loaded.known_as(pair.item) for pair in body],
    )
    return [
        Prediction(
            user=user_ids[row_of[pair.user]],
            item=context.model.names.variant_id(
                pair.item, or_else=model.names.ids[item] if item >= 0 else loaded.item_id(pair.item)
            ),
            prediction=prediction,
            source=source,
        )
        for pair, (item, prediction, source) in zip(body, answers.rows(), strict=True)
    ]
