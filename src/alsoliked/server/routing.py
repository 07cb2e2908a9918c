"""Declaring a route, finding the route of a request, and calling it with checked arguments.

A route is a function under `@route`, in one of the modules of `routes/`:

    @route("GET", "/v1/items/{id}/similar", Cost.NORMAL, Access.PUBLIC, answer=rows_of(SIMILAR_ITEMS))
    def similar_items(context: Context, id: ItemInPath, options: ItemFilters) -> list[Row]:
        '''The items most like this one.'''

After the context, it takes the ids in its path by their names, the query as `options` and the JSON body as
`body`. Their annotations check the request, and with the docstring they make the OpenAPI schema.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar, get_type_hints
from urllib.parse import parse_qs

from pydantic import TypeAdapter, ValidationError

from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import Event
from alsoliked.model.live.state import LiveUser
from alsoliked.model.public.histories import as_stranger
from alsoliked.model.recommender import Recommender
from alsoliked.server.access import Access
from alsoliked.server.limits import FEW_EVENTS, MAX_JSON_PARTS
from alsoliked.server.models.loaded_model import LoadedModel
from alsoliked.server.models.model_source import MAIN
from alsoliked.server.models.reloader import CurrentModel
from alsoliked.server.replies import UNMATCHED_CONDITIONS, HttpError, Reply, json_reply, with_list_header
from alsoliked.server.schemas.requests import Options
from alsoliked.server.transport.dispatcher import Cost, CostlierError

Handler = TypeVar("Handler", bound=Callable[..., Any])

_SHORT_QUERY = 200  # bytes; such queries repeat, so what they mean is cached


@dataclass(slots=True)
class Context:
    """What a route needs to answer one request, besides its arguments. It is every route's first parameter.

    A route asks `model` for its answer, since that hides from the public what it may not see. If the work
    turns out to be more than the route's declared `Cost`, the route calls `needs` before doing it.
    """

    current: CurrentModel
    """The state of this process, which outlives the request: settings, event log and metrics."""
    is_public: bool
    """Whether the caller has only the public key or a user's token, or is a page of an allowed site."""
    cost: Cost
    """The cost at which the request is running, which says whether it is on the event loop or a thread."""
    token_user: str | None = None
    """The one user for whom a page may read and post, if it holds their signed token."""
    charge: Callable[[int], None] = lambda requests: None
    """Counts a request from the public as this many against its rate limit, or raises a 429."""
    is_write: bool = False
    """Whether the route writes to the event log. A large write does not run at the cost WRITE."""
    model_name: str = MAIN
    """Which of the served models `loaded`, `model` and `user` go by."""

    _loaded: LoadedModel | None = None
    _live: Recommender | None = None
    _others: dict[str, "Context"] = field(default_factory=dict)

    def under(self, name: str) -> "Context":
        """The same request, answered from the served model `name`. Asking again gives the same context."""
        if name == self.model_name:
            return self
        if name not in self.current.served:
            raise AlsoLikedError(
                f"no model named {name!r} is served, only {', '.join(self.current.served)}; "
                "start the server with `--model NAME=PATH` to serve another"
            )
        if name not in self._others:
            self._others[name] = replace(self, model_name=name, _loaded=None, _live=None, _others={})
        return self._others[name]

    @property
    def loaded(self) -> LoadedModel:
        """The model that the whole request is answered from, even if it is replaced meanwhile.

        It has taken in all that this host stored before the request, by whichever worker. What other hosts
        store follows in the background, and only a write, which may be checked against it, waits for that.
        """
        if self._loaded is None:
            loaded = self.current.served[self.model_name].loaded
            if self.is_write or self.current.link.has_news_for(loaded.log):
                self.needs(Cost.NORMAL)
                self.current.link.ask(loaded.log.catch_up)
            self._loaded = loaded
        return self._loaded

    @property
    def model(self) -> Recommender:
        """The model as it is now, and as this caller may see it. A public route must use nothing else."""
        if self._live is None:
            self._live = self._public_model() if self.is_public else self.loaded.log.state.model
        return self._live

    def _public_model(self) -> Recommender:
        if not self.current.settings.has_public:  # then it has not been made in advance
            self.needs(Cost.NORMAL)
        public, log = self.loaded.public, self.loaded.log
        if (ready := public.ready_for(log.state.model)) is None:
            self.needs(Cost.NORMAL)
        return ready or public.at(lambda: log.state.model)

    def user(self, id: str | None) -> LiveUser:
        """The user that a request names, if any, in the form in which `model` is to be asked about them.

        Call it before `model` is first read, which then knows all of the user's items. A request with
        a token is about the token's user, whether or not it names them.
        """
        if (id := self.own_user(id)) is None:
            return LiveUser(None, -1, [], [])
        if self.is_public:
            self.needs(Cost.NORMAL)
            if self.loaded.log.state.merges.person(id) != id:  # the computer may be somebody else's by now
                return LiveUser(None, -1, [], [])
            return as_stranger(self.live_users([id])[0], self.loaded.log.state.model, self.model)
        (user,) = self.live_users([id])
        if len(user.events) >= FEW_EVENTS:
            self.needs(Cost.NORMAL)
        return user

    def live_users(self, ids: Sequence[str]) -> list[LiveUser]:
        """These users with their pending events, with nothing hidden. A public route must use `user`."""
        return self.loaded.log.users(ids, self._read_events)

    def _read_events(self, read: Callable[[], list[Event]]) -> list[Event] | None:
        self.needs(Cost.NORMAL)  # the log may hold any number of them
        return self.current.link.ask(read)

    def own_user(self, id: str | None) -> str | None:
        """The user that a request names, or else its token's. The public may name no other: that is a 403."""
        if self.is_public and id not in (None, self.token_user):
            raise HttpError(
                403, "a page may act only for the user whose token it holds; ask from your back end"
            )
        return self.token_user or id

    def needs(self, cost: Cost) -> None:
        """Make sure that the request runs at `cost` or higher.

        If it does not, this raises, and the dispatcher runs the route again from its start on the right
        threads. A request from the public that becomes COSTLY is refused.
        """
        if cost > self.cost:
            require_affordable(cost, self.is_public)
            raise CostlierError(cost)


