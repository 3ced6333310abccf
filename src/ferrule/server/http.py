"""What every route needs: its services, its caller, its body and a JSON reply."""

from collections.abc import Mapping
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from ferrule.core.errors import too_large
from ferrule.dialects.wire import encode
from ferrule.server.nesting import check_nesting
from ferrule.server.services import Services
from ferrule.store.keys import Caller


def services(http: Request) -> Services:
    return cast(Services, http.scope["state"]["services"])


def request_id(http: Request) -> str:
    return cast(str, http.scope["request_id"])


async def authenticate(http: Request) -> Caller:
    scheme, _, bearer = http.headers.get("authorization", "").partition(" ")
    key = http.headers.get("x-api-key") or (bearer if scheme.lower() == "bearer" else "")
    return await services(http).store.keys.authenticate(key.strip())


async def read_body(http: Request) -> bytes:
    limits = services(http).config.limits
    size, chunks = 0, []
    async for chunk in http.stream():
        size += len(chunk)
        if size > limits.body_bytes:
            raise too_large(f"The body is larger than {limits.body_bytes} bytes", "body_bytes")
        chunks.append(chunk)
    body = b"".join(chunks).removeprefix(b"\xef\xbb\xbf")
    await check_nesting(body, limits.json_depth)
    return body


def json_reply(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(content), status, headers, "application/json")
