"""What each model in the workspace was made from."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from webui.core.workspace import Workspace
from webui.data.dataset import GLANCE_ROWS, glance
from webui.data.layouts import Conversation
from webui.data.options import DataOptions
from webui.data.snapshot import job_rows
from webui.models.folder import Card, read_card
from webui.models.locate import local_folder
from webui.models.tensors import ADAPTER_WEIGHTS, adapter_digest


def parents(card: Card) -> list[str]:
    """The nearest first, and the base last."""
    return list(filter(None, [card.exported_from, card.adapter, *card.combined, card.started_from, card.base]))


def is_same_adapter(folder: Path, merged: Card) -> bool:
    """Its name may have gone to another since."""
    return (folder / ADAPTER_WEIGHTS).exists() and adapter_digest(folder) == merged.adapter_sha256


def ancestry(folder: Path, workspace: Workspace) -> list[Path]:
    """The folder, and the results that led to it, as far as they are still here."""
    found = [folder]
    while (parent := next(iter(parents(read_card(found[-1]))), None)) and (place := local_folder(parent, workspace)):
        if place in found or not read_card(place).job:
            break
        card = read_card(found[-1])
        if parent == card.adapter and not is_same_adapter(place, card):
            break
        found.append(place)
    return found


def training_folder(folder: Path, workspace: Workspace) -> Path | None:
    """Of the last training in a model's making. A card from another workspace names a job that is not ours."""
    for each in ancestry(folder, workspace):
        if each.is_relative_to(workspace.root) and (job := read_card(each).job) and job.startswith("train-"):
            return workspace.jobs / job
    return None


def text_rows(folder: Path, workspace: Workspace, data: str | None, system: str | None = None) -> list[Conversation]:
    """The first rows of `data`, or else of a model's or a checkpoint's training, but for any with images."""
    if data:
        rows: Iterable[Conversation] = glance(DataOptions(data=data, system=system)).rows
    else:
        job = training_folder(folder, workspace)
        rows = islice(job_rows(job), GLANCE_ROWS) if job else ()
    return [row for row in rows if not row.images]


def disk_bytes(folder: Path) -> int:
    total = 0
    for place, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):  # a checkpoint that was just rotated out
                total += Path(place, name).lstat().st_size
    return total
