"""What a page may post with a user's token. Anybody can get a visitor's, so nothing may pass for a sale."""

from alsoliked.data.event_kinds import EventKinds
from alsoliked.data.interactions import Interactions
from alsoliked.server.limits import MAX_PAGE_BATCH
from alsoliked.server.replies import HttpError
from alsoliked.server.routing import Context
from alsoliked.server.schemas.requests import NewEvent

_FIELDS = ("user", "item", "kind", "list_id")
_MEANINGS = ("view", "click", "cart", "remove from cart", "shown", "dislike")


def from_page(context: Context, events: list[NewEvent]) -> tuple[list[NewEvent], list[str]]:
    """Check a page's `events`, and charge it for them.

    Returns:
        Those to store, each with the token's user; and the ids of the items that the server does not know,
        whose events are left out.
    """
    if len(events) > MAX_PAGE_BATCH:
        raise HttpError(413, f"a page may post {MAX_PAGE_BATCH} events at a time; send several requests")
    model = context.current.loaded.log.state.model  # other writes would wait while it caught up
    events = [_under_a_known_kind(event, model.data) for event in events]
    for place, event in enumerate(events):
        if fault := _fault(event, context.token_user, model.data.event_kinds):
            raise HttpError(403, f"body[{place}].{fault}; nothing was stored")
    context.charge(len(events))
    if any(model.names.ids.position(event.item) < 0 for event in events):  # it may be in the log by now
        model = context.loaded.log.state.model
    unknown = dict.fromkeys(event.item for event in events if model.names.ids.position(event.item) < 0)
    own = {"user": context.token_user}
    return [event.model_copy(update=own) for event in events if event.item not in unknown], list(unknown)


def _under_a_known_kind(event: NewEvent, data: Interactions) -> NewEvent:
    """`event`, with the usual name for its kind unless the model has the name that it gives.

    A model keeps every name of a kind that it learns, and a page could make up spellings without end.
    """
    kinds = data.event_kinds
    if event.kind is None or event.kind in (*data.kind_names, *(kinds.weights or ()), *(kinds.aliases or ())):
        return event
    return event.model_copy(update={"kind": kinds.meaning(event.kind).replace(" ", "_")})


def _fault(event: NewEvent, user: str | None, kinds: EventKinds) -> str | None:
    """Why the page of `user` may not post `event`, beginning with the field at fault. None if it may."""
    if event.user not in (None, user):
        return "user: a page may post only for the user whose token it holds"
    if event.kind is None or kinds.meaning(event.kind) not in _MEANINGS:
        return "kind: a page must give view, click, cart, remove_from_cart, shown or dislike"
    for name, value in event:
        if value is not None and name not in _FIELDS:
            return f"{name}: only your back end may give this field"
    return None
