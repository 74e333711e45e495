"""Llama, Mistral and SmolLM3. SmolLM2 and many others are of Llama's type."""

from webui.models.family import Family

FAMILIES = [
    Family("llama", has_fused_decoder=True, gguf_architecture="llama"),
    Family("mistral", has_fused_decoder=True, slides_in_every_layer=True, gguf_architecture="llama"),
    Family("ministral3", gguf_architecture="mistral3"),
    Family("mixtral", gguf_architecture="llama"),
    Family("smollm3", gguf_architecture="smollm3"),
]
