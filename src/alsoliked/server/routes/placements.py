"""Routes that keep placements, and give their results."""

from typing_extensions import TypedDict

from alsoliked.errors import AlsoLikedError, NotFoundError, unknown
from alsoliked.events.log import Change
from alsoliked.placements.checking import checked
from alsoliked.placements.placement import Placement, Settings
from alsoliked.placements.results.reading import placement_names, results
from alsoliked.placements.results.records import Results
from alsoliked.placements.showing import lacking_models
from alsoliked.server.models.model_source import MAIN
from alsoliked.server.routing import Context, route
from alsoliked.server.schemas.placement_requests import Name, PlacementSettings
from alsoliked.server.transport.dispatcher import Cost


class Deletion(TypedDict):
    deleted: str


@route("GET", "/v1/placements", Cost.NORMAL, answer=dict[str, PlacementSettings])
def list_placements(context: Context) -> dict[str, Settings]:
    """The settings of every placement, by name."""
    stored = sorted(context.loaded.log.placements.items())
    return {name: each.settings for name, each in stored if each.settings is not None}


@route("GET", "/v1/placements/{name}", Cost.NORMAL, answer=PlacementSettings)
def get_placement(context: Context, name: Name) -> Settings:
    """A placement's settings, as they were put."""
    if (settings := list_placements(context).get(name)) is None:
        raise not_found(context, name)
    return settings


@route("PUT", "/v1/placements/{name}", Cost.WRITE, answer=PlacementSettings)
def put_placement(context: Context, name: Name, body: PlacementSettings) -> Settings:
    """Make or replace a placement, if it can work with the models. Every later page follows it."""
    checked_placement(context, settings := body.as_given())
    context.current.events.record([Change("placement", name, settings)])
    return settings


@route("DELETE", "/v1/placements/{name}", Cost.WRITE)
def delete_placement(context: Context, name: Name) -> Deletion:
    """Delete a placement. Its results stay."""
    get_placement(context, name)
    context.current.events.record([Change("placement", name, None)])
    return Deletion(deleted=name)


@route("GET", "/v1/results", Cost.NORMAL)
def list_results(context: Context) -> list[str]:
    """The names of the placements that have results: those that exist, or have been served."""
    context.current.link.require_up()
    return placement_names(context.current.events)


@route("GET", "/v1/placements/{name}/results", Cost.COSTLY)
def placement_results(context: Context, name: Name) -> Results:
    """A placement's lists, clicks, and the orders that followed those, and the state of its experiments."""
    context.current.link.require_up()
    context.current.lists.store_all()
    found = results(context.current.events, context.model, [name])[name]
    stored = context.loaded.log.placements.get(name)
    if stored and found["experiment"] and (lacking := lacking_models(stored, context.current.served)):
        paused = f"The experiment is paused until the server is started with `--model {lacking[0]}=PATH`."
        found["experiment"]["details"].insert(0, paused)
    return found


def checked_placement(context: Context, settings: Settings) -> Placement:
    """Parse `settings`, or raise an error that names the first that cannot work with the served models."""
    return checked(settings, lambda model: context.under(model or MAIN).model)


def not_found(context: Context, name: str) -> AlsoLikedError:
    """The error for an unknown placement. Only the back end is told which there are."""
    if context.is_public or not (stored := list_placements(context)):
        return NotFoundError(f"unknown placement {name!r}; make it with PUT /v1/placements/{name}")
    return NotFoundError(unknown("placement", name, list(stored)).template)
