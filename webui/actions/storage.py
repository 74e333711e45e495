"""What takes room on the disk beside the models, what still needs it, and freeing the rest."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from webui.actions import library
from webui.core.fields import is_hub_id
from webui.core.i18n import Translator
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.models.locate import on_disk, stored_cards
from webui.models.provenance.lineage import disk_bytes
from webui.models.remote import downloads
from webui.models.stored.tensors import weight_files

_CACHES = ("replay", "compared")


@dataclass(frozen=True)
class Item:
    sort: Literal["base", "checkpoints", "cache", "data"]
    name: str
    bytes: int
    needed_by: list[str]  # models and jobs
    delete: Callable[[], None] | None  # None if it is not Tuneproof's to delete

    @property
    def key(self) -> str:
        return f"{self.sort}:{self.name}"

    @property
    def is_spare(self) -> bool:
        return self.delete is not None and not self.needed_by

    def title(self, words: Translator) -> str:
        return words(f"ui.storage.title.{self.sort}", name=self.name)

    def status(self, words: Translator) -> str:
        if self.needed_by:
            return words("ui.storage.needed", names=", ".join(self.needed_by[:5]) + "…" * (len(self.needed_by) > 5))
        return words("ui.storage.spare" if self.delete else f"ui.storage.kept_{self.sort}")


def items(manager: Manager) -> list[Item]:
    """Returns the largest first."""
    workspace = manager.workspace
    jobs = manager.recent()
    unfinished = [job for job in jobs if job.active or job.status in ("stopped", "interrupted")]
    found = [*_bases(jobs, unfinished, manager), *_checkpoints(jobs, manager)]
    users = [job.id for job in unfinished if job.traits.makes_model]
    for name in _CACHES:
        folder = workspace.root / name
        found.append(Item("cache", name, disk_bytes(folder), users, partial(library.remove, folder)))
    found.append(Item("data", workspace.datasets.name, disk_bytes(workspace.datasets), [], None))
    return sorted((item for item in found if item.bytes), key=lambda item: -item.bytes)


def prune(agreed: list[str], manager: Manager) -> int:
    """Deletes the items with these keys that are still spare, and returns the bytes freed."""
    freed_bytes = 0
    for item in items(manager):
        if item.key in agreed and item.is_spare and item.delete:
            item.delete()
            freed_bytes += item.bytes
    return freed_bytes


def _named_models(job: Job) -> list[str]:
    return [*job.spec.texts_holding("model"), *getattr(job.spec, "bases", ())]


def _bases(jobs: list[Job], unfinished: list[Job], manager: Manager) -> Iterator[Item]:
    workspace = manager.workspace
    models = stored_cards(workspace)
    downloaded = downloads.recorded(workspace)
    named = [(card.base or "", card.base_revision) for card in models.values()]
    named += [(model, None) for job in jobs for model in _named_models(job)]
    revisions = dict.fromkeys([*downloaded, *named])
    repos = {on_disk(repo, workspace, revision): repo for repo, revision in revisions if is_hub_id(repo)}
    for folder, repo in repos.items():
        if folder is None:
            continue
        needed_by = [name for name, card in models.items() if card.base == repo]
        # An adapter from elsewhere names its base only in its own files, so any job that is under way may be using it.
        needed_by += [job.id for job in unfinished if repo in _named_models(job) or _loads_foreign_model(job, models)]
        is_own = (repo, folder.name) in downloaded
        delete = partial(downloads.delete, repo, folder, workspace) if is_own else None
        yield Item("base", f"{repo}@{folder.name[:7]}", _weights_bytes(folder), needed_by, delete)


def _loads_foreign_model(job: Job, own_models: Collection[str]) -> bool:
    return job.active and any(model not in own_models for model in _named_models(job))


def _weights_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for name in weight_files(folder) if (file := folder / name).exists())


def _checkpoints(jobs: list[Job], manager: Manager) -> Iterator[Item]:
    ancestors = library.parents_by_model(manager.workspace)
    active = [job for job in jobs if job.active]
    for job in jobs:
        folder = job.folder / "checkpoints"
        if not folder.exists():
            continue
        needed_by = library.made_from(folder, ancestors)
        needed_by += [other.id for other in active if library.reads_from(other, folder, manager)]
        if job.status != "succeeded":  # it resumes from them
            needed_by.append(job.id)
        yield Item(
            "checkpoints", f"{job.name} ({job.id})", disk_bytes(folder), needed_by, partial(library.remove, folder)
        )
