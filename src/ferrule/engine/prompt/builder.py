"""The tokens of a request's prompt. Counting and generating both come through here."""

from typing import Any, NamedTuple

from ferrule.core.backend import Job
from ferrule.core.errors import too_long
from ferrule.core.template import Template
from ferrule.engine.decoding.xml import parameters
from ferrule.engine.profiles import BARE, GENERAL, CallSyntax, call_syntax, thinking_syntax
from ferrule.engine.prompt.conversation import Conversation
from ferrule.engine.prompt.pictures import Picture, encode, marked
from ferrule.engine.prompt.shield import Shield
from ferrule.engine.protocol import Outline, Tile
from ferrule.engine.vocabulary import Vocabulary

_MOST_CHARACTERS_PER_TOKEN = 128


class Built(NamedTuple):
    tokens: list[int]
    tiles: list[Tile]
    calls: CallSyntax
    thinking_is_open: bool


class PromptBuilder:
    def __init__(self, vocabulary: Vocabulary, context: int) -> None:
        self._vocabulary = vocabulary
        self._context = context
        self._shield = Shield(vocabulary.special)
        ends = vocabulary.text(vocabulary.bos), vocabulary.text(vocabulary.eos)
        self._template = Template(vocabulary.template(), *ends)
        self._conversation = Conversation(self._template, self._shield)
        self._calls = call_syntax(self._template.source)
        self.thinking = thinking_syntax(self._template.source)

    def build(self, job: Job, shown: list[tuple[Picture, Outline]]) -> Built:
        request, syntax = job.request, self._syntax(job)
        tools, thinks = request.callable_tools, request.budget > 0
        variables: dict[str, Any] = {"enable_thinking": thinks}
        if tools and syntax.in_template:
            variables["tools"] = self._conversation.tools(tools)
        if syntax is BARE:
            # A small model fills in a record far better than it composes a call.
            turns = self._conversation.turns(marked(job.asking_for(tools[0])), [], self._calls)
        else:
            turns = self._conversation.turns(marked(request.messages), tools, syntax)
        text, is_open = self._set_thinking(self._template.render(turns, **variables), thinks)
        self._check_length(text := text + self._shield.text(request.prefill))
        return Built(*encode(text, shown, self._vocabulary), syntax, is_open)

    def _syntax(self, job: Job) -> CallSyntax:
        """The model's own, unless that cannot express this request's calls."""
        own = self._calls
        if job.request.forced_tool and not own.in_template:
            return BARE
        if own.resembles_json and job.answer and job.arguments:
            return GENERAL
        if own.xml and any(parameters(shape) is None for shape in job.arguments.values()):
            return GENERAL
        return own

    def _set_thinking(self, text: str, wanted: bool) -> tuple[str, bool]:
        if (syntax := self.thinking) is None:
            return text, False
        if text.rstrip().endswith(syntax.opener):
            return (text, True) if wanted else (f"{text}\n{syntax.closer}{syntax.gap}", False)
        if wanted and syntax.opener not in self._vocabulary.special:
            # With no single token for it, one step cannot show whether the model means to think.
            return f"{text}{syntax.opener}\n", True
        return text, False

    def _check_length(self, text: str) -> None:
        if len(text) > self._context * _MOST_CHARACTERS_PER_TOKEN:
            # Far too long to be worth tokenizing: the count is scaled up from a sample.
            sample = text[: 2**16].encode(errors="ignore").decode()
            scaled = len(self._vocabulary.encode_prompt(sample)) * len(text) // len(sample)
            raise too_long(max(scaled, self._context + 1), self._context)
