"""The models and adapters that vLLM can't serve as they are."""

import re
from pathlib import Path
from typing import Any

from webui.core.problems import Problem, problem
from webui.core.workspace import read_json
from webui.models.folder import ADAPTER_CONFIG, PROCESSOR_FILES, changes_base
from webui.models.locate import Source
from webui.models.size.shape import quant_method
from webui.models.stored.tensors import ADAPTER_WEIGHTS, read_header

LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the sizes that its LoRA kernels come in
# Older releases ignore some of these in silence, which is worse than refusing them.
_UNSUPPORTED_LORA_OPTIONS = (
    "use_dora",
    "modules_to_save",
    "lora_bias",
    "layer_replication",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "rank_pattern",
    "alpha_pattern",
    "trainable_token_indices",
    "target_parameters",
)
_REQUIRED_LORA_VALUES = {"peft_type": "LORA", "bias": "none"}
_LORA_MATRIX = re.compile(r"\.lora_[AB]\.weight$")


def base_obstacle(source: Source) -> Problem | None:
    method = "bitsandbytes" if source.quantize else quant_method(source.weights)
    if method == "bitsandbytes":
        return problem("engine_unsupported.quantisation", method=method)
    return None


def adapter_obstacle(source: Source) -> Problem | None:
    """Returns why vLLM can't apply this adapter unmerged."""
    if source.adapter is None:
        return None
    config = read_json(source.adapter / ADAPTER_CONFIG)
    features = _unsupported_options(config)
    if source.vision and _has_own_processor(source):  # vLLM would take the base's
        features.append(PROCESSOR_FILES[0])
    if config.get("r", 0) > max(LORA_RANKS):
        features.append(f"r={config['r']}")
    features += _unsupported_tensors(source.adapter)
    if not features:
        return None
    return problem("engine_unsupported.adapter", adapter=source.adapter.name, feature=features[0])


def _unsupported_options(config: dict[str, Any]) -> list[str]:
    options = [name for name in _UNSUPPORTED_LORA_OPTIONS if config.get(name)]
    for name, required in _REQUIRED_LORA_VALUES.items():
        if config.get(name, required) != required:
            options.append(f"{name}={config[name]}")
    if changes_base(config):
        options.append(f"init_lora_weights={config['init_lora_weights']}")
    return options


def _has_own_processor(source: Source) -> bool:
    return any(read_json(source.processor / name) != read_json(source.weights / name) for name in PROCESSOR_FILES)


def _unsupported_tensors(adapter: Path) -> list[str]:
    names = read_header(adapter / ADAPTER_WEIGHTS)
    return [name for name in names if not _LORA_MATRIX.search(name) or "lm_head" in name]
