"""Where a training step's time goes, and the least that an exact method could take. For a CPU."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from webui.data.conversation import Conversation
from webui.forward.passes import Passes
from webui.forward.tree import Tree, lay_out
from webui.kinds.train import halves
from webui.kinds.train.batching import Batcher, MicroBatchLoss, step_losses
from webui.kinds.train.lora import add_adapter
from webui.kinds.train.objectives.sft import SftLoss
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.models.locate import Source
from webui.models.tokenizer import load_format


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Floor:
    def __init__(self, model: Path, rows: list[Conversation], batch_size: int) -> None:
        source = Source(base="m", weights=model)
        chat, self._model = load_format(source), load.load_model(source, "float32")
        examples = [each for row in rows for each in chat.examples(row)]
        self._steps = [examples[at : at + batch_size] for at in range(0, len(examples), batch_size)]

    def seconds(self) -> float:
        """Of the frozen weights' products alone: on all cores or in two even halves, whichever is faster."""
        whole = halved = 0.0
        for tree in map(lay_out, self._steps):
            whole += _timed(self._products(tree, 1))
            halved += _timed(partial(halves.side_by_side, self._products(tree, 2), self._products(tree, 2)))
        return min(whole, halved)

    def _products(self, tree: Tree, parts: int) -> Callable[[], None]:
        """Only those that the loss and the adapter's gradient need, for one of `parts` equal shares of the tokens."""
        blocks = self._model.get_decoder().layers
        first, last = blocks[0].self_attn, blocks[-1].self_attn
        layers = [each for each in self._model.modules() if isinstance(each, torch.nn.Linear)]
        forward_only = {first.q_proj, first.k_proj, first.v_proj}  # nothing before them is trained
        at_targets = {self._model.get_output_embeddings(), *blocks[-1].modules()} - {last.k_proj, last.v_proj}
        places = {place for row in tree.targets for place, _ in row}
        counts = {each: len(places if each in at_targets else tree.ids) // parts for each in layers}
        shapes = {(counts[each], width) for each in layers for width in each.weight.shape}
        values = {shape: torch.randn(shape) for shape in shapes}
        results = {shape: torch.zeros(shape) for shape in shapes}

        @torch.no_grad()
        def multiply() -> None:
            for layer, count in counts.items():
                inputs, outputs = (count, layer.in_features), (count, layer.out_features)
                torch.mm(values[inputs], layer.weight.T, out=results[outputs])
                if layer not in forward_only:
                    torch.mm(values[outputs], layer.weight, out=results[inputs])

        return multiply

    def shares(self, rank: int) -> str:
        """Of the first step, or of its first half, by torch's profiler. It adds an adapter to the model."""
        spec, rows = TrainSpec(model="m", data="d", name="a", lora_rank=rank, lora_alpha=2 * rank), self._steps[0]
        passes, spent = Passes(add_adapter(self._model, spec)), Counter[str]()
        assert passes.use_tree_if_exact(rows, max(len(each.ids) for each in rows)) is None
        passes.in_halves = halves.can_split(passes, spec)

        def learn(parts: list[MicroBatchLoss]) -> None:
            for part in parts:
                part().backward()

        loss = SftLoss(Batcher(passes, rows), None)
        work = [partial(learn, half) for half in step_losses(loss, passes.model.train(), range(len(rows)))]
        for _ in range(2):  # the first takes its memory from the system
            with torch.profiler.profile(record_shapes=True) as profile:
                halves.side_by_side(*work) if len(work) == 2 else work[0]()
        for each in profile.key_averages(group_by_input_shape=True):
            if each.key in ("aten::mm", "aten::addmm", "aten::addmm_"):
                kind = "adapter" if any(rank in shape for shape in each.input_shapes) else "frozen"
            else:
                kind = "attention" if "attention" in each.key else "other"
            spent[kind] += each.self_cpu_time_total
        return ", ".join(f"{kind} {each / spent.total():.0%}" for kind, each in spent.most_common())
