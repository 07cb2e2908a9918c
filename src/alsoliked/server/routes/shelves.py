"""Routes for a shop's shelves: bought together, audiences, trends and reminders."""

from typing import NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from alsoliked.data.ids import Id
from alsoliked.server.access import Access
from alsoliked.server.limits import SMALL_CART
from alsoliked.server.requests import Conditions, Ids, ItemFilters, ItemInPath, Options, UserInPath
from alsoliked.server.routing import Context, route
from alsoliked.server.transport.dispatcher import Cost


class TogetherOptions(ItemFilters):
    item: Ids | None = Field(default=None, description="More items of the same cart.")


class TrendingOptions(ItemFilters):
    segment: Conditions | None = Field(default=None, description="Attributes, such as country=France.")


class _ListedItem(TypedDict):
    rank: int
    item: Id
    score: float
    title: NotRequired[str | None]
    boost: NotRequired[float | None]


class Companion(_ListedItem):
    """`baskets` hold both `item` and `neighbor`. For a cart, `item` is text, such as "12" or "12 + 7"."""

    neighbor: Id
    baskets: int
    confidence: float
    lift: float


class Prospect(TypedDict):
    item: Id
    rank: int
    user: Id
    score: float


class Trend(_ListedItem):
    """`users` had it in the latest `days`. `source` says whose figures a segment's list shows."""

    users: int
    growth: float
    days: NotRequired[float]
    source: NotRequired[str]


class Reminder(_ListedItem):
    """The score is the chance of a purchase within a week. Times are in ISO 8601."""

    user: Id
    purchases: int
    last_time: str
    interval_days: float
    due_time: str


@route("GET", "/v1/items/{id}/together", Cost.NORMAL, Access.PUBLIC)
def together(context: Context, id: ItemInPath, options: TogetherOptions) -> list[Companion]:
    """What shares a basket with this item, by what the model has learnt."""
    if len(options.item or ()) >= SMALL_CART:
        context.needs(Cost.COSTLY)
    shelf = context.model.shelves.together([id, *(options.item or ())], options.n, **options.filters())
    return cast(list[Companion], shelf.rows())


@route("GET", "/v1/items/{id}/audience", Cost.COSTLY)
def audience(context: Context, id: ItemInPath, options: Options) -> list[Prospect]:
    """The users most likely to want this item next. Those who have just had it are left out too."""
    loaded, asked = context.loaded, 2 * options.n
    while True:
        rows = context.model.shelves.audience(id, asked).rows()
        users = loaded.live_users([str(row["user"]) for row in rows])
        kept = [
            row
            for row, user in zip(rows, users, strict=True)
            if user.id is not None and all(event.item != str(row["item"]) for event in user.events)
        ]
        if len(kept) >= options.n or len(rows) < asked:
            return cast(list[Prospect], [row | {"rank": at} for at, row in enumerate(kept[: options.n], 1)])
        asked *= 2


@route("GET", "/v1/trending", Cost.NORMAL, Access.PUBLIC)
def trending(context: Context, options: TrendingOptions) -> list[Trend]:
    """The items that are growing by more than chance would explain, by what the model has learnt."""
    shelf = context.model.shelves.trending(options.n, options.segment, **options.filters())
    return cast(list[Trend], shelf.rows())


@route("GET", "/v1/users/{id}/due", Cost.NORMAL)
def due(context: Context, id: UserInPath, options: ItemFilters) -> list[Reminder]:
    """What a user buys regularly and is likely to need again, with their latest events folded in."""
    user, asked = context.loaded.live_user(id), {"user": context.loaded.user_id(id)}
    shelf = context.model.shelves.due(user.id, options.n, user.events, **options.filters())
    return cast(list[Reminder], [asked | row for row in shelf.rows()])
