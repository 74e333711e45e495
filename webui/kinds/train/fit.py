"""Estimate a training's memory from the model's shape and the rows' lengths, and choose how to make it fit.

These are pure decisions, tested on described hardware. `benchmarks/methods.py` and `benchmarks/families.py` hold the
estimate to measured peaks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from webui.core.i18n import Words
from webui.core.problems import Problem, error, warning
from webui.data.tokens import common_prefix
from webui.kinds.train.objective import objectives
from webui.kinds.train.spec import PRESET_RANKS, TrainSpec
from webui.models.memory import (
    LOGITS_AT_ONCE,
    REPLIES_AT_ONCE,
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

_GIGABYTE = 2**30
_FLOAT32_BYTES = 4
_TRAINED_PARAMETER_BYTES = 16  # the value, its gradient and AdamW's two moments, all in float32
_LOGIT_BYTES = 12  # the logit, its softmax and its gradient
_MAX_LOGIT_POSITIONS = 2048
# A larger micro-batch gains no speed. A CPU is at its best on few tokens, and a GPU idles on them.
_ENOUGH_TOKENS = {"cuda": 16_384, "other": 1024}
_SAFE_SHARE = 0.7  # of the free memory, for activations. The rest is for the backward pass, logits and fragmentation.
# Checkpointing keeps each layer's input, and one layer in full. On a CPU it also leaves holes in the heap, and to give
# those back would double a step's time.
_CHECKPOINTED_SHARE = {"cuda": 0.1, "other": 0.33}
_UNPACKER_BYTES = 0.115e9  # what importing GPTQModel adds to the libraries
_ALLOCATOR_SLACK = {"cuda": 1.15, "other": 1.5}  # on activations
_CPU_NF4_SLACK = 2.0  # each layer's unpacked weights leave more holes
_SCORE_COPIES = 2  # of each attention score that eager attention keeps


class Lengths(BaseModel):
    """The rows' lengths in tokens."""

    longest: int = 1024
    mean: int = 512
    shared: int = 0  # of the prefix that they all have

    @classmethod
    def of(cls, sample: list[list[int]], longest: int) -> "Lengths":
        mean = sum(map(len, sample)) // len(sample)
        return cls(longest=longest, mean=mean, shared=len(common_prefix(*sample)))


@dataclass(frozen=True)
class Room:
    """The memory that is left for activations."""

    on_gpu: bool
    free_bytes: int  # beyond the weights, their gradients and the optimiser
    token_bytes: int  # what the backward pass needs kept of each token

    def tokens(self, checkpointing: bool) -> int:
        """Returns the size of the largest micro-batch that fits."""
        return int(_SAFE_SHARE * self.free_bytes / self.token_bytes / _kept_share(self.on_gpu, checkpointing))


@dataclass(frozen=True)
class Fit:
    spec: TrainSpec  # with the choices made
    devices: list[Device]
    needed_bytes: int  # on each device
    serving_bytes: int

    @property
    def _smallest_device_bytes(self) -> int:
        return min(device.total_bytes for device in self.devices)

    @property
    def fits(self) -> bool:
        return self.needed_bytes <= USABLE_SHARE * self._smallest_device_bytes

    def lines(self, words: Words) -> list[str]:
        """Returns the estimate against each device, the memory to serve the result, and what was chosen."""
        key = "ui.fit.fits" if self.fits else "ui.fit.too_large"
        needed = self.needed_bytes / _GIGABYTE
        lines = [
            words(key, device=device.id, needed=needed, total=device.total_bytes / _GIGABYTE) for device in self.devices
        ]
        lines.append(words("ui.fit.serving", needed=self.serving_bytes / _GIGABYTE))
        lines.append(" · ".join(self._choices(words)))
        return lines

    def _choices(self, words: Words) -> Iterator[str]:
        spec = self.spec
        yield spec.precision or ""
        if spec.quantize == "nf4":
            yield words("ui.choice.nf4")
        if spec.sharding != "none":
            yield words(f"ui.choice.{spec.sharding}")
        if (spec.processes or 1) > 1:
            yield words("ui.fit.processes", count=spec.processes)
        yield words("ui.fit.tokens", count=spec.pass_tokens)
        yield words(f"ui.fit.checkpointing_{spec.activation_checkpointing}")

    def notes(self, asked: TrainSpec) -> list[Problem]:
        """Returns a warning for each automatic choice that changes the result or takes more cards."""
        sizes = {"needed": self.needed_bytes / _GIGABYTE, "total": self._smallest_device_bytes / _GIGABYTE}
        notes = []
        if not self.fits:
            notes.append(warning("out_of_memory.estimate", **sizes))
        if self.spec.quantize == "nf4" and not asked.quantize:
            notes.append(warning("made_to_fit.nf4", **sizes))
        if self.spec.sharding != "none" and not asked.sharding:
            notes.append(warning("made_to_fit.sharded", count=len(self.devices) * asked.nodes, **sizes))
        return notes


