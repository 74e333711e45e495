"""An engine's process that is started before its model is ready."""

import psutil
import pytest

from tests.support import is_gone, those, wait_for
from webui.serve.head_start import engine_process, head_start
from webui.system.machine import Memory

ENGINE = "llama.cpp"  # whose process imports little


def waiting_engines():
    children = psutil.Process().children()
    return those(children, lambda child: "webui.serve.engine_process" in child.cmdline())


def test_the_waiting_process_serves_first_and_only_once():
    with head_start(ENGINE), head_start(ENGINE):
        [waiting] = wait_for(waiting_engines)
        with engine_process(ENGINE) as first:
            assert first.process.pid == waiting.pid
        assert is_gone(waiting)
        with engine_process(ENGINE) as second:
            assert second.process.pid != waiting.pid and second.process.poll() is None
    assert waiting_engines() == []


def test_one_that_is_never_needed_ends_with_a_job_that_fails():
    with pytest.raises(ZeroDivisionError), head_start(ENGINE):
        [waiting] = wait_for(waiting_engines)
        raise ZeroDivisionError
    assert is_gone(waiting)


def test_one_that_was_killed_while_it_waited_is_replaced():
    with head_start(ENGINE):
        [waiting] = wait_for(waiting_engines)
        waiting.kill()
        wait_for(lambda: is_gone(waiting) and waiting.num_threads() == 1)
        with engine_process(ENGINE) as engine:
            assert engine.process.pid != waiting.pid and engine.process.poll() is None


def test_none_waits_where_the_job_needs_the_memory(monkeypatch):
    monkeypatch.setattr("webui.system.machine.machine_memory", lambda: Memory(total=16 * 10**9, free=15 * 10**9))
    monkeypatch.setenv("TUNEPROOF_DEVICE_BYTES", str(14 * 10**9))
    with head_start(ENGINE):
        assert waiting_engines() == []
