"""One static graph with a key-value cache, for any batch and length. Its inputs are derived from the model."""

import inspect
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from webui.core.problems import error
from webui.core.workspace import read_json, write_json
from webui.models import load, run_onnx
from webui.models.folder import CONFIG, ONNX, copy_tokenizer, text_config
from webui.models.locate import Source

_TRACED = {"batch": 2, "new": 3, "past": 5}
_MOST_DIFFERENCE = 2e-3  # in log-probability


class _Step(torch.nn.Module):
    """The model as a function of plain tensors, which is all that a graph can take."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.takes_positions = model, "position_ids" in inspect.signature(model.forward).parameters

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]) -> Any:
        cache = DynamicCache()  # without the config: a sliding layer keeps every key, and its mask does the sliding
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        placed = {"position_ids": positions} if self.takes_positions else {}
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True, **placed).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


@torch.no_grad()
def _trace(step: _Step, path: Path) -> None:
    batch, new, past = _TRACED.values()
    ids = torch.ones(batch, past + new, dtype=torch.long)
    mask, positions = torch.ones_like(ids), torch.arange(past + new).repeat(batch, 1)
    cache = [each.clone() for each in step(ids[:, :past], mask[:, :past], positions[:, :past], [])[1:]]
    mask[0, 0] = 0  # traced without padding, the graph would leave the mask out
    names = [f"{index // 2}.{('key', 'value')[index % 2]}" for index in range(len(cache))]
    rows = {0: "batch"}
    torch.onnx.export(
        step,
        (ids[:, past:].clone(), mask, positions[:, past:].clone(), cache),
        path,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{each}" for each in names)],
        output_names=["logits", *(f"present.{each}" for each in names)],
        dynamic_shapes=(rows | {1: "new"}, rows | {1: "total"}, rows | {1: "new"}, [rows | {2: "past"}] * len(cache)),
        external_data=True,
        optimize=False,  # ONNX Runtime does the same as it loads, in a fraction of the time
        verbose=False,
    )


@torch.no_grad()
def _difference(model: Any, path: Path) -> float:
    """On a padded batch, and then one more token: neither is the size that was traced."""
    ids = torch.randint(3, 200, (3, 12), generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(12) >= torch.tensor([[0], [4], [9]])).long()
    graph = run_onnx.Graph(path)
    _, cache = graph.step(ids[:, :-1].tolist(), None, mask[:, :-1].numpy())
    got = torch.from_numpy(graph.step(ids[:, -1:].tolist(), cache)[0][:, -1]).log_softmax(-1)
    wanted = torch.cat([model(row[None, used.bool()]).logits[:, -1] for row, used in zip(ids, mask, strict=True)])
    return float(np.nan_to_num((got - wanted.log_softmax(-1)).abs().max().item(), nan=np.inf))


def write(source: Source, folder: Path) -> None:
    model, kind = load.load_model(source, "float32", placement="cpu"), text_config(source.weights).get("model_type")
    model.set_attn_implementation("eager")
    try:
        with warnings.catch_warnings(action="ignore"):
            _trace(_Step(model).eval(), folder / ONNX)
    except torch.onnx.OnnxExporterError as cause:
        reason = str(cause.__cause__ or cause).strip().partition("\n")[0][:300]
        raise error("export_unsupported.graph", type=kind, cause=reason) from cause
    if (difference := _difference(model, folder / ONNX)) > _MOST_DIFFERENCE:
        raise error("export_unsupported.sizes", type=kind, difference=difference)
    copy_tokenizer(source.tokenizer, folder)
    write_json(folder / CONFIG, read_json(source.weights / CONFIG))
    for file in (*source.weights.glob("*.py"), Path(run_onnx.__file__)):  # its own code may define its config
        shutil.copyfile(file, folder / file.name)
