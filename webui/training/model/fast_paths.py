"""Which of the fast paths a training takes. `forward/proving.py` proves each one."""

from dataclasses import replace
from typing import Any

import torch
from peft.tuners.lora import ParamWrapper

from webui.core.events import Events
from webui.core.i18n import Translator
from webui.core.problems import warning
from webui.forward import matmul, proving, recurrent
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.passes import Passes
from webui.models.mixture import experts
from webui.training.config import TrainSpec
from webui.training.distributed import process_group
from webui.training.inputs import TrainingInputs
from webui.training.memory.room import Room
from webui.training.plan import Plan

_MAX_COPY_SHARE = 0.25  # of the free memory, for the weights in bfloat16. Smaller activations give much of it back.
# These three are from an H200, with Qwen3 of 0.6B and 8B, and Qwen3.5.
_LAUNCH_SECONDS = 4e-3  # that Python takes for a layer's forward and backward pass, and twice that in a hybrid
_TRAFFIC_PER_KEPT_BYTE = 50  # a card takes as long for a pass as to move so many times the activations that it keeps
_WORTH_COMPILING_SECONDS = 180  # of a card's work. Compiling saves a sixth to a third of that.


def train_experts_apart(passes: Passes, request: TrainSpec, plan: Plan) -> Plan:
    """Keeps an adapter apart from the experts' weights. Where it can't, only checkpointing frees PEFT's copies."""
    has_adapted_experts = any(isinstance(module, ParamWrapper) for module in passes.model.modules())
    if not has_adapted_experts or (plan.sharding != "fsdp" and experts.train_adapters_apart(passes.model)):
        return plan
    return Plan.of(plan.resolved.changed(activation_checkpointing=request.activation_checkpointing or "on"))


def turn_on(passes: Passes, inputs: TrainingInputs, plan: Plan, events: Events) -> None:
    """Turns on the prefix tree, or else the sliced loss, where they give the plain path's losses. Reports why not."""
    data = inputs.data
    if plan.resolved.activation_checkpointing == "on":  # the proofs' backward passes may need it too
        passes.micro_batching = MicroBatching(recomputation=lambda _: Recomputation(inputs.shape.layers))
    if passes.has_recurrent_layers and recurrent.has_fused_kernels(passes.model.device):
        events.phase("compiling")  # flash-linear-attention does, in the first proof
    first_batch = [data.train[index] for index in range(min(len(data.train), plan.batch_size))]
    if data.has_images:
        events.problem(warning("slow_path.images"))
    elif not plan.resolved.padded_batches:
        why_not_shared = proving.use_tree_if_exact(passes, first_batch, data.lengths.longest + plan.resolved.reply_room)
        if why_not_shared:
            events.problem(why_not_shared)
    if passes.uses_prefix_tree:
        fuse(passes)
    elif why_not_sliced := proving.use_sliced_loss_if_exact(passes, first_batch):
        events.problem(why_not_sliced)
    has_slow_recurrence = passes.has_recurrent_layers and not recurrent.has_fused_kernels(passes.model.device)
    if has_slow_recurrence and inputs.shape.state_values and passes.backend.has_flash_attention(passes.dtype):
        events.problem(warning("engine_missing.linear_attention"))


def describe(passes: Passes, largest_tokens: int, words: Translator) -> str:
    """Returns the line of the job's log that names the paths in use, for micro-batches up to this size."""
    if not passes.uses_prefix_tree:
        rows = "one_by_one" if passes.one_by_one else "padded"
    else:
        rows = "flash_tree" if passes.backend.has_flash_attention(passes.dtype) else "tree"
    own_layers = "compiled" if passes.is_compiled else "own"
    paths = [rows, "fused" if passes.fused else own_layers, "sliced" if passes.uses_sliced_loss else "whole", "matmuls"]
    if passes.has_recurrent_layers:
        paths.append("fla" if recurrent.has_fused_kernels(passes.model.device) else "recurrent")
    if passes.graph:
        paths.append("graphs")
    most = passes.micro_batching.recomputation_for(largest_tokens)
    amounts = {"checkpointing": most.layers, "tiled": most.tile_tokens, "offloaded": most.offloaded}
    paths += [path for path, amount in amounts.items() if amount]
    dtype = str(torch.bfloat16 if passes.fused_bfloat16 else passes.dtype).removeprefix("torch.")
    tokens = passes.graph.max_tokens if passes.graph else 0
    names = [words(f"log.path.{path}", dtype=dtype, tokens=tokens, **most._asdict()) for path in paths]
    return words("log.paths", paths=", ".join(names))


