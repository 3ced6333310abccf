"""How each family of models writes its tool calls and its reasoning."""

from msgspec import Struct
from msgspec.structs import replace


class CallSyntax(Struct, frozen=True, kw_only=True):
    """Calls are written as: trigger head NAME middle ARGUMENTS tail (again NAME ...)* end."""

    trigger: str
    head: str = ""
    middle: str
    tail: str = ""
    again: str | None = None
    """None where the model makes one call at a time."""
    end: str = ""
    xml: bool = False
    """Whether the arguments are `<parameter=...>` blocks rather than JSON."""
    in_template: bool = True
    """Whether the template shows tools and calls. If not, Ferrule writes them into the text."""

    def write(self, calls: list[tuple[str, str]]) -> str:
        written = (f"{name}{self.middle}{arguments}{self.tail}" for name, arguments in calls)
        return f"{self.trigger}{self.head}{(self.again or '').join(written)}{self.end}"

    @property
    def resembles_json(self) -> bool:
        return self.trigger.startswith("{")


class ThinkingSyntax(Struct, frozen=True):
    opener: str
    closer: str
    gap: str
    """What stands between the closer and the answer."""


_ARGUMENTS = '", "arguments": '
HERMES = CallSyntax(
    trigger="<tool_call>",
    head='\n{"name": "',
    middle=_ARGUMENTS,
    tail="}\n</tool_call>",
    again='\n<tool_call>\n{"name": "',
)
GENERAL = replace(HERMES, in_template=False)
BARE = CallSyntax(trigger="", middle="", in_template=False)
"""The arguments alone, for the one tool that must be called."""
QWEN_XML = CallSyntax(
    trigger="<tool_call>",
    head="\n<function=",
    middle=">\n",
    tail="</function>\n</tool_call>",
    again="\n<tool_call>\n<function=",
    xml=True,
)
LLAMA_3 = CallSyntax(trigger='{"name": "', middle='", "parameters": ', tail="}")
MISTRAL = CallSyntax(trigger="[TOOL_CALLS]", middle="[ARGS]", again="[TOOL_CALLS]")
MISTRAL_LIST = CallSyntax(
    trigger="[TOOL_CALLS]",
    head='[{"name": "',
    middle=_ARGUMENTS,
    tail="}",
    again=', {"name": "',
    end="]",
)
SMOLLM_2 = replace(MISTRAL_LIST, trigger="<tool_call>", end="]</tool_call>", in_template=False)

# The first entry whose marks all stand in a model's template is that model's.
_CALLS = [
    (["<tool_calls>"], GENERAL),
    (["<tool_call>", "<function=", "<parameter="], QWEN_XML),
    (["<tool_call>", '"arguments"', "tool_calls"], HERMES),
    (["<tool_call>", '\\"arguments\\"', "tool_calls"], HERMES),
    (["<|start_header_id|>ipython", '"parameters": '], LLAMA_3),
    (['"ipython"', '"parameters": '], LLAMA_3),
    (["[TOOL_CALLS]", "[CALL_ID]"], replace(MISTRAL, middle="[CALL_ID]a1b2c3d4e[ARGS]")),
    (["[TOOL_CALLS]", "[ARGS]"], MISTRAL),
    (["[TOOL_CALLS]"], MISTRAL_LIST),
    (["SmolLM, trained by Hugging Face<|im_end|>"], SMOLLM_2),
]
_THINKING = [
    ThinkingSyntax("<think>", "</think>", "\n\n"),
    ThinkingSyntax("[THINK]", "[/THINK]", ""),
]


def call_syntax(template: str) -> CallSyntax:
    return next((s for marks, s in _CALLS if all(mark in template for mark in marks)), GENERAL)


def thinking_syntax(template: str) -> ThinkingSyntax | None:
    return next((s for s in _THINKING if s.opener in template or s.closer in template), None)
