"""What responses hold. These types make the OpenAPI schema, and mypy checks the routes against them."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot read the standard one before Python 3.12

from alsoliked.data.ids import Id
from alsoliked.ranking.sources import Source


class Problem(TypedDict):
    detail: str


class Reason(TypedDict):
    """Part of a score: an item of the history, or something else, which the title names."""

    kind: Literal["item", "other"]
    id: Id | None
    title: str | None
    value: float | None
    contribution: float
    phrase: str | None


class Recommendation(TypedDict):
    """Every `popular` entry scores below every `model` one, and its `popularity` counts who liked it."""

    user: Id | None
    rank: int
    item: Id
    score: float
    source: Source
    title: NotRequired[str | None]
    boost: NotRequired[float]
    popularity: float | None
    because: NotRequired[str]
    reasons: NotRequired[list[Reason]]


class SimilarItem(TypedDict):
    item: Id
    rank: int
    neighbor: Id
    score: float
    similarity: NotRequired[float]
    overlap: NotRequired[int]
    boost: NotRequired[float]
    title: NotRequired[str | None]
    because: NotRequired[str]


class SimilarUser(TypedDict):
    user: Id
    rank: int
    neighbor: Id
    score: float
    similarity: NotRequired[float]
    overlap: NotRequired[int]


class Prediction(TypedDict):
    user: Id
    item: Id
    prediction: float
    source: Literal["model", "baseline"]


class Explanation(TypedDict):
    """The contributions of the reasons add up to the score."""

    user: Id
    item: Id
    score: float
    source: Source
    title: NotRequired[str | None]
    reasons: list[Reason]


class Item(TypedDict):
    item: Id
    title: NotRequired[str | None]
    interactions: int
    attributes: dict[str, str]


class Interaction(TypedDict):
    """`returned` is what a `live` one's events took back, and `unknown` marks an item the model lacks."""

    item: Id
    title: NotRequired[str | None]
    value: float | None
    time: float | None
    live: bool
    returned: NotRequired[float]
    unknown: NotRequired[bool]


class UserHistory(TypedDict):
    """Some of `total` items. A `live` one has events that the model has yet to learn."""

    user: Id
    total: int
    items: list[Interaction]


class Receipt(TypedDict):
    """Events for `unknown_items` are kept, and count once a model has learnt them."""

    stored: int
    duplicates: int
    unknown_items: list[Id]


class Erasure(TypedDict):
    """`in_model` tells whether the model's file holds the user, and `awaiting` what is left to remove."""

    user: Id
    events_deleted: int
    in_model: bool
    awaiting: list[str]


class RatingScale(TypedDict):
    low: float
    high: float
    liked_at: float
    disliked_at: float


class Card(TypedDict):
    """`facets` are the catalogue's values to filter by, and `notes` tell how `auto` chose.

    `columns` are the catalogue's, and `amounts` those of them that hold numbers. `segments` are the users'
    attributes, and `shelves` those that the data can give. `saved_at` is the time of the model's file.
    """

    name: str
    spec: str
    feedback: Literal["ratings", "implicit"]
    scale: RatingScale | None
    users: int
    items: int
    new_items: int
    interactions: int
    complete: bool
    has_titles: bool
    latest: float | None
    predicts_ratings: bool
    filters: dict[str, Any]
    filter_help: dict[str, str]
    facets: dict[str, list[str]]
    amounts: list[str]
    columns: list[str]
    segments: dict[str, list[str]]
    shelves: list[str]
    notes: dict[str, Any]
    example_user: Id | None
    saved_at: float | None
    loaded_at: float


class ModelStatus(Card):
    """`swap_error` says why the model's file is not the one being served."""

    pending_events: int
    swap_error: str | None


class Health(TypedDict):
    status: Literal["ready"]
