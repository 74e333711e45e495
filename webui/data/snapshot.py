"""A job's own copy of its rows, as they were when it first ran, so that editing a file can't change a resume."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from webui.core.events import Events
from webui.core.problems import ProblemError
from webui.core.workspace import write_json
from webui.data import dataset
from webui.data.conversation import Conversation
from webui.data.images import store_in
from webui.data.options import DataOptions
from webui.data.report.rejects import REJECTS_FILE, Reject
from webui.data.split import MAX_HELD_OUT_ROWS
from webui.data.task_columns import COLUMNS_FILE, task_columns

ROWS_FILE = "data.jsonl"
_EVAL_DATA_FILE = "held-out.jsonl"  # a sample of `eval_data`
HELD_OUT_FILE = "set-aside.jsonl"  # the rows that training held out, whichever their source
IMAGES_FOLDER = "images"
SNAPSHOT_FILES = (ROWS_FILE, _EVAL_DATA_FILE, IMAGES_FOLDER)
_BLOCK_BYTES = 2**20


class RowFile:
    """The rows of a file that `write_rows` wrote. They can be read many times, and are never all in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __len__(self) -> int:
        count = 0
        with self._path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                count += block.count(b"\n")
        return count

    def __iter__(self) -> Iterator[Conversation]:
        image_folder = self._path.parent / IMAGES_FOLDER
        with self._path.open("rb") as lines:
            for line in lines:
                row = Conversation(**json.loads(line))
                # The job's folder may have moved since the paths were written.
                row.images = [str(image_folder / Path(image).name) for image in row.images]
                yield row


def job_rows(folder: Path, file: str = ROWS_FILE) -> Iterable[Conversation]:
    """Returns a job's rows, or none if its folder has been deleted."""
    path = folder / file
    return RowFile(path) if path.exists() else ()


def write_rows(path: Path, rows: Iterable[Conversation]) -> None:
    """Writes the rows as JSON Lines. The file appears only once it is complete."""
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        for row in rows:
            filled = {name: value for name, value in vars(row).items() if value or name == "messages"}
            file.write(json.dumps(filled, ensure_ascii=False) + "\n")
    draft.replace(path)


def snapshot(spec: DataOptions, folder: Path, events: Events) -> tuple[RowFile, list[Conversation] | None]:
    """Returns the rows, and the held-out ones if they have a source of their own. The first call copies them."""
    if not (folder / ROWS_FILE).exists():
        events.phase("reading")
        accounts = _copy_rows(spec, folder)
        events.log(lambda words: "\n".join(dataset.summary(accounts, words)))
        for problem in dataset.warnings(accounts):
            events.problem(problem)
    held_out = list(RowFile(folder / _EVAL_DATA_FILE)) if spec.eval_data else None
    return RowFile(folder / ROWS_FILE), held_out


def _copy_rows(spec: DataOptions, folder: Path) -> dataset.Accounts:
    accounts: dataset.Accounts = []
    keep = store_in(folder / IMAGES_FOLDER)
    with (folder / REJECTS_FILE).open("w", encoding="utf-8") as rejects:

        def write_reject(reject: Reject) -> None:
            print(json.dumps(asdict(reject)), file=rejects)

        try:
            if held_out_source := dataset.held_out_source(spec):
                held_out = dataset.stream(held_out_source, accounts, write_reject, keep)
                write_rows(folder / _EVAL_DATA_FILE, _reservoir_sample(held_out, MAX_HELD_OUT_ROWS, spec.seed))
            main = len(accounts)

            def rows() -> Iterator[Conversation]:
                yield from dataset.stream(spec, accounts, write_reject, keep)
                write_json(folder / COLUMNS_FILE, task_columns(spec, accounts[main]))

            write_rows(folder / ROWS_FILE, rows())  # last, because this file shows that the snapshot is complete
        except ProblemError as refusal:
            raise dataset.with_fix(refusal, spec) from None
    return accounts


def _reservoir_sample(rows: Iterable[Conversation], size: int, seed: int) -> list[Conversation]:
    sample: list[Conversation] = []
    generator = random.Random(seed)
    for index, row in enumerate(rows):
        if index < size:
            sample.append(row)
            continue
        place = generator.randrange(index + 1)
        if place < size:
            sample[place] = row
    return sample
