"""Every operation of a merge, worked out and validated from names and shapes before any weight is read."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from webui.core.problems import error
from webui.core.workspace import read_json
from webui.models.folder import ADAPTER_CONFIG, changes_base, text_config
from webui.models.locate import Source
from webui.models.merging.experts import Experts, ExpertShare, is_on_experts
from webui.models.stored.tensors import (
    ADAPTER_WEIGHTS,
    TensorInfo,
    is_spare_copy,
    layer_name,
    read_header,
    read_tensors,
)

# The field of an `Operation` that an adapter's tensor fills, by the end of its name.
_FIELD_BY_SUFFIX = {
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
_EMBEDDINGS = ("embed_tokens.weight", "wte.weight", "word_embeddings.weight")
_PEFT_PREFIX = "base_model.model."
HEAD = "lm_head.weight"


class NeedsPeft(Exception):
    """The adapter may be sound, but it is not one that can be merged tensor by tensor."""


@dataclass
class Operation:
    """How one output tensor is made. `a`, `b`, `magnitude`, `whole` and `new_rows` name tensors of the adapter."""

    source: str  # the base's tensor
    shape: tuple[int, ...]
    whole: str | None = None  # stands in for the source
    a: str | None = None  # LoRA's two matrices
    b: str | None = None
    magnitude: str | None = None  # DoRA's
    new_rows: str | None = None  # stand in for the source's rows at `tokens`
    tokens: tuple[int, ...] = ()
    scale: float = 1.0
    transposed: bool = False  # the source is stored by input and output, as embeddings and GPT-2's layers are
    share: ExpertShare | None = None  # of `a` and `b`, if they hold a whole layer's experts

    @property
    def changes(self) -> bool:
        return bool(self.whole or self.a or self.new_rows)


@dataclass
class MergePlan:
    base: dict[str, TensorInfo]
    operations: dict[str, Operation]  # by output name: every tensor of the base, and a head if it was untied
    config_changes: dict[str, Any] = field(default_factory=dict)


def make_plan(source: Source) -> MergePlan:
    """Raises `NeedsPeft` for an adapter that it can't plan, and a problem for one that doesn't fit its base."""
    assert source.adapter
    config = read_json(source.adapter / ADAPTER_CONFIG)
    tensors = read_header(source.adapter / ADAPTER_WEIGHTS)
    base = read_tensors(source.weights)
    model_config = text_config(source.weights)
    if not tensors or any(info.count == 0 for info in tensors.values()):
        raise error("adapter_mismatch.empty")
    _require_plain_lora(config)

    planner = _Planner(source.base, base, tensors, config, bool(model_config.get("tie_word_embeddings")))
    planner.place_tensors()
    planner.validate()
    planner.settle_embeddings()
    return planner.plan


def _require_plain_lora(config: dict[str, Any]) -> None:
    if config.get("peft_type") != "LORA" or any(config.get(option) for option in _FOREIGN_OPTIONS):
        raise NeedsPeft
    if changes_base(config):
        raise NeedsPeft
    for parameter in config.get("target_parameters") or ():
        if "." in parameter and ".experts." not in f".{parameter}":
            raise NeedsPeft  # such as a router's weight


def _setting_for(module: str, by_pattern: dict[str, float] | None, default: float) -> float:
    """Returns the value of the first pattern that matches the end of the module's name, as PEFT does."""
    for pattern, value in (by_pattern or {}).items():
        if re.match(rf"(.*\.)?({pattern})$", module):
            return value
    return default


def _rank(config: dict[str, Any], module: str) -> float:
    return _setting_for(module, config.get("rank_pattern"), config["r"])


def _scale(config: dict[str, Any], module: str) -> float:
    rank = _rank(config, module)
    alpha = _setting_for(module, config.get("alpha_pattern"), config["lora_alpha"])
    if config.get("use_rslora"):
        return alpha / math.sqrt(rank)
    return alpha / rank


def _trainable_tokens(config: dict[str, Any], module: str) -> tuple[int, ...]:
    tokens = config["trainable_token_indices"]
    if isinstance(tokens, dict):
        tokens = next(ids for name, ids in tokens.items() if f".{module}".endswith(f".{name}"))
    return tuple(tokens)


