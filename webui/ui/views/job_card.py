"""What a job's card (templates/job.html) shows of any job.

What only one kind shows stands in that kind's own `panel.html`. The rest follows from the kind's record and from the
files that the job made, so that neither this module nor the shared templates ask which kind it is.
"""

import re
from pathlib import Path
from typing import NamedTuple

from webui.actions import library
from webui.core.i18n import Translator
from webui.core.verdicts import ProbeReplies
from webui.core.workspace import Workspace
from webui.data.report.rejects import REJECTS_FILE
from webui.data.tokenize.chat_format import common_prefix
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.result import DeployResult
from webui.kinds.deploy.versions import Version, Versions
from webui.models.folder import MODELFILE, ONNX, Card, is_adapter, read_card
from webui.models.locate import identity_of, local_folder, stored_cards
from webui.models.provenance.origins import as_of_now
from webui.ui.views.snippets import ollama_snippet, onnx_snippet
from webui.verify.outdated import has_its_model
from webui.verify.result import CheckedResult

_TONES = {"running": "busy", "failed": "fail", "interrupted": "warn"}
_ROWS_WERE_LEFT_OUT = ("bad_row.total", "bad_row.many")
_CHECKPOINT = re.compile(r"/(?P<job>train-\d+)/checkpoints/checkpoint-(?P<step>\d+)$")
_WORD = re.compile(r"\s*(?:[A-Za-z0-9]+|\S)|\s+")  # each character, in a script without spaces


class Badge(NamedTuple):
    key: str  # of its label
    tone: str


def was_held_back(job: Job) -> bool:
    return any(problem.is_held_back for problem in job.state.raised)


def badge_of(job: Job) -> Badge:
    verdict = job.state.verdict
    if was_held_back(job):
        return Badge("ui.status.held_back", "warn")
    if not job.active and any(problem.key == "cancelled.replaced" for problem in job.state.raised):
        return Badge("ui.outdated.replaced", "idle")
    if verdict != "fail" and (outdated := job.outdated):
        return Badge(f"ui.{outdated.key}", "idle" if outdated.warning else "fail")
    if job.status == "running" and job.state.phase == "stalled":
        return Badge("ui.status.stalled", "fail")
    if job.serving and verdict == "fail":
        return Badge("ui.status.overridden", "fail")
    if job.serving:
        return Badge("ui.status.serving", "pass")
    if verdict and (job.status == "succeeded" or verdict == "fail"):
        return Badge(f"ui.verdict.{verdict}", verdict)
    return Badge(f"ui.status.{job.status}", _TONES.get(job.status, "idle"))


def kind_title(job: Job, words: Translator) -> str:
    """Returns the title of the job's kind. A kind that has no locale files goes by its name."""
    key = f"ui.kind.{job.kind}"
    return words(key) if words.has(key) else job.kind


def step_title(step: Job, pipeline: list[Job], words: Translator) -> str:
    """Returns what tells a job from the others in its pipeline."""
    if variant := step.traits.variant(step.spec):
        return variant
    is_in_sweep = step.traits.runs_independently and step.kind == pipeline[-1].kind
    return step.name if is_in_sweep else kind_title(step, words)


def has_endpoint(job: Job) -> bool:
    return issubclass(job.traits.result, DeployResult) and job.serving


def previous_version(pipeline: list[Job], workspace: Workspace) -> Version | None:
    """Returns what a rollback would bring back, if the pipeline ends with the deployment that has its name now."""
    if not (pipeline and has_endpoint(pipeline[-1])):
        return None
    deployment = pipeline[-1]
    history = Versions(workspace, deployment.name).history()
    return history.previous if history.served[-1:] == [DeployResult.of(deployment.state).version] else None


def has_model_to_use(job: Job, pipeline: list[Job]) -> bool:
    """Returns whether the job has made or checked a model, and its pipeline is not still working on that model."""
    is_about_a_model = job.traits.makes_model or issubclass(job.traits.result, CheckedResult)
    last = pipeline[-1]
    pipeline_goes_on = last.active and not last.traits.runs_independently
    has_ended = not job.active and not pipeline_goes_on
    return is_about_a_model and bool(job.state.output) and has_ended and has_its_model(job.outdated)


