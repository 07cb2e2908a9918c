"""The OpenAPI document. pydantic makes its schemas from the annotations of the declared routes."""

from functools import cache
from inspect import getdoc
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import WithDefaultSchema

from alsoliked import __version__
from alsoliked.model.results.records import RECOMMENDATIONS
from alsoliked.server.access import Access
from alsoliked.server.replies import UNKNOWN_ITEMS, UNMATCHED_CONDITIONS, Reply
from alsoliked.server.routing import ROUTES, Route
from alsoliked.server.schemas.responses import Problem, rows_of

Json = dict[str, Any]

_SUMMARY = "Recommendations from one model, kept current by the events that are posted to it."
_PROBLEMS = {
    "4XX": "The request is refused; `detail` says why.",
    "503": "The server is overloaded, or cannot use the event database.",
}
_UNKNOWN_ITEMS = {
    "description": "A JSON array of the first items of `history` and `only` that the model does not know.",
    "schema": {"type": "string"},
}
_UNMATCHED_CONDITIONS = {
    "description": "A JSON array of the conditions of `where` and `boost` that match no item.",
    "schema": {"type": "string"},
}
_KEYS = {
    "key": {"type": "http", "scheme": "bearer", "description": "The secret key."},
    "public_key": {"type": "http", "scheme": "bearer", "description": "The key that may stand in a page."},
    "user_token": {"type": "http", "scheme": "bearer", "description": "The signed token of one user."},
}
_SECURITY: dict[Access, list[Json]] = {
    Access.OPEN: [],
    Access.PUBLIC: [{name: []} for name in _KEYS],
    Access.USER: [{"key": []}, {"user_token": []}],
}


@cache
def schema(needs_key: bool) -> Json:
    """The document, of every route that has a docstring. With `needs_key`, it says which key opens each."""
    schemas, paths = _Schemas(), dict[str, Json]()
    for route in ROUTES:
        if getdoc(route.handler):
            operation = paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
            if needs_key and route.access in _SECURITY:
                operation["security"] = _SECURITY[route.access]
    document: Json = {
        "openapi": "3.1.0",
        "info": {"title": "alsoliked", "summary": _SUMMARY, "version": __version__},
        "paths": paths,
        "components": {"schemas": dict(sorted(schemas.components.items()))},
    }
    if needs_key:
        document["components"]["securitySchemes"] = _KEYS
        document["security"] = [{"key": []}]
    return document


class _Schemas:
    """Makes JSON schemas, and collects the named types to which they refer in `components`."""

    def __init__(self) -> None:
        self.components: Json = {}

    def of(self, hint: Any) -> Json:
        # As the element of a list, a named type is a reference, and is not spelled out in place.
        of_list = TypeAdapter(list[hint]).json_schema(
            ref_template="#/components/schemas/{model}", schema_generator=_WithoutNullDefaults
        )
        self.components |= of_list.get("$defs", {})
        return of_list["items"]  # type: ignore[no-any-return]

    def content(self, hint: Any) -> Json:
        """The `content` of a request or response whose body is JSON of the type `hint`."""
        return {"application/json": {"schema": self.of(hint)}}


class _WithoutNullDefaults(GenerateJsonSchema):
    """A generated client would send such a default, and a query has no way to spell null."""

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if (key, value) != ("default", None)}


def _operation(route: Route, schemas: _Schemas) -> Json:
    name = route.handler.__name__
    operation: Json = {
        "summary": name.replace("_", " ").title(),
        "description": getdoc(route.handler),
        "operationId": name,
    }
    parameters = [_parameter(id, "path", schemas.of(route.parameters[id])) for id in route.pattern.groupindex]
    if options := route.parameters.get("options"):
        fields = options.model_json_schema(schema_generator=_WithoutNullDefaults)["properties"]
        parameters += [_parameter(field, "query", schema) for field, schema in fields.items()]
    if parameters:
        operation["parameters"] = parameters
    if body := route.parameters.get("body"):
        operation["requestBody"] = {"required": True, "content": schemas.content(body)}
    operation["responses"] = {"200": _success(route, schemas)}
    for status, description in _PROBLEMS.items():
        operation["responses"][status] = {"description": description, "content": schemas.content(Problem)}
    return operation


def _parameter(name: str, place: str, schema: Json) -> Json:
    described = {"description": schema["description"]} if "description" in schema else {}
    return {"name": name, "in": place, "required": place == "path", "schema": schema, **described}


def _success(route: Route, schemas: _Schemas) -> Json:
    is_text = route.answer is Reply
    response: Json = {
        "description": "Successful Response",
        "content": {"text/plain": {"schema": {"type": "string"}}}
        if is_text
        else schemas.content(route.answer),
    }
    headers = {}
    if route.answer == rows_of(RECOMMENDATIONS):
        headers[UNKNOWN_ITEMS] = _UNKNOWN_ITEMS
    if "options" in route.parameters and "where" in route.parameters["options"].model_fields:
        headers[UNMATCHED_CONDITIONS] = _UNMATCHED_CONDITIONS
    return response | {"headers": headers} if headers else response
