"""Model files: from a source that a person names to a GGUF that llama.cpp loads."""

from ferrule.engine.files.source import fetch, fetch_tokenizer

__all__ = ["fetch", "fetch_tokenizer"]
