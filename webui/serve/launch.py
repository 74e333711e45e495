"""What an engine is asked to serve, and the facts that every engine's flags derive from."""

from contextlib import suppress
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from webui.models import gguf_file
from webui.models.folder import read_template
from webui.models.locate import Source
from webui.specs import EngineName
from webui.workspace import read_json

_NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}


class Launch(BaseModel):
    source: Source
    name: str
    engine: EngineName = "builtin"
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
        return "tools" in self.template

    @property
    def thinks(self) -> bool:
        """Whether a reply may begin with reasoning."""
        prompt = ""
        with suppress(TemplateError, TypeError):
            template = ImmutableSandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"]).from_string(self.template)
            prompt = template.render(messages=[{"role": "user", "content": "Hi"}], add_generation_prompt=True).rstrip()
        has_switch = "enable_thinking" in self.template and "<think>" in self.template
        return prompt.endswith("<think>") or (has_switch and not prompt.endswith("</think>"))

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
