"""Label Studio's JSON export: a task's "data", and the "annotations" that were made of it."""

from dataclasses import dataclass
from typing import Any, Self

from webui.core.i18n import Translator
from webui.data import columns
from webui.data.conversation import Conversation
from webui.data.layouts.assembly import assemble
from webui.data.layouts.cells import as_text, is_nested, is_true
from webui.data.layouts.layout import Layout
from webui.data.layouts.question import QuestionColumns
from webui.data.layouts.roles import Roles
from webui.data.layouts.table import question_source
from webui.data.options import DataOptions
from webui.data.records import BadRow
from webui.data.row import Row
from webui.data.sample import Sample

_DATA = "data."
_ANNOTATIONS = "annotations"
_MEDIA = ("image", "img", "audio", "video", "ocr")
# The key of the value that each kind of control gives for the whole task. Other kinds mark regions of it.
_VALUE_KEYS = {"choices": "choices", "textarea": "text", "rating": "rating", "number": "number", "datetime": "datetime"}
_REGION_KEYS = ("start", "x")


@dataclass(frozen=True)
class LabelStudio(Layout):
    question: QuestionColumns
    controls: tuple[str, ...]  # the names of the form's controls, in the rows that were sampled
    roles: Roles

    @classmethod
    def match(cls, sample: Sample, options: DataOptions) -> Self | None:
        names_another_answer = options.names_the_answer and options.answer_column != _ANNOTATIONS
        if names_another_answer or "data" not in sample.names or not sample.mostly(_ANNOTATIONS, _are_annotations):
            return None
        results = [
            result
            for annotations in filter(_are_annotations, sample.values(_ANNOTATIONS))
            for annotation in annotations
            for result in annotation["result"]
            if isinstance(result, dict) and "from_name" in result
        ]
        labelled = {_DATA + str(result.get("to_name")) for result in results}
        question = QuestionColumns(question_source(sample, options) or _question_column(sample, labelled))
        controls = tuple(dict.fromkeys(str(result["from_name"]) for result in results))
        return cls(question, controls, Roles.of(sample, options, question.columns))

    def read(self, row: Row) -> Conversation:
        prompt = self.question.read(row, self.roles)
        row.use_as("answer", _ANNOTATIONS)
        submitted = [annotation for annotation in row.children(_ANNOTATIONS) if not _was_skipped(annotation)]
        submitted.sort(key=lambda annotation: not is_true(annotation.take("ground_truth")))
        answers = [answer for answer in map(self._answer_in, submitted) if answer]
        if not answers:
            raise BadRow("unlabelled")
        if differing := [answer for answer in answers if answer != answers[0]]:
            row.note("unused_data.other_answers", differing[0])
        return assemble([*prompt, {"role": "assistant", "content": answers[0]}], row, self.roles)

    def _answer_in(self, annotation: Row) -> str:
        """Returns the value of the form's only control, or else a JSON object with the value of each."""
        values: dict[str, Any] = {}
        for result in annotation.children("result"):
            if not result.key("from_name"):  # a relation between regions, which stays unused
                continue
            control = as_text(result.take("from_name"))
            value = _read_value(result)
            if is_nested(value) or control in values:
                earlier = values.get(control, [])
                value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
            values[control] = value
        if not values:
            return ""
        if len({*self.controls, *values}) == 1:
            [only] = values.values()
            return as_text(only)
        return as_text(dict.fromkeys(self.controls) | values)

    def describe(self, rows: int, words: Translator) -> str:
        controls = ", ".join(self.controls)
        return words("ui.data.label_studio", rows=rows, prompt=self.question.source, controls=controls)


def _are_annotations(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    return all(isinstance(item, dict) and isinstance(item.get("result"), list) for item in value)


def _question_column(sample: Sample, labelled: set[str]) -> str:
    """Returns the text that was labelled, else the one with a question's name, else the only one."""
    fields = [column for column in sample.offered if column.startswith(_DATA)]
    texts = [column for column in fields if not columns.is_bookkeeping(column) and column.split(".")[-1] not in _MEDIA]
    named = columns.in_first_group([column.removeprefix(_DATA) for column in texts], columns.PROMPTS)
    candidates = [column for column in texts if column in labelled] or [_DATA + name for name in named] or texts
    if len(candidates) != 1:
        raise sample.ask()
    return candidates[0]


def _was_skipped(annotation: Row) -> bool:
    return is_true(annotation.take("was_cancelled"))


def _read_value(result: Row) -> Any:
    """Returns a label or a text for the whole task. A region, such as a named entity, stays an object."""
    type_ = as_text(result.peek("type"))
    key = _VALUE_KEYS.get(type_)
    value = result.child("value")
    if value is None:
        raise BadRow("nested", column="result")
    if key or value.has(type_):
        result.take("type")
    if key is None or value.key(*_REGION_KEYS):
        return value.take_all()
    given = value.take(key)
    if not isinstance(given, list):
        return given
    separator = "\n" if key == "text" else ", "
    return separator.join(map(as_text, given))
