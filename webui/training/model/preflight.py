"""What can be known in seconds, found before the hours are spent."""

import math
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from webui.core.problems import Problem, error, warning
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.forward.passes import Passes
from webui.models.folder import overflows_float16
from webui.models.load import release_memory
from webui.models.locate import Source
from webui.system.crashes import explain
from webui.training.config import TrainSpec
from webui.training.distributed import process_group
from webui.training.memory.room import Room
from webui.training.rows.prepare import Prepared

_TWIN_DISTANCE = 0.02  # of an embedding's norm. SmolLM2's trained end of turn is 0.14 from its nearest neighbour.
_MIN_NORM = 0.05  # of the median embedding's
_EMBEDDINGS_AT_ONCE = 8192
_EMBEDDINGS_SAMPLED = 1000
_MAX_ROWS_TRIED = 256
_FLOAT32_BYTES = 4
_ADAMW_MOMENTS = 2


def template_warnings(chat: ChatFormat, systems: Counter[str | None]) -> list[Problem]:
    """Returns the ways in which a client could get another prompt than training uses, which is a server's."""
    question = [{"role": "user", "content": "Hi"}]
    prompt = chat.render(question, reply=True)
    found = []
    if chat.encode(prompt)[:2] == [chat.tokenizer.bos_token_id] * 2:
        found.append(warning("prompt_mismatch.double_bos"))
    with_thinking = chat.render(question, reply=True, enable_thinking=True)
    without_thinking = chat.render(question, reply=True, enable_thinking=False)
    if with_thinking != without_thinking:
        found.append(warning("prompt_mismatch.thinking"))
    if chat.is_dated:
        found.append(warning("prompt_mismatch.dated"))
    rows_without_system = systems[None]
    if 0 < rows_without_system < systems.total():
        with_shortest_system = chat.render([{"role": "system", "content": "-"}, *question], reply=True)
        if len(prompt) > len(with_shortest_system):  # the template has put in a system prompt of its own
            found.append(warning("prompt_mismatch.default_system", count=rows_without_system))
    return found


def check_precision(request: TrainSpec, source: Source) -> None:
    if request.precision == "float16" and overflows_float16(source.weights):
        raise error("not_finite.unsafe", model=request.model, action=request.changed(precision=None))


def check_end_of_turn(model: Any, chat: ChatFormat, request: TrainSpec) -> None:
    """Raises if pre-training never saw the token that ends a reply, as LoRA can't then teach the model to pick it."""
    head = model.get_output_embeddings().weight.detach()
    if _was_trained(chat.end_of_turn, head):
        return
    if not head.isfinite().all():
        raise error("not_finite.weights", model=request.model)
    token = chat.tokenizer.decode([chat.end_of_turn])
    # The plain template ends a reply with the end-of-text token, so it is no cure if that is the one.
    fix = None if chat.end_of_turn == chat.tokenizer.eos_token_id else request.changed(plain_template=True)
    raise error("never_stops.untrained", token=token, action=fix)


def _was_trained(token_id: int, head: torch.Tensor) -> bool:
    """Returns whether pre-training saw a token. Those that it never saw end up with no norm, or all alike."""
    if token_id >= len(head):
        return False
    embedding = head[token_id].float()
    distances = torch.cat([(part.float() - embedding).norm(dim=1) for part in head.split(_EMBEDDINGS_AT_ONCE)])
    has_twin = (distances <= _TWIN_DISTANCE * embedding.norm()).sum() > 1  # one is the token itself
    sample = head[:: max(1, len(head) // _EMBEDDINGS_SAMPLED)]
    median_norm = sample.float().norm(dim=1).median()
    return not has_twin and bool(embedding.norm() > _MIN_NORM * median_norm)


def check_disk(model: Any, folder: Path, checkpoints: int = 2) -> None:
    weight_bytes = _FLOAT32_BYTES * sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    checkpoint_bytes = (1 + _ADAMW_MOMENTS) * weight_bytes
    # A new checkpoint is written before the oldest is deleted, and the result comes on top.
    needed = (checkpoints + 1) * checkpoint_bytes + weight_bytes
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder)


def try_largest_micro_batch(passes: Passes, data: Prepared, room: Room, request: TrainSpec) -> None:
    """Runs the largest micro-batch now, with the optimizer's memory taken, rather than meet it hours in."""
    model = passes.model
    rows = _largest_micro_batch(passes, data, request.batch_size)
    tokens = sum(len(row.ids) for row in rows)
    recomputation = passes.micro_batching.recomputation_for(tokens)
    if not room.profile.is_card and 2 * tokens < room.tokens(recomputation):
        return  # on a CPU it would cost as much as a step, to learn nothing
    try:
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        moments = [torch.zeros_like(weight) for weight in trained for _ in range(_ADAMW_MOMENTS)]
        passes.summed_loss(model.train(), rows).backward()
        del moments
    except (RuntimeError, MemoryError) as crash:
        if explain(crash).code != "out_of_memory":
            raise
        leanest = request.changed(
            gradient_accumulation=request.batch_size, activation_checkpointing="on", pass_tokens=None
        )
        fix = None if len(rows) == 1 and recomputation.layers == room.layers else leanest
        raise error("out_of_memory.batch", rows=len(rows), tokens=len(rows[0].ids), action=fix) from crash
    model.zero_grad()
    release_memory()


def _largest_micro_batch(passes: Passes, data: Prepared, batch_size: int) -> list[Example]:
    rows_per_process = math.ceil(batch_size / process_group.size())
    rows = []
    for number, row in enumerate(data.longest(min(_MAX_ROWS_TRIED, rows_per_process))):
        # Each row begins with a token of its own, so that they share no prefix.
        rows.append(row if row.image_prompt else replace(row, ids=[number, *row.ids[1:]]))
    return passes.split(rows)[0]
