"""From a spec's fields to a command's flags, and from those flags and a YAML file back to a spec."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from webui.actions.config_file import read_config
from webui.core.fields import Options, flag, value_hint, value_type
from webui.core.i18n import Translator
from webui.core.problems import OptionsT, parse

Command = Callable[..., None]

# Any other value arrives as text, so that the spec alone validates it and words the refusal.
_ANNOTATIONS = {bool: bool | None, list: list[str] | None}


def from_fields(spec: type[Options], words: Translator, positional: str | None = None) -> Callable[[Command], Command]:
    """Returns a decorator that gives a command a flag for each field of the spec. They arrive in its `**values`."""

    def add_flags(command: Command) -> Command:
        declared = inspect.signature(command).parameters.values()
        own_flags = [parameter for parameter in declared if parameter.kind is parameter.KEYWORD_ONLY]
        field_flags = [_parameter(spec, name, name == positional, words) for name in spec.options()]
        command.__signature__ = inspect.Signature(field_flags + own_flags)  # type: ignore[attr-defined]
        return command

    return add_flags


def _parameter(spec: type[Options], name: str, is_positional: bool, words: Translator) -> inspect.Parameter:
    field = spec.model_fields[name]
    _, help_ = words.field(spec, name)
    if field.is_required():
        help_ += " [required]"
    elif field.default not in (None, []) and field.default is not False:
        help_ += f" [default: {field.default}]"
    if is_positional:
        declaration = typer.Argument(None, help=help_)
    else:
        declaration = typer.Option(None, flag(name), help=help_, metavar=value_hint(field))
    annotation = _ANNOTATIONS.get(value_type(field), str | None)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=declaration, annotation=annotation)


def spec_from(spec: type[OptionsT], config: Path | None, flag_values: dict[str, Any]) -> OptionsT:
    """Returns the spec that a YAML file and the flags describe. A flag that was given wins over the file."""
    return with_flags(spec, read_config(config) if config else {}, flag_values)


def with_flags(spec: type[OptionsT], values: dict[str, Any], flag_values: dict[str, Any]) -> OptionsT:
    return parse(spec, values | {name: value for name, value in flag_values.items() if value not in (None, [])})
