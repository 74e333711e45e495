"""The runs and the models in a workspace: what led to each, what depends on it, and deleting it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from webui.actions.chats import deployments
from webui.core.problems import ProblemError, error
from webui.jobs.manager import Manager
from webui.jobs.store import Job
from webui.kinds.evaluate.result import EvalResult
from webui.models.folder import Card
from webui.models.lineage import disk_bytes, parents
from webui.models.locate import cards, local_folder

_BULK = ("checkpoints", "images", "data.jsonl", "held-out.jsonl", "set-aside.jsonl")  # the rest is a run's record


@dataclass
class Result:
    name: str
    card: Card
    bytes: int
    children: list["Result"]
    uses: list[Job]  # its deployments that are active, and its evaluations


def _reads(job: Job, folder: Path, manager: Manager) -> bool:
    return any(
        (found := local_folder(name, manager.workspace)) and found.is_relative_to(folder)
        for name in job.spec.texts_holding("model")
    )


def _children(folder: Path, known: dict[str, Card], manager: Manager, nearest: bool = False) -> list[str]:
    def is_here(parent: str) -> bool:
        return parent == folder.name or Path(parent).is_relative_to(folder)

    return [
        name
        for name, card in known.items()
        if name != folder.name and any(map(is_here, parents(card)[: 1 if nearest else None]))
    ]


def family(name: str, manager: Manager) -> Result | None:
    """A model, with all that was made from it."""
    known = cards(manager.workspace)
    evaluations = [job for job in manager.store.recent(("eval",), 50) if EvalResult.of(job.state).evaluation]
    jobs = [*deployments(manager), *evaluations]

    def grown(own: str, above: tuple[str, ...]) -> Result:
        folder = manager.workspace.models / own
        made = [grown(each, (*above, own)) for each in _children(folder, known, manager, True) if each not in above]
        return Result(
            own,
            known[own],
            disk_bytes(folder),
            made[::-1],
            [job for job in jobs if getattr(job.spec, "model", None) == own],
        )

    return grown(name, ()) if name in known else None


def checkpoint_steps(job: Job) -> list[int]:
    whole = job.folder.glob("checkpoints/checkpoint-*/trainer_state.json")
    return sorted(int(each.parent.name.rpartition("-")[2]) for each in whole)


def _folder(target: str, manager: Manager) -> tuple[Path, Job | None]:
    if target in manager.workspace.model_names():
        return manager.workspace.models / target, None
    try:
        return (job := manager.get(target)).folder, job
    except ProblemError as failure:
        if failure.problem.code != "unknown_job":
            raise
        raise error("unknown_job.or_model", name=target[:200]) from None


def dependents(target: str, manager: Manager) -> list[str]:
    """The models that were made from a model, or from a run's checkpoints."""
    return _children(_folder(target, manager)[0], cards(manager.workspace), manager)


def _remove(path: Path) -> None:
    """Of a link, only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def delete(target: str, manager: Manager, force: bool = False) -> int:
    """A model, or a run's checkpoints and its copy of the data. Returns the bytes freed."""
    (folder, job), made = _folder(target, manager), dependents(target, manager)
    resting = [manager.workspace.models / each for each in made]  # an adapter can't load without its base
    for other in manager.active():
        if (
            other.id == target
            or (other.name == target and other.kind != "deploy")
            or _reads(other, folder, manager)
            or any(_reads(other, each, manager) and (each / "adapter_config.json").exists() for each in resting)
        ):
            raise error("in_use.job", name=target, job=other.id)
    if made and not force:
        raise error("in_use.models", name=target, models=made)
    before = disk_bytes(folder)
    if job is None:  # first out of sight, so that half of it is never listed
        _remove(gone := manager.workspace.draft(f"deleted-{target}"))
        _remove(folder.rename(gone))
        return before
    for name in _BULK:
        _remove(folder / name)
    return before - disk_bytes(folder)