def _kept_share(on_gpu: bool, checkpointing: bool) -> float:
    return _CHECKPOINTED_SHARE[device_kind(on_gpu)] if checkpointing else 1


def trains_experts(spec: TrainSpec, shape: Shape) -> bool:
    """Returns whether the adapter reaches a mixture's experts. PEFT has neither DoRA nor dropout for them."""
    if not shape.experts or shape.loaded_bits or spec.method not in ("lora", "rslora") or spec.lora_dropout:
        return False
    return not spec.lora_targets or any(name in spec.lora_targets for name in ("experts", "gate_up_proj", "down_proj"))


def makes_weights(spec: TrainSpec, shape: Shape) -> bool:
    """Returns whether the forward pass builds copies of weights, which only activation checkpointing frees early."""
    return bool(shape.loaded_bits) or trains_experts(spec, shape)


def token_bytes(shape: Shape, spec: TrainSpec, longest: int) -> int:
    """Returns what the backward pass needs kept of each token, in rows of this length."""
    width = value_bytes(spec.precision)
    blocks = shape.blocks
    kept = width * blocks.kept + _FLOAT32_BYTES * blocks.kept_floats
    uses_peft_layers = spec.quantize == "nf4" or shape.loaded_bits or spec.method == "dora"
    if uses_peft_layers and width < _FLOAT32_BYTES:  # they keep a float32 copy of their input
        kept += _FLOAT32_BYTES * sum(linear.inputs for linear in blocks.linears)
    if spec.method == "dora":  # which also keeps two copies of its output
        kept += 2 * _FLOAT32_BYTES * sum(linear.outputs for linear in blocks.linears)
    return kept + _SCORE_COPIES * width * shape.eager_heads * longest


class _Weights(NamedTuple):
    """The bytes of the weights, with the gradients and optimiser state of those that are trained."""

    blocks: int  # which FSDP splits
    rest: int


def _weights(shape: Shape, spec: TrainSpec, on_gpu: bool) -> _Weights:
    width = value_bytes(spec.precision)
    if spec.method == "full":
        autocast_copy = 0 if spec.precision == "float32" else width
        parameter_bytes = _TRAINED_PARAMETER_BYTES + autocast_copy
        starting_weights = 0 if on_gpu else _FLOAT32_BYTES * shape.parameters  # kept on the CPU, for the reference
        return _Weights(
            parameter_bytes * (shape.linear + shape.experts), parameter_bytes * shape.rest + starting_weights
        )
    rank = spec.lora_rank or PRESET_RANKS[spec.preset]
    adapter = _TRAINED_PARAMETER_BYTES * shape.adapter_parameters(rank, trains_experts(spec, shape))
    blocks = int(block_bytes(shape, spec.precision, nf4=spec.quantize == "nf4"))
    return _Weights(blocks, width * shape.rest + adapter)


