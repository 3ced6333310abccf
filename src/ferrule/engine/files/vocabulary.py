"""A checkpoint's tokenizer, restated in llama.cpp's terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from gguf import GGUFWriter, TokenType

from ferrule.engine.files import checkpoint
from ferrule.engine.files.checkpoint import Config, Generation, unconvertible
from ferrule.engine.files.splitting import Step, adds_space, flatten, pre_tokenizer_name

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


class _Model(msgspec.Struct):
    vocab: dict[str, int]
    type: str = "BPE"
    merges: list[str | tuple[str, str]] = []
    byte_fallback: bool = False
    ignore_merges: bool = False


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Tokenizer(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added] = []
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None
    post_processor: Step | None = None


class _Token(msgspec.Struct):
    content: str


class _Settings(msgspec.Struct):
    bos_token: str | _Token | None = None
    eos_token: str | _Token | None = None
    add_bos_token: bool | None = None
    chat_template: str | list[dict[str, str]] | None = None


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    types: list[TokenType]
    merges: list[str]
    pre_tokenizer: str | None
    """None for a SentencePiece vocabulary, which is not split into words."""
    add_space: bool
    add_bos: bool
    bos: int
    ends: list[int]
    template: str | list[dict[str, str]] | None

    def write(self, writer: GGUFWriter) -> None:
        self._write_model(writer)
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.types)
        writer.add_add_bos_token(self.add_bos)
        writer.add_bos_token_id(self.bos)
        # GGUF has three places for ending tokens; llama.cpp knows the common others by their text.
        places = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
        for add, token in zip(places, self.ends, strict=False):
            add(token)
        if self.template:
            writer.add_chat_template(self.template)

    def _write_model(self, writer: GGUFWriter) -> None:
        if self.pre_tokenizer:
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(self.pre_tokenizer)
            writer.add_token_merges(self.merges)
        else:
            writer.add_tokenizer_model("llama")
            writer.add_add_space_prefix(self.add_space)
            writer.add_token_scores(self._scores())

    def _scores(self) -> list[float]:
        """SentencePiece forms the best-scored piece first, as BPE applies the earliest merge."""
        ranks: dict[str, int] = {}
        for rank, merge in enumerate(self.merges):
            ranks.setdefault(merge.replace(" ", ""), rank)
        return [-float(ranks.get(token, len(self.merges))) for token in self.tokens]


def read_vocabulary(folder: Path, config: Config, origin: str) -> Vocabulary:
    tokenizer = checkpoint.read_json(folder / checkpoint.TOKENIZER, _Tokenizer, origin)
    settings = checkpoint.read_optional(folder / checkpoint.TOKENIZER_CONFIG, _Settings, origin)
    generation = checkpoint.read_optional(folder / checkpoint.GENERATION, Generation, origin)
    steps = flatten(tokenizer.normalizer) + flatten(tokenizer.pre_tokenizer)
    tokens, types = _table(tokenizer, config.vocab_size, origin)
    ends = _ids(tokens, settings.eos_token, generation.eos_token_id, config.eos_token_id)
    if not ends:
        raise unconvertible(origin, "it names no end-of-sequence token")
    template = folder / checkpoint.TEMPLATE
    return Vocabulary(
        tokens=tokens,
        types=types,
        merges=[m if isinstance(m, str) else " ".join(m) for m in tokenizer.model.merges],
        pre_tokenizer=_pre_tokenizer(tokenizer.model, steps, origin),
        add_space=adds_space(steps),
        add_bos=_adds_bos(tokenizer, settings),
        bos=_ids(tokens, settings.bos_token, config.bos_token_id, ends)[0],
        ends=ends,
        template=template.read_text("utf-8") if template.exists() else settings.chat_template,
    )


def _pre_tokenizer(model: _Model, steps: list[Step], origin: str) -> str | None:
    if model.type == "BPE":
        if name := pre_tokenizer_name(steps, ignore_merges=model.ignore_merges):
            return name
        if model.byte_fallback and all(step.only_marks_spaces for step in steps):
            return None
    raise unconvertible(origin, "its tokenizer splits text in a way that Ferrule does not know")


def _table(tokenizer: _Tokenizer, size: int, origin: str) -> tuple[list[str], list[TokenType]]:
    # Embedding matrices are often padded past the last real token.
    tokens = [f"[PAD{index}]" for index in range(size)]
    types = [TokenType.UNUSED] * size
    for index, text, kind in _entries(tokenizer):
        if not 0 <= index < size:
            raise unconvertible(origin, f"its tokenizer has more tokens than the model's {size}")
        tokens[index], types[index] = text, kind
    return tokens, types


def _entries(tokenizer: _Tokenizer) -> Iterator[tuple[int, str, TokenType]]:
    for text, index in tokenizer.model.vocab.items():
        is_byte = tokenizer.model.byte_fallback and _BYTE.fullmatch(text)
        yield index, text, TokenType.BYTE if is_byte else TokenType.NORMAL
    for added in tokenizer.added_tokens:
        kind = TokenType.CONTROL if added.special else TokenType.USER_DEFINED
        yield added.id, added.content, kind


def _ids(tokens: list[str], named: str | _Token | None, *more: int | list[int] | None) -> list[int]:
    """The distinct tokens that the checkpoint's files give for one role, the named one first."""
    text = named.content if isinstance(named, _Token) else named
    ids = [index for index, token in enumerate(tokens) if token == text]
    for given in more:
        ids += [given] if isinstance(given, int) else given or []
    return [index for index in dict.fromkeys(ids) if 0 <= index < len(tokens)]


def _adds_bos(tokenizer: _Tokenizer, settings: _Settings) -> bool:
    if settings.add_bos_token is not None:
        return settings.add_bos_token
    steps = flatten(tokenizer.post_processor)
    return any("SpecialToken" in step.single[0] for step in steps if step.single)
