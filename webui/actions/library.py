"""The runs and the models in a workspace: what led to each, what depends on it, and deleting it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from webui.actions.chats import deployments
from webui.core.problems import ProblemError, error
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.result import EvalResult
from webui.models.folder import Card
from webui.models.lineage import disk_bytes, parents
from webui.models.locate import cards, local_folder

# Deleting a run removes these. The rest of its folder is its record.
_BULKY_FILES = ("checkpoints", "images", "data.jsonl", "held-out.jsonl", "set-aside.jsonl")
_RECENT_EVALUATIONS = 50
_QUOTED_CHARACTERS = 200


@dataclass
class Family:
    """A model, with all that was made from it."""

    name: str
    card: Card
    bytes: int
    children: list["Family"]
    uses: list[Job]  # its deployments that are active, and its evaluations


def _made_from(folder: Path, models: dict[str, Card], only_directly: bool = False) -> list[str]:
    """Returns the names of the models that descend from the model or the checkpoints in this folder."""
    names = []
    for name, card in models.items():
        if name == folder.name:
            continue
        ancestors = parents(card)[:1] if only_directly else parents(card)
        if any(ancestor == folder.name or Path(ancestor).is_relative_to(folder) for ancestor in ancestors):
            names.append(name)
    return names


def family(name: str, manager: Manager) -> Family | None:
    models = cards(manager.workspace)
    if name not in models:
        return None
    recent_evaluations = manager.store.recent(("eval",), _RECENT_EVALUATIONS)
    finished_evaluations = [job for job in recent_evaluations if EvalResult.of(job.state).evaluation]
    jobs = [*deployments(manager), *finished_evaluations]

    def family_of(model: str, ancestors: tuple[str, ...]) -> Family:
        folder = manager.workspace.models / model
        oldest_first = reversed(_made_from(folder, models, only_directly=True))
        # A deleted model's name can be used again, so the cards may form a cycle.
        children = [family_of(child, (*ancestors, model)) for child in oldest_first if child not in ancestors]
        uses = [job for job in jobs if getattr(job.spec, "model", None) == model]
        return Family(model, models[model], disk_bytes(folder), children, uses)

    return family_of(name, ())


def checkpoint_steps(job: Job) -> list[int]:
    """Returns the steps of the checkpoints that were written completely."""
    state_files = job.folder.glob("checkpoints/checkpoint-*/trainer_state.json")
    return sorted(int(file.parent.name.rpartition("-")[2]) for file in state_files)


def _folder_of(target: str, manager: Manager) -> Path:
    """Returns the folder of the model with this name, or else of the job with this id."""
    if target in manager.workspace.model_names():
        return manager.workspace.models / target
    try:
        return manager.get(target).folder
    except ProblemError as failure:
        if failure.problem.code != "unknown_job":
            raise
        raise error("unknown_job.or_model", name=target[:_QUOTED_CHARACTERS]) from None


def dependents(target: str, manager: Manager) -> list[str]:
    """Returns the models that were made from a model, or from a run's checkpoints."""
    return _made_from(_folder_of(target, manager), cards(manager.workspace))


def _reads_from(job: Job, folder: Path, manager: Manager) -> bool:
    for model in job.spec.texts_holding("model"):
        model_folder = local_folder(model, manager.workspace)
        if model_folder and model_folder.is_relative_to(folder):
            return True
    return False


def _require_unused(target: str, folder: Path, descendants: list[str], manager: Manager) -> None:
    """Raises if an active job is the target, makes it, or reads it."""
    descendant_folders = [manager.workspace.models / name for name in descendants]
    # An adapter can't load without its base.
    adapters = [descendant for descendant in descendant_folders if (descendant / "adapter_config.json").exists()]
    for job in manager.active():
        # A deployment's name is that of its endpoint, whatever model it serves.
        has_its_name = job.name == target and not isinstance(job.spec, DeploySpec)
        if job.id == target or has_its_name or any(_reads_from(job, used, manager) for used in (folder, *adapters)):
            raise error("in_use.job", name=target, job=job.id)


def _remove(path: Path) -> None:
    """Removes a file or a folder. Of a link, it removes only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def delete(target: str, manager: Manager, force: bool = False) -> int:
    """Deletes a model, or a run's checkpoints and its copy of the data. Returns the bytes freed."""
    folder = _folder_of(target, manager)
    descendants = _made_from(folder, cards(manager.workspace))
    _require_unused(target, folder, descendants, manager)
    if descendants and not force:
        raise error("in_use.models", name=target, models=descendants)

    bytes_before = disk_bytes(folder)
    is_model = folder.parent == manager.workspace.models
    if is_model:
        # It is moved out of sight first, so that half of it is never listed.
        hidden = manager.workspace.draft(f"deleted-{target}")
        _remove(hidden)
        folder.rename(hidden)
        _remove(hidden)
        return bytes_before
    for name in _BULKY_FILES:
        _remove(folder / name)
    return bytes_before - disk_bytes(folder)
