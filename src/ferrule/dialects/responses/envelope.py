"""The response object, less what the model says."""

from ferrule.core.events import Usage
from ferrule.dialects.responses.decode import Turn
from ferrule.dialects.responses.output import Json
from ferrule.dialects.responses.tools import one_line
from ferrule.dialects.responses.types import ReasoningOptions, TextFormat


def settings(turn: Turn) -> Json:
    """The request, echoed. Strict clients want every field, with a number where one is due."""
    sent = turn.sent
    return {
        "model": turn.request.model or "",
        "instructions": sent.instructions,
        "previous_response_id": sent.previous_response_id,
        "store": turn.stored,
        "background": False,
        "tools": turn.shown_tools,
        "tool_choice": sent.tool_choice or "auto",
        "parallel_tool_calls": turn.request.parallel_calls,
        "max_tool_calls": sent.max_tool_calls,
        "max_output_tokens": sent.max_output_tokens,
        "text": {"format": _format(sent.text.format if sent.text else None)},
        "reasoning": sent.reasoning or ReasoningOptions(),
        "temperature": 1.0 if sent.temperature is None else sent.temperature,
        "top_p": 1.0 if sent.top_p is None else sent.top_p,
        "presence_penalty": sent.presence_penalty or 0.0,
        "frequency_penalty": sent.frequency_penalty or 0.0,
        "top_logprobs": 0,
        "truncation": "disabled",
        "service_tier": "default",
        "metadata": sent.metadata or {},
        "safety_identifier": sent.safety_identifier,
        "prompt_cache_key": sent.prompt_cache_key,
    }


def usage_of(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }


def _format(sent: TextFormat | None) -> Json:
    if not sent or sent.type != "json_schema":
        return {"type": sent.type if sent else "text"}
    return {
        "type": sent.type,
        "name": sent.name or "response",
        "description": sent.description or "",
        "schema": one_line(sent.schema),
        "strict": sent.strict is not False,
    }
