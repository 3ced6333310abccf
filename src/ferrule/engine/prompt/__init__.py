"""From a request to the tokens that a model reads."""
