"""What went wrong, as data: it is worded only when a reader's language is known."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from webui.core.fields import Options, flag
from webui.core.i18n import Words

OptionsT = TypeVar("OptionsT", bound=Options)
_MOST_LISTED = 30


class Problem(BaseModel):
    key: str  # "<code>.<wording>" in locales/*/problems/; the code is public and stable
    params: dict[str, Any] = {}
    action: dict[str, Any] | None = None  # the spec of a job that would fix it, as data
    detail: str = ""  # a traceback or other evidence
    warning: bool = False

    @property
    def code(self) -> str:
        return self.key.partition(".")[0]

    def with_action(self, action: Options | dict[str, Any] | None) -> "Problem":
        if isinstance(action, Options):
            action = action.model_dump(mode="json")
        return self.model_copy(update={"action": action})

    def message(self, words: Words) -> str:
        return self._say(words, "message")

    def fix(self, words: Words) -> str:
        return self._say(words, "fix")

    def button(self, words: Words) -> str:
        return self._say(words, "button") if self.action else ""

    def _say(self, words: Words, part: str) -> str:
        key = f"problems.{self.key}.{part}"
        if not words.has(key):  # stored by another release
            return self.code if part == "message" else ""
        return words(key, **{name: _worded(value, words) for name, value in self.params.items()})

    def public(self, words: Words) -> dict[str, str]:
        return {"code": self.code, "message": self.message(words), "fix": self.fix(words)}


def _worded(value: Any, words: Words) -> Any:
    if isinstance(value, list):
        return ", ".join(value[:_MOST_LISTED] + ["…"] * (len(value) > _MOST_LISTED))
    return Problem.model_validate(value).message(words) if isinstance(value, dict) else value


class ProblemError(Exception):
    """The one exception that Tuneproof raises on purpose."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message(Words("en")))
        self.problem = problem


def problem(key: str, /, *, action: Options | None = None, detail: str = "", **params: Any) -> Problem:
    plain_params = {name: _plain(value) for name, value in params.items()}
    return Problem(key=key, params=plain_params, detail=detail).with_action(action)


def _plain(value: Any) -> Any:
    if isinstance(value, Problem):  # quoted inside the message
        return value.model_dump(mode="json")
    if isinstance(value, list):  # choices, which the page offers
        return [str(each) for each in value]
    return value if isinstance(value, int | float) else str(value)


def warning(key: str, /, **params: Any) -> Problem:
    return problem(key, **params).model_copy(update={"warning": True})


def error(key: str, /, **params: Any) -> ProblemError:
    return ProblemError(problem(key, **params))


_RULES = {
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


def parse(spec: type[OptionsT], values: Mapping[str, Any], words: Words | None = None) -> OptionsT:
    """Build a spec from a form, flags or a file. A bad field is named by its label if `words` is given."""
    try:
        return spec.model_validate({name: value for name, value in values.items() if value not in (None, "")})
    except ValidationError as invalid:
        first = invalid.errors()[0]
        name = str(first["loc"][0])
        raise error(
            f"invalid_option.{_RULES.get(first['type'], 'other')}",
            option=words.field(spec, name)[0] if words else name.upper() if name == spec.positional else flag(name),
            value="" if first["type"] == "url" else str(first["input"])[:100],  # a URL may hold a secret
            limit=next(iter(first.get("ctx", {}).values()), ""),
        ) from None
