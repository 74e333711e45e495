"""A training that is stopped first saves a checkpoint. Its supervisor asks for that by a file in the job's folder."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from webui.core.events import read_state
from webui.training.config import TrainSpec

STOP_FILE = "stop-requested"
SAVING_PHASE = "saving_checkpoint"
_SPARE_SECONDS = 4
_MAX_STEP_SECONDS = 120
_MAX_SAVING_SECONDS = 300
_POLL_SECONDS = 0.05


def wait_for_checkpoint(spec: TrainSpec, folder: Path, is_alive: Callable[[], bool]) -> None:
    """Waits for the step that is under way, unless that takes far longer than the others did, and then for the save."""
    state = read_state(folder)
    if spec.slurm_partition or state.phase != "training":
        return
    step_seconds = (state.seconds_left or 0) / max(1, state.total - state.done)
    patience = {
        "training": min(_SPARE_SECONDS + 2 * step_seconds, _MAX_STEP_SECONDS),
        SAVING_PHASE: _MAX_SAVING_SECONDS,
    }
    began = time.monotonic()
    with suppress(OSError):  # on a full disk there is no room for a checkpoint either
        (folder / STOP_FILE).touch()
        while is_alive() and time.monotonic() - began < patience.get(read_state(folder).phase or "", 0):
            time.sleep(_POLL_SECONDS)
