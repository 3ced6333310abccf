"""Reading callers' images and files. This runs in helper processes only."""
