"""How far each path's gradients on a device are from the CPU's in float32: `kernels.py MODEL PRECISION DEVICE`."""

import json
import random
import sys
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model

from webui.data.tokenize.chat_format import Example
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.passes import Passes
from webui.models import load
from webui.models.locate import Source


def branching_rows():
    chance = random.Random(0)
    rows = []
    for _ in range(9):
        stem = chance.choice([[], *(row.ids for row in rows)])
        ids = stem[: chance.randint(0, len(stem))] + chance.choices(range(3, 400), k=chance.randint(2, 150))
        rows.append(Example(ids, ids))
    return rows


def rows_behind_two_prompts():
    chance = random.Random(1)
    prompts = [chance.choices(range(3, 400), k=tokens) for tokens in (300, 170)]
    sequences = [prompt + chance.choices(range(3, 400), k=chance.randint(2, 20)) for prompt in prompts * 6]
    return [Example(ids, ids) for ids in sequences]


def gradients(passes, precision):
    """Of three micro-batches, added up. The third has the sizes of the first, and other tokens."""
    model = passes.model.train()
    model.zero_grad()
    reversed_ids = [[399 - token for token in row.ids] for row in branching_rows()]
    with passes.mixed_precision(precision):
        for rows in (branching_rows(), rows_behind_two_prompts(), [Example(ids, ids) for ids in reversed_ids]):
            passes.summed_loss(model, rows).backward()
    return torch.cat([weight.grad.float().cpu().flatten() for weight in model.parameters() if weight.requires_grad])


def with_adapter(folder, precision, device):
    model = load.load_model(Source(base="m", weights=Path(folder)), precision, placement=device)
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear"))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data.copy_(0.05 * torch.randn(weight.shape, generator=generator))
    return Passes(model)


def gradient_errors(folder, precision, device):
    """Returns the error of each path that the device turns on."""
    exact = gradients(with_adapter(folder, "float32", "cpu"), "float32")
    passes = with_adapter(folder, precision, device)
    errors = {}

    def note(path):
        errors[path] = float((gradients(passes, precision) - exact).norm() / exact.norm())

    def note_graph(path):
        with passes.mixed_precision(precision):
            if passes.may_capture_graphs:
                proving.use_graph_if_exact(passes, 10_000)
        if passes.graph:
            passes.graph.patience = 0
            note(path)
            passes.graph = None

    note("padded")
    with passes.mixed_precision(precision):
        assert proving.use_tree_if_exact(passes, branching_rows(), 400) is None
    note("tree")
    with passes.mixed_precision(precision):
        proving.fuse_if_exact(passes)
    if passes.fused:
        note("fused")
    passes.micro_batching = MicroBatching(recomputation=lambda _: Recomputation(2, tile_tokens=64, offloaded=1))
    note("long rows")
    passes.micro_batching = MicroBatching()
    note_graph("graph")
    if passes.backend.runs_triton:
        with passes.mixed_precision(precision):
            proving.compile_if_exact(passes)
    if passes.is_compiled:
        note("compiled")
        note_graph("compiled graph")
    return errors


if __name__ == "__main__":
    print(json.dumps(gradient_errors(*sys.argv[1:])))
