"""Inject each fault into a real merged model, and see who notices: the check, or a smoke test that wants only a reply.

    tuneproof demo && python -m benchmarks.faults demo

The argument is a training result in the workspace, on SmolLM2. The copies are made in a workspace of their own.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.faults import FAULTS, HEALTHY
from tests.support import managed, run
from webui.actions import chats
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.locate import find


def replies(manager: Manager, model: str) -> bool:
    """The smoke test that wants only a reply."""
    job = run(manager, ChatSpec(model=model))
    try:
        with chats.client_for(job) as client:
            answer = client.complete(messages=[{"role": "user", "content": "Where is my parcel?"}], max_tokens=16)
        return bool(answer["choices"][0]["message"]["content"].strip())
    except ProblemError:
        return False
    finally:
        manager.stop(job.id)


def main(adapter: str, scratch: Path) -> bool:
    source = find(adapter, Workspace(), trust_remote_code=False)
    caught = missed_by_reply = passed = 0
    with managed(scratch) as manager:
        models = manager.workspace.models
        shutil.copytree(source.folder, models / "tuned")
        assert run(manager, MergeSpec(adapter="tuned", name="merged", dtype="float32")).went_well
        print("| Change | Verdict | Problem | Kept | Drift | Seconds | Reply-only test |\n" + "| --- " * 7 + "|")
        for change in (*FAULTS, *HEALTHY):
            change(shutil.copytree(models / "merged", models / "changed"), source.weights)
            job = run(manager, VerifySpec(target="changed"))
            report = job.state.report
            assert report and job.ended_at and job.started_at, job.log_tail()
            problem = report.problems[0] if report.problems else None
            fooled = change in FAULTS and replies(manager, "changed")
            caught += (
                change in FAULTS and report.verdict == "fail" and problem is not None and problem.key == FAULTS[change]
            )
            passed += change in HEALTHY and report.verdict == "pass"
            missed_by_reply += fooled
            cells = (
                change.__name__.replace("_", " "),
                report.verdict,
                f"`{problem.code}`" if problem else "",
                "" if report.tuning_kept is None else f"{report.tuning_kept:.1%}",
                "" if report.drift is None else f"{report.drift:.2g}",
                f"{job.ended_at - job.started_at:.0f}",
                "" if change in HEALTHY else "missed" if fooled else "caught",
            )
            print("| " + " | ".join(cells) + " |", flush=True)
            shutil.rmtree(models / "changed")
    print(f"\nCaught with the right cause: {caught} of {len(FAULTS)}. Missed by a reply-only test: {missed_by_reply}.")
    print(f"Healthy and passed: {passed} of {len(HEALTHY)}.")
    return (caught, passed) == (len(FAULTS), len(HEALTHY))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(parser.parse_args().adapter, Path(folder)))