class Route:
    """A function that `@route` declared, with the validators for its path, query and body."""

    def __init__(
        self, method: str, path: str, cost: Cost, access: Access, handler: Callable[..., Any], answer: Any
    ) -> None:
        self.method, self.path, self.cost, self.access, self.handler = method, path, cost, access, handler
        hints = get_type_hints(handler, include_extras=True)
        self.answer = hints["return"] if answer is None else answer
        self.parameters = {name: hints[name] for name in list(inspect.signature(handler).parameters)[1:]}
        self._validators = {name: TypeAdapter(hint).validator for name, hint in self.parameters.items()}
        self._short_options = lru_cache(256)(self._options)
        # An id may hold unescaped slashes, but DELETE /v1/users/5/history must not erase a user "5/history".
        an_id = "[^/]*" if method == "DELETE" else ".*"
        self.pattern = re.compile(re.sub(r"\\{(\w+)\\}", rf"(?P<\1>{an_id})", re.escape(path)))

    def call(self, context: Context, ids: dict[str, str], query: bytes, body: bytes) -> Reply:
        """Check the `ids` of the path, the `query` and the `body`, and give the handler's reply."""
        arguments = {name: self._checked(name, text, f"path.{name}") for name, text in ids.items()}
        if "options" in self.parameters:
            options = self._short_options(query) if len(query) < _SHORT_QUERY else self._options(query)
            context.needs(options.cost)
            arguments["options"] = options
        if "body" in self.parameters:
            arguments["body"] = self._checked("body", _parsed(body), "body")
        answer = self.handler(context, **arguments)
        reply = answer if isinstance(answer, Reply) else json_reply(answer)
        return _naming_unmatched(reply, context, arguments.values())

    def _options(self, query: bytes) -> Options:
        """Parse and check a query string."""
        given = parse_qs(query.decode(errors="replace"), keep_blank_values=True)
        fields = {name: values if len(values) > 1 else values[0] for name, values in given.items()}
        return self._checked("options", fields, "query")  # type: ignore[no-any-return]

    def _checked(self, name: str, value: object, place: str) -> Any:
        try:
            return self._validators[name].validate_python(value)
        except ValidationError as error:
            raise invalid(error, place) from None


