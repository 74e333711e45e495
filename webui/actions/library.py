"""The runs and the models in a workspace: what led to each, what depends on it, and deleting it."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from webui.actions.chats import deployments
from webui.core.problems import ProblemError, error
from webui.core.workspace import Workspace
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.jobs.names import find_job
from webui.kinds.evaluate.result import EvalResult
from webui.models import reference_files
from webui.models.folder import Card, is_adapter, read_card
from webui.models.locate import local_folder, stored_cards
from webui.models.provenance.identity import weights_identity
from webui.models.provenance.lineage import ancestry, disk_bytes, parent_folders, parents
from webui.models.provenance.origins import as_of_now, find_parent
from webui.serve.gateway.request_log import RequestLog

# Deleting a run removes these. The rest of its folder is its record.
_BULKY_FILES = (
    *("checkpoints", "images", "data.jsonl", "held-out.jsonl", "set-aside.jsonl", "doubts.json"),
    *("cluster", "teacher", "source.json", "prompts.jsonl", "replies.jsonl"),
    *("rejects.jsonl", "unusable.jsonl", "follow-ups.json", "predictions.db", "predictions.db-wal"),
)
_RECENT_EVALUATIONS = 50
_QUOTED_CHARACTERS = 200


@dataclass
class Lineage:
    """A model, with all that was made from it."""

    name: str
    card: Card
    bytes: int
    children: list["Lineage"]
    uses: list[Job]  # its deployments that are active, and its evaluations


def parents_by_model(workspace: Workspace) -> dict[str, list[Path | None]]:
    """Returns the folders that each model was made from, the nearest first. The newest model comes first."""
    return {
        name: parent_folders(workspace.models / name, card, workspace) for name, card in stored_cards(workspace).items()
    }


def made_from(folder: Path, ancestors_by_model: dict[str, list[Path | None]]) -> list[str]:
    """Returns the names of the models that descend from the model or the checkpoints in this folder."""
    names = []
    for name, ancestors in ancestors_by_model.items():
        if any(ancestor and ancestor.is_relative_to(folder) for ancestor in ancestors):
            names.append(name)
    return names


def lineage(name: str, manager: Manager) -> Lineage:
    workspace = manager.workspace
    models = stored_cards(workspace)
    recent_evaluations = manager.store.recent(("eval",), _RECENT_EVALUATIONS)
    finished_evaluations = [job for job in recent_evaluations if EvalResult.of(job.state).evaluation]
    jobs = [*deployments(manager), *finished_evaluations]

    def lineage_of(model: str, ancestors: tuple[str, ...]) -> Lineage:
        folder = workspace.models / model
        card = as_of_now(models.get(model, Card()), folder, workspace)
        # Cards that name their parents without an identity may form a cycle, once a name is used again.
        names = [child for child in _children(folder, models, workspace) if child not in ancestors]
        children = [lineage_of(child, (*ancestors, model)) for child in names]
        uses = [job for job in jobs if _has_used(job, model, card, manager)]
        return Lineage(model, card, disk_bytes(folder), children, uses)

    return lineage_of(name, ())


def _children(folder: Path, models: dict[str, Card], workspace: Workspace) -> Iterator[str]:
    """Yields the models that were made directly from this one, oldest first."""
    identity = weights_identity(folder)
    for name, card in reversed(models.items()):
        for parent in parents(card)[:1]:
            may_be_it = card.parent_weights.get(parent, identity) == identity  # which saves looking for each parent
            if may_be_it and find_parent(parent, workspace.models / name, card, workspace) == folder:
                yield name


def training_of(folder: Path, manager: Manager) -> Job | None:
    """Returns the training whose scores describe a model. None does, for a mix of adapters or for a checkpoint."""
    workspace = manager.workspace
    for ancestor in ancestry(folder, workspace):
        card = read_card(ancestor)
        if card.combined or ancestor.parent != workspace.models:
            return None
        for training in manager.store.among("train", [card.job or ""]):
            # A model that was copied in names a job of another workspace.
            return training if training.name == ancestor.name else None
    return None


def _has_used(job: Job, model: str, card: Card, manager: Manager) -> bool:
    """Returns whether the job named this model, and not an earlier one of the same name."""
    if getattr(job.spec, "model", None) != model:
        return False
    makers = manager.store.among(card.job.rpartition("-")[0], [card.job]) if card.job else []
    return job.active or all(maker.queued_at <= job.queued_at for maker in makers)


def checkpoint_steps(job: Job) -> list[int]:
    """Returns the steps of the checkpoints that were written completely."""
    state_files = job.folder.glob("checkpoints/checkpoint-*/trainer_state.json")
    return sorted(int(file.parent.name.rpartition("-")[2]) for file in state_files)


def has_bulky_files(job: Job) -> bool:
    return any((job.folder / name).exists() for name in _BULKY_FILES)


def _folder_of(target: str, manager: Manager) -> Path:
    """Returns the folder of the model with this name, or else of the job with this id or name."""
    if target in manager.workspace.model_names():
        return manager.workspace.models / target
    try:
        return find_job(target, manager, suits=lambda job: job.traits.makes_model).folder
    except ProblemError as failure:
        if failure.problem.code != "unknown_job":
            raise
        raise error("unknown_job.or_model", name=target[:_QUOTED_CHARACTERS]) from None


def dependents(target: str, manager: Manager) -> list[str]:
    """Returns the models that were made from a model, or from a run's checkpoints."""
    return made_from(_folder_of(target, manager), parents_by_model(manager.workspace))


def reads_from(job: Job, folder: Path, manager: Manager) -> bool:
    for model in job.spec.texts_holding("model"):
        model_folder = local_folder(model, manager.workspace)
        if model_folder and model_folder.is_relative_to(folder):
            return True
    return False


def _users(target: str, folder: Path, descendants: list[str], manager: Manager) -> list[Job]:
    """Returns the active jobs that are the target, make it, or read it."""
    descendant_folders = [manager.workspace.models / name for name in descendants]
    adapters = [descendant for descendant in descendant_folders if is_adapter(descendant)]  # they load their base
    users = []
    for job in manager.active():
        makes_it = job.name == target and job.traits.makes_model
        if job.folder == folder or makes_it or any(reads_from(job, used, manager) for used in (folder, *adapters)):
            users.append(job)
    return users


def remove(path: Path) -> None:
    """Removes a file or a folder. Of a link, it removes only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def delete(target: str, manager: Manager, force: bool = False) -> int:
    """Deletes a model, or a run's checkpoints and its copy of the data. Returns the bytes freed."""
    folder = _folder_of(target, manager)
    descendants = made_from(folder, parents_by_model(manager.workspace))
    users = _users(target, folder, descendants, manager)
    for job in users:
        if not job.traits.is_on_demand:
            raise error("in_use.job", name=target, job=job.id)
    if descendants and not force:
        raise error("in_use.models", name=target, models=descendants)
    for loaded_for_chat in users:
        manager.stop(loaded_for_chat.id)

    bytes_before = disk_bytes(folder)
    is_model = folder.parent == manager.workspace.models
    if is_model:
        # It is moved out of sight first, so that half of it is never listed.
        hidden = manager.workspace.draft(f"deleted-{target}")
        remove(hidden)
        folder.rename(hidden)
        remove(hidden)
        reference_files.delete_unused(manager.workspace)
        return bytes_before
    RequestLog(manager.workspace).forget(folder.name)
    for name in _BULKY_FILES:
        remove(folder / name)
    return bytes_before - disk_bytes(folder)
