"""What each family publishes: the values of its config, its special tokens, and some of its tensors' names.

The chat templates are the copies that TRL ships, or else come from the model's own repository.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Family:
    name: str
    config: dict
    template: str
    special: dict  # tokens, with their ids
    stops: list
    tensors: list  # names that its checkpoint has
    plain: dict = field(default_factory=dict)  # tokens of their own that are not marked as special
    tokenizer: dict = field(default_factory=dict)  # more of tokenizer_config.json
    processor: dict | None = None
    no_reasoning: str | None = None  # why a reasoning row is learned without its reasoning
    no_tools: str | None = None

    @property
    def text(self):
        return self.config.get("text_config", self.config)


def settings(**values):
    return values


def numbered(first, tokens):
    return {token: first + at for at, token in enumerate(tokens.split())}


NOT_A_THINKER = "it does not think"
NO_PLACE = "its template has no tools"
_DENSE = ["model.embed_tokens.weight", "model.layers.0.self_attn.q_proj.weight", "model.layers.0.mlp.up_proj.weight"]
_PLAIN = settings(attention_dropout=0.0, hidden_act="silu", initializer_range=0.02, use_cache=True)
_BFLOAT16 = settings(torch_dtype="bfloat16")

_QWEN3 = _PLAIN | _BFLOAT16 | settings(attention_bias=False, bos_token_id=151643, eos_token_id=151645, head_dim=128)
_QWEN3 |= settings(max_position_embeddings=40960, rms_norm_eps=1e-6, rope_scaling=None, rope_theta=1_000_000)
_QWEN3 |= settings(sliding_window=None, use_sliding_window=False, vocab_size=151936)
_QWEN3_TOKENS = settings(
    special=numbered(151643, "<|endoftext|> <|im_start|> <|im_end|>"),
    plain=numbered(151657, "<tool_call> </tool_call>")
    | numbered(151665, "<tool_response> </tool_response> <think> </think>"),
    stops=["<|im_end|>", "<|endoftext|>"],
    tokenizer=settings(eos_token="<|im_end|>", pad_token="<|endoftext|>"),
)
QWEN3 = Family(
    "Qwen3",  # 0.6B
    _QWEN3
    | settings(model_type="qwen3", architectures=["Qwen3ForCausalLM"], tie_word_embeddings=True, max_window_layers=28)
    | settings(hidden_size=1024, intermediate_size=3072, num_hidden_layers=28)
    | settings(num_attention_heads=16, num_key_value_heads=8),
    "qwen3",
    tensors=[*_DENSE, "model.layers.0.self_attn.q_norm.weight"],
    **_QWEN3_TOKENS,
)
QWEN3_MOE = Family(
    "Qwen3-MoE, Thinking",  # 30B-A3B, with the template of its thinking release
    _QWEN3
    | settings(model_type="qwen3_moe", architectures=["Qwen3MoeForCausalLM"], tie_word_embeddings=False)
    | settings(hidden_size=2048, intermediate_size=6144, num_hidden_layers=48, max_window_layers=48)
    | settings(num_attention_heads=32, num_key_value_heads=4, decoder_sparse_step=1, mlp_only_layers=[])
    | settings(num_experts=128, num_experts_per_tok=8, moe_intermediate_size=768, norm_topk_prob=True)
    | settings(output_router_logits=False, router_aux_loss_coef=0.001),
    "qwen3_thinking_2507",
    tensors=["model.layers.0.mlp.experts.3.gate_proj.weight", "model.layers.0.mlp.gate.weight", "lm_head.weight"],
    **_QWEN3_TOKENS,
)
QWEN3_5 = Family(
    "Qwen3.5",  # 27B, with the template of the small models, which don't think unless asked
    settings(
        model_type="qwen3_5",
        architectures=["Qwen3_5ForConditionalGeneration"],
        tie_word_embeddings=False,
        **settings(image_token_id=248056, video_token_id=248057),
        **settings(vision_start_token_id=248053, vision_end_token_id=248054),
        text_config=_PLAIN
        | settings(model_type="qwen3_5_text", dtype="bfloat16", vocab_size=248320, eos_token_id=248044)
        | settings(hidden_size=5120, intermediate_size=17408, num_hidden_layers=64, max_position_embeddings=262144)
        | settings(num_attention_heads=24, num_key_value_heads=4, head_dim=256, attention_bias=False)
        | settings(attn_output_gate=True, full_attention_interval=4, rms_norm_eps=1e-6, mlp_only_layers=[])
        | settings(layer_types=(["linear_attention"] * 3 + ["full_attention"]) * 16, linear_conv_kernel_dim=4)
        | settings(linear_key_head_dim=128, linear_num_key_heads=16, mamba_ssm_dtype="float32")
        | settings(linear_value_head_dim=128, linear_num_value_heads=48)
        | settings(mtp_num_hidden_layers=1, mtp_use_dedicated_embeddings=False)
        | settings(
            rope_parameters=settings(rope_type="default", rope_theta=10_000_000, partial_rotary_factor=0.25)
            | settings(mrope_interleaved=True, mrope_section=[11, 11, 10])
        ),
        vision_config=settings(model_type="qwen3_5", depth=27, hidden_size=1152, intermediate_size=4304, num_heads=16)
        | settings(out_hidden_size=5120, num_position_embeddings=2304, patch_size=16, in_channels=3)
        | settings(spatial_merge_size=2, temporal_patch_size=2, deepstack_visual_indexes=[])
        | settings(hidden_act="gelu_pytorch_tanh"),
    ),
    "qwen3_5_nothink",
    special=numbered(248044, "<|endoftext|> <|im_start|> <|im_end|>")
    | numbered(248053, "<|vision_start|> <|vision_end|> <|vision_pad|> <|image_pad|> <|video_pad|>"),
    plain=numbered(248058, "<tool_call> </tool_call>")
    | numbered(248066, "<tool_response> </tool_response> <think> </think>"),
    stops=["<|endoftext|>"],
    tokenizer=settings(eos_token="<|im_end|>", pad_token="<|endoftext|>"),
    processor=settings(processor_class="Qwen3VLProcessor", image_processor_type="Qwen2VLImageProcessorFast")
    | settings(patch_size=16, temporal_patch_size=2, merge_size=2),
    tensors=[
        "model.language_model.layers.0.linear_attn.in_proj_qkv.weight",
        "model.visual.blocks.0.attn.qkv.weight",
        "mtp.fc.weight",
    ],
    no_reasoning="its template switches thinking off",
)

GEMMA3 = Family(
    "Gemma 3",  # 4B. It leaves its vocabulary, its context and its heads to transformers' defaults.
    _BFLOAT16
    | settings(model_type="gemma3", architectures=["Gemma3ForConditionalGeneration"], eos_token_id=[1, 106])
    | settings(boi_token_index=255999, eoi_token_index=256000, image_token_index=262144, mm_tokens_per_image=256)
    | settings(
        text_config=settings(model_type="gemma3_text", hidden_size=2560, intermediate_size=10240, num_hidden_layers=34)
        | settings(rope_scaling={"factor": 8.0, "rope_type": "linear"}, sliding_window=1024),
        vision_config=settings(model_type="siglip_vision_model", hidden_size=1152, intermediate_size=4304)
        | settings(num_attention_heads=16, num_hidden_layers=27, image_size=896, patch_size=14, vision_use_head=False),
    ),
    "gemma3",
    special=numbered(0, "<pad> <eos> <bos> <unk>")
    | numbered(105, "<start_of_turn> <end_of_turn>")
    | {"<start_of_image>": 255999, "<end_of_image>": 256000, "<image_soft_token>": 262144},
    stops=["<eos>", "<end_of_turn>"],
    tokenizer=settings(bos_token="<bos>", eos_token="<eos>", pad_token="<pad>")
    | settings(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>"),
    processor=settings(processor_class="Gemma3Processor", image_processor_type="Gemma3ImageProcessor")
    | settings(size={"height": 896, "width": 896}, image_seq_length=256),
    tensors=["language_model.model.layers.0.mlp.up_proj.weight", "multi_modal_projector.mm_input_projection_weight"],
    no_reasoning=NOT_A_THINKER,
    no_tools=NO_PLACE,
)

_GEMMA4_TEXT = settings(model_type="gemma4_text", dtype="bfloat16", vocab_size=262144, tie_word_embeddings=True)
_GEMMA4_TEXT |= settings(pad_token_id=0, eos_token_id=1, bos_token_id=2, head_dim=256, global_head_dim=512)
_GEMMA4_TEXT |= settings(final_logit_softcapping=30.0, hidden_activation="gelu_pytorch_tanh", rms_norm_eps=1e-6)
_GEMMA4_TEXT |= settings(vocab_size_per_layer_input=262144, use_double_wide_mlp=False, attention_bias=False)
_GEMMA4_TEXT["rope_parameters"] = {
    "full_attention": settings(partial_rotary_factor=0.25, rope_theta=1e6, rope_type="proportional"),
    "sliding_attention": settings(rope_theta=1e4, rope_type="default"),
}
_GEMMA4_LAYERS = ["sliding_attention"] * 5 + ["full_attention"]
_GEMMA4 = settings(model_type="gemma4", architectures=["Gemma4ForConditionalGeneration"], dtype="bfloat16")
_GEMMA4 |= settings(tie_word_embeddings=True, boi_token_id=255999, image_token_id=258880, eoi_token_id=258882)
_GEMMA4 |= settings(audio_config=None, vision_soft_tokens_per_image=280)
_GEMMA4["vision_config"] = (
    settings(model_type="gemma4_vision", hidden_size=1152, intermediate_size=4304, num_hidden_layers=27, head_dim=72)
    | settings(num_attention_heads=16, num_key_value_heads=16, patch_size=16, pooling_kernel_size=3)
    | settings(position_embedding_size=10240, standardize=True, use_clipped_linears=False)
)
_GEMMA4_TOKENS = settings(
    special=numbered(0, "<pad> <eos> <bos> <unk>")
    | numbered(46, '<|tool> <tool|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|>')
    | {"<|think|>": 98, "<|channel>": 100, "<channel|>": 101, "<|turn>": 105, "<turn|>": 106}
    | {"<|image>": 255999, "<|image|>": 258880, "<image|>": 258882},
    stops=["<eos>", "<turn|>", "<|tool_response>"],
    tokenizer=settings(bos_token="<bos>", eos_token="<eos>", pad_token="<pad>")
    | settings(boi_token="<|image>", eoi_token="<image|>", image_token="<|image|>"),
    processor=settings(
        processor_class="Gemma4Processor",
        image_processor={"image_processor_type": "Gemma4ImageProcessor"},
        video_processor={"video_processor_type": "Gemma4VideoProcessor"},
        feature_extractor={"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
    ),
)
GEMMA4 = Family(
    "Gemma 4",  # E4B's language model, with the vision tower of 26B-A4B and no audio tower
    _GEMMA4
    | settings(
        text_config=_GEMMA4_TEXT
        | settings(hidden_size=2560, intermediate_size=10240, num_hidden_layers=42, layer_types=_GEMMA4_LAYERS * 7)
        | settings(num_attention_heads=8, num_key_value_heads=2, num_kv_shared_layers=18, attention_k_eq_v=False)
        | settings(hidden_size_per_layer_input=256, enable_moe_block=False)
        | settings(sliding_window=512, max_position_embeddings=131072)
    ),
    "gemma4_v5",
    tensors=["model.language_model.embed_tokens_per_layer.weight", "model.language_model.layers.0.layer_scalar"],
    **_GEMMA4_TOKENS,
)
GEMMA4_MOE = Family(
    "Gemma 4 with experts",  # 26B-A4B
    _GEMMA4
    | settings(
        text_config=_GEMMA4_TEXT
        | settings(hidden_size=2816, intermediate_size=2112, num_hidden_layers=30, layer_types=_GEMMA4_LAYERS * 5)
        | settings(num_attention_heads=16, num_key_value_heads=8, num_global_key_value_heads=2, attention_k_eq_v=True)
        | settings(enable_moe_block=True, num_experts=128, top_k_experts=8, moe_intermediate_size=704)
        | settings(hidden_size_per_layer_input=0, num_kv_shared_layers=0, use_bidirectional_attention="vision")
        | settings(sliding_window=1024, max_position_embeddings=262144)
    ),
    "gemma4_v10",
    tensors=["model.language_model.layers.0.experts.gate_up_proj", "model.language_model.layers.0.router.proj.weight"],
    no_reasoning="its template switches thinking off",
    **_GEMMA4_TOKENS,
)

LLAMA3 = Family(
    "Llama 3.1",  # 8B
    _PLAIN
    | _BFLOAT16
    | settings(model_type="llama", architectures=["LlamaForCausalLM"], tie_word_embeddings=False, vocab_size=128256)
    | settings(hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, max_position_embeddings=131072)
    | settings(num_attention_heads=32, num_key_value_heads=8, attention_bias=False, mlp_bias=False, rms_norm_eps=1e-5)
    | settings(bos_token_id=128000, eos_token_id=[128001, 128008, 128009], pretraining_tp=1, rope_theta=500000.0)
    | settings(
        rope_scaling=settings(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
        | settings(original_max_position_embeddings=8192)
    ),
    "llama3_1",
    special=numbered(128000, "<|begin_of_text|> <|end_of_text|>")
    | numbered(128006, "<|start_header_id|> <|end_header_id|> <|eom_id|> <|eot_id|> <|python_tag|>"),
    stops=["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"],
    tokenizer=settings(bos_token="<|begin_of_text|>", eos_token="<|eot_id|>"),
    tensors=[*_DENSE, "lm_head.weight"],
    no_reasoning=NOT_A_THINKER,
)

MISTRAL = Family(
    "Mistral 3, in FP8",  # Devstral Small 2, with the template of Mistral Medium 3.5, which thinks
    settings(model_type="mistral3", architectures=["Mistral3ForConditionalGeneration"], dtype="bfloat16")
    | settings(image_token_index=10, multimodal_projector_bias=False, projector_hidden_act="gelu")
    | settings(tie_word_embeddings=False, spatial_merge_size=2, vision_feature_layer=-1)
    | settings(
        quantization_config=settings(quant_method="fp8", activation_scheme="static", weight_block_size=None)
        | settings(modules_to_not_convert=["model.vision_tower", "model.multi_modal_projector", "lm_head"])
        | settings(dequantize=False),
        text_config=_PLAIN
        | settings(model_type="ministral3", vocab_size=131072, max_position_embeddings=393216, sliding_window=None)
        | settings(hidden_size=5120, intermediate_size=32768, num_hidden_layers=40, rms_norm_eps=1e-5)
        | settings(num_attention_heads=32, num_key_value_heads=8, head_dim=128)
        | settings(
            rope_parameters=settings(rope_type="yarn", type="yarn", factor=48.0, beta_fast=32.0, beta_slow=1.0)
            | settings(llama_4_scaling_beta=0.1, mscale=1.0, mscale_all_dim=1.0, rope_theta=1e8)
            | settings(original_max_position_embeddings=8192)
        ),
        vision_config=settings(model_type="pixtral", hidden_size=1024, intermediate_size=4096, num_hidden_layers=24)
        | settings(num_attention_heads=16, head_dim=64, image_size=1540, patch_size=14, num_channels=3)
        | settings(hidden_act="silu", rope_parameters=settings(rope_theta=1e4, rope_type="default")),
    ),
    "mistral_medium_3_5",
    special=numbered(0, "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]")
    | numbered(8, "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END]")
    | numbered(17, "[SYSTEM_PROMPT] [/SYSTEM_PROMPT]")
    | numbered(32, "[ARGS] [CALL_ID] [THINK] [/THINK] [MODEL_SETTINGS] [/MODEL_SETTINGS]"),
    stops=["</s>"],
    tokenizer=settings(bos_token="<s>", eos_token="</s>", pad_token="<pad>"),
    processor=settings(processor_class="PixtralProcessor", image_processor_type="PixtralImageProcessorFast")
    | settings(patch_size=14, spatial_merge_size=2, size={"longest_edge": 1540}),
    tensors=["language_model.model.layers.0.mlp.up_proj.weight_scale_inv", "vision_tower.patch_conv.weight"],
)

PHI4 = Family(
    "Phi-4-mini",
    _PLAIN
    | _BFLOAT16
    | settings(model_type="phi3", architectures=["Phi3ForCausalLM"], tie_word_embeddings=True, vocab_size=200064)
    | settings(hidden_size=3072, intermediate_size=8192, num_hidden_layers=32, max_position_embeddings=131072)
    | settings(num_attention_heads=24, num_key_value_heads=8, rms_norm_eps=1e-5, sliding_window=262144)
    | settings(bos_token_id=199999, eos_token_id=199999, pad_token_id=199999, embd_pdrop=0.0, resid_pdrop=0.0)
    | settings(partial_rotary_factor=0.75, rope_theta=1e4, original_max_position_embeddings=4096)
    # The long factors, which count only beyond 4,096 tokens, are spread evenly over their published range.
    | settings(rope_scaling=settings(type="longrope", short_factor=[1.0] * 48, long_factor=[*map(float, range(1, 49))]))
    | settings(
        auto_map={
            "AutoConfig": "configuration_phi3.Phi3Config",
            "AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM",
            "AutoTokenizer": "Xenova/gpt-4o",
        }
    ),
    "phi4_mini",
    special={"<|endoftext|>": 199999} | numbered(200019, "<|assistant|> <|end|> <|user|> <|system|>"),
    plain=numbered(200023, "<|tool|> <|/tool|> <|tool_call|> <|/tool_call|> <|tool_response|>"),
    stops=["<|end|>", "<|endoftext|>"],
    tokenizer=settings(bos_token="<|endoftext|>", eos_token="<|endoftext|>", pad_token="<|endoftext|>"),
    tensors=["model.layers.0.self_attn.qkv_proj.weight", "model.layers.0.mlp.gate_up_proj.weight"],
    no_reasoning=NOT_A_THINKER,
)

GPT_OSS = Family(
    "gpt-oss, in MXFP4",  # 20B
    _PLAIN
    | settings(model_type="gpt_oss", architectures=["GptOssForCausalLM"], tie_word_embeddings=False, vocab_size=201088)
    | settings(hidden_size=2880, intermediate_size=2880, num_hidden_layers=24, max_position_embeddings=131072)
    | settings(num_attention_heads=64, num_key_value_heads=8, head_dim=64, attention_bias=True, sliding_window=128)
    | settings(layer_types=["sliding_attention", "full_attention"] * 12, initial_context_length=4096)
    | settings(num_local_experts=32, num_experts_per_tok=4, experts_per_token=4, swiglu_limit=7.0)
    | settings(output_router_logits=False, router_aux_loss_coef=0.9, rms_norm_eps=1e-5, rope_theta=150000)
    | settings(eos_token_id=200002, pad_token_id=199999)
    | settings(
        rope_scaling=settings(rope_type="yarn", factor=32.0, beta_fast=32.0, beta_slow=1.0, truncate=False)
        | settings(original_max_position_embeddings=4096),
        quantization_config=settings(
            quant_method="mxfp4",
            modules_to_not_convert=[
                *("model.layers.*.self_attn", "model.layers.*.mlp.router"),
                *("model.embed_tokens", "lm_head"),
            ],
        ),
    ),
    "gptoss",
    special=numbered(199998, "<|startoftext|> <|endoftext|>")
    | numbered(200002, "<|return|> <|constrain|>")
    | numbered(200005, "<|channel|> <|start|> <|end|> <|message|>")
    | {"<|call|>": 200012},
    stops=["<|return|>", "<|endoftext|>", "<|call|>"],
    tokenizer=settings(bos_token="<|startoftext|>", eos_token="<|return|>", pad_token="<|endoftext|>"),
    tensors=["model.layers.0.mlp.experts.gate_up_proj_blocks", "model.layers.0.self_attn.sinks"],
)

R1_DISTIL = Family(
    "DeepSeek-R1 distil",  # Qwen-1.5B
    _PLAIN
    | _BFLOAT16
    | settings(model_type="qwen2", architectures=["Qwen2ForCausalLM"], tie_word_embeddings=False, vocab_size=151936)
    | settings(hidden_size=1536, intermediate_size=8960, num_hidden_layers=28, max_position_embeddings=131072)
    | settings(num_attention_heads=12, num_key_value_heads=2, rms_norm_eps=1e-6, rope_theta=10000)
    | settings(bos_token_id=151643, eos_token_id=151643, max_window_layers=21, use_mrope=False)
    | settings(sliding_window=4096, use_sliding_window=False),
    "deepseek_r1_distill",
    special={"<｜end▁of▁sentence｜>": 151643, "<｜begin▁of▁sentence｜>": 151646},
    plain=numbered(151644, "<｜User｜> <｜Assistant｜>") | numbered(151648, "<think> </think>"),
    stops=["<｜end▁of▁sentence｜>"],
    tokenizer=settings(bos_token="<｜begin▁of▁sentence｜>", eos_token="<｜end▁of▁sentence｜>"),
    tensors=[*_DENSE, "model.layers.0.self_attn.q_proj.bias"],
    no_tools=NO_PLACE,
)

GRANITE = Family(
    "Granite 4.0",  # 350M, whose type is that of the hybrids though it has only attention layers and no experts
    _PLAIN
    | _BFLOAT16
    | settings(model_type="granitemoehybrid", architectures=["GraniteMoeHybridForCausalLM"], vocab_size=100352)
    | settings(hidden_size=1024, intermediate_size=2048, shared_intermediate_size=2048, num_hidden_layers=28)
    | settings(num_attention_heads=16, num_key_value_heads=4, layer_types=["attention"] * 28, tie_word_embeddings=True)
    | settings(attention_multiplier=0.015625, embedding_multiplier=12, residual_multiplier=0.263, logits_scaling=4)
    | settings(num_local_experts=0, num_experts_per_tok=0, mamba_n_heads=128, mamba_expand=2, mamba_d_state=256)
    | settings(position_embedding_type="rope", rope_theta=10_000_000, max_position_embeddings=32768, rms_norm_eps=1e-5)
    | settings(bos_token_id=100257, eos_token_id=100257, pad_token_id=100256),
    "ibm-granite/granite-4.0-350m",
    special=numbered(100256, "<|pad|> <|end_of_text|>") | numbered(100264, "<|start_of_role|> <|end_of_role|>"),
    plain=numbered(100270, "<tool_call> </tool_call> <tool_response> </tool_response> <think> </think>"),
    stops=["<|end_of_text|>"],
    tokenizer=settings(bos_token="<|end_of_text|>", eos_token="<|end_of_text|>", pad_token="<|pad|>"),
    tensors=["model.layers.0.shared_mlp.input_linear.weight", "model.layers.0.self_attn.q_proj.weight"],
    no_reasoning=NOT_A_THINKER,
)

SMOLLM3 = Family(
    "SmolLM3",  # 3B
    _PLAIN
    | _BFLOAT16
    | settings(model_type="smollm3", architectures=["SmolLM3ForCausalLM"], tie_word_embeddings=True, vocab_size=128256)
    | settings(hidden_size=2048, intermediate_size=11008, num_hidden_layers=36, max_position_embeddings=65536)
    | settings(num_attention_heads=16, num_key_value_heads=4, attention_bias=False, mlp_bias=False, rms_norm_eps=1e-6)
    | settings(layer_types=["full_attention"] * 36, no_rope_layers=[1, 1, 1, 0] * 9, no_rope_layer_interval=4)
    | settings(rope_theta=5e6, sliding_window=None, use_sliding_window=False, use_cache=False)
    | settings(bos_token_id=128000, eos_token_id=128012, pad_token_id=128004),
    "smollm3",
    special=numbered(128000, "<|begin_of_text|> <|end_of_text|>") | numbered(128011, "<|im_start|> <|im_end|>"),
    plain=numbered(128002, "<think> </think>")
    | numbered(128013, "<tool_response> </tool_response> <tool_call> </tool_call>"),
    stops=["<|im_end|>"],
    tokenizer=settings(eos_token="<|im_end|>", pad_token="<|im_end|>"),
    tensors=_DENSE,
)

FAMILIES = {
    "qwen3": QWEN3,
    "qwen3_5": QWEN3_5,
    "qwen3_moe": QWEN3_MOE,
    "gemma3": GEMMA3,
    "gemma4": GEMMA4,
    "gemma4_moe": GEMMA4_MOE,
    "llama3": LLAMA3,
    "mistral3": MISTRAL,
    "phi4": PHI4,
    "gpt_oss": GPT_OSS,
    "r1_distil": R1_DISTIL,
    "granite": GRANITE,
    "smollm3": SMOLLM3,
}
