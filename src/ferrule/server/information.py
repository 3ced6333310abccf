"""The routes that tell a caller about the models, the balance and the server."""

from typing import Any

from msgspec import Raw, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.errors import overloaded
from ferrule.dialects.wire import parse
from ferrule.pipeline.catalogue import Model
from ferrule.server.http import authenticate, can_search, json_reply, read_body, services
from ferrule.store import views


async def models(http: Request) -> Response:
    caller = await authenticate(http)
    entries = [_entry(http, model) for model in services(http).pipeline.catalogue.open_to(caller)]
    ends = [entries[place]["id"] if entries else None for place in (0, -1)]
    page = {"has_more": False, "first_id": ends[0], "last_id": ends[1]}
    return json_reply({"object": "list", "data": entries, **page})


async def model(http: Request) -> Response:
    caller = await authenticate(http)
    found = services(http).pipeline.catalogue.resolve(http.path_params["id"], caller)
    return json_reply(_entry(http, found))


def _entry(http: Request, model: Model) -> dict[str, Any]:
    config, context = model.config, model.backend.context
    can = {
        "response_format": config.response_format != "none",
        "json_schema": config.response_format == "json_schema",
        "tools": config.tools,
        "reasoning": model.backend.reasons,
        "vision": model.backend.sees,
        "web_search": config.tools and can_search(http),
    }
    return {
        "id": model.id,
        "object": "model",
        "created": 0,
        "owned_by": "ferrule",
        "type": "model",
        "display_name": model.id,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "context_length": context,
        "max_input_tokens": context,
        "max_tokens": context,
        "price": config.price,
        "billing": config.billing,
        "capabilities": can | _anthropic_capabilities(can),
    }


def _anthropic_capabilities(can: dict[str, bool]) -> dict[str, Any]:
    """The same facts under the names that Anthropic's SDKs require."""
    no = {"supported": False}
    reasoning, search = {"supported": can["reasoning"]}, {"supported": can["web_search"]}
    modes = dict.fromkeys(["enabled", "adaptive"], reasoning)
    return {
        **dict.fromkeys(["async_tools", "batch", "citations", "code_execution"], no),
        "pdf_input": {"supported": True},
        "context_management": no,
        "effort": reasoning | dict.fromkeys(["low", "medium", "high", "xhigh", "max"], reasoning),
        "image_input": {"supported": can["vision"]},
        "server_tools": search | {"code_execution": no, "web_search": search},
        "structured_outputs": {"supported": can["json_schema"]},
        "thinking": reasoning
        | {"types": modes | {"between_tools": no, "disabled": {"supported": True}}},
    }


async def balance(http: Request) -> Response:
    caller = await authenticate(http)
    return json_reply(views.balance(await services(http).store.accounts.get(caller.account)))


async def account(http: Request) -> Response:
    caller, store = await authenticate(http), services(http).store
    return json_reply(views.summary(await store.accounts.get(caller.account), store.plans))


class SchemaQuestion(Struct):
    schema: Raw


async def check_schema(http: Request) -> Response:
    await authenticate(http)
    asked = parse(await read_body(http), SchemaQuestion)
    return json_reply(await services(http).pipeline.schemas.report(bytes(asked.schema)))


async def health(http: Request) -> Response:
    await services(http).store.database.lookup("SELECT 1")
    if not (await services(http).pipeline.catalogue.default.backend.status()).can_answer:
        raise overloaded("The default model cannot answer yet")
    return json_reply({"status": "ok"})


ROUTES = [
    Route("/v1/models", models),
    Route("/v1/models/{id:path}", model),
    Route("/v1/balance", balance),
    Route("/v1/account", account),
    Route("/v1/schemas/check", check_schema, methods=["POST"]),
    Route("/health", health),
]
