"""What requests may hold. Unknown fields are refused: a misspelt filter must not be silently dropped."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    PlainValidator,
    StringConstraints,
    Tag,
    WithJsonSchema,
    model_validator,
)

from alsoliked.data.ids import spell
from alsoliked.server.limits import (
    MAX_BATCH,
    MAX_CONDITIONS,
    MAX_EXPLAINED,
    MAX_HISTORY,
    MAX_IN_QUERY,
    MAX_N,
    MAX_TEXT,
)


def spelled_id(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("an id must be text or a whole number")
    if isinstance(value, float) and not (value.is_integer() and abs(value) <= 2**53):
        raise ValueError("this number may have lost digits; send the id as text")
    if not 1 <= len(text := spell(value)) <= MAX_TEXT:
        raise ValueError(f"an id must have from 1 to {MAX_TEXT:,} characters")
    text.encode()  # JSON can spell half of a surrogate pair, which nothing can store
    return text


def id_in_path(segment: str) -> str:
    """Paths are routed as they were sent, so that an escaped slash stays within its id."""
    return spelled_id(unquote(segment, errors="strict"))


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _compact_date(value: object) -> object:
    """20240131 is a date, as it is in files, and not a moment in 1970."""
    if isinstance(value, str | int) and re.fullmatch(
        r"(19|20)[0-9]{6}([0-9]{4}|[0-9]{6})?", text := str(value)
    ):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    return value


_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_TEXT}
Id = Annotated[str, PlainValidator(spelled_id), WithJsonSchema({"anyOf": [_TEXT, {"type": "integer"}]})]
PathId = Annotated[str, AfterValidator(id_in_path)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Time = Annotated[
    float,
    GetPydanticSchema(lambda _, schema_of: schema_of(datetime)),
    BeforeValidator(_compact_date),
    AfterValidator(_seconds),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "format": "date-time"}]}),
]
_TIME = "Seconds or milliseconds since 1970, or ISO 8601 (UTC unless it says otherwise)."


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


Ids = Annotated[list[Id], Field(max_length=MAX_IN_QUERY, fail_fast=True), BeforeValidator(_one_or_many)]
ManyIds = Annotated[list[Id], Field(max_length=MAX_HISTORY, fail_fast=True), BeforeValidator(_one_or_many)]
Conditions = Annotated[list[Text], Field(max_length=MAX_CONDITIONS), BeforeValidator(_one_or_many)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Counted(Question):
    n: int = Field(default=10, ge=1, le=MAX_N, description="How many to list.")


class Search(Counted):
    q: Text = Field(default="", description="Words of a title, or an id. Without it, the most popular items.")
    id: Ids | None = Field(default=None, description="Look up these items instead.")


class UserFilters(Counted):
    min_ratings: int = Field(default=0, ge=0, description="Leave out users with fewer interactions.")


class ItemFilters(Counted):
    min_ratings: int | None = Field(
        default=None, ge=0, description="Leave out items with fewer interactions."
    )
    exclude: Ids | None = Field(default=None, description="Items to leave out, by id or title.")
    only: Ids | None = Field(default=None, description="List nothing but these items.")
    active_within: Text | None = Field(
        default=None, description="Only items with an interaction this recent: 60d."
    )
    where: Conditions | None = Field(
        default=None, description="COLUMN=VALUE in the catalogue: genres=Comedy."
    )

    def filters(self) -> dict[str, Any]:
        """Those that were given, as the model's keywords."""
        given = self.model_fields_set - {"n", "explain", "history"}
        return {name: getattr(self, name) for name in given}


class ListOptions(ItemFilters):
    include_seen: bool | None = Field(default=None, description="Also list what the history holds.")
    explain: bool = Field(
        default=False, description=f"Add `reasons` to each entry; n may be up to {MAX_EXPLAINED}."
    )

    @model_validator(mode="after")
    def _few_enough_to_explain(self) -> "ListOptions":
        if self.explain and self.n > MAX_EXPLAINED:
            raise ValueError(f"with explain, n may be at most {MAX_EXPLAINED}")
        return self


class Entry(Question):
    item: Id = Field(description="An id or a title.")
    value: Number | None = Field(default=None, description="Without it: the top rating, or one interaction.")
    time: Time | None = Field(default=None, description=_TIME)


def _shape(value: object) -> str:
    return "{}" if isinstance(value, dict) else "[]"


# Told apart by shape, so that an error speaks of the one that was meant.
_Listed = Annotated[Annotated[Entry, Tag("{}")] | Annotated[Id, Tag("[]")], Discriminator(_shape)]
History = Annotated[
    Annotated[list[_Listed], Field(max_length=MAX_HISTORY, fail_fast=True), Tag("[]")]
    | Annotated[dict[Id, Number | None], Field(max_length=MAX_HISTORY), Tag("{}")],
    Discriminator(_shape),
]


class Visitor(ListOptions):
    history: History = Field(description="A list of items or of entries, or {item: value}.")
    exclude: ManyIds | None = None
    only: ManyIds | None = None

    def entries(self) -> list[tuple[str, Any, Any]]:
        if isinstance(self.history, dict):
            return [(item, value, None) for item, value in self.history.items()]
        return [(e.item, e.value, e.time) if isinstance(e, Entry) else (e, None, None) for e in self.history]


class Pair(Question):
    user: Id
    item: Id = Field(description="An id or a title.")


class NewEvent(Question):
    user: Id
    item: Id = Field(description="An id, which may be new to the model.")
    value: Number | None = Field(
        default=None, description="A rating or an amount. Without it: seen but not rated, or one interaction."
    )
    time: Time | None = Field(default=None, description=f"{_TIME} Without it: now.")
    id: Id | None = Field(
        default=None, description="Makes retrying safe: an event with a stored id is skipped."
    )


Pairs = Annotated[list[Pair], Field(max_length=MAX_BATCH, fail_fast=True)]
NewEvents = Annotated[list[NewEvent], Field(max_length=MAX_BATCH, fail_fast=True)]