def use_recomputation(passes: Passes, checkpointing: str | None, room: Room, largest_tokens: int) -> None:
    """Lets each micro-batch recompute what it must. Tiles and offloading are used only if they change nothing."""
    if checkpointing == "off":
        return

    def choose(tokens: int) -> Recomputation:
        return room.recomputation(checkpointing, tokens)

    leanest = choose(largest_tokens)
    is_sound = leanest == Recomputation(leanest.layers) or proving.is_exact(passes, leanest)
    chosen = choose if is_sound else lambda tokens: Recomputation(choose(tokens).layers)
    passes.micro_batching = replace(passes.micro_batching, recomputation=chosen)


def _is_plain_pass(model: Any) -> bool:
    """The fused decoder and graphs have no dropout, and go around the wrappers by which processes work together."""
    has_dropout = any(isinstance(layer, torch.nn.Dropout) and layer.p for layer in model.modules())
    has_attention_dropout = getattr(model.config.get_text_config(), "attention_dropout", None)
    return process_group.size() == 1 and not has_dropout and not has_attention_dropout


def fuse(passes: Passes) -> None:
    if _is_plain_pass(passes.model):
        proving.fuse_if_exact(passes)


def use_bfloat16_where_faster(passes: Passes, request: TrainSpec, plan: Plan, room: Room) -> None:
    """Multiplies in bfloat16 on a CPU that has it in hardware, unless the user has chosen a precision.

    An objective that subtracts the log-probabilities of two passes would take the rounding for a signal.
    """
    if not passes.fused or request.precision or not plan.objective.imitates_answers:
        return
    weights = [*passes.fused.weights, passes.model.get_output_embeddings().weight]
    copy_bytes = torch.bfloat16.itemsize * sum(weight.numel() for weight in weights)
    if copy_bytes <= _MAX_COPY_SHARE * room.free_bytes and matmul.are_faster_in_bfloat16(weights):
        proving.use_bfloat16_if_close(passes)


def _token_seconds(passes: Passes, room: Room) -> float:
    """Returns about how long a card computes for each token of a training pass."""
    return _TRAFFIC_PER_KEPT_BYTE * room.token_bytes / passes.backend.bandwidth


def compile_where_faster(passes: Passes, inputs: TrainingInputs, plan: Plan, room: Room, events: Events) -> None:
    """Compiles the blocks for a training that is long enough to win that time back. Tiled blocks are never compiled."""
    if passes.micro_batching.recomputation_for(inputs.data.lengths.longest).tile_tokens:
        return
    suits_model = passes.uses_prefix_tree and passes.is_on_one_device and _is_plain_pass(passes.model)
    if not passes.backend.runs_triton or not suits_model or inputs.shape.experts or inputs.shape.loaded_bits:
        return
    lengths = inputs.data.lengths
    shared = lengths.shared if passes.shares_all_layers else 0
    step_tokens = shared + plan.batch_size * plan.objective.examples_per_row * (lengths.mean - shared)
    if plan.max_steps * step_tokens * _token_seconds(passes, room) >= _WORTH_COMPILING_SECONDS:
        events.phase("compiling")
        proving.compile_if_exact(passes)


def use_graph_where_faster(passes: Passes, plan: Plan, room: Room) -> None:
    """Turns on CUDA graphs for the micro-batches that the card computes faster than Python launches them.

    A graph holds its activations between steps, and a copy of the gradients. So it is for an adapter, in half the room.
    """
    is_memory_short = plan.resolved.activation_checkpointing != "off"
    if not passes.may_capture_graphs or not _is_plain_pass(passes.model) or plan.is_full or is_memory_short:
        return
    launch_seconds = room.layers * _LAUNCH_SECONDS * (2 if passes.has_recurrent_layers else 1)
    launch_bound_tokens = int(launch_seconds / _token_seconds(passes, room))
    proving.use_graph_if_exact(passes, min(launch_bound_tokens, room.tokens(Recomputation()) // 2))
