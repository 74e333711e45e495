"""Estimate a training's memory from the model's shape and the rows' lengths, and choose how to make it fit.

These are pure decisions, tested on described hardware. `benchmarks/methods.py` and `benchmarks/families.py` hold the
estimate to measured peaks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple

from pydantic import BaseModel

from webui.core.i18n import Translator
from webui.core.problems import Problem, error, warning
from webui.data.tokenize.chat_format import IGNORED, Example, common_prefix
from webui.models.device_profile import DeviceProfile, profile_of
from webui.models.precision import choose_precision
from webui.models.size.memory import REPLIES_AT_ONCE, USABLE_SHARE, block_bytes, cache_bytes, serving_bytes, value_bytes
from webui.models.size.shape import Shape
from webui.system.devices import Device
from webui.training.config import PRESET_RANKS, TrainSpec
from webui.training.memory.room import HOST_SHARE, Room, size_micro_batches
from webui.training.objective_traits import objective_traits

_GIGABYTE = 2**30
_FLOAT32_BYTES = 4
_TRAINED_PARAMETER_BYTES = 16  # the value, its gradient and AdamW's two moments, all in float32
_LOGIT_BYTES = 12  # the logit, its softmax and its gradient
_UNPACKER_BYTES = 0.115e9  # what importing GPTQModel adds to the libraries
_SCORE_COPIES = 2  # of each attention score that eager attention keeps


class Lengths(BaseModel):
    """The rows' lengths in tokens."""

    longest: int = 1024
    mean: int = 512
    shared: int = 0  # of the prefix that they all have
    trained_share: float = 0.5  # of the tokens, counting that prefix once

    @classmethod
    def of(cls, sample: list[Example], longest: int) -> "Lengths":
        tokens = sum(len(example.ids) for example in sample)
        trained = sum(len(example.labels) - example.labels.count(IGNORED) for example in sample)
        shared = len(common_prefix(*(example.ids for example in sample)))
        own_tokens = tokens - shared * (len(sample) - 1)
        return cls(
            longest=longest, mean=tokens // len(sample), shared=shared, trained_share=min(1, trained / own_tokens)
        )

    def shared_by(self, spec: TrainSpec) -> int:
        """Returns the prefix that the sequences of a micro-batch have in common. Sampled replies share their prompt."""
        return self.mean if spec.reply_room else self.shared

    def cut(self, limit: int) -> "Lengths":
        return self.model_copy(update={name: min(getattr(self, name), limit) for name in ("longest", "mean", "shared")})


@dataclass(frozen=True)
class MemoryEstimate:
    spec: TrainSpec  # with the choices made
    devices: list[Device]
    needed_bytes: int  # on each device
    fits: bool  # with its smallest micro-batch, if need be

    @property
    def _smallest_device_bytes(self) -> int:
        return min(device.total_bytes for device in self.devices)

    def lines(self, words: Translator) -> list[str]:
        """Returns the estimate against each device."""
        key = "ui.fit.fits" if self.fits else "ui.fit.too_large"
        needed = self.needed_bytes / _GIGABYTE
        return [
            words(key, device=device.id, needed=needed, total=device.total_bytes / _GIGABYTE) for device in self.devices
        ]

    def choices(self, words: Translator) -> str:
        return " · ".join(self._choices(words))

    def _choices(self, words: Translator) -> Iterator[str]:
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


def trains_experts(spec: TrainSpec, shape: Shape) -> bool:
    """Returns whether the adapter reaches a mixture's experts. PEFT has neither DoRA nor dropout for them."""
    if not shape.experts or shape.loaded_bits or spec.method not in ("lora", "rslora") or spec.lora_dropout:
        return False
    return not spec.lora_targets or any(name in spec.lora_targets for name in ("experts", "gate_up_proj", "down_proj"))


def makes_weights(spec: TrainSpec, shape: Shape) -> bool:
    """Returns whether the forward pass builds copies of weights, which only activation checkpointing frees early."""
    return bool(shape.loaded_bits) or (trains_experts(spec, shape) and spec.sharding == "fsdp")


