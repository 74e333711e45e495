"""Gemma 1 to 4."""

from functools import partial

from webui.models.family import Family

_gemma2 = partial(Family, norms_per_block=4, overflows_float16=True)
_gemma3 = partial(_gemma2, has_query_key_norms=True)

FAMILIES = [
    Family("gemma", gguf_architecture="gemma"),
    _gemma2("gemma2", gguf_architecture="gemma2"),
    _gemma3("gemma3_text", prefix="gemma3", gguf_architecture="gemma3"),
    _gemma3(
        "gemma4_text", prefix="gemma4", gguf_architecture="gemma4", has_value_norms=True, has_dense_beside_experts=True
    ),
]
