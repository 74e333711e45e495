"""What went wrong, as data: it is worded only when a reader's language is known."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from webui.core.fields import Options, flag
from webui.core.i18n import Translator

OptionsT = TypeVar("OptionsT", bound=Options)
_MAX_LISTED_CHOICES = 30
_MAX_QUOTED_CHARACTERS = 100


class Problem(BaseModel):
    key: str  # "<code>.<wording>" in locales/*/problems/; the code is public and stable
    params: dict[str, Any] = {}
    action: dict[str, Any] | None = None  # the spec of a job that would fix it, as data
    detail: str = ""  # a traceback or other evidence
    warning: bool = False

    @property
    def code(self) -> str:
        return self.key.partition(".")[0]

    @property
    def is_held_back(self) -> bool:
        """Whether a gate has done its job. Nothing has crashed then, and its action only overrides it."""
        return self.code == "gate" and self.action is not None

    def with_action(self, action: Options | dict[str, Any] | None) -> "Problem":
        if isinstance(action, Options):
            action = action.model_dump(mode="json")
        return self.model_copy(update={"action": action})

    def message(self, words: Translator) -> str:
        return self._say(words, "message")

    def fix(self, words: Translator) -> str:
        return self._say(words, "fix")

    def button(self, words: Translator) -> str:
        return self._say(words, "button") if self.action else ""

    def _say(self, words: Translator, part: str) -> str:
        key = f"problems.{self.key}.{part}"
        if not words.has(key):  # stored by another release
            return self.code if part == "message" else ""
        params = {name: _shown_param(value, words) for name, value in self.params.items()}
        return words(key, **params)

    def public(self, words: Translator) -> dict[str, str]:
        """Returns the problem as other programs see it, in JSON."""
        return {"code": self.code, "message": self.message(words), "fix": self.fix(words)}


def _shown_param(value: Any, words: Translator) -> Any:
    """Returns a stored parameter as it appears in a message."""
    if isinstance(value, list):
        choices = value[:_MAX_LISTED_CHOICES]
        if len(value) > _MAX_LISTED_CHOICES:
            choices.append("…")
        return ", ".join(choices)
    if isinstance(value, dict):  # another problem
        return Problem.model_validate(value).message(words)
    return value


class ProblemError(Exception):
    """The one exception that Tuneproof raises on purpose."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message(Translator("en")))
        self.problem = problem


def problem(key: str, /, *, action: Options | None = None, detail: str = "", **params: Any) -> Problem:
    stored_params = {name: _stored_param(value) for name, value in params.items()}
    return Problem(key=key, params=stored_params, detail=detail).with_action(action)


def _stored_param(value: Any) -> Any:
    """Returns a parameter in a form that JSON can hold."""
    if isinstance(value, Problem):  # quoted inside the message
        return value.model_dump(mode="json")
    if isinstance(value, list):  # choices, which the page offers
        return [str(choice) for choice in value]
    return value if isinstance(value, int | float) else str(value)


def warning(key: str, /, **params: Any) -> Problem:
    return problem(key, **params).model_copy(update={"warning": True})


def error(key: str, /, **params: Any) -> ProblemError:
    return ProblemError(problem(key, **params))


# For each type of pydantic error, its wording under the code `invalid_option`.
_WORDINGS = {
    "missing": "missing",
    "extra_forbidden": "unknown",
    "greater_than": "above",
    "greater_than_equal": "at_least",
    "less_than": "below",
    "less_than_equal": "at_most",
    "literal_error": "choice",
    "int_parsing": "whole",
    "int_from_float": "whole",
    "float_parsing": "number",
    "finite_number": "number",
    "name": "name",
    "amount": "amount",
    "encoding": "encoding",
    "url": "url",
    "address": "address",
}


def parse(spec: type[OptionsT], values: Mapping[str, Any], words: Translator | None = None) -> OptionsT:
    """Builds a spec from a form, flags or a file. A bad field is named by its label if `words` is given."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    try:
        return spec.model_validate(given)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        wording = _WORDINGS.get(first["type"], "other")
        field = str(first["loc"][0])
        may_hold_secret = first["type"] == "url"
        raise error(
            f"invalid_option.{wording}",
            option=_option_label(spec, field, words),
            field=flag(field),
            value="" if may_hold_secret else str(first["input"])[:_MAX_QUOTED_CHARACTERS],
            limit=next(iter(first.get("ctx", {}).values()), ""),
        ) from None


def _option_label(spec: type[Options], field: str, words: Translator | None) -> str:
    """Returns what the user knows a field as: its title on the page, or else its argument on the command line."""
    if words:
        title, _help = words.field(spec, field)
        return title
    if field == spec.positional:
        return field.upper()
    return flag(field)
