"""vLLM's command line, from the model and the hardware. Pure decisions, to be tested on described cards."""

import json
import math
import re
from typing import Any

from webui.core.problems import Problem, error, problem
from webui.core.workspace import read_json
from webui.data import thinking
from webui.models.folder import ADAPTER_CONFIG, PROCESSOR_FILES, overflows_float16, text_config
from webui.models.locate import Source
from webui.models.precision import choose_precision, quantisation, wanted_precision
from webui.models.sizes import sizes_of
from webui.models.tensors import ADAPTER_WEIGHTS, read_header
from webui.models.tool_template import lacks_tools, with_tools
from webui.serve.launch import Launch, with_flags
from webui.system.devices import Device

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the sizes that its LoRA kernels come in
_MOST_SHARE, _SPARE_BYTES = 0.92, 2**29
# Older releases ignore some of these in silence, which is worse than refusing them.
_LORA_FEATURES: tuple[str, ...] = (
    "use_dora",
    "modules_to_save",
    "lora_bias",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
)
_LORA_FEATURES += ("use_bdlora", "rank_pattern", "alpha_pattern", "trainable_token_indices", "target_parameters")
# What a template writes, and the parser that reads it back. The first match wins.
_TOOL_PARSERS = (
    ("<|tool_call>", "gemma4"),
    ("<function=", "qwen3_xml"),
    ("\n<arg_key>", "glm45"),
    ("<arg_key>", "glm47"),
    ("<tool_call>", "hermes"),
    ("<|tool_call|>", "granite"),
    ("[TOOL_CALLS]", "mistral"),
    ("<|channel|>", "openai"),
    ("<｜tool▁calls▁begin｜>", "deepseek_v3"),
    ("<function_calls>", "olmo3"),
    ("<|tool_call_start|>", "lfm2"),
    ("ipython", "llama3_json"),
)
_REASONING_PARSERS = {thinking.GEMMA: "gemma4", thinking.MISTRAL: "mistral", thinking.HARMONY: "openai_gptoss"}
# For <think>, by a part of the model's type.
_THINK_PARSERS = (("qwen", "qwen3"), ("glm", "glm45"), ("olmo", "olmo3"), ("", "deepseek_r1"))
# It would take these from generation_config.json, the first as a cap on every request. Other engines don't.
_UNSET = dict.fromkeys(("max_new_tokens", "presence_penalty", "frequency_penalty"))
_PARALLEL = re.compile(r"--(tensor|pipeline|data)[-_]parallel[-_]size|-[tpd]p\b|--nnodes|-n\b")


def base_obstacle(source: Source) -> Problem | None:
    method = "bitsandbytes" if source.quantize else quantisation(source.weights).get("quant_method")
    return problem("engine_unsupported.quantisation", method=method) if method == "bitsandbytes" else None


def adapter_obstacle(source: Source) -> Problem | None:
    """Why vLLM can't apply this adapter as it is."""
    if source.adapter is None:
        return None
    config = read_json(source.adapter / ADAPTER_CONFIG)
    features = [name for name in _LORA_FEATURES if config.get(name)]
    features += [
        f"{name}={config[name]}"
        for name, plain in (("peft_type", "LORA"), ("bias", "none"))
        if config.get(name, plain) != plain
    ]
    if re.match(r"pissa|olora|corda|loftq", start := str(config.get("init_lora_weights"))):
        features.append(f"init_lora_weights={start}")
    if source.vision and any(
        read_json(source.processor / name) != read_json(source.weights / name) for name in PROCESSOR_FILES
    ):  # vLLM takes the base's
        features.append(PROCESSOR_FILES[0])
    if config.get("r", 0) > _RANKS[-1]:
        features.append(f"r={config['r']}")
    names = read_header(source.adapter / ADAPTER_WEIGHTS)
    features += [name for name in names if not re.search(r"\.lora_[AB]\.weight$", name) or "lm_head" in name][:1]
    return problem("engine_unsupported.adapter", adapter=source.adapter.name, feature=features[0]) if features else None


def tool_parser(template: str) -> str | None:
    return next((name for sign, name in _TOOL_PARSERS if sign in template and "tools" in template), None)


def splits_evenly(config: dict[str, Any], parts: int) -> bool:
    heads = config.get("num_attention_heads") or config.get("n_head") or 1
    shared = config.get("num_key_value_heads") or heads
    # A quantised matrix is cut only between its groups.
    group = 128 if config.get("quantization_config") else 1
    return parts == 1 or not (
        heads % parts or (shared % parts and parts % shared) or config.get("intermediate_size", 0) % (parts * group)
    )


