"""The OpenAPI schema, which FastAPI makes from the declared routes."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature, getdoc
from typing import Annotated, Any, get_origin

from fastapi import Body, FastAPI, Path, Query

from alsoliked import __version__
from alsoliked.server.access import Access
from alsoliked.server.replies import UNKNOWN_ITEMS, Reply
from alsoliked.server.responses import Problem, Recommendation
from alsoliked.server.routing import ROUTES, Route

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is refused; `detail` says why."},
    503: {"model": Problem, "description": "The server is overloaded, or cannot use the event database."},
}
_UNKNOWN_ITEMS = {
    "description": "A JSON array of the first items of `history` and `only` that the model does not know.",
    "schema": {"type": "string"},
}
_KEYS = {
    "key": {"type": "http", "scheme": "bearer", "description": "The secret key."},
    "public_key": {"type": "http", "scheme": "bearer", "description": "The key that may stand in a page."},
}


@cache
def schema(needs_key: bool) -> dict[str, Any]:
    """The schema of every route that has a docstring. With `needs_key`, it says which key opens each."""
    app = FastAPI(
        title="alsoliked",
        version=__version__,
        summary="Recommendations from one model, kept current by the events that are posted to it.",
        responses=_PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False},
    )
    security: dict[Access, dict[str, Any]] = {
        Access.OPEN: {"security": []},
        Access.PUBLIC: {"security": [{name: []} for name in _KEYS]},
    }
    for route in ROUTES:
        if description := getdoc(route.handler):
            app.add_api_route(
                route.path,
                _endpoint(route),
                methods=[route.method],
                name=route.handler.__name__,
                description=description,
                response_model=None if route.answer is Reply else route.answer,
                responses={200: _success(route)},
                openapi_extra=security.get(route.access) if needs_key else None,
            )
    document = app.openapi()
    if needs_key:
        document["components"]["securitySchemes"] = _KEYS
        document["security"] = [{"key": []}]
    return document


def _success(route: Route) -> dict[str, Any]:
    if route.answer is Reply:
        return {"content": {"text/plain": {"schema": {"type": "string"}}}}
    return {"headers": {UNKNOWN_ITEMS: _UNKNOWN_ITEMS}} if route.answer == list[Recommendation] else {}


def _endpoint(route: Route) -> Callable[..., None]:
    """A function with the route's parameters, marked as FastAPI expects. It is read and never called."""

    def endpoint() -> None: ...

    def marked(name: str, hint: Any) -> Any:
        if name in ("options", "body"):
            return Annotated[hint, Query() if name == "options" else Body()]
        described = hint.__metadata__[-1] if get_origin(hint) is Annotated else None
        return Annotated[str, Path(description=getattr(described, "description", None))]

    endpoint.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=marked(name, hint))
            for name, hint in route.parameters.items()
        ]
    )
    return endpoint
