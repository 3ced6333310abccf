"""The remote backend: any Chat Completions server, and a pool of its replicas."""
