"""A job's own copy of its rows, as they were when it first ran, so that editing a file can't change a resume."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.data import dataset
from webui.data.images import keep_in
from webui.data.layouts import Conversation
from webui.data.options import DataOptions
from webui.data.rejects import REJECTS_FILE
from webui.data.split import MAX_HELD_OUT_ROWS

_ROWS, _HELD_OUT, _IMAGES = "data.jsonl", "held-out.jsonl", "images"
SET_ASIDE = "set-aside.jsonl"  # the rows that training held out, whichever their source


class Rows:
    """Can be read many times, and is never in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __len__(self) -> int:
        with self._path.open("rb") as file:
            return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))

    def __iter__(self) -> Iterator[Conversation]:
        with self._path.open("rb") as lines:
            for line in lines:
                row = Conversation(**json.loads(line))
                row.images = [str(self._path.parent / _IMAGES / Path(each).name) for each in row.images]  # it may move
                yield row


def job_rows(folder: Path, file: str = _ROWS) -> Iterable[Conversation]:
    """Empty if the job's folder has been deleted."""
    return Rows(folder / file) if (folder / file).exists() else ()


def write_rows(path: Path, rows: Iterable[Conversation]) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        for row in rows:
            file.write(
                json.dumps(
                    {key: value for key, value in vars(row).items() if value or key == "messages"}, ensure_ascii=False
                )
                + "\n"
            )
    draft.replace(path)


def _sample(rows: Iterable[Conversation], seed: int) -> list[Conversation]:
    kept: list[Conversation] = []
    chance = random.Random(seed)
    for number, row in enumerate(rows):
        if number < MAX_HELD_OUT_ROWS:
            kept.append(row)
        elif (place := chance.randrange(number + 1)) < MAX_HELD_OUT_ROWS:
            kept[place] = row
    return kept


def snapshot(spec: DataOptions, folder: Path, events: Events) -> tuple[Rows, list[Conversation] | None]:
    """The rows, and the held-out ones if they have a source of their own."""
    if not (folder / _ROWS).exists():
        events.phase("reading")
        accounts: dataset.Accounts = []
        with (folder / REJECTS_FILE).open("w", encoding="utf-8") as rejects:

            def rows(options: DataOptions) -> Iterator[Conversation]:
                return dataset.stream(
                    options,
                    accounts,
                    lambda each: print(json.dumps(asdict(each)), file=rejects),
                    keep_in(folder / _IMAGES),
                )

            try:
                if other := dataset.held_out_source(spec):
                    write_rows(folder / _HELD_OUT, _sample(rows(other), spec.seed))
                write_rows(folder / _ROWS, rows(spec))
            except ProblemError as refusal:
                raise dataset.with_fix(refusal, spec) from None
        for each in dataset.warnings(accounts):
            events.problem(each)
    return Rows(folder / _ROWS), list(Rows(folder / _HELD_OUT)) if spec.eval_data else None
