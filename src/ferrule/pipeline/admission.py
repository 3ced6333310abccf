"""From what a caller asked to what a model is given, with the checks in their stated order."""

from msgspec.structs import replace

from ferrule.config import ModelConfig
from ferrule.core.backend import Job, Shape
from ferrule.core.errors import invalid
from ferrule.core.request import JsonFormat, Message, Request, Sampling
from ferrule.pipeline.attachments import Attachments
from ferrule.pipeline.catalogue import Catalogue, Model
from ferrule.pipeline.schemas import ANY_OBJECT, Schemas
from ferrule.pipeline.tools import argument_shapes, checked_tools
from ferrule.schema.notes import fitted
from ferrule.schema.tasks import Use
from ferrule.store.keys import Caller

_SHORT_NOTES = 1000


async def admit(
    request: Request,
    caller: Caller,
    catalogue: Catalogue,
    schemas: Schemas,
    attachments: Attachments,
) -> tuple[Model, Job]:
    given = replace(request, tools=checked_tools(request, schemas.limits.tools))
    answer = None
    if request.format:
        use = _use(request.format, catalogue.find(request.model))
        answer = await schemas.shape(request.format.schema or ANY_OBJECT, "response_format", use)
    arguments = await argument_shapes(given.callable_tools, schemas)
    structured = request.structured
    if request.prefill and structured:
        raise invalid("A prefill cannot be combined with a JSON mode or a forced call", "messages")
    model = catalogue.resolve(request.model, caller)
    request.model = request.model or model.id
    _check_support(request, model.config)
    answer = answer and _fitted(answer, model)
    arguments = {name: _fitted(shape, model) for name, shape in arguments.items()}
    messages = await attachments.resolved(request.messages, caller.account, model.backend.sees)
    given.messages = _messages(messages, model.config, answer)
    given.sampling = _sampling(request, model.config, structured)
    if request.prefill or request.reasoning is None:
        given.reasoning = "none" if request.prefill or structured else "medium"
    if request.format and model.config.instructions is not None:
        given.format = replace(request.format, strict=True)
    return model, Job(given, caller.account, answer, arguments)


def _use(form: JsonFormat, model: Model | None) -> Use:
    if model is None or model.config.schema_keywords == "all":
        return "answer"
    return "reduced for subset" if form.reducible else "whole for subset"


def _fitted(shape: Shape, model: Model) -> Shape:
    """Descriptions get a character for each token of context, which is about a quarter of it."""
    room = model.backend.context
    return (
        replace(shape, notes=fitted(shape.notes, room))
        if room and len(shape.notes) > room
        else shape
    )


def _check_support(request: Request, config: ModelConfig) -> None:
    if request.format:
        refusal = f"{request.model} does not accept response_format"
        if config.response_format == "none":
            raise invalid(refusal, "response_format")
        if config.response_format == "json_object" and request.format.schema:
            raise invalid(f"{refusal} json_schema; use json_object", "response_format")
    if request.callable_tools and not config.tools:
        raise invalid(f"{request.model} does not accept tools", "tools")
    said = (m.role == "user" and (m.text.strip() or m.attachments) for m in request.messages)
    if config.instructions is not None and not request.tools and not any(said):
        raise invalid("No user message provided", "messages")
    if not request.messages:
        raise invalid("There must be at least one message", "messages")


def _messages(sent: list[Message], config: ModelConfig, answer: Shape | None) -> list[Message]:
    messages = list(sent)
    notes = answer and answer.notes and f"Reply with JSON. Fill in these fields:\n{answer.notes}"
    users = [place for place, message in enumerate(messages) if message.role == "user"]
    if notes and users and len(notes) <= _SHORT_NOTES:
        # Small models heed notes best after the text. Long ones go where the cache keeps them.
        last = messages[users[-1]]
        messages[users[-1]], notes = replace(last, text=f"{last.text}\n\n{notes}"), None
    opening = next((i for i, m in enumerate(messages) if m.role != "system"), len(messages))
    texts = [t for t in (config.instructions, *(m.text for m in messages[:opening]), notes) if t]
    return [Message("system", "\n\n".join(texts)), *messages[opening:]] if texts else messages


def _sampling(request: Request, config: ModelConfig, structured: bool) -> Sampling:
    sampling = request.sampling.over(config.sampling)
    if structured:
        sampling.temperature = request.sampling.temperature or 0.0
        sampling.presence_penalty = sampling.frequency_penalty = None
    return sampling
