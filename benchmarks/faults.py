"""Inject each fault into a real tuned model, as another tool might, and check it with only the adapter beside it.

    tuneproof demo && python -m benchmarks.faults demo

The argument is a training result in the workspace, on SmolLM2. It is merged, changed, and saved in bfloat16 without any
of Tuneproof's files. With `--quant q4_k_m`, that is then converted into a lone GGUF file.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import print_headings, print_row
from tests.faults import FAULTS, GGUF_FAULTS, SLIGHT_FAULTS, WEIGHT_FAULTS, edit_weights
from tests.support import edit_json, managed, run
from webui.core.verdicts import Report
from webui.core.workspace import Workspace
from webui.export.gguf_format.writer import write_gguf
from webui.export.to_gguf import quantize
from webui.jobs.manager import Manager
from webui.kinds.merge.spec import MergeSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models import reference_files
from webui.models.locate import Source, find
from webui.models.prompting.tokenizer import load_format

Change = Callable[[Path, Path], None]  # alters a merged model's folder, given the base model's


@dataclass(frozen=True)
class Trial:
    """What became of one changed copy of the merged model."""

    change: Change
    report: Report
    check_seconds: float

    @property
    def cause(self) -> str:
        return self.report.problems[0].key if self.report.problems else ""

    @property
    def still_replies(self) -> bool:
        """Returns whether a smoke test that accepts any reply would have passed it."""
        return any((reply.checked or "").strip() for reply in self.report.replies)


def nothing_changed(folder: Path, base: Path) -> None:
    pass


def round_to_bfloat16(folder: Path) -> None:
    edit_weights(folder, lambda tensors: {name: tensor.bfloat16() for name, tensor in tensors.items()})
    edit_json(folder / "config.json", dtype="bfloat16", torch_dtype="bfloat16")


def changed_copy(merged: Path, copy: Path, change: Change, base_weights: Path) -> None:
    shutil.copytree(merged, copy)
    if change in WEIGHT_FAULTS or change in SLIGHT_FAULTS:  # a tool makes its mistake before it rounds
        change(copy, base_weights)
        round_to_bfloat16(copy)
    else:
        round_to_bfloat16(copy)
        change(copy, base_weights)
    for own_file in copy.glob("tuneproof*"):
        own_file.unlink()


def as_gguf(folder: Path, quant: str) -> Path:
    source = Source(base=str(folder), weights=folder)
    unquantized = folder / "unquantised.gguf"
    file = folder.with_name("model.gguf")
    write_gguf(source, load_format(source), unquantized, "model", lambda done, total: None)
    with redirect_stdout(None):
        quantize(unquantized, file, quant)
    return file


def try_change(manager: Manager, change: Change, base_weights: Path, quant: str | None) -> Trial:
    with tempfile.TemporaryDirectory(dir=manager.workspace.root) as scratch:
        copy = Path(scratch, "model")
        changed_copy(manager.workspace.models / "merged", copy, change, base_weights)
        target = as_gguf(copy, quant) if quant else copy
        job = run(manager, VerifySpec(target=str(target), adapter="tuned"))
    assert job.state.report and job.ended_at and job.started_at, job.log_tail()
    return Trial(change, job.state.report, job.ended_at - job.started_at)


def print_trial(trial: Trial) -> None:
    report = trial.report
    name = trial.change.__name__.replace("_", " ")
    kept = "" if report.tuning_kept is None else f"{report.tuning_kept:.0%}"
    drift = "" if report.drift is None else f"{report.drift:.2g} of {report.drift_allowed:.2g}"
    update = "" if report.update_scale is None else f"{report.update_scale:.0%}"
    print_row(name, report.verdict, trial.cause, kept, drift, update, f"{trial.check_seconds:.0f}")


def try_every_change(adapter: str, scratch: Path, changes: list[Change], quant: str | None) -> list[Trial]:
    """Merges the adapter in a scratch workspace, and prints a row for each change."""
    source = find(adapter, Workspace(), trust_remote_code=False)
    trials = []
    with managed(scratch) as manager:
        shutil.copytree(source.folder, manager.workspace.models / "tuned")
        reference_files.copy(source.folder, Workspace(), manager.workspace)
        merge = run(manager, MergeSpec(adapter="tuned", name="merged", dtype="float32"))
        assert merge.went_well
        print_headings("Change", "Verdict", "Problem", "Kept", "Drift", "Update", "Seconds")
        for change in changes:
            trial = try_change(manager, change, source.weights, quant)
            print_trial(trial)
            trials.append(trial)
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    parser.add_argument("--quant")
    parser.add_argument("--only", nargs="+", help="the names of some faults")
    arguments = parser.parse_args()
    causes: dict[Change, str] = dict(GGUF_FAULTS if arguments.quant else FAULTS)
    changes: list[Change] = [nothing_changed, *causes, *SLIGHT_FAULTS]
    changes = [change for change in changes if not arguments.only or change.__name__ in arguments.only]
    with tempfile.TemporaryDirectory() as scratch:
        trials = try_every_change(arguments.adapter, Path(scratch), changes, arguments.quant)

    faults = [trial for trial in trials if trial.change in causes]
    failed = [trial for trial in faults if trial.report.verdict == "fail"]
    wrong_causes = [trial.change.__name__ for trial in failed if trial.cause != causes[trial.change]]
    print()
    print(f"Of {len(faults)} faults, {len(failed)} fail, and {len(failed) - len(wrong_causes)} with the right cause.")
    print(f"With another cause: {', '.join(wrong_causes) or 'none'}.")
    print(f"At least {sum(trial.still_replies for trial in faults)} still give replies.")
    if len(failed) < len(faults):
        sys.exit(1)


if __name__ == "__main__":
    main()
