"""A Chat Completions server that does what a test tells it to."""

import asyncio
import json
import threading
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

from tests.support.served import eventually, free_port
from tests.support.threads import in_thread

RESET = object()


class Refusal(NamedTuple):
    status: int
    body: dict


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def calls(*made):
    """One chunk with calls, each as (index, id, name, arguments)."""
    return delta(
        tool_calls=[
            {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
            for index, id, name, arguments in made
        ]
    )


def end(reason="stop", read=7, written=2, **more):
    chunk = {"choices": [{"index": 0, "delta": {}, "finish_reason": reason, **more}]}
    return chunk | (
        {"usage": {"prompt_tokens": read, "completion_tokens": written}} if read else {}
    )


class Upstream:
    """A script's steps are texts, chunks, bytes, `RESET`, a `Refusal` or an event to wait for."""

    def __init__(self, listed):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.listed = listed
        self.reset()

    def reset(self):
        self.will(["Hello", " there", end()])
        self.requests, self.keys = [], []
        self.running = self.counted = 0
        self.count = None

    def will(self, *scripts):
        """One script for each request; the last is repeated."""
        queue = list(scripts)
        self.script = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]

    async def serve(self, listening):
        app = web.Application(client_max_size=2**26)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/tokenize", self._tokenize)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port, backlog=4096).start()
        listening.set()
        try:
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _models(self, _):
        return web.json_response({"object": "list", "data": self.listed})

    async def _tokenize(self, _):
        self.counted += 1
        return web.json_response({"count": self.count}, status=200 if self.count else 404)

    async def _chat(self, http):
        self.requests.append(body := await http.json())
        self.keys.append(http.headers.get("authorization"))
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self.running += 1
        try:
            for step in [*self.script(body), b"data: [DONE]\n\n"]:
                if isinstance(step, Refusal):
                    return web.json_response(step.body, status=step.status)
                if step is RESET:
                    await asyncio.sleep(0.02)
                    http.transport.abort()
                    return reply
                await _play(step, http, reply)
        except ConnectionError:
            pass
        finally:
            self.running -= 1
        return reply


async def _play(step, http, reply):
    if isinstance(step, threading.Event):
        while not step.is_set():
            await asyncio.sleep(0.005)
    elif isinstance(step, float):
        await asyncio.sleep(step)
    else:
        step = delta(content=step) if isinstance(step, str) else step
        await reply.prepare(http)
        await reply.write(
            step if isinstance(step, bytes) else f"data: {json.dumps(step)}\n\n".encode()
        )


@contextmanager
def upstream_in_thread(listed=({"id": "remote", "max_model_len": 9000},)):
    upstream, listening = Upstream(list(listed)), threading.Event()
    with in_thread(upstream.serve(listening)):
        eventually(listening.is_set)
        yield upstream
