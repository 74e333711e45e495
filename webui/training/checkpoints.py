"""What a training resumes from: `checkpoint-STEP` folders, with the files that transformers' Trainer would write.

Machines need share no disk, so the first process of each one writes a whole checkpoint.
"""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import TrainerState
from transformers.trainer_pt_utils import safe_globals, set_rng_state_for_device
from transformers.trainer_utils import rotate_checkpoints

from webui.core.log import log
from webui.core.workspace import flush
from webui.training.distributed import process_group
from webui.training.model.saving import Saver
from webui.training.optimizer import Optimizer

_STATE = "trainer_state.json"  # written last, so it marks a checkpoint as whole
_OPTIMIZER = "optimizer.pt"
_SCHEDULE = "scheduler.pt"
_SCALER = "scaler.pt"


class Checkpoints:
    def __init__(self, folder: Path, saver: Saver, max_count: int) -> None:
        self.folder = folder
        self._saver = saver
        self._max_count = max_count

    def latest(self) -> Path | None:
        return last_checkpoint(self.folder)

    def save(self, state: TrainerState, optimizer: Optimizer) -> None:
        """Writes a checkpoint, and deletes the oldest ones but the best. Every process must call it."""
        checkpoint = self._path(state.global_step)
        checkpoint.mkdir(parents=True, exist_ok=True)
        self._saver.write(checkpoint if process_group.leads_machine() else None)
        _save_optimizer(checkpoint, optimizer)
        _save_random_state(checkpoint)
        process_group.wait_for_all()
        if not process_group.leads_machine():
            return
        flush(checkpoint)  # only now, when no process still has temporary files in it
        best = self._best(state)
        state.best_model_checkpoint = str(best) if best else None
        state.save_to_json(str(checkpoint / _STATE))
        rotate_checkpoints(str(self.folder), self._max_count, state.best_model_checkpoint, use_mtime=True)

    def load(self, checkpoint: Path, optimizer: Optimizer) -> TrainerState:
        """Restores the weights and the optimizer, and returns how far the training had come."""
        self._saver.restore(checkpoint)
        _load_optimizer(checkpoint, optimizer)
        return TrainerState.load_from_json(str(checkpoint / _STATE))

    def restore_best(self, state: TrainerState) -> int:
        """Restores the best checkpoint's weights, if there is one. Returns the step whose weights the model has."""
        best = self._best(state)
        if best is None or state.best_global_step == state.global_step:
            return state.global_step
        self._saver.restore(best)
        return state.best_global_step

    def _path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def _best(self, state: TrainerState) -> Path | None:
        if state.best_global_step and self._path(state.best_global_step).is_dir():
            return self._path(state.best_global_step)
        return None


def last_checkpoint(folder: Path) -> Path | None:
    """Returns the newest checkpoint that is whole on every machine."""
    steps = set()
    for checkpoint in folder.glob("checkpoint-*"):
        try:
            json.loads((checkpoint / _STATE).read_bytes())
        except (OSError, ValueError):
            continue
        if not _has_optimizer(checkpoint):  # AdamW and the warm-up would start anew, in the middle of the run
            log("no_optimizer", checkpoint=checkpoint.name)
            continue
        steps.add(int(checkpoint.name.rpartition("-")[2]))
    steps_everywhere = set.intersection(*process_group.all_gather(steps))
    if not steps_everywhere:
        return None
    return folder / f"checkpoint-{max(steps_everywhere)}"


def _own_shard_file(checkpoint: Path) -> Path:
    return checkpoint / f"optimizer-{process_group.rank()}.pt"


def _has_optimizer(checkpoint: Path) -> bool:
    return _own_shard_file(checkpoint).exists() or all((checkpoint / name).exists() for name in (_OPTIMIZER, _SCHEDULE))


def _save_optimizer(checkpoint: Path, optimizer: Optimizer) -> None:
    if optimizer.is_sharded:
        torch.save([optimizer.adamw.state_dict(), optimizer.schedule.state_dict()], _own_shard_file(checkpoint))
    elif process_group.leads_machine():
        torch.save(optimizer.adamw.state_dict(), checkpoint / _OPTIMIZER)
        torch.save(optimizer.schedule.state_dict(), checkpoint / _SCHEDULE)
    if optimizer.scaler.is_enabled() and process_group.leads_machine():
        torch.save(optimizer.scaler.state_dict(), checkpoint / _SCALER)


def _load_optimizer(checkpoint: Path, optimizer: Optimizer) -> None:
    if optimizer.is_sharded:
        adamw_state, schedule_state = torch.load(_own_shard_file(checkpoint), weights_only=True)
        optimizer.adamw.load_state_dict(adamw_state)
        optimizer.schedule.load_state_dict(schedule_state)
    else:
        # Several processes would each hold a copy in the machine's memory, so they load straight onto their GPU.
        device = process_group.own_device() if process_group.size() > 1 else "cpu"
        optimizer.adamw.load_state_dict(torch.load(checkpoint / _OPTIMIZER, map_location=device, weights_only=True))
        optimizer.schedule.load_state_dict(torch.load(checkpoint / _SCHEDULE, weights_only=True))
    if (checkpoint / _SCALER).exists():
        optimizer.scaler.load_state_dict(torch.load(checkpoint / _SCALER, weights_only=True))


def _random_state_file(checkpoint: Path) -> Path:
    if process_group.size() == 1:
        return checkpoint / "rng_state.pth"
    return checkpoint / f"rng_state_{process_group.rank()}.pth"


def _save_random_state(checkpoint: Path) -> None:
    states: dict[str, Any] = {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": torch.get_rng_state()}
    if torch.cuda.is_available():
        states["cuda"] = torch.cuda.get_rng_state_all() if process_group.size() > 1 else torch.cuda.get_rng_state()
    torch.save(states, _random_state_file(checkpoint))


def load_random_state(checkpoint: Path) -> None:
    """Restores the random generators, so that dropout goes on as it would have."""
    file = _random_state_file(checkpoint)
    if not file.exists():
        return
    with safe_globals():
        states = torch.load(file, weights_only=True)
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["cpu"])
    if torch.cuda.is_available():
        set_rng_state_for_device("CUDA", torch.cuda, states, is_distributed=process_group.size() > 1)
