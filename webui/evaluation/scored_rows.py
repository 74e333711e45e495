"""An evaluation's rows in its job's folder: the wrong ones for the page, and all of them as a table."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from webui.core.i18n import Translator
from webui.data.report.rejects import csv_row
from webui.evaluation.summary import FieldScore, Label, ScoredRow, Summary

ROWS_FILE = "evaluation.jsonl"
_WRONG_ROWS_SHOWN = 100
_BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to read a CSV file as UTF-8


def read_rows(folder: Path) -> Iterator[ScoredRow]:
    with (folder / ROWS_FILE).open("rb") as lines:
        for line in lines:
            yield ScoredRow.model_validate_json(line)


def wrong_rows(folder: Path, metric: str, group: Label | FieldScore | None = None) -> list[ScoredRow]:
    """Returns the first rows that the model got wrong: of one label, in one part, or at all."""
    if not (folder / ROWS_FILE).exists():
        return []
    label = group.name if isinstance(group, Label) else None
    part = group.name if isinstance(group, FieldScore) else None
    return _wrong_rows(folder, metric, label, part, (folder / ROWS_FILE).stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _wrong_rows(folder: Path, metric: str, label: str | None, part: str | None, _changed_at: int) -> list[ScoredRow]:
    """The page asks every second. The time is only part of the cache's key."""

    def is_wrong(row: ScoredRow) -> bool:
        if label is not None:
            return row.wanted == label != row.tuned.reply
        if part is not None:
            return row.tuned.parts.get(part, 1) < 1
        return (row.tuned.scores.get(metric) or 0) < 1

    return list(islice(filter(is_wrong, read_rows(folder)), _WRONG_ROWS_SHOWN))


def as_csv(folder: Path, summary: Summary, words: Translator) -> Iterator[str]:
    """Yields the lines of a table that has every row of the job in `folder`, with both replies and their scores."""
    yield _BYTE_ORDER_MARK + csv_row(_csv_titles(summary, words))
    for row in read_rows(folder):
        yield csv_row(_csv_cells(row, summary, words))


def _csv_titles(summary: Summary, words: Translator) -> list[str]:
    models = ["tuned", "base"] if summary.base else ["tuned"]
    titles = [words(f"ui.eval.column.{column}") for column in ("line", "change", "prompt", "wanted", *models)]
    for metric in summary.row_metrics:
        for model in models:
            titles.append(f"{words.choice(metric)} ({words(f'ui.eval.column.{model}')})")
    if summary.sides:
        titles.append(words("ui.eval.column.seen"))
    return titles


def _csv_cells(row: ScoredRow, summary: Summary, words: Translator) -> list[object]:
    gain = row.gain(summary.metric)
    change = ""
    if gain:
        change = words("ui.eval.better" if gain > 0 else "ui.eval.worse")
    cells: list[object] = [row.line, change, row.prompt, row.wanted]
    cells += [answer.reply for answer in row.answers]
    for metric in summary.row_metrics:
        for answer in row.answers:
            score = answer.scores[metric]
            cells.append("" if score is None else round(score, 4))
    if summary.sides:
        cells.append(int(row.was_seen))
    return cells
