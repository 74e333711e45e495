"""What specs are made of: the values that a field accepts, and how it is written as a flag."""

import codecs
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

MAX_NAME_LENGTH = 80
_MAX_NAME_BYTES = 200  # a name becomes a folder's, and file systems limit those in bytes
_MAX_SUGGESTED_NAME_LENGTH = 48
_MAX_PORT = 65535
AMOUNT = r"[1-9]\d{0,7}|(?=.*[1-9])\d{1,3}(?:\.\d+)?x"  # a count of rows, or a weight such as 0.5x


def _valid_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name) or len(name) > MAX_NAME_LENGTH or len(name.encode()) > _MAX_NAME_BYTES:
        raise PydanticCustomError("name", "not a name", {"limit": MAX_NAME_LENGTH})
    return name


def as_name(text: str) -> str:
    """Returns the nearest valid name, short enough to take a suffix."""
    name = re.sub(r"[^\w.-]+", "-", text).strip(".-")
    return name[:_MAX_SUGGESTED_NAME_LENGTH] or "model"


def is_hub_id(text: str) -> bool:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9][\w.-]{0,95}", text, re.ASCII):
        return False
    return "--" not in text and ".." not in text and not text.endswith((".", "-"))


def _valid_amount(amount: str) -> str:
    amount = amount.strip().lower().replace(",", "")
    if not re.fullmatch(AMOUNT, amount):
        raise PydanticCustomError("amount", "not a count or a weight")
    return amount


def _valid_encoding(name: str) -> str:
    try:
        b"a".decode(name, "replace")  # refuses codecs that are no text encodings, such as base64
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise PydanticCustomError("encoding", "not an encoding") from None


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def is_plain_url(url: str) -> bool:
    """Tells whether this is a web URL with no password and no query, either of which may hold a secret."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme.lower() in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_web and "@" not in parts.netloc and not parts.query


def _valid_url(url: str) -> str:
    url = url.strip()
    if not is_plain_url(url):
        raise PydanticCustomError("url", "not a plain URL")
    return url.rstrip("/")


def _valid_address(address: str) -> str:
    address = address.strip()
    match = re.fullmatch(r"([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\]):(?P<port>[1-9]\d{0,4})", address, re.ASCII)
    if not match or int(match["port"]) > _MAX_PORT:
        raise PydanticCustomError("address", "not host:port")
    return address


def _one_per_line(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [line.strip() for line in value.splitlines() if line.strip()]


Name = Annotated[str, AfterValidator(_valid_name)]
Amount = Annotated[str, AfterValidator(_valid_amount)]
Encoding = Annotated[str, AfterValidator(_valid_encoding)]
Url = Annotated[str, AfterValidator(_valid_url)]
Address = Annotated[str, AfterValidator(_valid_address)]
Lines = Annotated[list[str], BeforeValidator(_one_per_line)]  # a flag that may be repeated, or a box of lines


Holds = Literal["path", "model", "source", "host", "code", "reward", "text"]


@dataclass(frozen=True)
class OptionFacts:
    """What other code needs to know about an option, beyond its type."""

    # What its text names. A hosted page confines all but "text", so an option that says nothing is confined as a path.
    # "model" may also be a workspace model's name, "source" is SOURCE#AMOUNT or SOURCE::PART, and "code" runs code.
    # A "reward" may name a file of code.
    holds: Holds = "path"
    blank: Literal["auto", "none"] = "auto"  # whether leaving it out lets Tuneproof choose, or means that there is none
    group: str | None = None  # the folded section of the form that it stands in
    may_be_swept: bool = False


def option(
    default: Any,
    title: str,
    description: str,
    *,
    holds: Holds = "path",
    blank: Literal["auto", "none"] = "auto",
    group: str | None = None,
    may_be_swept: bool = False,
    **limits: Any,
) -> Any:
    """Declares a field of a spec. `limits` are pydantic's, such as `ge=1`."""
    facts = OptionFacts(holds, blank, group, may_be_swept)
    return Field(default, title=title, description=description, json_schema_extra=asdict(facts), **limits)


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def value_type(field: FieldInfo) -> Any:
    """Returns a field's type without its `| None`."""
    annotation = field.annotation
    if get_origin(annotation) is list:
        return list
    if get_origin(annotation) is Literal:
        return annotation
    union_members = get_args(annotation)
    return union_members[0] if union_members else annotation


def value_hint(field: FieldInfo) -> str:
    """Returns the placeholder for a flag's value in the command's help."""
    kind = value_type(field)
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    return {bool: "", int: "N", float: "X"}.get(kind, "TEXT")


def _as_spelled(value: Any, field: FieldInfo | None) -> Any:
    """Returns the field's choice that differs from the value only in letter case, or else the value."""
    if field is None or not isinstance(value, str) or get_origin(value_type(field)) is not Literal:
        return value
    return next((choice for choice in get_args(value_type(field)) if choice.lower() == value.lower()), value)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    positional: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _take_choices_in_any_case(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: _as_spelled(value, cls.model_fields.get(name)) for name, value in values.items()}

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    @classmethod
    def options(cls) -> list[str]:
        """Returns the fields that a user sets, required ones first."""
        names = [name for name in cls.model_fields if name != "kind"]
        return sorted(names, key=lambda name: not cls.model_fields[name].is_required())

    @classmethod
    def facts(cls, field: str) -> OptionFacts:
        extra: Any = cls.model_fields[field].json_schema_extra
        return OptionFacts(**extra or {})

    def texts(self, field: str) -> list[str]:
        """Returns the free text in a field: each line of a list, and nothing for a number, a switch or a choice."""
        if get_origin(value_type(type(self).model_fields[field])) is Literal:
            return []
        value = getattr(self, field)
        values = value if isinstance(value, list) else [value]
        return [text for text in values if isinstance(text, str) and text]

    def texts_holding(self, holds: Holds) -> list[str]:
        """Returns the free text of all fields that hold this sort of thing."""
        fields = [field for field in self.options() if self.facts(field).holds == holds]
        return [text for field in fields for text in self.texts(field)]

    def with_texts_changed(self, holds: str, change: Callable[[str], str]) -> Self:
        """Returns these options with the free text changed in all fields that hold this sort of thing."""
        values: dict[str, Any] = {}
        for field in self.options():
            if self.facts(field).holds == holds and self.texts(field):
                value = getattr(self, field)
                values[field] = [change(line) for line in value] if isinstance(value, list) else change(value)
        return self.changed(**values)

    def arguments(self) -> list[str]:
        """Returns the command-line arguments that give these values. Defaults are left out."""
        before_flags: list[str] = []
        flags: list[str] = []
        after_flags: list[str] = []
        for name in self.options():
            value = getattr(self, name)
            if value in ("", type(self).model_fields[name].default):
                continue
            if name != self.positional or isinstance(value, list):
                flags += _flag_arguments(name, value)
            elif value.startswith("-"):  # it would be taken for a flag
                after_flags = ["--", value]
            else:
                before_flags = [value]
        return before_flags + flags + after_flags


def _flag_arguments(field: str, value: Any) -> list[str]:
    if isinstance(value, list):
        return [f"{flag(field)}={item}" for item in value]
    if value is True:
        return [flag(field)]
    if str(value).startswith("-"):  # as an argument of its own, it would be taken for a flag
        return [f"{flag(field)}={value}"]
    return [flag(field), str(value)]
