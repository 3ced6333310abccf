"""The limit on a body's depth, checked before any parser recurses into it."""

import asyncio
from itertools import accumulate

from ferrule.core.errors import too_large

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHERS = bytes(set(range(256)) - set(b'[]{}"'))
_CHUNK = 2**16


async def check_nesting(body: bytes, deepest: int) -> None:
    if body.count(b"[") + body.count(b"{") <= deepest:
        return
    if b'\\"' in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = body.translate(_STEPS, _OTHERS)
    depth, quoted = 0, 0
    for start in range(0, len(marks), _CHUNK):
        if start:
            await asyncio.sleep(0)
        stretches = marks[start : start + _CHUNK].split(b'"')
        steps = memoryview(b"".join(stretches[quoted::2])).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > deepest:
            raise too_large(f"The body is nested more than {deepest} deep", "json_depth")
        depth, quoted = depths[-1], (quoted + len(stretches) - 1) % 2
