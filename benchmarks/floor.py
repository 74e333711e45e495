"""Where a training step's time goes, and the least that an exact method could take. For a CPU."""

import time
from collections import Counter
from pathlib import Path

import torch

from webui.data.layouts import Conversation
from webui.data.tree import lay_out
from webui.models import load
from webui.models.locate import Source
from webui.models.passes import Passes
from webui.models.tokenizer import load_format
from webui.specs import TrainSpec
from webui.train.lora import add_adapter


class Floor:
    def __init__(self, model: Path, rows: list[Conversation], batch_size: int) -> None:
        source = Source(base="m", weights=model)
        chat, self._model = load_format(source), load.load_model(source, "float32")
        examples = [each for row in rows for each in chat.examples(row)]
        self._steps = [examples[at : at + batch_size] for at in range(0, len(examples), batch_size)]

    @torch.no_grad()
    def seconds(self) -> float:
        """Of the frozen weights' products alone, forward and backward, with each step's shared tokens counted once."""
        head, total = self._model.get_output_embeddings(), 0.0
        layers = [each for each in self._model.modules() if isinstance(each, torch.nn.Linear)]
        for tree in map(lay_out, self._steps):
            counts = {each: sum(map(len, tree.targets)) if each is head else len(tree.ids) for each in layers}
            shapes = {(counts[each], width) for each in layers for width in each.weight.shape}
            values = {shape: torch.randn(shape) for shape in shapes}
            began = time.perf_counter()
            for layer, count in counts.items():
                inputs, outputs = values[count, layer.in_features], values[count, layer.out_features]
                torch.mm(inputs, layer.weight.T, out=torch.empty_like(outputs))
                torch.mm(outputs, layer.weight, out=torch.empty_like(inputs))
            total += time.perf_counter() - began
        return total

    def shares(self, rank: int) -> str:
        """Of the first step, by torch's profiler. It adds an adapter to the model."""
        spec, rows = TrainSpec(model="m", data="d", name="a", lora_rank=rank, lora_alpha=2 * rank), self._steps[0]
        passes, spent = Passes(add_adapter(self._model, spec)), Counter[str]()
        assert passes.share_if_exact(rows, max(len(each.ids) for each in rows)) is None
        for _ in range(2):  # the first takes its memory from the system
            with torch.profiler.profile() as profile:
                for part in passes.split(rows):
                    passes.summed_loss(passes.model.train(), part).backward()
        for each in profile.key_averages():
            kind = "products" if "mm" in each.key.lower() else "attention" if "attention" in each.key else "other"
            spent[kind] += each.self_cpu_time_total
        return ", ".join(f"{kind} {each / spent.total():.0%}" for kind, each in spent.most_common())