ROUTES: list[Route] = []


def route(
    method: str, path: str, cost: Cost, access: Access = Access.PRIVATE, *, answer: Any = None
) -> Callable[[Handler], Handler]:
    """Declare the decorated function as a route.

    Args:
        method: Such as GET or POST. Whatever it is, a route reads a body if it has the parameter `body`.
        path: Such as /v1/users/{id}/history.
        cost: The cost at which its requests start. A large request, a large `n` or `Context.needs` raises
            it. A long job stops at its next `progress.task` report once its client has left.
        access: Who may use it. A public route must take its whole answer from `Context.model`.
        answer: The type of its JSON for the schema, where the function returns rows or a ready `Reply`.
    """

    def declare(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, cost, access, handler, answer))
        # An explanation's item may be called "similar", so routes with more ids and steps are tried first.
        ROUTES.sort(key=lambda each: (-each.pattern.groups, -each.path.count("/")))
        return handler

    return declare


def find_route(method: str, path: str) -> tuple[Route, dict[str, str]]:
    """The route for `method` and `path`, and the ids in the path, or else a 404 or 405.

    `path` is still percent-encoded, so that an escaped slash stays within its id.
    """
    for each in ROUTES:
        if each.method == method and (match := each.pattern.fullmatch(path)):
            return each, match.groupdict()
    if methods := ", ".join(sorted({each.method for each in ROUTES if each.pattern.fullmatch(path)})):
        raise HttpError(405, f"Method Not Allowed; this route takes {methods}", {"Allow": methods})
    raise no_such_route()


def no_such_route() -> HttpError:
    """The 404 for a path that leads nowhere."""
    return HttpError(404, "there is no such route; /openapi.json lists them")


def require_affordable(cost: Cost, is_public: bool) -> None:
    """Raise a 403 if the public makes a COSTLY request, since that queue is kept for the back end."""
    if is_public and cost is Cost.COSTLY:
        raise HttpError(403, "this request is too large for the public; ask for less, or from your back end")


def invalid(error: ValidationError, place: str) -> HttpError:
    """Turn pydantic's `error` into a 422, such as `body[2].value: Input should be a valid number`."""
    sentences = []
    for fault in error.errors(include_url=False, include_input=False)[:3]:
        steps = [step for step in fault["loc"] if step not in ("[]", "{}", "[key]")]
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in steps)
        message = fault["msg"].removeprefix("Value error, ").replace(" after validation", "")
        if fault["type"] == "extra_forbidden":
            message = "there is no such field; /openapi.json lists them"
        sentences.append(f"{place}{path}: {message}")
    return HttpError(422, "; ".join(sentences))


def _naming_unmatched(reply: Reply, context: Context, arguments: Iterable[object]) -> Reply:
    """`reply`, with a header for the request's conditions that match no item; never the model's own."""
    given: dict[str, Any] = {}
    for part in arguments:  # the query, and then the body
        if isinstance(part, Options) and not part.model_fields_set.isdisjoint(("where", "boost")):
            given |= {name: value for name, value in part.filters().items() if name in ("where", "boost")}
    if not given:
        return reply
    return with_list_header(reply, UNMATCHED_CONDITIONS, context.model.lists.unmatched_conditions(given))


def _parsed(body: bytes) -> object:
    """Parse a JSON body, after refusing one with so many values that it would take too much memory."""
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_JSON_PARTS:
        raise HttpError(413, f"the body has over {MAX_JSON_PARTS:,} values; send it in several requests")
    try:
        return json.loads(body)
    except json.JSONDecodeError as error:
        raise HttpError(422, f"the body is not JSON: {error.msg} at character {error.pos}") from None
    except (ValueError, RecursionError):
        raise HttpError(400, "the body cannot be parsed; send JSON in UTF-8, nested a few deep") from None
