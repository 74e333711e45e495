"""The suite's tasks, and the rows that are drawn from each. docs/benchmarks.md credits their sources."""

import random
from dataclasses import dataclass
from pathlib import Path

from webui.data import dataset
from webui.data.conversation import Conversation
from webui.data.options import DataOptions
from webui.data.scorers.answers import expected_answer
from webui.data.split import loose_key


@dataclass(frozen=True)
class Task:
    folder: str
    suffix: str
    scorer: str
    scored_rows: int  # at most, unless it trains on all rows
    labels: int | None = None  # so many are drawn, with as many rows for each
    is_for_tuning: bool = True  # else no default may be chosen by it


TASKS = {
    task.folder: task
    for task in (
        Task("clinc", "csv", "exact_match", 900, labels=30),
        Task("banking77", "csv", "exact_match", 770),
        Task("snips", "jsonl", "json_fields", 200),
        Task("crosswoz", "jsonl", "json_fields", 100, is_for_tuning=False),
        Task("nl2bash", "jsonl", "chrf", 200),
        Task("scitldr", "jsonl", "rouge_l", 100),
        Task("seal_tools", "jsonl", "tool_calls", 100, is_for_tuning=False),
    )
}


@dataclass(frozen=True)
class Draw:
    training_rows: list[Conversation]
    scored_rows: list[Conversation]


def _read(file: Path) -> list[Conversation]:
    return list(dataset.stream(DataOptions(data=str(file)), []))


def draw(task: Task, data: Path, count: int, seed: int, on_test_rows: bool) -> Draw:
    """A count of 0 takes all rows. Without `on_test_rows`, it scores on other rows of the training file."""
    chance = random.Random(seed)
    rows = _read(data / task.folder / f"train.{task.suffix}")
    chance.shuffle(rows)
    training_rows = rows[:count] if count else rows
    labels = None
    if task.labels and count:
        labels = chance.sample(sorted(set(map(expected_answer, rows))), task.labels)
        each = round(count / task.labels)
        by_label = ([row for row in rows if expected_answer(row) == label] for label in labels)
        training_rows = [row for label_rows in by_label for row in label_rows[:each]]

    others = _read(data / task.folder / f"test.{task.suffix}") if on_test_rows else rows
    trained = set(map(loose_key, training_rows))
    others = [row for row in others if loose_key(row) not in trained and (not labels or expected_answer(row) in labels)]
    return Draw(training_rows, chance.sample(others, min(len(others), task.scored_rows)) if count else others)