def _is_fused(spec: TrainSpec, shape: Shape) -> bool:
    """Returns whether the training is expected to take the fused decoder."""
    is_plain_lora = spec.method in ("lora", "rslora") and not spec.lora_dropout
    is_on_one_device = (spec.processes or 1) * spec.nodes == 1 and spec.sharding in (None, "none")
    return (
        bool(shape.fused_kept)
        and is_plain_lora
        and not shape.loaded_bits
        and is_on_one_device
        and not spec.padded_batches
    )


def _repeats_keys(spec: TrainSpec, profile: DeviceProfile) -> bool:
    """Returns whether attention has keys for each query head. A card that has bfloat16 has flash attention too."""
    return profile.is_card and (spec.precision != "bfloat16" or spec.padded_batches)


def token_bytes(shape: Shape, spec: TrainSpec, longest: int, profile: DeviceProfile) -> int:
    """Returns what the backward pass needs kept of each token, in rows of this length."""
    width = value_bytes(spec.precision)
    kept = width * shape.repeated_keys if _repeats_keys(spec, profile) else 0
    if _is_fused(spec, shape):
        return kept + width * shape.fused_kept

    blocks = shape.blocks
    kept += blocks.kept_bytes(width)
    if profile.is_card and shape.unfused_floats and find_spec("fla"):
        kept -= _FLOAT32_BYTES * shape.unfused_floats
    inputs = sum(linear.inputs for linear in blocks.linears)
    if spec.method != "full" and width < _FLOAT32_BYTES and not profile.is_card:  # PEFT sees only a card's autocast
        kept += width * inputs // 2  # a copy of its input for each layer, in place of one for two or three
    if spec.lora_dropout:  # each layer then has an input of its own, and a mask
        kept += (width + 1) * inputs
    if spec.method == "dora":  # which keeps two copies of its output
        kept += 2 * width * sum(linear.outputs for linear in blocks.linears)
    if spec.method == "full":  # a norm that is trained keeps its output too
        kept += _FLOAT32_BYTES * blocks.kept_floats
    return kept + _SCORE_COPIES * width * shape.eager_heads * longest


class _Weights(NamedTuple):
    """The bytes of the weights, with the gradients and optimizer state of those that are trained."""

    blocks: int  # which FSDP splits
    rest: int


def _weights(shape: Shape, spec: TrainSpec, profile: DeviceProfile) -> _Weights:
    width = value_bytes(spec.precision)
    if spec.method == "full":
        autocast_copy = 0 if spec.precision == "float32" else width
        parameter_bytes = _TRAINED_PARAMETER_BYTES + autocast_copy
        starting_weights = (
            0 if profile.is_card else _FLOAT32_BYTES * shape.parameters
        )  # kept on the CPU, for the reference
        return _Weights(
            parameter_bytes * (shape.linear + shape.experts), parameter_bytes * shape.rest + starting_weights
        )
    rank = spec.lora_rank or PRESET_RANKS[spec.fixed_preset]
    adapter = _TRAINED_PARAMETER_BYTES * shape.adapter_parameters(rank, trains_experts(spec, shape))
    blocks = int(block_bytes(shape, spec.precision, nf4=spec.quantize == "nf4"))
    return _Weights(blocks, width * shape.rest + adapter)


def _fixed_bytes(shape: Shape, spec: TrainSpec, profile: DeviceProfile, shards: int) -> int:
    """Returns what one device holds whatever the micro-batch's size."""
    width = value_bytes(spec.precision)
    weights = _weights(shape, spec, profile)
    if spec.sharding == "layers":
        total = (weights.blocks + weights.rest) // shards
    elif spec.sharding == "fsdp":
        two_whole_blocks = 2 * width * (shape.linear + shape.experts) // shape.layers  # the one at work, and the next
        total = weights.blocks // shards + two_whole_blocks + weights.rest
    else:
        total = weights.blocks + weights.rest
    if trains_experts(spec, shape) and spec.quantize != "nf4":
        # PEFT makes a block's experts with the update added, and under FSDP also in training, with their gradient.
        copies = 1
        if spec.sharding == "fsdp":
            copies = 2 if spec.activation_checkpointing == "on" else shape.layers + 1
        total += copies * width * shape.experts // shape.layers
    if shape.loaded_bits:  # the block at work is unpacked, through integers of the same size
        total += 2 * width * shape.linear // shape.layers
        total += 0 if profile.is_card else int(_UNPACKER_BYTES)
    return int(profile.runtime_bytes + total)


