"""Words in the reader's language, from the YAML files in `locales/<language>/`."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

LANGUAGES = ("en", "zh")
_PACKAGE = Path(__file__).parents[1]
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text, "on" and "no" included


def _flatten(tree: dict[str, Any], prefix: str) -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _read_strings(file: Path, prefix: str = "") -> dict[str, str]:
    return _flatten(yaml.load(file.read_text("utf-8"), _LOADER), prefix)


@cache
def catalogue(language: str) -> dict[str, str]:
    """Returns every string of a language.

    A shared string's key starts with the name of its file, or of its folder of files by topic. A kind of job has one
    file for each language, with whole keys.
    """
    folder = Path(__file__).parent / "locales" / language
    strings: dict[str, str] = {}
    for file in sorted(folder.rglob("*.yaml")):
        section = file.stem if file.parent == folder else file.parent.name
        strings |= _read_strings(file, prefix=f"{section}.")
    for file in sorted(_PACKAGE.glob(f"kinds/*/locales/{language}.yaml")):
        strings |= _read_strings(file)
    return strings


class Translator:
    """One language's strings. Call it with a key, and with the values for that string's placeholders."""

    def __init__(self, language: str) -> None:
        self.language = language

    def __call__(self, key: str, /, **params: Any) -> str:
        return catalogue(self.language)[key].format(**params)

    def has(self, key: str) -> bool:
        return key in catalogue(self.language)

    def choice(self, name: str) -> str:
        """Returns the label of an option's value, such as an engine. One without a label goes by its name."""
        key = f"ui.choice.{name}"
        return self(key) if self.has(key) else name

    def duration(self, seconds: float) -> str:
        minutes, whole_seconds = divmod(round(seconds), 60)
        hours, minutes = divmod(minutes, 60)
        if hours:
            unit = "hours"
        elif minutes:
            unit = "minutes"
        else:
            unit = "seconds"
        return self(f"ui.time.{unit}", hours=hours, minutes=minutes, seconds=whole_seconds)

    def field(self, spec: type[BaseModel], name: str) -> tuple[str, str]:
        """Returns a field's title and help. The English ones are in the spec itself."""
        kind = spec.model_fields["kind"].default if "kind" in spec.model_fields else "common"
        for key in (f"fields.{kind}.{name}", f"fields.common.{name}"):
            if self.has(f"{key}.title"):
                return self(f"{key}.title"), self(f"{key}.help")
        info = spec.model_fields[name]
        return info.title or name, info.description or ""


def terminal_words() -> Translator:
    """Returns the words of the terminal's language. The first variable that is set decides."""
    for variable in ("TUNEPROOF_LANG", "LC_ALL", "LC_MESSAGES", "LANG"):
        if locale := os.environ.get(variable):
            return Translator("zh" if locale.lower().startswith("zh") else "en")
    return Translator("en")
