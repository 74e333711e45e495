"""Mend the reward of a job that runs an uploaded copy of its file."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from webui.core.fields import as_name
from webui.core.problems import ProblemError
from webui.core.workspace import Workspace
from webui.jobs.job import Job
from webui.training.grpo.rewards import Reward, parse_reward


def uploaded_rewards(job: Job) -> list[str]:
    """Returns the names of the job's reward files that the user can't edit, because they are the workspace's copies."""
    datasets = job.folder.parents[1] / "datasets"
    paths = [Path(reward.argument) for reward in _readable(job.spec.texts_holding("reward")) if reward.sort == "file"]
    return list(dict.fromkeys(path.name for path in paths if path.is_relative_to(datasets)))


def _readable(entries: list[str]) -> Iterator[Reward]:
    for entry in entries:
        with suppress(ProblemError):  # it is still being typed, or its scorer is no longer installed
            yield parse_reward(entry)


def keep_reward(name: str, code: str, workspace: Workspace) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{as_name(Path(name).stem)}.py")
        file.write_text(code, "utf-8")
        return workspace.keep_dataset(file)


def with_new_copy(entry: str, name: str, copy: Path) -> str:
    """Returns the entry with this copy in place of its file, if that has this name."""
    for reward in _readable([entry]):
        if reward.sort == "file" and Path(reward.argument).name == name:
            return reward.model_copy(update={"argument": str(copy)}).written()
    return entry
