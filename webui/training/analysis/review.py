"""The rows that a trained model or a teacher doubts, and the version of the data that the user's decisions make."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from webui.core.fields import as_name
from webui.core.i18n import Translator
from webui.core.problems import error
from webui.core.workspace import Workspace, after_move, read_json, write_json
from webui.data import images
from webui.data.conversation import Conversation, Message
from webui.data.records import Line
from webui.data.report.rejects import csv_row
from webui.data.scorers.answers import answer_text, split_calls
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.data.split import question_key
from webui.data.task_columns import COLUMNS_FILE, TaskColumns
from webui.data.tokenize import thinking

DOUBTS_FILE = "doubts.json"
_DECISIONS_FILE = "decisions.json"


class Doubt(BaseModel):
    index: int  # of the row in the job's data
    turn: int  # of the answer in that row
    file: str
    line: Line
    prompt: str
    answer: str
    # After a training:
    reply: str = ""  # the model's own
    reply_is_cut: bool = False
    doubt: float | None = None  # a loss, in nats
    # Where a teacher wrote the answer:
    confidence: float | None = None
    passage: str | None = None  # that it wrote the question about too
    # Of a logged request:
    earlier_turns: list[tuple[str, str]] = []  # each a role and a text

    @property
    def can_be_accepted(self) -> bool:
        return bool(self.reply) and not self.reply_is_cut and self.reply != self.answer


class Decision(BaseModel):
    index: int
    choice: Literal["keep", "accept", "drop"]
    answer: str = ""  # as it stands in the table, where it can be edited
    question: str | None = None  # likewise, if a teacher wrote it

    @property
    def typed_answer(self) -> str:
        return with_unix_lines(self.answer).strip()


@dataclass(frozen=True)
class Correction:
    answer: str
    question: str | None = None

    def applied(self, row: Conversation, turn: int) -> Conversation:
        """The reasoning and the later turns led to, and followed from, the old answer. So they are left out."""
        *context, asking = row.messages[:turn]
        asking = asking | {"content": self.question} if self.question else asking
        return replace(row, messages=[*context, asking, answer_message(self.answer)], rejected=None, labelled_by=None)


class DataVersion(BaseModel):
    file: Path
    held_out_file: Path | None  # if the training had held-out data of its own
    changed: int
    dropped: int


def save_doubts(folder: Path, doubts: list[Doubt]) -> None:
    write_json(folder / DOUBTS_FILE, {"doubts": [doubt.model_dump() for doubt in doubts]})


def read_doubts(folder: Path) -> list[Doubt]:
    return [Doubt.model_validate(doubt) for doubt in read_json(folder / DOUBTS_FILE).get("doubts", ())]


def as_csv(doubts: list[Doubt], words: Translator) -> str:
    own_columns = ("confidence", "passage") if doubts[0].doubt is None else ("reply", "doubt")
    columns = ("file", "line", "prompt", "answer", *own_columns)
    titles = [words(f"ui.review.{column}") for column in columns]
    rows = [[_cell(getattr(doubt, column)) for column in columns] for doubt in doubts]
    return "\ufeff" + csv_row(titles) + "".join(map(csv_row, rows))


def _cell(value: object) -> object:
    if value is None:
        return ""
    return round(value, 3) if isinstance(value, float) else value


def earlier_decisions(job_folder: Path) -> dict[int, Decision]:
    """Returns the decisions that were saved last, by their row's index, so that a second review goes on from them."""
    decisions = map(Decision.model_validate, read_json(job_folder / _DECISIONS_FILE).get("decisions", ()))
    return {decision.index: decision for decision in decisions}


def save_decisions(job_folder: Path, decisions: list[Decision], file: Path) -> None:
    stored = [decision.model_dump() for decision in decisions]
    write_json(job_folder / _DECISIONS_FILE, {"file": str(file), "decisions": stored})


def forget_decisions(job_folder: Path) -> None:
    (job_folder / _DECISIONS_FILE).unlink(missing_ok=True)


def reviewed_file(job_folder: Path) -> str | None:
    """Returns the version of the data that was saved last."""
    file = read_json(job_folder / _DECISIONS_FILE).get("file")
    return after_move(file, job_folder.parents[1]) if file else None


