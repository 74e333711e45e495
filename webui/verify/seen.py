"""Which questions a model was trained on. Their hashes are in its reference, which merges and exports share."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webui.core.workspace import Workspace
from webui.data.snapshot import HELD_OUT_FILE, job_rows
from webui.data.split import loose_key
from webui.models.folder import read_card
from webui.models.provenance.lineage import parent_folders
from webui.verify.reference import read_reference

_STORED_TYPE = "<i8"


class Seen:
    """A set of questions. Those that differ only in letter case, spaces and punctuation count as one."""

    def __init__(self, *keys: NDArray[np.int64]) -> None:
        self.keys = np.unique(np.concatenate([np.empty(0, np.int64), *keys]))

    def __contains__(self, row: Any) -> bool:
        key = loose_key(row)
        place = self.keys.searchsorted(key)
        return bool(place < len(self.keys) and self.keys[place] == key)

    def as_text(self) -> str:
        return base64.b64encode(self.keys.astype(_STORED_TYPE).tobytes()).decode()


def seen_by(folder: Path, workspace: Workspace, descendants: tuple[Path, ...] = ()) -> Seen:
    """Returns all that is known. Without a record in the reference, it goes by the jobs and parents that are here."""
    reference = read_reference(folder, workspace)
    if reference and reference.seen is not None:
        return Seen(np.frombuffer(base64.b64decode(reference.seen), _STORED_TYPE))
    card = read_card(folder)
    lineage = (*descendants, folder)
    parents = [parent for parent in parent_folders(folder, card, workspace) if parent and parent not in lineage]
    keys = [seen_by(parent, workspace, lineage).keys for parent in parents]
    if card.job and card.job.startswith("train-") and folder.is_relative_to(workspace.root):
        job = workspace.jobs / card.job
        all_keys = np.fromiter(map(loose_key, job_rows(job)), np.int64)
        held_out_keys = np.fromiter(map(loose_key, job_rows(job, HELD_OUT_FILE)), np.int64)
        keys.append(np.setdiff1d(all_keys, held_out_keys))
    return Seen(*keys)
