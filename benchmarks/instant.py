"""An upstream that answers at once, for Granian. The model `slow` takes ten seconds."""

import asyncio
import json

WORDS = ["A", "short", "answer", "of", "twelve", "tokens", ",", "one", "in", "each", "chunk", "."]
USAGE = {"prompt_tokens": 20, "completion_tokens": 12, "total_tokens": 32}


def _reply(kind, key, message, reason, **more):
    choice = {"index": 0, key: message, "finish_reason": reason}
    head = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "m"}
    return json.dumps(head | {"choices": [choice], **more}).encode()


def _chunk(delta, reason=None, **more):
    return b"data: %b\n\n" % _reply("chat.completion.chunk", "delta", delta, reason, **more)


CHUNKS = [_chunk({"role": "assistant", "content": f" {word}"}) for word in WORDS]
CHUNKS.append(_chunk({}, "stop", usage=USAGE) + b"data: [DONE]\n\n")
MESSAGE = {"role": "assistant", "content": " ".join(WORDS)}
WHOLE = _reply("chat.completion", "message", MESSAGE, "stop", usage=USAGE)
MODELS = json.dumps({"data": [{"id": "m", "max_model_len": 2**20}]}).encode()


async def app(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    streamed = b'"stream":true' in body or b'"stream": true' in body
    kind = b"text/event-stream" if streamed else b"application/json"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    if b'"model":"slow"' in body[:200]:
        for chunk in CHUNKS[:-1]:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(0.85)
        last = CHUNKS[-1]
    else:
        last = b"".join(CHUNKS) if streamed else WHOLE if body else MODELS
    await send({"type": "http.response.body", "body": last})
