"""One request to an upstream: its size, and each attempt at it."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import aiohttp
import msgspec
from msgspec import Raw
from msgspec.structs import replace

from ferrule.core.backend import Job, Prompt, Shape, Violation
from ferrule.core.errors import ApiError
from ferrule.core.events import Event, Started
from ferrule.upstream import body
from ferrule.upstream.chunks import Frames, bad_reply
from ferrule.upstream.errors import MisplacedSystem, upstream_error
from ferrule.upstream.pool import ranked
from ferrule.upstream.reader import CHARACTERS_PER_TOKEN, Reader
from ferrule.upstream.remote import Remote
from ferrule.upstream.replica import BROKEN, Replica

log = logging.getLogger(__name__)

_encode = msgspec.json.encode

_TOOLS_PREAMBLE = 400
_IMAGE_USUALLY, _IMAGE_AT_MOST = 1000, 6000
_MOST_PREAMBLE = 2048
_AFFINITY = 512


class UpstreamPrompt(Prompt):
    def __init__(self, remote: Remote, job: Job, salt: str) -> None:
        self._remote = remote
        self._job = job
        self._salt = salt
        self._profile = remote.profile
        self._as_answer = body.tool_as_answer(job.request, remote.config, self._profile)
        self._demoted = not remote.takes_later_system
        self._fields = self._write(None)
        self._exact: int | None = None
        self._images = [image for m in job.request.messages for image in m.attachments]
        self._size = len(self._fields["messages"]) - sum(len(image.url) for image in self._images)
        # A token is at least a byte, and each turn's JSON is longer than its markers in tokens.
        tools = len(self._fields.get("tools", b""))
        self._bound = self._size + len(self._images) * _IMAGE_AT_MOST
        self._bound += tools and 2 * tools + _TOOLS_PREAMBLE
        self._estimate = (self._size + tools) // CHARACTERS_PER_TOKEN
        self._estimate += len(self._images) * _IMAGE_USUALLY

    @property
    def tokens(self) -> int:
        return self._exact or self._estimate

    @property
    def most(self) -> int:
        return self._exact or self._bound + self._remote.preamble

    @property
    def obeys(self) -> bool:
        return False

    def trusted_with(self, shapes: list[Shape]) -> bool:
        if not self._job.request.format or self._job.request.tool_choice == "required":
            return True
        return self._remote.config.response_format == "json_schema" and not self._job.arguments

    async def measure(self) -> None:
        remote = self._remote
        if self._exact is None and remote.tokenizer and not self._images:
            self._exact = await remote.tokenizer.prompt(_encode(self._fields))
        if self._exact is None and not self._images:
            self._exact = await remote.counter.count(self._replicas()[0], self._fields)

    async def generate(
        self, limit: int, violation: Violation | None
    ) -> AsyncGenerator[Event, None]:
        """Until a replica has begun to answer, its failure passes the request to the next."""
        untried, begun = list(self._replicas()), False
        untried *= 2 if len(untried) == 1 else 1
        while True:
            replica, reused = untried.pop(0), False
            replica.load += 1
            try:
                async with aclosing(self._attempt(replica, limit, violation)) as batches:
                    async for batch in batches:
                        if not begun:
                            begun = True
                            yield Started()
                        for event in batch:
                            yield event
                return
            except ApiError as error:
                failure = error
            except BROKEN as error:
                failure, reused = _broken(error, replica), not isinstance(error, TimeoutError)
            finally:
                replica.load -= 1
            if not begun and isinstance(failure, MisplacedSystem) and self._demote_system():
                untried.insert(0, replica)
                continue
            if failure.status != 400:
                log.warning("%s (%s)", failure.message, replica.url)
            # A lone replica is asked again only if the connection broke, as an idle one may.
            again = untried and (reused or untried[0] is not replica)
            if begun or failure.status == 400 or not again:
                raise failure

    async def _attempt(
        self, replica: Replica, limit: int, violation: Violation | None
    ) -> AsyncGenerator[list[Event], None]:
        remote, request = self._remote, self._job.request
        sent = self._body(limit, violation)
        reader = Reader(request, self.tokens, limit, self._as_answer, bool(remote.config.reasoning))
        async with await replica.send("chat/completions", sent, remote.timeout) as reply:
            if reply.status != 200:
                raise upstream_error(reply.status, await reply.content.read(2**16), sent, replica)
            frames = Frames(reply.content_type != "application/json")
            while not (frames.done or reader.cut):
                chunks = frames.feed(await reply.content.readany())
                for place, (chunk, text) in enumerate(chunks):
                    if chunk.error or chunk.object == "error":
                        if place:
                            yield reader.events()
                        raise upstream_error(None, text, sent, replica)
                    reader.take(chunk)
                if not violation and (read := reader.counts.prompt_tokens):
                    self._learn(read)
                if chunks:
                    yield reader.events()
            if not (reader.cut or reply.content.is_eof()):
                await _finish_reading(reply)
        if not reader.counts.prompt_tokens and not violation:
            await self.measure()
            reader.counts.prompt_tokens = self._exact
        recount = remote.tokenizer if not reader.counted else None
        yield reader.finish(recount.text("".join(reader.said)) if recount else None)

    def _learn(self, tokens: int) -> None:
        remote = self._remote
        remote.preamble = max(remote.preamble, min(tokens - self._bound, _MOST_PREAMBLE))
        self._exact = max(tokens, 1)

    def _demote_system(self) -> bool:
        """Some templates refuse a system turn that is not the first. It becomes the user's."""
        if self._demoted or not any(m.role == "system" for m in self._job.request.messages[1:]):
            return False
        self._remote.takes_later_system, self._demoted = False, True
        self._fields = self._write(None)
        return True

    def _replicas(self) -> list[Replica]:
        """A conversation's opening stays the same from turn to turn."""
        messages = self._job.request.messages
        first = next((m for m in messages if m.role == "user"), messages[0])
        prefix = self._salt + messages[0].text[:_AFFINITY] + first.text[:_AFFINITY]
        return ranked(self._remote.replicas, prefix.encode())

    def _write(self, violation: Violation | None) -> body.Json:
        remote, job = self._remote, self._job
        messages = body.conversation(job, self._as_answer, violation)
        if self._demoted:
            messages[1:] = (
                replace(m, role="user") if m.role == "system" else m for m in messages[1:]
            )
        fields = body.options(job.request, remote.config, self._profile)
        fields |= body.constraints(job, self._as_answer, violation)
        fields["model"] = remote.name
        fields["messages"] = Raw(remote.shield.json(_encode(body.turns(messages))))
        if "tool_choice" in fields:
            tools = _encode(body.tools(job.request.callable_tools))
            fields["tools"] = Raw(remote.shield.json(tools))
        return fields

    def _body(self, limit: int, violation: Violation | None) -> bytes:
        usage = {"include_usage": True}
        usage |= {"continuous_usage_stats": True} if self._profile.running_usage else {}
        fields = self._write(violation) if violation else self._fields
        fields = fields | {"max_tokens": limit, "stream": True, "stream_options": usage}
        fields["cache_salt"] = self._salt
        for name in self._remote.config.omit:
            fields.pop(name, None)
        return _encode(fields)


async def _finish_reading(reply: aiohttp.ClientResponse) -> None:
    """The connection can be used again only once the reply's last bytes have come."""
    with suppress(*BROKEN):
        async with asyncio.timeout(0.05):
            await reply.content.readany()


def _broken(error: Exception, replica: Replica) -> ApiError:
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        replica.mark(False)
        return bad_reply("cannot be reached")
    if isinstance(error, TimeoutError):
        return ApiError(504, "The upstream did not answer in time")
    return bad_reply("broke the connection")
