"""What the names of GGUF files say: their quantization and how they are split."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ferrule.core.errors import SetupError

_SPLIT = re.compile(r"(.+)-\d{5}-of-(?!0{5})(\d{5})\.gguf")
_QUANTIZATION = re.compile(
    r"(?<![A-Z\d])(?:UD-)?(?:[IT]?Q\d(?:_(?:[A-Z]{1,3}|\d))*|BF16|FP?16|FP?32|MXFP4(?:_MOE)?)"
    r"(?![A-Z\d])"
)
_COMPANION = re.compile(r"mmproj|(?:^|/)imatrix[^/]*$|\.imatrix\.gguf$", re.IGNORECASE)
_PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_K", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "MXFP4", "F16", "BF16")


def split_parts(name: str) -> list[str]:
    """Every file of the model that `name` belongs to, in order."""
    match = _SPLIT.fullmatch(name)
    if match is None:
        return [name]
    stem, count = match.groups()
    return [f"{stem}-{part:05}-of-{count}.gguf" for part in range(1, int(count) + 1)]


def variants(names: Iterable[str]) -> dict[str, list[str]]:
    """The GGUF models among `names`, by quantization."""
    found: dict[str, list[str]] = {}
    # Of two with one quantization, the longer name is a split copy or a draft model.
    for name in sorted(_models(names), key=lambda name: (len(name), name)):
        found.setdefault(_label(name), split_parts(name))
    return found


def choose(found: dict[str, list[str]], quantization: str | None, origin: str) -> list[str]:
    """The files of the quantization asked for, or of the best all-rounder."""
    if quantization is None and len(found) == 1:
        return next(iter(found.values()))
    for label in (quantization, f"UD-{quantization}") if quantization else _PREFERRED:
        if label in found:
            return found[label]
    raise SetupError(
        f"{origin} has no {quantization or _PREFERRED[0]} file. "
        f"Use {origin}:QUANT with one of: {', '.join(sorted(found))}."
    )


def projector_among(names: Collection[str], model: str) -> str | None:
    """A model's projector: one named after it, or any if all the models are of one family."""
    family = _family(model)
    alone = set(map(_family, _models(names))) == {family}
    found = [name for name in names if "mmproj" in name.lower() and name.lower().endswith(".gguf")]
    fitting = [name for name in found if _family(name) == family] or found * alone
    return min(fitting, key=lambda name: (_label(name) not in ("Q8_0", "F16"), name), default=None)


def find_projector(model: Path) -> Path | None:
    """Beside the model, or one level up from a folder that is named for its quantization."""
    nested = _QUANTIZATION.fullmatch(model.parent.name.upper())
    folder = model.parents[1] if nested else model.parent
    names = {model.name, *(path.name for path in folder.iterdir())}
    return folder / name if (name := projector_among(names, model.name)) else None


def _models(names: Iterable[str]) -> list[str]:
    return [n for n in names if n.lower().endswith(".gguf") and not _COMPANION.search(n)]


def _family(name: str) -> str:
    stem = _QUANTIZATION.sub("", name.upper().rpartition("/")[2])
    return re.sub(r"MMPROJ|\d{5}-OF-\d{5}|\.GGUF$|[\W_]", "", stem)


def _label(name: str) -> str:
    labels: list[str] = _QUANTIZATION.findall(name.upper())
    stem = split_parts(name)[0].upper().rpartition("/")[2].removesuffix(".GGUF")
    return labels[-1] if labels else stem
