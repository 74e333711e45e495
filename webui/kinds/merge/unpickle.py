"""Turn an adapter that was saved as a pickle into a model of the workspace. Only on the user's say."""

import pickle
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

from webui.core.events import Run
from webui.core.log import log
from webui.core.problems import error
from webui.models.folder import (
    ADAPTER_CONFIG,
    Card,
    is_adapter,
    read_card,
    settings_files,
    weights_beside,
)
from webui.models.stored.tensors import ADAPTER_WEIGHTS, PICKLED_ADAPTER


def unpickled(adapter: Path, wished_name: str, run: Run) -> str:
    """Returns the name of a copy in safetensors. The adapter's own folder is left as it is."""
    workspace = run.workspace
    for name in workspace.model_names():  # a resumed job has made it already
        if is_adapter(workspace.models / name) and read_card(workspace.models / name).job == run.job:
            return name
    if files := weights_beside(adapter):
        raise error("weights_mismatch.beside_adapter", adapter=adapter.name, files=files)
    file = adapter / PICKLED_ADAPTER
    try:
        stored = torch.load(file, map_location="cpu", weights_only=True)
        tensors = {key: tensor.detach().contiguous().clone() for key, tensor in stored.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError) as cause:
        raise error("damaged_file.pickle", path=file, detail=str(cause)) from cause

    name = workspace.free_name(wished_name)
    with workspace.new_model(name, run.job) as folder:
        save_file(tensors, folder / ADAPTER_WEIGHTS, metadata={"format": "pt"})
        for settings in {adapter / ADAPTER_CONFIG, *settings_files(adapter)}:
            shutil.copyfile(settings, folder / settings.name)
        Card(job=run.job).save(folder)
    log("converted", file=PICKLED_ADAPTER, name=name)
    return name
