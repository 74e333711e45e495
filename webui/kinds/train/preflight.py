"""What can be known in seconds, found before the hours are spent."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from webui.core.problems import Problem, error, warning
from webui.data.tokens import ChatFormat
from webui.forward.passes import Passes
from webui.kinds.train import world
from webui.kinds.train.fit import Room
from webui.kinds.train.prepare import Prepared
from webui.kinds.train.spec import TrainSpec
from webui.models.folder import overflows_float16
from webui.models.load import release_memory
from webui.models.locate import Source
from webui.system.crashes import explain

_TWIN_DISTANCE = 0.02  # of a row's length. SmolLM2's trained end of turn is 0.14 from its nearest row.


def template_warnings(chat: ChatFormat, systems: Counter[str | None]) -> list[Problem]:
    """Training uses the prompt that a server builds. These are the ways in which a client could still get another."""
    question = [{"role": "user", "content": "Hi"}]
    plain = chat.render(question, reply=True)
    found = []
    if chat.encode(plain)[:2] == [chat.tokenizer.bos_token_id] * 2:
        found.append(warning("prompt_mismatch.double_bos"))
    if len({chat.render(question, reply=True, enable_thinking=each) for each in (True, False)}) > 1:
        found.append(warning("prompt_mismatch.thinking"))
    if chat.is_dated:
        found.append(warning("prompt_mismatch.dated"))
    if (without := systems[None]) and without < systems.total():
        empty_system = chat.render([{"role": "system", "content": "-"}, *question], reply=True)
        if len(plain) > len(empty_system):
            found.append(warning("prompt_mismatch.default_system", count=without))
    return found


def check_precision(asked: TrainSpec, source: Source) -> None:
    if asked.precision == "float16" and overflows_float16(source.weights):
        raise error("not_finite.unsafe", model=asked.model, action=asked.changed(precision=None))


def check_end_of_turn(model: Any, chat: ChatFormat, asked: TrainSpec) -> None:
    """Tokens that pre-training never saw end up with no length, or all alike. LoRA can't then pick one of them."""
    head = model.get_output_embeddings().weight.detach()
    if chat.end_of_turn < len(head):
        row = head[chat.end_of_turn].float()
        distances = torch.cat([(part.float() - row).norm(dim=1) for part in head.split(8192)])
        has_twin = (distances <= _TWIN_DISTANCE * row.norm()).sum() > 1
        if not has_twin and row.norm() > 0.05 * head[:: max(1, len(head) // 1000)].float().norm(dim=1).median():
            return
    token = chat.tokenizer.decode([chat.end_of_turn])
    # The plain template ends a reply with the end-of-text token, so it is no cure if that is the one.
    plain = None if chat.end_of_turn == chat.tokenizer.eos_token_id else asked.changed(plain_template=True)
    raise error("never_stops.untrained", token=token, action=plain)


def check_disk(model: Any, folder: Path, checkpoints: int = 2) -> None:
    copies = 3 * (checkpoints + 1) + 1  # each with two moments of the optimiser; one more while saving; and the result
    needed = copies * sum(4 * each.numel() for each in model.parameters() if each.requires_grad)
    if needed > (free := shutil.disk_usage(folder).free):
        raise error("disk_full.ahead", needed=needed / 1e9, free=free / 1e9, path=folder)


def try_largest_pass(passes: Passes, data: Prepared, room: Room, asked: TrainSpec, spec: TrainSpec) -> None:
    """Run the worst pass now, with the optimiser's memory taken, rather than meet it hours in."""
    model, checkpointing = passes.model, spec.activation_checkpointing == "on"
    # Each row begins with a token of its own, so that they share nothing.
    apart = [
        each if each.pictured else replace(each, ids=[number, *each.ids[1:]])
        for number, each in enumerate(data.longest(min(256, -(-spec.batch_size // world.size()))))
    ]
    rows = passes.split(apart)[0]
    if not room.on_gpu and 2 * sum(len(each.ids) for each in rows) < room.tokens(checkpointing):
        return  # on a CPU it would cost as much as a step, to learn nothing
    if checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    try:
        moments = [torch.zeros_like(each) for each in model.parameters() if each.requires_grad for _ in range(2)]
        passes.summed_loss(model.train(), rows).backward()
        del moments
    except (RuntimeError, MemoryError) as crash:
        if explain(crash).code != "out_of_memory":
            raise
        leaner = asked.changed(gradient_accumulation=spec.batch_size, activation_checkpointing="on", pass_tokens=None)
        action = None if len(rows) == 1 and checkpointing else leaner
        raise error("out_of_memory.batch", rows=len(rows), tokens=len(rows[0].ids), action=action) from crash
    model.zero_grad()
    release_memory()
