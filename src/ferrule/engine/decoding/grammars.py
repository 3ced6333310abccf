"""llguidance over one model's vocabulary."""

import asyncio
from types import SimpleNamespace

import numpy as np
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from ferrule.core.errors import invalid
from ferrule.engine.decoding.sampler import Mask
from ferrule.engine.vocabulary import Vocabulary

_LIMITS = LLParserLimits(step_lexer_fuel=2_000_000, verbose_errors=False)


class _Source(SimpleNamespace):
    """What llguidance wants of a tokenizer. Forced text, too, is never a special token."""

    def __call__(self, data: bytes) -> list[int]:
        return list(self.encode(data.decode(errors="ignore")))


class Grammars:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        special = sorted({*vocabulary.special.values(), *vocabulary.endings})
        source = _Source(
            tokens=vocabulary.pieces,
            special_token_ids=special,
            eos_token_id=vocabulary.eos,
            bos_token_id=None,
            encode=vocabulary.encode_plain,
        )
        endings = sorted(vocabulary.endings)
        self.tokenizer = LLTokenizer(TokenizerWrapper(source), eos_token=endings)
        self._first_bytes = np.array([piece[0] if piece else 0 for piece in vocabulary.pieces])
        self._matchers: LRUCache[str, LLMatcher] = LRUCache(64)

    def starting_with(self, characters: bytes) -> Mask:
        return np.isin(self._first_bytes, list(characters))

    def mask(self, matcher: LLMatcher) -> Mask:
        bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(bits, count=self.vocabulary.size, bitorder="little").view(np.bool_)

    async def matcher(self, grammar: str) -> LLMatcher:
        if (matcher := self._matchers.get(grammar)) is None:
            matcher = await asyncio.to_thread(
                LLMatcher, self.tokenizer, grammar, log_level=0, limits=_LIMITS
            )
            if matcher.is_error():
                raise invalid(f"The schema cannot be enforced: {matcher.get_error()[:300]}")
            self._matchers[grammar] = matcher
        return matcher.deep_copy()


def admits(matcher: LLMatcher, tokens: list[int]) -> bool:
    return matcher.validate_tokens(tokens) == len(tokens)
