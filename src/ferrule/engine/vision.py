"""A model's projector, through llama.cpp's `mtmd`: from a picture to rows in the model's memory."""

import ctypes
import io
import os
from typing import Any

import llama_cpp as llama
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from ferrule.core.errors import invalid
from ferrule.engine import native
from ferrule.engine.protocol import ModelSpec, Outline, Tile

_LEAST_SIDE = 32
_SLIMMEST = 16
_NO_CALLBACK = mtmd.mtmd_helper_post_decode_callback()


def _canvas(size: tuple[int, int]) -> tuple[int, int]:
    """Preprocessors scale a sliver down to nothing, and abort."""
    least = max(_LEAST_SIDE, max(size) // _SLIMMEST)
    return max(size[0], least), max(size[1], least)


class Projector:
    def __init__(self, spec: ModelSpec, model: Any, context: Any, batch_rows: int) -> None:
        mtmd.mtmd_helper_log_set(native.keep_errors, ctypes.c_void_p(0))
        params = mtmd.mtmd_context_params_default()
        params.use_gpu, params.n_threads = spec.gpu_layers != 0, spec.threads
        params.print_timings = params.warmup = False
        self._own: Any = mtmd.mtmd_init_from_file(os.fsencode(spec.projector or ""), model, params)
        if not self._own:
            raise native.failure(f"llama.cpp cannot load {spec.projector}; set vision = false")
        self._context, self._batch_rows = context, batch_rows
        self._chunks: Any = mtmd.mtmd_input_chunks_init()
        self._picture = b""
        """What `_chunks` were cut from."""

    def outline(self, size: tuple[int, int]) -> Outline:
        self._cut(_canvas(size), None)
        found = Outline([], [])
        for place in range(mtmd.mtmd_input_chunks_size(self._chunks)):
            chunk: Any = mtmd.mtmd_input_chunks_get(self._chunks, place)
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                text: Any = mtmd.mtmd_input_chunk_get_tokens_text(
                    chunk, ctypes.pointer(ctypes.c_size_t())
                )
                found.tokens += text[:count]
                continue
            if count > self._batch_rows and mtmd.mtmd_decode_use_non_causal(self._own, chunk):
                raise invalid("An image is too large for this model's cache", "messages")
            positions = mtmd.mtmd_input_chunk_get_n_pos(chunk)
            found.tiles.append(Tile(len(found.tokens), count, positions, place))
            found.tokens += [-1] * count
        return found

    def look(self, slot: int, position: int, picture: bytes, place: int) -> int:
        """llama.cpp's status."""
        if picture != self._picture:
            image = Image.open(io.BytesIO(picture))
            canvas = Image.new("RGB", _canvas(image.size), "white")
            canvas.paste(image)
            self._cut(canvas.size, canvas.tobytes())
            self._picture = picture
        chunk: Any = mtmd.mtmd_input_chunks_get(self._chunks, place)
        if mtmd.mtmd_encode_chunk(self._own, chunk):
            raise native.failure("llama.cpp cannot encode an image")
        decode: Any = mtmd.mtmd_helper_decode_image_chunk
        rows, after = mtmd.mtmd_get_output_embd(self._own), ctypes.pointer(llama.llama_pos())
        where = position, slot, self._batch_rows, after
        return int(decode(self._own, self._context, chunk, rows, *where, _NO_CALLBACK, None))

    def close(self) -> None:
        mtmd.mtmd_input_chunks_free(self._chunks)
        mtmd.mtmd_free(self._own)

    def _cut(self, size: tuple[int, int], pixels: bytes | None) -> None:
        """Without pixels, the chunks have only their sizes."""
        self._picture = b""
        data: Any = ctypes.cast(ctypes.c_char_p(pixels), ctypes.POINTER(ctypes.c_uint8))
        bitmap: Any = mtmd.mtmd_bitmap_init(*size, data)
        parts: Any = ctypes.pointer(ctypes.pointer(mtmd.mtmd_input_part(None, bitmap)))
        failed = mtmd.mtmd_tokenize_from_parts(self._own, self._chunks, parts, 1, False)
        mtmd.mtmd_bitmap_free(bitmap)
        if failed:
            raise invalid("This model cannot take an image of that shape", "messages")
