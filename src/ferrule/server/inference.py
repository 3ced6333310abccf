"""The routes that run a model."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.dialects.chat.decode import decode as decode_chat
from ferrule.dialects.chat.encode import ChatExchange
from ferrule.server.answering import Answer
from ferrule.server.http import authenticate, read_body, request_id, services


async def chat(http: Request) -> Response:
    caller = await authenticate(http)
    exchange = ChatExchange(decode_chat(await read_body(http)), request_id(http))
    return Answer(
        exchange, services(http).pipeline.answer(exchange.request, caller, request_id(http))
    )


ROUTES = [Route("/v1/chat/completions", chat, methods=["POST"])]
