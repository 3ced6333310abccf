"""The tokens of a request's prompt. Counting and generating both come through here."""

from ferrule.core.errors import too_long
from ferrule.core.request import Request
from ferrule.engine.prompt.shield import Shield
from ferrule.engine.prompt.template import Template
from ferrule.engine.vocabulary import Vocabulary

_MOST_CHARACTERS_PER_TOKEN = 128


class PromptBuilder:
    def __init__(self, vocabulary: Vocabulary, context: int) -> None:
        self._vocabulary = vocabulary
        self._context = context
        self._shield = Shield(vocabulary.special)
        ends = vocabulary.text(vocabulary.bos), vocabulary.text(vocabulary.eos)
        self._template = Template(vocabulary.template(), *ends)

    def build(self, request: Request) -> list[int]:
        messages = [
            {"role": message.role, "content": self._shield.text(message.text)}
            for message in request.messages
        ]
        return self._encode(self._template.render(messages))

    def _encode(self, text: str) -> list[int]:
        if len(text) > self._context * _MOST_CHARACTERS_PER_TOKEN:
            # Far too long to be worth tokenizing: the count is scaled up from a sample.
            sample = text[: 2**16]
            scaled = len(self._vocabulary.encode_prompt(sample)) * len(text) // len(sample)
            raise too_long(max(scaled, self._context + 1), self._context)
        return self._vocabulary.encode_prompt(text)
