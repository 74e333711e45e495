"""The rows that a teacher is asked about: those of a file, or the passages of documents."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean

from webui.core.events import Run
from webui.core.problems import Problem, ProblemError, error, warning
from webui.core.workspace import read_json, write_json
from webui.data import dataset
from webui.data.conversation import Conversation
from webui.data.images import store_in
from webui.data.report.rejects import REJECTS_FILE, Reject
from webui.data.scorers.answers import expected_answer
from webui.data.snapshot import job_rows, write_rows
from webui.data.sources import documents
from webui.data.task_columns import COLUMNS_FILE, task_columns
from webui.kinds.generate.spec import GenerateSpec

MAX_ROWS = 500_000
_SAMPLED_PASSAGES = 200
_ASKING_SHARE = 0.2
_PROSE_BYTES = 120  # in a passage, on average
_PROMPTS_FILE = "prompts.jsonl"
_SOURCE_FILE = "source.json"


@dataclass(frozen=True)
class Prompts:
    all_rows: list[Conversation]
    is_partly_answered: bool  # then the user's answers stay. A file that has all of them is answered anew.
    rows_in_source: int  # that the teacher would be asked about, counted up to one more than the limit
    unreadable_rows: int
    warnings: list[Problem]

    def keeps(self, row: Conversation) -> bool:
        return self.is_partly_answered and bool(expected_answer(row))

    @cached_property
    def rows(self) -> list[Conversation]:
        """Those that this job is to ask about."""
        return [row for row in self.all_rows if not self.keeps(row)]


def documents_of(spec: GenerateSpec) -> list[str]:
    is_unsaid = not (spec.task or spec.labels or spec.instruction or spec.json_schema)
    takes_plain_text = spec.task == "questions" or (is_unsaid and _is_prose(spec))
    return documents.find(spec.data, takes_plain_text)


def _is_prose(spec: GenerateSpec) -> bool:
    """Tells a .txt handbook from a .txt list of requests: its passages are long, and hardly any asks something."""
    names = documents.find(spec.data, takes_plain_text=True)
    if not names or not all(name.lower().endswith(".txt") for name in names):
        return False
    try:
        rows = list(islice(dataset.stream(spec.reading(), []), _SAMPLED_PASSAGES))
    except ProblemError:  # reading it as rows says why
        return False
    if any(map(expected_answer, rows)):
        return False
    texts = [row.question_text for row in rows]
    asking = sum("?" in text or "？" in text for text in texts)
    return asking < _ASKING_SHARE * len(texts) and fmean(len(text.encode()) for text in texts) >= _PROSE_BYTES


def read_prompts(spec: GenerateSpec, run: Run) -> Prompts:
    """The first call copies them into the job's folder, so that editing the file can't change a resume."""
    if not (run.folder / _SOURCE_FILE).exists():
        run.events.phase("reading")
        try:
            _copy_prompts(spec, run)
        except ProblemError as refusal:
            raise dataset.with_fix(refusal, spec) from None
    source = read_json(run.folder / _SOURCE_FILE)
    warnings = [Problem.model_validate(stored) for stored in source["warnings"]]
    rows = list(job_rows(run.folder, _PROMPTS_FILE))
    return Prompts(rows, source.get("is_partly_answered", False), source["rows"], source["unreadable"], warnings)


def _copy_prompts(spec: GenerateSpec, run: Run) -> None:
    rows: list[Conversation] = []
    noted_rejects: list[tuple[int, Reject]] = []  # each with the number of rows before it
    warnings: list[Problem] = []
    wanted = spec.rows or MAX_ROWS + 1
    file = Path(spec.data).name
    count = 0
    unanswered = 0

    def note_reject(reject: Reject) -> None:
        if unanswered < wanted:
            noted_rejects.append((count, reject))

    stream = _passages(spec, warnings) if documents_of(spec) else _table_rows(spec, run, warnings, note_reject)
    for row in islice(stream, MAX_ROWS + 1):
        if unanswered < wanted:
            rows.append(row)
        count += 1
        unanswered += not expected_answer(row)
    if not unanswered:
        del rows[wanted:]
    if len(rows) > MAX_ROWS:
        raise error("too_large.rows", file=file, limit=MAX_ROWS)
    is_partly_answered = 0 < unanswered < count
    if is_partly_answered:
        warnings.append(warning("unused_data.kept_answers", count=count - unanswered, file=file))
    elif rows and not unanswered:
        warnings.append(warning("unused_data.own_answers", count=len(rows), file=file))

    rejects = [reject for before, reject in noted_rejects if unanswered or before < wanted]
    write_rows(run.folder / _PROMPTS_FILE, rows)
    (run.folder / REJECTS_FILE).write_text("".join(json.dumps(asdict(reject)) + "\n" for reject in rejects), "utf-8")
    source = {
        "rows": unanswered or count,
        "is_partly_answered": is_partly_answered,
        "unreadable": len(rejects),
        "warnings": [problem.model_dump(mode="json") for problem in warnings],
    }
    write_json(run.folder / _SOURCE_FILE, source)


def _table_rows(
    spec: GenerateSpec, run: Run, warnings: list[Problem], on_reject: Callable[[Reject], None]
) -> Iterator[Conversation]:
    accounts = dataset.Accounts()
    yield from dataset.stream(spec.reading(), accounts, on_reject, store_in(run.folder / "images"))
    run.events.log(lambda words: "\n".join(dataset.summary(accounts, words)))
    warnings += dataset.warnings(accounts)
    write_json(run.folder / COLUMNS_FILE, task_columns(spec.reading(), accounts[0]))


def _passages(spec: GenerateSpec, warnings: list[Problem]) -> Iterator[Conversation]:
    without_text: list[str] = []
    has_text = False
    for passage in documents.passages(spec.data, spec.encoding, without_text):
        has_text = True
        messages = [{"role": "user", "content": passage.text}, {"role": "assistant", "content": ""}]
        yield Conversation(messages, file=passage.file, line=f"§{passage.number}")
    if not has_text:
        raise error("no_rows.no_text", files=without_text)
    if without_text:
        warnings.append(warning("no_rows.no_text", files=without_text))
