import ast
import errno
import re
from pathlib import Path
from string import Formatter

import pytest

import webui
from webui.core.i18n import Words, catalogue
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.export.spec import ExportSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.publish.spec import PublishSpec
from webui.kinds.train.spec import PreviewOptions, TrainSpec
from webui.kinds.verify.spec import VerifySpec
from webui.system.access import HubOptions
from webui.system.crashes import OomKills, explain

SOURCE = Path(webui.__file__).parent
ENGLISH, CHINESE = catalogue("en"), catalogue("zh")


def blanks(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_both_languages_have_every_string_with_the_same_blanks():
    translated = {key: blanks(text) for key, text in CHINESE.items() if not key.startswith("fields.")}
    assert translated == {key: blanks(text) for key, text in ENGLISH.items()}
    assert [key for key, text in CHINESE.items() if not re.search("[一-鿿]", text)] == [
        "ui.app.other_language",
        "ui.devices.memory",
    ]


@pytest.mark.parametrize(
    "spec",
    [
        TrainSpec,
        MergeSpec,
        DeploySpec,
        VerifySpec,
        ChatSpec,
        PreviewOptions,
        ExportSpec,
        EvalSpec,
        PublishSpec,
        HubOptions,
    ],
)
def test_every_field_has_a_chinese_label(spec):
    assert all(Words("zh").field(spec, name) != Words("en").field(spec, name) for name in spec.options())


def test_every_problem_that_the_code_raises_is_worded_and_gets_its_blanks():
    seen = 0
    for file in SOURCE.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            name = getattr(getattr(call, "func", None), "id", None)
            if name not in ("error", "problem", "warning", "level", "BadRow") or not isinstance(
                call.args[0], ast.Constant
            ):
                continue
            key = f"problems.{'bad_row.' * (name == 'BadRow')}{call.args[0].value}"
            given = {each.arg for each in call.keywords} | ({"file", "line"} if name == "BadRow" else set())
            needed = blanks(ENGLISH[f"{key}.message"] + ENGLISH.get(f"{key}.fix", ""))
            assert None in given or needed <= given, f"{file}:{call.lineno}"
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


@pytest.mark.parametrize(
    ("crash", "code"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), "out_of_memory"),
        (MemoryError(), "out_of_memory"),
        (OSError(errno.ENOSPC, "full"), "disk_full"),
        (RuntimeError("CUDA error: no kernel image is available for execution on the device"), "cuda_mismatch"),
        (RuntimeError("NCCL error in: ProcessGroupNCCL.cpp, unhandled system error"), "cuda_mismatch"),
        (KeyError("{odd}"), "unexpected_error"),
    ],
)
def test_any_crash_becomes_a_cause_a_fix_and_a_traceback(crash, code):
    found = explain(crash)
    assert found.code == code and type(crash).__name__ in found.detail
    assert all(found.message(Words(each)) and found.fix(Words(each)) for each in ("en", "zh"))


def test_the_kernels_kill_for_memory_is_told_from_any_other(tmp_path):
    (counters := tmp_path / "vmstat").write_text("pgfault 9\noom_kill 2\n")
    kills = OomKills(counters)
    assert kills.explain(-9, "killed.worker").code == "killed"
    counters.write_text("pgfault 9\noom_kill 3\n")
    assert [kills.explain(status, "killed.worker").code for status in (-9, -15)] == ["out_of_memory", "killed"]
