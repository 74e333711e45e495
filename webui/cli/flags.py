"""From a spec's fields to a command's flags, and from those flags and a YAML file back to a spec."""

import inspect
from pathlib import Path
from typing import Any

import typer
import yaml

from webui.core.fields import Options, flag, value_hint, value_type
from webui.core.i18n import Words
from webui.core.problems import error, parse
from webui.core.spec import UserJob


def parameter(spec: type[Options], name: str, positional: bool, words: Words) -> inspect.Parameter:
    """Values arrive as text, so that the spec alone judges them, and words its refusals."""
    info, help_ = spec.model_fields[name], words.field(spec, name)[1]
    if info.is_required():
        help_ += " [required]"
    elif info.default not in (None, []) and info.default is not False:
        help_ += f" [default: {info.default}]"
    metavar = value_hint(info)
    how = (
        typer.Argument(None, help=help_) if positional else typer.Option(None, flag(name), help=help_, metavar=metavar)
    )
    annotation = {bool: bool | None, list: list[str] | None}.get(value_type(info), str | None)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=how, annotation=annotation)


def _read_config(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        # As text, like flags: YAML would turn a system prompt of "no", or a name of 007, into something else.
        values = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        if not isinstance(values, dict):
            raise error("invalid_option.config", path=path, cause="name: value")
    except (OSError, yaml.YAMLError, RecursionError) as cause:
        raise error("invalid_option.config", path=path, cause=" ".join(str(cause).split())) from cause
    return {key.replace("-", "_"): None if value in ("null", "~") else value for key, value in values.items()}


def spec_from(spec: type[UserJob], config: Path | None, values: dict[str, Any]) -> Any:
    return parse(
        spec, _read_config(config) | {name: value for name, value in values.items() if value not in (None, [])}
    )
