"""The routes. Their docstrings and types are the OpenAPI schema."""

from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError

from alsoliked import __version__
from alsoliked.server import answers, questions, shapes
from alsoliked.server.desk import Desk
from alsoliked.server.limits import MAX_BODY
from alsoliked.server.metrics import MEDIA_TYPE, Metrics
from alsoliked.server.replies import ERRORS, UNKNOWN_ITEMS, reply, to_error
from alsoliked.server.served import Served

User = Annotated[questions.PathId, Path(description="A user's id, percent-encoded.")]
Item = Annotated[questions.PathId, Path(description="An item's id or title, percent-encoded.")]
ListOptions = Annotated[questions.ListOptions, Query()]

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": shapes.Problem, "description": "The request is refused; `detail` says why."},
    503: {"model": shapes.Problem, "description": "The event database cannot be used."},
}
_LEFT_OUT = {
    "description": "A JSON array of the first items of `history` and `only` that the model does not know.",
    "schema": {"type": "string"},
}
_LIST: dict[str, Any] = {
    "response_model": list[shapes.Recommendation],
    "responses": {200: {"headers": {UNKNOWN_ITEMS: _LEFT_OUT}}},
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def build_app(desk: Desk, metrics: Metrics, needs_key: bool) -> FastAPI:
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
    _add_questions(app, desk, metrics)
    _add_operations(app, desk, metrics)
    _add_page(app)
    if needs_key:
        _declare_key(app.openapi())
    return app


def _add_questions(app: FastAPI, desk: Desk, metrics: Metrics) -> None:
    # First, or the routes below would take the explanation of an item called "similar".
    @app.get("/v1/users/{id:path}/explanations/{item:path}", response_model=shapes.Explanation)
    async def explain(id: User, item: Item) -> Response:
        """The score that the user's list gives an item, and its reasons. Other users are never named."""
        return await desk.answer(answers.explanation, id, item)

    @app.get("/v1/users/{id:path}/recommendations", **_LIST)
    async def recommend_for_user(id: User, options: ListOptions) -> Response:
        """A user's list, with their latest events folded in. An unknown user gets the popular items."""

        def job(served: Served) -> Response:
            found = answers.for_user(served, id, options)
            return reply(found, answers.unknown_among(served, options.only or []))

        return await desk.work(job)

    desk.usual_route = app.routes[-1]

    @app.post("/v1/recommendations", **_LIST)
    async def recommend_for_history(body: questions.Visitor, query: ListOptions) -> Response:
        """A list for a basket or some ratings; nothing is stored. Options go in the body or the query."""
        visitor = _with_options(body, query)

        def job(served: Served) -> Response:
            named = [item for item, _, _ in visitor.entries()] + (visitor.only or [])
            return reply(answers.for_visitor(served, visitor), answers.unknown_among(served, named))

        return await desk.work(job)

    @app.get("/v1/items/{id:path}/similar", response_model=list[shapes.SimilarItem])
    async def similar_items(id: Item, options: Annotated[questions.ItemFilters, Query()]) -> Response:
        """The items most like this one."""
        return await desk.answer(answers.similar_items, id, options)

    @app.get("/v1/users/{id:path}/similar", response_model=list[shapes.SimilarUser])
    async def similar_users(id: User, options: Annotated[questions.UserFilters, Query()]) -> Response:
        """The users most like this one, by what the model has learnt."""
        return await desk.answer(answers.similar_users, id, options)

    @app.get("/v1/users/{id:path}/history", response_model=shapes.UserHistory)
    async def history(id: User, options: Annotated[questions.Counted, Query()]) -> Response:
        """What a user's list is made from, the latest first."""
        return await desk.answer(answers.history, id, options.n)

    @app.get("/v1/items", response_model=list[shapes.Item])
    async def search_items(search: Annotated[questions.Search, Query()]) -> Response:
        """Items whose title holds every word of `q`, with their catalogue columns."""
        return await desk.answer(answers.items, search)

    @app.post("/v1/predictions", response_model=list[shapes.Prediction])
    async def predict(pairs: Annotated[questions.Pairs, Body()]) -> Response:
        """The rating that each user would give each item, in the order asked."""
        return await desk.answer(answers.predictions, pairs)

    @app.post("/v1/events", response_model=shapes.Receipt)
    async def store_events(events: Annotated[questions.NewEvents, Body()]) -> Response:
        """Store a batch of events, whole or not at all. They are on disk when the answer comes."""
        receipt = await desk.work(lambda served: answers.store(served, events), writes=True)
        metrics.totals["events_stored"] += receipt["stored"]
        return reply(receipt)


def _with_options(body: questions.Visitor, query: questions.ListOptions) -> questions.Visitor:
    given = query.model_dump(exclude_defaults=True)
    if twice := sorted(given.keys() & body.model_fields_set):
        raise HTTPException(422, f"{twice[0]} is in both the query and the body; give it once")
    visitor = body.model_copy(update=given)
    try:
        questions.ListOptions(n=visitor.n, explain=visitor.explain)
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("query",)} for fault in error.errors()]) from error
    return visitor


def _add_operations(app: FastAPI, desk: Desk, metrics: Metrics) -> None:
    @app.get("/v1/model", response_model=shapes.Card)
    async def describe_model() -> Response:
        """The model that is being served."""
        return reply(desk.current.served.card)

    @app.get("/healthz", response_model=shapes.Health)
    async def health() -> Response:
        """The server takes no connection until its model is warm, so any answer means ready."""
        return reply(shapes.Health(status="ready"))

    @app.get("/metrics", responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}})
    async def prometheus_metrics() -> PlainTextResponse:
        """Counts and timings, in Prometheus's text format."""
        return PlainTextResponse(metrics.text(desk.current.served.card), media_type=MEDIA_TYPE)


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
