"""What an engine is asked to serve, and the facts that every engine's flags derive from."""

from typing import Any

from pydantic import BaseModel

from webui.core.workspace import read_json
from webui.data.reply_form import ReplyForm
from webui.data.tokenize import thinking
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.prompting import tool_template
from webui.models.prompting.system_prompt import greeting_prompt, stored_template, system_in, system_of, without_system

ENGINE_PROCESS = "webui.serve.engine_process"
ENGINE_SOCKET = "engine.sock"  # in that process's private folder

# The values with which each setting changes nothing.
_NEUTRAL_SAMPLING = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}

Flags = dict[str, list[str]]  # each flag of a command line, with the values that follow it


class Launch(BaseModel):
    source: Source
    name: str
    engine: str = "builtin"
    adapters: dict[str, Source] = {}  # more of them on the same base, by the name to ask for
    context: int | None = None  # by default the most that fits
    batches: bool = False  # continuous batching and a prefix cache on the built-in engine. A check has no use for them.
    is_bulk: bool = False  # one job sends all the requests, and waits for all. So none is put ahead of the others.
    max_choices: int = 1  # of one request's `n`, that are generated at once
    flags: list[str] = []  # the user's own
    image_hosts: list[str] = []  # from which an image's URL is fetched

    @property
    def served(self) -> dict[str, Source]:
        """Every model of the server, by the name to ask for."""
        return {self.name: self.source} | self.adapters

    @property
    def settings(self) -> Source:
        """The model whose tokenizer, template and generation defaults the server takes. It has only one of each."""
        adapters = (source for source in self.served.values() if source.adapter)
        return next(adapters, self.source)

    @property
    def template(self) -> str:
        return without_system(stored_template(self.settings))

    @property
    def system_in_template(self) -> str | None:
        """The system prompt that an engine which reads the model's files supplies by itself."""
        return system_in(stored_template(self.settings))

    @property
    def systems(self) -> dict[str, str]:
        """The system prompt of each model that has one, by the name to ask for."""
        return {name: system for name, source in self.served.items() if (system := system_of(source))}

    @property
    def reply_forms(self) -> dict[str, ReplyForm]:
        """The reply form of each model that has one, by the name to ask for."""
        return {name: form for name, source in self.served.items() if (form := read_card(source.folder).reply_form)}

    @property
    def takes_tools(self) -> bool:
        if self.source.gguf and tool_template.lacks_tools(self.template):  # a GGUF file's template is not amended
            return False
        return "tools" in self.template

    @property
    def thinking_is_off(self) -> bool:
        """Whether the template ends the reasoning itself, unless a request switches thinking on."""
        return thinking.marks_of(self.template).is_closed_after(greeting_prompt(self.template))

    @property
    def thinks_only_if_asked(self) -> bool:
        """Whether the template has a switch for thinking that is off unless a request sets it."""
        unset = greeting_prompt(self.template)
        is_as_off = unset == greeting_prompt(self.template, enable_thinking=False)
        return is_as_off and unset != greeting_prompt(self.template, enable_thinking=True)

    @property
    def can_think(self) -> bool:
        """Whether a reply may begin with reasoning, if need be because the request asks for it."""
        marks = thinking.marks_of(self.template)
        has_own_marks = marks != thinking.THINK  # which is also what a template without any gets
        has_switch = "enable_thinking" in self.template and marks.open in self.template
        return has_own_marks or has_switch or marks.is_open_after(greeting_prompt(self.template))

    @property
    def thinks(self) -> bool:
        """Whether a reply to a request without settings may begin with reasoning."""
        return self.can_think and not self.thinking_is_off

    @property
    def sampling(self) -> dict[str, Any]:
        """The sampling of a request without settings: the model's own, as transformers reads it.

        Each engine has other defaults, so it must be told.
        """
        config = read_json(self.settings.generation_config)
        sampling = dict(_NEUTRAL_SAMPLING)
        for name in sampling:
            if config.get(name) is not None:
                sampling[name] = config[name]
        if not config.get("do_sample"):
            sampling["temperature"] = 0.0
        return sampling


def flag_name(word: str) -> str:
    """Returns `--max-len` for a word of a command line such as `--max_len=8`."""
    return word.partition("=")[0].replace("_", "-")


def with_flags(derived: Flags, user_words: list[str]) -> list[str]:
    """Returns the words of the derived flags that the user did not give, and then the user's own."""
    user_flags = {flag_name(word) for word in user_words}
    words = []
    for flag, values in derived.items():
        if flag not in user_flags:
            words += [flag, *values]
    return words + user_words
