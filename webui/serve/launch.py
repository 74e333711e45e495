"""What an engine is asked to serve, and the facts that every engine's flags derive from."""

import json
import time
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from webui.core.workspace import read_json
from webui.data import thinking
from webui.models import gguf_file, tool_template
from webui.models.folder import read_template
from webui.models.locate import Source

_NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}


class Launch(BaseModel):
    source: Source
    name: str
    engine: str = "builtin"
    adapters: dict[str, Source] = {}  # more of them on the same base, by the name to ask for
    context: int | None = None  # by default the most that fits
    batches: bool = False  # the built-in engine; a check or a chat has no use for that
    flags: list[str] = []  # the user's own
    image_hosts: list[str] = []  # from which an image's URL is fetched

    @property
    def served(self) -> dict[str, Source]:
        return {self.name: self.source} | self.adapters

    @property
    def settings(self) -> Source:
        """Whose tokenizer, template and generation defaults the server takes: it has only one of each."""
        return next((each for each in self.served.values() if each.adapter), self.source)

    @property
    def template(self) -> str:
        if self.source.gguf:
            return gguf_file.read_settings(self.source.gguf).get("tokenizer.chat_template", "")
        return read_template(self.settings.tokenizer)

    @property
    def takes_tools(self) -> bool:
        if self.source.gguf and tool_template.lacks_tools(self.template):  # llama.cpp runs it as it is
            return False
        return "tools" in self.template

    @property
    def _default_prompt(self) -> str:
        environment = ImmutableSandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"])
        environment.filters["tojson"] = json.dumps
        given = {"bos_token": "", "eos_token": "", "strftime_now": time.strftime, "add_generation_prompt": True}
        with suppress(TemplateError, TypeError):
            return environment.from_string(self.template).render(given, messages=[{"role": "user", "content": "Hi"}])
        return ""

    @property
    def thinking_is_off(self) -> bool:
        """Whether the template ends the reasoning itself, unless a request switches thinking on."""
        return thinking.marks_of(self.template).is_closed_after(self._default_prompt)

    @property
    def can_think(self) -> bool:
        """Whether a reply may begin with reasoning, if need be because the request asks for it."""
        marks = thinking.marks_of(self.template)
        has_switch = "enable_thinking" in self.template and marks.open in self.template
        return marks != thinking.THINK or has_switch or marks.is_open_after(self._default_prompt)

    @property
    def thinks(self) -> bool:
        """Whether a reply to a request without settings may begin with reasoning."""
        return self.can_think and not self.thinking_is_off

    @property
    def sampling(self) -> dict[str, Any]:
        """What a request without settings gets: the model's own, as transformers reads them. Engines have others."""
        config = read_json(self.settings.generation_config)
        chosen = {name: neutral if config.get(name) is None else config[name] for name, neutral in _NEUTRAL.items()}
        return chosen | ({} if config.get("do_sample") else {"temperature": 0.0})


def with_flags(derived: dict[str, list[str]], own: list[str]) -> list[str]:
    """The derived flags that the user did not give, and then the user's."""
    given = {word.partition("=")[0].replace("_", "-") for word in own}
    return [word for flag, values in derived.items() if flag not in given for word in (flag, *values)] + own
