"""Which teacher a model learned from, and how that teacher was asked."""

import re
from dataclasses import dataclass
from pathlib import Path

from webui.admission.subject import Subject
from webui.core.events import read_state
from webui.core.fields import is_url
from webui.core.workspace import Workspace, read_json
from webui.kinds.evaluate.spec import NO_TEACHER, EvalSpec
from webui.kinds.generate.result import GenerateResult
from webui.kinds.generate.spec import GenerateSpec
from webui.models.provenance.lineage import training_folder
from webui.training.result import TEACHER_FILE, TrainResult


@dataclass(frozen=True)
class Teaching:
    teacher: str
    trusts_code: bool  # the user allowed this teacher's own code
    identity: str | None = None  # of its files, when it taught
    generation: GenerateSpec | None = None  # in which it wrote the student's rows


def teaching_of(spec: EvalSpec, student: Subject, workspace: Workspace) -> Teaching | None:
    """Returns the teacher that the user named, or else the student's own."""
    if spec.teacher == NO_TEACHER:
        return None
    training = training_folder(student.folder, workspace) if student.folder else None
    own = _teaching_in(training, workspace) if training else None
    if spec.teacher:
        return Teaching(spec.teacher, spec.trust_remote_code, generation=own.generation if own else None)
    return own


def is_asked_unbidden(teaching: Teaching, spec: EvalSpec) -> bool:
    """Returns whether asking this teacher would send rows to a host that the user has not named for them."""
    return is_url(teaching.teacher) and not spec.teacher


def _teaching_in(training: Path, workspace: Workspace) -> Teaching | None:
    state = read_state(training)
    if teacher := state.resolved.get("teacher"):
        return Teaching(
            teacher, state.resolved["trust_remote_code"], read_json(training / TEACHER_FILE).get("identity")
        )
    # The rows' file may come from anywhere, so it is believed only as far as a job of this workspace bears it out.
    result = TrainResult.of(state)
    if not re.fullmatch(r"generate-\d{1,12}", result.labelled_in or ""):
        return None
    generation_state = read_state(workspace.jobs / str(result.labelled_in))
    generated = GenerateResult.of(generation_state)
    if generated.teacher not in result.labelled_by:
        return None
    generation = GenerateSpec.model_validate(generation_state.resolved)
    return Teaching(generation.teacher, generation.trust_remote_code, generated.teacher_identity, generation)