def next_steps(job: Job) -> list[str]:
    if job.outdated or not (job.went_well and job.state.output):
        return []
    return next_steps_for(Path(job.state.output), is_own=job.traits.makes_model)


def next_steps_for(model: Path, is_own: bool) -> list[str]:
    """Returns the forms that take a model, the likeliest first."""
    if is_adapter(model):
        return ["chat", "predict", "deploy", "merge", "eval"]
    steps = ["deploy", "chat", "predict", "eval"]
    return [*steps, "export"] if is_own and not read_card(model).exported_from else steps


def model_title(model: str, manager: Manager) -> str:
    """Returns a model's short name. A checkpoint goes by its run's."""
    if checkpoint := _CHECKPOINT.search(model):
        for training in manager.store.among("train", [checkpoint["job"]]):
            return f"{training.name}-step-{checkpoint['step']}"
    return Path(model).name


class ScoredTraining(NamedTuple):
    training: Job
    is_export: bool  # then the model may have been rounded since


def scored_training(job: Job, manager: Manager) -> ScoredTraining | None:
    """Returns the training whose score stands for the model that a later job has made or serves, and found intact."""
    if job.traits.tunes_model or job.outdated or job.verdict not in ("pass", "warn"):
        return None
    if has_endpoint(job):
        served = next(iter(job.spec.texts_holding("model")))
        is_as_loaded = DeployResult.of(job.state).identity == identity_of(served, manager.workspace)
        folder = local_folder(served, manager.workspace) if is_as_loaded else None
    else:
        folder = Path(job.state.output) if job.traits.makes_model and job.state.output else None
    training = library.training_of(folder, manager) if folder else None
    return ScoredTraining(training, bool(read_card(folder).export)) if folder and training else None


def has_rejects(job: Job) -> bool:
    """Returns whether the job left rows out and kept them for download."""
    rows_were_left_out = any(problem.key in _ROWS_WERE_LEFT_OUT for problem in job.state.problems)
    return rows_were_left_out and (job.folder / REJECTS_FILE).exists()


def reply_columns(job: Job) -> list[str]:
    """Returns the fields of the check's replies that are worth a column."""
    report = job.state.report
    assert report
    columns = ["prompt"]
    if report.replies[0].base is not None:
        columns += ["base", "tuned"]
    # Where the checked model is the one that has just been tuned, the two replies differ only if something failed.
    if not job.traits.tunes_model or report.verdict == "fail":
        columns.append("checked")
    return columns


def parting(reply: ProbeReplies, column: str) -> tuple[str, str, str]:
    """Splits the tuned or the checked reply around the first word in which the two differ."""
    text = getattr(reply, column)
    if reply.tuned is None or reply.checked is None or reply.tuned == reply.checked:
        return "", "", text
    own_words = _WORD.findall(text)
    alike = len(common_prefix(_WORD.findall(reply.tuned), _WORD.findall(reply.checked)))
    return "".join(own_words[:alike]), "".join(own_words[alike : alike + 1]), "".join(own_words[alike + 1 :])


def usage_snippets(job: Job) -> dict[str, str]:
    """Returns the commands that run an export without Tuneproof, by its format."""
    folder = job.state.output
    if job.outdated or not (folder and job.traits.makes_model):
        return {}
    if Path(folder, MODELFILE).exists():
        return {"gguf": ollama_snippet(folder)}
    if Path(folder, ONNX).exists():
        return {"onnx": onnx_snippet(folder)}
    return {}


def sibling_exports(job: Job | None, workspace: Workspace) -> dict[str, Card]:
    """Returns all exports of the model that this job has exported, oldest first."""
    if job is None or not (job.state.output and job.traits.makes_model and has_its_model(job.outdated)):
        return {}
    original = _exported_from(read_card(Path(job.state.output)))
    if original is None:
        return {}
    oldest_first = reversed(stored_cards(workspace).items())
    return {
        name: as_of_now(card, workspace.models / name, workspace)
        for name, card in oldest_first
        if card.figures and _exported_from(card) == original
    }


def _exported_from(card: Card) -> str | None:
    """Returns the identity of the model that was exported, or its name if the card has no more."""
    return card.parent_weights.get(card.exported_from or "", card.exported_from)
