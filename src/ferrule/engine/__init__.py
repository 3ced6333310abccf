"""The embedded backend. Workers build prompts; one engine process runs them."""
