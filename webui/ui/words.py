"""The page's own words: where a message names a flag, the page names the field, and leads to it."""

import re
from functools import cache
from typing import Any

from webui.core.fields import Options, flag
from webui.core.i18n import Translator, catalogue
from webui.core.problems import Problem
from webui.kinds.registry import KINDS

_FLAG = r"--[a-z][a-z-]*"
_FLAGS_IN_BRACKETS = re.compile(rf"\s*[(（][^()（）]*{_FLAG}[^()（）]*[)）]")
_OPTION_PARAMS = ("option", "one", "other", "flag", "field")  # which hold a flag, perhaps with its value
_ENGINES_FLAG = "problems.invalid_option.reserved."


@cache
def _fields_by_flag() -> dict[str, tuple[type[Options], str]]:
    """Where several kinds of job have a flag, that of a training counts."""
    specs = [kind.spec for kind in (*KINDS.values(), KINDS["train"])]
    return {flag(field): (spec, field) for spec in specs for field in spec.options()}


class PageWords(Translator):
    """A string that needs more than that has a twin, whose key ends in `_on_page`."""

    def __call__(self, key: str, /, **params: Any) -> str:
        text = _FLAGS_IN_BRACKETS.sub("", self._text(key))
        text = re.sub(_FLAG, lambda match: self._option(match[0]), text)
        if key.startswith("problems.") and not key.startswith(_ENGINES_FLAG):
            params |= {name: self._option(str(params[name])) for name in _OPTION_PARAMS if name in params}
        return text.format(**params)

    def _text(self, key: str) -> str:
        strings = catalogue(self.language)
        return strings.get(f"{key}_on_page") or strings[key]

    def _option(self, written: str) -> str:
        """Returns the page's name for an option such as "--method full". Another program's flag stays."""
        name, _, value = written.partition(" ")
        if name not in _fields_by_flag():
            return written
        label, _ = self.field(*_fields_by_flag()[name])
        return super().__call__("ui.form.named", label=f"{label}: {self.choice(value)}" if value else label)

    def label(self, field: str) -> str:
        label, _ = self.field(*_fields_by_flag()[flag(field)])
        return label

    def fields_of(self, problem: Problem) -> dict[str, str]:
        """Returns the label of each field that a problem is about."""
        keys = [f"problems.{problem.key}.{part}" for part in ("message", "fix")]
        texts = [self._text(key) for key in keys if self.has(key)]
        if not keys[0].startswith(_ENGINES_FLAG):
            texts += [str(problem.params.get(name, "")) for name in _OPTION_PARAMS]
        fields = list(filter(None, map(_fields_by_flag().get, re.findall(_FLAG, " ".join(texts)))))
        if problem.params.get("is_mixed_in"):  # the fields that it names are the main file's
            fields = [_fields_by_flag()["--mix"] for _ in fields]
        labels = {field: self.field(spec, field)[0] for spec, field in fields}
        own_label = str(problem.params.get("option", "--"))  # as the form that refused it has it
        return labels if own_label.startswith("--") else dict.fromkeys(labels, own_label)
