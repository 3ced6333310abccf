"""How the known servers differ."""

from msgspec import Struct


class Profile(Struct, frozen=True, kw_only=True):
    running_usage: bool = False
    """Whether it can put the usage so far in every chunk."""
    template_options: bool = False
    """Whether it takes `chat_template_kwargs`."""
    forces_calls: bool = True
    """If not, a forced tool's arguments are asked for as a JSON answer."""


UNKNOWN = Profile()
OLLAMA = Profile(forces_calls=False)
BY_OWNER = {
    "vllm": Profile(running_usage=True, template_options=True),
    "sglang": Profile(running_usage=True, template_options=True),
    "llamacpp": Profile(template_options=True, forces_calls=False),
}
