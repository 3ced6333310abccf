"""Ferrule: an LLM API that you host yourself."""
