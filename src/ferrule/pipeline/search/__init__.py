"""Web search: the loop, its providers and the citations."""
