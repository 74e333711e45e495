"""A deployment does not compare again what its merge has, unless a file was written to."""

import os

from tests.support import copy_models, run
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec

RECALLED = "compared before"


def test_tensors_are_compared_again_only_when_asked_or_after_a_write(manager, trained):
    copy_models(trained, manager, "tuned")
    merge = run(manager, MergeSpec(adapter="tuned", name="m", dtype="float32"))

    def deployed(**options):
        job = run(manager, DeploySpec(model="m", **options))
        manager.stop(job.id)
        return job

    first = deployed()
    assert RECALLED in first.log_tail(10**5) and first.state.verdict == "pass"
    assert first.state.report.tensors == merge.state.report.tensors > 0
    assert RECALLED not in deployed(thorough=True).log_tail(10**5)
    assert RECALLED not in run(manager, VerifySpec(target="m")).log_tail(10**5)

    file = manager.workspace.models / "m" / "model.safetensors"
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(-1024, os.SEEK_END)
        opened.write(bytes(512))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):  # and a failure is never recalled as a pass
        changed = deployed()
        assert RECALLED not in changed.log_tail(10**5) and changed.state.report.checks["files"].status == "fail"
