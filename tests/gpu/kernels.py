"""How far each path's gradients on a device are from the CPU's in float32: `kernels.py MODEL PRECISION DEVICE`."""

import json
import random
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from webui.data.tokenize.chat_format import Example
from webui.forward import packed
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


def gradients(folder, precision, device, as_tree):
    rows = branching_rows()
    passes = Passes(load.load_model(Source(base="m", weights=Path(folder)), precision, placement=device))
    if as_tree:
        obstacle = passes.use_tree_if_exact(rows, 400)
        assert obstacle is None, obstacle
    passes.summed_loss(passes.model, rows).backward()
    projections = [weight for name, weight in passes.model.named_parameters() if "proj" in name]
    return torch.cat([weight.grad.float().cpu().flatten() for weight in projections])


def gradient_errors(folder, precision, device):
    exact = gradients(folder, "float32", "cpu", as_tree=False)
    padded = gradients(folder, precision, device, as_tree=False)
    with patch.object(packed, "varlen_attn", wraps=packed.varlen_attn) as flash:
        tree = gradients(folder, precision, device, as_tree=True)
    return {
        "tree": float((tree - exact).norm() / exact.norm()),
        "padded": float((padded - exact).norm() / exact.norm()),
        "used_flash": flash.called,
    }


if __name__ == "__main__":
    print(json.dumps(gradient_errors(*sys.argv[1:])))