def _loss_bytes(spec: TrainSpec, shape: Shape, profile: DeviceProfile, trained_tokens: float) -> float:
    """Returns what the loss takes while it is computed. A frozen head is read a slice at a time."""
    width = shape.vocabulary if spec.method == "full" else min(shape.vocabulary, profile.vocabulary_slice)
    return _LOGIT_BYTES * min(profile.logits_at_once, trained_tokens * width)


def _micro_batch_tokens(spec: TrainSpec, shape: Shape, lengths: Lengths, sequences_per_row: int) -> int:
    """Returns the size of the largest micro-batch, which is smaller than its limit if a whole step is."""
    processes = (spec.processes or 1) * spec.nodes
    sequences = sequences_per_row * math.ceil(spec.batch_size / processes)
    replies = sequences * spec.group_size if spec.reply_room else 0
    longest = lengths.longest + spec.reply_room
    if spec.padded_batches or shape.needs_padding:
        added = longest
    elif replies:
        added = spec.reply_room + (lengths.mean - lengths.shared) // spec.group_size
    else:
        added = max(1, lengths.mean - lengths.shared)
    further = max(sequences, replies) - 1
    if spec.pass_tokens:
        further = min(further, max(0, spec.pass_tokens - longest) // added)
    return longest + further * added


def _sampling_bytes(spec: TrainSpec, shape: Shape, lengths: Lengths, profile: DeviceProfile, free_bytes: int) -> int:
    """Returns what sampling replies takes. Its KV cache is as large as is free, and holds at least one reply."""
    if not spec.reply_room:
        return 0
    replies = min(spec.batch_size * spec.group_size, REPLIES_AT_ONCE)
    one_reply = cache_bytes(shape, spec.precision, lengths.longest + spec.reply_room)
    affordable = int(profile.cache_share * (free_bytes - profile.step_bytes))
    return profile.step_bytes + max(one_reply, min(replies * one_reply, affordable))


def estimate(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device], host: Device) -> MemoryEstimate:
    """Estimates the memory for the spec's precision, quantization and sharding, with a micro-batch that suits them."""
    profile = profile_of(devices[0].id)
    processes = spec.processes or 1
    processes_per_device = 1 if profile.is_card else processes
    shards = len(devices) if spec.sharding == "layers" else processes * spec.nodes
    if makes_weights(spec, shape):
        spec = spec.changed(activation_checkpointing=spec.activation_checkpointing or "on")

    fixed = _fixed_bytes(shape, spec, profile, shards)
    longest = lengths.longest + spec.reply_room
    layers = math.ceil(shape.layers / shards) if spec.sharding == "layers" else shape.layers  # on one device
    per_token = token_bytes(shape, spec, longest, profile) * layers // shape.layers
    input_bytes = layers * shape.hidden * value_bytes("float32" if spec.method == "full" else spec.precision)
    available = min(device.total_bytes for device in devices) // processes_per_device
    usable = int(USABLE_SHARE * available)
    host_bytes = int(HOST_SHARE * host.total_bytes) // max(processes, len(devices)) if profile.is_card else 0
    room = Room(profile, max(0, available - fixed), per_token, layers, input_bytes, shape.mlp_share, host_bytes)
    # The KV cache is freed before the replies are trained on.
    sampling = _sampling_bytes(spec, shape, lengths, profile, usable - fixed)

    smallest_tokens = objective_traits()[spec.objective].examples_per_row * longest

    def sized_for(given: Room) -> tuple[TrainSpec, int]:
        sized = size_micro_batches(spec, given, smallest_tokens, lengths.shared_by(spec))
        return sized, fixed + int(max(_step_bytes(sized, shape, lengths, given), sampling))

    _, least = sized_for(replace(room, free_bytes=0))
    if profile.is_card:  # the result is checked on the same cards
        least = max(least, serving_bytes(shape, profile, spec.precision or "", spec.quantize == "nf4") // len(devices))
    sized, peak = sized_for(room)
    needed = min(max(least, peak), available) if least <= usable else least
    return MemoryEstimate(sized, devices, processes_per_device * needed, fits=least <= usable)


def _step_bytes(spec: TrainSpec, shape: Shape, lengths: Lengths, room: Room) -> float:
    """Returns what the largest micro-batch takes at its peak."""
    profile = room.profile
    tokens = _micro_batch_tokens(spec, shape, lengths, objective_traits()[spec.objective].examples_per_row)
    slack = profile.nf4_allocator_slack if spec.quantize == "nf4" else profile.allocator_slack
    recomputation = room.recomputation(spec.activation_checkpointing, tokens)
    if _repeats_keys(spec, profile) and 2 * lengths.shared > lengths.mean:  # attention then keeps none of its copies
        copies = value_bytes(spec.precision) * (shape.repeated_keys + shape.cache_values)
        room = replace(room, token_bytes=room.token_bytes - copies * room.layers // shape.layers)
    activations = slack * tokens * room.kept_bytes(recomputation)
    loss = _loss_bytes(spec, shape, profile, tokens * (1 if spec.reply_room else lengths.trained_share))
    if recomputation.layers == room.layers:  # the loss is done before any block is computed again
        return max(activations, tokens * room.held_inputs(recomputation) + loss)
    return activations + loss


def require_possible(spec: TrainSpec, shape: Shape) -> None:
    """Refuses the options that need a checkpoint that is not quantized."""
    if not shape.stored_bits:
        return
    refused = {"method": ("full", "dora"), "quantize": () if shape.takes_nf4 else ("nf4",), "sharding": ("fsdp",)}
    for name, values in refused.items():
        if getattr(spec, name) in values:
            raise error("invalid_option.quantised", option=f"--{name} {getattr(spec, name)}", model=spec.model)


class _Way(NamedTuple):
    devices: list[Device]
    sharding: str
    quantize: str


def _ways(spec: TrainSpec, shape: Shape, devices: list[Device]) -> Iterator[_Way]:
    """Yields the ways to train that the spec allows. One card in 4 bits goes before several in 16.

    FSDP comes last: it sends the whole model between the cards for every micro-batch.
    """
    named = [device for device in devices if device.id in (spec.devices or "").split(",")]
    named = list({device.id: device for device in named}.values())
    cards = named or sorted(devices[:-1], key=lambda card: -card.total_bytes) or devices
    on_gpu = cards[0].is_card
    whole_cards = [card for card in cards if not card.is_slice] or cards[:1]
    one_for_each_process = cards[: spec.processes] if on_gpu and spec.processes else named or cards[:1]
    sharded = one_for_each_process if spec.processes else whole_cards

    if spec.quantize:
        quantizations: list[str] = [spec.quantize]
    elif on_gpu and spec.method != "full" and shape.takes_nf4:
        quantizations = ["none", "nf4"]
    else:
        quantizations = ["none"]

    if spec.sharding in (None, "none"):
        yield from (_Way(one_for_each_process, "none", quantize) for quantize in quantizations)
    is_one_process = spec.nodes == 1 and (spec.processes or 1) == 1
    may_spread = spec.sharding is None and is_one_process and len(whole_cards) > 1 and spec.method != "full"
    if spec.sharding == "layers" or may_spread:
        yield from (_Way(whole_cards, "layers", quantize) for quantize in quantizations)
    has_plain_tensors = "none" in quantizations and not shape.stored_bits  # FSDP splits no others
    has_several_processes = max(len(sharded), spec.processes or 1) * spec.nodes > 1
    if spec.sharding == "fsdp" or (spec.sharding is None and has_plain_tensors and has_several_processes):
        yield _Way(sharded, "fsdp", "none")


def choose(spec: TrainSpec, shape: Shape, lengths: Lengths, devices: list[Device]) -> MemoryEstimate:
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
        fit = estimate(chosen, shape, lengths, way.devices, host=devices[-1])
        if fit.fits:
            return fit
        estimates.append(fit)
    return min(estimates, key=lambda fit: fit.needed_bytes)
