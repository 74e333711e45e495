"""Run rows through a model by the fastest path that is turned on for it.

The fast paths are the sliced loss, the prefix tree, the fused decoder, compiled blocks and CUDA graphs. `proving.py`
turns each one on.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import torch
from peft import PeftModel

from webui.data.tokenize.chat_format import IGNORED, Example, Inputs
from webui.forward import attention, checkpointing, logprobs, matmul
from webui.forward.fused.decoder import Adapter, FusedDecoder, Segment
from webui.forward.head import Head, Reduce
from webui.forward.logits import no_positions
from webui.forward.micro_batching import MicroBatching, Recomputation
from webui.forward.padded import padded_hidden, padded_logits, padded_losses
from webui.forward.prefix_tree.padded_tree import PaddedTree
from webui.forward.prefix_tree.tree import MicroBatch, lay_out, micro_batches, token_count
from webui.forward.prefix_tree.tree_attention import Attending, TreeLayout
from webui.forward.proof import Proof
from webui.forward.training_graph import TrainingGraph
from webui.models import spread
from webui.models.backend import backend_of, to_device
from webui.models.folder import layers_without_kv_cache

# A pass that keeps no activations may take more rows than a training step does, and so repeats their prefix less often.
_ROWS_WITHOUT_GRADIENT = 32


class Passes:
    """The forward passes of one model, each by the fastest path that has been proved exact for it."""

    def __init__(
        self,
        model: Any,
        pictures: Callable[[str, list[str]], Inputs] | None = None,
    ) -> None:
        """`pictures` is for rows with images, and runs the processor on a text and its images."""
        attention.use_where_needed(model)
        matmul.use_where_faster(model)
        self.model = model
        self.micro_batching = MicroBatching()
        self._recomputation = Recomputation()  # of the pass that is under way
        self.uses_prefix_tree = False  # rows go through as a prefix tree
        self.uses_sliced_loss = False  # also for padded batches
        self.fused: FusedDecoder | None = None  # takes the prefix tree in place of the model's own layers
        self.fused_bfloat16: FusedDecoder | None = None  # the same with matmuls in bfloat16, for passes with a gradient
        self.is_compiled = False  # the model's own blocks are, for passes with a gradient
        self.graph: TrainingGraph | None = None  # takes the small trees of passes with a gradient
        self.least_window: int | None = None  # of the sliding windows that the layers ask their attention for
        self.proof: Proof | None = None  # the prefix tree's, which the paths over it must pass too
        self._rounds_scores = False
        self.one_by_one = pictures is not None  # processors stack images in ways of their own
        self._pictures = pictures
        self.recurrent_layers = layers_without_kv_cache(model.config.get_text_config().to_dict())
        self._autocast_dtype = torch.float32
        self.backend = backend_of(model.device)
        self.head = Head(model, self.autocast)

    @contextmanager
    def mixed_precision(self, precision: str) -> Iterator[None]:
        """Within it, the model's own layers and its head run under autocast. The loss is computed outside that."""
        self._autocast_dtype = getattr(torch, precision)
        try:
            yield
        finally:
            self._autocast_dtype = torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        return self.backend.autocast(self._autocast_dtype)

    @property
    def dtype(self) -> torch.dtype:
        """That of the matmuls."""
        return self.model.dtype if self._autocast_dtype == torch.float32 else self._autocast_dtype

    @property
    def has_recurrent_layers(self) -> bool:
        return bool(self.recurrent_layers)

    @property
    def shares_all_layers(self) -> bool:
        """Whether a shared token is there once in every layer. A recurrent layer still takes padded rows."""
        return self.uses_prefix_tree and not self.recurrent_layers

    @property
    def is_on_one_device(self) -> bool:
        return len({parameter.device for parameter in self.model.parameters()}) == 1

    @property
    def may_capture_graphs(self) -> bool:
        suits_device = self.backend.captures_graphs and self.backend.has_flash_attention(self.dtype)
        return self.uses_prefix_tree and suits_device and self.is_on_one_device

    def drop_graph(self) -> None:
        if self.graph:
            self.graph.drop()

    def stop_rounding(self) -> None:
        self.fused_bfloat16 = None
        self.head.drop_bfloat16_copy()

    @contextmanager
    def with_own_layers(self) -> Iterator[None]:
        """Within it, every pass goes through the model's own layers, and so through any hooks on them."""
        decoder = self.fused
        self.fused = None
        try:
            yield
        finally:
            self.fused = decoder

    @contextmanager
    def scoring_as_in_training(self) -> Iterator[None]:
        """Within it, passes without a gradient multiply as the training steps do. That is close enough to rank rows."""
        self._rounds_scores = True
        try:
            yield
        finally:
            self._rounds_scores = False

    @cached_property
    def _blocks(self) -> list[Any]:
        return spread.blocks(self.model)

    @contextmanager
    def _fitted_to(self, rows: Sequence[Example]) -> Iterator[None]:
        """Within it, a pass recomputes what a micro-batch of these rows has no room to keep."""
        if not self.micro_batching.recomputation:
            yield
            return
        self._recomputation = self.micro_batching.recomputation(token_count(rows, self.shares_all_layers))
        try:
            with checkpointing.in_own_blocks(self._blocks, self._recomputation):
                yield
        finally:
            self._recomputation = Recomputation()

    def split(self, rows: Sequence[Example]) -> list[MicroBatch]:
        """Returns the rows that have a loss, in micro-batches."""
        trained = [row for row in rows if row.has_loss]
        limits = self.micro_batching
        max_rows = limits.max_rows
        if self.uses_prefix_tree and not torch.is_grad_enabled():
            max_rows = max(max_rows, _ROWS_WITHOUT_GRADIENT)
        return list(micro_batches(trained, limits.max_tokens, max_rows, self.shares_all_layers))

    def token_losses(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        """Returns each trained token's loss, for one micro-batch. `model` may be wrapped for distributed training."""
        if self.one_by_one:
            return torch.cat([self._padded_losses(model, [row], self._images_of(row)) for row in rows])
        if self.uses_prefix_tree:
            hidden, targets, _ = self.tree_hidden(model, rows)
            return self.head.losses(hidden, targets)
        return self._padded_losses(model, rows)

    def row_losses(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        return sum_by_row(self.token_losses(model, rows), rows)

    def from_logits(self, model: Any, rows: Sequence[Example], reduce: Reduce, *beside: torch.Tensor) -> torch.Tensor:
        """Runs one micro-batch without images, and returns `reduce(logits, *beside)` for its trained tokens.

        Each of `beside` has a line for each of those tokens. `reduce` may be given a few tokens at a time.
        """
        if self.uses_prefix_tree:
            hidden, _, _ = self.tree_hidden(model, rows)
        elif self.uses_sliced_loss:
            hidden, _ = self._padded_hidden(model, rows, None)
        else:
            with self.autocast(), self._fitted_to(rows):
                logits, _ = padded_logits(model, rows, self.model.device)
            return reduce(logits, *beside)
        return self.head.in_token_chunks(reduce, hidden, *beside)

    def summed_loss(self, model: Any, rows: Sequence[Example]) -> torch.Tensor:
        return self.row_losses(model, rows).sum()

    def _images_of(self, row: Example) -> Inputs | None:
        if row.image_prompt and self._pictures:
            return self._pictures(row.image_prompt.text, row.image_prompt.images)
        return None

    def _padded_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        if self.uses_sliced_loss:
            return self.sliced_losses(model, rows, images)
        return self.plain_losses(model, rows, images)

    def plain_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        with self.autocast(), self._fitted_to(rows):
            return padded_losses(model, rows, self.model.device, images)

    def sliced_losses(self, model: Any, rows: Sequence[Example], images: Inputs | None = None) -> torch.Tensor:
        hidden, targets = self._padded_hidden(model, rows, images)
        return self.head.losses(hidden, targets)

    def _padded_hidden(
        self, model: Any, rows: Sequence[Example], images: Inputs | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        with self.autocast(), self._fitted_to(rows):
            return padded_hidden(model, self.model.get_decoder(), rows, self.model.device, images)

    def tree_hidden(self, model: Any, rows: Sequence[Example]) -> tuple[torch.Tensor, torch.Tensor, set[int | None]]:
        """Runs a prefix tree. Returns what `padded_hidden` does, and the sliding windows that the layers asked for."""
        device = self.model.device
        tree = lay_out(rows)
        layout = TreeLayout(tree, device)
        targets = [target for row_targets in tree.targets for target in row_targets]
        places = to_device([target.place for target in targets], device, torch.long)
        hidden = self.graph.hidden_states(tree, places) if self.graph and torch.is_grad_enabled() else None
        if hidden is None:
            ids, positions = to_device([tree.ids, tree.positions], device)
            with self._fitted_to(rows):
                hidden = self.hidden_states(model, ids, positions, layout, places)
        return hidden, to_device([target.token for target in targets], device), layout.windows_seen

    def decode_padded(self, tree: PaddedTree) -> torch.Tensor:
        return self.hidden_states(self.model, tree.ids, tree.positions, tree)

    def hidden_states(
        self,
        model: Any,
        ids: torch.Tensor,
        positions: torch.Tensor,
        layout: Attending,
        places: torch.Tensor | None = None,
        segments: Sequence[Segment] = (),
    ) -> torch.Tensor:
        """Runs tokens as one sequence whose attention `layout` computes. Returns the last hidden states at `places`.

        `segments` are for the fused decoder. Without them, all tokens go through the adapter that is active.
        """
        device = self.model.device
        if self.fused:
            segments = segments or [Segment(slice(None), self.active_adapter())]
            return self._decoder()(ids, positions, layout, segments, places, self._recomputation)
        # The whole model is called, and not just its decoder, so that whatever wraps it takes part.
        with self.autocast():
            model(
                input_ids=ids[None],
                position_ids=positions[None],
                attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),  # given one, it builds none
                tree=layout,
                use_cache=False,
                logits_to_keep=no_positions(device),
            )
        hidden = layout.states.pop()[0].to(device)
        return hidden if places is None else hidden.index_select(0, places)

    def _decoder(self) -> FusedDecoder:
        assert self.fused
        may_round = torch.is_grad_enabled() or self._rounds_scores
        return self.fused_bfloat16 if self.fused_bfloat16 and may_round else self.fused

    def active_adapter(self) -> Adapter:
        """Returns the active adapter for the fused decoder, as it is now. Many passes in a row can share that."""
        has_adapter = isinstance(self.model, PeftModel) and self.model.has_active_enabled_adapter
        return self._decoder().adapter(self.model.active_adapter if has_adapter else None)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        was_training = self.model.training
        self.model.eval()
        try:
            yield
        finally:
            self.model.train(was_training)

    @torch.no_grad()
    def reply_logprobs(
        self, pairs: Sequence[tuple[list[int], list[int]]], images: Sequence[Inputs | None]
    ) -> list[logprobs.Slices]:
        """Returns the log-probabilities for each pair of prompt and reply, on the device.

        They are computed as they are read, by the model as it is then.
        """
        if not self.uses_prefix_tree or any(images) or not pairs:
            return [
                logprobs.reply_logprobs(self.model, prompt, reply, prompt_images)
                for (prompt, reply), prompt_images in zip(pairs, images, strict=True)
            ]
        rows = [Example(prompt + reply, [IGNORED] * len(prompt) + reply) for prompt, reply in pairs]
        hidden_by_row: dict[int, torch.Tensor] = {}  # by the row's identity, as splitting reorders the rows
        for batch in self.split(rows):
            hidden, _, _ = self.tree_hidden(self.model, batch)
            counts = [_trained_count(row.labels) for row in batch]
            for row, row_hidden in zip(batch, hidden.split(counts), strict=True):
                hidden_by_row[id(row)] = row_hidden
        hidden_states = [hidden_by_row[id(row)] for row in rows]
        return logprobs.from_hidden_states(self.head.logits, hidden_states, logprobs.positions_at_once(self.model))


def sum_by_row(token_values: torch.Tensor, rows: Sequence[Example]) -> torch.Tensor:
    counts = [_trained_count(row.labels[1:]) for row in rows]
    return torch.stack([values.sum() for values in token_values.split(counts)])


def _trained_count(labels: list[int]) -> int:
    return len(labels) - labels.count(IGNORED)
