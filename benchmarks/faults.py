"""Inject each fault into a real merged model, and see who notices: the check, or a smoke test that wants only a reply.

    tuneproof demo && python -m benchmarks.faults demo

The argument is a training result in the workspace, on SmolLM2. The copies are made in a workspace of their own. With
`--quant q4_k_m`, each copy whose weights were changed is exported as GGUF, and the export is what is checked.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import print_headings, print_row
from tests.faults import FAULTS, HEALTHY, WEIGHT_FAULTS
from tests.support import managed, run
from webui.actions import chats
from webui.core.problems import ProblemError, parse
from webui.core.spec import JobSpec
from webui.core.verdicts import Report
from webui.core.workspace import Workspace
from webui.jobs.manager import Manager
from webui.kinds.chat.spec import ChatSpec
from webui.kinds.export.spec import ExportSpec
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models.locate import find

Change = Callable[[Path, Path], None]  # alters a merged model's folder, given the base model's


@dataclass(frozen=True)
class Trial:
    """What became of one changed copy of the merged model."""

    change: Change
    report: Report
    check_seconds: float
    fooled_smoke_test: bool  # the copy has a fault, and still gave a reply

    @property
    def caught_with_right_cause(self) -> bool:
        if self.change not in FAULTS or self.report.verdict != "fail" or not self.report.problems:
            return False
        return self.report.problems[0].key == FAULTS[self.change]

    @property
    def healthy_and_passed(self) -> bool:
        return self.change in HEALTHY and self.report.verdict == "pass"


def gives_a_reply(manager: Manager, model: str) -> bool:
    """Returns whether the model passes a smoke test that accepts any reply that is not blank."""
    job = run(manager, ChatSpec(model=model))
    try:
        with chats.client_for(job) as client:
            answer = client.complete(messages=[{"role": "user", "content": "Where is my parcel?"}], max_tokens=16)
        return bool(answer["choices"][0]["message"]["content"].strip())
    except ProblemError:
        return False
    finally:
        manager.stop(job.id)


def try_change(manager: Manager, change: Change, base_weights: Path, quant: str | None) -> Trial:
    """Applies the change to a copy of the merged model, and checks that copy or its export."""
    copy = manager.workspace.models / "changed"
    shutil.copytree(manager.workspace.models / "merged", copy)
    change(copy, base_weights)
    checked = copy.with_name("export") if quant else copy
    spec: JobSpec = VerifySpec(target=copy.name)
    if quant:
        spec = parse(ExportSpec, {"model": copy.name, "name": checked.name, "format": "gguf", "quant": quant})
    job = run(manager, spec)
    report = job.state.report
    assert report and job.ended_at and job.started_at, job.log_tail()
    fooled_smoke_test = change in FAULTS and gives_a_reply(manager, checked.name)
    for folder in {copy, checked}:
        shutil.rmtree(folder)
    return Trial(change, report, job.ended_at - job.started_at, fooled_smoke_test)


def print_trial(trial: Trial) -> None:
    report = trial.report
    name = trial.change.__name__.replace("_", " ")
    problem = f"`{report.problems[0].code}`" if report.problems else ""
    kept = "" if report.tuning_kept is None else f"{report.tuning_kept:.1%}"
    drift = "" if report.drift is None else f"{report.drift:.2g}"
    update = "" if report.update_scale is None else f"{report.update_scale:.1%}"
    smoke_test = ""
    if trial.change in FAULTS:
        smoke_test = "missed" if trial.fooled_smoke_test else "caught"
    print_row(name, report.verdict, problem, kept, drift, update, f"{trial.check_seconds:.0f}", smoke_test)


def try_every_change(adapter: str, scratch: Path, faults: list[Change], quant: str | None) -> list[Trial]:
    """Merges the adapter in a scratch workspace, and prints a row for each fault and each harmless change."""
    source = find(adapter, Workspace(), trust_remote_code=False)
    trials = []
    with managed(scratch) as manager:
        shutil.copytree(source.folder, manager.workspace.models / "tuned")
        merge = run(manager, MergeSpec(adapter="tuned", name="merged", dtype="float32"))
        assert merge.went_well
        print_headings("Change", "Verdict", "Problem", "Kept", "Drift", "Update", "Seconds", "Reply-only test")
        for change in (*faults, *HEALTHY):
            trial = try_change(manager, change, source.weights, quant)
            print_trial(trial)
            trials.append(trial)
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    parser.add_argument("--quant")
    arguments = parser.parse_args()
    faults: list[Change] = list(WEIGHT_FAULTS if arguments.quant else FAULTS)
    with tempfile.TemporaryDirectory() as scratch:
        trials = try_every_change(arguments.adapter, Path(scratch), faults, arguments.quant)

    caught = [trial for trial in trials if trial.caught_with_right_cause]
    missed = [trial for trial in trials if trial.fooled_smoke_test]
    passed = [trial for trial in trials if trial.healthy_and_passed]
    print()
    print(f"Caught with the right cause: {len(caught)} of {len(faults)}. Missed by a reply-only test: {len(missed)}.")
    print(f"Healthy and passed: {len(passed)} of {len(HEALTHY)}.")
    if len(caught) != len(faults) or len(passed) != len(HEALTHY):
        sys.exit(1)


if __name__ == "__main__":
    main()
