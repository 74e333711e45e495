"""A child that was started early. This file is also the module that it runs."""

import os
import subprocess
import sys

import psutil
import pytest

from webui.system.children import child, child_main, started_early
from webui.system.processes import own_environment

MODULE = "tests.system.test_children"
prepared = []


def answer(request):
    with child(MODULE, request) as running:
        assert running.process.wait() == 0
        return running.process.pid, (running.folder / "answer").read_text()


def early_one():
    [process] = [each for each in psutil.Process().children() if MODULE in each.cmdline()]
    return process


def test_the_next_child_is_the_early_one_and_the_one_after_it_is_new():
    with started_early(MODULE):
        early = early_one()
        assert answer("first") == (early.pid, "first, prepared")
        assert answer("second")[1] == "second"


def test_each_of_several_early_children_is_used_once():
    with started_early(MODULE, count=2):
        assert [answer("ask")[1] for _ in range(3)] == ["ask, prepared", "ask, prepared", "ask"]


def test_an_early_child_that_has_died_is_replaced_and_an_unused_one_is_ended():
    with started_early(MODULE):
        (early := early_one()).kill()
        os.waitid(os.P_PID, early.pid, os.WEXITED | os.WNOWAIT)
        assert answer("first")[1] == "first"
    with started_early(MODULE):
        early = early_one()
    assert not early.is_running()


@pytest.mark.parametrize("seconds", [0, 2])
def test_an_early_child_does_not_outlive_a_worker_that_was_killed(tmp_path, seconds):
    worker = (
        "import os, time; from webui.system.children import started_early\n"
        f"with started_early({MODULE!r}): time.sleep({seconds}); os._exit(9)"
    )
    environment = own_environment() | {"TMPDIR": str(tmp_path)}
    # The child has the worker's output, which ends only when both have.
    ended = subprocess.run(
        [sys.executable, "-c", worker], env=environment, capture_output=True, timeout=60, check=False
    )
    assert ended.returncode == 9 and not ended.stderr


if __name__ == "__main__":
    child_main(
        lambda request, folder: (folder / "answer").write_text(", ".join([request, *prepared])),
        lambda: prepared.append("prepared"),
    )
