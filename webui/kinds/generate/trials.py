"""What a teacher's job takes over from its trial on the first rows: the replies, and the user's corrections."""

import shutil
from pathlib import Path

from webui.core.events import Run
from webui.core.workspace import read_json
from webui.kinds.generate.spec import GenerateSpec
from webui.serve.saved import REPLIES_FILE
from webui.training.analysis.review import Correction, saved_corrections

_MAY_DIFFER = ("name", "rows", "concurrency", "devices")


def _trials(spec: GenerateSpec, run: Run) -> list[Path]:
    """Returns the folders of the jobs that asked the same of fewer rows, oldest first."""
    asked = spec.model_dump(mode="json", exclude=set(_MAY_DIFFER))
    trials = []
    for folder in run.workspace.jobs.glob(f"{spec.kind}-*"):
        other = read_json(folder / "spec.json")
        has_fewer_rows = other.get("rows") and (spec.rows is None or other["rows"] < spec.rows)
        if has_fewer_rows and asked.items() <= other.items() and (folder / REPLIES_FILE).exists():
            trials.append(folder)
    return sorted(trials, key=lambda folder: (folder / REPLIES_FILE).stat().st_mtime)


def take_over_replies(spec: GenerateSpec, run: Run) -> None:
    """They are saved by the teacher's identity and the request, so none is used for another question."""
    trials = _trials(spec, run)
    if trials and not (run.folder / REPLIES_FILE).exists():
        shutil.copyfile(trials[-1] / REPLIES_FILE, run.folder / REPLIES_FILE)


def corrections_of_trials(spec: GenerateSpec, run: Run) -> dict[tuple[str, str], Correction | None]:
    return {row: correction for trial in _trials(spec, run) for row, correction in saved_corrections(trial).items()}
