"""What counts as progress. The engine is a real process, and its clock and its answers are the test's."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from webui.core.problems import ProblemError, error
from webui.serve import health
from webui.serve.protocol.facts import EngineFacts
from webui.system.children import Child, ended_with


class Watched:
    def __init__(self, process, folder, monkeypatch):
        self.now = 1.0
        self.answer = None
        monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(health.Client, "describe", lambda _: self.describe())
        self.process = process
        self.health = health.Health(Child(process, folder), "unused")

    def describe(self):
        if self.answer is None:
            raise error("api_error.unreachable", url="", cause="timeout")
        return EngineFacts(context=1, precisions=[], takes_tools=False, **self.answer)

    def looks(self, count, answer, seconds=1):
        self.answer = answer
        for _ in range(count):
            self.now += seconds
            self.health.look()
        return self.health.is_stalled


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """It sleeps until it gets a line, and then computes."""
    command = [sys.executable, "-c", "input()\nwhile True: pass"]
    with ended_with(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0)) as process:
        yield Watched(process, tmp_path, monkeypatch)


def test_a_short_silence_is_nothing_and_a_longer_one_is_forgotten_once_it_answers(engine):
    assert not engine.looks(6, None)
    assert engine.looks(30, None)
    assert not engine.looks(1, {})
    assert not engine.looks(6, None)


def test_a_client_that_does_not_read_and_a_paused_machine_are_not_its_fault(engine):
    assert not engine.looks(100, {"owes_a_reply": False, "idle_seconds": 0})
    assert not engine.looks(1, None, seconds=3600)


def test_it_must_send_or_compute_while_it_owes_a_reply(engine):
    for pieces in range(1, 5):
        assert not engine.looks(8, {"owes_a_reply": True, "pieces_sent": pieces})
    assert engine.looks(8, {"owes_a_reply": True, "pieces_sent": 4})
    engine.process.stdin.write(b"\n")
    deadline = time.monotonic() + 60
    while engine.looks(1, {"owes_a_reply": True, "pieces_sent": 4}, seconds=0):
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("answer", [None, {"owes_a_reply": True}])
def test_one_that_stays_frozen_is_ended(engine, answer):
    with pytest.raises(ProblemError, match="no progress"):
        engine.looks(health.FROZEN_SECONDS + 5, answer)
    assert engine.process.wait(10) < 0
