"""The routes that run a model, or count what it would read."""

from collections.abc import Callable

from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.request import Request
from ferrule.dialects.chat.decode import decode as decode_chat
from ferrule.dialects.chat.encode import ChatExchange
from ferrule.dialects.messages.decode import decode as decode_messages
from ferrule.dialects.messages.encode import MessagesExchange
from ferrule.dialects.wire import Exchange
from ferrule.server.answering import Answer
from ferrule.server.http import (
    Ignoring,
    authenticate,
    can_search,
    count_reply,
    read_body,
    record,
    services,
)

Decoder = Callable[[bytes, bool], tuple[Request, list[str]]]
"""Takes a body and whether the server can search. Also names the tools that it skipped."""


def answering(path: str, decode: Decoder, begin: Callable[[Request, str], Exchange]) -> Route:
    async def answer(http: Http) -> Response:
        caller, noted = await authenticate(http), record(http)
        request, skipped = decode(await read_body(http), can_search(http))
        events = services(http).pipeline.answer(request, caller, noted)
        reply = Answer(begin(request, noted.id), events)
        return Ignoring(skipped, reply) if skipped else reply

    return Route(path, answer, methods=["POST"])


def counting(path: str, decode: Decoder) -> Route:
    async def count(http: Http) -> Response:
        caller = await authenticate(http)
        request, _ = decode(await read_body(http), can_search(http))
        return count_reply(await services(http).pipeline.count(request, caller))

    return Route(path, count, methods=["POST"])


ROUTES = [
    answering("/v1/chat/completions", decode_chat, ChatExchange),
    counting("/v1/chat/completions/count_tokens", decode_chat),
    answering("/v1/messages", decode_messages, MessagesExchange),
    counting("/v1/messages/count_tokens", decode_messages),
]
