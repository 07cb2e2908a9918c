"""Routes that change the catalogue."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from alsoliked.data import ids
from alsoliked.data.updates.posted_items import marked_by_source
from alsoliked.errors import AlsoLikedError, NotFoundError
from alsoliked.events.log import Change
from alsoliked.io.attributes.patches import patches_of
from alsoliked.server.limits import MAX_BATCH, MAX_TEXT
from alsoliked.server.routing import Context, route
from alsoliked.server.schemas.requests import Id, id_in_path
from alsoliked.server.transport.dispatcher import Cost

_LARGEST_NUMBER = 1e38  # a vector's numbers have 32 bits


class ItemPatch(BaseModel):
    """An item's id, and cells to set: text, a number, true or false, a list of those, or null to blank."""

    model_config = ConfigDict(extra="allow")

    item: Id


def _checked_cells(patch: ItemPatch) -> ItemPatch:
    for name, value in (patch.model_extra or {}).items():
        if len(name) > MAX_TEXT:
            raise ValueError(f"a column's name may have at most {MAX_TEXT:,} characters")
        for part in (name, *(value if isinstance(value, list) else [value])):
            if isinstance(part, list | dict):
                raise ValueError(f"{name!r} must be text, a number, true, false, null or a list of those")
            if isinstance(part, int | float) and not abs(part) < _LARGEST_NUMBER:
                raise ValueError(f"{name!r} must be a finite number below {_LARGEST_NUMBER:g}")
            str(part).encode()  # JSON can spell half of a surrogate pair, which nothing can store
    return patch


ItemPatches = Annotated[
    list[Annotated[ItemPatch, AfterValidator(_checked_cells)]], Field(max_length=MAX_BATCH, fail_fast=True)
]
IdInPath = Annotated[str, AfterValidator(id_in_path), Field(description="An item's id, percent-encoded.")]


class Patched(TypedDict):
    """How many items were named, and those of them that the catalogue lacked."""

    stored: int
    added: list[ids.Id]


class Withdrawal(TypedDict):
    """The item that was withdrawn."""

    withdrawn: ids.Id


@route("PATCH", "/v1/items", Cost.WRITE)
def patch_items(context: Context, body: ItemPatches) -> Patched:
    """Add items, or change the cells that are named, whole or not at all. A withdrawn item comes back."""
    catalogue = context.model.names.catalogue
    rows: list[tuple[str, dict[str, Any]]] = [(each.item, each.model_extra or {}) for each in body]
    try:
        if catalogue and catalogue.products:
            catalogue.products.require_rows(item for item, cells in rows if cells)
        patches = marked_by_source(patches_of(rows, catalogue), context.loaded.model.data)
    except AlsoLikedError as error:
        raise AlsoLikedError(f"{error.template}; nothing was stored") from None
    context.current.events.record([Change("item", item, patch) for item, patch in patches.items()])
    added = [item for item in patches if catalogue is None or catalogue.ids.position(item) < 0]
    return Patched(stored=len(patches), added=list(map(context.loaded.item_id, added)))


@route("DELETE", "/v1/items/{id}", Cost.WRITE)
def withdraw_item(context: Context, id: IdInPath) -> Withdrawal:
    """Take an item off every list, shelf and search, until a patch or a newer catalogue has it."""
    names = context.model.names
    if names.ids.position(id) < 0 and id not in names.listing.withdrawn:
        raise NotFoundError(f"unknown item {id!r}; name it by its id")
    context.current.events.record([Change("item", id, None)])
    return Withdrawal(withdrawn=context.loaded.item_id(id))
