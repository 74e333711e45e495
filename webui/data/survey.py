"""What is worth knowing about the rows before training on them. It needs no model."""

import json
from collections import Counter
from dataclasses import dataclass

from webui.core.i18n import Words
from webui.data import identity, split
from webui.data.dataset import Dataset, glance, held_out_source
from webui.data.layouts import Conversation
from webui.data.options import DataOptions

_MOST_LABELS, _LONGEST_LABEL = 300, 60
Pair = tuple[Conversation, Conversation]


@dataclass
class Survey:
    duplicates: list[Pair]  # each with the earlier row that it repeats
    conflicts: list[Pair]  # the same prompt, and another answer
    held_out: int
    overlap: list[Pair]  # a held-out row, with a training row that asks the same but for case and punctuation
    labels: list[tuple[str, int]]  # commonest first; none unless the answers are a few short texts

    def findings(self, words: Words) -> list[tuple[bool, str]]:
        """Each as a sentence, with whether it needs a look."""
        found = []
        for name, pairs in (("duplicates", self.duplicates), ("conflicts", self.conflicts), ("overlap", self.overlap)):
            text = words(f"ui.survey.{name}" if pairs else f"ui.survey.no_{name}", count=len(pairs), rows=self.held_out)
            if pairs:
                one, other = pairs[0]
                key = "lines" if one.file == other.file else "files"
                places = {"line": one.line, "file": one.file, "other_line": other.line, "other_file": other.file}
                text += " " + words(f"ui.survey.{key}", **places)
            found.append((bool(pairs), text))
        if self.labels:
            (most, many), (least, few) = self.labels[0], self.labels[-1]
            text = words("ui.survey.labels", count=len(self.labels), most=most, many=many, least=least, few=few)
            found.append((many > 5 * few, text))
        return found


def survey(data: Dataset, options: DataOptions) -> Survey:
    rows = list({(row.file, row.line): row for row in data.rows}.values())  # a weight repeats rows on purpose
    by_prompt: dict[str, dict[str, Conversation]] = {}
    duplicates, conflicts = [], []
    for row in rows:
        answers = by_prompt.setdefault(json.dumps([row.messages[:-1], row.tools, row.text, row.images]), {})
        if (answer := json.dumps(row.messages[-1:])) in answers:
            duplicates.append((row, answers[answer]))
        elif row.text or row.messages[-1].get("weight") != 0:
            conflicts += [(row, first) for first in list(answers.values())[:1]] * (len(answers) == 1)
            answers[answer] = row

    if other := held_out_source(options):
        train, held_out = data.rows, glance(other).rows
    else:
        mask = split.held_out_mask([split.question_key(row) for row in data.rows], options.eval_fraction, options.seed)
        train, held_out = ([row for row, out in zip(data.rows, mask, strict=True) if out == side] for side in (0, 1))
    asked = {split.loose_key(row): row for row in reversed(train)}
    overlap = [(row, asked[key]) for row in held_out if (key := split.loose_key(row)) in asked]

    labels = Counter(row.messages[-1]["content"] for row in data.rows if row.messages and row.file != identity.FILE)
    are_labels = 1 < len(labels) <= min(_MOST_LABELS, labels.total() / 3) and max(map(len, labels)) <= _LONGEST_LABEL
    return Survey(duplicates, conflicts, len(held_out), overlap, labels.most_common() if are_labels else [])
