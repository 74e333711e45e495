"""gpt-oss, Granite, Phi, GLM and OLMo."""

from webui.models.family import Family

FAMILIES = [
    # SDPA has no place for its attention sinks.
    Family(
        "gpt_oss", has_eager_attention=True, overflows_float16=True, expert_activations=7, gguf_architecture="gpt-oss"
    ),
    Family("granite", has_fused_decoder=True, gguf_architecture="granite"),
    Family("granitemoehybrid", has_fused_decoder=True, gguf_architecture="granite", has_gguf_only_if_dense=True),
    Family("phi3", gguf_architecture="phi3"),
    Family("glm", vllm_reasoning_parser="glm45"),
    Family("glm4", vllm_reasoning_parser="glm45", norms_per_block=4, overflows_float16=True),
    Family("glm4_moe", vllm_reasoning_parser="glm45", overflows_float16=True),
    Family("olmo", vllm_reasoning_parser="olmo3"),
    Family("olmoe", vllm_reasoning_parser="olmo3", has_query_key_norms=True),
    Family("olmo2", vllm_reasoning_parser="olmo3", has_query_key_norms=True),
    Family("olmo3", vllm_reasoning_parser="olmo3", has_query_key_norms=True),
]
