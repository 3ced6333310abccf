"""What is noted of one request, for its log line and the metrics. Never a key or a prompt."""

from msgspec import Struct


class Record(Struct, omit_defaults=True):
    id: str
    method: str
    time: float
    route: str = ""
    status: int = 0
    seconds: float = 0
    first_token_seconds: float | None = None
    account: str | None = None
    key: str | None = None
    """The key's id."""
    model: str | None = None
    outcome: str | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: int | None = None
    error: str | None = None
