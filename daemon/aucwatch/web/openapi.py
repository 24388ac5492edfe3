"""A row of the table of routes, and the OpenAPI document that such a table makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from aucwatch.service.guards import Role, token_for
from aucwatch.web.replies import Handler, Refused

JSON = "application/json"
EVENT_TYPES = ("application/x-ndjson", JSON, "text/csv")
_EVENT_HEADERS = {
    "Idempotency-Key": "Send a retry with the same key. For a day, a repeated key applies nothing.",
    "Aucwatch-Fields": "`native` sets aside the config's `fields` and `time_format`.",
}
_FILLS = {
    **{name: f"The {name} of events that have none." for name in ("model", "version", "label", "time", "weight")},
    "replace": "`true` makes labels correct earlier ones.",
}
_KSERVE_QUERY = {
    "model": "The model, if the reply names none.",
    "version": "The version, if the reply names none.",
    "output": "The output that holds the scores.",
    "column": "The column of that output.",
    "predicted": "The output that holds the predicted class.",
    "component": "`transformer` reads the transformer's reply, and not the predictor's.",
    "id_from": "The header that holds the id, or `body`. Several may be listed, with commas between.",
}

_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, with the token as the password."},
    "url": {"type": "apiKey", "in": "query", "name": "token"},
}
_TOKEN_REFUSALS = {401: "The token or the client certificate is missing or wrong.", 403: "The token may not do this."}
_BODY_REFUSALS = {
    408: "The body came too slowly.",
    413: "The body is past `limits.body_bytes`.",
    415: "`Content-Encoding` is other than gzip.",
}


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role | None
    """What a token must allow, where tokens are configured. None: the route is open to all."""
    handler: Handler | None
    """None if the route is registered elsewhere."""
    summary: str
    query: Mapping[str, str] = field(default_factory=dict)
    """Each parameter, with its meaning."""
    required: Sequence[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Sequence[str] = ()
    """The content types that it takes."""
    answer: type[msgspec.Struct] | str = JSON
    """A struct that is sent as JSON, or a content type."""
    token_in_url: bool = False
    streamed: bool = False
    """Its answer is made as it is read, so there is no HEAD."""


def event_routes(events: Handler, kserve: Handler, receipt: type[msgspec.Struct]) -> list[Route]:
    """The rows that a daemon and a forwarder have in common."""
    post = partial(Route, "POST", answer=receipt)
    return [
        post("/v1/events", "write", events, "Take events.", _FILLS, headers=_EVENT_HEADERS, body=EVENT_TYPES),
        post("/v1/kserve", "write", kserve, "Take a model's reply.", _KSERVE_QUERY, body=[JSON], token_in_url=True),
    ]


def describe(routes: Sequence[Route], release: str) -> dict[str, Any]:
    answers = [route.answer for route in routes if not isinstance(route.answer, str)]
    structs: list[type[msgspec.Struct]] = list(dict.fromkeys([Refused, *answers]))
    references, schemas = msgspec.json.schema_components(structs, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(structs, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "aucwatch",
            "version": release,
            "description": "`x-role` is the token that a route needs, if the config has one. `admin` serves for all. "
            "A route that is `x-private` needs a token once the daemon has any.",
        },
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": _SCHEMES},
    }


def _operation(route: Route, schema_of: Mapping[type[msgspec.Struct], dict[str, Any]]) -> dict[str, Any]:
    token = token_for(route.role) if route.role else None
    schemes = ["bearer", *["basic"] * (token == "read"), *["url"] * route.token_in_url] if token else []
    operation: dict[str, Any] = {
        "summary": route.summary,
        "x-role": token or "none",
        "x-private": route.role == "private",
        "security": [{}, *({scheme: []} for scheme in schemes)],
        "parameters": [
            {"name": name, "in": at, "description": text, "required": name in route.required}
            | {"schema": {"type": "string"}}
            for at, named in (("query", route.query), ("header", route.headers))
            for name, text in named.items()
        ],
        "responses": _responses(route, schema_of),
    }
    if route.body:
        operation["requestBody"] = {"required": True, "content": {kind: {} for kind in route.body}}
    return operation


def _responses(route: Route, schema_of: Mapping[type[msgspec.Struct], dict[str, Any]]) -> dict[str, Any]:
    def response(text: str, schema: dict[str, Any], kind: str = JSON) -> dict[str, Any]:
        return {"description": text, "content": {kind: {"schema": schema}}}

    refused, answer = schema_of[Refused], route.answer
    refusals = {503: "Starting, stopping or out of room. Try again after `Retry-After`."}
    refusals |= (_TOKEN_REFUSALS if route.role else {}) | (_BODY_REFUSALS if route.body else {})
    responses = {status: response(text, refused) for status, text in refusals.items()}
    if isinstance(answer, str):
        responses[200] = response("Done.", {"type": "object"} if answer == JSON else {}, answer)
    else:
        responses[200] = response("Done.", schema_of[answer])
    if route.body and not isinstance(answer, str):
        responses[400] = response("Nothing could be used.", {"anyOf": [schema_of[answer], refused]})
    elif route.query:
        responses[400] = response("A parameter is wrong.", refused)
    return {str(status): responses[status] for status in sorted(responses)}
