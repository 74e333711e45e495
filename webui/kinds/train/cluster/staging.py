"""What the nodes need, gathered in a small workspace of their own inside the job's folder."""

import hashlib
import shutil
from pathlib import Path

from webui.core.events import Run
from webui.core.workspace import Workspace, read_json, write_text
from webui.data.snapshot import SNAPSHOT_FILES, snapshot
from webui.kinds.train.cluster.resources import named_clusters
from webui.models import reference_files
from webui.models.folder import is_adapter
from webui.models.locate import fetch, local_folder
from webui.models.provenance.origins import local_base
from webui.system import access, slurm
from webui.training.config import TrainSpec
from webui.training.grpo.rewards import parse_reward

CLUSTER_FOLDER = "cluster"
REQUEST_FILE = "request.json"
_DIGEST_LENGTH = 8


def slurm_name(job_folder: Path) -> str:
    """Returns a name that no job of another workspace has."""
    digest = hashlib.sha256(bytes(job_folder)).hexdigest()[:_DIGEST_LENGTH]
    return f"tuneproof-{job_folder.name}-{digest}"


def clean_up(job_folder: Path) -> None:
    """Cancels the job on the cluster, if it was ever there, and takes the hub's token off the shared disk."""
    root = job_folder / CLUSTER_FOLDER
    if root.exists():
        request = TrainSpec.model_validate(read_json(job_folder / "spec.json"))
        slurm.cancel(slurm_name(job_folder), named_clusters(request))
        (root / access.TOKEN_FILE).unlink(missing_ok=True)


def node_folder(job_folder: Path, rank: int) -> Path:
    """Returns where a node keeps its checkpoints. The first node uses the job's own folder, which the page reads."""
    return job_folder / CLUSTER_FOLDER / "jobs" / f"node-{rank}" if rank else job_folder


def stage(request: TrainSpec, run: Run) -> Workspace:
    snapshot(request, run.folder, run.events)
    for model in request.texts_holding("model"):  # into the hub's cache, as the nodes may have no network
        fetch(model, run, request.trust_remote_code)
    run.events.phase("staging")
    staged = Workspace(run.folder / CLUSTER_FOLDER)
    staged.remember("keys_needed", run.workspace.setting("keys_needed"))
    hub = access.Access.of(run.workspace)
    access.remember(staged, access.HubOptions.model_validate(run.workspace.setting("hub") or {}), hub.token)

    for model in request.texts_holding("model"):
        _stage_model(local_folder(model, run.workspace), run.workspace, staged)
    for rank in range(1, request.nodes):
        folder = node_folder(run.folder, rank)
        folder.mkdir(exist_ok=True)
        for name in SNAPSHOT_FILES:
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(run.folder / name)
    rewards = [_with_staged_file(entry, run.workspace, staged) for entry in request.reward]
    write_text(staged.root / REQUEST_FILE, request.changed(reward=rewards).model_dump_json())
    return staged


def _stage_model(folder: Path | None, workspace: Workspace, staged: Workspace) -> None:
    """The nodes find a model from the hub in its cache, and a folder outside the workspace where it is."""
    if folder is None:
        return
    if is_adapter(folder):
        _stage_model(local_base(folder, workspace), workspace, staged)
    if folder.parent == workspace.models and not (staged.models / folder.name).exists():
        copy_model(folder, workspace, staged, folder.name)


def copy_model(folder: Path, source: Workspace, target: Workspace, job: str) -> None:
    with target.new_model(folder.name, job) as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        reference_files.copy(folder, source, target)


def _with_staged_file(entry: str, workspace: Workspace, staged: Workspace) -> str:
    reward = parse_reward(entry)
    if reward.sort != "file" or not Path(reward.argument).is_relative_to(workspace.root):
        return entry
    return reward.model_copy(update={"argument": str(staged.keep_dataset(Path(reward.argument)))}).written()