def _fixed_bytes(shape: Shape, spec: TrainSpec, on_gpu: bool, shards: int) -> int:
    """Returns what one device holds whatever the micro-batch's size."""
    width = value_bytes(spec.precision)
    weights = _weights(shape, spec, on_gpu)
    if spec.sharding == "layers":
        total = (weights.blocks + weights.rest) // shards
    elif spec.sharding == "fsdp":
        two_whole_blocks = 2 * width * (shape.linear + shape.experts) // shape.layers  # the one at work, and the next
        total = weights.blocks // shards + two_whole_blocks + weights.rest
    else:
        total = weights.blocks + weights.rest
    if trains_experts(spec, shape):  # a block at work has its experts with the update added, and their gradient
        copies = 2 if spec.activation_checkpointing == "on" else shape.layers + 1
        total += copies * width * shape.experts // shape.layers
    if shape.loaded_bits:  # the block at work is unpacked, through integers of the same size
        total += 2 * width * shape.linear // shape.layers
        total += 0 if on_gpu else int(_UNPACKER_BYTES)
    logits = min(LOGITS_AT_ONCE[device_kind(on_gpu)], _MAX_LOGIT_POSITIONS * shape.vocabulary)
    return int(RUNTIME_BYTES[device_kind(on_gpu)] + total + _LOGIT_BYTES * logits)


