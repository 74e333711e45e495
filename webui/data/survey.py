"""What is worth knowing about the rows before training on them. It needs no model."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from webui.core.i18n import Words
from webui.data import identity, split
from webui.data.conversation import Conversation
from webui.data.dataset import Dataset, glance, held_out_source
from webui.data.options import DataOptions

# Answers count as the labels of a classification if they are this few, this short, and each used this often.
_MAX_LABELS = 300
_MAX_LABEL_CHARACTERS = 60
_MIN_ROWS_PER_LABEL = 3
_MAX_IMBALANCE = 5  # rows of the commonest label for each of the rarest

Pair = tuple[Conversation, Conversation]


class Finding(NamedTuple):
    needs_a_look: bool
    text: str


@dataclass
class Survey:
    duplicates: list[Pair]  # each with the earlier row that it repeats
    conflicts: list[Pair]  # the same prompt, and another answer
    held_out: int
    overlap: list[Pair]  # a held-out row, with a training row that asks the same but for case and punctuation
    labels: list[tuple[str, int]]  # commonest first; none unless the answers are a few short texts

    def findings(self, words: Words) -> list[Finding]:
        findings = [
            self._pairs_finding("duplicates", self.duplicates, words),
            self._pairs_finding("conflicts", self.conflicts, words),
            self._pairs_finding("overlap", self.overlap, words),
        ]
        if self.labels:
            findings.append(self._labels_finding(words))
        return findings

    def _pairs_finding(self, name: str, pairs: list[Pair], words: Words) -> Finding:
        if not pairs:
            return Finding(False, words(f"ui.survey.no_{name}", count=0, rows=self.held_out))
        total = words(f"ui.survey.{name}", count=len(pairs), rows=self.held_out)
        row, other = pairs[0]
        key = "ui.survey.lines" if row.file == other.file else "ui.survey.files"
        example = words(key, line=row.line, file=row.file, other_line=other.line, other_file=other.file)
        return Finding(True, f"{total} {example}")

    def _labels_finding(self, words: Words) -> Finding:
        commonest, many = self.labels[0]
        rarest, few = self.labels[-1]
        text = words("ui.survey.labels", count=len(self.labels), most=commonest, many=many, least=rarest, few=few)
        return Finding(many > _MAX_IMBALANCE * few, text)


def survey(data: Dataset, options: DataOptions) -> Survey:
    duplicates, conflicts = _duplicates_and_conflicts(data.rows)
    train, held_out = _train_and_held_out(data.rows, options)
    return Survey(duplicates, conflicts, len(held_out), _overlap(train, held_out), _labels(data.rows))


def _duplicates_and_conflicts(rows: list[Conversation]) -> tuple[list[Pair], list[Pair]]:
    by_place = {(row.file, row.line): row for row in rows}  # a weight repeats rows on purpose
    by_prompt: dict[str, dict[str, Conversation]] = {}
    duplicates = []
    conflicts = []
    for row in by_place.values():
        prompt = json.dumps([row.messages[:-1], row.tools, row.text, row.images])
        answer = json.dumps(row.messages[-1:])
        by_answer = by_prompt.setdefault(prompt, {})
        if answer in by_answer:
            duplicates.append((row, by_answer[answer]))
        elif row.text or row.messages[-1].get("weight") != 0:  # an answer that is not trained conflicts with none
            if len(by_answer) == 1:  # a prompt counts once, however many answers it has
                [earlier] = by_answer.values()
                conflicts.append((row, earlier))
            by_answer[answer] = row
    return duplicates, conflicts


def _train_and_held_out(
    rows: list[Conversation], options: DataOptions
) -> tuple[list[Conversation], list[Conversation]]:
    if source := held_out_source(options):
        return rows, glance(source).rows
    keys = [split.question_key(row) for row in rows]
    mask = split.held_out_mask(keys, options.eval_fraction, options.seed)
    train = [row for row, is_held_out in zip(rows, mask, strict=True) if not is_held_out]
    held_out = [row for row, is_held_out in zip(rows, mask, strict=True) if is_held_out]
    return train, held_out


def _overlap(train: list[Conversation], held_out: list[Conversation]) -> list[Pair]:
    first_to_ask: dict[int, Conversation] = {}
    for row in train:
        first_to_ask.setdefault(split.loose_key(row), row)
    pairs = []
    for row in held_out:
        if trained := first_to_ask.get(split.loose_key(row)):
            pairs.append((row, trained))
    return pairs


def _labels(rows: list[Conversation]) -> list[tuple[str, int]]:
    answers = Counter(row.messages[-1]["content"] for row in rows if row.messages and row.file != identity.FILE)
    are_few = 1 < len(answers) <= min(_MAX_LABELS, answers.total() / _MIN_ROWS_PER_LABEL)
    if are_few and max(map(len, answers)) <= _MAX_LABEL_CHARACTERS:
        return answers.most_common()
    return []
