"""Will it fit? Memory from a model's shape and the rows' lengths, and the choices that follow from it.

Pure decisions, tested on described hardware. `benchmarks/methods.py` holds the estimate to measured peaks.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from webui.core.i18n import Words
from webui.core.problems import Problem, error, warning
from webui.data.tokens import shared_start
from webui.kinds.train.spec import PRESET_RANKS, TrainSpec
from webui.models.memory import (
    LOGITS_AT_ONCE,
    RUNTIME_BYTES,
    USABLE_SHARE,
    block_bytes,
    device_kind,
    serving_bytes,
    value_bytes,
)
from webui.models.precision import choose_precision
from webui.models.shape import Shape
from webui.system.devices import Device

# More gain no speed. A CPU is at its best on little, and a GPU idles on it.
_ENOUGH_TOKENS = {"cuda": 16_384, "other": 1024}
_SAFE_SHARE = 0.7  # the rest is for the backward pass, the logits and fragmentation
# Each layer's input, and one layer in full. On a CPU also holes in the heap: to give those back doubles a step's time.
_CHECKPOINTED_SHARE = {"cuda": 0.1, "other": 0.33}
_UNPACKER_BYTES = 0.115e9  # what importing GPTQModel adds to the libraries
_SLACK = {"cuda": 1.15, "other": 1.5}  # the allocator's, on activations
_CPU_NF4_SLACK = 2.0  # each layer's unpacked weights leave more holes
_SCORE_COPIES = 2  # of each attention score that eager attention keeps


class Lengths(BaseModel):
    """Of the rows, in tokens."""

    longest: int = 1024
    mean: int = 512
    shared: int = 0  # the beginning that they all have

    @classmethod
    def of(cls, sample: list[list[int]], longest: int) -> "Lengths":
        return cls(longest=longest, mean=sum(map(len, sample)) // len(sample), shared=len(shared_start(*sample)))


@dataclass(frozen=True)
class Room:
    on_gpu: bool
    free_bytes: int  # beyond the weights, their gradients and the optimiser
    token_bytes: int  # what the backward pass needs kept of each token

    def tokens(self, checkpointing: bool) -> int:
        return int(_SAFE_SHARE * self.free_bytes / self.token_bytes / _kept_share(self.on_gpu, checkpointing))


@dataclass(frozen=True)
class Fit:
    spec: TrainSpec  # with the choices made
    devices: list[Device]
    needed_bytes: int  # of each device
    serving_bytes: int

    @property
    def fits(self) -> bool:
        return self.needed_bytes <= USABLE_SHARE * min(each.total_bytes for each in self.devices)

    def lines(self, words: Words) -> list[str]:
        """Against each device, and what was chosen."""
        spec, needed = self.spec, self.needed_bytes / 2**30
        chosen = [spec.precision or "", *[words("ui.choice.nf4")] * (spec.quantize == "nf4")]
        chosen += [words(f"ui.choice.{spec.sharding}")] * (spec.sharding != "none")
        chosen += [words("ui.fit.processes", count=spec.processes)] * ((spec.processes or 1) > 1)
        chosen += [
            words("ui.fit.tokens", count=spec.pass_tokens),
            words(f"ui.fit.checkpointing_{spec.activation_checkpointing}"),
        ]
        key = "ui.fit.fits" if self.fits else "ui.fit.too_large"
        return [
            *(words(key, device=each.id, needed=needed, total=each.total_bytes / 2**30) for each in self.devices),
            words("ui.fit.serving", needed=self.serving_bytes / 2**30),
            " · ".join(chosen),
        ]

    def notes(self, asked: TrainSpec) -> list[Problem]:
        """The choices that were not the user's, and that change the result or take more cards."""
        sizes = {"needed": self.needed_bytes / 2**30, "total": min(each.total_bytes for each in self.devices) / 2**30}
        found = [] if self.fits else [warning("out_of_memory.estimate", **sizes)]
        if self.spec.quantize == "nf4" and not asked.quantize:
            found.append(warning("made_to_fit.nf4", **sizes))
        if self.spec.sharding != "none" and not asked.sharding:
            found.append(warning("made_to_fit.sharded", count=len(self.devices) * asked.nodes, **sizes))
        return found


