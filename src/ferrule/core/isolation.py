"""Helper processes for work on callers' data that might hang, crash or hold the GIL."""

import asyncio
import io
import pickle
import resource
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")


class HelperDied(Exception):
    """The work crashed its process."""


class Helpers:
    """A pool that grows on demand. A process that overruns its time is killed."""

    def __init__(self, most: int = 4, megabytes: int = 0) -> None:
        """`megabytes` bounds each process's memory, where the system enforces that."""
        self._megabytes = megabytes
        self._idle: list[Process] = []
        self._room = asyncio.Semaphore(most)

    async def run(self, seconds: float, function: Callable[..., T], *args: Any) -> T:
        """Return or raise what `function` does; else raise TimeoutError or HelperDied."""
        # Shielded, or each client that leaves would cost a process.
        failed, result = await asyncio.shield(self._run(seconds, pickle.dumps((function, args))))
        if failed:
            raise result
        return cast(T, result)

    async def close(self) -> None:
        while self._idle:
            await _kill(self._idle.pop())

    async def _run(self, seconds: float, call: bytes) -> tuple[bool, Any]:
        async with self._room:
            process = await self._take()
            try:
                async with asyncio.timeout(seconds):
                    outcome = await _exchange(process, call)
            except (OSError, EOFError) as error:
                await _kill(process)
                return True, error if isinstance(error, TimeoutError) else HelperDied()
            self._idle.append(process)
            return outcome

    async def _take(self) -> Process:
        while self._idle:
            if (process := self._idle.pop()).returncode is None:
                return process
        command = f"from {__name__} import _serve; _serve({self._megabytes})"
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", command, stdin=PIPE, stdout=PIPE
        )


async def _exchange(process: Process, call: bytes) -> tuple[bool, Any]:
    assert process.stdin and process.stdout
    process.stdin.write(call)
    size = int.from_bytes(await process.stdout.readexactly(8))
    return cast(tuple[bool, Any], pickle.loads(await process.stdout.readexactly(size)))


async def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


def _serve(megabytes: int) -> None:
    if megabytes and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 2**20,) * 2)
    # A signal to the whole group must not fail the requests that the server is draining.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    calls, replies = cast(io.BufferedReader, sys.stdin.buffer), sys.stdout.buffer
    sys.stdout = sys.stderr
    while calls.peek(1):
        function, args = pickle.load(calls)
        try:
            reply = pickle.dumps((False, function(*args)))
        except Exception as error:
            reply = pickle.dumps((True, error))
        replies.write(len(reply).to_bytes(8) + reply)
        replies.flush()
