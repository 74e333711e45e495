"""A job's data, from the user's file to the examples that the trainer sees."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from webui.data.dataset import Dataset, read_dataset, split
from webui.data.layouts import Conversation
from webui.data.records import BadRow
from webui.data.tokens import ChatFormat, Example
from webui.events import Events
from webui.problems import error, warning
from webui.specs import TrainSpec
from webui.workspace import write_text


@dataclass
class Prepared:
    train: list[Example]
    held_out: list[Example]
    probe_rows: list[Conversation]  # held-out rows first
    system: str | None


def snapshot(spec: TrainSpec, folder: Path, events: Events) -> list[Conversation]:
    """The rows as they were when the job first ran, so that editing the file can't change a resume."""
    copy = folder / "data.jsonl"
    if not copy.exists():
        dataset = read_dataset(spec)
        for each in dataset.warnings():
            events.problem(each)
        write_text(copy, "".join(json.dumps(asdict(row.with_system(spec.system))) + "\n" for row in dataset.rows))
    with copy.open(encoding="utf-8") as lines:
        return [Conversation(**json.loads(line)) for line in lines]


def prepare(spec: TrainSpec, rows: list[Conversation], chat: ChatFormat, limit: int, events: Events) -> Prepared:
    usable = Dataset(Path(spec.data).name, "utf-8", None)
    examples: dict[int, list[Example]] = {}
    lengths = []
    for number, row in enumerate(rows, 1):
        events.progress(number, len(rows))
        try:
            whole = chat.examples(row)
            if not whole:
                raise BadRow("untrained")
            lengths.append(max(len(each.ids) for each in whole))
            examples[id(row)] = [cut for each in whole if (cut := each.cut(limit)).has_loss]
            if not examples[id(row)]:
                raise BadRow("too_long", limit=limit)
            usable.rows.append(row)
        except BadRow as bad:
            usable.rejects.append((row.line, bad))
    longer = spec.changed(max_length=max(lengths, default=None))
    if not usable.rows and lengths:
        raise error("no_trainable_tokens.cut", limit=limit, longest=max(lengths), action=longer)
    if not usable.rows:
        raise error("no_trainable_tokens.rows", first=usable.warnings()[0])
    if not any(label in chat.stop_ids for row in examples.values() for each in row for label in each.labels):
        raise error("never_stops.cut", limit=limit, longest=max(lengths), action=longer)
    for each in usable.warnings():
        events.problem(each)
    if cut_rows := sum(length > limit for length in lengths):
        events.problem(warning("row_too_long.cut", count=cut_rows, limit=limit, longest=max(lengths)))
    train, held_out = split(usable.rows, spec.eval_fraction, spec.seed)
    return Prepared(
        train=[each for row in train for each in examples[id(row)]],
        held_out=[each for row in held_out for each in examples[id(row)]],
        probe_rows=held_out + train,
        system=Counter(row.system for row in train).most_common(1)[0][0],
    )
