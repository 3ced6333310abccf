"""Model files: from a source that a person names to a GGUF that llama.cpp loads."""

from ferrule.engine.files.source import fetch

__all__ = ["fetch"]
