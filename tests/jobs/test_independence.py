"""The queue knows nothing of what its jobs do."""

import ast
from pathlib import Path

from webui import jobs
from webui.kinds.registry import KINDS
from webui.serve.registry import engines

SHARED_BY_KINDS = {"kind", "registry"}


def test_nothing_in_the_queue_names_a_kind_or_an_engine():
    names = {*KINDS, *engines()}
    files = [file for file in Path(jobs.__file__).parent.glob("*.py") if file.name != "migrations.py"]
    found = []
    for file in files:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and node.value in names:
                found.append((file.name, node.value))
            is_about_work = isinstance(node, ast.ImportFrom) and node.module.startswith(("webui.kinds", "webui.serve"))
            if is_about_work and node.module.removeprefix("webui.kinds.") not in SHARED_BY_KINDS:
                found.append((file.name, node.module))
    assert len(files) > 5 and found == []
