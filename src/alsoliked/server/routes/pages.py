"""Routes that keep placements, and the one that fills a page from them."""

import re
import time
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag
from typing_extensions import TypedDict

from alsoliked.errors import AlsoLikedError, NotFoundError, unknown
from alsoliked.events.log import Change
from alsoliked.model.recommender import Recommender
from alsoliked.placements.checking import check
from alsoliked.placements.page import FilledShelf, Page, empty_shelf
from alsoliked.placements.placement import DEFAULT_LENGTH, Placement, Settings, Shelf
from alsoliked.placements.shelves import Visit
from alsoliked.ranking.filter_options import FILTER_OPTIONS
from alsoliked.server.access import Access
from alsoliked.server.limits import MAX_FIELDS, MAX_HISTORY, MAX_N, MAX_SHELVES, SMALL_N
from alsoliked.server.replies import HttpError
from alsoliked.server.requests import (
    History,
    Id,
    IdAsGiven,
    JsonObject,
    ManyIds,
    Text,
    entries_of,
    shape_of,
    with_filters,
)
from alsoliked.server.routing import Context, route
from alsoliked.server.transport.dispatcher import Cost


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(
            "a name has up to 64 of A-Z, a-z, 0-9, _, . and -, and starts with a letter or digit"
        )
    return name


Name = Annotated[str, AfterValidator(_checked_name), Field(description="A placement's name.")]
_NOT_STORED = [name for name, option in FILTER_OPTIONS.items() if not option.is_stored]
_ItemsAsGiven = Annotated[list[IdAsGiven], Field(max_length=MAX_HISTORY, fail_fast=True)]


# The models of bodies have comments, since a docstring would become part of the OpenAPI schema.
# A placement or a pin, which may be in force for a time only.
class Dated(JsonObject):
    start: Text | None = Field(default=None, alias="from", description="Its first day in UTC, or a moment.")
    until: Text | None = Field(default=None, description="Its last day in UTC, or a moment.")


class PinSettings(Dated):
    item: IdAsGiven = Field(description="An id or a title.")
    rank: int = Field(ge=1, strict=True)


class PlacementSettings(with_filters("PlacementFilters", Dated, _ItemsAsGiven, without=_NOT_STORED)):  # type: ignore[misc]
    shelf: Shelf = "recommend"
    n: int = Field(default=DEFAULT_LENGTH, ge=1, le=SMALL_N, strict=True, description="How many to list.")
    title: Text | None = Field(default=None, description="The shelf's heading.")
    fields: list[Text] | None = Field(
        default=None,
        max_length=MAX_FIELDS,
        description="Catalogue columns for each row. The public sees them.",
    )
    pin: list[PinSettings] | None = Field(default=None, max_length=SMALL_N)

    def as_given(self) -> dict[str, Any]:
        """The settings that were sent, as plain JSON."""
        return self.model_dump(by_alias=True, exclude_unset=True)  # type: ignore[no-any-return]


_Some = Field(min_length=1, max_length=MAX_SHELVES)


# The body of a request for a page.
class PageRequest(JsonObject):
    placements: Annotated[
        Annotated[list[Name], _Some, Tag("[]")] | Annotated[dict[Name, PlacementSettings], _Some, Tag("{}")],
        Discriminator(shape_of),
    ] = Field(description="Their names. For a preview, the back end may give {name: unsaved settings}.")
    user: Id | None = None
    history: History | None = Field(default=None, description="It follows the user's own.")
    item: Id | None = Field(default=None, description="The item that the page is about.")
    cart: ManyIds | None = None
    offset: int = Field(default=0, ge=0, le=MAX_N, description="How many entries of each shelf to skip.")


class Deletion(TypedDict):
    deleted: str


@route("GET", "/v1/placements", Cost.NORMAL, answer=dict[str, PlacementSettings])
def list_placements(context: Context) -> Mapping[str, Settings]:
    """The settings of every placement, by name."""
    return dict(sorted(context.loaded.log.placements.items()))


@route("GET", "/v1/placements/{name}", Cost.NORMAL, answer=PlacementSettings)
def get_placement(context: Context, name: Name) -> Settings:
    """A placement's settings, as they were put."""
    if (settings := context.loaded.log.placements.get(name)) is None:
        raise _not_found(context, name)
    return settings


@route("PUT", "/v1/placements/{name}", Cost.WRITE, answer=PlacementSettings)
def put_placement(context: Context, name: Name, body: PlacementSettings) -> Settings:
    """Make or replace a placement, if it can work with the model. Every later page follows it."""
    _checked(settings := body.as_given(), context.model)
    context.current.events.record([Change("placement", name, settings)])
    return settings


@route("DELETE", "/v1/placements/{name}", Cost.WRITE)
def delete_placement(context: Context, name: Name) -> Deletion:
    """Delete a placement."""
    if name not in context.loaded.log.placements:
        raise _not_found(context, name)
    context.current.events.record([Change("placement", name, None)])
    return Deletion(deleted=name)


@route("POST", "/v1/page", Cost.NORMAL, Access.PUBLIC)
def fill_page(context: Context, body: PageRequest) -> dict[str, FilledShelf]:
    """Fill several placements, with no item twice, and none from the cart. Nothing is stored.

    A placement that is broken, or is unknown beside known ones, has no items and costs the others nothing.
    """
    if body.offset > SMALL_N:
        context.needs(Cost.COSTLY)
    user = context.user(context.token_user if body.user is None else body.user)
    visit = Visit(user.id, user.history + entries_of(body.history or []), body.item, body.cart or ())
    page = Page(context.model, visit, time.time(), body.offset, is_public=context.is_public)
    filled = page.fill(_placements_of(context, body))
    return {name: filled.get(name) or _unknown_shelf(context, name) for name in body.placements}


def _placements_of(context: Context, body: PageRequest) -> dict[str, Placement]:
    """The unsaved placements of a preview, or the stored ones among those that `body` names."""
    if isinstance(body.placements, dict):
        if context.is_public:
            raise HttpError(403, "the public cannot override a placement's settings; give a list of names")
        return {name: _checked(each.as_given(), context.model) for name, each in body.placements.items()}
    stored = context.loaded.log.placements
    if not (known := [name for name in body.placements if name in stored]):
        raise _not_found(context, body.placements[0])
    return {name: Placement.parse(stored[name]) for name in known}


def _checked(settings: Settings, model: Recommender) -> Placement:
    check(placement := Placement.parse(settings), model)
    return placement


def _unknown_shelf(context: Context, name: str) -> FilledShelf:
    shelf = empty_shelf()
    shelf["error"] = _not_found(context, name).template
    return shelf


def _not_found(context: Context, name: str) -> AlsoLikedError:
    """Only the back end is told which placements there are."""
    if context.is_public or not (stored := context.loaded.log.placements):
        return NotFoundError(f"unknown placement {name!r}; make it with PUT /v1/placements/{name}")
    return NotFoundError(unknown("placement", name, sorted(stored)).template)
