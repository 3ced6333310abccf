"""A model's tokenizer and metadata, loaded without its weights."""

import ctypes
import re
from functools import cached_property
from typing import Any

import llama_cpp as llama

from ferrule.core.errors import SetupError
from ferrule.engine import native

BREAK = "\ud800"
"""Keeps the text around it from being read as a special token, and is itself dropped.

It is a lone surrogate, which no caller can send.
"""

_HIDDEN = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
_SPECIAL = _HIDDEN | llama.LLAMA_TOKEN_ATTR_USER_DEFINED


class Vocabulary:
    def __init__(self, path: str) -> None:
        self._path = path
        self._model = native.load_model(path, vocab_only=True)
        self._vocab: Any = llama.llama_model_get_vocab(self._model)
        self._buffer: Any = ctypes.create_string_buffer(2**14)
        self.size: int = llama.llama_vocab_n_tokens(self._vocab)
        self._attributes = [llama.llama_vocab_get_attr(self._vocab, t) for t in range(self.size)]
        # Some vocabularies add runs of blanks as tokens. Those are ordinary text.
        self.special = {
            text: token
            for token, attributes in enumerate(self._attributes)
            if attributes & _SPECIAL and (text := self.text(token)).strip()
        }
        names = sorted(self.special, key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")
        self._adds_space = b"".join(map(self._piece, self._tokenize("a"))) != b"a"

    def metadata(self, key: str) -> str | None:
        return native.metadata(self._model, key)

    def template(self, name: bytes | None = None) -> str:
        source = llama.llama_model_chat_template(self._model, name)
        if not source and name is None:
            raise SetupError(f"{self._path} has no chat template. Use an instruction-tuned model.")
        return source.decode() if source else self.template()

    @property
    def bos(self) -> int:
        return int(llama.llama_vocab_bos(self._vocab))

    @property
    def eos(self) -> int:
        return int(llama.llama_vocab_eos(self._vocab))

    @cached_property
    def endings(self) -> frozenset[int]:
        return frozenset(t for t in range(self.size) if llama.llama_vocab_is_eog(self._vocab, t))

    @cached_property
    def hidden(self) -> frozenset[int]:
        """Tokens that are never shown as text."""
        return self.endings | {t for t in self.special.values() if self._attributes[t] & _HIDDEN}

    @cached_property
    def pieces(self) -> list[bytes]:
        return [self._piece(token) for token in range(self.size)]

    def text(self, token: int) -> str:
        return self._piece(token).decode(errors="replace") if token >= 0 else ""

    def split(self, text: str) -> list[str]:
        """Plain stretches at the even places, and special tokens between them."""
        return self._special.split(text)

    def encode_prompt(self, text: str, starts: bool = True) -> list[int]:
        tokens: list[int] = []
        parts = self.split(text)
        for place, part in enumerate(parts):
            if place % 2:
                tokens.append(self.special[part])
                continue
            if place and self._has(parts[place - 1], llama.LLAMA_TOKEN_ATTR_RSTRIP):
                part = part.lstrip()
            if place + 1 < len(parts) and self._has(
                parts[place + 1], llama.LLAMA_TOKEN_ATTR_LSTRIP
            ):
                part = part.rstrip()
            tokens += self.encode_plain(part.replace(BREAK, ""), opening=True)
        if starts and llama.llama_vocab_get_add_bos(self._vocab) and tokens[:1] != [self.bos]:
            tokens.insert(0, self.bos)
        return tokens

    def encode_plain(self, text: str, opening: bool = False) -> list[int]:
        """Tokens for text in which nothing is special."""
        # llama.cpp finds user-defined tokens whatever it is told, so it never sees one whole.
        tokens, start = [], 0
        while True:
            found = self._special.search(text, start)
            end = found.start() + 1 if found else len(text)
            tokens += self._encode(text[start:end], opening and not start)
            if not found:
                return tokens
            start = end

    def _has(self, special: str, attribute: int) -> bool:
        return bool(self._attributes[self.special[special]] & attribute)

    def _encode(self, text: str, opening: bool) -> list[int]:
        if opening or not self._adds_space:
            return self._tokenize(text)
        # SentencePiece puts a space before a text. A line break takes that space instead.
        return self._tokenize(f"\n{text}")[len(self._tokenize("\n")) :]

    def _tokenize(self, text: str) -> list[int]:
        data = text.encode()
        out: Any = (llama.llama_token * (3 * len(data) + 8))()
        count = llama.llama_tokenize(self._vocab, data, len(data), out, len(out), False, False)
        return list(out[:count])

    def _piece(self, token: int) -> bytes:
        buffer = self._buffer
        size = llama.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, True)
        return bytes(buffer[:size])
