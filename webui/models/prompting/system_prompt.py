"""The system prompt that a model was trained with, kept in its chat template so that any program supplies it.

A few lines before the template add it to a conversation that has none. Tuneproof takes them off again wherever it
builds prompts itself.
"""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from webui.core.workspace import read_json, write_text
from webui.models.folder import TEMPLATE, TEMPLATE_HOLDERS, read_card, read_template
from webui.models.locate import Source
from webui.models.stored import gguf_file

_PREAMBLE = """\
{#- The system prompt of the training, for a conversation that has none. -#}
{%- set trained_system = "PROMPT" -%}
{%- set opens_with_system = messages[0].role in ['system', 'developer'] -%}
{%- if default_system is not false and not (opens_with_system and messages[0].content) -%}
  {%- set messages = [{'role': 'system', 'content': CONTENT}] + (messages[1:] if opens_with_system else messages) -%}
{%- endif -%}
"""
_PREAMBLE_PATTERN = re.compile(re.escape(_PREAMBLE).replace("PROMPT", "(?P<prompt>.*)").replace("CONTENT", ".*"))
# llama.cpp's Jinja knows no \u, so any other character stands as it is.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
_GREETING = "Zq7"  # text that no template writes itself


def greeting_prompt(template: str, **switches: bool) -> str:
    """Returns what the template makes of a short chat. It is empty if the template refuses."""
    environment = ImmutableSandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"])
    environment.filters["tojson"] = json.dumps
    with suppress(TemplateError, TypeError):
        return environment.from_string(template).render(
            messages=[{"role": "user", "content": _GREETING}],
            add_generation_prompt=True,
            bos_token="",
            eos_token="",
            strftime_now=time.strftime,
            **switches,
        )
    return ""


def without_system(template: str) -> str:
    return _PREAMBLE_PATTERN.sub("", template)


def with_system(template: str, system: str | None) -> str:
    """Returns the template with this system prompt, or with none, in place of any that it had."""
    template = without_system(template)
    if not system:
        return template
    prompt = greeting_prompt(template)
    takes_only_parts = prompt and _GREETING not in prompt  # as some vision models' templates do
    content = "[{'type': 'text', 'text': trained_system}]" if takes_only_parts else "trained_system"
    return _PREAMBLE.replace("CONTENT", content).replace("PROMPT", system.translate(_ESCAPES)) + template


def system_in(template: str) -> str | None:
    found = _PREAMBLE_PATTERN.search(template)
    return json.loads(f'"{found["prompt"]}"', strict=False) if found else None


def stored_template(source: Source) -> str:
    """Returns the template that another program would read from the model's files."""
    if source.gguf:
        return gguf_file.read_settings(source.gguf).get("tokenizer.chat_template", "")
    return read_template(source.tokenizer)


def system_of(source: Source) -> str | None:
    """Returns the model's system prompt. Some models have it only on their card."""
    return system_in(stored_template(source)) or read_card(source.folder).system


def template_files(folder: Path, system: str | None) -> dict[str, str]:
    """Returns the new text of each file that must change for the folder's template to have this system prompt."""
    changed = {}
    if (folder / TEMPLATE).is_file() and system_in(read_template(folder)) != system:
        changed[TEMPLATE] = with_system(read_template(folder), system)
    for name in TEMPLATE_HOLDERS:
        settings = read_json(folder / name)
        template = settings.get("chat_template")
        if isinstance(template, list):  # a few models have several, by name
            settings["chat_template"] = [
                named | {"template": with_system(named["template"], system)} for named in template
            ]
        elif template:
            settings["chat_template"] = with_system(template, system)
        if settings.get("chat_template") != template:
            changed[name] = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    return changed


def write_system(folder: Path, system: str | None) -> None:
    for name, text in template_files(folder, system).items():
        write_text(folder / name, text)
