"""The ASGI application."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import Message, Receive, Scope, Send

from ferrule.core.backend import Backend
from ferrule.core.errors import ApiError
from ferrule.core.record import Record
from ferrule.core.request import new_id
from ferrule.server import console, openapi
from ferrule.server.answering import as_api_error
from ferrule.server.http import json_reply
from ferrule.server.observation import observe
from ferrule.server.services import Services, open_services
from ferrule.server.settings import Settings, read_settings

_CLIENT_LEFT = 499


class App:
    """Routes a request, stamps its id on the reply, and words whatever goes wrong."""

    def __init__(
        self, settings: Settings, embedded: dict[str, Backend], file: Path | None = None
    ) -> None:
        """On SIGHUP the settings are read again from `file`."""

        @asynccontextmanager
        async def lifespan(_: Any) -> AsyncIterator[dict[str, Any]]:
            async with open_services(settings, embedded) as services:
                if file:
                    _reload_on_hangup(services, file)
                yield {"services": services}

        routes = [*openapi.API, *openapi.ROUTES, *console.ROUTES]
        self._router = Router(routes, redirect_slashes=False, lifespan=lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._router(scope, receive, send)
        scope["app"] = self  # With this, the router raises its 404 and 405.
        record = scope["record"] = Record(new_id(), scope["method"], round(time.time(), 3))
        stamp, began = record.id.encode(), time.monotonic()

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                ids = (b"x-request-id", stamp), (b"request-id", stamp)
                message["headers"], record.status = [*message["headers"], *ids], message["status"]
            await send(message)

        try:
            return await self._route(scope, receive, stamped)
        finally:
            record.route = scope["route"].path_format if "route" in scope else ""
            record.status = record.status or _CLIENT_LEFT
            record.seconds = round(time.monotonic() - began, 4)
            observe(record)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            return await self._router(scope, receive, send)
        except ClientDisconnect:
            return None
        except HTTPException as refusal:
            message = f"{refusal.detail}: {scope['method']} {scope['path']}"
            error = ApiError(refusal.status_code, message, headers=dict(refusal.headers or {}))
        except Exception as failure:
            error = as_api_error(failure, scope)
        marker = {"type": "error"} if scope["path"].startswith("/v1/messages") else {}
        reply = json_reply({**marker, "error": error.body()}, error.status, error.headers)
        return await reply(scope, receive, send)


def _reload_on_hangup(services: Services, file: Path) -> None:
    reloads: set[asyncio.Task[None]] = set()

    def reload() -> None:
        reloads.add(task := asyncio.create_task(services.configure(read_settings(file).config)))
        task.add_done_callback(reloads.discard)

    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)
