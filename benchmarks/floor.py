"""Where a training step's time goes on a CPU, and its floor: the least time that any exact method could take.

The floor is the time of the matrix products with the frozen weights. `python -m benchmarks.training --floor` prints it.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from webui.data.conversation import Conversation
from webui.forward import products
from webui.forward.passes import Passes
from webui.forward.tree import Tree, lay_out
from webui.kinds.train import fast_paths, halves
from webui.kinds.train.batching import Batcher, MicroBatchLoss, step_losses
from webui.kinds.train.lora import add_adapter
from webui.kinds.train.objective import Setting
from webui.kinds.train.objectives.sft import SftLoss
from webui.kinds.train.spec import TrainSpec
from webui.models import load
from webui.models.locate import Source
from webui.models.tokenizer import load_format

_MATRIX_PRODUCTS = ("aten::mm", "aten::addmm", "aten::addmm_")  # as torch's profiler names them


class Floor:
    def __init__(self, model: Path, rows: list[Conversation], batch_size: int) -> None:
        source = Source(base="m", weights=model)
        chat = load_format(source)
        self._model = load.load_model(source, "float32")
        examples = [example for row in rows for example in chat.examples(row)]
        self._batches = [examples[start : start + batch_size] for start in range(0, len(examples), batch_size)]

    def seconds(self) -> float:
        """Returns the time of the frozen weights' products: on all cores or in two even halves, whichever is faster."""
        seconds_whole = 0.0
        seconds_in_halves = 0.0
        for batch in self._batches:
            tree = lay_out(batch)
            seconds_whole += _seconds_of(self._products(tree, parts=1))
            seconds_in_halves += _seconds_of(
                partial(halves.side_by_side, self._products(tree, parts=2), self._products(tree, parts=2))
            )
        return min(seconds_whole, seconds_in_halves)

    def _tokens_by_layer(self, tree: Tree, parts: int) -> dict[torch.nn.Linear, int]:
        """Returns how many tokens must go through each linear layer, in one of `parts` equal shares of a step."""
        last_block = self._model.get_decoder().layers[-1]
        # The loss reads the last block's output only where it predicts a trained token. Those places still attend to
        # the keys and values of all tokens.
        only_at_targets = {self._model.get_output_embeddings(), *last_block.modules()}
        only_at_targets -= {last_block.self_attn.k_proj, last_block.self_attn.v_proj}
        target_places = {target.place for row_targets in tree.targets for target in row_targets}

        tokens_by_layer = {}
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.Linear):
                tokens = len(target_places) if layer in only_at_targets else len(tree.ids)
                tokens_by_layer[layer] = tokens // parts
        return tokens_by_layer

    def _products(self, tree: Tree, parts: int) -> Callable[[], None]:
        """Returns a function that computes only the products that the loss and the adapter's gradient need.

        Its operands are made here, so that making them is not timed.
        """
        first_attention = self._model.get_decoder().layers[0].self_attn
        # Nothing before these layers is trained, so no gradient flows back through them.
        forward_only = {first_attention.q_proj, first_attention.k_proj, first_attention.v_proj}
        tokens_by_layer = self._tokens_by_layer(tree, parts)
        shapes = {(tokens, width) for layer, tokens in tokens_by_layer.items() for width in layer.weight.shape}
        operands = {shape: torch.randn(shape) for shape in shapes}

        @torch.no_grad()
        def multiply() -> None:
            for layer, tokens in tokens_by_layer.items():
                products.linear(operands[tokens, layer.in_features], layer.weight)
                if layer not in forward_only:
                    products.input_gradient(operands[tokens, layer.out_features], layer.weight)

        return multiply

    def time_shares(self, rank: int) -> str:
        """Returns a line with each kind of operation's share of the first step's time. It adds an adapter to the model.

        If the step runs in halves, torch's profiler sees only the first half.
        """
        step = self._first_step(rank)
        for _ in range(2):  # only the second counts, as the first spends time getting memory from the system
            with torch.profiler.profile(record_shapes=True) as profile:
                step()
        time_by_kind = Counter[str]()
        for operation in profile.key_averages(group_by_input_shape=True):
            time_by_kind[_kind_of(operation, rank)] += operation.self_cpu_time_total
        total = time_by_kind.total()
        return ", ".join(f"{kind} {spent / total:.0%}" for kind, spent in time_by_kind.most_common())

    def _first_step(self, rank: int) -> Callable[[], object]:
        """Adds an adapter, and returns a function that runs the first batch forward and backward as training would."""
        spec = TrainSpec(model="m", data="d", name="a", lora_rank=rank, lora_alpha=2 * rank)
        batch = self._batches[0]
        passes = Passes(add_adapter(self._model, spec))
        obstacle = passes.use_tree_if_exact(batch, longest=max(len(example.ids) for example in batch))
        assert obstacle is None
        fast_paths.fuse(passes)
        if self._rounds:
            passes.round_products_if_close()
        passes.in_halves = halves.can_split(passes, spec)

        unused: Any = None
        loss = SftLoss(Batcher(passes, batch), Setting(unused, unused, spec, unused, unused))
        shares = step_losses(loss, passes.model.train(), range(len(batch)))
        work = [partial(_backpropagate, share) for share in shares]
        runs_in_halves = len(work) == 2
        return partial(halves.side_by_side, *work) if runs_in_halves else work[0]


def _seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _backpropagate(micro_batch_losses: list[MicroBatchLoss]) -> None:
    for micro_batch_loss in micro_batch_losses:
        micro_batch_loss().backward()


def _kind_of(operation: Any, rank: int) -> str:
    """Classifies one of the profiler's entries. A product is the adapter's if the rank is among its dimensions."""
    if operation.key in _MATRIX_PRODUCTS:
        has_rank_dimension = any(rank in shape for shape in operation.input_shapes)
        return "adapter" if has_rank_dimension else "frozen"
    if "mkldnn_linear" in operation.key:
        return "frozen"
    return "attention" if "attention" in operation.key else "other"
