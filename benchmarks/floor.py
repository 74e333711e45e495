"""Where a training step's time goes on a CPU, and its floor: the least time that any exact method could take.

The floor is the time of the matmuls with the frozen weights. `python -m benchmarks.training --floor` prints it.
"""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.step import Step
from webui.data.conversation import Conversation
from webui.forward import matmul
from webui.forward.fused.decoder import FusedDecoder
from webui.forward.prefix_tree.tree import PrefixTree, lay_out
from webui.models import load
from webui.models.backend import Backend
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format

_MICRO_BATCH_TOKENS = 1024
# The output head, and the last block's three matmuls after its attention, are needed only where there is a loss.
_ONLY_AT_TARGETS = 4


class Floor:
    def __init__(self, model: Path, rows: list[Conversation], batch_size: int) -> None:
        source = Source(base="m", weights=model)
        chat = load_format(source)
        self._model = load.load_model(source, "float32")
        examples = [example for row in rows for example in chat.examples(row)]
        self._batches = [examples[start : start + batch_size] for start in range(0, len(examples), batch_size)]

    def seconds(self, dtype: torch.dtype) -> float:
        """Returns the time of the frozen weights' matmuls."""
        decoder = FusedDecoder(self._model)  # it joins the layers that share an input
        weights = [weight.to(dtype) for weight in decoder.weights]
        weights.append(self._model.get_output_embeddings().weight.detach().to(dtype))
        return sum(_seconds_of(_products(weights, lay_out(batch))) for batch in self._batches)

    def time_shares(self, rank: int) -> str:
        """Returns each kind of operation's share of the first step's time. It adds an adapter to the model."""
        batch = self._batches[0]
        max_tokens = max(_MICRO_BATCH_TOKENS, 3 * max(len(example.ids) for example in batch) // 2)
        return Step(self._model, batch, rank, max_tokens, Backend.has_faster_bfloat16).time_shares()


def _products(weights: list[torch.Tensor], tree: PrefixTree) -> Callable[[], None]:
    """Returns a function that computes only the matmuls that a step needs.

    Its operands are made here, so that making them is not timed.
    """
    target_places = {target.place for row_targets in tree.targets for target in row_targets}
    token_counts = [len(tree.ids)] * (len(weights) - _ONLY_AT_TARGETS)
    token_counts += [len(target_places)] * _ONLY_AT_TARGETS
    work = list(zip(weights, token_counts, strict=True))
    shapes = {(tokens, width) for weight, tokens in work for width in weight.shape}
    operands = {shape: torch.randn(shape, dtype=weights[0].dtype) for shape in shapes}

    @torch.no_grad()
    def multiply() -> None:
        for weight, tokens in work:
            outputs, inputs = weight.shape
            matmul.linear(operands[tokens, inputs], weight)
            if weight is not weights[0]:  # nothing before the first is trained, so no gradient flows back through it
                matmul.input_gradient(operands[tokens, outputs], weight)

    return multiply


def _seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
