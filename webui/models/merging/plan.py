"""Every operation of a merge, worked out and validated from names and shapes before any weight is read."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from webui.core.problems import error
from webui.core.workspace import read_json
from webui.models.folder import ADAPTER_CONFIG, text_config
from webui.models.locate import Source
from webui.models.merging.experts import Experts, Share, is_on_experts
from webui.models.tensors import ADAPTER_WEIGHTS, TensorInfo, is_spare_copy, layer_name, read_header, read_tensors

_PARTS = {
    ".lora_A.weight": "a",
    ".lora_B.weight": "b",
    ".lora_embedding_A": "a",
    ".lora_embedding_B": "b",
    ".lora_magnitude_vector": "magnitude",
    ".lora_magnitude_vector.weight": "magnitude",
    ".token_adapter.trainable_tokens_delta": "new_rows",
}
# Options of PEFT that change the arithmetic in ways that `apply` does not know.
_FOREIGN_OPTIONS = (
    "lora_bias",
    "layer_replication",
    "use_qalora",
    "alora_invocation_tokens",
    "use_bdlora",
    "arrow_config",
    "kasa_config",
    "ensure_weight_tying",
)
_BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq", "lora_ga", "astra")
_EMBEDDINGS = ("embed_tokens.weight", "wte.weight", "word_embeddings.weight")
HEAD = "lm_head.weight"


class NeedsPeft(Exception):
    """The adapter may be sound, but it is not one that can be merged tensor by tensor."""


@dataclass
class Operation:
    """How one output tensor is made. `a`, `b`, `magnitude`, `whole` and `new_rows` name tensors of the adapter."""

    source: str  # the base's tensor
    shape: tuple[int, ...]
    whole: str | None = None  # stands in for the source
    a: str | None = None
    b: str | None = None
    magnitude: str | None = None
    new_rows: str | None = None  # stand in for those of `tokens`
    tokens: tuple[int, ...] = ()
    scale: float = 1.0
    transposed: bool = False
    share: Share | None = None  # of `a` and `b`, if they hold a whole layer's experts

    @property
    def changes(self) -> bool:
        return bool(self.whole or self.a or self.new_rows)


@dataclass
class Plan:
    base: dict[str, TensorInfo]
    operations: dict[str, Operation]  # by output name: every tensor of the base, and a head if it was untied
    config_changes: dict[str, Any] = field(default_factory=dict)


def _setting(config: dict[str, Any], patterns: str, default: float, module: str) -> float:
    matches = (value for key, value in (config.get(patterns) or {}).items() if re.match(rf"(.*\.)?({key})$", module))
    return next(matches, default)


def _scale(config: dict[str, Any], module: str) -> float:
    rank = _setting(config, "rank_pattern", config["r"], module)
    alpha = _setting(config, "alpha_pattern", config["lora_alpha"], module)
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)


def _plan_experts(plan: Plan, tensors: dict[str, TensorInfo], config: dict[str, Any]) -> set[str]:
    """Returns the adapter's tensors that it has placed."""
    experts, placed = Experts(plan.base), set[str]()
    for a in tensors:
        module = a.removesuffix(".lora_A.weight")
        if module == a or not is_on_experts(module):
            continue
        if (b := f"{module}.lora_B.weight") not in tensors:
            raise error("adapter_mismatch.half", layer=module)
        targets = experts.targets(module, inputs=tensors[a].shape[-1], outputs=tensors[b].shape[0])
        if targets is None:
            raise NeedsPeft
        parameter = f"{module.removeprefix('base_model.model.').replace('.base_layer', '')}.{targets.role}"
        rank = _setting(config, "rank_pattern", config["r"], parameter)
        scale = _scale(config, parameter)
        for name, share in targets.shares.items():
            if not tensors[a].shape[0] == tensors[b].shape[1] == rank * share.experts:
                raise NeedsPeft
            plan.operations[name] = replace(
                plan.operations[name], a=a, b=b, scale=scale, transposed=targets.transposed, share=share
            )
        placed |= {a, b}
    return placed


