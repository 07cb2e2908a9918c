"""The routes. Their docstrings and types are the OpenAPI schema."""

from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError

from alsoliked import __version__
from alsoliked.server import requests, responses, service
from alsoliked.server.dispatcher import Dispatcher
from alsoliked.server.limits import MAX_BODY
from alsoliked.server.loaded_model import LoadedModel
from alsoliked.server.metrics import MEDIA_TYPE, Metrics
from alsoliked.server.replies import ERRORS, UNKNOWN_ITEMS, reply, to_error

User = Annotated[requests.PathId, Path(description="A user's id, percent-encoded.")]
Item = Annotated[requests.PathId, Path(description="An item's id or title, percent-encoded.")]
ListOptions = Annotated[requests.ListOptions, Query()]

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": responses.Problem, "description": "The request is refused; `detail` says why."},
    503: {"model": responses.Problem, "description": "The event database cannot be used."},
}
_LEFT_OUT = {
    "description": "A JSON array of the first items of `history` and `only` that the model does not know.",
    "schema": {"type": "string"},
}
_LIST: dict[str, Any] = {
    "response_model": list[responses.Recommendation],
    "responses": {200: {"headers": {UNKNOWN_ITEMS: _LEFT_OUT}}},
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def build_app(dispatcher: Dispatcher, metrics: Metrics, needs_key: bool) -> FastAPI:
    app = FastAPI(
        title="alsoliked",
        version=__version__,
        summary="Recommendations from one model, kept current by the events that are posted to it.",
        docs_url=None,  # both pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        responses=_PROBLEMS,
        max_body_size=MAX_BODY,
        telemetry={"auto_configure": False},  # paths hold users' ids
        generate_unique_id_function=lambda route: route.name,
    )

    async def refuse(_request: Request, error: Exception) -> Response:
        return to_error(error)

    for kind in ERRORS:
        app.add_exception_handler(kind, refuse)
    _add_questions(app, dispatcher, metrics)
    _add_operations(app, dispatcher, metrics)
    _add_page(app)
    if needs_key:
        _declare_key(app.openapi())
    return app


def _add_questions(app: FastAPI, dispatcher: Dispatcher, metrics: Metrics) -> None:
    # First, or the routes below would take the explanation of an item called "similar".
    @app.get("/v1/users/{id:path}/explanations/{item:path}", response_model=responses.Explanation)
    async def explain(id: User, item: Item) -> Response:
        """The score that the user's list gives an item, and its reasons. Other users are never named."""
        return await dispatcher.answer(service.explanation, id, item)

    @app.get("/v1/users/{id:path}/recommendations", **_LIST)
    async def recommend_for_user(id: User, options: ListOptions) -> Response:
        """A user's list, with their latest events folded in. An unknown user gets the popular items."""

        def job(served: LoadedModel) -> Response:
            found = service.for_user(served, id, options)
            return reply(found, service.unknown_among(served, options.only or []))

        return await dispatcher.work(job)

    dispatcher.usual_route = app.routes[-1]

    @app.post("/v1/recommendations", **_LIST)
    async def recommend_for_history(body: requests.Visitor, query: ListOptions) -> Response:
        """A list for a basket or some ratings; nothing is stored. Options go in the body or the query."""
        visitor = _with_options(body, query)

        def job(served: LoadedModel) -> Response:
            named = [item for item, _, _ in visitor.entries()] + (visitor.only or [])
            return reply(service.for_visitor(served, visitor), service.unknown_among(served, named))

        return await dispatcher.work(job)

    @app.get("/v1/items/{id:path}/similar", response_model=list[responses.SimilarItem])
    async def similar_items(id: Item, options: Annotated[requests.ItemFilters, Query()]) -> Response:
        """The items most like this one."""
        return await dispatcher.answer(service.similar_items, id, options)

    @app.get("/v1/users/{id:path}/similar", response_model=list[responses.SimilarUser])
    async def similar_users(id: User, options: Annotated[requests.UserFilters, Query()]) -> Response:
        """The users most like this one, by what the model has learnt."""
        return await dispatcher.answer(service.similar_users, id, options)

    @app.get("/v1/users/{id:path}/history", response_model=responses.UserHistory)
    async def history(id: User, options: Annotated[requests.Counted, Query()]) -> Response:
        """What a user's list is made from, the latest first."""
        return await dispatcher.answer(service.history, id, options.n)

    @app.get("/v1/items", response_model=list[responses.Item])
    async def search_items(search: Annotated[requests.Search, Query()]) -> Response:
        """Items whose title holds every word of `q`, with their catalogue columns."""
        return await dispatcher.answer(service.items, search)

    @app.post("/v1/predictions", response_model=list[responses.Prediction])
    async def predict(pairs: Annotated[requests.Pairs, Body()]) -> Response:
        """The rating that each user would give each item, in the order asked."""
        return await dispatcher.answer(service.predictions, pairs)

    @app.post("/v1/events", response_model=responses.Receipt)
    async def store_events(events: Annotated[requests.NewEvents, Body()]) -> Response:
        """Store a batch of events, whole or not at all. They are on disk when the answer comes."""
        receipt = await dispatcher.work(lambda served: service.store(served, events), writes=True)
        metrics.totals["events_stored"] += receipt["stored"]
        return reply(receipt)


def _with_options(body: requests.Visitor, query: requests.ListOptions) -> requests.Visitor:
    given = query.model_dump(exclude_defaults=True)
    if twice := sorted(given.keys() & body.model_fields_set):
        raise HTTPException(422, f"{twice[0]} is in both the query and the body; give it once")
    visitor = body.model_copy(update=given)
    try:
        requests.ListOptions(n=visitor.n, explain=visitor.explain)
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("query",)} for fault in error.errors()]) from error
    return visitor


def _add_operations(app: FastAPI, dispatcher: Dispatcher, metrics: Metrics) -> None:
    @app.get("/v1/model", response_model=responses.Card)
    async def describe_model() -> Response:
        """The model that is being served."""
        return reply(dispatcher.current.served.card)

    @app.get("/healthz", response_model=responses.Health)
    async def health() -> Response:
        """The server takes no connection until its model is warm, so any answer means ready."""
        return reply(responses.Health(status="ready"))

    @app.get("/metrics", responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}})
    async def prometheus_metrics() -> PlainTextResponse:
        """Counts and timings, in Prometheus's text format."""
        return PlainTextResponse(metrics.text(dispatcher.current.served.card), media_type=MEDIA_TYPE)


def _add_page(app: FastAPI) -> None:
    contents = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404)
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
        return Response(contents[name], headers={"Content-Security-Policy": _POLICY}, media_type=media_type)

    @app.get("/", include_in_schema=False)
    async def explorer() -> Response:
        return await static("index.html")


def _declare_key(schema: dict[str, Any]) -> None:
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"key": []}]
    schema["paths"]["/healthz"]["get"]["security"] = []
