"""The console's files. It is a client like any other, and may load nothing from elsewhere."""

from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.errors import ApiError

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_OWN = "; ".join(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect"))
_NONE = "; ".join(
    f"{r} 'none'" for r in ("default-src", "base-uri", "form-action", "frame-ancestors")
)
_HEADERS = {
    "content-security-policy": f"{_NONE}; {_OWN}; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    found = (path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES)
    return {path.name: (path.read_bytes(), _TYPES[path.suffix]) for path in found}


async def console(http: Request) -> Response:
    if (name := http.path_params.get("name", "index.html")) not in _files():
        raise ApiError(404, "The console has no such file")
    content, kind = _files()[name]
    return Response(content, headers=_HEADERS, media_type=kind)


ROUTES = [Route("/", console), Route("/console/{name}", console)]
