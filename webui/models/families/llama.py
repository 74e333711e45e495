"""Llama and Mistral, whose layers SmolLM2 and many others have too."""

from webui.models.family import Family

FAMILIES = [
    Family("llama", has_fused_decoder=True, gguf_architecture="llama"),
    Family("mistral", has_fused_decoder=True, slides_in_every_layer=True, gguf_architecture="llama"),
]
