"""Rows that keep a model a general assistant: its base's own answers to varied prompts, mixed in with the user's."""

import hashlib
import json
import random
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import yaml

from webui.core.events import Run
from webui.core.workspace import read_json, write_json
from webui.data.conversation import Conversation
from webui.data.tokenize.chat_format import IGNORED, ChatFormat, Example
from webui.generation.engine import GenerationEngine
from webui.models.locate import Source
from webui.models.provenance.identity import weights_identity
from webui.models.size.memory import REPLIES_AT_ONCE
from webui.training.distributed import process_group
from webui.verify.recording.greedy import greedy_replies
from webui.verify.recording.probes import question_of

REPLAY_FILE = "replay.json"
# Forgetting begins with a reply's first words, and longer replies would outweigh short answers in the loss.
_REPLY_TOKENS = 48


class WithReplay(Sequence[Example]):
    def __init__(self, own: Sequence[Example], replay: list[Example]) -> None:
        self._own = own
        self._replay = replay

    def __len__(self) -> int:
        return len(self._own) + len(self._replay)

    def __getitem__(self, index: Any) -> Any:
        return self._own[index] if index < len(self._own) else self._replay[index - len(self._own)]


def replay_rows(own_rows: int, share: float | None) -> int:
    """Returns how many rows make up this share of all."""
    return max(1, round(own_rows * share / (1 - share))) if share else 0


def prompts() -> list[str]:
    """Returns every prompt, in an order whose every beginning is varied."""
    groups = yaml.safe_load(Path(__file__).with_name("replay.yaml").read_text("utf-8"))
    filled = [form.format(filler) for group in groups for form in group["forms"] for filler in group["fillers"]]
    random.Random(0).shuffle(filled)
    return filled


def as_base(engine: GenerationEngine, source: Source) -> AbstractContextManager[object]:
    """Turns off the adapter that a training continues. A new one changes nothing before its first step."""
    return engine.passes.model.disable_adapter() if source.adapter else nullcontext()


def repeated_examples(prompts_and_replies: Iterable[Sequence[list[int]]], count: int) -> list[Example]:
    examples = [Example(prompt + reply, [IGNORED] * len(prompt) + reply) for prompt, reply in prompts_and_replies]
    return list(islice(cycle(examples), count))


def replay_examples(engine: GenerationEngine, source: Source, chat: ChatFormat, count: int, run: Run) -> list[Example]:
    """Every process must call it, before any training. The job keeps a copy, so that a resume learns the same."""
    questions = [question_of(chat, Conversation([{"role": "user", "content": text}])) for text in prompts()[:count]]
    # The tokens stand for the template and the tokenizer too.
    keys = [hashlib.sha256(json.dumps(question.ids).encode()).hexdigest()[:16] for question in questions]
    cache = run.workspace.root / "replay" / f"{weights_identity(source.weights)}-{source.quantize or 'whole'}.json"
    replies = process_group.all_gather(read_json(cache) | read_json(run.folder / REPLAY_FILE))[0]

    missing = [index for index, key in enumerate(keys) if key not in replies]
    if missing:
        run.events.phase("replaying")
    with as_base(engine, source):
        for start in range(0, len(missing), REPLIES_AT_ONCE):
            batch = missing[start : start + REPLIES_AT_ONCE]
            generated = greedy_replies(
                engine, chat, [questions[index] for index in batch], [_REPLY_TOKENS] * len(batch)
            )
            replies |= {keys[index]: request.reply for index, request in zip(batch, generated, strict=True)}
            run.events.progress(start + len(batch), len(missing))
    replies = process_group.all_gather(replies)[0]
    if process_group.leads_machine():
        write_json(run.folder / REPLAY_FILE, {key: replies[key] for key in keys})
        if missing:
            cache.parent.mkdir(exist_ok=True)
            write_json(cache, replies)

    # A reply that was cut has no end of turn, so the model does not learn to stop there.
    pairs = [(question.ids, replies[key]) for question, key in zip(questions, keys, strict=True)]
    return repeated_examples(pairs, count)
