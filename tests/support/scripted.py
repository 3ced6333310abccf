"""A backend that says what a test tells it to."""

import asyncio
import threading

from ferrule.core.backend import Prompt, Status
from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Finish,
    Progress,
    Started,
    Text,
    Usage,
)
from ferrule.core.request import new_id


def call(name, *arguments):
    """The steps of one whole call."""
    return [CallStart(new_id(), name), *map(Arguments, arguments or ["{}"]), CallEnd()]


class ScriptedBackend:
    """Each step of a script is one token: a text or an event. An exception is raised, and a
    `threading.Event` is waited for. A prompt costs one token a word."""

    context = 10_000
    reasons = True
    sees = False

    def __init__(self):
        self.reset()

    def reset(self):
        self.scripts = [["Hello", " there"]]
        self.refusal = None
        self.queued = None
        self.jobs, self.violations, self.limits = [], [], []
        self.running = 0

    def will(self, *scripts):
        """One script for each attempt; the last is repeated."""
        self.scripts = list(scripts)

    async def prepare(self, job):
        self.jobs.append(job)
        return _Prompt(self, sum(len(message.text.split()) for message in job.request.messages))

    async def status(self):
        return Status("ready")


class _Prompt(Prompt):
    tokens = 0

    def __init__(self, backend, tokens):
        self._backend, self.tokens = backend, tokens

    async def generate(self, limit, violation):
        backend = self._backend
        script = backend.scripts.pop(0) if len(backend.scripts) > 1 else backend.scripts[0]
        backend.violations.append(violation)
        backend.limits.append(limit)
        if backend.refusal:
            raise backend.refusal
        backend.running += 1
        try:
            yield Started()
            await _wait(backend.queued)
            async for event in self._play(script, limit):
                yield event
        finally:
            backend.running -= 1

    async def _play(self, script, limit):
        usage, reason = Usage(self.tokens), "stop"
        yield Progress(usage)
        for step in script:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, threading.Event):
                await _wait(step)
            elif isinstance(step, Finish):
                yield step
                return
            elif usage.output == limit:
                reason = "length"
                break
            else:
                usage = Usage(self.tokens, 0, usage.output + 1)
                yield Progress(usage)
                reason = "tool_calls" if isinstance(step, CallEnd) else reason
                yield Text(step) if isinstance(step, str) else step
        yield Finish(reason, usage)


async def _wait(gate):
    while gate and not gate.is_set():
        await asyncio.sleep(0.005)
