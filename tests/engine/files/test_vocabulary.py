import llama_cpp
import pytest
from gguf import TokenType
from tokenizers import Tokenizer

from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch
from tests.engine.files.checkpoints import BYTE_LEVEL, CALL, END, FLAGS, START, amend, field
from tests.engine.files.checkpoints import TOKENIZER as BASE
from tests.support.tiny import CHATML

TEXT = '<|im_start|>in the {"the": 1212,  "é": "in"}<tool_call> he 9912<|im_end|>'
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": steps}


def split_by(expression):
    split = {"type": "Split", "pattern": {"Regex": expression}, "behavior": "Isolated"}
    return sequence(split | {"invert": False}, BYTE_LEVEL | {"use_regex": False})


def load(folder):
    return llama_cpp.Llama(str(fetch(str(folder))), vocab_only=True, verbose=False)


def assert_tokenizes_alike(folder, text):
    expected = Tokenizer.from_file(folder / "tokenizer.json").compile().encode(text).ids
    assert load(folder).tokenize(text.encode(), special=True) == list(expected)


@pytest.mark.parametrize(
    ("name", "steps", "ignore_merges"),
    [
        ("gpt-2", BYTE_LEVEL, False),
        ("smollm", sequence({"type": "Digits", "individual_digits": True}, BYTE_LEVEL), False),
        ("llama-bpe", split_by(WORDS), True),
        ("smaug-bpe", split_by(WORDS), False),
        ("qwen2", split_by(WORDS.replace("{1,3}", "")), False),
    ],
)
def test_byte_level_vocabulary_tokenizes_as_the_original(folder, name, steps, ignore_merges):
    model = BASE["model"] | {"ignore_merges": ignore_merges}
    amend(folder / "tokenizer.json", pre_tokenizer=steps, model=model)
    assert field(fetch(str(folder)), "tokenizer.ggml.pre") == name
    assert_tokenizes_alike(folder, TEXT)


@pytest.mark.parametrize(
    ("normalizers", "pre_tokenizer"),
    [
        ([{"type": "Prepend", "prepend": "▁"}, MARK_SPACES], None),
        ([], {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}),
    ],
)
def test_sentencepiece_vocabulary_tokenizes_as_the_original(folder, normalizers, pre_tokenizer):
    special = ["<unk>", "<s>", "</s>"]
    pieces = [*special, *(f"<0x{b:02X}>" for b in range(256)), "th", "he", "▁t", "▁the", *"▁the"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    merges = [["h", "e"], ["▁", "t"], ["▁t", "he"], ["t", "h"]]
    amend(
        folder / "tokenizer.json",
        model={"type": "BPE", "vocab": vocabulary, "merges": merges, "byte_fallback": True},
        added_tokens=[
            {"id": index, "content": text, "special": True, **FLAGS}
            for index, text in enumerate(special)
        ],
        normalizer={"type": "Sequence", "normalizers": normalizers},
        pre_tokenizer=pre_tokenizer,
    )
    amend(folder / "tokenizer_config.json", bos_token="<s>", eos_token={"content": "</s>"})
    assert_tokenizes_alike(folder, "<s>the teeth\né the</s>hethe")


def test_unknown_splitting_is_refused_rather_than_guessed(folder):
    amend(folder / "tokenizer.json", pre_tokenizer=split_by(r"\w+"))
    with pytest.raises(SetupError, match="tokenizer splits text"):
        fetch(str(folder))


def test_only_special_added_tokens_are_control_tokens(folder):
    types = field(fetch(str(folder)), "tokenizer.ggml.token_type")
    expected = [TokenType.NORMAL, TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNUSED]
    assert [types[0], types[START], types[CALL], types[-1]] == expected


def test_each_listed_eos_token_ends_generation(folder):
    amend(folder / "generation_config.json", eos_token_id=[7, END, 9])
    model = load(folder)
    vocabulary = llama_cpp.llama_model_get_vocab(model.model)
    ends = [t for t in range(model.n_vocab()) if llama_cpp.llama_vocab_is_eog(vocabulary, t)]
    assert ends == [7, 9, END]


def test_bos_is_added_when_the_post_processor_adds_it(folder):
    single = [{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}]
    processors = [BYTE_LEVEL, {"type": "TemplateProcessing", "single": single}]
    amend(folder / "tokenizer.json", post_processor={"type": "Sequence", "processors": processors})
    amend(folder / "config.json", bos_token_id=START)
    assert load(folder).tokenize(b"a") == [START, ord("a")]


def test_template_file_wins_over_the_tokenizer_config(folder):
    assert field(fetch(str(folder)), "tokenizer.chat_template") == CHATML
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert field(fetch(str(folder)), "tokenizer.chat_template") == "{{ messages }}"
