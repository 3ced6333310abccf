"""Asking SearXNG or Brave. What they return is untrusted text."""

import html
import logging
import os
from urllib.parse import urlsplit

import aiohttp
import msgspec
from msgspec import Struct

from ferrule.config import SearchConfig
from ferrule.core.events import SearchFailure, Source
from ferrule.core.request import Search

log = logging.getLogger(__name__)

_BRAVE = "https://api.search.brave.com"
_BRAVE_MOST = 20
_QUERY_CHARACTERS, _QUERY_WORDS = 400, 50
_REPLY_BYTES = 4 * 2**20
_URL, _TITLE, _TEXT = 2000, 200, 600


class _Result(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None


class _Listing(Struct):
    results: list[_Result] = []


class _SearxngReply(Struct):
    results: list[_Result]
    unresponsive_engines: list[object] = []


class _BraveReply(Struct):
    web: _Listing | None = None


async def search(config: SearchConfig, query: str, asked: Search) -> list[Source] | SearchFailure:
    if not query.strip():
        return "invalid_tool_input"
    if len(asked.allowed_domains) == 1:
        query = f"{query} site:{asked.allowed_domains[0]}"
    if len(query) > _QUERY_CHARACTERS or len(query.split()) > _QUERY_WORDS:
        return "query_too_long"
    try:
        results = await (_brave if config.provider == "brave" else _searxng)(config, query)
    except aiohttp.ClientResponseError as error:
        hint = " Is `json` among its search.formats?" * (config.provider == "searxng")
        log.warning(
            "%s answered %s.%s", config.provider, error.status, hint * (error.status == 403)
        )
        return "too_many_requests" if error.status == 429 else "unavailable"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # The error's own words could hold the query.
        log.warning("%s failed: %s", config.provider, type(error).__name__)
        return "unavailable"
    sources = {r.url: _source(r.url, r) for r in results if r.url and _is_wanted(r.url, asked)}
    return list(sources.values())[: config.results]


async def _searxng(config: SearchConfig, query: str) -> list[_Result]:
    # A word that starts with one of these would choose engines, or redirect to another site.
    words = " ".join(word.lstrip("!:<") for word in query.split())
    body = await _get(config, "/search", {"q": words, "format": "json"}, {})
    reply = msgspec.json.decode(body, type=_SearxngReply)
    if reply.unresponsive_engines and not reply.results:
        raise ConnectionError
    return reply.results


async def _brave(config: SearchConfig, query: str) -> list[_Result]:
    fields = {"q": query, "count": str(_BRAVE_MOST), "text_decorations": "false"}
    key = {"x-subscription-token": os.environ.get(config.api_key_env or "", "")}
    body = await _get(config, "/res/v1/web/search", fields, key)
    return (msgspec.json.decode(body, type=_BraveReply).web or _Listing()).results


async def _get(
    config: SearchConfig, path: str, fields: dict[str, str], headers: dict[str, str]
) -> bytearray:
    url, body = (config.url or _BRAVE).rstrip("/").removesuffix(path) + path, bytearray()
    headers, timeout = headers | {"accept": "application/json"}, config.timeout_seconds
    async with (
        aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(timeout)) as session,
        session.get(url, params=fields, allow_redirects=False, raise_for_status=True) as reply,
    ):
        async for chunk in reply.content.iter_any():
            body += chunk
            if len(body) > _REPLY_BYTES:
                raise ValueError
    return body


def _is_wanted(url: str, asked: Search) -> bool:
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return False

    def within(domain: str) -> bool:
        host, _, path = domain.lower().partition("/")
        return f".{parts.hostname}".endswith(f".{host}") and parts.path[1:].startswith(path)

    plain = parts.scheme in ("http", "https") and len(url) <= _URL and url.isprintable()
    allowed = not asked.allowed_domains or any(map(within, asked.allowed_domains))
    return plain and allowed and not any(map(within, asked.blocked_domains))


def _source(url: str, result: _Result) -> Source:
    texts = result.title or url, result.content or result.description or ""
    title, text = (" ".join(html.unescape(text).split()) for text in texts)
    return Source(url, title[:_TITLE], text[:_TEXT])
