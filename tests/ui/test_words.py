"""What the page says, where the terminal names a flag, and which controls it has."""

import re

import gradio as gr
import pytest

from webui.core.i18n import LANGUAGES, catalogue
from webui.core.problems import problem
from webui.system.hosting import Hosting
from webui.ui import page
from webui.ui.context import Context
from webui.ui.form import Form
from webui.ui.words import PageWords

OF_OTHER_PROGRAMS = re.compile(r"--(quantization|local-dir|gpus|mem|help|file)\b")
ONLY_IN_THE_TERMINAL = (
    "ui.cli.",
    "selftest.",
    "ui.storage.ask",
    "ui.review.in_terminal",
    "ui.score.compare_in_terminal",
    "fields.common.mix.help",
)


class Anything:
    def __format__(self, _):
        return "X"


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_message_on_the_page_cites_a_flag_or_a_command(language):
    words = PageWords(language)
    cited = {}
    for key, text in catalogue(language).items():
        if key.startswith(("problems.", "ui.")) and not key.startswith(ONLY_IN_THE_TERMINAL):
            said = words(key, **dict.fromkeys(re.findall(r"{(\w+)", text), Anything()))
            if re.search(r"--[a-z]|::|tuneproof [a-z]", OF_OTHER_PROGRAMS.sub("", said)):
                cited[key] = said
    assert cited == {}


def test_an_option_goes_by_its_label_and_a_users_own_text_stays():
    words = PageWords("en")
    clash = problem("invalid_option.together", one="--method full", other="--lora-rank")
    assert re.findall('"(.*?)"', clash.message(words)) == ["Method: Full fine-tuning", "LoRA rank"]
    assert list(words.fields_of(clash)) == ["method", "lora_rank"]
    absent = problem("ambiguous_columns.absent", file="a.csv", column="(--seed)", columns=["--name"])
    assert "(--seed)" in absent.message(words)
    assert "--port" in problem("invalid_option.reserved", flag="--port").message(words)


def test_every_option_has_a_control_and_no_section_is_inside_another(manager, monkeypatch):
    forms = []
    make = Form.__init__
    monkeypatch.setattr(Form, "__init__", lambda form, *given, **more: forms.append(form) or make(form, *given, **more))
    blocks = page.build_page(Context(manager, PageWords("en"), Hosting()))
    assert len(forms) > 10 and [(form.spec, set(form.spec.options()) - set(form.controls)) for form in forms] == [
        (form.spec, set()) for form in forms
    ]

    def depth(block):
        return isinstance(block, gr.Accordion) + depth(block.parent) if block else 0

    assert max(map(depth, blocks.blocks.values())) == 1
    assert sum(isinstance(block, gr.Tab) for block in blocks.blocks.values()) <= 8
    assert not [handler for handler in blocks.fns.values() if handler.fn and handler.queue]


@pytest.mark.parametrize(
    ("taken", "following"),
    [(["gpt-4"], "gpt-4-2"), (["gpt", "gpt-4"], "gpt-4-2"), (["a", "a-2"], "a-3"), (["gpt-4", "gpt-4-2"], "gpt-4-3")],
)
def test_the_next_name_keeps_a_number_that_the_user_typed(manager, taken, following):
    for name in taken:
        (manager.workspace.models / name).mkdir()
    assert Context(manager, PageWords("en"), Hosting()).next_name(taken[-1]) == following
