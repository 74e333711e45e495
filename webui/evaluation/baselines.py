"""Answers that take no language model, to set beside a tuned model's. Both learn from the rows that it learned from."""

import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from webui.data.conversation import Conversation
from webui.data.scorers.answers import WORD, are_labels, expected_answer

_QUESTION_CHARACTERS = 2000
_MAX_CHARACTERS = 2_000_000  # of all training questions together. Of more, a sample is taken.
_MAX_LABELS = 500
_MAX_FEATURES = 100_000  # of each kind. The classifier has a weight for each of them and each label.
_ROWS_AT_ONCE = 256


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


def baseline_replies(training_rows: Iterable[Conversation], rows: Sequence[Conversation]) -> dict[str, list[str]]:
    """Returns the replies to `rows` of each baseline that suits them.

    `nearest` gives the answer of the most similar training row. `classical`, for labels, is a linear classifier.
    """
    if not rows or any(row.images for row in rows):
        return {}
    known = _sample(training_rows)
    if not any(WORD.search(each.question) for each in known):
        return {}
    from sklearn.svm import LinearSVC  # it takes a second to import

    answers = [each.answer for each in known]
    tf_idf = _tf_idf()
    known_features = tf_idf.fit_transform([each.question for each in known])
    features = tf_idf.transform([_question(row) for row in rows])

    nearest = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        similarities = (features[start : start + _ROWS_AT_ONCE] @ known_features.T).toarray()
        nearest += [answers[index] for index in similarities.argmax(1)]
    replies = {"nearest": nearest}
    if are_labels(rows) and 2 <= len(set(answers)) <= min(_MAX_LABELS, len(answers) / 2):
        replies["classical"] = LinearSVC(random_state=0).fit(known_features, answers).predict(features).tolist()
    return replies