def _kept_share(on_gpu: bool, checkpointing: bool) -> float:
    return _CHECKPOINTED_SHARE[device_kind(on_gpu)] if checkpointing else 1


def trains_experts(spec: TrainSpec, shape: Shape) -> bool:
    """Whether the adapter reaches a mixture's experts. PEFT has neither DoRA nor dropout for them."""
    if not shape.experts or shape.loaded_bits or spec.method not in ("lora", "rslora") or spec.lora_dropout:
        return False
    return not spec.lora_targets or any(name in spec.lora_targets for name in ("experts", "gate_up_proj", "down_proj"))


def makes_weights(spec: TrainSpec, shape: Shape) -> bool:
    """Whether a pass builds a copy of weights, which only activation checkpointing lets go of before its end."""
    return bool(shape.loaded_bits) or trains_experts(spec, shape)


def token_bytes(shape: Shape, spec: TrainSpec, longest: int) -> int:
    """What the backward pass needs kept of each token, in rows of this length."""
    width, blocks = value_bytes(spec.precision), shape.blocks
    kept = width * blocks.kept + 4 * blocks.kept_floats
    # In 16 bits, PEFT's own layers keep a float32 copy of their input. DoRA's also keep two of their output.
    uses_pefts = spec.quantize == "nf4" or shape.loaded_bits or spec.method == "dora"
    if uses_pefts and width == 2:
        kept += 4 * sum(each.inputs for each in blocks.linears)
    if spec.method == "dora":
        kept += 8 * sum(each.outputs for each in blocks.linears)
    return kept + _SCORE_COPIES * width * shape.eager_heads * longest


def _fixed_bytes(shape: Shape, spec: TrainSpec, on_gpu: bool, parts: int) -> int:
    """Of one device: the runtime, the weights, their gradients and AdamW's two moments."""
    if spec.method == "full":  # float32 throughout, and autocast's copy
        each = 16 + 2 * (spec.precision != "float32")
        blocks, rest = each * (shape.linear + shape.experts), each * shape.rest
        rest += 0 if on_gpu else 4 * shape.parameters  # the weights as they were, for the reference
    else:
        blocks = int(block_bytes(shape, spec.precision, spec.quantize == "nf4"))
        rank = spec.lora_rank or PRESET_RANKS[spec.preset]
        rest = value_bytes(spec.precision) * shape.rest + 16 * shape.adapter_parameters(
            rank, trains_experts(spec, shape)
        )
    if spec.sharding == "layers":
        blocks, rest = (blocks + rest) // parts, 0
    elif spec.sharding == "fsdp":  # and two blocks whole: the one at work, and the next
        blocks = blocks // parts + 2 * value_bytes(spec.precision) * (shape.linear + shape.experts) // shape.layers
    if trains_experts(spec, shape):  # the block at work has its experts with the update added, and their gradient
        held_blocks = 2 if spec.activation_checkpointing == "on" else shape.layers + 1
        rest += held_blocks * value_bytes(spec.precision) * shape.experts // shape.layers
    if shape.loaded_bits:  # the block at work is unpacked, through integers of the same size
        rest += 2 * value_bytes(spec.precision) * shape.linear // shape.layers + int(0 if on_gpu else _UNPACKER_BYTES)
    logits = 12 * min(LOGITS_AT_ONCE[device_kind(on_gpu)], 2048 * shape.vocabulary)
    return int(RUNTIME_BYTES[device_kind(on_gpu)] + blocks + rest + logits)


