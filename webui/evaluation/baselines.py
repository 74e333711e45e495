"""What can be had without tuning, from the rows that a model was tuned on. Its score stands beside theirs."""

import json
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any, NamedTuple

from webui.data.conversation import Conversation, Message
from webui.data.reply_form import MAX_LABELS, ReplyForm
from webui.data.scorers.answers import WORD, are_labels, expected_answer
from webui.evaluation.comparison import Comparison
from webui.evaluation.outcome import BASE, Baseline

PROMPTED = "prompted"
EXAMPLE_CHARACTERS = 4000  # of all the examples in a prompt
NO_THINKING = {"enable_thinking": False}  # for the prompted base, whose replies are as short as the answers

_NAMES = ("classical", PROMPTED, "nearest", BASE)  # of two that score alike, the earlier one is named
_QUESTION_CHARACTERS = 2000
_MAX_CHARACTERS = 2_000_000  # of all training questions together. Of more, a sample is taken.
_MAX_FEATURES = 100_000  # of each kind. The classifier has a weight for each of them and each label.
_MAX_EXAMPLES = 16  # unless they show labels
_ROWS_AT_ONCE = 256


def compared(tuned_scores: Sequence[float], scores_by_name: Mapping[str, Sequence[float]]) -> list[Baseline]:
    """Returns the baselines, the best first. Each has a score for each of the tuned model's rows."""
    baselines = []
    for name in sorted(scores_by_name, key=_NAMES.index):
        comparison = Comparison(tuned_scores, scores_by_name[name])
        baselines.append(Baseline(name=name, score=fmean(scores_by_name[name]), outcome=comparison.outcome))
    return sorted(baselines, key=lambda baseline: -baseline.score)


class TimedReplies(NamedTuple):
    replies: list[str]
    seconds: float  # of answering, without learning


class _Known(NamedTuple):
    question: str
    answer: str


def _question(row: Conversation) -> str:
    """Returns the end of what precedes the answer, without the system prompt."""
    texts = [message.get("content") or "" for message in row.messages[:-1] if message["role"] != "system"]
    return "\n".join(texts)[-_QUESTION_CHARACTERS:]


def _sample(rows: Iterable[Conversation]) -> list[_Known]:
    """Keeps each row with one chance, which halves whenever too much is kept. A file may be sorted by label."""
    chance = random.Random(0)
    share = 1.0
    kept: list[_Known] = []
    characters = 0
    for row in rows:
        if chance.random() < share:
            kept.append(_Known(_question(row), expected_answer(row)))
            characters += len(kept[-1].question)
        if characters > _MAX_CHARACTERS:
            share /= 2
            kept = chance.sample(kept, len(kept) // 2)
            characters = sum(len(known.question) for known in kept)
    return kept


def _tf_idf() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    settings = {"sublinear_tf": True, "max_features": _MAX_FEATURES}
    words = TfidfVectorizer(token_pattern=WORD.pattern, ngram_range=(1, 2), **settings)
    return make_union(words, TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **settings))


class Baselines:
    def __init__(self, training_rows: Iterable[Conversation]) -> None:
        self._known = _sample(training_rows)

    def without_a_model(self, rows: Sequence[Conversation]) -> dict[str, TimedReplies]:
        """Returns the replies to `rows` of each such baseline that suits them.

        `nearest` gives the answer of the most similar training row. `classical`, for labels, is a linear classifier.
        """
        known = self._known
        if not rows or any(row.images for row in rows) or not any(WORD.search(each.question) for each in known):
            return {}
        from sklearn.svm import LinearSVC  # it takes a second to import

        answers = [each.answer for each in known]
        tf_idf = _tf_idf()
        known_features = tf_idf.fit_transform([each.question for each in known])
        began = time.perf_counter()
        features = tf_idf.transform([_question(row) for row in rows])
        feature_seconds = time.perf_counter() - began

        nearest = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            similarities = (features[start : start + _ROWS_AT_ONCE] @ known_features.T).toarray()
            nearest += [answers[index] for index in similarities.argmax(1)]
        replies = {"nearest": TimedReplies(nearest, time.perf_counter() - began)}
        if are_labels(rows) and 2 <= len(set(answers)) <= min(MAX_LABELS, len(answers) / 2):
            classifier = LinearSVC(random_state=0).fit(known_features, answers)
            began = time.perf_counter()
            labels = classifier.predict(features).tolist()
            replies["classical"] = TimedReplies(labels, feature_seconds + time.perf_counter() - began)
        return replies

    def prompted(
        self, rows: Sequence[Conversation], form: ReplyForm | None, example_characters: int = EXAMPLE_CHARACTERS
    ) -> list[Conversation] | None:
        """Returns the rows as one would ask a model that is not tuned: with the labels or the schema, and examples.

        All begin alike, so that an engine computes that part once. Returns None if there is nothing to add, as for
        rows with tools, which come with their schemas.
        """
        if any(row.tools for row in rows):
            return None
        examples: list[Message] = []
        if not any(row.images for row in rows):
            for known in self._examples(example_characters, shows_labels=bool(form and form.labels)):
                examples.append({"role": "user", "content": known.question})
                examples.append({"role": "assistant", "content": known.answer})
        if not examples and form is None:
            return None
        return [_with_opening(row, _instruction(form), examples) for row in rows]

    def _examples(self, characters: int, shows_labels: bool) -> list[_Known]:
        """Returns random rows that fit. Each answer gets one before any gets two."""
        chance = random.Random(0)
        by_answer: dict[str, list[_Known]] = {}
        for known in chance.sample(self._known, len(self._known)):
            by_answer.setdefault(known.answer, []).append(known)
        examples: list[_Known] = []
        for known in filter(None, chain.from_iterable(zip_longest(*by_answer.values()))):
            size = len(known.question) + len(known.answer)
            if size <= characters and (shows_labels or len(examples) < _MAX_EXAMPLES):
                examples.append(known)
                characters -= size
        return examples


def _instruction(form: ReplyForm | None) -> str:
    if form is None:
        return "Answer each message in the same way, and say nothing else."
    if form.labels:
        return "Answer each message with exactly one of these labels:\n" + "\n".join(form.labels)
    return "Answer each message with JSON in this schema:\n" + json.dumps(form.json_schema, ensure_ascii=False)


def _with_opening(row: Conversation, instruction: str, examples: list[Message]) -> Conversation:
    """The instruction begins the first question, as some templates take no system prompt."""
    start = 0 if row.system is None else 1
    first, *later = [*examples, *row.messages[start:]]
    instructed = first | {"content": f"{instruction}\n\n{first['content']}"}
    return replace(row, messages=[*row.messages[:start], instructed, *later])