def _parallel(launch: Launch, cards: int) -> dict[str, list[str]]:
    """As many cards as the heads allow share each layer, and the rest take layers of their own."""
    config, own = sizes_of(launch.source.weights).config, " ".join(launch.flags)
    asked = re.search(r"(?:--tensor[-_]parallel[-_]size|-tp)[ =](\d+)", own)
    if asked and not splits_evenly(config, parts := max(1, int(asked[1]))):
        sizes = [each for each in range(1, 17) if splits_evenly(config, each)]
        raise error("engine_unsupported.heads", parts=parts, heads=config.get("num_attention_heads", 1), sizes=sizes)
    if cards < 2 or any(map(_PARALLEL.match, launch.flags)):
        return {}
    tensor = max(each for each in range(1, cards + 1) if cards % each == 0 and splits_evenly(config, each))
    return {"--tensor-parallel-size": [str(tensor)], "--pipeline-parallel-size": [str(cards // tensor)]}


def precision(launch: Launch, cards: list[Device]) -> str:
    if given := re.search(r"--dtype[ =](\w+)", " ".join(launch.flags)):
        return {"half": "float16", "float": "float32", "auto": "bfloat16"}.get(given[1], given[1])
    wanted = wanted_precision(launch.settings)
    if wanted == "float32" and (launch.settings.adapter or quantisation(launch.source.weights)):
        wanted = "bfloat16"  # on a GPU, those kernels take 16 bits only
    has_bfloat16 = all(each.has_bfloat16 for each in cards)
    return choose_precision(
        "cuda" if cards else "cpu", has_bfloat16, wanted, not overflows_float16(launch.source.weights)
    )


def _memory_share(cards: list[Device], reserved_bytes: int | None) -> dict[str, list[str]]:
    """vLLM takes nine tenths of a card unless it is told, and won't start if that much isn't free."""
    shares = [
        min(reserved_bytes or each.total_bytes, each.total_bytes - each.used_bytes - _SPARE_BYTES) / each.total_bytes
        for each in cards
        if each.total_bytes
    ]
    share = max(0.01, math.floor(100 * min([_MOST_SHARE, *shares])) / 100)
    return {"--gpu-memory-utilization": [f"{share:.2f}"]} if shares else {}


def _reply_flags(launch: Launch) -> dict[str, list[str]]:
    """What it needs to tell reasoning and tool calls from the answer."""
    flags: dict[str, list[str]] = {}
    if parser := tool_parser(launch.template):
        flags |= {"--enable-auto-tool-choice": [], "--tool-call-parser": [parser]}
    if lacks_tools(launch.template):
        flags["--chat-template"] = [with_tools(launch.template)]
    if launch.can_think:
        family = text_config(launch.source.weights).get("model_type", "")
        for_think = next(name for sign, name in _THINK_PARSERS if sign in family)
        flags["--reasoning-parser"] = [_REASONING_PARSERS.get(thinking.marks_of(launch.template), for_think)]
        if launch.thinking_is_off:  # or the parser would take the whole answer for reasoning
            flags["--default-chat-template-kwargs"] = [json.dumps({"enable_thinking": False})]
    return flags


def arguments(
    launch: Launch, cards: list[Device], reserved_bytes: int | None, listen: dict[str, list[str]]
) -> list[str]:
    source, settings = launch.source, launch.settings
    adapters = {name: each.adapter for name, each in launch.served.items() if each.adapter}
    flags = listen | {
        # A base that is not itself deployed needs a name that no request can have.
        "--served-model-name": [f"base:{launch.name}" if source.adapter else launch.name],
        "--dtype": [precision(launch, cards)],
        "--max-model-len": [str(launch.context or "auto")],
        "--override-generation-config": [json.dumps(launch.sampling | _UNSET)],
        # The built-in engine's library, so that both take the same schemas.
        "--structured-outputs-config": [json.dumps({"backend": "guidance", "disable_any_whitespace": True})],
        "--tokenizer-mode": ["hf"],  # for Mistral it would take another tokenizer, and not the template of training
    }
    if settings.tokenizer != source.weights:
        flags["--tokenizer"] = [str(settings.tokenizer)]
    if settings.generation_config.parent != source.weights:  # it has the stop tokens that training added
        flags["--generation-config"] = [str(settings.generation_config.parent)]
    if adapters:
        rank = max(read_json(each / ADAPTER_CONFIG).get("r", 8) for each in adapters.values())
        flags |= {
            "--enable-lora": [],
            "--lora-modules": [json.dumps({"name": name, "path": str(path)}) for name, path in adapters.items()],
            "--max-lora-rank": [str(next(each for each in _RANKS if each >= rank))],
            "--max-loras": [str(min(len(adapters), 8))],
            "--max-cpu-loras": [str(len(adapters))],
        }
    flags |= _reply_flags(launch)
    flags |= {"--trust-remote-code": []} if source.trust_remote_code else {}
    # On a CPU, compiling takes minutes and gains little.
    flags |= _parallel(launch, len(cards))
    flags |= _memory_share(cards, reserved_bytes) if cards else {"--enforce-eager": []}
    return ["serve", str(source.weights), *with_flags(flags, launch.flags)]


def environment(launch: Launch) -> dict[str, str]:
    quiet = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
    across_machines = any(
        re.match(r"--nnodes|-n\b|--data[-_]parallel[-_]address|.*\bray$", each) for each in launch.flags
    )
    return quiet if across_machines else quiet | {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
