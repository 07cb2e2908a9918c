"""Each route's answer, from the model and the events that it has yet to learn. Nothing here knows HTTP."""

import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from alsoliked.data.ids import Id, Ids
from alsoliked.errors import AlsoLikedError, NotFoundError
from alsoliked.io.event_store import Event
from alsoliked.model import predicting, queries, records
from alsoliked.model.model import Model
from alsoliked.server import requests, responses
from alsoliked.server.limits import MAX_AHEAD, MAX_AMOUNT, MAX_REASONS
from alsoliked.server.loaded_model import LoadedModel, Rows


def for_user(
    served: LoadedModel, user: str, options: requests.ListOptions, unlearnt: Rows | None = None
) -> list[responses.Recommendation]:
    rows = served.usable(served.unlearnt(user) if unlearnt is None else unlearnt)
    return _listed(served.model, user, rows, options)


def for_visitor(served: LoadedModel, visitor: requests.Visitor) -> list[responses.Recommendation]:
    return _listed(served.model, None, visitor.entries(), visitor)


def _listed(
    model: Model, user: str | None, history: queries.History, options: requests.ListOptions
) -> list[responses.Recommendation]:
    found = model.recommend(user, options.n, history=history, explain=options.explain, **options.filters())
    who, titled = None if user is None else _echoed(model.data.users, user), model.names.has_titles
    entries = []
    for rank, (item, score, title, source, reasons, _) in enumerate(found, 1):
        entry: responses.Recommendation = {
            "user": who,
            "rank": rank,
            "item": item,
            "score": score,
            "source": source,
        }
        if titled:
            entry["title"] = title
        if reasons:
            entry["reasons"] = _anonymous(reasons, MAX_REASONS)
        entries.append(entry)
    return entries


def explanation(served: LoadedModel, user: str, item: str) -> responses.Explanation:
    model = served.model
    found = model.explain(user, item, history=served.usable(served.unlearnt(user)))
    answer = responses.Explanation(
        user=_echoed(model.data.users, user),
        item=found.item,
        score=found.score,
        source=found.source,
        reasons=_anonymous(found.reasons, len(found.reasons)),
    )
    return _titled(answer, model, found.title)  # type: ignore[no-any-return]


def _anonymous(reasons: Sequence[records.Reason], most: int) -> list[responses.Reason]:
    """The reasons with all other users as one, and all items past the first `most` as one."""
    items = [reason for reason in reasons if reason.kind == "item"]
    kept = items[:most] + [reason for reason in reasons if reason.kind == "other"]
    users = [reason for reason in reasons if reason.kind == "user"]
    for group, noun in ((users, "similar user"), (items[most:], "more item")):
        if group:
            title = f"{len(group):,} {noun}{'s' * (len(group) > 1)}"
            kept.append(records.Reason("other", None, title, None, sum(each.contribution for each in group)))
    kept.sort(key=lambda reason: -reason.contribution)
    return [reason._asdict() for reason in kept]  # type: ignore[misc]


def similar_items(
    served: LoadedModel, item: str, options: requests.ItemFilters
) -> list[responses.SimilarItem]:
    model = served.model
    asked = model.data.items[model.names.require(item)]
    return [
        _titled(responses.SimilarItem(item=asked, rank=rank, neighbor=neighbor, score=score), model, title)
        for rank, (neighbor, score, title, *_) in enumerate(
            model.similar_items(asked, options.n, **options.filters()), 1
        )
    ]


def similar_users(
    served: LoadedModel, user: str, options: requests.UserFilters
) -> list[responses.SimilarUser]:
    model = served.model
    if (position := model.data.users.position(user)) < 0:  # the model's own error would name other users
        raise NotFoundError(f"unknown user {user!r}; users have neighbours once a model has learnt them")
    found = model.similar_users(user, options.n, min_ratings=options.min_ratings)
    return [
        responses.SimilarUser(user=model.data.users[position], rank=rank, neighbor=neighbor, score=score)
        for rank, (neighbor, score, *_) in enumerate(found, 1)
    ]


def items(served: LoadedModel, search: requests.Search) -> list[responses.Item]:
    model = served.model
    if search.id is not None:
        positions = np.array([at for at in map(model.data.items.position, search.id) if at >= 0], np.int64)
    elif search.q.strip():
        positions = model.names.search(search.q)[: search.n]
    else:
        positions = model.stats.by_popularity[: search.n]
    found = []
    for row, count in zip(
        model.names.table[positions].to_dicts(), model.stats.counts[positions], strict=True
    ):
        item, title = row.pop("item"), row.pop("title", None)
        attributes = {column: cell for column, cell in row.items() if cell}
        found.append(
            _titled(responses.Item(item=item, interactions=int(count), attributes=attributes), model, title)
        )
    return found


