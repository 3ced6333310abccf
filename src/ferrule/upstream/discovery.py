"""The catalogue of a running server."""

import os

from ferrule.config import ModelConfig
from ferrule.core.errors import SetupError
from ferrule.upstream.pool import Pool

KEY_VARIABLE = "FERRULE_UPSTREAM_KEY"


async def discover(urls: list[str]) -> dict[str, ModelConfig]:
    """Servers that list the same model are its replicas."""
    key_variable = KEY_VARIABLE if os.environ.get(KEY_VARIABLE) else None
    try:
        every = ModelConfig(upstream=urls, api_key_env=key_variable)
    except ValueError as error:
        raise SetupError(f"--upstream: {error}") from None
    pool = Pool()
    await pool.serve([every])
    await pool.close()
    models: dict[str, ModelConfig] = {}
    for replica in pool.of(every):
        if not replica.offers:
            hint = f"Does it need a key in {KEY_VARIABLE}?" if replica.up else "Is it running?"
            raise SetupError(f"{replica.url}/models lists no models. {hint}")
        for name, offer in replica.offers.items():
            id = name.rpartition("/")[2].removesuffix(".gguf") if name.startswith("/") else name
            models[id] = ModelConfig(
                upstream=[*(models[id].replicas if id in models else []), replica.url],
                upstream_model=name,
                api_key_env=key_variable,
                vision="vision" in offer.can,
                reasoning="thinking" in offer.can,
            )
    return models
