import errno

import pytest

from webui.core.i18n import LANGUAGES, Translator
from webui.system.crashes import OomKills, explain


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
    problem = explain(crash)
    assert problem.code == code
    assert type(crash).__name__ in problem.detail
    for language in LANGUAGES:
        assert problem.message(Translator(language))
        assert problem.fix(Translator(language))


def test_the_kernels_kill_for_memory_is_told_from_any_other(tmp_path):
    counters = tmp_path / "vmstat"
    counters.write_text("pgfault 9\noom_kill 2\n")
    kills = OomKills(counters)
    assert kills.explain(-9, "killed.worker").code == "killed"
    counters.write_text("pgfault 9\noom_kill 3\n")
    assert kills.explain(-9, "killed.worker").code == "out_of_memory"
    assert kills.explain(-15, "killed.worker").code == "killed"
