"""Routes for lists of recommendations, and the reasons for them."""

from collections.abc import Sequence
from typing import cast

from pydantic import ValidationError

from alsoliked.model import records
from alsoliked.model.history_entries import HistoryEntry
from alsoliked.model.rows import recommendation_rows
from alsoliked.server.access import Access
from alsoliked.server.limits import MAX_HISTORY, MAX_REASONS
from alsoliked.server.loaded_model import LiveUser
from alsoliked.server.replies import HttpError, Reply, json_reply
from alsoliked.server.requests import ItemInPath, ListOptions, UserInPath, Visitor
from alsoliked.server.responses import Explanation, Reason, Recommendation
from alsoliked.server.routing import Context, invalid, route
from alsoliked.server.transport.dispatcher import Cost

_FEW_EVENTS = 100  # to read and fold in on the event loop
_NOBODY = LiveUser(None, -1, [])


@route("GET", "/v1/users/{id}/recommendations", Cost.INSTANT, answer=list[Recommendation])
def recommend_for_user(context: Context, id: UserInPath, options: ListOptions) -> Reply:
    """A user's list, with their latest events folded in. An unknown user gets the popular items."""
    loaded, user = context.loaded, _live_user(context, id)
    is_reusable = user.id is not None and not user.events and options.cost is Cost.INSTANT
    if is_reusable and (reply := loaded.recent_lists.get((id, options))):
        return reply
    is_usual = is_reusable and not options.filters()
    if is_usual and (ready := loaded.ready_lists.of_user(user.position, options.n)):
        reply = json_reply(recommendation_rows(loaded.model, id, ready))
    else:
        reply = _list(context, id, user, [], options)
    if is_reusable:
        loaded.recent_lists.put((id, options), reply)
    return reply


@route("POST", "/v1/recommendations", Cost.INSTANT, Access.PUBLIC, answer=list[Recommendation])
def recommend_for_history(context: Context, options: ListOptions, body: Visitor) -> Reply:
    """A list for a history, oldest first, which follows that of `user` if one is given. Nothing is stored.

    Options go in the body or the query. The public may not give a `user`.
    """
    visitor = _with_options(body, options)
    context.needs(visitor.cost)
    if visitor.user is not None and context.is_public:
        raise HttpError(403, "a user's list reveals their history; ask for it from your back end")
    user = _NOBODY if visitor.user is None else _live_user(context, visitor.user)
    return _list(context, visitor.user, user, visitor.entries(), visitor)


@route("GET", "/v1/users/{id}/explanations/{item}", Cost.NORMAL)
def explain(context: Context, id: UserInPath, item: ItemInPath) -> Explanation:
    """The score that the user's list gives an item, and its reasons. Other users are never named."""
    user = context.loaded.live_user(id)
    found = context.model.explain(user.id, item, history=user.events)
    answer = Explanation(
        user=context.loaded.user_id(id),
        item=found.item,
        score=found.score,
        source=found.source,
        reasons=[cast(Reason, reason._asdict()) for reason in _anonymous(found.reasons)],
    )
    if context.model.engine.names.has_titles:
        answer["title"] = found.title
    return answer


def _live_user(context: Context, id: str) -> LiveUser:
    events = context.loaded.pending.of_user(id, _FEW_EVENTS if context.cost is Cost.INSTANT else MAX_HISTORY)
    if len(events) >= _FEW_EVENTS:
        context.needs(Cost.NORMAL)
    return context.loaded.live_user(id, events)


def _list(
    context: Context, id: str | None, user: LiveUser, entries: list[HistoryEntry], options: ListOptions
) -> Reply:
    """The list of `user`, who was asked for as `id`, with more `entries` after their history."""
    if len(entries) >= _FEW_EVENTS or not context.loaded.is_quick_for(user, len(entries)):
        context.needs(Cost.NORMAL)
    model, filters = context.model, options.filters()
    found: Sequence[records.Recommendation] = model.recommend(
        user.id,
        options.n,
        history=user.events + entries,
        segment=options.segment,
        explain=options.explain,
        max_reasons=MAX_REASONS if options.explain else None,
        **filters,
    )
    if options.explain:
        found = [each._replace(reasons=_anonymous(each.reasons)) for each in found]
    unknown = []
    if named := list(dict.fromkeys([entry.item for entry in entries] + (filters.get("only") or []))):
        positions = model.engine.names.find_each(named, "left out").tolist()
        unknown = [context.loaded.item_id(name) for name, at in zip(named, positions, strict=True) if at < 0]
    return json_reply(recommendation_rows(model, id, found), unknown)


def _with_options(body: Visitor, query: ListOptions) -> Visitor:
    """`body`, with the options that were given in the `query`."""
    if not query.model_fields_set:
        return body
    if twice := sorted(query.model_fields_set & body.model_fields_set):
        raise HttpError(422, f"{twice[0]} is in both the query and the body; give it once")
    given = {name: getattr(each, name) for each in (body, query) for name in each.model_fields_set}
    try:
        return cast(Visitor, Visitor.model_validate(given))
    except ValidationError as error:
        raise invalid(error, "query") from None


def _anonymous(reasons: Sequence[records.Reason]) -> tuple[records.Reason, ...]:
    """The `reasons`, with those that name other users added up as one."""
    kept = [reason for reason in reasons if reason.kind != "user"]
    if shares := [reason.contribution for reason in reasons if reason.kind == "user"]:
        words = f"{len(shares):,} similar user{'s' * (len(shares) > 1)}"
        kept.append(records.Reason("other", None, words, None, sum(shares), words))
    return tuple(sorted(kept, key=lambda reason: -reason.contribution))
