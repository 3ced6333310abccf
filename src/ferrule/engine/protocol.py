"""What passes between the server's processes and the engine's."""

import asyncio
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import Struct

from ferrule.core.backend import Shape, Status
from ferrule.core.events import Event
from ferrule.core.request import Sampling
from ferrule.engine.profiles import CallSyntax, ThinkingSyntax

T = TypeVar("T")


class ModelSpec(Struct, frozen=True):
    """One loaded model. Catalogue entries with equal specs share it."""

    path: str
    context: int
    kv_tokens: int
    slots: int
    threads: int
    gpu_layers: int
    memory: int
    projector: str | None = None


class EngineSettings(Struct):
    socket: str
    preload: ModelSpec | None
    memory: int
    queue: int
    queue_seconds: float


class Tools(Struct):
    syntax: CallSyntax
    shapes: dict[str, Shape]
    required: bool
    parallel: bool


class Thought(Struct):
    syntax: ThinkingSyntax
    budget: int
    is_open: bool
    """Whether the prompt has opened the block. If not, the model may."""


class Rewind(Struct):
    """An earlier answer up to the start, and up to the end, of the value that failed."""

    kept: bytes
    rejected: bytes


class Tile(Struct):
    """A stretch of a prompt that stands for part of a picture."""

    start: int
    size: int
    positions: int
    chunk: int
    """Its place among the chunks that llama.cpp cuts its picture into."""
    picture: int = 0


class Outline(Struct):
    """What any picture of one size becomes in a prompt. Its tiles' cells are -1."""

    tokens: list[int]
    tiles: list[Tile]


class Task(Struct, kw_only=True):
    """One generation, in tokens."""

    account: int
    prompt: list[int]
    limit: int
    sampling: Sampling
    stop: list[str] = []
    answer: Shape | None = None
    tools: Tools | None = None
    thought: Thought | None = None
    rewind: Rewind | None = None
    pictures: list[bytes] = []
    tiles: list[Tile] = []
    """Their cells stand in the prompt as negative numbers, which the pictures' bytes decide."""


class Submit(Struct, tag=True):
    id: int
    model: ModelSpec
    task: Task


class Cancel(Struct, tag=True):
    id: int


class Inspect(Struct, tag=True):
    id: int
    model: ModelSpec


class Measure(Struct, tag=True):
    id: int
    model: ModelSpec
    size: tuple[int, int]


class Measured(Struct, tag=True):
    id: int
    outline: Outline


class Events(Struct, tag=True):
    id: int
    events: list[Event]


class Failure(Struct, tag=True):
    id: int
    status: int
    message: str
    headers: dict[str, str]


class Report(Struct, tag=True):
    id: int
    status: Status


Command = Submit | Cancel | Inspect | Measure
Reply = Events | Failure | Report | Measured


class Channel(asyncio.Protocol, Generic[T]):
    """MessagePack frames, each after its length."""

    def __init__(self, incoming: Any) -> None:
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._buffer = bytearray()

    def received(self, message: T) -> None:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            message = self._decoder.decode(buffer[4:end])
            del buffer[:end]
            self.received(message)

    def send(self, message: Command | Reply) -> None:
        if not self.transport.is_closing():
            frame = msgspec.msgpack.encode(message)
            self.transport.write(len(frame).to_bytes(4) + frame)