class _Planner:
    """Starts from a plan that copies the base, and gives each of the adapter's tensors its place in that plan."""

    def __init__(
        self,
        base_name: str,
        base: dict[str, TensorInfo],
        tensors: dict[str, TensorInfo],
        config: dict[str, Any],
        config_ties_head: bool,
    ) -> None:
        """`tensors` and `config` are the adapter's."""
        self._base_name = base_name
        self._tensors = tensors
        self._config = config
        self.plan = MergePlan(base, {name: Operation(name, info.shape) for name, info in base.items()})

        self._embedding = next((name for name in base if layer_name(name) in _EMBEDDINGS), None)
        self._head = next((name for name in base if layer_name(name) == HEAD), None)
        self._is_tied = self._embedding is not None and (self._head is None or config_ties_head)
        if self._embedding and self._is_tied:  # the adapter may change the head alone, so it gets its own operation
            self._head = self._head or HEAD
            self.plan.operations[self._head] = Operation(self._embedding, base[self._embedding].shape)

    def place_tensors(self) -> None:
        on_experts = self._place_on_experts()
        by_layer = defaultdict(list)
        for name, operation in self.plan.operations.items():
            by_layer[layer_name(name)].append(operation)

        def operation_for(name: str) -> Operation:
            matches = by_layer[layer_name(name)]
            if len(matches) != 1:
                raise NeedsPeft  # PEFT can tell a name that matches nothing from one that transformers converts
            return matches[0]

        for key in self._tensors:
            if key in on_experts or is_spare_copy(key, self._tensors):
                continue
            suffix = next((suffix for suffix in _FIELD_BY_SUFFIX if key.endswith(suffix)), None)
            if suffix is None:
                self._place_whole(operation_for(key.removeprefix(_PEFT_PREFIX)), key)
            else:
                module = key.removesuffix(suffix).removeprefix(_PEFT_PREFIX)
                self._place_part(operation_for(f"{module}.weight"), key, suffix, module)

    def _place_whole(self, operation: Operation, key: str) -> None:
        shape = self._tensors[key].shape
        has_row_per_token = operation.source in (self._embedding, self._head)
        is_resized_vocabulary = has_row_per_token and shape[1:] == operation.shape[1:]
        if shape != operation.shape and not is_resized_vocabulary:
            raise error("adapter_mismatch.shapes", base=self._base_name)
        operation.whole = key
        operation.shape = shape

    def _place_part(self, operation: Operation, key: str, suffix: str, module: str) -> None:
        field_name = _FIELD_BY_SUFFIX[suffix]
        setattr(operation, field_name, key)
        if field_name == "new_rows":
            operation.tokens = _trainable_tokens(self._config, module)
            height = max(operation.shape[0], max(operation.tokens) + 1)
            operation.shape = (height, *operation.shape[1:])
            return
        operation.scale = _scale(self._config, module)
        is_conv1d = self._config.get("fan_in_fan_out") and layer_name(module) != "lm_head"
        if "embedding" in suffix or is_conv1d:
            operation.transposed = True

    def _place_on_experts(self) -> set[str]:
        """Places the pairs that update a layer's experts, and returns their names."""
        experts = Experts(self.plan.base)
        placed: set[str] = set()
        for a in self._tensors:
            module = a.removesuffix(".lora_A.weight")
            if module == a or not is_on_experts(module):
                continue
            b = f"{module}.lora_B.weight"
            if b not in self._tensors:
                raise error("adapter_mismatch.half", layer=module)
            self._place_expert_pair(experts, module, a, b)
            placed |= {a, b}
        return placed

    def _place_expert_pair(self, experts: Experts, module: str, a: str, b: str) -> None:
        a_shape = self._tensors[a].shape
        b_shape = self._tensors[b].shape
        targets = experts.targets(module, inputs=a_shape[-1], outputs=b_shape[0])
        if targets is None:
            raise NeedsPeft
        experts_module = module.removeprefix(_PEFT_PREFIX).replace(".base_layer", "")
        parameter = f"{experts_module}.{targets.role}"
        rank = _rank(self._config, parameter)
        scale = _scale(self._config, parameter)
        operations = self.plan.operations
        for name, share in targets.shares.items():
            if not a_shape[0] == b_shape[1] == rank * share.experts:
                raise NeedsPeft
            operations[name] = replace(
                operations[name], a=a, b=b, scale=scale, transposed=targets.transposed, share=share
            )

    def validate(self) -> None:
        """Checks that each pair is whole and has its layer's shape. Those on experts are checked when placed."""
        for name, operation in self.plan.operations.items():
            if operation.share or not (operation.a or operation.b or operation.magnitude):
                continue
            if not (operation.a and operation.b):
                raise error("adapter_mismatch.half", layer=name)
            a_shape = self._tensors[operation.a].shape
            b_shape = self._tensors[operation.b].shape
            is_dora_on_embedding = operation.magnitude and "embedding" in operation.a
            if len(a_shape) != 2 or len(operation.shape) != 2 or is_dora_on_embedding:
                raise NeedsPeft
            rank, inputs = a_shape
            outputs = b_shape[0]
            update_shape = (inputs, outputs) if operation.transposed else (outputs, inputs)
            if rank != b_shape[1] or operation.shape != update_shape:
                raise error("adapter_mismatch.shapes", base=self._base_name)

    def settle_embeddings(self) -> None:
        """Unties and writes out a tied head that the adapter treats differently from the embedding."""
        if not (self._embedding and self._head):
            return
        plan = self.plan
        embedding = plan.operations[self._embedding]
        head = plan.operations[self._head]
        if self._is_tied:
            self._share_with_head(self._embedding, embedding, head)

        vocabulary_size = embedding.shape[0]
        if vocabulary_size != head.shape[0]:
            raise NeedsPeft
        if vocabulary_size != plan.base[self._embedding].shape[0]:
            plan.config_changes["vocab_size"] = vocabulary_size

        has_only_new_rows = embedding.new_rows and not (embedding.a or embedding.whole or head.a or head.whole)
        if self._is_tied and (embedding.changes or head.changes) and not has_only_new_rows:
            plan.config_changes["tie_word_embeddings"] = False
        elif self._head not in plan.base:
            del plan.operations[self._head]

    def _share_with_head(self, embedding_name: str, embedding: Operation, head: Operation) -> None:
        """Gives a tied head those changes of the embedding that PEFT gives it."""
        module = embedding_name.removesuffix(".weight")
        is_saved_apart = any(module.endswith(name) for name in self._config.get("modules_to_save") or ())
        if embedding.whole and not head.whole and not is_saved_apart:  # PEFT loads it into the shared tensor
            head.whole = embedding.whole
            head.shape = embedding.shape
        if embedding.new_rows:
            head.new_rows = embedding.new_rows
            head.tokens = embedding.tokens
            head.shape = embedding.shape