def size_micro_batches(spec: TrainSpec, room: Room, longest: int) -> TrainSpec:
    """Chooses the micro-batch's size in tokens, and activation checkpointing, where the user has not.

    Checkpointing costs a third more time, so it is on only where the smallest micro-batch would not fit without.
    """
    tokens = spec.pass_tokens
    if tokens is None and spec.gradient_accumulation:
        tokens = spec.batch_size // spec.gradient_accumulation * longest
    checkpointing = spec.activation_checkpointing
    if checkpointing is None:
        checkpointing = "on" if (tokens or longest) > room.tokens(checkpointing=False) else "off"
    if not tokens:
        # Room for a long prefix that the rows may share, and for several of their ends.
        wanted = max(_ENOUGH_TOKENS[device_kind(room.on_gpu)], 3 * longest // 2)
        tokens = max(longest, min(wanted, room.tokens(checkpointing == "on")))
    return spec.changed(pass_tokens=tokens, activation_checkpointing=checkpointing)


def _micro_batch_tokens(spec: TrainSpec, shape: Shape, lengths: Lengths, sequences_per_row: int) -> int:
    """Returns the size of the largest micro-batch, which is smaller than its limit if a whole step is."""
    processes = (spec.processes or 1) * spec.nodes
    sequences = sequences_per_row * math.ceil(spec.batch_size / processes)
    replies = sequences * spec.group_size if spec.reply_room else 0
    if spec.padded_batches or shape.needs_padding:
        step_tokens = max(sequences, replies) * lengths.longest
    else:
        step_tokens = lengths.longest + (sequences - 1) * (lengths.mean - lengths.shared)
    step_tokens += replies * spec.reply_room
    return min(step_tokens, spec.pass_tokens or step_tokens)


def _sampling_bytes(spec: TrainSpec, shape: Shape, lengths: Lengths) -> int:
    """Returns the KV cache of the replies that are sampled at once, if each reaches the limit."""
    if not spec.reply_room:
        return 0
    prompts = min(spec.batch_size, max(1, REPLIES_AT_ONCE // spec.group_size))
    prompt_copies = spec.group_size if spec.padded_batches or shape.needs_padding else 1
    tokens = prompts * (prompt_copies * lengths.longest + spec.group_size * spec.reply_room)
    return tokens * shape.cache_values * value_bytes(spec.precision)


def estimate(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device]) -> Fit:
    """Estimates the memory for the spec's precision, quantisation and sharding, with a micro-batch that suits them."""
    on_gpu = devices[0].id.startswith("cuda")
    processes = spec.processes or 1
    processes_per_device = 1 if on_gpu else processes
    shards = len(devices) if spec.sharding == "layers" else processes * spec.nodes
    if makes_weights(spec, shape):
        spec = spec.changed(activation_checkpointing=spec.activation_checkpointing or "on")

    fixed = _fixed_bytes(shape, spec, on_gpu, shards)
    longest = lengths.longest + spec.reply_room
    per_token = token_bytes(shape, spec, longest)
    if spec.sharding == "layers":
        per_token //= shards
    available = min(device.total_bytes for device in devices) // processes_per_device
    sequences_per_row = objectives()[spec.objective].group_size
    spec = size_micro_batches(spec, Room(on_gpu, max(0, available - fixed), per_token), sequences_per_row * longest)

    activations = _micro_batch_tokens(spec, shape, lengths, sequences_per_row) * per_token
    kept_share = max(_kept_share(on_gpu, spec.activation_checkpointing == "on"), 1 / shape.layers)
    is_nf4 = spec.quantize == "nf4"
    slack = _CPU_NF4_SLACK if is_nf4 and not on_gpu else _ALLOCATOR_SLACK[device_kind(on_gpu)]
    # The KV cache is freed before the replies are trained on.
    at_peak = max(slack * kept_share * activations, _sampling_bytes(spec, shape, lengths))
    needed = processes_per_device * int(fixed + at_peak)
    return Fit(spec, devices, needed, serving_bytes(shape, on_gpu, spec.precision or "", is_nf4))


def require_possible(spec: TrainSpec, shape: Shape) -> None:
    """Refuses the options that need a checkpoint that is not quantised."""
    if not shape.stored_bits:
        return
    for name, values in {"method": ("full", "dora"), "quantize": ("nf4",), "sharding": ("fsdp",)}.items():
        if getattr(spec, name) in values:
            raise error("invalid_option.quantised", option=f"--{name} {getattr(spec, name)}", model=spec.model)


class _Way(NamedTuple):
    devices: list[Device]
    sharding: str
    quantize: str


def _ways(spec: TrainSpec, shape: Shape, devices: list[Device]) -> Iterator[_Way]:
    """Yields the ways to train that the spec allows, the most exact and simple first."""
    named = [device for device in devices if device.id in (spec.devices or "").split(",")]
    named = list({device.id: device for device in named}.values())
    cards = named or sorted(devices[:-1], key=lambda card: -card.total_bytes) or devices
    on_gpu = cards[0].id.startswith("cuda")
    unsharded = cards[: spec.processes] if on_gpu and spec.processes else named or cards[:1]
    sharded = unsharded if spec.processes else cards

    if spec.quantize:
        quantisations: list[str] = [spec.quantize]
    elif on_gpu and spec.method != "full" and not shape.stored_bits:
        quantisations = ["none", "nf4"]
    else:
        quantisations = ["none"]
    for quantize in quantisations:
        if spec.sharding in ("fsdp", "layers"):
            yield _Way(sharded, spec.sharding, quantize)
            continue
        yield _Way(unsharded, "none", quantize)
        if spec.sharding == "none":
            continue
        if quantize == "nf4" or shape.stored_bits:
            # FSDP splits plain tensors only, so a quantised model is spread block by block, in one process.
            is_one_process = spec.nodes == 1 and (spec.processes or 1) == 1
            if len(sharded) > 1 and is_one_process:
                yield _Way(sharded, "layers", quantize)
        elif max(len(sharded), spec.processes or 1) * spec.nodes > 1:
            yield _Way(sharded, "fsdp", quantize)


def choose(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device]) -> Fit:
    """Returns the first way that fits, or else the one that comes nearest. `devices` has the CPU last."""
    require_possible(spec, shape)
    estimates = []
    for way in _ways(spec, shape, devices):
        device_type = way.devices[0].id.partition(":")[0]
        has_bfloat16 = all(device.has_bfloat16 for device in way.devices)
        shards_trained_weights = spec.method == "full" and way.sharding == "fsdp"  # whose loss scaling is not shared
        float16_is_safe = shape.float16_is_safe and not shards_trained_weights
        chosen = spec.changed(
            precision=spec.precision or choose_precision(device_type, has_bfloat16, None, float16_is_safe),
            quantize=way.quantize,
            sharding=way.sharding,
            processes=1 if way.sharding == "layers" else spec.processes or len(way.devices),
        )
        fit = estimate(chosen, shape, lengths, way.devices)
        if fit.fits:
            return fit
        estimates.append(fit)
    return min(estimates, key=lambda fit: fit.needed_bytes)