def make_plan(source: Source) -> Plan:
    assert source.adapter
    config = read_json(source.adapter / ADAPTER_CONFIG)
    tensors = read_header(source.adapter / ADAPTER_WEIGHTS)
    base = read_tensors(source.weights)
    model_config = text_config(source.weights)
    if not tensors or any(info.count == 0 for info in tensors.values()):
        raise error("adapter_mismatch.empty")
    if config.get("peft_type") != "LORA" or any(config.get(option) for option in _FOREIGN_OPTIONS):
        raise NeedsPeft
    if str(config.get("init_lora_weights")).startswith(_BASE_CHANGING_INITS):
        raise NeedsPeft

    if not all(".experts." in f".{name}" or "." not in name for name in config.get("target_parameters") or ()):
        raise NeedsPeft  # such as a router's weight

    plan = Plan(base, {name: Operation(name, info.shape) for name, info in base.items()})
    embedding = next((name for name in base if layer_name(name) in _EMBEDDINGS), None)
    head = next((name for name in base if layer_name(name) == HEAD), None)
    tied = embedding is not None and (head is None or bool(model_config.get("tie_word_embeddings")))
    if embedding and tied:
        head = head or HEAD
        plan.operations[head] = Operation(embedding, base[embedding].shape)
    on_experts = _plan_experts(plan, tensors, config)
    by_layer = defaultdict(list)
    for name, operation in plan.operations.items():
        by_layer[layer_name(name)].append(operation)

    for key, info in tensors.items():
        if key in on_experts or is_spare_copy(key, tensors):
            continue
        suffix = next((suffix for suffix in _PARTS if key.endswith(suffix)), None)
        module = key.removesuffix(suffix or "").removeprefix("base_model.model.")
        found = by_layer[layer_name(module + ".weight" if suffix else module)]
        if len(found) != 1:
            raise NeedsPeft  # which also tells names that match nothing from names that transformers converts
        operation = found[0]
        if suffix is None:
            grown = operation.source in (embedding, head) and info.shape[1:] == operation.shape[1:]
            if info.shape != operation.shape and not grown:
                raise error("adapter_mismatch.shapes", base=source.base)
            operation.whole, operation.shape = key, info.shape
            continue
        setattr(operation, _PARTS[suffix], key)
        if _PARTS[suffix] == "new_rows":
            listed = config["trainable_token_indices"]
            if isinstance(listed, dict):
                listed = next(ids for name, ids in listed.items() if f".{module}".endswith(f".{name}"))
            operation.tokens = tuple(listed)
            operation.shape = (max(operation.shape[0], max(listed) + 1), *operation.shape[1:])
            continue
        operation.scale = _scale(config, module)
        operation.transposed |= "embedding" in suffix or (
            bool(config.get("fan_in_fan_out")) and layer_name(module) != "lm_head"
        )

    _validate(plan, tensors, source.base)
    if embedding and head:
        _settle_embeddings(plan, embedding, head, tied, config)
    return plan


def _validate(plan: Plan, tensors: dict[str, TensorInfo], base: str) -> None:
    for name, operation in plan.operations.items():
        if operation.share or not (operation.a or operation.b or operation.magnitude):
            continue
        if not (operation.a and operation.b):
            raise error("adapter_mismatch.half", layer=name)
        a, b = tensors[operation.a].shape, tensors[operation.b].shape
        if len(a) != 2 or len(operation.shape) != 2 or (operation.magnitude and "embedding" in operation.a):
            raise NeedsPeft
        if a[0] != b[1] or operation.shape != ((a[1], b[0]) if operation.transposed else (b[0], a[1])):
            raise error("adapter_mismatch.shapes", base=base)


def _settle_embeddings(plan: Plan, embedding: str, head: str, tied: bool, config: dict[str, Any]) -> None:
    """A tied head that the adapter treats differently from the embedding must be written out and untied."""
    inputs, outputs = plan.operations[embedding], plan.operations[head]
    saved_apart = any(embedding.removesuffix(".weight").endswith(name) for name in config.get("modules_to_save") or ())
    if tied and inputs.whole and not outputs.whole and not saved_apart:  # PEFT loads it into the shared tensor
        outputs.whole, outputs.shape = inputs.whole, inputs.shape
    stays_tied = tied and inputs.new_rows and not (inputs.a or inputs.whole or outputs.a or outputs.whole)
    if tied and inputs.new_rows:  # PEFT gives the head the same rows
        outputs.new_rows, outputs.tokens, outputs.shape = inputs.new_rows, inputs.tokens, inputs.shape
    if inputs.shape[0] != outputs.shape[0]:
        raise NeedsPeft
    if inputs.shape[0] != plan.base[embedding].shape[0]:
        plan.config_changes["vocab_size"] = inputs.shape[0]
    if tied and not stays_tied and (inputs.changes or outputs.changes):
        plan.config_changes["tie_word_embeddings"] = False
    elif head not in plan.base:
        del plan.operations[head]
