"""Prints how far each path's gradients on the card are from the CPU's in float32."""

import json
import random
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from webui.data.tokens import Example
from webui.models import load, tree_attention
from webui.models.locate import Source
from webui.models.passes import Passes


def gradients(precision, device, shares):
    passes = Passes(load.load_model(Source(base="m", weights=Path(sys.argv[1])), precision, placement=device))
    assert not shares or (reason := passes.share_if_exact(rows, 400)) is None, reason
    passes.summed_loss(passes.model, rows).backward()
    return torch.cat(
        [each.grad.float().cpu().flatten() for name, each in passes.model.named_parameters() if "proj" in name]
    )


chance, rows = random.Random(0), []
for _ in range(9):
    stem = chance.choice([[], *(row.ids for row in rows)])
    ids = stem[: chance.randint(0, len(stem))] + chance.choices(range(3, 400), k=chance.randint(2, 150))
    rows.append(Example(ids, ids))
exact = gradients("float32", "cpu", False)
with patch.object(tree_attention, "varlen_attn", wraps=tree_attention.varlen_attn) as flash:
    errors = {
        name: float((gradients(sys.argv[2], "cuda", name == "tree") - exact).norm() / exact.norm())
        for name in ("tree", "padded")
    }
print(json.dumps(errors | {"used_flash": flash.called}))
