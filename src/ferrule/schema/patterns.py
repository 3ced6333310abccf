"""The pass that turns ECMA-262 regular expressions into llguidance's."""

import re
from collections.abc import Iterable
from functools import lru_cache

from jsonschema_rs import Validator, validator_for

FORMATS = {
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
    "uri",
}

_URI = r"([A-Za-z0-9._~:/?#@!$&'()*+,;=\[\]-]|%[0-9A-Fa-f]{2})"
_SEGMENT = _URI.replace(":/?#", "")
FORMAT_OUTLINES = {
    "uri-reference": f"^([A-Za-z][A-Za-z0-9+.-]*:{_URI}*|{_SEGMENT}*([/?#]{_URI}*)?)$",
    "uri-template": r"^([^{}]|\{[^{}]+\})*$",
    "json-pointer": r"^(/([^~]|~[01])*)?$",
}
"""Patterns that every string of these formats meets."""

_PIECE = re.compile(r"\\u[0-9a-fA-F]{4}|\\[pPx]\{[^}]*\}|\\c[A-Za-z]|\\.|\{\d+(?:,\d*)?\}|.", re.S)
_LOOK = re.compile(r"\(\?<?[=!]")
_MEANINGFUL = set("dDwWsSnrtfvxupP")


@lru_cache(256)
def _searcher(pattern: str) -> Validator:
    return validator_for({"pattern": pattern})


def matches(pattern: str, text: str) -> bool:
    return _searcher(pattern).is_valid(text)


def translate(pattern: str) -> tuple[str, bool]:
    """The pattern for llguidance, and whether it is exact. If not, it admits more."""
    pattern = pattern.replace("[^]", r"[\s\S]")
    out: list[str] = []
    groups: list[int | None] = []
    in_class, exact = False, True
    for found in _PIECE.finditer(pattern):
        piece = found[0]
        if in_class:
            in_class = piece != "]"
            shorthand = out[-1] in (r"\w", r"\d", r"\s") or pattern[found.end() :][:2] in (
                r"\w",
                r"\d",
                r"\s",
            )
            plain = piece in "[&~" or (piece == "-" and (shorthand or out[-1] == "-"))
            out.append(literal(piece) if plain else r"\x08" if piece == r"\b" else _escape(piece))
        elif piece in (r"\b", r"\B") or re.fullmatch(r"\\[1-9]", piece):
            exact = False
            out.append("" if piece[1] in "bB" else r"(?:[\s\S]*)")
        elif piece == ")" and groups and (start := groups.pop()) is not None:
            exact = False
            del out[start:]
        else:
            if piece == "(":
                groups.append(len(out) if _LOOK.match(pattern, found.start()) else None)
            in_class = piece == "["
            out.append(f"\\{piece}" if piece in "{}" else _escape(piece))
    return "".join(out), exact


def tolerated(pattern: str) -> str:
    """Browsers take a lone `{` or `[\\w-.]`. The validator wants them escaped."""
    try:
        _searcher(pattern)
    except ValueError:
        translated, exact = translate(pattern)
        return translated if exact else pattern
    return pattern


def _escape(piece: str) -> str:
    if len(piece) == 3 and piece.startswith(r"\c"):
        return f"\\x{ord(piece[2]) % 32:02x}"
    if len(piece) != 2 or piece[0] != "\\" or piece[1] in _MEANINGFUL:
        return piece
    return r"\x00" if piece[1] == "0" else literal(piece[1])


def literal(text: str) -> str:
    return "".join(f"\\x{ord(c):02x}" if c in r"\.+*?()|[]{}^$#&-~" else c for c in text)


def none_of(texts: Iterable[str]) -> str:
    """A pattern for every string but these."""

    def after(tails: set[str]) -> str:
        firsts = sorted({tail[0] for tail in tails if tail})
        other = f"[^{literal(''.join(firsts))}]" if firsts else r"[\s\S]"
        options = [literal(c) + after({t[1:] for t in tails if t[:1] == c}) for c in firsts]
        options.append(other + r"[\s\S]*")
        return f"(?:{'|'.join(options)}){'' if '' in tails else '?'}"

    return f"^{after(set(texts))}$"
