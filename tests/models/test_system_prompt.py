"""A model carries its system prompt, and its folder holds no rows."""

import json
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests import tiny
from tests.support import EN, SYSTEM, copy_models, reference_of, run
from webui.actions import library, pack
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.folder import TEMPLATE, read_template
from webui.models.prompting.system_prompt import system_in, with_system, without_system, write_system
from webui.training.rows.prepare import Prepared

AWKWARD_SYSTEM = 'tools """a""" \\n \\u00e9 {{ x }} {% if %} -%} #} <think> PROMPT CONTENT\r\n\t中文\u3000🙂\u200d"'
QUESTION = [{"role": "user", "content": "Where is my parcel?"}]
PARTS_ONLY = "{% for m in messages %}{{ m.role }}:{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}"


def system_turn(text):
    return {"role": "system", "content": text}


@pytest.fixture(scope="module")
def tokenizer():
    return tiny.make_tokenizer()


def rendered(tokenizer, messages, template=None):
    return tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, add_generation_prompt=True)


@given(system=st.text(st.characters(codec="utf-8"), min_size=1) | st.just(AWKWARD_SYSTEM))
def test_any_system_prompt_stays_text_in_a_template_and_comes_off_again(tokenizer, system):
    template = with_system(with_system(tokenizer.chat_template, "An earlier one"), system)
    assert rendered(tokenizer, QUESTION, template) == rendered(tokenizer, [system_turn(system), *QUESTION])
    assert (system_in(template), without_system(template)) == (system, tokenizer.chat_template)


@pytest.mark.parametrize("family", ["smollm2", "llama3", "gemma3", "mistral", "qwen3"])
def test_a_conversation_keeps_its_own_system_prompt_unless_that_is_empty(family):
    tokenizer = tiny.real_template_tokenizer(family)
    template = with_system(tokenizer.chat_template, SYSTEM)
    own = [system_turn("Be brief."), *QUESTION]
    assert rendered(tokenizer, own, template) == rendered(tokenizer, own)
    for asked in (QUESTION, [system_turn(""), *QUESTION]):
        assert rendered(tokenizer, asked, template) == rendered(tokenizer, [system_turn(SYSTEM), *QUESTION])


def test_a_template_that_takes_only_parts_is_given_one(tokenizer):
    question = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    assert rendered(tokenizer, question, with_system(PARTS_ONLY, "Sort.")) == "system:Sort.user:Hi"


def test_each_of_several_named_templates_gets_the_prompt(tmp_path):
    named = [{"name": name, "template": name} for name in ("default", "tool_use")]
    (file := tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    write_system(tmp_path, SYSTEM)
    assert [system_in(each["template"]) for each in json.loads(file.read_text())["chat_template"]] == [SYSTEM] * 2


@pytest.mark.parametrize(
    ("systems", "carried"),
    [
        ({"a": 100}, "a"),
        ({"a": 97, None: 3}, "a"),
        ({"a": 60, "b": 40}, "a"),
        ({"a": 60, None: 40}, None),
        ({"a": 40, "b": 30, "c": 30}, None),
        ({"": 90, "a": 10}, None),
        ({}, None),
    ],
)
def test_a_model_carries_the_prompt_of_most_rows_unless_others_teach_it_to_do_without(systems, carried):
    assert Prepared([], [], [], Counter(systems)).system == carried


@pytest.mark.parametrize("name", ["tuned", "merged"])
def test_plain_transformers_gets_the_prompt_from_the_folder_which_holds_no_rows(trained, tokenizer, name):
    folder = trained.workspace.models / name
    as_trained = rendered(tokenizer, [system_turn(SYSTEM), *QUESTION])
    assert rendered(AutoTokenizer.from_pretrained(folder), QUESTION) == as_trained
    quoted = reference_of(folder).probes[0].messages[-1]["content"].encode()
    assert not [file.name for file in folder.iterdir() if quoted in file.read_bytes()]


def test_a_prompt_that_is_only_on_the_card_goes_into_a_merge_and_a_pack(manager, trained):
    write_system(copy_models(trained, manager, "tuned"), None)
    assert system_in(pack.contents("tuned", manager.workspace, EN)[f"model/{TEMPLATE}"]) == SYSTEM
    assert run(manager, MergeSpec(adapter="tuned", name="m")).state.verdict == "pass"
    assert system_in(read_template(manager.workspace.models / "m")) == SYSTEM


def test_another_tools_merge_without_the_prompt_gets_no_green_tick(manager, trained, tmp_path):
    merged = copy_models(trained, manager, "tuned", "merged")
    write_system(folder := shutil.copytree(merged, tmp_path / "m", ignore=shutil.ignore_patterns("tuneproof*")), None)
    state = run(manager, VerifySpec(target=str(folder), adapter="tuned")).state
    assert (state.verdict, state.problems[0].key) == ("warn", "prompt_mismatch.system_not_in_files")


def test_a_reference_goes_with_the_last_model_that_names_it(manager, trained):
    copy_models(trained, manager, "tuned", "merged")
    for name, left in (("tuned", 1), ("merged", 0)):
        library.delete(name, manager, force=True)
        assert len(list(manager.workspace.references.iterdir())) == left
