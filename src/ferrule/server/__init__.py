"""HTTP: routes, keys, streams and the processes that serve them."""
