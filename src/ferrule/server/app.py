"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import Message, Receive, Scope, Send

from ferrule.core.backend import Backend
from ferrule.core.errors import ApiError
from ferrule.core.request import new_id
from ferrule.server import inference, information, responses
from ferrule.server.answering import as_api_error
from ferrule.server.http import json_reply
from ferrule.server.services import Settings, open_services


class App:
    """Routes a request, stamps its id on the reply, and words whatever goes wrong."""

    def __init__(self, settings: Settings, backends: dict[str, Backend]) -> None:
        @asynccontextmanager
        async def lifespan(_: Any) -> AsyncIterator[dict[str, Any]]:
            async with open_services(settings, backends) as services:
                yield {"services": services}

        routes = [*inference.ROUTES, *responses.ROUTES, *information.ROUTES]
        self._router = Router(routes, redirect_slashes=False, lifespan=lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._router(scope, receive, send)
        scope["app"] = self  # With this, the router raises its 404 and 405.
        scope["request_id"] = new_id()
        stamp = scope["request_id"].encode()

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                ids = (b"x-request-id", stamp), (b"request-id", stamp)
                message["headers"] = [*message["headers"], *ids]
            await send(message)

        try:
            return await self._router(scope, receive, stamped)
        except ClientDisconnect:
            return None
        except HTTPException as refusal:
            message = f"{refusal.detail}: {scope['method']} {scope['path']}"
            error = ApiError(refusal.status_code, message, headers=dict(refusal.headers or {}))
        except Exception as failure:
            error = as_api_error(failure)
        marker = {"type": "error"} if scope["path"].startswith("/v1/messages") else {}
        reply = json_reply({**marker, "error": error.body()}, error.status, error.headers)
        return await reply(scope, receive, stamped)
