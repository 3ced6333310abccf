"""The Responses routes: those of a dialect, and the conversations that it keeps."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.errors import ApiError, too_large
from ferrule.core.events import Event, Finish
from ferrule.dialects.responses.decode import Turn, decode, read_request
from ferrule.dialects.responses.encode import ResponsesExchange
from ferrule.dialects.responses.ids import owner_prefix
from ferrule.dialects.responses.items import REFERENCE, read_items
from ferrule.dialects.responses.paging import page
from ferrule.dialects.responses.types import Item
from ferrule.dialects.wire import encode, parse
from ferrule.server.answering import Answer
from ferrule.server.http import (
    Ignoring,
    authenticate,
    can_search,
    count_reply,
    json_reply,
    read_body,
    record,
    services,
)
from ferrule.store.keys import Caller
from ferrule.store.responses import Items, Stored

T = TypeVar("T")

_DAY = 86_400
_QUICK_BYTES = 256 * 2**10


class _Conversation:
    """One request's items, and the stored ones that it builds on."""

    def __init__(self, http: Http, caller: Caller) -> None:
        self._http = http
        self._account = caller.account
        self._responses = services(http).store.responses
        self._limits = services(http).config.limits
        self._earlier: list[Item] = []
        self._own: list[Item] = []
        self._recalled: dict[str, Item] = {}
        self._size = 0

    async def read(self) -> Turn:
        body = await read_body(self._http)
        self._grow(len(body))
        sent = read_request(body)
        for item in await self._work(lambda: read_items(sent.input, record(self._http).id)):
            self._own.append(await self._recall(item.id or "") if item.type == REFERENCE else item)
        if sent.previous_response_id:
            await self._continue(sent.previous_response_id)
        items, searches = self._earlier + self._own, can_search(self._http)
        return await self._work(lambda: decode(sent, items, searches))

    async def save(self, exchange: ResponsesExchange, previous: str | None) -> None:
        expires = time.time() + self._limits.stored_response_days * _DAY
        items = Items(encode(self._own), encode(exchange.output))
        new = Stored(exchange.id, previous or None, expires, items, encode(exchange.result))
        most = self._limits.stored_response_bytes
        if not await self._responses.save(self._account, new, most):
            # The previous response was removed while the model spoke.
            new.previous, items.input = None, encode(self._earlier + self._own)
            await self._responses.save(self._account, new, most)

    async def _continue(self, id: str) -> None:
        if not (turns := await self._responses.conversation(self._account, id)):
            message = f"Previous response with id '{id}' not found."
            raise ApiError(400, message, "previous_response_not_found", "previous_response_id")
        self._grow(sum(len(turn.input) + len(turn.output) for turn in turns))
        self._earlier = _items(turns)

    async def _recall(self, id: str) -> Item:
        if id not in self._recalled and (prefix := owner_prefix(id)):
            turns = await self._responses.starting_with(self._account, prefix)
            self._recalled |= {item.id or "": item for item in _items(turns)}
        if id not in self._recalled:
            raise ApiError(404, f"Item with id '{id}' not found.", param="input")
        self._grow(len(encode(self._recalled[id])))
        return self._recalled[id]

    async def _work(self, work: Callable[[], T]) -> T:
        """Going through a large conversation item by item would stall the other requests."""
        return await asyncio.to_thread(work) if self._size > _QUICK_BYTES else work()

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > (most := self._limits.body_bytes):
            raise too_large(f"The conversation is larger than {most} bytes", "body_bytes")


async def create(http: Http) -> Response:
    caller, noted = await authenticate(http), record(http)
    conversation = _Conversation(http, caller)
    turn = await conversation.read()
    exchange = ResponsesExchange(turn, noted.id)

    async def recorded() -> AsyncGenerator[Event, None]:
        async with aclosing(services(http).pipeline.answer(turn.request, caller, noted)) as events:
            async for event in events:
                exchange.record(event)
                if isinstance(event, Finish) and turn.stored:
                    await conversation.save(exchange, turn.sent.previous_response_id)
                yield event

    answer = Answer(exchange, recorded())
    return Ignoring(turn.toolbox.ignored, answer) if turn.toolbox.ignored else answer


async def count(http: Http) -> Response:
    caller = await authenticate(http)
    turn = await _Conversation(http, caller).read()
    prompt = await services(http).pipeline.count(turn.request, caller)
    return count_reply(prompt, object="response.input_tokens")


async def retrieve(http: Http) -> Response:
    caller, id = await authenticate(http), http.path_params["id"]
    if (body := await services(http).store.responses.body(caller.account, id)) is None:
        raise _not_found(id)
    return Response(body, media_type="application/json")


async def delete(http: Http) -> Response:
    caller, id = await authenticate(http), http.path_params["id"]
    if not await services(http).store.responses.delete(caller.account, id):
        raise _not_found(id)
    return json_reply({"id": id, "object": "response.deleted", "deleted": True})


async def input_items(http: Http) -> Response:
    caller, id = await authenticate(http), http.path_params["id"]
    if not (turns := await services(http).store.responses.conversation(caller.account, id)):
        raise _not_found(id)
    items = _items(turns[:-1]) + parse(turns[-1].input, list[Item])
    return json_reply(page(items, http.query_params))


def _items(turns: list[Items]) -> list[Item]:
    arrays = (array for turn in turns for array in (turn.input, turn.output))
    return [item for array in arrays for item in parse(array, list[Item])]


def _not_found(id: str) -> ApiError:
    return ApiError(404, f"Response with id '{id}' not found.")


ROUTES = [
    Route("/v1/responses", create, methods=["POST"]),
    Route("/v1/responses/input_tokens", count, methods=["POST"]),
    Route("/v1/responses/{id}", retrieve, methods=["GET"]),
    Route("/v1/responses/{id}", delete, methods=["DELETE"]),
    Route("/v1/responses/{id}/input_items", input_items, methods=["GET"]),
]