def _corrections(doubts: dict[int, Doubt], decisions: Iterable[Decision]) -> dict[int, Correction | None]:
    """Returns what the decisions change, by the row's index. None drops it."""
    corrections: dict[int, Correction | None] = {}
    for decision in decisions:
        doubt = doubts.get(decision.index)
        if doubt is None:
            raise error("no_rows.review_gone")
        answer = doubt.reply if decision.choice == "accept" else decision.typed_answer
        question = with_unix_lines(decision.question or "").strip()
        is_reworded = bool(doubt.passage and question) and question != with_unix_lines(doubt.prompt).strip()
        if decision.choice == "drop":
            corrections[doubt.index] = None
        elif answer != with_unix_lines(doubt.answer) or is_reworded:
            if not is_usable(answer):
                raise error("bad_row.edited", file=Path(doubt.file).name, line=doubt.line)
            corrections[doubt.index] = Correction(answer, question if is_reworded else None)
    return corrections


def saved_corrections(job_folder: Path) -> dict[tuple[str, str], Correction | None]:
    """Returns what the last review changed, by the question and the answer that it was shown."""
    doubts = {doubt.index: doubt for doubt in read_doubts(job_folder)}
    corrections = _corrections(doubts, earlier_decisions(job_folder).values())
    return {(doubts[index].prompt, doubts[index].answer): correction for index, correction in corrections.items()}


def new_version(
    job_folder: Path, data: str, decisions: list[Decision], workspace: Workspace, with_held_out: bool = False
) -> DataVersion:
    """Writes all of the job's rows to a new file, named after `data`, with the decisions applied."""
    doubts = {doubt.index: doubt for doubt in read_doubts(job_folder)}
    corrections = _corrections(doubts, decisions)
    if not corrections:
        raise error("no_rows.nothing_decided")

    name = _next_name(data)
    columns = read_json(job_folder / COLUMNS_FILE)
    file = keep_rows(_decided_rows(job_folder, doubts, corrections), name, workspace, columns)
    # Held-out data is read with the main file's columns, so it must be in the same form.
    held_out = None
    if with_held_out and any(job_rows(job_folder, HELD_OUT_FILE)):  # none is left if all were training rows too
        held_out = keep_rows(job_rows(job_folder, HELD_OUT_FILE), f"held-out-{name}", workspace)
    save_decisions(job_folder, decisions, file)
    dropped = list(corrections.values()).count(None)
    return DataVersion(file=file, held_out_file=held_out, changed=len(corrections) - dropped, dropped=dropped)


def keep_rows(
    rows: Iterable[Conversation], name: str, workspace: Workspace, columns: TaskColumns | None = None
) -> Path:
    """Writes the rows as a data file among the workspace's own, and returns it. They were made of these `columns`."""
    with tempfile.TemporaryDirectory(dir=workspace.datasets, prefix=".writing-") as scratch:
        draft = Path(scratch, name)
        with draft.open("w", encoding="utf-8") as file:
            for row in rows:
                file.write(json.dumps(_as_stored(row), ensure_ascii=False) + "\n")
        kept = workspace.keep_dataset(draft)
    if columns:
        write_json(kept.with_name(COLUMNS_FILE), columns)
    return kept


def with_unix_lines(text: str) -> str:
    """A browser's text box changes the ends of lines."""
    return re.sub(r"\r\n?", "\n", text)


def is_usable(answer: str) -> bool:
    _, calls = split_calls(answer)
    return bool(answer) and all(isinstance(call["arguments"], dict) for call in calls)


def answer_message(answer: str) -> Message:
    """Returns the message that an answer in the table stands for."""
    text, calls = split_calls(answer)
    message: Message = {"role": "assistant", "content": answer_text(text)}
    if calls:
        message["tool_calls"] = [{"type": "function", "function": call} for call in calls]
    return message


def _next_name(data: str) -> str:
    stem = as_name(Path(data).stem)
    if versioned := re.fullmatch(r"(?P<stem>.+)-v(?P<number>\d{1,4})", stem):
        return f"{versioned['stem']}-v{int(versioned['number']) + 1}.jsonl"
    return f"{stem}-v2.jsonl"


def _decided_rows(
    folder: Path, doubts: dict[int, Doubt], corrections: dict[int, Correction | None]
) -> Iterator[Conversation]:
    """A decision holds for every copy of its row. The table lists the first."""
    decided: dict[tuple[int, str], int] = {}
    for index, row in enumerate(job_rows(folder)):
        key = (question_key(row), repr(row.messages))
        if index in corrections:
            decided[key] = index
        if key not in decided:
            yield row
        elif correction := corrections[decided[key]]:
            yield correction.applied(row, doubts[decided[key]].turn)
    if len(decided) < len(corrections):
        raise error("no_rows.review_gone")


def _as_stored(row: Conversation) -> dict[str, Any]:
    stored = row.as_openai()
    if row.messages:
        turns = row.turns(lambda image: images.data_url(images.read_bytes(image)))
        stored["messages"] = [thinking.with_think_tags(turn) if row.thinks_inline else turn for turn in turns]
    return stored
