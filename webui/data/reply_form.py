"""What all of a task's answers have in common: they are one of a few labels, or JSON of one shape.

A served model is held to that form. So the rules are strict: a wrong form would forbid answers that are right.
"""

import json
from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import Any

from pydantic import BaseModel

from webui.data import identity
from webui.data.conversation import Conversation

MAX_LABELS = 500
MAX_LABEL_CHARACTERS = 100
_MAX_MEDIAN_LABEL_WORDS = 5
_SENTENCE_ENDS = tuple(".!?。！？")
_MAX_NUMBER_LABELS = 12  # a rating's. More numbers are results, of which there may be others.
# The share of answers that only one question has estimates how often a new question has a new answer (Good-Turing).
_MAX_NEW_SHARE = 0.05
_MIN_ANSWERS = 10
_MAX_SCHEMA_DEPTH = 8
_MAX_SCHEMA_KEYS = 100
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

Schema = dict[str, Any]


class ReplyForm(BaseModel):
    """It has either labels or a schema."""

    labels: list[str] = []
    json_schema: Schema | None = None

    def with_earlier(self, earlier: "ReplyForm | None") -> "ReplyForm | None":
        """Returns the form of a model that has also learned answers of the earlier form."""
        if earlier and self.labels and earlier.labels:
            labels = sorted({*self.labels, *earlier.labels})
            return ReplyForm(labels=labels) if len(labels) <= MAX_LABELS else None
        if earlier and self.json_schema and earlier.json_schema:
            return ReplyForm(json_schema=_either(self.json_schema, earlier.json_schema))
        return None


def reply_form_of(rows: Iterable[Conversation]) -> ReplyForm | None:
    """Reads the rows only as far as it takes to see that they have no form."""
    labels = _Labels()
    schema: Schema | None = None
    is_json = True
    count = 0
    for row in rows:
        if row.text or row.tools or row.file == identity.FILE:
            return None
        for turn in row.trained_turns():
            answer = row.messages[turn]
            if answer.get("tool_calls") or answer.get("reasoning_content"):
                return None
            count += 1
            text = answer["content"].strip()
            labels.add(text, repr(row.images) + "\n".join(earlier["content"] for earlier in row.messages[:turn]))
            own_schema = _schema_of_text(text) if is_json else None
            is_json = own_schema is not None
            if own_schema:
                schema = _either(schema, own_schema) if schema else own_schema
        if not is_json and not labels.are_possible:
            return None
    if count < _MIN_ANSWERS:
        return None
    if is_json:
        return ReplyForm(json_schema=schema)
    return ReplyForm(labels=sorted(labels.counts)) if labels.are_closed() else None


class _Labels:
    def __init__(self) -> None:
        self.are_possible = True
        self.counts = Counter[str]()  # a label's first question counts once, however often a weight repeats it
        self._first_questions: dict[str, int] = {}
        self._copied = 0  # of the answers that are counted

    def add(self, answer: str, question: str) -> None:
        is_short = 0 < len(answer) <= MAX_LABEL_CHARACTERS and answer.isprintable()
        self.are_possible = self.are_possible and is_short and len(self.counts) <= MAX_LABELS
        if not self.are_possible or self._first_questions.get(answer) == hash(question):
            return
        self._first_questions.setdefault(answer, hash(question))
        self.counts[answer] += 1
        text = question.casefold()
        if answer.casefold() in text and not all(label.casefold() in text for label in self.counts):
            self._copied += 1

    def are_closed(self) -> bool:
        """Returns whether a new question is all but sure to have one of these answers."""
        labels = list(self.counts)
        total = self.counts.total()
        if not self.are_possible or not 2 <= len(labels) <= MAX_LABELS:
            return False
        are_names = median(len(label.split()) for label in labels) <= _MAX_MEDIAN_LABEL_WORDS
        are_sentences = sum(label.endswith(_SENTENCE_ENDS) for label in labels) > len(labels) / 2
        are_results = sum(not any(map(str.isalpha, label)) for label in labels) > _MAX_NUMBER_LABELS
        are_extracted = self._copied > total / 2  # a model that copies a city from the question can copy a new one
        do_repeat = list(self.counts.values()).count(1) <= _MAX_NEW_SHARE * total
        return are_names and do_repeat and not (are_sentences or are_results or are_extracted)


def _schema_of_text(text: str) -> Schema | None:
    """Returns None unless the text is an object, spaced and escaped as the engines write one under a schema."""
    try:
        value = json.loads(text)
        is_usual = isinstance(value, dict) and json.dumps(value, ensure_ascii=False, allow_nan=False) == text
    except (ValueError, RecursionError):
        return None
    return _schema_of(value) if is_usual else None


def _schema_of(value: Any, depth: int = 0) -> Schema:
    """It says nothing of a string's or a number's value, nor of a list's items, as new rows have new ones."""
    if isinstance(value, dict) and depth < _MAX_SCHEMA_DEPTH and len(value) <= _MAX_SCHEMA_KEYS:
        return _object({key: _schema_of(item, depth + 1) for key, item in value.items()})
    return {"type": _JSON_TYPES.get(type(value), "null")}


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _either(one: Schema, other: Schema) -> Schema:
    """Returns a schema that allows what each of these does. Engines write keys in the schema's order."""
    if one.get("type") != other.get("type") or not one:
        return {}
    if "required" in one and one["required"] == other.get("required"):
        return _object({key: _either(schema, other["properties"][key]) for key, schema in one["properties"].items()})
    return {"type": one["type"]}
