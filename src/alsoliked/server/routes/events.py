"""Routes that write: posting events, and erasing a user."""

import time
from pathlib import Path

from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import Event
from alsoliked.model.history_entries import weight_of_kind
from alsoliked.placements.results.attribution import keep_earnings_of
from alsoliked.server.access import Access
from alsoliked.server.event_log.event_database import (
    is_known_elsewhere,
    left_in_unused_space,
    tell_the_models_readers,
)
from alsoliked.server.limits import MAX_AHEAD, MAX_AMOUNT
from alsoliked.server.page_events import from_page
from alsoliked.server.routing import Context, route
from alsoliked.server.schemas.requests import NewEvent, NewEvents, UserInPath
from alsoliked.server.schemas.responses import Erasure, Receipt
from alsoliked.server.transport.dispatcher import Cost

_TICK = 1e-6  # seconds between the events of a batch that have no time, which keeps them in their order


@route("POST", "/v1/events", Cost.WRITE, Access.USER)
def store_events(context: Context, body: NewEvents) -> Receipt:
    """Store a batch of events, whole or not at all. They are on disk when the answer comes.

    A page with a user's token may post that user's views, clicks, carts, impressions and dislikes.
    """
    not_stored: list[str] = []
    if context.is_public:
        body, not_stored = from_page(context, body)
    loaded = context.current.loaded  # which need not have caught up with the log
    data, now, events = loaded.model.data, time.time(), []
    for place, posted in enumerate(body):
        try:
            events.append(_checked(posted, data, now - (len(body) - 1 - place) * _TICK))
        except AlsoLikedError as error:
            raise AlsoLikedError(f"body[{place}].{error.template}; nothing was stored") from None
    stored = context.current.events.append(events, data.feedback, data.scale)
    context.current.metrics.events_stored.inc(stored)
    new_items = [item for item in dict.fromkeys(e.item for e in events) if data.all_items.position(item) < 0]
    if context.is_public:
        new_items = not_stored
    elif new_items:  # the live catalogue also has the items that were posted
        names = context.model.names
        places = zip(new_items, names.ids.each_position(new_items), strict=True)
        new_items = [item for item, at in places if at < 0 or names.catalogue_rows[at] < 0]
    return Receipt(
        stored=stored,
        duplicates=len(events) - stored,
        unknown_items=list(map(loaded.item_id, new_items)),
    )


@route("DELETE", "/v1/users/{id}", Cost.WRITE)
def erase_user(context: Context, id: UserInPath) -> Erasure:
    """Erase a user, under all their merged ids. They are a stranger at once; `awaiting` says what is left."""
    current = context.current
    current.lists.store_all()
    keep_earnings_of(ids := current.events.ids_of([id]), current.events, current.loaded.log.state.model)
    erased = current.events.erase([id])
    current.metrics.users_erased.inc()
    awaiting, is_in_model = list[str](), False
    if not erased.is_scrubbed:
        awaiting += left_in_unused_space(current.settings.events)
    for served in current.served.values():
        path, data = served.source.path, served.loaded.model.data
        the_model = f"the model {served.source.name!r}" if current.settings.models else "the model"
        if not tell_the_models_readers(current.settings, current.events, path, data.provenance, ids):
            awaiting.append(
                f"Commands that open {the_model} leave them out only after `alsoliked forget`, or an update "
                "or retrain with this event database."
            )
        if not is_known_elsewhere(current.settings, data.provenance):
            awaiting.append(
                f"Other machines' copies of {the_model} have not learnt from this event database, so name it "
                "in their next update, retrain or forget."
            )
        if max(data.users.each_position(ids)) >= 0:
            is_in_model = True
            awaiting += [
                f"The next update or retrain removes their id and history from the file of {the_model}.",
                f"The next retrain removes their share of what {the_model} has learnt about items.",
            ]
            if not isinstance(current.settings.events, Path):
                awaiting.append(
                    f"On other machines, commands that open a copy of {the_model} show them until that copy "
                    "is updated, retrained or replaced."
                )
            if path is None:
                awaiting.append(
                    f"Upload the new file to {served.source.location}, and delete any older versions there."
                )
    return Erasure(
        user=current.loaded.user_id(id), events_deleted=erased.events, in_model=is_in_model, awaiting=awaiting
    )


def _checked(event: NewEvent, data: Interactions, now: float) -> Event:
    """`event` as it is stored, or an error that begins with the name of the field at fault."""
    if event.user is None:
        raise AlsoLikedError("user: Field required")
    value, moment = event.value, now if event.time is None else event.time
    if value is not None and data.scale and not data.scale.low <= value <= data.scale.high:
        raise AlsoLikedError(f"value: the rating {value:g} is off the model's scale of {data.scale}")
    if value is not None and not data.scale and abs(value) > MAX_AMOUNT:
        raise AlsoLikedError(f"value: {value:g} is past the limit of {MAX_AMOUNT:g}")
    if moment > now + MAX_AHEAD:
        raise AlsoLikedError("time: it is more than a day in the future")
    kinds = data.event_kinds
    # A click on a list counts in the results even if the model gives clicks no weight.
    if event.kind is not None and not (event.list_id is not None and kinds.meaning(event.kind) == "click"):
        try:
            weight_of_kind(data, event.kind)
        except AlsoLikedError as error:
            raise AlsoLikedError(f"kind: {error.template}") from None
    is_choice = not (kinds.is_impression(event.kind) or kinds.is_negative(event.kind) or (value or 0) < 0)
    list_id = event.list_id if is_choice else None
    return Event(
        event.user, event.item, value, moment, event.id, event.kind, event.basket, list_id, event.revenue
    )