def history(served: LoadedModel, user: str, n: int) -> responses.UserHistory:
    model, rows = served.model, served.usable(served.unlearnt(user))
    merged = queries.of_question(model.data, model.names, model.data.users.position(user), rows)
    positions, values = merged.table.indices, merged.table.values
    times = np.full(len(values), np.nan) if merged.times is None else merged.times
    is_live = np.isin(positions, [model.data.items.position(item) for item, _, _ in rows])
    latest = [
        responses.Interaction(
            item=model.data.items[positions[at]],
            value=None if np.isnan(values[at]) else float(str(values[at])),  # 0.1, not 0.10000000149
            time=None if np.isnan(times[at]) else float(times[at]),
            live=bool(is_live[at]),
        )
        for at in np.lexsort((-values, -times, ~is_live))[:n]
    ]
    for entry in latest:
        _titled(entry, model, model.names.titles[model.data.items.position(entry["item"])])
    return responses.UserHistory(user=_echoed(model.data.users, user), total=len(values), items=latest)


def predictions(served: LoadedModel, pairs: list[requests.Pair]) -> list[responses.Prediction]:
    model, data = served.model, served.model.data
    predicting.require_predictor(model.algorithm, data)
    if not pairs:
        return []
    positions = model.names.find_each([pair.item for pair in pairs], "predicted by the baseline")
    users, rows = np.unique(
        np.array([data.users.position(p.user) for p in pairs], np.int32), return_inverse=True
    )
    rated: list[Any] = model.ratings(queries.of_users(data, users), rows, positions).rows()
    places: dict[str, list[int]] = {}
    for place, pair in enumerate(pairs):
        places.setdefault(pair.user, []).append(place)
    for user, own in places.items():
        if live := served.usable(served.unlearnt(user)):
            folded = queries.of_question(data, model.names, data.users.position(user), live)
            fresh: pl.DataFrame = model.ratings(folded, np.zeros(len(own), np.int64), positions[own])
            for place, row in zip(own, fresh.rows(), strict=True):
                rated[place] = row
    return [
        responses.Prediction(
            user=_echoed(data.users, pair.user),
            item=data.items[at] if at >= 0 else _echoed(data.items, pair.item),
            prediction=prediction,
            source=source,
        )
        for pair, at, (prediction, source) in zip(pairs, positions.tolist(), rated, strict=True)
    ]


def store(served: LoadedModel, events: list[requests.NewEvent]) -> responses.Receipt:
    data, now = served.model.data, time.time()
    checked = []
    for place, event in enumerate(events):
        value, moment = event.value, now if event.time is None else event.time
        if value is not None and data.scale and not data.scale.low <= value <= data.scale.high:
            raise _refusal(place, f"value: the rating {value:g} is off the model's scale of {data.scale}")
        if value is not None and not data.scale and abs(value) > MAX_AMOUNT:
            raise _refusal(place, f"value: {value:g} is past the limit of {MAX_AMOUNT:g}")
        # A model measures age from its newest interaction, so one such event would make all others old.
        if moment > now + MAX_AHEAD:
            raise _refusal(place, "time: it is more than a day in the future")
        checked.append(Event(event.user, event.item, value, moment, event.id))
    stored = served.events.add(checked, data.feedback, data.scale)
    new = [item for item in dict.fromkeys(event.item for event in events) if data.items.position(item) < 0]
    return responses.Receipt(
        stored=stored, duplicates=len(events) - stored, unknown_items=[_echoed(data.items, i) for i in new]
    )


def _refusal(place: int, why: str) -> AlsoLikedError:
    return AlsoLikedError(f"body[{place}].{why}; nothing was stored")


def unknown_among(served: LoadedModel, names: Iterable[str]) -> list[Id]:
    model = served.model
    return [_echoed(model.data.items, name) for name in dict.fromkeys(names) if model.names.find(name) < 0]


def _echoed(ids: Ids, text: str) -> Id:
    """An id from a request, in the type that the model gives ids of its kind."""
    if (position := ids.position(text)) >= 0:
        return ids[position]
    is_integer = ids.are_integers and re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text)
    return int(text) if is_integer and -(2**63) <= int(text) < 2**64 else text


def _titled(entry: Any, model: Model, title: str | None) -> Any:
    if model.names.has_titles:
        entry["title"] = title
    return entry
