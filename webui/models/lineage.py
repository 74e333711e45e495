"""What each model in the workspace was made from."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from webui.core.workspace import Workspace
from webui.data.conversation import Conversation
from webui.data.dataset import GLANCE_ROWS, glance
from webui.data.options import DataOptions
from webui.data.snapshot import job_rows
from webui.models.folder import Card, read_card
from webui.models.locate import local_folder
from webui.models.tensors import ADAPTER_WEIGHTS, adapter_digest


def parents(card: Card) -> list[str]:
    """Returns the models that this one was made from, with the nearest first and the base last."""
    names = [card.exported_from, card.adapter, *card.combined, card.started_from, card.base]
    return [name for name in names if name]


def is_same_adapter(folder: Path, merged: Card) -> bool:
    """Tells whether the folder holds the adapter that was merged. Its name may have gone to another since."""
    return (folder / ADAPTER_WEIGHTS).exists() and adapter_digest(folder) == merged.adapter_sha256


def ancestry(folder: Path, workspace: Workspace) -> list[Path]:
    """Returns the folder, and then the jobs' results that led to it, as far as they are still on disk."""
    chain = [folder]
    while True:
        card = read_card(chain[-1])
        names = parents(card)
        if not names:
            return chain
        nearest = names[0]
        parent = local_folder(nearest, workspace)
        if parent is None or parent in chain or not read_card(parent).job:
            return chain
        if nearest == card.adapter and not is_same_adapter(parent, card):
            return chain
        chain.append(parent)


def training_folder(folder: Path, workspace: Workspace) -> Path | None:
    """Returns the job folder of the last training that went into a model."""
    for ancestor in ancestry(folder, workspace):
        if not ancestor.is_relative_to(workspace.root):  # its card names a job of another workspace
            continue
        job = read_card(ancestor).job
        if job and job.startswith("train-"):
            return workspace.jobs / job
    return None


def text_rows(folder: Path, workspace: Workspace, data: str | None, system: str | None = None) -> list[Conversation]:
    """Returns the first rows of `data`, or else of the model's training data. Rows with images are left out."""
    rows: Iterable[Conversation] = ()
    if data:
        rows = glance(DataOptions(data=data, system=system)).rows
    elif job := training_folder(folder, workspace):
        rows = islice(job_rows(job), GLANCE_ROWS)
    return [row for row in rows if not row.images]


def disk_bytes(folder: Path) -> int:
    total = 0
    for directory, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a checkpoint that was just rotated out
                total += Path(directory, name).lstat().st_size
    return total
