"""A new kind of job is one folder, and one line in the registry."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import webui
from tests.support import extended_package, tuneproof

PACKAGE = Path(webui.__file__).parent
KIND = '''
from typing import Literal

from webui.core.events import Result
from webui.core.fields import option
from webui.core.spec import UserJob
from webui.kinds.kind import Kind


class CountSpec(UserJob):
    """Count the words in a file."""

    positional = "file"
    kind: Literal["count"] = "count"
    file: str = option(..., "File", "A text file.")


class CountResult(Result):
    words: int = 0

    def summary(self, state, words):
        return [f"{self.words} words"]


KIND = Kind(spec=CountSpec, worker="webui.kinds.count.worker:count", result=CountResult)
'''
WORKER = """
from pathlib import Path

from webui.kinds.count.kind import CountResult


def count(spec, run):
    run.events.result(CountResult(words=len(Path(spec.file).read_text().split())))
"""
PAGE = """
from webui.core.i18n import Translator
from webui.core.problems import ProblemError
from webui.jobs.manager import Manager
from webui.system.hosting import Hosting
from webui.actions.confine import confine
from webui.ui.views.panels import Panels

manager = Manager()
print(Panels(manager, Translator("zh"), Hosting(), may_act=True).render("jobs", "count-1", {"settings"}, ""))
try:
    confine(manager.get("count-1").spec, Hosting(password="hosted"), manager.workspace)
except ProblemError as refusal:
    print(refusal.problem.key)
"""


@pytest.fixture
def with_count(tmp_path):
    registry = (PACKAGE / "kinds/registry.py").read_text().replace('    "gateway",\n', '    "gateway",\n    "count",\n')
    files = {
        "kinds/registry.py": registry,
        "kinds/count/__init__.py": "",
        "kinds/count/kind.py": KIND,
        "kinds/count/worker.py": WORKER,
        "kinds/count/panel.html": "<p data-count>{{ result.words }}</p>",
        "kinds/count/locales/en.yaml": "ui: {kind: {count: Count}}",
        "kinds/count/locales/zh.yaml": "ui: {kind: {count: 计数}}",
    }
    return extended_package(tmp_path, files)


def test_it_gets_a_command_a_place_in_the_queue_a_panel_and_confinement(manager, tmp_path, with_count):
    text = tmp_path / "text.txt"
    text.write_text("one two three")
    done = tuneproof(manager, "count", text, "--json", env=with_count)
    assert (done.returncode, json.loads(done.stdout)["job"]) == (0, "count-1"), done.stderr
    assert "3 words" in done.stderr

    environment = with_count | {"TUNEPROOF_HOME": str(manager.workspace.root), "PYTHONIOENCODING": "utf-8"}
    page = subprocess.check_output([sys.executable, "-P", "-c", PAGE], env=environment, encoding="utf-8")
    assert "<p data-count>3</p>" in page and "计数" in page and "tuneproof count" in page
    assert page.endswith("not_allowed.path\n")