def size_passes(spec: TrainSpec, room: Room, longest: int) -> TrainSpec:
    """Checkpointing costs a third more time, so it is on only where the longest pass would not fit without."""
    given = spec.batch_size // spec.gradient_accumulation * longest if spec.gradient_accumulation else None
    least = spec.pass_tokens or given or longest
    checkpointing = spec.activation_checkpointing or ("on" if least > room.tokens(False) else "off")
    # Room for the long beginning that rows may share, and for several of their ends.
    wanted = max(_ENOUGH_TOKENS[device_kind(room.on_gpu)], 3 * longest // 2)
    tokens = spec.pass_tokens or given or max(longest, min(wanted, room.tokens(checkpointing == "on")))
    return spec.changed(pass_tokens=tokens, activation_checkpointing=checkpointing)


def estimate(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device]) -> Fit:
    """With the precision, the quantisation and the sharding given, and the size of a pass chosen to suit them."""
    on_gpu, processes = devices[0].id.startswith("cuda"), spec.processes or 1
    parts = len(devices) if spec.sharding == "layers" else processes * spec.nodes
    together = 1 if on_gpu else processes  # processes on one device
    if makes_weights(spec, shape):
        spec = spec.changed(activation_checkpointing=spec.activation_checkpointing or "on")
    fixed = _fixed_bytes(shape, spec, on_gpu, parts)
    per_token = token_bytes(shape, spec, lengths.longest) // (parts if spec.sharding == "layers" else 1)
    free = max(0, min(each.total_bytes for each in devices) // together - fixed)
    sequences = 2 if spec.objective == "dpo" else 1
    spec = size_passes(spec, Room(on_gpu, free, per_token), sequences * lengths.longest)
    rows = sequences * -(-spec.batch_size // (processes * spec.nodes))
    is_padded = spec.padded_batches or shape.needs_padding
    step = lengths.longest + (rows - 1) * (lengths.longest if is_padded else lengths.mean - lengths.shared)
    kept = min(step, spec.pass_tokens or step) * per_token
    kept_share = max(_kept_share(on_gpu, spec.activation_checkpointing == "on"), 1 / shape.layers)
    slack = _CPU_NF4_SLACK if spec.quantize == "nf4" and not on_gpu else _SLACK[device_kind(on_gpu)]
    serving = serving_bytes(shape, on_gpu, spec.precision or "", spec.quantize == "nf4")
    return Fit(spec, devices, together * int(fixed + slack * kept_share * kept), serving)


def require_possible(spec: TrainSpec, shape: Shape) -> None:
    plain_only = {"method": ("full", "dora"), "quantize": ("nf4",), "sharding": ("fsdp",)}
    for name, values in plain_only.items():
        if shape.stored_bits and getattr(spec, name) in values:
            raise error("invalid_option.quantised", option=f"--{name} {getattr(spec, name)}", model=spec.model)


def _candidates(spec: TrainSpec, shape: Shape, devices: list[Device]) -> Iterator[tuple[list[Device], str, str]]:
    """Devices, sharding and quantisation, the most exact and simple first."""
    named = list({each.id: each for each in devices if each.id in (spec.devices or "").split(",")}.values())
    cards = named or sorted(devices[:-1], key=lambda each: -each.total_bytes) or devices
    on_gpu = cards[0].id.startswith("cuda")
    first = cards[: spec.processes] if on_gpu and spec.processes else named or cards[:1]
    for quantize in [spec.quantize] if spec.quantize else ["none"] + ["nf4"] * (spec.method != "full" and on_gpu):
        # FSDP splits plain tensors only, so a quantised model is spread block by block, in one process.
        split = "layers" if quantize == "nf4" or shape.stored_bits else "fsdp"
        group = first if spec.processes else cards
        can_split = len(group) > 1 if split == "layers" else max(len(group), spec.processes or 1) * spec.nodes > 1
        if spec.sharding in (None, "none"):
            yield first, "none", quantize
        if spec.sharding not in (None, "none"):
            yield group, spec.sharding or split, quantize
        elif spec.sharding is None and can_split and (split == "fsdp" or max(spec.nodes, spec.processes or 1) == 1):
            yield group, split, quantize
        if shape.stored_bits:
            return


def choose(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device]) -> Fit:
    """The first way that fits, or else the one that comes nearest. `devices` has the CPU last."""
    require_possible(spec, shape)
    found = []
    for group, sharding, quantize in _candidates(spec, shape, devices):
        kind, has_bfloat16 = group[0].id.partition(":")[0], all(each.has_bfloat16 for each in group)
        # float16's loss scaling is not shared between shards.
        safe = shape.float16_is_safe and not (spec.method == "full" and sharding == "fsdp")
        chosen = spec.changed(
            precision=spec.precision or choose_precision(kind, has_bfloat16, None, safe),
            quantize=quantize,
            sharding=sharding,
            processes=1 if sharding == "layers" else spec.processes or len(group),
        )
        found.append(estimate(chosen, shape, lengths, group))
    return next((each for each in found if each.fits), min(found, key=lambda each: each.needed_bytes))
