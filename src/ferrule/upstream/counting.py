"""Exact counts of a prompt: by a tokenizer at hand, or by asking the upstream."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from msgspec import Struct

from ferrule.core.errors import ApiError, SetupError
from ferrule.upstream.replica import BROKEN, Replica

Json = dict[str, Any]

_PATIENCE = aiohttp.ClientTimeout(total=20, sock_connect=3)


class Tokenizer:
    """A folder with a Hugging Face tokenizer and its chat template."""

    def __init__(self, folder: Path) -> None:
        import tokenizers

        from ferrule.core.template import Template

        try:
            source = (folder / "tokenizer.json").read_text(encoding="utf-8")
            config = json.loads((folder / "tokenizer_config.json").read_bytes())
            self._tokenizer = tokenizers.Tokenizer.from_str(source).compile()
            self.special = [token["content"] for token in json.loads(source)["added_tokens"]]
            file, listed = folder / "chat_template.jinja", config.get("chat_template")
            template = file.read_text(encoding="utf-8") if file.exists() else listed
            template = template if isinstance(template, str) else template[0]["template"]
        except Exception as error:
            needs = "tokenizer.json, tokenizer_config.json and a chat template"
            raise SetupError(f"The tokenizer in {folder} needs {needs}: {error}") from error
        ends = (config.get(key) or "" for key in ("bos_token", "eos_token"))
        self._template = Template(
            template, *(e if isinstance(e, str) else e["content"] for e in ends)
        )

    def text(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False).ids)

    async def prompt(self, body: bytes) -> int | None:
        with suppress(ApiError):
            return await asyncio.to_thread(self._prompt, json.loads(body))
        return None

    def _prompt(self, body: Json) -> int:
        turns = body["messages"]
        for call in (call for turn in turns for call in turn.get("tool_calls", ())):
            with suppress(ValueError):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        prefill = turns.pop()["content"] if body.get("continue_final_message") else ""
        variables = {key: body[key] for key in ("tools", "reasoning_effort") if key in body}
        variables |= body.get("chat_template_kwargs", {})
        return self.text(self._template.render(turns, **variables) + prefill)


class _Counted(Struct):
    count: int | None = None
    input_tokens: int | None = None
    prompt: str | None = None
    tokens: list[int] = []


async def _ask(replica: Replica, path: str, body: Any) -> _Counted:
    return await replica.ask(path, body, _Counted, _PATIENCE) or _Counted()


async def _as_vllm(replica: Replica, body: Any) -> int | None:
    """SGLang, too."""
    return (await _ask(replica, "/tokenize", body)).count


async def _as_llama_server(replica: Replica, body: Any) -> int | None:
    return (await _ask(replica, "chat/completions/input_tokens", body)).input_tokens


async def _as_older_llama_server(replica: Replica, body: Any) -> int | None:
    if text := (await _ask(replica, "/apply-template", body)).prompt:
        return len(
            (await _ask(replica, "/tokenize", {"content": text, "add_special": True})).tokens
        )
    return None


class RemoteCounter:
    """Finds the way in which a server counts, and keeps to it."""

    def __init__(self) -> None:
        self._ways: list[Callable[[Replica, Any], Awaitable[int | None]]] = []
        self._next_search = 0.0

    async def count(self, replica: Replica, body: Any) -> int | None:
        ways, now = self._ways, asyncio.get_running_loop().time()
        if not ways and now >= self._next_search:
            ways = [_as_vllm, _as_llama_server, _as_older_llama_server]
        with suppress(*BROKEN):
            for way in ways:
                if (count := await way(replica, body)) and count > 0:
                    self._ways = [way]
                    return count
        if ways:
            self._next_search = now + 60
        return None
