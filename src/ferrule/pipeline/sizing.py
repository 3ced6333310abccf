"""How much a request may write, and the most that it could cost."""

from ferrule.core.backend import Prompt
from ferrule.core.errors import too_long
from ferrule.core.request import Request
from ferrule.pipeline.catalogue import Model
from ferrule.store.keys import Caller

_AMPLE = 32
"""A balance of this many holds is not troubled by one that is too large."""
_ESTIMATE_ERROR = 1.25


async def worst_case(
    request: Request, caller: Caller, model: Model, prompt: Prompt
) -> tuple[int, int]:
    """The output limit, and the amount to hold. A prompt is counted only where that matters."""
    limit = min(request.max_tokens or model.config.default_max_tokens, 2**31 - 1)
    context = model.backend.context
    if prompt.tokens != prompt.most:
        needed = model.worst_case(prompt.most, limit) * _AMPLE
        poor = (
            model.config.billing == "tokens" and caller.funds is not None and caller.funds < needed
        )
        if poor or (context and prompt.most + limit > context):
            await prompt.measure()
    limit = fitting_limit(prompt, limit, context)
    return limit, model.worst_case(min(prompt.most, context or prompt.most), limit)


def fitting_limit(prompt: Prompt, limit: int, context: int | None) -> int:
    if context is None:
        return limit
    least = prompt.tokens if prompt.tokens == prompt.most else int(prompt.tokens / _ESTIMATE_ERROR)
    if least >= context:
        raise too_long(prompt.tokens, context - 1)
    return min(limit, context - (prompt.tokens if prompt.tokens < context else least))
