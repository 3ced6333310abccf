"""A model's chat template, run in a sandbox."""

import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ferrule.core.errors import ApiError, SetupError, invalid

_PROBE = "a probe"
# These tags only mark text for training.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, indent: Any = None, separators: Any = None, **options: Any) -> str:
    """As in Hugging Face's templates: Jinja's own filter escapes HTML and sorts keys."""
    ordered = bool(options.get("sort_keys"))
    return json.dumps(
        value, ensure_ascii=False, indent=indent, separators=separators, sort_keys=ordered
    )


_SANDBOX = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
)
_SANDBOX.filters["tojson"] = _to_json
_SANDBOX.globals["raise_exception"] = _raise
_SANDBOX.globals["strftime_now"] = lambda form: datetime.now().strftime(form)


def _as_parts(text: str) -> list[dict[str, str]]:
    """Some vision models' templates show nothing of a plain text."""
    return [{"type": "text", "text": text}]


class Template:
    def __init__(self, source: str, bos: str = "", eos: str = "") -> None:
        self.source = source
        source = _GENERATION_TAG.sub(lambda m: f"{m[1]}{'endif' if m[2] else 'if 1'}{m[3]}", source)
        try:
            self._template = _SANDBOX.from_string(source, {"bos_token": bos, "eos_token": eos})
        except TemplateError as error:
            raise SetupError(f"The model's chat template is broken: {error}") from error
        self._needs_parts = not self._shows(_PROBE) and self._shows(_as_parts(_PROBE))

    def _shows(self, content: Any) -> bool:
        with suppress(ApiError):
            return _PROBE in self._render([{"role": "user", "content": content}], {})
        return False

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        if self._needs_parts:
            messages = [turn | {"content": _as_parts(turn["content"])} for turn in messages]
        return self._render(messages, variables)

    def _render(self, messages: list[dict[str, Any]], variables: dict[str, Any]) -> str:
        try:
            return self._template.render(messages=messages, add_generation_prompt=True, **variables)
        except (TemplateError, TypeError, ValueError, LookupError) as error:
            reason = str(error).encode(errors="ignore").decode()[:300]
            raise invalid(
                f"The model's chat template refuses this: {reason}", "messages"
            ) from error
