import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import webui
from webui.core.i18n import Translator, catalogue
from webui.export.config import ExportSpec
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.generate.spec import GenerateSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.predict.spec import PredictSpec
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.update.spec import UpdateSpec
from webui.kinds.verify.spec import VerifySpec
from webui.system.access import HubOptions
from webui.training.config import PreviewOptions, TrainSpec

SOURCE = Path(webui.__file__).parent
ENGLISH = catalogue("en")
CHINESE = catalogue("zh")


def blanks(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_both_languages_have_every_string_with_the_same_blanks():
    translated = {key: blanks(text) for key, text in CHINESE.items() if not key.startswith("fields.")}
    assert translated == {key: blanks(text) for key, text in ENGLISH.items()}
    assert [key for key, text in CHINESE.items() if not re.search("[一-鿿]", text)] == [
        "ui.app.other_language",
        "ui.devices.memory",
        "ui.ability.separator",
    ]


@pytest.mark.parametrize(
    "spec",
    [
        TrainSpec,
        GenerateSpec,
        MergeSpec,
        DeploySpec,
        VerifySpec,
        ChatSpec,
        PreviewOptions,
        ExportSpec,
        EvalSpec,
        PredictSpec,
        UpdateSpec,
        PublishSpec,
        HubOptions,
    ],
)
def test_every_field_has_a_chinese_label(spec):
    assert all(Translator("zh").field(spec, name) != Translator("en").field(spec, name) for name in spec.options())


def calls_with_a_problem_key(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            continue
        makes_problem = node.func.id in ("error", "problem", "warning", "level", "BadRow")
        if makes_problem and isinstance(node.args[0], ast.Constant):
            yield node


def test_every_problem_that_the_code_raises_is_worded_and_gets_its_blanks():
    seen = 0
    for file in SOURCE.rglob("*.py"):
        for call in calls_with_a_problem_key(file):
            key = f"problems.{call.args[0].value}"
            given = {keyword.arg for keyword in call.keywords}
            if call.func.id == "BadRow":
                key = f"problems.bad_row.{call.args[0].value}"
                given |= {"file", "line"}
            needed = blanks(ENGLISH[f"{key}.message"] + ENGLISH.get(f"{key}.fix", ""))
            unpacks_a_dict = None in given
            assert unpacks_a_dict or needed <= given, f"{file}:{call.lineno}"
            assert "action" not in given or f"{key}.button" in ENGLISH
            seen += 1
    assert seen > 100


def test_every_message_and_fix_ends_like_a_sentence():
    said = {key: text for key, text in ENGLISH.items() if re.fullmatch(r"problems\..*\.(message|fix)", key)}
    assert [key for key, text in said.items() if not text.endswith((".", "}"))] == []


def test_every_ui_string_that_the_code_names_exists():
    files = [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.html")]
    named = {key for file in files for key in re.findall(r"""["'](ui\.[a-z_.]+[a-z])["']""", file.read_text())}
    assert len(named) > 50 and named <= ENGLISH.keys()
