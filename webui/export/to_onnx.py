"""One static graph with a KV cache, for any batch and length. Its inputs are derived from the model."""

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
from webui.models.folder import CONFIG, ONNX, code_files, copy_tokenizer, text_config
from webui.models.locate import Source

# The sizes of the example that is traced. They differ, so that the tracer does not take two axes for the same one.
_TRACED_BATCH = 2
_TRACED_NEW_TOKENS = 3
_TRACED_PAST_TOKENS = 5

# The batch on which the graph is then compared with the model. It has none of the traced sizes.
_TEST_TOKENS = 12
_TEST_PADDING = (0, 4, 9)  # on the left of each row
_MAX_LOGPROB_DIFFERENCE = 2e-3

_MAX_CAUSE_CHARACTERS = 300


class _DecodingStep(torch.nn.Module):
    """The model as a function of plain tensors, which is all that a graph can take.

    The KV cache goes in and comes out as a flat list: the first layer's keys, its values, the second layer's keys, ...
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.takes_positions = "position_ids" in inspect.signature(model.forward).parameters

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]) -> Any:
        cache = DynamicCache()  # without the config: a sliding layer keeps every key, and its mask does the sliding
        for layer_index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer_index)
        inputs = {"input_ids": ids, "attention_mask": mask, "past_key_values": cache}
        if self.takes_positions:
            inputs["position_ids"] = positions
        logits = self.model(**inputs, use_cache=True).logits
        present = []
        for layer in cache.layers:
            present += [layer.keys, layer.values]
        return logits, *present


@torch.no_grad()
def _trace(step: _DecodingStep, path: Path) -> None:
    past = _TRACED_PAST_TOKENS
    total = past + _TRACED_NEW_TOKENS
    ids = torch.ones(_TRACED_BATCH, total, dtype=torch.long)
    mask = torch.ones_like(ids)
    positions = torch.arange(total).repeat(_TRACED_BATCH, 1)
    _, *cache = step(ids[:, :past], mask[:, :past], positions[:, :past], [])
    cache = [tensor.clone() for tensor in cache]
    mask[0, 0] = 0  # traced without padding, the graph would leave the mask out

    layer_count = len(cache) // 2
    cache_names = [f"{layer}.{part}" for layer in range(layer_count) for part in ("key", "value")]
    past_names = [f"past_key_values.{name}" for name in cache_names]
    present_names = [f"present.{name}" for name in cache_names]
    torch.onnx.export(
        step,
        (ids[:, past:].clone(), mask, positions[:, past:].clone(), cache),
        path,
        input_names=["input_ids", "attention_mask", "position_ids", *past_names],
        output_names=["logits", *present_names],
        dynamic_shapes=(
            {0: "batch", 1: "new"},
            {0: "batch", 1: "total"},
            {0: "batch", 1: "new"},
            [{0: "batch", 2: "past"}] * len(cache),
        ),
        external_data=True,
        optimize=False,  # ONNX Runtime does the same as it loads, in a fraction of the time
        verbose=False,
    )


@torch.no_grad()
def logprob_difference(model: Any, path: Path) -> float:
    """Returns the largest difference between the graph's and the model's log-probabilities for a next token.

    The graph takes a padded batch, and then one more token with the KV cache. The model takes each row whole and alone.
    """
    shape = (len(_TEST_PADDING), _TEST_TOKENS)
    ids = torch.randint(3, 200, shape, generator=torch.Generator().manual_seed(0))  # any vocabulary has these
    is_token = torch.arange(_TEST_TOKENS) >= torch.tensor(_TEST_PADDING)[:, None]

    graph = run_onnx.Graph(path)
    _, cache = graph.step(ids[:, :-1].tolist(), None, is_token[:, :-1].long().numpy())
    graph_logits, _ = graph.step(ids[:, -1:].tolist(), cache)
    graph_logprobs = torch.from_numpy(graph_logits[:, -1]).log_softmax(-1)

    unpadded_rows = [row[row_is_token] for row, row_is_token in zip(ids, is_token, strict=True)]
    model_logits = torch.cat([model(row[None]).logits[:, -1] for row in unpadded_rows])
    difference = (graph_logprobs - model_logits.log_softmax(-1)).abs().max().item()
    return float(np.nan_to_num(difference, nan=np.inf))


def write(source: Source, folder: Path) -> None:
    model = load.load_model(source, "float32", placement="cpu")
    model_type = text_config(source.weights).get("model_type")
    model.set_attn_implementation("eager")
    try:
        with warnings.catch_warnings(action="ignore"):
            _trace(_DecodingStep(model).eval(), folder / ONNX)
    except torch.onnx.OnnxExporterError as failure:
        first_line, _, _ = str(failure.__cause__ or failure).strip().partition("\n")
        raise error("export_unsupported.graph", type=model_type, cause=first_line[:_MAX_CAUSE_CHARACTERS]) from failure

    difference = logprob_difference(model, folder / ONNX)
    if difference > _MAX_LOGPROB_DIFFERENCE:
        raise error("export_unsupported.sizes", type=model_type, difference=difference)

    copy_tokenizer(source.tokenizer, folder)
    write_json(folder / CONFIG, read_json(source.weights / CONFIG))
    # The model's own code may define its config, and run_onnx.py lets a user run the graph without Tuneproof.
    for file in (*code_files(source.weights), Path(run_onnx.__file__)):
        shutil.copyfile(file, folder / file.name)
