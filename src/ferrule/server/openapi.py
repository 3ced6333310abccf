"""An OpenAPI document, made from the routes and the types that their bodies are read into."""

from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.dialects.chat.types import ChatRequest
from ferrule.dialects.messages.types import MessagesRequest
from ferrule.dialects.responses.paging import PageQuery
from ferrule.dialects.responses.types import ResponsesRequest
from ferrule.server import admin, inference, information, responses, usage
from ferrule.server.http import json_reply
from ferrule.store.accounts import NewAccount, Terms, TopUp

API = [
    route for module in (inference, responses, information, usage, admin) for route in module.ROUTES
]


class _Operation(NamedTuple):
    summary: str
    body: type | None = None
    query: type | None = None


_OPERATIONS = {
    "POST /v1/chat/completions": _Operation("Answer, as OpenAI's Chat Completions", ChatRequest),
    "POST /v1/chat/completions/count_tokens": _Operation("Count a prompt's tokens", ChatRequest),
    "POST /v1/messages": _Operation("Answer, as Anthropic's Messages", MessagesRequest),
    "POST /v1/messages/count_tokens": _Operation("Count a prompt's tokens", MessagesRequest),
    "POST /v1/responses": _Operation("Answer, as OpenAI's Responses", ResponsesRequest),
    "POST /v1/responses/input_tokens": _Operation("Count a prompt's tokens", ResponsesRequest),
    "GET /v1/responses/{id}": _Operation("A stored response"),
    "DELETE /v1/responses/{id}": _Operation("Delete a stored response"),
    "GET /v1/responses/{id}/input_items": _Operation("Its input items", query=PageQuery),
    "GET /v1/models": _Operation("The models that the key may use"),
    "GET /v1/models/{id}": _Operation("One model"),
    "GET /v1/balance": _Operation("What can be spent, and what is held"),
    "GET /v1/account": _Operation("The balance, the plan and the limits"),
    "GET /v1/usage": _Operation("Requests and daily totals", query=usage.UsageQuery),
    "POST /v1/schemas/check": _Operation("What is enforced when", information.SchemaQuestion),
    "GET /health": _Operation("200 once the default model can answer"),
    "GET /admin/accounts": _Operation("Every account"),
    "POST /admin/accounts": _Operation("Make an account", NewAccount),
    "GET /admin/accounts/{name}": _Operation("One account"),
    "PATCH /admin/accounts/{name}": _Operation("Change its plan or limits, or suspend it", Terms),
    "POST /admin/accounts/{name}/topups": _Operation("Add to its balance", TopUp),
    "POST /admin/accounts/{name}/keys": _Operation("Make a key, shown once", admin.NewKey),
    "GET /admin/keys": _Operation("The keys' ids"),
    "DELETE /admin/keys/{id}": _Operation("Revoke a key"),
    "GET /admin/plans": _Operation("The plans"),
    "GET /admin/usage": _Operation("The usage of all accounts", query=usage.UsageQuery),
    "GET /admin/models": _Operation("Each model's state, queue and cache hit rate"),
    "GET /metrics": _Operation("Prometheus metrics"),
}
_REPLIES = {
    "2XX": {"description": "The reply; server-sent events if `stream` is true"},
    "default": {"description": "An `error` with its `type`, `message`, `param` and `code`"},
}
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}


@cache
def document() -> dict[str, Any]:
    types = [operation.body for operation in _OPERATIONS.values() if operation.body]
    refs, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    bodies = dict(zip(types, refs, strict=True))
    paths: dict[str, Any] = {}
    for route in API:
        [method] = (route.methods or set()) - {"HEAD"}
        operation = _OPERATIONS[f"{method} {route.path_format}"]
        entry = {"summary": operation.summary, "responses": _REPLIES}
        described: dict[str, Any] = entry | {"parameters": _parameters(route, operation.query)}
        if operation.body:
            content = {"application/json": {"schema": bodies[operation.body]}}
            described["requestBody"] = {"required": True, "content": content}
        if route.path == "/health":
            described["security"] = []
        paths.setdefault(route.path_format, {})[method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ferrule", "version": version("ferrule")},
        "security": [{name: []} for name in _KEYS],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": _KEYS},
    }


def _parameters(route: Route, query: type | None) -> list[dict[str, Any]]:
    in_path = {"in": "path", "required": True, "schema": {"type": "string"}}
    found = [in_path | {"name": name} for name in route.param_convertors]
    if query:
        fields = msgspec.json.schema(query)["$defs"][query.__name__]["properties"]
        found += ({"name": name, "in": "query", "schema": kind} for name, kind in fields.items())
    return found


async def openapi(_: Request) -> Response:
    return json_reply(document())


ROUTES = [Route("/openapi.json", openapi)]
