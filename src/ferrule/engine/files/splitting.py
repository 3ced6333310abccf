"""Recognises the text-splitting steps of a tokenizer.json as ones that llama.cpp has built in."""

import msgspec

_DIGITS = "each digit"
_GPT2 = "GPT-2 words"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN2 = _LLAMA3.replace("{1,3}", "")

# By the splits made, and whether a word found whole in the vocabulary skips the merges.
_NAMES: dict[tuple[tuple[str, ...], bool], str] = {
    ((_GPT2,), False): "gpt-2",
    ((_DIGITS, _GPT2), False): "smollm",
    ((_LLAMA3,), True): "llama-bpe",
    ((_LLAMA3,), False): "smaug-bpe",
    ((_QWEN2,), False): "qwen2",
}


class Step(msgspec.Struct):
    """A normalizer, pre-tokenizer or post-processor, with the fields of every type we read."""

    type: str
    normalizers: "list[Step]" = []
    pretokenizers: "list[Step]" = []
    processors: "list[Step]" = []
    pattern: dict[str, str] = {}
    single: list[dict[str, object]] = []
    individual_digits: bool = False
    use_regex: bool = True
    add_prefix_space: bool = False
    prepend_scheme: str = "always"

    @property
    def only_marks_spaces(self) -> bool:
        return self.type in {"Prepend", "Metaspace"} or (
            self.type == "Replace" and self.pattern == {"String": " "}
        )


def flatten(step: Step | None) -> list[Step]:
    if step is None:
        return []
    if step.type != "Sequence":
        return [step]
    children = step.normalizers + step.pretokenizers + step.processors
    return [leaf for child in children for leaf in flatten(child)]


def pre_tokenizer_name(steps: list[Step], *, ignore_merges: bool) -> str | None:
    """llama.cpp's name for a byte-level tokenizer with these steps, if it has one."""
    if not any(step.type == "ByteLevel" for step in steps):
        return None
    return _NAMES.get((tuple(filter(None, map(_split, steps))), ignore_merges))


def adds_space(steps: list[Step]) -> bool:
    """Whether text after a special token gains a space, as most text in a chat prompt would."""
    return any(
        step.type == "Prepend" or (step.type == "Metaspace" and step.prepend_scheme == "always")
        for step in steps
    )


def _split(step: Step) -> str | None:
    match step:
        case Step(type="NFC"):
            # llama.cpp does not normalize, and nearly all text arrives composed already.
            return None
        case Step(type="ByteLevel", add_prefix_space=False):
            return _GPT2 if step.use_regex else None
        case Step(type="Digits", individual_digits=True):
            return _DIGITS
        case Step(type="Split", pattern={"Regex": expression}):
            return expression
    return step.type
